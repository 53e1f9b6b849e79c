"""A comparison's scores for a paper: every seed, and each difference with its interval."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from keras_caption.reports.figures import (
    COLUMN_WIDTH,
    PaperFigure,
    label_lines,
    paper_style,
    set_plain_text,
)

Summary = Mapping[str, Any]
Labels = Sequence[Sequence[str]]  # The lines of each row's label.
SEED: dict[str, Any] = {"marker": "o", "markersize": 4, "color": "#0072b2", "fillstyle": "none"}
MEAN: dict[str, Any] = {"marker": "|", "markersize": 10, "color": "black", "markeredgewidth": 1.5}
MAX_PAIRS = 15  # Every pair of six variants.


def comparison_scores(summary: Summary) -> dict[str, PaperFigure]:
    """Return the chart of scores, one column wide, if any variant has the verdict's metric."""
    metric = summary["verdict_metric"]
    spreads = {
        v["name"]: v["scores"][metric] for v in summary["variants"] if v["scores"].get(metric)
    }
    if not spreads:
        return {}
    pairs = [pair for pair in summary["differences"] if pair["low"] is not None]
    if len(pairs) > MAX_PAIRS:
        pairs = [pair for pair in pairs if pair["baseline"] == pairs[0]["baseline"]]
    names = [label_lines(name) for name in spreads]
    pair_names = [[*label_lines(p["variant"]), *label_lines(f"vs {p['baseline']}")] for p in pairs]
    heights = [_height(labels) for labels in (names, pair_names) if labels]
    with paper_style():
        size = (COLUMN_WIDTH, sum(heights) + 0.45 * len(heights) + 0.25)
        figure = PaperFigure(size, layout="constrained")
        panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for row, spread in enumerate(spreads.values()):
            panels[0].plot(spread["values"], [row] * len(spread["values"]), linestyle="", **SEED)
            panels[0].plot(spread["mean"], row, **MEAN)
        split = {"val": "validation"}.get(summary["split"], summary["split"])
        _finish(panels[0], names, f"{metric}, {split} split" if split else metric)
        if pairs:
            _plot_differences(panels[1], pairs)
            _finish(panels[1], pair_names, f"Difference, {summary['confidence']:.0%} interval")
        handles = [Line2D([], [], linestyle="", **look) for look in (SEED, MEAN)]
        figure.legend(handles, ["one seed", "mean"], loc="outside upper right", ncols=2)
    return {"scores": figure}


def _plot_differences(axes: Axes, pairs: Sequence[Summary]) -> None:
    axes.axvline(0, color="0.4", linewidth=0.7, linestyle="--")
    for row, pair in enumerate(pairs):
        axes.plot([pair["low"], pair["high"]], [row, row], "k|-", linewidth=1, markersize=4)
        axes.plot(pair["mean"], row, "kD", markersize=3.5)


def _height(labels: Labels) -> float:
    return len(labels) * (0.1 + 0.12 * max(map(len, labels)))


def _finish(axes: Axes, labels: Labels, title: str) -> None:
    axes.set_yticks(range(len(labels)), ["\n".join(label) for label in labels])
    for text, label in zip(axes.get_yticklabels(), labels, strict=True):
        set_plain_text(text, label)
    axes.set(xlabel=title, ylim=(len(labels) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    axes.margins(x=0.08)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y")
