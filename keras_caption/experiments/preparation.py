"""From a recipe to the data, vocabulary and features that it names."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_caption.backbones import resolve_backbone
from keras_caption.data import SPLITS, Dataset, Example
from keras_caption.decoding.settings import Decoding
from keras_caption.decoding.steering import steering_for
from keras_caption.errors import ConfigError, DataError
from keras_caption.experiments.fine_tuning import can_extend
from keras_caption.experiments.new_words import Origins, with_capitals, word_origins
from keras_caption.experiments.sources import captioned, dataset_of, training_examples
from keras_caption.features import FeatureStore, ImportedFeatures
from keras_caption.features.extraction import extract_features
from keras_caption.features.stand_ins import StandIns
from keras_caption.inference.model_file import ModelSpec
from keras_caption.inference.size_limits import check_sizes
from keras_caption.progress import note, warn
from keras_caption.recipes.recipe import Recipe, Source
from keras_caption.settings import validated
from keras_caption.text import Vocabulary, detect_mode
from keras_caption.training.batches import Corpus, Part

USUAL_SEARCH_LENGTH = 20
WORRYING_SHARE = 0.1

# The name of `data`'s style, where only other sources name theirs.
DEFAULT_STYLE = "default"

Tokens = list[str]
Tokenized = dict[Example, list[Tokens]]


@dataclass(frozen=True)
class TrainingData:
    """A recipe's annotations, and the model that they call for.

    Attributes:
        tokens: Under "train" and "val", each captioned example with its tokenized captions.
        imported: The recipe's feature file, if it has one.
        sources: The recipe's further sources, each with its training examples.
        style: That of `dataset`, and of any source that names none.
        origins: In fine-tuning, whose weights each word starts with.
    """

    dataset: Dataset
    tokens: dict[str, Tokenized]
    model_spec: ModelSpec
    imported: ImportedFeatures | None
    sources: Sequence[tuple[Source, Tokenized]] = ()
    style: str | None = None
    origins: Origins | None = None

    def corpus(self, split: str, store: FeatureStore) -> Corpus:
        """The split's examples that have features, with their captions as ids."""
        vocabulary = self.model_spec.vocabulary
        main = Source(source=self.dataset.name)
        further = self.sources if split == "train" else ()
        examples, tokens, parts = [], [], []
        for source, tokenized in [(main, self.tokens[split]), *further]:
            if not (usable := list(filter(store.has, tokenized))):
                raise DataError(f"No training image of {source.source} can be read.")
            examples += usable
            tokens += [tokenized[example] for example in usable]
            start = vocabulary.start_of(source.style or self.style)
            scst_weight = source.weight if source.scst_weight is None else source.scst_weight
            parts.append(Part(len(usable), start, source.weight, scst_weight))
        return Corpus(examples, tokens, vocabulary, self.model_spec.max_length, parts)

    def training(self, is_text: bool) -> Tokenized:
        """All training examples that are text alone, or all that have pictures."""
        further = [tokenized for source, tokenized in self.sources if source.is_text == is_text]
        chosen = further if is_text else [self.tokens["train"], *further]
        return {example: tokens for tokenized in chosen for example, tokens in tokenized.items()}

    def identity(self) -> dict[str, Any]:
        """What a resumed run must find unchanged in the annotations, wherever they now lie."""
        identity: dict[str, Any] = {}
        for split in SPLITS:
            examples = self.dataset.split(split)
            identity[f"{split} images"] = len(examples)
            identity[f"{split} captions"] = sum(len(example.captions) for example in examples)
            identity[f"{split} checksum"] = _checksum([(e.id, e.captions) for e in examples])
        for number, (_, examples_of_source) in enumerate(self.sources):
            content = [(e.id, e.captions) for e in examples_of_source]
            identity[f"sources.{number} checksum"] = _checksum(content)
        return identity

    def feature_identity(self, store: FeatureStore) -> dict[str, Any]:
        """What it must find unchanged in the features, down to the pictures' bytes."""
        used = filter(store.has, [*self.training(is_text=False), *self.tokens["val"]])
        pictures = _checksum([store.source_of(example) for example in used])
        return {"features": store.identity, "pictures checksum": pictures}


def prepare_data(
    recipe: Recipe, parent: ModelSpec | None, holds_out: bool = True, given: Dataset | None = None
) -> TrainingData:
    """Read and tokenize the captions. No picture is opened. `parent` is the model to fine-tune.

    Unless it `holds_out`, the validation and test examples are training examples too. `given` is
    the recipe's data, if that was given in Python.
    """
    dataset = dataset_of(recipe.data, not recipe.features.file, given)
    train, val = captioned(dataset, "train"), captioned(dataset, "val")
    if not holds_out:
        train += [*val, *(example for example in dataset.split("test") if example.captions)]
    further = [(s, training_examples(s, dataset, not recipe.features.file)) for s in recipe.sources]

    imported = ImportedFeatures(recipe.features.file) if recipe.features.file else None
    if imported:
        imported.require([*train, *val, *(dataset.split("test") if recipe.scoring.test else [])])
        imported.require(
            [e for source, examples in further if not source.is_text for e in examples]
        )
        backbone, shape = None, imported.shape
    else:
        features = recipe.features
        backbone = resolve_backbone(
            str(features.backbone), features.grid, features.pooled, features.trainable_blocks
        )
        shape = backbone.shape
    check_sizes(shape, recipe.architecture)
    if recipe.augmentation.needs_grid and imported and len(shape) != 3:
        raise ConfigError("These features are regions: they cannot be cropped or rotated.")

    mode: str = recipe.text.mode
    if mode == "auto":
        mode = detect_mode([caption for example in train for caption in example.captions])
        # Characters can spell spaced words too, but not the other way round.
        if parent and mode == "words" and recipe.text.vocabulary != "fresh":
            mode = parent.vocabulary.mode
    blank = Vocabulary((), mode, as_written=recipe.text.as_written)

    def tokenized(examples: Sequence[Example]) -> Tokenized:
        return {e: list(map(blank.tokenize, e.captions)) for e in examples}

    tokens = {"train": tokenized(train), "val": tokenized(val)}
    sources = [(source, tokenized(examples)) for source, examples in further]
    seen, held_out = ([c for cs in split.values() for c in cs] for split in tokens.values())
    seen += [
        caption for _, source in sources for captions in source.values() for caption in captions
    ]
    keeps_words = _keeps_words(recipe, blank, parent)
    vocabulary = _vocabulary(recipe, seen, held_out, blank, parent if keeps_words else None)
    vocabulary, style = _styled(vocabulary, recipe, parent)
    max_length, search_length = _lengths(recipe, seen, parent)
    searching = recipe.decoding.model_dump() | {
        "max_length": search_length,
        "style": recipe.decoding.style or style,
    }
    decoding = validated(Decoding, searching, "decoding")
    steering_for(decoding, vocabulary, max_length)  # It refuses now, not after an epoch.
    model_spec = ModelSpec(
        recipe.model, recipe.architecture, shape, max_length, vocabulary, backbone, decoding
    )
    origins = word_origins(parent, vocabulary, seen, keeps_words) if parent else None
    if parent and keeps_words and not recipe.cross_entropy.epochs:
        # With no cross-entropy to place them, new words must stay out of the way.
        origins = Origins.plain(len(parent.vocabulary), len(vocabulary), len(parent.vocabulary))
    return TrainingData(dataset, tokens, model_spec, imported, sources, style, origins)


def extract(recipe: Recipe, data: TrainingData) -> tuple[FeatureStore, dict[str, str]]:
    """The training and validation features, and a message for each unreadable image."""
    store, failures = (data.imported, {}) if data.imported else _extract_pictures(recipe, data)
    if texts := data.training(is_text=True):
        pictured = {e: tokens for e, tokens in data.training(is_text=False).items() if store.has(e)}
        note(f"Making stand-in features for {len(texts):,} texts")
        return StandIns(store, pictured, texts), failures
    return store, failures


def _extract_pictures(recipe: Recipe, data: TrainingData) -> tuple[FeatureStore, dict[str, str]]:
    backbone, precision = data.model_spec.backbone, recipe.features.precision
    assert backbone is not None
    train, val = list(data.training(is_text=False)), list(data.tokens["val"])
    if recipe.augmentation.mirror:
        extract_features(train, backbone, precision, mirrored=True)
    store, failures = extract_features(train + val, backbone, precision)
    for split, examples in data.tokens.items():
        if not any(map(store.has, examples)):
            raise DataError(f"No {split} image can be read. {failures[next(iter(examples)).id]}")
    return store, failures


def _styled(
    vocabulary: Vocabulary, recipe: Recipe, parent: ModelSpec | None
) -> tuple[Vocabulary, str | None]:
    """`vocabulary` with the recipe's styles, and the style of its `data`."""
    inherited = parent.decoding.style if parent and vocabulary.styles else None
    others = [source.style for source in recipe.sources if source.style]
    style = recipe.data.style or inherited or (DEFAULT_STYLE if others else None)
    return vocabulary.with_styles([style, *others] if style else []), style


def _keeps_words(recipe: Recipe, blank: Vocabulary, parent: ModelSpec | None) -> bool:
    if not parent:
        return False
    if recipe.text.vocabulary == "fresh":
        note("The vocabulary starts afresh, and the rest of the saved model is kept")
        return False
    if can_extend(parent.vocabulary, blank):
        return True
    if recipe.text.vocabulary == "extend":
        raise ConfigError(
            "text.vocabulary is 'extend', but the saved model cuts captions into other tokens: it "
            f"has text.mode={parent.vocabulary.mode} and as_written={parent.vocabulary.as_written}."
        )
    note("The saved model cuts captions into other tokens: the vocabulary is new")
    return False


def _vocabulary(
    recipe: Recipe,
    seen: Sequence[Tokens],
    held_out: Sequence[Tokens],
    blank: Vocabulary,
    parent: ModelSpec | None,
) -> Vocabulary:
    usual = 5 if len(seen) >= 10_000 else 2 if len(seen) >= 1_000 else 1
    min_count = recipe.text.min_count or usual
    if parent:
        inherited = parent.vocabulary.written() if blank.as_written else parent.vocabulary
        vocabulary = inherited.extended(seen, min_count)
        if recipe.cross_entropy.epochs:
            vocabulary = with_capitals(vocabulary, parent.vocabulary)
        note(f"The vocabulary gains {len(vocabulary) - len(parent.vocabulary):,} words")
    else:
        vocabulary = blank.extended(seen, min_count)
    if not vocabulary.words:
        raise DataError(f"No word is in the training captions {min_count} times or more.")
    if (unknown := vocabulary.unknown_rate(held_out)) > WORRYING_SHARE:
        lower = " or a lower text.min_count" if min_count > 1 else ""
        warn(
            f"{unknown:.0%} of the validation words are unknown to the model. More captions{lower} "
            "would help, or text.mode=characters for an unspaced script."
        )
    return vocabulary


def _lengths(recipe: Recipe, seen: Sequence[Tokens], parent: ModelSpec | None) -> tuple[int, int]:
    """The most tokens that the model takes, and the most that it searches for."""
    lengths = np.array([len(caption) + 1 for caption in seen])
    max_length = min(recipe.text.max_length, int(lengths.max()))
    max_length = max(max_length, parent.max_length if parent else 2)
    if (cut := np.mean(lengths > max_length)) > WORRYING_SHARE:
        warn(f"{cut:.0%} of the captions are cut at {max_length} tokens. See text.max_length.")
    usual = max(USUAL_SEARCH_LENGTH, int(np.percentile(lengths, 95)))
    return max_length, min(recipe.decoding.max_length or usual, max_length)


def _checksum(values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:12]
