"""From run folders to `report.html` and `figures/`."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from keras_caption.experiments.run_folder import HISTORY_COLUMNS, Run
from keras_caption.files import write_text
from keras_caption.recipes.yaml_files import dump_yaml
from keras_caption.reports.curves import History
from keras_caption.reports.figure_files import FOLDER, RUN_FIGURES, write_figures
from keras_caption.reports.paper_curves import run_curves
from keras_caption.reports.run_page import run_page

if TYPE_CHECKING:
    from keras_caption.captioner import Captioner


def write_run_report(
    run: Run, captioner: "Captioner | None" = None, history: Sequence[Mapping[str, Any]] = ()
) -> None:
    """Write a finished run's `report.html` and figures.

    Args:
        run: Its folder.
        captioner: Its model, if that is loaded already. Only the attention maps need it.
        history: Its epochs, in case `history.csv` could not be brought up to date.
    """
    loaded = functools.cache(lambda: captioner or run.captioner())
    metrics = run.metrics
    rows = [{key: row.get(key) for key in HISTORY_COLUMNS} for row in history or run.history]
    page = run_page(
        run.path.resolve().name,
        metrics,
        rows,
        run.details,
        dump_yaml(run.recipe.model_dump(mode="json")),
        attend=lambda path: loaded().attention(path),
    )
    # The page comes last: `--resume` writes both again if it is missing.
    write_figures(
        run.path / FOLDER, RUN_FIGURES, lambda: run_curves(History(rows, metrics["best"]))
    )
    write_text(run.report_path, page)
