import numpy as np
import pytest
from scipy import stats

from keras_caption.errors import ConfigError, DataError
from keras_caption.metrics.significance import compare_variants, paired_t_test


def simulate(random, means, seeds, seed_spread=1.5, variant_spread=5.0, images=200):
    """Scores in which some images are hard for all, some suit one variant, and seeds have luck."""
    difficulty = random.normal(50, 30, images)
    return {
        f"variant {index}": mean
        + difficulty
        + random.normal(0, variant_spread, images)
        + random.normal(0, seed_spread, (seeds, 1))
        + random.normal(0, 10, (seeds, images))
        for index, mean in enumerate(means)
    }


def finds_a_winner(runs):
    return any(pair.verdict in ("better", "worse") for pair in compare_variants(runs))


@pytest.mark.parametrize("images", [2, 10, 1000])
def test_t_test_equals_scipy(images):
    a, b = np.random.default_rng(images).normal(size=(2, images))
    assert paired_t_test(a, b) == pytest.approx(tuple(stats.ttest_rel(a, b)), rel=1e-9)


def test_t_test_without_spread_is_undefined():
    assert paired_t_test([1, 2], [1, 2]) == paired_t_test([1], [3]) == (None, None)


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize(("variants", "trials"), [(2, 500), (5, 150)])
def test_identical_variants_are_rarely_called_different(seeds, variants, trials):
    random = np.random.default_rng(0)
    mistakes = sum(finds_a_winner(simulate(random, [0] * variants, seeds)) for _ in range(trials))
    assert stats.binomtest(mistakes, trials, 0.05, alternative="greater").pvalue > 0.05


def test_the_luck_of_the_test_images_is_not_merit():
    random = np.random.default_rng(0)
    studies = (simulate(random, [0, 0], 5, seed_spread=0, variant_spread=30) for _ in range(300))
    assert 0.02 < np.mean([finds_a_winner(runs) for runs in studies]) < 0.08


def test_seed_luck_fools_the_t_test_but_not_the_verdict():
    runs = simulate(np.random.default_rng(0), [0, 5], seeds=1)
    assert paired_t_test(*(scores[0] for scores in runs.values())).pvalue < 0.01
    [pair] = compare_variants(runs)
    assert (pair.verdict, pair.low, pair.high) == ("cannot tell", None, None)


@pytest.mark.parametrize(("seeds", "planted"), [(2, 20), (3, 7), (5, 5)])
def test_a_planted_difference_is_found(seeds, planted):
    random = np.random.default_rng(0)
    pairs = [compare_variants(simulate(random, [0, planted], seeds))[0] for _ in range(100)]
    assert np.mean([pair.verdict == "better" for pair in pairs]) > 0.8
    assert np.mean([pair.low < planted < pair.high for pair in pairs]) > 0.9


@pytest.mark.parametrize(
    ("seeds", "seed_spread", "variant_spread"), [(3, 1.5, 5), (3, 5, 0), (5, 0, 30), (5, 1.5, 15)]
)
def test_the_detectable_difference_is_found_four_times_in_five(seeds, seed_spread, variant_spread):
    random = np.random.default_rng(0)
    studies = (simulate(random, [0, 0], seeds, seed_spread, variant_spread) for _ in range(400))
    pairs = [compare_variants(runs)[0] for runs in studies]
    planted = np.sqrt(np.mean([pair.detectable**2 for pair in pairs]))
    # A true difference moves each interval by its size, and changes nothing else.
    assert 0.73 < np.mean([pair.low + planted > 0 for pair in pairs]) < 0.87


def test_with_seed_luck_alone_the_detectable_difference_is_the_t_tests():
    old = np.outer([1.0, 2.0, 3.0], [1, 1])  # A standard deviation of 1.
    [pair] = compare_variants({"old": old, "new": old})
    draws = np.random.default_rng(0).normal(size=(2, 3, 40_000))
    found = stats.ttest_ind(draws[0] + pair.detectable, draws[1]).pvalue < 0.05
    assert found.mean() == pytest.approx(0.8, abs=0.006)


def test_two_seeds_and_a_strict_level_still_give_a_detectable_difference():
    [pair] = compare_variants({"a": [[0, 0], [0, 0]], "b": [[1, 1], [3, 3]]}, 1 - 1e-6)
    # With one degree of freedom the estimated error is half-normal, and it outweighs all else.
    assert pair.detectable / (pair.high - pair.mean) == pytest.approx(stats.norm.ppf(0.9), rel=0.01)


def test_with_seed_luck_alone_the_interval_is_welchs():
    old, new = [1.0, 2.5, 2.0], [7.0, 4.0, 9.0]
    [pair] = compare_variants({"old": np.outer(old, [1, 1]), "new": np.outer(new, [1, 1])}, 0.9)
    welch = stats.ttest_ind(new, old, equal_var=False).confidence_interval(0.9)
    assert (pair.low, pair.high) == pytest.approx(tuple(welch))


def test_with_image_luck_alone_the_interval_is_the_paired_one_corrected():
    a, b, c = np.random.default_rng(0).normal(size=(3, 20))
    first, *_ = compare_variants({"a": [a, a], "b": [b, b, b], "c": [c, c]})
    paired = stats.ttest_rel(b, a).confidence_interval(1 - 0.05 / 3)
    assert (first.low, first.high) == pytest.approx(tuple(paired))


def test_a_baseline_limits_the_pairs():
    runs = simulate(np.random.default_rng(0), [-30, 0, 30], seeds=3)
    pairs = compare_variants(runs, baseline="variant 1")
    assert [(pair.variant, pair.baseline, pair.verdict) for pair in pairs] == [
        ("variant 0", "variant 1", "worse"),
        ("variant 2", "variant 1", "better"),
    ]


def test_equal_scores_show_no_difference():
    [pair] = compare_variants({"a": np.zeros((2, 3)), "b": np.zeros((2, 3))})
    assert pair.verdict == "no detectable difference"


@pytest.mark.parametrize("scores", [[1, 2], [[1, 2], [3]], [[1, None]], [[]], [[1, 2, 3]]])
def test_bad_scores_are_refused(scores):
    with pytest.raises(DataError, match="'b'"):
        compare_variants({"a": [[1, 2]], "b": scores})


@pytest.mark.parametrize("option", [{"confidence": 95}, {"baseline": "c"}])
def test_bad_options_are_refused(option):
    with pytest.raises(ConfigError, match=next(iter(option))):
        compare_variants({"a": [[1, 2]], "b": [[1, 2]]}, **option)
