"""Test the variants' differences, and build the content of `comparison.json`."""

import dataclasses
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import PureWindowsPath
from typing import Any

from keras_caption.comparison.outcomes import Outcome, check_comparable
from keras_caption.comparison.paired_tests import Variants, paired_tests, per_image
from keras_caption.metrics import METRICS
from keras_caption.metrics.significance import (
    POWER,
    compare_seeds,
    compare_variants,
    seed_margin,
    variant_pairs,
)
from keras_caption.reports.caveats import merged_warnings
from keras_caption.reports.tables import FIT_COLUMNS, split_caveat

FORMAT_VERSION = 1
VERDICT_METRIC = "CIDEr"
CONFIDENCE = 0.95
# Healthy models repeat captions on large splits, so this is below the share that draws a warning.
COLLAPSED_DISTINCT_SHARE = 1 / 3


def judge(
    title: str,
    variants: Variants,
    baseline: str | None,
    published: Mapping[str, Mapping[str, float]] | None = None,
    recipe: str | None = None,
) -> dict[str, Any]:
    """Set every variant against `baseline`, or with none, against each one before it.

    A study also gives the `published` scores of its variants, and the name of its `recipe`.
    """
    pairs = variant_pairs(variants, baseline)
    outcomes = list(chain.from_iterable(variants.values()))
    check_comparable(outcomes)
    first = outcomes[0]
    scores = per_image(variants, VERDICT_METRIC)
    tested = compare_variants(scores, CONFIDENCE, baseline) if scores else []
    differences = [dataclasses.asdict(pair) | {"metric": VERDICT_METRIC} for pair in tested]
    collapsed = [name for name, seeds in variants.items() if all(map(_has_collapsed, seeds))]
    metrics = _union(image["scores"] for image in first.images.values())
    for pair in differences:
        if pair["variant"] in collapsed and pair["baseline"] in collapsed:
            pair.update(low=None, high=None, verdict="cannot tell", detectable=None)
    fit = list(_fit_differences(variants, baseline))
    return {
        "format_version": FORMAT_VERSION,
        "title": title,
        "data": first.summary["data"],
        "setup": _setup(outcomes, recipe),
        "split": first.summary["split"],
        "images": len(first.images),
        "official_splits": all(outcome.summary["official_splits"] for outcome in outcomes),
        "limited": any(outcome.summary["limited"] for outcome in outcomes),
        "tokens": " and ".join(_token_modes(outcomes)) or None,
        "confidence": CONFIDENCE,
        "power": POWER,
        "verdict_metric": VERDICT_METRIC,
        "variants": [
            _variant(name, seeds, outcomes) | {"published": (published or {}).get(name, {})}
            for name, seeds in variants.items()
        ],
        "collapsed": collapsed,
        "differences": differences,
        "t_tests": list(paired_tests(variants, pairs, metrics)),
        "fit_differences": fit,
        "conclusion": " ".join([*_conclusion(variants, differences, collapsed), *_on_loss(fit)]),
        "notes": list(dict.fromkeys(_notes(variants, outcomes))),
    }


def _has_collapsed(outcome: Outcome) -> bool:
    """Return True if it says a few things whatever the image, or nothing that a reference says."""
    images = outcome.images.values()
    said = {image["caption"] for image in images}
    wanted = {tuple(sorted(image["references"])) for image in images}
    is_repetitive = len(wanted) > 1 and len(said) <= max(COLLAPSED_DISTINCT_SHARE * len(wanted), 1)
    return is_repetitive or outcome.summary["scores"].get(VERDICT_METRIC) == 0


def _token_modes(outcomes: Sequence[Outcome]) -> list[str]:
    return sorted({mode for outcome in outcomes if (mode := outcome.summary.get("tokens"))})


def _variant(name: str, seeds: Sequence[Outcome], everyone: Sequence[Outcome]) -> dict[str, Any]:
    trainings = [outcome.training for outcome in seeds if outcome.training]
    seconds = [training["training_seconds"] for training in trainings]

    def over_seeds(section: str) -> dict[str, Any]:
        keys = _union(outcome.summary[section] or () for outcome in everyone)
        found = [outcome.summary[section] or {} for outcome in seeds]
        return {key: _spread([values.get(key) for values in found]) for key in keys}

    return {
        "name": name,
        "model": seeds[0].training.get("model"),
        "decoding": seeds[0].summary["decoding"],
        "seeds": [training["seed"] for training in trainings] or list(range(len(seeds))),
        "runs": [str(outcome.source.absolute()) for outcome in seeds],
        "parameters": seeds[0].training.get("parameters"),
        "training_seconds": statistics.fmean(seconds) if seconds else None,
        "scores": over_seeds("scores"),
        "spice_categories": over_seeds("spice_categories"),
        "fit": _fit(seeds),
        "statistics": {key: spread["mean"] for key, spread in over_seeds("statistics").items()},
        "warnings": _union(outcome.summary["warnings"] for outcome in seeds),
    }


def _spread(values: Sequence[Any]) -> dict[str, Any] | None:
    """Return the mean and deviation over seeds, or None unless every seed has a value."""
    if None in values:
        return None
    std = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "std": std, "values": list(values)}


def _union(groups: Iterable[Iterable[str]]) -> list[str]:
    """Return the names in any group: metrics in their usual order, and others as they come."""
    names = dict.fromkeys(chain.from_iterable(groups))
    return sorted(names, key=lambda name: METRICS.index(name) if name in METRICS else len(METRICS))


def _fit(seeds: Sequence[Outcome]) -> dict[str, Any]:
    """Return the loss and word accuracy, each with half the width of its interval over seeds."""
    fit = {column: _spread([seed.fit.get(column) for seed in seeds]) for column in FIT_COLUMNS}
    return {
        column: spread and spread | {"margin": seed_margin(spread["values"], CONFIDENCE)}
        for column, spread in fit.items()
    }


def _incomparable_fit(outcomes: Sequence[Outcome]) -> tuple[set[str], str | None]:
    """Return the measures of fit that do not mean the same in every run, and a note on why."""
    if len({each.vocabulary for each in outcomes if each.recipe}) > 1:
        return {*FIT_COLUMNS}, "Vocabularies may differ, so loss and accuracy are not tested."
    if len({each.recipe.cross_entropy.label_smoothing for each in outcomes if each.recipe}) > 1:
        return {"loss"}, "Label smoothing differs, so the training loss is not tested."
    return set(), None


def _fit_differences(variants: Variants, baseline: str | None) -> Iterator[dict[str, Any]]:
    outcomes = list(chain.from_iterable(variants.values()))
    incomparable, _ = _incomparable_fit(outcomes)
    for column, measure in FIT_COLUMNS.items():
        if column not in incomparable and all(column in each.fit for each in outcomes):
            runs = {
                name: {seed.training["seed"]: seed.fit[column] for seed in seeds}
                for name, seeds in variants.items()
            }
            for pair in compare_seeds(runs, CONFIDENCE, baseline, measure.lower_is_better):
                yield dataclasses.asdict(pair) | {"metric": column}


def _setup(outcomes: Sequence[Outcome], recipe: str | None) -> str:
    """Say what the variants were trained with, for the caption of every table."""
    recipes = [each.recipe for each in outcomes if each.recipe]
    features = _last_names(each.features.file or each.features.backbone for each in recipes)
    sizes = sorted({each.inputs.get("train images", 0) for each in outcomes} - {0})
    parts = {"Recipe": recipe, "Features": features, "Data": outcomes[0].summary["data"]}
    parts["Split lists"] = _last_names(each.data.split_lists for each in recipes)
    parts["Training images"] = " or ".join(f"{size:,}" for size in sizes)
    caveats = dict.fromkeys(filter(None, (split_caveat(outcome.summary) for outcome in outcomes)))
    return " ".join([*(f"{key}: {value}." for key, value in parts.items() if value), *caveats])


def _last_names(paths: Iterable[object]) -> str:
    return " and ".join(sorted({PureWindowsPath(str(path)).name for path in paths if path}))


def _conclusion(
    variants: Variants, differences: Sequence[Mapping[str, Any]], collapsed: Sequence[str]
) -> Iterator[str]:
    if collapsed:
        is_general = len(collapsed) == len(variants)
        who = "Every variant" if is_general else " and ".join(f"'{name}'" for name in collapsed)
        yield (
            f"{who} collapsed, saying much the same for all images or scoring 0. The scores of a "
            "collapsed model say nothing of its design: train for longer, or on more data."
        )
    if len(variants) == 1:
        yield "There is one variant only, so there is no difference to test."
    elif not differences:
        yield f"Cannot tell: the verdict rests on {VERDICT_METRIC}, which is unavailable."
    yield from _findings(differences, VERDICT_METRIC, digits=1)
    verdicts = [
        pair["verdict"] if {pair["variant"], pair["baseline"]} - {*collapsed} else "collapsed"
        for pair in differences
    ]
    if count := verdicts.count("no detectable difference"):
        yield (
            f"There is no detectable difference in {VERDICT_METRIC}{_share(count, verdicts)}, "
            "which does not show that the variants are equal."
        )
        yield _detectable([p for p in differences if p["verdict"] == "no detectable difference"])
    if count := verdicts.count("cannot tell"):
        yield (
            f"This comparison cannot tell which is better{_share(count, verdicts)}: with one seed, "
            "a gap may be the luck of that seed. Use three or more."
        )


def _on_loss(fit_differences: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Add the held-out loss, which is less noisy and so can show what the scores do not."""
    measure = FIT_COLUMNS["val_loss"]
    pairs = [pair for pair in fit_differences if pair["metric"] == "val_loss"]
    return _findings(pairs, measure.heading.lower(), measure.digits)


def _findings(pairs: Sequence[Mapping[str, Any]], measure: str, digits: int) -> Iterator[str]:
    if found := [
        f"'{pair['variant']}' is {pair['verdict']} than '{pair['baseline']}' "
        f"by {abs(pair['mean']):.{digits}f}"
        for pair in pairs
        if pair["verdict"] in ("better", "worse")
    ]:
        yield f"On {measure}, {'; '.join(found)}."


def _detectable(pairs: Sequence[Mapping[str, Any]]) -> str:
    least, most = (f"{end(pair['detectable'] for pair in pairs):.1f}" for end in (min, max))
    size = least if least == most else f"{least} to {most}, depending on the pair,"
    return (
        f"A true difference of about {size} would have been detected with {POWER:.0%} power "
        f"at the {1 - CONFIDENCE:.0%} level."
    )


def _share(count: int, verdicts: Sequence[str]) -> str:
    return f" in {count} of the {len(verdicts)} pairs" if count < len(verdicts) else ""


def _notes(variants: Variants, outcomes: Sequence[Outcome]) -> Iterator[str]:
    runs = [outcome for outcome in outcomes if outcome.training]
    if len(variants) > 1:
        yield (
            "The paired tests take the mean over the seeds and ignore how seeds vary, "
            "so they can call two seeds of one model different. Trust the verdict."
        )
    yield from filter(None, (split_caveat(outcome.summary) for outcome in outcomes))
    if len(_token_modes(outcomes)) > 1:
        yield "Some variants are scored by words and others by characters, which is not comparable."
    if runs and runs[0].summary["split"] == "val":
        yield "Each run kept its best epoch on these same images, so the scores are optimistic."
    if any(run.inputs.get("features") != runs[0].inputs.get("features") for run in runs):
        yield "The variants use different features, so a gap may be the backbone's."
    if len({run.inputs.get("train checksum") for run in runs}) > 1:
        yield "The variants train on different images (data.limit), so a gap may be the data's."
    if why := _incomparable_fit(runs)[1]:
        yield why
    if len({run.summary["decoding"] for run in runs}) > 1:
        yield "The variants decode differently, so a gap may be the search's."
    if len({run.training["device"] for run in runs}) > 1:
        yield "The runs used different devices or precisions, so their times are not comparable."
    for outcome in outcomes:
        for metric, reason in outcome.summary["unavailable"].items():
            yield f"{metric} is unavailable: {reason}."
    warned = {
        name: [warning for seed in seeds for warning in seed.summary["warnings"]]
        for name, seeds in variants.items()
    }
    yield from merged_warnings(warned)
