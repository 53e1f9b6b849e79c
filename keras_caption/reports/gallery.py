"""Choose the images that a report shows."""

import random
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from PIL import Image

from keras_caption.errors import ImageError
from keras_caption.images import load_image
from keras_caption.reports.thumbnails import fitted

Detail = Mapping[str, Any]
GROUP_SIZE = 6
IMAGE_SIDE = 320
RANKING_METRICS = ("CIDEr", "BLEU-4", "METEOR", "ROUGE-L")


@dataclass(frozen=True)
class Card:
    """An image with each model's caption, and their scores where it has references."""

    id: str
    file_name: str
    path: str | None
    references: Sequence[str]
    captions: dict[str, str]
    scores: dict[str, float]

    @cached_property
    def thumbnail(self) -> Image.Image | None:
        try:
            return fitted(load_image(self.path), IMAGE_SIDE) if self.path else None
        except ImageError:
            return None


@dataclass(frozen=True)
class Gallery:
    """Cards under their headings, and the metric that ranked them, if there is one."""

    groups: dict[str, list[Card]]
    metric: str | None

    @property
    def cards(self) -> list[Card]:
        return [card for group in self.groups.values() for card in group]


def choose_gallery(details: Mapping[str, Sequence[Detail]]) -> Gallery:
    """Pick from the images that all the models captioned.

    Args:
        details: For each model's name, one split of its `details.json`.
    """
    scored = [{name for image in images for name in image["scores"]} for images in details.values()]
    metric = next((name for name in RANKING_METRICS if name in set.intersection(*scored)), None)
    cards = _cards(details, metric)
    ranked = [card for card in cards if len(card.scores) == len(details)]
    ranked.sort(key=lambda card: -statistics.fmean(card.scores.values()))
    size = min(GROUP_SIZE, len(ranked) // 3)
    middle = ranked[size : len(ranked) - size]
    sample_size = min(GROUP_SIZE if size else 2 * GROUP_SIZE, len(cards))
    groups = {
        # From all the images, even those shown below, or it would not be a fair sample.
        "Random": random.Random(0).sample(cards, sample_size),
        "Best": ranked[:size],
        "Worst": ranked[::-1][:size],
        "Furthest apart": sorted(filter(_spread, middle), key=_spread, reverse=True)[:size],
    }
    return Gallery({heading: group for heading, group in groups.items() if group}, metric)


def _cards(details: Mapping[str, Sequence[Detail]], metric: str | None) -> list[Card]:
    cards: dict[str, Card] = {}
    for model, images in details.items():
        for image in images:
            blank = Card(
                image["id"], image["file_name"], image["path"], image["references"], {}, {}
            )
            card = cards.setdefault(image["id"], blank)
            card.captions[model] = image["caption"]
            if metric in image["scores"]:
                card.scores[model] = image["scores"][metric]
    return [card for card in cards.values() if len(card.captions) == len(details)]


def _spread(card: Card) -> float:
    return max(card.scores.values()) - min(card.scores.values())
