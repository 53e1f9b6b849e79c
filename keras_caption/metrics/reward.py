"""The reward of self-critical sequence training."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from keras_caption.errors import ConfigError, DataError
from keras_caption.metrics.ngrams import ReferenceIndex
from keras_caption.metrics.overlap import sentence_bleu, sentence_cider
from keras_caption.text import END, PAD


class Reward:
    """The SCST reward on token ids: weighted CIDEr-D (0 to 10) plus sentence BLEU-4 (0 to 1).

    Args:
        references: For each training image its captions, as ids with no START or END. They also
            fix CIDEr's document frequencies. Ids may lie beyond the model's vocabulary.
        cider_weight: The weight of CIDEr-D.
        bleu_weight: The weight of BLEU-4.
        count_end: Treat END as a word. Without it, a model gains by stopping after "with a".

    Example:
        >>> reward = Reward([[[4, 5, 6]], [[7, 8, 9]]])
        >>> reward([0], [[[4, 5, 6, END]]]).round(2).tolist()  # (B,) and (B, N, T) give (B, N)
        [[11.0]]
    """

    def __init__(
        self,
        references: Sequence[Sequence[Sequence[int]]],
        cider_weight: float = 1.0,
        bleu_weight: float = 1.0,
        count_end: bool = True,
    ) -> None:
        per_image = [len(captions) for captions in references]
        if not per_image:
            raise DataError("The reward needs the references of at least one image.")
        if 0 in per_image:
            raise DataError(f"Training image {per_image.index(0)} has no reference caption.")
        self.cider_weight = cider_weight
        self.bleu_weight = bleu_weight
        self.count_end = count_end
        end = [END] if count_end else []
        self._references = ReferenceIndex([[[*ids, *end] for ids in refs] for refs in references])

    def __call__(self, image_indices: ArrayLike, candidates: ArrayLike) -> np.ndarray:
        """Return float32 rewards (B, N) for `candidates` (B, N, T) of `image_indices` (B,).

        PAD, and whatever follows a candidate's first END, is ignored.
        """
        images, ids = np.asarray(image_indices, np.int64), np.asarray(candidates, np.int64)
        self._check(images, ids)
        sentences = [self._counted(caption) for captions in ids.tolist() for caption in captions]
        matches = self._references.match(sentences, np.repeat(images, ids.shape[1]))
        rewards = self.cider_weight * sentence_cider(matches)  # (B * N,)
        if self.bleu_weight:
            rewards += self.bleu_weight * sentence_bleu(matches)[-1]
        return rewards.reshape(ids.shape[:2]).astype(np.float32)

    def _counted(self, ids: list[int]) -> list[int]:
        length = ids.index(END) + self.count_end if END in ids else len(ids)
        said = ids[:length]
        return [token for token in said if token != PAD] if PAD in said else said

    def _check(self, images: np.ndarray, ids: np.ndarray) -> None:
        if ids.ndim != 3 or images.shape != ids.shape[:1]:
            raise ConfigError(
                "The reward takes image indices (B,) and candidates (B, N, T), "
                f"not {images.shape} and {ids.shape}."
            )
        known = len(self._references.per_image)
        outside = images[(images < 0) | (images >= known)]
        if len(outside):
            raise ConfigError(f"Image index {outside[0]} is outside the reward's {known} images.")
