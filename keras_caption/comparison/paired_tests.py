"""Test each metric's difference over the images. Every test is of the number that a table shows."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from keras_caption.comparison.outcomes import Outcome
from keras_caption.metrics.metric import ScoredTokens
from keras_caption.metrics.overlap import BLEU_METRICS, resampled_bleu
from keras_caption.metrics.significance import bootstrap_draws, bootstrap_p_value, paired_t_test
from keras_caption.text import detect_mode, tokenize
from keras_caption.text.markers import without_markers

Variants = Mapping[str, Sequence[Outcome]]


def paired_tests(
    variants: Variants, pairs: Sequence[tuple[str, str]], metrics: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Yield a test for each (baseline, variant) and metric: a bootstrap for BLEU, else a t-test."""
    bleu = _resampled_bleu(variants) if pairs and {*metrics} & {*BLEU_METRICS} else {}
    for old, new in pairs:
        for metric in metrics:
            if not (scores := per_image({old: variants[old], new: variants[new]}, metric)):
                continue
            test = paired_t_test(scores[new].mean(axis=0), scores[old].mean(axis=0))._asdict()
            if metric in BLEU_METRICS:  # Corpus BLEU is not the mean of the images' scores.
                order = BLEU_METRICS.index(metric)
                pvalue = bootstrap_p_value(bleu[new][order], bleu[old][order])
                test = {"statistic": None, "pvalue": pvalue}
            yield {"variant": new, "baseline": old, "metric": metric, **test}


def per_image(variants: Variants, metric: str) -> dict[str, np.ndarray]:
    """Return each variant's scores (seeds, images), on the images that all have a score for."""
    outcomes = list(chain.from_iterable(variants.values()))
    ids = [
        key
        for key in outcomes[0].images
        if all(metric in outcome.images[key]["scores"] for outcome in outcomes)
    ]
    return {
        name: np.array([[seed.images[key]["scores"][metric] for key in ids] for seed in seeds])
        for name, seeds in variants.items()
        if ids
    }


def _resampled_bleu(variants: Variants) -> dict[str, np.ndarray]:
    """Return each variant's corpus BLEU x100 (orders, samples), as a mean over its seeds."""
    images = next(iter(variants.values()))[0].images
    references = [without_markers(image["references"])[0] for image in images.values()]
    draws = bootstrap_draws(len(images))

    def resampled(outcome: Outcome) -> np.ndarray:
        mode = outcome.summary.get("tokens") or detect_mode(chain.from_iterable(references))
        captions, _ = without_markers([outcome.images[key]["caption"] for key in images])
        tokens = ScoredTokens(
            [tokenize(caption, mode) for caption in captions],
            [[tokenize(text, mode) for text in texts] for texts in references],
        )
        return 100 * resampled_bleu(tokens, draws)

    return {name: np.mean(list(map(resampled, seeds)), axis=0) for name, seeds in variants.items()}
