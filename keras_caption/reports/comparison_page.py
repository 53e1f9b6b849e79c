"""The report of a comparison."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from keras_caption.reports.curves import COLOURS, History, comparison_charts
from keras_caption.reports.gallery import Detail, choose_gallery
from keras_caption.reports.rendering import render
from keras_caption.reports.tables import t_tests_by_pair, tables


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
    variants, differences = comparison["variants"], comparison["differences"]
    means = {
        name: [variant["scores"][name]["mean"] for variant in variants if variant["scores"][name]]
        for name in variants[0]["scores"]
    }
    ends = [abs(pair[key]) for pair in differences for key in ("mean", "low", "high") if pair[key]]
    colours = dict(zip((variant["name"] for variant in variants), itertools.cycle(COLOURS)))
    return render(
        "comparison.html",
        title=comparison["title"],
        comparison=comparison,
        metrics=means,
        spice=next((table for name, _, table in tables(comparison) if name == "spice"), None),
        differences=differences,
        reach=max(ends, default=1),  # How far from 0 an axis must go to hold every interval.
        t_tests=t_tests_by_pair(comparison["t_tests"]),
        colours=colours,
        charts=comparison_charts(histories, colours),
        legend={name: colours[name] for name in histories},
        gallery=choose_gallery(details) if details else None,
    )
