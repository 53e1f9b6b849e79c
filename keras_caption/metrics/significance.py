"""Test whether one variant really scores above another.

A score moves for two reasons besides rank: which images are in the test set, and which seed
trained the model. The paired t-test sees only the first, so it can call two seeds of one model
different. `compare_variants` counts both.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from keras_caption.errors import ConfigError, DataError, suggestion

Verdict = Literal["better", "worse", "no detectable difference", "cannot tell"]
POWER = 0.8
BOOTSTRAP_SAMPLES = 2000


class TTest(NamedTuple):
    """The result of `paired_t_test`. Both are None if every image differs by the same amount.

    Attributes:
        statistic: Student's t.
        pvalue: Two-tailed.
    """

    statistic: float | None
    pvalue: float | None


@dataclass(frozen=True)
class Difference:
    """The difference between `variant` and `baseline`, with its interval and verdict.

    Attributes:
        variant: Its name.
        baseline: The name of the variant that it is set against.
        mean: The variant's mean score minus the baseline's.
        low: The lower end of the interval around `mean`, or None with "cannot tell".
        high: Its upper end.
        verdict: "better" or "worse" when the interval leaves out 0.
        detectable: The true difference for which the interval would leave out 0 in 80% of such
            studies, going by the spread of this one. None with "cannot tell".
    """

    variant: str
    baseline: str
    mean: float
    low: float | None
    high: float | None
    verdict: Verdict
    detectable: float | None = None


def paired_t_test(a: ArrayLike, b: ArrayLike) -> TTest:
    """Run the two-tailed t-test on scores of the same images. A positive t favors `a`.

    Args:
        a: One system's scores, of shape (images,).
        b: The other's, for the same images in the same order.

    Returns:
        Student's `statistic` and its `pvalue`. Both are None if all differences are equal.

    Example:
        >>> round(paired_t_test([3, 5, 4, 6], [2, 3, 3, 4]).pvalue, 3)
        0.014
    """
    from scipy import stats

    first, second = _checked({"a": a, "b": b}, "(images,)", dimensions=1).values()
    if np.ptp(first - second) == 0:
        return TTest(None, None)
    return TTest(*map(float, stats.ttest_rel(first, second)))


def bootstrap_draws(images: int) -> np.ndarray:
    """Return how often each sample draws each image. The first sample is the test set itself."""
    odds = np.full(images, 1 / images)
    return np.vstack(
        [np.ones(images), np.random.default_rng(0).multinomial(images, odds, BOOTSTRAP_SAMPLES)]
    )


def bootstrap_p_value(a: np.ndarray, b: np.ndarray) -> float | None:
    """Run the paired bootstrap (Koehn, 2004), as sacreBLEU does, on scores of `bootstrap_draws`.

    Returns None if the two never differ by as much as a printed score can show.
    """
    seen, *others = gaps = np.abs(a - b)
    if gaps.max() < 5e-3:
        return None
    return float((np.sum(others - np.mean(others) > seen) + 1) / len(gaps))


def seed_margin(values: ArrayLike, confidence: float) -> float | None:
    """Return half the width of the t interval of a mean over seeds, or None for one seed."""
    from scipy import stats

    if len(values := np.asarray(values)) < 2:
        return None
    return float(stats.t.isf((1 - confidence) / 2, len(values) - 1) * stats.sem(values))


def compare_seeds(
    runs: Mapping[str, Mapping[int, float]],
    confidence: float = 0.95,
    baseline: str | None = None,
    lower_is_better: bool = False,
) -> list[Difference]:
    """Like `compare_variants`, for one number from each seed. Runs are paired by their seed."""
    from scipy import stats

    pairs, differences = variant_pairs(runs, baseline), []
    for old, new in pairs:
        gaps = [runs[new][seed] - runs[old][seed] for seed in runs[new] if seed in runs[old]]
        if len(set(gaps)) < 2:  # Nothing shows how much seeds vary.
            mean = np.mean([*runs[new].values()]) - np.mean([*runs[old].values()])
            differences.append(Difference(new, old, float(mean), None, None, "cannot tell"))
            continue
        gap, error, freedom = float(np.mean(gaps)), float(stats.sem(gaps)), len(gaps) - 1
        critical = float(stats.t.isf((1 - confidence) / (2 * len(pairs)), freedom))
        margin, detectable = critical * error, _detected_shift(critical, freedom) * error
        verdict = _verdict(-gap if lower_is_better else gap, margin)
        differences.append(
            Difference(new, old, gap, gap - margin, gap + margin, verdict, detectable)
        )
    return differences


def _verdict(gain: float, margin: float) -> Verdict:
    if abs(gain) <= margin:
        return "no detectable difference"
    return "better" if gain > 0 else "worse"


def variant_pairs(names: Collection[str], baseline: str | None) -> list[tuple[str, str]]:
    """Return each (baseline, variant) to test. With no `baseline`, that is every pair."""
    if baseline is None:
        return list(combinations(names, 2))
    if baseline not in names:
        raise ConfigError(
            f"The baseline '{baseline}' is not a variant. {suggestion(baseline, names)}"
        )
    return [(baseline, name) for name in names if name != baseline]


def compare_variants(
    runs: Mapping[str, ArrayLike], confidence: float = 0.95, baseline: str | None = None
) -> list[Difference]:
    """Compare each variant with every earlier one, or only with `baseline`.

    Args:
        runs: For each variant, per-image scores of shape (seeds, images), where higher is better.
            All have the same images in the same order. Their numbers of seeds may differ.
        confidence: The chance that all the intervals hold together (Bonferroni's correction).
        baseline: The name of the variant to set the others against.

    Returns:
        A `Difference` for each pair.

    Example:
        >>> old, new = [[1, 2], [2, 3], [1, 3]], [[21, 22], [22, 24], [21, 23]]
        >>> [pair.verdict for pair in compare_variants({"old": old, "new": new})]
        ['better']
    """
    if not 0 < confidence < 1:
        raise ConfigError(f"The confidence must lie between 0 and 1, not {confidence}.")
    pairs = variant_pairs(runs, baseline)
    scores = _checked(runs, "(seeds, images)", dimensions=2)
    differences = []
    for old, new in pairs:
        mean = float(scores[new].mean() - scores[old].mean())
        if 1 in (*scores[new].shape, *scores[old].shape):
            differences.append(Difference(new, old, mean, None, None, "cannot tell"))
            continue
        margin, detectable = _margins(scores[new], scores[old], (1 - confidence) / (2 * len(pairs)))
        low, high, verdict = mean - margin, mean + margin, _verdict(mean, margin)
        differences.append(Difference(new, old, mean, low, high, verdict, detectable))
    return differences


def _margins(a: np.ndarray, b: np.ndarray, tail: float) -> tuple[float, float]:
    """Return half the interval's width, and the difference that is detected with `POWER`."""
    from scipy import stats

    # Each part gets a separate t quantile. With pooled degrees of freedom, two seeds that happen to
    # agree would borrow the certainty of a thousand images.
    variances, freedom = np.transpose(_variance_parts(a, b))
    critical = stats.t.isf(tail, freedom)
    shifts = np.array(list(map(_detected_shift, critical, freedom)))
    return math.sqrt(variances @ critical**2), math.sqrt(variances @ shifts**2)


def _detected_shift(critical: float, freedom: float) -> float:
    """Return the true difference, in standard errors, at which t passes `critical` with `POWER`."""
    from scipy import optimize, special

    # The non-central t as a mean over quantiles of the estimated error. scipy's own inverse,
    # nctdtrinc, can run for minutes with few seeds and many pairs.
    bars = critical * np.sqrt(special.chdtri(freedom, (np.arange(200) + 0.5) / 200) / freedom)
    return optimize.brentq(lambda x: special.ndtr(x - bars).mean() - POWER, 0, bars.max() + 1)


def _variance_parts(a: np.ndarray, b: np.ndarray) -> list[tuple[float, float]]:
    """Return variances and degrees of freedom, where score = variant + seed + image + noise."""
    seed_parts = [_variance_of_mean(scores.mean(axis=1)) for scores in (a, b)]
    # The seeds' means already carry the noise, so take it out of the images' part.
    image_part = _variance_of_mean(a.mean(axis=0) - b.mean(axis=0)) - _noise(a) - _noise(b)
    parts: list[tuple[float, float]] = [(max(image_part, 0), a.shape[1] - 1)]
    if any(seed_parts):
        parts.append((sum(seed_parts), _seed_freedom(seed_parts, [len(a), len(b)])))
    return parts


def _seed_freedom(parts: list[float], seeds: list[int]) -> float:
    """Return Welch's degrees of freedom, at most those of the variant with fewer seeds."""
    shares = np.divide(parts, sum(parts))
    welch = 1 / float(np.sum(shares**2 / np.subtract(seeds, 1)))
    return min(welch, 2 * (min(seeds) - 1))


def _noise(scores: np.ndarray) -> float:
    """Return the variance of the overall mean that neither seeds nor images explain."""
    seeds, images = scores.shape
    residuals = scores - scores.mean(axis=0) - scores.mean(axis=1, keepdims=True) + scores.mean()
    return float(np.sum(residuals**2) / ((seeds - 1) * (images - 1)) / scores.size)


def _variance_of_mean(values: np.ndarray) -> float:
    return float(values.var(ddof=1) / len(values))


def _checked(named: Mapping[str, ArrayLike], shape: str, dimensions: int) -> dict[str, np.ndarray]:
    arrays = {}
    for name, values in named.items():
        problem = f"The scores of '{name}' must be finite numbers of shape {shape}."
        try:
            array = arrays[name] = np.asarray(values, np.float64)
        except (TypeError, ValueError):
            raise DataError(problem) from None
        if array.ndim != dimensions or array.size == 0 or not np.isfinite(array).all():
            raise DataError(problem)
    if len({array.shape[-1] for array in arrays.values()}) > 1:
        counts = ", ".join(f"'{name}' has {array.shape[-1]}" for name, array in arrays.items())
        raise DataError(f"Compared scores must cover the same images, but {counts}.")
    return arrays
