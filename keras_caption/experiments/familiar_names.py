"""Find the names that a model needs no help with, since it trains on enough images of them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from keras_caption.data import Example
from keras_caption.features import FeatureStore
from keras_caption.inference.matching import image_vectors
from keras_caption.names.name_list import NON_PHOTOGRAPH
from keras_caption.names.recognizer import NONE, Recognizer
from keras_caption.prefetch import mapped

# A name is familiar once it is the first in this share of the images, and in this many.
MIN_SHARE, MIN_IMAGES = 0.0002, 3
# With this share of drawings or charts, the data says how to describe those.
MIN_NON_PHOTOGRAPH_SHARE = 0.05
BATCH_SIZE = 256


def familiar_names(examples: Sequence[Example], store: FeatureStore) -> set[str]:
    """Return the names that are often recognized in `examples`.

    For those images the captions know better: they may call a bodyboard a surfboard, or a beagle
    Max.
    """
    recognize = Recognizer()
    batches = (
        examples[first : first + BATCH_SIZE] for first in range(0, len(examples), BATCH_SIZE)
    )
    vectors = mapped(lambda batch: image_vectors(store.read(batch)), batches)
    firsts = np.concatenate([recognize(batch).indices[:, 0] for batch in vectors])
    counts = Counter(recognize.names[index] for index in firsts if index != NONE)
    needed = max(MIN_SHARE * len(examples), MIN_IMAGES)
    non_photographs = {name for name in recognize.names if name.category == NON_PHOTOGRAPH}
    familiar = {name for name, count in counts.items() if count >= needed} - non_photographs
    if sum(counts[name] for name in non_photographs) >= MIN_NON_PHOTOGRAPH_SHARE * len(examples):
        familiar |= non_photographs
    return {name.name for name in familiar}
