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
        histories: For each variant, each seed's.
        details: For each variant, its first seed's captions of the compared split.
    """
    variants = comparison["variants"]
    metrics = list(dict.fromkeys(name for variant in variants for name in variant["scores"]))
    return render(
        "comparison.html",
        title=comparison["title"],
        comparison=comparison,
        metrics=metrics,
        highest={name: _highest_mean(variants, name) for name in metrics},
        differences=_differences_by_metric(comparison["differences"]),
        t_tests=_t_tests_by_pair(comparison["t_tests"]),
        charts=comparison_charts(histories),
        legend=variant_colours(list(histories)),
        gallery=choose_gallery(details),
    )


def _highest_mean(variants: Sequence[Entry], metric: str) -> float | None:
    scores = (variant["scores"].get(metric) for variant in variants)
    return max((own["mean"] for own in scores if own), default=None)


def _differences_by_metric(differences: Sequence[Entry]) -> dict[str, dict[str, Any]]:
    """Each metric's "rows", and the "reach" from 0 of the axis on which they are drawn."""
    grouped: dict[str, dict[str, Any]] = {}
    for row in differences:
        group = grouped.setdefault(row["metric"], {"rows": [], "reach": 1e-9})
        group["rows"].append(row)
        group["reach"] = max(
            group["reach"], *(abs(row[key] or 0) for key in ("mean", "low", "high"))
        )
    return grouped


def _t_tests_by_pair(tests: Sequence[Entry]) -> dict[tuple[str, str], dict[str, Entry]]:
    grouped: dict[tuple[str, str], dict[str, Entry]] = {}
    for test in tests:
        grouped.setdefault((test["variant"], test["baseline"]), {})[test["metric"]] = test
    return grouped
