"""BLEU-1 to BLEU-4, CIDEr-D and ROUGE-L, with the conventions of COCO's evaluation.

BLEU is from Papineni et al. (2002), CIDEr-D from Vedantam et al. (2015), and ROUGE-L from Lin
(2004). COCO's evaluation and the papers call CIDEr-D simply CIDEr.
"""

import statistics
from collections.abc import Sequence

import numpy as np

from keras_caption.metrics.metric import MetricUnavailable, Results, ScoredTokens
from keras_caption.metrics.ngrams import MAX_ORDER, NgramMatches

BLEU_METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4")
# COCO's only smoothing: these keep 0 / 0 near 0.
_NUMERATOR_FLOOR = 1e-15
_DENOMINATOR_FLOOR = 1e-9
_ORDERS = np.arange(1, MAX_ORDER + 1)[:, None]
_LENGTH_SIGMA = 6.0
_SCALE = 10.0
_RECALL_WEIGHT = 1.2**2


def bleu(tokens: ScoredTokens) -> Results:
    """Compute BLEU. The total pools all images' counts, so it is not the mean of their scores."""
    counts = _counts(tokens.matches)
    totals = _bleu(*(count.sum(axis=-1, keepdims=True) for count in counts))[:, 0]
    return dict(zip(BLEU_METRICS, zip(totals, _bleu(*counts), strict=True), strict=True))


def resampled_bleu(tokens: ScoredTokens, draws: np.ndarray) -> np.ndarray:
    """Return corpus BLEU (orders, samples), given how often each sample draws each image."""
    return _bleu(*(count @ draws.T for count in _counts(tokens.matches)))


def sentence_bleu(matches: NgramMatches) -> np.ndarray:
    """Return each candidate's BLEU, of shape (orders, candidates)."""
    return _bleu(*_counts(matches))


def _bleu(correct: np.ndarray, proposed: np.ndarray, reference_length: np.ndarray) -> np.ndarray:
    precision = (correct + _NUMERATOR_FLOOR) / (proposed + _DENOMINATOR_FLOOR)
    shortfall = (reference_length + _DENOMINATOR_FLOOR) / (proposed[0] + _NUMERATOR_FLOOR)
    brevity_penalty = np.exp(np.minimum(1 - shortfall, 0))
    return np.cumprod(precision, axis=0) ** (1 / _ORDERS) * brevity_penalty


def _counts(matches: NgramMatches) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return correct and proposed n-grams (orders, candidates), and the reference lengths."""
    proposed = np.maximum(matches.lengths - _ORDERS + 1, 0)
    return matches.correct.T, proposed, _closest_reference_length(matches)


def _closest_reference_length(matches: NgramMatches) -> np.ndarray:
    candidate, lengths = matches.candidate, matches.reference_lengths
    distance = np.abs(lengths - matches.lengths[candidate])
    # Of two references that are equally close, the shorter one counts.
    span = lengths.max(initial=0) + 1
    firsts = np.searchsorted(candidate, np.arange(len(matches.lengths)))
    return np.minimum.reduceat(distance * span + lengths, firsts) % span


def cider(tokens: ScoredTokens) -> Results:
    """Compute CIDEr-D."""
    if not tokens.matches.has_weights:
        raise MetricUnavailable(
            "needs two or more images with different references, to weigh phrases by rarity"
        )
    values = sentence_cider(tokens.matches)
    return {"CIDEr": (values.mean(), values)}


def sentence_cider(matches: NgramMatches) -> np.ndarray:
    """Return one score for each candidate, from 0 to 10."""
    gap = matches.lengths[matches.candidate] - matches.reference_lengths
    scores = _SCALE * matches.cosines.mean(axis=1) * np.exp(-(gap**2) / (2 * _LENGTH_SIGMA**2))
    return np.bincount(matches.candidate, scores) / np.bincount(matches.candidate)  # (C,)


def rouge_l(tokens: ScoredTokens) -> Results:
    """Compute ROUGE-L."""
    values = list(map(_f_measure, tokens.candidates, tokens.references))
    return {"ROUGE-L": (statistics.fmean(values), values)}


def _f_measure(candidate: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Return the F-measure of the best precision and the best recall, of any references."""
    if not candidate:
        return float(not all(references))  # Only an empty reference matches an empty caption.
    common = [_longest_common_subsequence(candidate, reference) for reference in references]
    if not any(common):
        return 0.0
    precision = max(common) / len(candidate)
    recall = max(size / len(words) for size, words in zip(common, references, strict=True) if size)
    return (1 + _RECALL_WEIGHT) * precision * recall / (recall + _RECALL_WEIGHT * precision)


def _longest_common_subsequence(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the length. One integer holds a row of the table, with a 0 bit at each step up."""
    positions: dict[str, int] = {}
    for index, token in enumerate(first):
        positions[token] = positions.get(token, 0) | 1 << index
    row = all_ones = (1 << len(first)) - 1
    for token in second:
        matched = row & positions.get(token, 0)
        row = ((row + matched) | (row - matched)) & all_ones
    return len(first) - row.bit_count()
