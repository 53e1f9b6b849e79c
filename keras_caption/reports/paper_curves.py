"""Learning curves for a paper. Dashes and markers tell the lines apart without their colours."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from keras_caption.reports.curves import COLOURS, COMPARISON_CHARTS, RUN_CHARTS, History
from keras_caption.reports.lettering import label_lines, set_plain_text
from keras_caption.reports.paper import COLUMN_WIDTH, TEXT_WIDTH, PaperFigure, paper_style

# By title, the lines of a chart. By its name in the legend, a line's seeds and their column.
Charts = Mapping[str, Mapping[str, tuple[Sequence[History], str]]]
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)))
MARKERS = "os^DvPX"
MARKERS_ON_A_LINE = 8


def run_curves(history: History) -> dict[str, PaperFigure]:
    """Training against validation, one column wide. Nothing, if nothing was measured."""
    charts = {
        title: {
            "validation" if column.startswith("val_") else "training": ([history], column)
            for column in columns
        }
        for title, columns in RUN_CHARTS.items()
        if any(map(history.points, columns))
    }
    return {"curves": _figure(charts, COLUMN_WIDTH, 2, 1.45)} if charts else {}


def comparison_curves(histories: Mapping[str, Sequence[History]]) -> dict[str, PaperFigure]:
    """All the charts across the page, and validation CIDEr alone in one column."""
    charts = {
        title: {name: (seeds, column) for name, seeds in histories.items()}
        for title, column in COMPARISON_CHARTS.items()
        if any(seed.points(column) for seeds in histories.values() for seed in seeds)
    }
    figures = {"curves": _figure(charts, TEXT_WIDTH, 3, 1.8)} if charts else {}
    if cider := {title: charts[title] for title in charts if title == "Validation CIDEr"}:
        figures["validation-cider"] = _figure(cider, COLUMN_WIDTH, 1, 2.1)
    return figures


def _figure(charts: Charts, width: float, columns: int, row_height: float) -> PaperFigure:
    names = list(dict.fromkeys(itertools.chain.from_iterable(charts.values())))
    looks = {name: _look(number) for number, name in enumerate(names)}
    labels = [label_lines(name) for name in names]
    longest = max(len(line) for label in labels for line in label)
    across = max(1, min(len(names), int(width / (0.6 + 0.065 * longest))))
    legend_height = math.ceil(len(names) / across) * (0.05 + 0.13 * max(map(len, labels)))
    rows = math.ceil(len(charts) / columns)
    seeds = [seed for lines in charts.values() for each, _ in lines.values() for seed in each]
    # Seeds stop at different epochs. SCST is drawn after the last of them, so that it lines up.
    epochs = (row["epoch"] for seed in seeds for row in seed.rows if row["stage"] != "scst")
    scst_start = max(epochs, default=0)
    with paper_style():
        figure = PaperFigure((width, rows * row_height + legend_height), layout="constrained")
        for place, (title, lines) in enumerate(charts.items(), start=1):
            axes = figure.add_subplot(rows, math.ceil(len(charts) / rows), place)
            for name, (histories, column) in lines.items():
                _plot(axes, histories, column, scst_start, looks[name])
            _finish(axes, title, scst_start)
        handles = [Line2D([], [], **look) for look in looks.values()]
        legend = figure.legend(
            handles, ["name"] * len(names), loc="outside upper center", ncols=across, handlelength=3
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            set_plain_text(text, label)  # Afterwards, as a legend drops names that begin with _.
    return figure


def _look(number: int) -> dict[str, Any]:
    colour = COLOURS[number % len(COLOURS)]
    return {
        "color": colour,
        "linestyle": DASHES[number % len(DASHES)],
        "linewidth": 1,
        "marker": MARKERS[number % len(MARKERS)],
        "markersize": 3,
        "markeredgewidth": 0.7,
        "markerfacecolor": "white" if number % 2 else colour,
    }


def _plot(
    axes: Axes, seeds: Sequence[History], column: str, scst_start: int, look: Mapping[str, Any]
) -> None:
    """Each seed faintly, and their mean over the epochs that all of them reached."""
    # The stages are not joined, since SCST starts from the best epoch, not from the last.
    for stage, start in {"cross_entropy": 0, "scst": scst_start}.items():
        measured = ([row for _, row in seed.points(column)] for seed in seeds)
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


def _finish(axes: Axes, title: str, scst_start: int) -> None:
    first, last = axes.dataLim.intervalx
    has_both_stages = first <= scst_start < last
    if has_both_stages:
        axes.axvspan(scst_start + 0.5, last + 0.5, color="0.93", linewidth=0, zorder=0)
    axes.set(xlabel="Epoch (SCST shaded)" if has_both_stages else "Epoch", title=title)
    axes.set_xlim(first - max(0.03 * (last - first), 0.5), last + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
