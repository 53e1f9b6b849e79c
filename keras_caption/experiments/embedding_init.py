"""Initialize the weights of new words. A few hundred captions cannot teach them from scratch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from keras_caption.features import FeatureStore
from keras_caption.inference.keras_backend import EXAMPLE_BATCH_SIZE, KerasBackend
from keras_caption.inference.model_spec import ModelSpec
from keras_caption.text import END, PAD, SPECIAL_COUNT, Vocabulary
from keras_caption.text.vocabulary import folded
from keras_caption.training.batches import Corpus

# Captions that give this many known words a capital would give one to others too.
MIN_CAPITALIZED = 10
MAX_CAPITALIZED = 3000
# The length of what marks a capital, in fresh embeddings.
CAPITAL_SCALE = 2.0
MAX_ALIGNED_IMAGES = 2000
ITERATIONS = 5
Pairs = Sequence[tuple[Sequence[int], Sequence[int]]]


@dataclass(frozen=True)
class EmbeddingInit:
    """A plan for initializing a weight that has a row for each word, from the parent's.

    Both attributes index the parent's rows, followed by the child's fresh ones.

    Attributes:
        copied: (V,) the row that each word takes.
        added: (V, parent's V + V) the share of each row that is then added, but not to biases.
    """

    copied: np.ndarray
    added: sparse.csr_array

    @classmethod
    def plain(cls, parent_size: int, size: int, kept: int) -> "EmbeddingInit":
        """Return the first `kept` words are the parent's, and the others fresh."""
        ids = np.arange(size)
        copied = np.where(ids < kept, ids, parent_size + ids)
        return cls(copied, sparse.csr_array((size, parent_size + size)))

    def rows(self, old: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        both = np.concatenate([old, fresh])
        return both[self.copied] + (self.added @ both if both.ndim == 2 else 0)


def with_capitals(vocabulary: Vocabulary, parent: Vocabulary) -> Vocabulary:
    """Add the parent's common words with a capital, if `vocabulary` has gained many such."""
    capitalized = [word.capitalize() for word in parent.words if word.isalpha()]
    gained = set(vocabulary.words[len(parent.words) :])
    if parent.as_written or len(gained.intersection(capitalized)) < MIN_CAPITALIZED:
        return vocabulary
    return vocabulary.extended([capitalized[:MAX_CAPITALIZED]])


def embedding_init_for(
    parent: ModelSpec, child: Vocabulary, captions: Iterable[Sequence[str]], keeps_words: bool
) -> EmbeddingInit:
    """Start "Dog" as "dog", and a new style as the saved default.

    All capitals get one more vector in common, so that where to write them is learned once, not for
    each word. A word that is all new takes the fresh weights of its rank in `captions`, because a
    model's first guess of a word's frequency follows from its id.
    """
    old = parent.vocabulary
    kept = len(old) if keeps_words else SPECIAL_COUNT
    known = old.by_folded_spelling() if keeps_words else {}
    by_rank = Vocabulary(()).extended(captions)
    embedding_init = EmbeddingInit.plain(len(old), len(child), kept)
    added = embedding_init.added.tolil()
    for index, word in enumerate(child.words[kept - SPECIAL_COUNT :], kept):
        [rank] = by_rank.encode([word])
        embedding_init.copied[index] = known.get(folded(word), len(old) + min(rank, index))
        if keeps_words and not old.as_written and word[0].isupper():
            added[index, len(old) + PAD] = CAPITAL_SCALE
    for start in map(child.start_of, child.styles):
        if start >= kept:
            embedding_init.copied[start] = old.start_of(parent.decoding.style)
    return replace(embedding_init, added=added.tocsr())


def with_translations(
    init: EmbeddingInit, parent: KerasBackend, corpus: Corpus, store: FeatureStore
) -> EmbeddingInit:
    """Add to each word of a fresh vocabulary the parent's words for the images that have it."""
    examples = corpus.examples[: min(corpus.parts[0].size, MAX_ALIGNED_IMAGES)]
    decoding, captions = parent.decoding({"names": (), "no_names": True}), []
    for first in range(0, len(examples), EXAMPLE_BATCH_SIZE):
        found = parent.search([store.read(examples[first : first + EXAMPLE_BATCH_SIZE])], decoding)
        captions += [parent.vocabulary.tokenize(best.caption) for best, *_ in found]
    # The end token stands for no word, and explains those that have no counterpart.
    pairs = [
        ([*target[target >= SPECIAL_COUNT], END], [*parent.vocabulary.encode(words), END])
        for words, targets in zip(captions, corpus.targets, strict=False)
        for target in targets
    ]
    weights = align(pairs, init.added.shape).tolil()
    weights[END, :] = weights[:, END] = 0
    return replace(init, added=init.added + weights.tocsr())


def align(pairs: Pairs, shape: tuple[int, int]) -> sparse.csr_array:
    """Weigh, for each word of the pairs' first captions, the words of their second ones.

    A row sums to n / (n + 1) for a word in n pairs: one image says little of a word's meaning.

    Args:
        pairs: Two captions of an image, as ids.
        shape: The sizes of the two vocabularies.
    """
    links = [(n, a, b) for n, pair in enumerate(pairs) for a in {*pair[0]} for b in {*pair[1]}]
    pair, ours, theirs = np.array(links, "int64").reshape(-1, 3).T
    cells, cell = np.unique(ours * shape[1] + theirs, return_inverse=True)
    rows, columns = np.divmod(cells, shape[1])
    # Either direction alone lets a rare word claim all that stands near it.
    weights = _translation(cell, pair * shape[1] + theirs, rows)
    weights *= _translation(cell, pair * shape[0] + ours, columns)
    counts = np.bincount(np.unique(pair * shape[0] + ours) % shape[0])[rows]
    weights *= counts / (counts + 1) / np.bincount(rows, weights)[rows]
    return sparse.csr_array((weights, (rows, columns)), shape)


def _translation(cell: np.ndarray, occurrence: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Estimate P(target word | source word) with IBM Model 1 (Brown et al., 1993).

    Args:
        cell: For each link between two words of a pair, its cell of the table.
        occurrence: For each link, the occurrence of a target word that it may explain.
        source: For each cell, its source word.
    """
    _, occurrence = np.unique(occurrence, return_inverse=True)
    table = np.ones(len(source))
    for _ in range(ITERATIONS):
        shares = table[cell] / np.bincount(occurrence, table[cell])[occurrence]
        counts = np.bincount(cell, shares)
        table = counts / np.bincount(source, counts)[source]
    return table
