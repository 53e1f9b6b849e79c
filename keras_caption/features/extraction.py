"""Fill the feature cache with the features that a set of examples still lacks."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from keras_caption.backbones import BackboneSpec, load_backbone
from keras_caption.checksums import sha256
from keras_caption.data.dataset import Example
from keras_caption.data.identity import identify
from keras_caption.errors import DataError, ImageError
from keras_caption.features import CachedFeatures, FeatureCache, FeatureStore
from keras_caption.features.cache import View
from keras_caption.files import cache_root
from keras_caption.images import load_image
from keras_caption.prefetch import THREADS, mapped
from keras_caption.progress import note, progress_bar

if TYPE_CHECKING:
    from keras_caption.backbones.backbone import Backbone

BATCH_SIZE = 16
MAX_NAMED = 10


def extract_features(
    examples: Sequence[Example],
    spec: BackboneSpec,
    precision: str = "float32",
    mirrored: bool = False,
    weights: Path | None = None,
) -> tuple[FeatureStore, dict[str, str]]:
    """Extract the features that are not cached yet. Each batch is kept as soon as it is done.

    Args:
        examples: Whose images to read.
        spec: The backbone. It is loaded only if there is work for it.
        precision: Of the backbone's arithmetic. Each has its own cache.
        mirrored: Also extract every image flipped left to right.
        weights: A folder with a copy of the backbone, to use instead of its source.

    Returns:
        The features, and a message for the id of each example whose image cannot be read.

    Raises:
        DataError: None of the images exists.
    """
    cache = _cache_of(spec, precision)
    checksums, failures = _find_images(examples)
    if _missing_views(checksums, cache, mirrored):
        with cache.writing():
            # Another process may have done some of the work while this one waited for its turn.
            if missing := _missing_views(checksums, cache, mirrored):
                note(f"Extracting {len(missing):,} images with {spec.name} in {precision}")
                unreadable = _extract(missing, load_backbone(spec, precision, weights), cache)
                failures |= {e.id: unreadable[e.path] for e in examples if e.path in unreadable}
    return CachedFeatures(cache, checksums), failures


def views_to_extract(
    examples: Sequence[Example], spec: BackboneSpec, precision: str, mirrored: bool
) -> set[tuple[str, View]]:
    """Return what `extract_features` would add, and to which cache. Absent images count too."""
    cache, (identities, _) = _cache_of(spec, precision), identify(e.path for e in examples)
    keys = (identities[e.path].checksum if e.path in identities else e.id for e in examples)
    views = (View(key, flip) for key in keys for flip in {False, mirrored})
    return {(cache.folder.name, view) for view in views if view not in cache}


def _cache_of(spec: BackboneSpec, precision: str) -> FeatureCache:
    return FeatureCache(cache_root() / "features" / f"{spec.fingerprint}-{precision}", spec.shape)


def _find_images(examples: Sequence[Example]) -> tuple[dict[Path, str], dict[str, str]]:
    """Return each readable image's checksum, and a message for each other example."""
    identities, reasons = identify(example.path for example in examples)
    checksums = {e.path: identities[e.path].checksum for e in examples if e.path in identities}
    failures = {
        example.id: f"Cannot read {example.path}: {reasons[example.path]}."
        if example.path
        else f"{example.file_name} was not found."
        for example in examples
        if example.path not in identities
    }
    if failures and not checksums:
        raise DataError(
            f"None of the {len(examples):,} images can be opened. {next(iter(failures.values()))} "
            "If they lie elsewhere, name their folder with --images."
        )
    for message in list(failures.values())[:MAX_NAMED]:
        note(f"Skipping: {message}")
    if len(failures) > MAX_NAMED:
        note(f"Skipping {len(failures) - MAX_NAMED:,} more images that cannot be opened")
    return checksums, failures


def _missing_views(
    checksums: Mapping[Path, str], cache: FeatureCache, mirrored: bool
) -> dict[Path, list[View]]:
    flips = (False, True) if mirrored else (False,)
    missing = {}
    for path, checksum in checksums.items():
        if views := [View(checksum, flip) for flip in flips if View(checksum, flip) not in cache]:
            missing[path] = views
    return missing


def _extract(
    missing: dict[Path, list[View]], backbone: "Backbone", cache: FeatureCache
) -> dict[Path, str]:
    """Add the missing views, and return a message for each image that failed."""
    unreadable = {}
    batch: dict[View, np.ndarray] = {}
    decoded = mapped(
        lambda path: _decode(path, missing[path][0], backbone), missing, 2 * BATCH_SIZE, THREADS
    )
    with progress_bar("Extracting features", len(missing), "image") as bar:
        for path, pixels in zip(missing, decoded, strict=True):
            if isinstance(pixels, ImageError):
                unreadable[path] = str(pixels)
                note(f"Skipping: {pixels}")
            else:
                # A copy of this image may have been extracted by now.
                views = [view for view in missing[path] if view not in cache]
                batch |= {view: pixels[:, ::-1] if view.mirrored else pixels for view in views}
            if batch and (len(batch) >= BATCH_SIZE or path == next(reversed(missing))):
                cache.append(list(batch), backbone.features(np.stack(list(batch.values()))))
                batch = {}
            bar.update()
    return unreadable


def _decode(path: Path, view: View, backbone: "Backbone") -> np.ndarray | ImageError:
    try:
        pixels = backbone.prepare(load_image(path))  # (S, S, 3)
    except ImageError as error:
        return error
    # Hours may have passed since the checksum. New pixels must not be filed under the old one.
    with contextlib.suppress(OSError):
        if sha256(path) == view.checksum:
            return pixels
    return ImageError(f"{path} changed during the extraction.")
