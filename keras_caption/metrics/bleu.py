"""BLEU-1 to BLEU-4 (Papineni et al., 2002), with the conventions of COCO's evaluation."""

from dataclasses import dataclass

import numpy as np

from keras_caption.metrics.ngrams import MAX_ORDER, Comparison

# COCO's only smoothing: these keep 0 / 0 near 0.
_NUMERATOR_FLOOR = 1e-15
_DENOMINATOR_FLOOR = 1e-9
_ORDERS = np.arange(1, MAX_ORDER + 1)[:, None]


@dataclass(frozen=True)
class BleuCounts:
    """All that BLEU needs, with one column for each candidate."""

    correct: np.ndarray  # (orders, candidates)
    proposed: np.ndarray  # (orders, candidates)
    reference_length: np.ndarray  # (candidates,)

    @classmethod
    def of(cls, comparison: Comparison) -> "BleuCounts":
        correct = []
        for overlap in comparison.overlaps:
            allowed = np.zeros_like(overlap.term_count)
            np.maximum.at(allowed, overlap.match_term, overlap.match_count)
            clipped = np.minimum(overlap.term_count, allowed)
            correct.append(np.bincount(overlap.term_candidate, clipped, len(comparison.lengths)))
        proposed = np.maximum(comparison.lengths - _ORDERS + 1, 0)
        return cls(np.array(correct), proposed, _closest_reference_length(comparison))

    def per_sentence(self) -> np.ndarray:
        """Scores of shape (orders, candidates)."""
        precision = (self.correct + _NUMERATOR_FLOOR) / (self.proposed + _DENOMINATOR_FLOOR)
        length = self.proposed[0]
        shortfall = (self.reference_length + _DENOMINATOR_FLOOR) / (length + _NUMERATOR_FLOOR)
        brevity_penalty = np.exp(np.minimum(1 - shortfall, 0))
        return np.cumprod(precision, axis=0) ** (1 / _ORDERS) * brevity_penalty

    def corpus(self) -> np.ndarray:
        """Scores of shape (orders,). Counts are pooled, so this is not the mean over sentences."""
        counts = (self.correct, self.proposed, self.reference_length)
        pooled = BleuCounts(*(count.sum(axis=-1, keepdims=True) for count in counts))
        return pooled.per_sentence()[:, 0]


def _closest_reference_length(comparison: Comparison) -> np.ndarray:
    candidate, reference = comparison.references.references_of(comparison.images)
    lengths = comparison.references.lengths[reference]
    distance = np.abs(lengths - comparison.lengths[candidate])
    # Of two references that are equally close, the shorter one counts.
    span = lengths.max(initial=0) + 1
    firsts = np.searchsorted(candidate, np.arange(len(comparison.lengths)))
    return np.minimum.reduceat(distance * span + lengths, firsts) % span
