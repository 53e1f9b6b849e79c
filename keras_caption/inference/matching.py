"""Score captions against their images with SigLIP 2. TensorFlow is imported on use."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from keras_caption.backbones import BackboneSpec, check_precision, load_backbone, resolve_backbone
from keras_caption.data import Example
from keras_caption.errors import DataError, ImageError, StorageError, needing_tensorflow
from keras_caption.features.extraction import extract_features
from keras_caption.images import ImageSource
from keras_caption.inference.image_batches import is_one_image, prepared_batches
from keras_caption.inference.options import Candidate
from keras_caption.metrics.match import EMPTY_TEXTS, match_scores, with_references
from keras_caption.progress import progress_bar
from keras_caption.text.sentences import as_sentence

if TYPE_CHECKING:
    from keras_caption.backbones.backbone import Backbone

MATCH_BACKBONE = resolve_backbone("siglip2", pooled=True)
WEIGHTS_VARIABLE = "KERAS_CAPTION_MATCH_WEIGHTS"
TEXT_BATCH_SIZE = 16


class Matcher:
    """A scorer of image-caption pairs: SigLIP 2's text tower, and access to its image vectors.

    Args:
        precision: Of both towers.
        loaded: Backbones whose features will be computed anyway.
        weights: A folder with a copy of those.

    Attributes:
        spec: The backbone whose features `image_vectors` takes: a loaded one, if any fits.
        weights: The folder to read it from, or None for its source.
    """

    def __init__(
        self,
        precision: str = "float32",
        loaded: Iterable[BackboneSpec] = (),
        weights: Path | None = None,
    ) -> None:
        with needing_tensorflow():
            from keras_caption.backbones.siglip_text import TextEncoder

        self.precision = check_precision(precision)
        shared = next(filter(gives_image_vectors, loaded), None)
        self.spec = shared or MATCH_BACKBONE
        copy = os.environ.get(WEIGHTS_VARIABLE)
        self.weights = Path(copy) if copy else weights if shared else None
        try:
            self._text = TextEncoder(self.spec, precision, self.weights)
        except StorageError as error:
            raise StorageError(
                f"{error} Match scores and your own names need all of {MATCH_BACKBONE.source}, and "
                f"read a copy of it from the folder in {WEIGHTS_VARIABLE} if that is set."
            ) from error
        self._empty = self.text_vectors(EMPTY_TEXTS)

    @functools.cached_property
    def backbone(self) -> "Backbone":
        """A vision tower of its own, for callers who have no features of `spec`."""
        return load_backbone(self.spec, self.precision, self.weights)

    def text_vectors(self, texts: Sequence[str]) -> np.ndarray:
        """Return each caption's vector (B, C)."""
        # The tower is swayed by a full stop, which captions have, lack, or have after a space.
        return self.encode_texts([as_sentence(text.rstrip().rstrip(".")) for text in texts])

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return the vectors (B, C) of texts exactly as they are written."""
        distinct = list(dict.fromkeys(texts))
        vectors: dict[str, np.ndarray] = {}
        for start in range(0, len(distinct), TEXT_BATCH_SIZE):
            batch = distinct[start : start + TEXT_BATCH_SIZE]
            vectors.update(zip(batch, self._text.vectors(batch), strict=True))
        return np.array([vectors[text] for text in texts]).reshape(len(texts), self.spec.channels)

    def scores(self, images: np.ndarray, captions: Sequence[str]) -> np.ndarray:
        """Score each caption against the image vector (B, C) in the same row."""
        return match_scores(images.astype("f4"), self.text_vectors(captions), self._empty)

    def score_candidates(
        self, images: np.ndarray, found: Sequence[Sequence[Candidate]]
    ) -> list[list[Candidate]]:
        """Return each image's candidates with their match, given the images' vectors (B, C)."""
        flat, counts = list(itertools.chain.from_iterable(found)), list(map(len, found))
        matches = self.scores(images.repeat(counts, 0), [each.caption for each in flat]).tolist()
        scored = (dataclasses.replace(c, match=m) for c, m in zip(flat, matches, strict=True))
        return [list(itertools.islice(scored, count)) for count in counts]

    def vectors_of_examples(
        self, examples: Sequence[Example]
    ) -> tuple[dict[Example, np.ndarray], dict[str, str]]:
        """Return each readable image's vector, through the cache, and a message for each other."""
        store, failures = extract_features(
            examples, self.spec, self.precision, weights=self.weights
        )
        if not (readable := list(filter(store.has, examples))):
            raise DataError(f"No image can be read to match. {next(iter(failures.values()))}")
        return {each: image_vectors(store.read([each]))[0] for each in readable}, failures

    def scores_with_references(
        self, images: np.ndarray, captions: Sequence[str], references: Sequence[Sequence[str]]
    ) -> tuple[list[float], list[float | None]]:
        """Return each caption's score without references, and with them where it has some."""
        texts = list(dict.fromkeys(itertools.chain(captions, *references)))
        vectors: dict[str, np.ndarray] = {}
        with progress_bar("Matching", len(texts), "text") as bar:
            for start in range(0, len(texts), TEXT_BATCH_SIZE):
                batch = texts[start : start + TEXT_BATCH_SIZE]
                vectors.update(zip(batch, self.text_vectors(batch), strict=True))
                bar.update(len(batch))
        said = np.array([vectors[caption] for caption in captions])
        plain = match_scores(images.astype("f4"), said, self._empty).tolist()
        referenced = [
            with_references(score, text, np.array([vectors[r] for r in group])) if group else None
            for score, text, group in zip(plain, said, references, strict=True)
        ]
        return plain, referenced


def image_vectors(features: Any) -> Any:
    """Take the images' vectors (B, C) from features (B, H, W, 2C) that hold them."""
    return features[:, 0, 0, features.shape[-1] // 2 :]


def gives_image_vectors(spec: BackboneSpec) -> bool:
    """Return True if its features hold the match vector, as they do on a grid of any size."""
    regridded = spec.model_copy(update={"grid": MATCH_BACKBONE.grid})
    return regridded.fingerprint == MATCH_BACKBONE.fingerprint


@overload
def match(
    images: ImageSource,
    captions: str,
    *,
    references: Sequence[str] | None = ...,
    precision: str = ...,
) -> float: ...
@overload
def match(
    images: ImageSource | Iterable[ImageSource],
    captions: list[str] | tuple[str, ...],
    *,
    references: Sequence[Any] | None = ...,
    precision: str = ...,
) -> list[float]: ...
def match(
    images: Any, captions: Any, *, references: Any = None, precision: str = "float32"
) -> float | list[float]:
    """Score how well each caption fits its image, from 0 to 1, with SigLIP 2.

    The first call downloads what it lacks of that model (1.5 GB), which then stays in memory.

    Args:
        images: A list as long as `captions`, or one image for them all, in any form that
            `Captioner.caption` takes.
        captions: A list, or one caption for all the images.
        references: A list of true captions for each image, or one list for a single image. The
            score then also asks whether the caption means what the nearest of them does.
        precision: "float32", or "bfloat16" for hardware that computes in it.

    Returns:
        A score for each pair: a hundredth of `SigLIP-match`, or with references of
        `RefSigLIP-match`. One image with one caption gives one number.

    Raises:
        CaptionError: An image cannot be read, or the lists differ in length.

    Example:
        >>> dog, cat = match("dog.jpg", ["a dog runs", "a cat sleeps"])  # doctest: +SKIP
    """
    one_image, one_caption = is_one_image(images), isinstance(captions, str)
    images = [images] if one_image else list(images)
    captions = _texts([captions] * len(images) if one_caption else captions, "captions")
    if not one_image and len(images) != len(captions):
        raise DataError(f"There are {len(images):,} images, but {len(captions):,} captions.")
    copies = len(captions) if one_image else 1
    groups: list[list[str]] = [[]] * len(images)
    if references is not None:
        groups = _reference_lists([references] if one_image else references, len(images))
    if not captions:
        return []
    matcher = _kept_matcher(precision, os.environ.get(WEIGHTS_VARIABLE))
    vectors = _vectors_of(images, matcher).repeat(copies, 0)
    plain, referenced = matcher.scores_with_references(vectors, captions, groups * copies)
    scores = [
        score if other is None else other for score, other in zip(plain, referenced, strict=True)
    ]
    return scores[0] if one_image and one_caption else scores


@functools.lru_cache(1)
def _kept_matcher(precision: str, _folder: str | None) -> Matcher:
    return Matcher(precision)


def _vectors_of(images: Sequence[ImageSource], matcher: Matcher) -> np.ndarray:
    """Return each image's vector (B, C). An image that is listed twice is encoded once."""
    keys = [image if isinstance(image, str | bytes | Path) else id(image) for image in images]
    distinct = dict(zip(keys, images, strict=True))
    prepare, side = matcher.backbone.prepare, matcher.spec.image_size
    vectors: list[np.ndarray] = []
    for batch in prepared_batches(list(distinct.values()), prepare, side):
        if errors := [item for item in batch if isinstance(item, ImageError)]:
            raise errors[0]
        vectors.extend(image_vectors(matcher.backbone.features(np.array(batch))))
    by_key = dict(zip(distinct, vectors, strict=True))
    return np.array([by_key[key] for key in keys])


def _texts(given: Any, what: str) -> list[str]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    texts = list(given) if is_list else []
    if not is_list or not all(isinstance(text, str) for text in texts):
        raise DataError(f"The {what} must be a list of strings.")
    return texts


def _reference_lists(given: Any, count: int) -> list[list[str]]:
    lists = given if isinstance(given, Iterable) else [given]
    groups = [_texts(group, "references of each image") for group in lists]
    if len(groups) != count or not all(groups):
        raise DataError(f"Give one or more references for each of the {count:,} images.")
    return groups
