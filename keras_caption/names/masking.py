"""Make the training captions that teach a decoder to write around a name.

"a llama in a field" becomes "<about animal> a <name singular> in a field", as with the placeholders
of DNOC (Wu et al., 2018). They come from the captions alone: a recognized name is seldom in the
references, so a decoder that was trained on those would learn to ignore it.
"""

import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from keras_caption.names.name_list import (
    DETERMINERS,
    NON_PHOTOGRAPH,
    PLURAL,
    Name,
    built_in_names,
)
from keras_caption.text.vocabulary import folded

Tokens = Sequence[str]
# An image is about what this share of its captions mention.
MIN_AGREEMENT = 0.4
# A name is rare if it is the subject of at most this share of the images, or of this many.
RARE_SHARE, RARE_COUNT = 0.003, 20


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These suit any noun. After others the decoder would learn "a tennis <name>".
MODIFIERS = DETERMINERS | _words(
    "this some its one two three four several many large small big little tiny old tall long "
    "white black red blue green yellow brown gray grey orange pink purple silver colorful wooden "
    "metal very cute pretty nice beautiful fancy shiny dark bright new"
)
_LINKS = _words(
    "in on at with by near next to from under over behind beside inside outside into onto through "
    "across along around against atop above below down up for and or while as"
)
_BEFORE = MODIFIERS | _LINKS | {"of"}
# Not "of", which would teach "a <name> of food", nor a noun, as in "a <name> player".
_AFTER = _LINKS | _words(
    "is are has have that which sits sit stands stand lies lays rests hangs flies walks looks eats "
    "runs swims floats made set out"
)


class Mention(NamedTuple):
    """A name at `start:stop` of a caption."""

    name: Name
    start: int
    stop: int
    placeholder: str


class MentionFinder:
    """Finds the built-in names in tokenized captions, the longest first."""

    def __init__(self) -> None:
        names = [name for name in built_in_names() if name.category != NON_PHOTOGRAPH]
        self.forms = {tuple(name.plural.split()): (name, PLURAL) for name in names if name.plural}
        self.forms |= {tuple(name.name.split()): (name, name.placeholders[0]) for name in names}
        self.longest: dict[str, int] = {}
        for form in sorted(self.forms, key=len):
            self.longest[form[0]] = len(form)

    def __call__(self, words: Tokens) -> Iterator[Mention]:
        stop = 0
        for start, word in enumerate(words):
            for length in range(self.longest.get(word, 0) * (start >= stop), 0, -1):
                if found := self.forms.get(form := tuple(words[start : start + length])):
                    stop = start + len(form)
                    yield Mention(found[0], start, stop, found[1])
                    break


def masked_captions(images: Sequence[Sequence[Tokens]]) -> list[list[list[str]]]:
    """Return, for each image's captions, up to two copies with a placeholder for its subject.

    The subject is the rarest name on which the captions agree. Common names are subsampled, since
    a placeholder will stand for things that the model has hardly seen.
    """
    find, subjects = MentionFinder(), []
    plain = {word: folded(word) for word in {w for each in images for c in each for w in c}}
    for captions in images:
        said: Counter[str] = Counter()
        maskable: dict[str, list[tuple[Tokens, Mention]]] = {}
        for caption in captions:
            words = [plain[word] for word in caption]
            for text, mention in {each.name.name: each for each in find(words)}.items():
                said[text] += 1
                if _stands_alone(mention, words, find.forms):
                    maskable.setdefault(text, []).append((caption, mention))
        needed = MIN_AGREEMENT * len(captions)
        subjects.append({text: found for text, found in maskable.items() if said[text] >= needed})

    counts = Counter(text for found in subjects for text in found)
    rare, rng = max(RARE_SHARE * len(images), RARE_COUNT), np.random.default_rng(0)
    masked: list[list[list[str]]] = [[] for _ in images]
    for copies, found in zip(masked, subjects, strict=True):
        if found:
            count = counts[text := min(found, key=counts.__getitem__)]
            wanted = 2 if count <= rare else int(rng.random() < math.sqrt(rare / count))
            copies += [_masked(*pair) for pair in found[text][:wanted]]
    return masked


def _stands_alone(mention: Mention, words: Tokens, nouns: Container[tuple[str, ...]]) -> bool:
    """Return True if the name is a whole noun, so that any other could take its place."""
    name, start, stop, placeholder = mention
    if name.plural == name.name and name.article and not {"a", "an"} & {*words[:start][-2:]}:
        return False  # The number of "sheep" does not show.
    before, after = words[start - 1] if start else "a", words[stop] if stop < len(words) else "."
    if (after,) in nouns or (name.name in MODIFIERS and after in ("and", ",")):
        return False  # "a brick building", "an orange and white cat"
    is_object = before.endswith("ing") and (placeholder == PLURAL or not name.article)
    ends = after in _AFTER or after.endswith(("ing", "ed")) or after in ".,"
    return (before in _BEFORE or before == "," or is_object) and ends


def _masked(caption: Tokens, mention: Mention) -> list[str]:
    return [
        mention.name.cue,
        *caption[: mention.start],
        mention.placeholder,
        *caption[mention.stop :],
    ]
