"""The report of a comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

from keras_caption.reports.curves import History, comparison_charts, variant_colours
from keras_caption.reports.gallery import Detail, choose_gallery
from keras_caption.reports.rendering import render

Entry = Mapping[str, Any]


def comparison_page(
    comparison: Mapping[str, Any],
    histories: Mapping[str, Sequence[History]],
    details: Mapping[str, Sequence[Detail]],
) -> str:
    """One self-contained HTML page.

    Args:
        comparison: The content of `comparison.json`.
        histories: For each variant that has runs, each seed's.
        details: For the same variants, the first seed's captions of the compared split.
    """
    variants = comparison["variants"]
    metrics = list(dict.fromkeys(name for variant in variants for name in variant["scores"]))
    colours = variant_colours([variant["name"] for variant in variants])
    verdict_metric = comparison["verdict_metric"]
    differences = [row for row in comparison["differences"] if row["metric"] == verdict_metric]
    return render(
        "comparison.html",
        title=comparison["title"],
        comparison=comparison,
        metrics=metrics,
        highest={name: _highest_mean(variants, name) for name in metrics},
        differences=differences,
        reach=_reach(differences),
        t_tests=_t_tests_by_pair(comparison["t_tests"]),
        colours=colours,
        charts=comparison_charts(histories, colours),
        legend={name: colours[name] for name in histories},
        gallery=choose_gallery(details) if details else None,
    )


def _highest_mean(variants: Sequence[Entry], metric: str) -> float | None:
    scores = (variant["scores"].get(metric) for variant in variants)
    return max((own["mean"] for own in scores if own), default=None)


def _reach(differences: Sequence[Entry]) -> float:
    """How far from 0 an axis must go to hold every interval."""
    ends = (abs(row[key]) for row in differences for key in ("mean", "low", "high") if row[key])
    return float(max(ends, default=1))


def _t_tests_by_pair(tests: Sequence[Entry]) -> dict[tuple[str, str], dict[str, Entry]]:
    grouped: dict[tuple[str, str], dict[str, Entry]] = {}
    for test in tests:
        grouped.setdefault((test["variant"], test["baseline"]), {})[test["metric"]] = test
    return grouped
