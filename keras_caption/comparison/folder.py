"""The folder that a comparison leaves behind."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_caption.comparison.verdicts import FORMAT_VERSION
from keras_caption.errors import DataError, StorageError
from keras_caption.experiments.run_folder import Run
from keras_caption.files import (
    check_format_version,
    is_replaceable,
    write_json,
    write_text,
)
from keras_caption.reports.curves import History, comparison_curves
from keras_caption.reports.figure_files import COMPARISON_FIGURES, FOLDER, write_figures
from keras_caption.reports.latex import as_latex
from keras_caption.reports.pages import comparison_page
from keras_caption.reports.score_chart import comparison_scores
from keras_caption.reports.tables import as_csv, as_markdown
from keras_caption.text_files import read_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure


SUMMARY, REPORT = "comparison.json", "report.html"
TABLES = {"comparison.md": as_markdown, "comparison.csv": as_csv, "comparison.tex": as_latex}
# Each file of a comparison, with its kind in `files.SIGNATURES`.
FILES = {SUMMARY: SUMMARY, REPORT: "comparison.html", **{name: name for name in TABLES}}


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`. It prints as its tables.

    Attributes:
        path: Its folder.
        summary: The content of `comparison.json`.
        runs: By variant, a run for each seed. Empty for a variant given as results files.

    Example:
        >>> result = compare(["runs/a", "runs/b"])  # doctest: +SKIP
        >>> result.summary["conclusion"], result.report_path  # doctest: +SKIP
    """

    path: Path
    summary: dict[str, Any]
    runs: Mapping[str, Sequence[Run]]

    def __repr__(self) -> str:
        return as_markdown(self.summary)

    _repr_markdown_ = __repr__

    @property
    def report_path(self) -> Path:
        return self.path / REPORT

    def figures(self) -> dict[str, "Figure"]:
        """Draw the figures of its `figures/` folder.

        Returns:
            A dict of matplotlib figures by name, to show or to change.
        """
        return {**comparison_scores(self.summary), **comparison_curves(_histories(self.runs))}

    def attention(self, image: str | Path) -> "Figure":
        """Draw each variant's attention on one image, as in LSTNet's Figures 6 and 7.

        Args:
            image: Its file. With imported features, it must be one that they hold.

        Returns:
            A matplotlib figure, from each variant's first seed.
        """
        from keras_caption.reports.attention import side_by_side

        if not any(self.runs.values()):
            raise DataError("Attention maps need runs, and this comparison has only results files.")
        return side_by_side(
            {name: runs[0].attention(image) for name, runs in self.runs.items() if runs}
        )

    @property
    def failed_images(self) -> dict[str, str]:
        """A message for each image that a run could not read."""
        runs = itertools.chain.from_iterable(self.runs.values())
        return {key: why for run in runs for key, why in run.metrics["failed_images"].items()}


def write_comparison(
    folder: Path, summary: dict[str, Any], runs: Mapping[str, Sequence[Run]]
) -> Comparison:
    """Write the JSON, the tables, the report and the figures."""
    _refuse_foreign_files(folder)  # Hours of training may have passed since `check_folder`.
    write_json(folder / SUMMARY, summary)
    for name, render in TABLES.items():
        write_text(folder / name, render(summary))
    write_text(folder / REPORT, report_of(summary, runs))
    comparison = Comparison(folder, summary, runs)
    write_figures(folder / FOLDER, COMPARISON_FIGURES, comparison.figures)
    return comparison


def report_of(summary: Mapping[str, Any], runs: Mapping[str, Sequence[Run]]) -> str:
    """Render the report. A variant with no runs appears only in the tables."""
    details = {name: runs[name][0].details[summary["split"]] for name in filter(runs.get, runs)}
    return comparison_page(summary, _histories(runs), details)


def _histories(runs: Mapping[str, Sequence[Run]]) -> dict[str, list[History]]:
    return {
        name: [History(run.history, run.metrics["best"]) for run in runs[name]]
        for name in filter(runs.get, runs)
    }


def check_folder(folder: Path, sources: Iterable[Path], overwrite: bool) -> None:
    """Refuse to write where that would replace anything but an earlier state of this comparison."""
    if Run(folder).is_started:
        raise StorageError(f"{folder} is a run folder. Give the comparison another --out.")
    _refuse_foreign_files(folder)
    if not overwrite and not _is_free(folder, sources):
        raise StorageError(
            f"{folder} holds a comparison that does not come from these runs. Choose another "
            "--out, or add --overwrite."
        )


def default_folder(name: str, sources: Sequence[Path]) -> Path:
    """Return the first of runs/NAME, runs/NAME-2, ... that is free or holds this comparison."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    folders = (Path("runs", name) for name in names)
    return next(path for path in folders if _is_free(path, sources) and not _foreign_files(path))


def _refuse_foreign_files(folder: Path) -> None:
    if foreign := _foreign_files(folder):
        raise StorageError(
            f"{foreign[0]} was not written by `compare`. Move it, or choose another --out."
        )


def _foreign_files(folder: Path) -> list[Path]:
    return [folder / name for name in FILES if not is_replaceable(folder / name, FILES[name])]


def _is_free(folder: Path, sources: Iterable[Path]) -> bool:
    """Return True if `folder` holds no comparison, or one that some of `sources` were part of."""
    if not any(os.path.lexists(folder / name) for name in FILES):
        return True
    return bool(_compared_before(folder) & {source.resolve() for source in sources})


def _compared_before(folder: Path) -> set[Path]:
    try:
        summary = read_json(folder / SUMMARY)
        check_format_version(summary["format_version"], FORMAT_VERSION, SUMMARY)
        sources = [Path(run) for variant in summary["variants"] for run in variant["runs"]]
    except (DataError, StorageError, LookupError, TypeError):
        return set()
    # The folder may have been moved or copied, with its VARIANT/seed-N inside it.
    moved = [folder.joinpath(*source.parts[-2:]) for source in sources]
    return {path.resolve() for path in (*sources, *moved) if path.exists()}
