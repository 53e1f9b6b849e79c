"""Filter, sort and search a folder's captions, and preview a replacement."""

import math
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import regex

from keras_caption.errors import ConfigError
from keras_caption.names.name_list import with_ancestors
from keras_caption.serving.review.folder import ImageFile
from keras_caption.serving.review.reviewed_file import cleaned
from keras_caption.serving.review.session import Edit, Review, Status

Show = Literal["all", "overwritten", "unreadable"] | Status
Order = Literal["name", "worst"]
# In scripts without spaces, any sign may begin or end a word.
LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
WORD_EDGE = rf"(?:(?<!{LETTER})|(?!{LETTER}))"


def listed(review: Review, show: Show, order: Order, search: str, thing: str = "") -> list[str]:
    """Return the ids of the images whose name or caption holds every word of `search`.

    With `thing`, only those in which that name, or a kind of it, was recognized.

    "worst" goes by the caption that a review starts from, so that edits move nothing: by the
    match of the sidecar or else of the model's caption, or without matches by the model's score.
    """
    words = _folded(search).split()

    def is_shown(image: ImageFile) -> bool:
        if show == "overwritten":
            return bool(review.overwritten(image)) or review.is_replaced(image)
        if show == "unreadable":
            return bool(review.suggester.failure(image))
        return show in ("all", review.status(image))

    def is_found(image: ImageFile) -> bool:
        text = _folded(f"{image.name}\n{review.card(image).caption or ''}")
        return all(word in text for word in words)

    def rank(image: ImageFile) -> float:
        if (rating := review.suggester.rating(image)) and rating.match is not None:
            return rating.match
        if not (found := review.suggester.found(image)):
            return math.inf
        return found[0].score if found[0].match is None else found[0].match

    with review.current():
        images = list(filter(is_shown, review.folder.images.values()))
        if thing:
            images = [image for image in images if thing in _things(review, image)]
        if words:
            images = list(filter(is_found, images))
    if order == "worst":
        images.sort(key=rank)
    return [image.id for image in images]


def things_seen(review: Review) -> list[tuple[str, int]]:
    """Return each recognized name with its number of images, commonest first."""
    images = review.folder.images.values()
    counts = Counter(thing for image in images for thing in _things(review, image))
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def _things(review: Review, image: ImageFile) -> set[str]:
    found = review.suggester.found(image)
    return {kind for name in (found[0].names if found else ()) for kind in with_ancestors(name)}


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@dataclass(frozen=True)
class Replacement:
    """A find-and-replace request. Both texts are literal."""

    find: str
    replacement: str
    match_case: bool = False
    whole_words: bool = True


@dataclass(frozen=True)
class Change:
    """One caption's change: `kept` is the text between the matches, and `found` the matches."""

    name: str
    kept: list[str]
    found: list[str]
    edit: Edit


@dataclass(frozen=True)
class Preview:
    """The changes, and counts of captions that would be unusable or are not yet made."""

    changes: list[Change]
    refused: int
    waiting: int


def preview(review: Review, asked: Replacement) -> Preview:
    """Plan a replacement. It changes no status, so unread captions stay out of the data."""
    if not asked.find:
        raise ConfigError("Say what to find.")
    edge = WORD_EDGE if asked.whole_words else ""
    sought = regex.escape(unicodedata.normalize("NFC", asked.find))
    flags = regex.VERSION1 | (0 if asked.match_case else regex.IGNORECASE)
    pattern = regex.compile(f"{edge}({sought}){edge}", flags)
    changes, refused, waiting = [], 0, 0
    with review.current():
        for card in review.cards():
            waiting += card.caption is None and not card.error
            parts = pattern.split(card.caption or "")
            kept, found = parts[::2], parts[1::2]
            if all(text == asked.replacement for text in found):
                continue
            try:
                text = cleaned(asked.replacement.join(kept))
            except ConfigError:
                refused += 1
            else:
                edit = Edit(card.id, card.version, card.status, text, card.draft)
                changes.append(Change(card.name, kept, found, edit))
    return Preview(changes, refused, waiting)
