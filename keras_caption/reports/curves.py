"""Learning curves: as figures for a paper, and as SVG charts for the HTML reports.

Dashes and markers tell the lines apart without their colors.
"""

import io
import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from keras_caption.reports.figures import (
    COLUMN_WIDTH,
    TEXT_WIDTH,
    PaperFigure,
    label_lines,
    paper_style,
    set_plain_text,
)

Row = Mapping[str, Any]
# Okabe and Ito's colors, which color-blind readers can tell apart, and then four more.
COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#8c564b", "#999933", "#444444"),
)
RUN_CHARTS = {
    "Loss": ("loss", "val_loss"),
    "Word accuracy, %": ("accuracy", "val_accuracy"),
    "CIDEr": ("val_cider",),
    "SCST reward": ("reward",),
}
COMPARISON_CHARTS = {
    "Training loss": "loss",
    "Training word accuracy, %": "accuracy",
    "Validation CIDEr": "val_cider",
    "Validation loss": "val_loss",
    "Validation word accuracy, %": "val_accuracy",
    "SCST reward": "reward",
}
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)))
MARKERS = "os^DvPX"
MARKERS_ON_A_LINE = 8


@dataclass(frozen=True)
class History:
    """The rows of a `history.csv`, and the row of the epoch that was kept."""

    rows: Sequence[Row]
    kept: Row

    def points(self, column: str) -> list[Row]:
        """Return the rows that have a value in `column`."""
        return [
            row
            for row in self.rows
            if row.get(column) is not None and math.isfinite(row[column])
            # SCST's loss only carries the gradient, and is not a cross-entropy.
            if (row["stage"], column) != ("scst", "loss")
        ]


# By title, the lines of a chart. By its name in the legend, a line's seeds and their column.
Charts = Mapping[str, Mapping[str, tuple[Sequence[History], str]]]


def run_charts(history: History) -> Charts:
    """Return a run's charts: training against validation."""
    return {
        title: {
            "validation" if column.startswith("val_") else "training": ([history], column)
            for column in columns
        }
        for title, columns in RUN_CHARTS.items()
        if any(map(history.points, columns))
    }


def comparison_charts(histories: Mapping[str, Sequence[History]]) -> Charts:
    """Return a comparison's charts, with a line for each variant."""
    return {
        title: {name: (seeds, column) for name, seeds in histories.items()}
        for title, column in COMPARISON_CHARTS.items()
        if any(seed.points(column) for seeds in histories.values() for seed in seeds)
    }


def run_curves(history: History) -> dict[str, PaperFigure]:
    """Draw a run's charts, one column wide. Nothing is drawn if nothing was measured."""
    charts = run_charts(history)
    return {"curves": _figure(charts, COLUMN_WIDTH, 2, 1.45)} if charts else {}


def comparison_curves(histories: Mapping[str, Sequence[History]]) -> dict[str, PaperFigure]:
    """Draw all the charts across the page, and validation CIDEr alone in one column."""
    charts = comparison_charts(histories)
    figures = {"curves": _figure(charts, TEXT_WIDTH, 3, 1.8)} if charts else {}
    if cider := {title: charts[title] for title in charts if title == "Validation CIDEr"}:
        figures["validation-cider"] = _figure(cider, COLUMN_WIDTH, 1, 2.1)
    return figures


def line_colors(charts: Charts) -> dict[str, str]:
    """Return each line's color, by its name in the legend."""
    return {name: look["color"] for name, look in _looks(charts).items()}


def as_svg(charts: Charts) -> dict[str, bytes]:
    """Draw each chart alone. None holds any of the user's text: the page draws the legend."""
    drawn = {}
    for title in charts:
        with paper_style():
            figure = PaperFigure((3.0, 2.1))
            _draw(figure.add_axes((0.15, 0.18, 0.82, 0.78)), charts, title)
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
        drawn[title] = file.getvalue()
    return drawn


def _figure(charts: Charts, width: float, columns: int, row_height: float) -> PaperFigure:
    looks = _looks(charts)
    names = list(looks)
    labels = [label_lines(name) for name in names]
    longest = max(len(line) for label in labels for line in label)
    across = max(1, min(len(names), int(width / (0.6 + 0.065 * longest))))
    legend_height = math.ceil(len(names) / across) * (0.05 + 0.13 * max(map(len, labels)))
    rows = math.ceil(len(charts) / columns)
    with paper_style():
        figure = PaperFigure((width, rows * row_height + legend_height), layout="constrained")
        for place, title in enumerate(charts, start=1):
            axes = figure.add_subplot(rows, math.ceil(len(charts) / rows), place, title=title)
            _draw(axes, charts, title)
        handles = [Line2D([], [], **look) for look in looks.values()]
        legend = figure.legend(
            handles, ["name"] * len(names), loc="outside upper center", ncols=across, handlelength=3
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            set_plain_text(text, label)  # Afterwards, as a legend drops names that begin with _.
    return figure


def _draw(axes: Axes, charts: Charts, title: str) -> None:
    seeds = [seed for lines in charts.values() for each, _ in lines.values() for seed in each]
    # Seeds stop at different epochs. SCST is drawn after the last of them, so that it lines up.
    epochs = (row["epoch"] for seed in seeds for row in seed.rows if row["stage"] != "scst")
    scst_start, looks = max(epochs, default=0), _looks(charts)
    for name, (histories, column) in charts[title].items():
        _plot(axes, histories, column, scst_start, looks[name])
    _finish(axes, scst_start)


def _looks(charts: Charts) -> dict[str, dict[str, Any]]:
    names = dict.fromkeys(itertools.chain.from_iterable(charts.values()))
    return {name: _look(number) for number, name in enumerate(names)}


def _look(number: int) -> dict[str, Any]:
    color = COLORS[number % len(COLORS)]
    return {
        "color": color,
        "linestyle": DASHES[number % len(DASHES)],
        "linewidth": 1,
        "marker": MARKERS[number % len(MARKERS)],
        "markersize": 3,
        "markeredgewidth": 0.7,
        "markerfacecolor": "white" if number % 2 else color,
    }


def _plot(
    axes: Axes, seeds: Sequence[History], column: str, scst_start: int, look: Mapping[str, Any]
) -> None:
    """Plot each seed faintly, and their mean over the epochs that all of them reached."""
    # The stages are not joined, since SCST starts from the best epoch, not from the last.
    for stage, start in {"cross_entropy": 0, "scst": scst_start}.items():
        measured = (seed.points(column) for seed in seeds)
        curves = [
            {start + row["epoch"]: row[column] for row in rows if row["stage"] == stage}
            for rows in measured
        ]
        for curve in filter(None, curves) if len(curves) > 1 else ():
            faint = {"marker": "", "linewidth": 0.5, "alpha": 0.35, "zorder": 1}
            axes.plot(list(curve), list(curve.values()), **{**look, **faint})
        if shared := [epoch for epoch in curves[0] if all(epoch in curve for curve in curves)]:
            means = [statistics.fmean(curve[epoch] for curve in curves) for epoch in shared]
            axes.plot(shared, means, markevery=math.ceil(len(shared) / MARKERS_ON_A_LINE), **look)
        for seed, curve in zip(seeds, curves, strict=True):
            kept = start + seed.kept["epoch"]
            if (column, stage) == ("val_cider", seed.kept["stage"]) and kept in curve:
                axes.scatter(kept, curve[kept], 50, "none", edgecolors=look["color"], lw=0.7)


def _finish(axes: Axes, scst_start: int) -> None:
    first, last = axes.dataLim.intervalx
    has_both_stages = first <= scst_start < last
    if has_both_stages:
        axes.axvspan(scst_start + 0.5, last + 0.5, color="0.93", linewidth=0, zorder=0)
    axes.set_xlabel("Epoch (SCST shaded)" if has_both_stages else "Epoch")
    axes.set_xlim(first - max(0.03 * (last - first), 0.5), last + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
