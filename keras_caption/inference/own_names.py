"""The vectors of a user's own names. They are cached, so the text tower reads each name once."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from keras_caption.backbones import BackboneSpec
from keras_caption.features.cache import FeatureCache, View
from keras_caption.files import cache_root
from keras_caption.inference.matching import TEXT_BATCH_SIZE, Matcher
from keras_caption.metrics.match import unit
from keras_caption.names.name_list import Name
from keras_caption.names.recognizer import name_vectors
from keras_caption.progress import progress_bar


def own_vectors(
    names: Sequence[Name], spec: BackboneSpec, precision: str, load: Callable[[], Matcher]
) -> np.ndarray:
    """Return the names' vectors (N, C). Only if one is new does `load` give the text tower."""
    folder = cache_root() / "features" / f"names-{spec.fingerprint}-{precision}"
    cache = FeatureCache(folder, (spec.channels,))
    keys = [View(hashlib.sha256(repr(name.prompts).encode()).hexdigest(), False) for name in names]
    if new := [place for place, key in enumerate(keys) if key not in cache]:
        encode = load().encode_texts
        with cache.writing(), progress_bar("Reading names", len(new), "name") as bar:
            for first in range(0, len(new), TEXT_BATCH_SIZE):
                batch = new[first : first + TEXT_BATCH_SIZE]
                vectors = name_vectors([names[place] for place in batch], encode)
                cache.append([keys[place] for place in batch], vectors)
                bar.update(len(batch))
    return unit(cache.read(keys)).astype("float32")
