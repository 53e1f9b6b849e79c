"""The folder that a run leaves behind. Reading one needs no TensorFlow."""

import csv
import hashlib
import io
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_caption.errors import DataError, StorageError, reported_as
from keras_caption.files import check_format_version, write_json, write_text, writing_to
from keras_caption.progress import note, warn
from keras_caption.recipes.recipe import Recipe
from keras_caption.recipes.yaml_files import dump_yaml, read_yaml
from keras_caption.reports.figure_files import FOLDER, RUN_FIGURES, remove_figures
from keras_caption.settings import validated
from keras_caption.text.decoding import read_json
from keras_caption.versions import versions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keras_caption.captioner import Captioner

FORMAT_VERSION = 1
HISTORY_COLUMNS = (
    *("stage", "epoch", "loss", "accuracy", "reward"),
    *("val_loss", "val_accuracy", "val_cider", "learning_rate", "seconds"),
)
# What a run writes. `metrics.json` comes first: once it is gone, the run counts as unfinished.
RUN_FILES = (
    *("metrics.json", "model.keras", "predictions.json", "details.json", "history.csv"),
    *("report.html", "checkpoints/latest.npz", "checkpoints/latest.next.npz"),
    *("model-all-pictures.keras", "checkpoints/refit.npz", "checkpoints/refit.next.npz"),
    *("checkpoints/best-cross-entropy.keras", "config.yaml", "inputs.json"),
)
SPLIT_LIST = re.compile(r"splits(-\d+)?/\w+\.txt")
LOGS = "tensorboard/events.out.tfevents.*"
# Either of these files, with its key, shows that a folder is a run and not just like one.
SIGNATURES = {"inputs.json": "train checksum", "metrics.json": "training_seconds"}


class Run:
    """A run folder, finished or not. `Experiment.run` gives one.

    Args:
        path: The folder.

    Attributes:
        model_path: Its `model.keras`.
        refit_path: The model that `refit` trains on all the pictures.
        report_path: Its `report.html`.
        checkpoint_path: The checkpoint that it resumes from.

    Example:
        >>> Run("runs/lstnet").model_path.as_posix()
        'runs/lstnet/model.keras'
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.model_path = self.path / "model.keras"
        self.refit_path = self.path / "model-all-pictures.keras"
        self.report_path = self.path / "report.html"
        self.checkpoint_path = self.path / "checkpoints" / "latest.npz"
        self.cross_entropy_path = self.path / "checkpoints" / "best-cross-entropy.keras"

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def is_started(self) -> bool:
        """Whether training has begun here. Somebody else's files of the same names do not count."""
        return (self.path / "config.yaml").is_file() and any(map(self._is_signed, SIGNATURES))

    @property
    def is_finished(self) -> bool:
        """Whether the model is saved and scored."""
        return (self.path / "metrics.json").exists()

    @property
    def recipe(self) -> Recipe:
        """Its settings, from `config.yaml`."""
        path = self.path / "config.yaml"
        if not path.is_file():
            raise StorageError(f"{self.path} is not a run folder: it has no config.yaml.")
        values = read_yaml(path)
        check_format_version(values.pop("format_version", None), FORMAT_VERSION, str(path))
        values.pop("extends", None)
        return validated(Recipe, values)

    @property
    def metrics(self) -> dict[str, Any]:
        """The scores under "val" and "test", those "before" fine-tuning, and training's facts."""
        return self.read("metrics.json")

    @property
    def details(self) -> dict[str, Any]:
        """Under "val" and "test", each image with its references, caption and scores."""
        return self.read("details.json")

    @property
    def history(self) -> list[dict[str, Any]]:
        """A row for each epoch. What a stage does not measure is None."""
        kinds: dict[str, Any] = {"stage": str, "epoch": int}
        path = self.path / "history.csv"
        with reported_as(StorageError, f"Cannot read {path}", OSError, ValueError, TypeError):
            rows = csv.DictReader(path.read_text("utf-8-sig").splitlines())
            return [
                {key: kinds.get(key, float)(cell) if cell else None for key, cell in row.items()}
                for row in rows
            ]

    def figures(self) -> dict[str, "Figure"]:
        """Its learning curves as a matplotlib figure, under "curves", to show or to change."""
        from keras_caption.reports.curves import History
        from keras_caption.reports.paper_curves import run_curves

        return dict(run_curves(History(self.history, self.metrics["best"])))

    def captioner(self) -> "Captioner":
        """The run's model, loaded."""
        from keras_caption.captioner import Captioner

        return Captioner.load(self.model_path)

    def read(self, name: str) -> dict[str, Any]:
        path = self.path / name
        if not path.exists():
            raise StorageError(f"{self.path} is not a finished run: it has no {name}.")
        try:
            stored = read_json(path)
        except DataError as error:
            raise StorageError(f"The run is damaged. {error}") from error
        version = stored.get("format_version") if isinstance(stored, dict) else None
        check_format_version(version, FORMAT_VERSION, str(path))
        return dict(stored)

    def write(self, name: str, values: Mapping[str, Any]) -> None:
        write_json(self.path / name, {"format_version": FORMAT_VERSION, **values})

    def write_recipe(self, recipe: Recipe) -> None:
        write_text(self.path / "config.yaml", _config_text(recipe))

    def start(self, recipe: Recipe, inputs: Mapping[str, Any], lists: Mapping[str, str]) -> None:
        """Claim the folder, and save the split `lists` where they replace nothing."""
        folders = (self.path / ("splits" if n == 1 else f"splits-{n}") for n in itertools.count(1))
        folder = next(folder for folder in folders if _has_room(folder, lists))
        recorded = self._recorded_lists() | {
            f"{folder.name}/{name}": _checksum(text.encode(errors="backslashreplace"))
            for name, text in lists.items()
            if not (folder / name).exists()
        }
        self.write("inputs.json", {**inputs, "versions": versions(), "split lists": recorded})
        self.write_recipe(recipe)
        for name, text in lists.items():
            write_text(folder / name, text)
        if lists:
            note(f"The split is saved in {folder}")

    def write_history(self, rows: Sequence[Mapping[str, Any]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, HISTORY_COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        try:
            write_text(self.path / "history.csv", text.getvalue())
        except StorageError as error:
            # Windows cannot replace a file that is open in Excel. The checkpoint has the rows too.
            warn(f"{error} The next epoch, or --resume, brings it up to date.")

    def files(self) -> list[Path]:
        """What exists here under a name that runs use."""
        named = [self.path / name for name in RUN_FILES]
        return [*self.path.glob(LOGS), *filter(os.path.lexists, named)]

    def check_nothing_foreign(self, recipe: Recipe) -> None:
        """Refuse a folder in which training by `recipe` would replace what no run wrote."""
        if any(map(self._is_signed, SIGNATURES)):
            return
        for path in self.files():
            if not _holds(path, _config_text(recipe)):
                raise StorageError(
                    f"{path} is in the way, and {self.path} is not a run of keras_caption, so "
                    "nothing in it is replaced. Choose another --out."
                )

    def clear(self, spare: str | None = None) -> None:
        """Remove what the run wrote, apart from edited split lists and those under `spare`."""
        with writing_to(self.path):
            for name, checksum in self._recorded_lists().items():
                path = self.path / name
                is_needed = spare and path.resolve().is_relative_to(Path(spare).resolve())
                if path.is_file() and _checksum(path.read_bytes()) == checksum and not is_needed:
                    path.unlink()
            remove_figures(self.path / FOLDER, RUN_FIGURES)
            for path in self.files():
                path.unlink()

    def _is_signed(self, name: str) -> bool:
        try:
            stored = read_json(self.path / name)
        except (DataError, OSError):
            return False
        return isinstance(stored, dict) and {"format_version", SIGNATURES[name]} <= stored.keys()

    def _recorded_lists(self) -> dict[str, str]:
        """The checksum of each split list that this run wrote."""
        inputs = self.read("inputs.json") if self._is_signed("inputs.json") else {}
        return {k: v for k, v in inputs.get("split lists", {}).items() if SPLIT_LIST.fullmatch(k)}


def default_run(model: str, latest: bool) -> Run:
    """Of runs/MODEL, runs/MODEL-2 and so on, the first free one, or the `latest` that is a run."""
    runs = [Run(Path("runs", model))]
    while runs[-1].files():
        runs.append(Run(Path("runs", f"{model}-{len(runs) + 1}")))
    started = [run for run in runs if latest and run.is_started]
    return (started or runs)[-1]


def _config_text(recipe: Recipe) -> str:
    header = {"format_version": FORMAT_VERSION, "extends": None}
    return dump_yaml(header | recipe.model_dump(mode="json"))


def _has_room(folder: Path, texts: Mapping[str, str]) -> bool:
    taken = [name for name in texts if os.path.lexists(folder / name)]
    is_folder = folder.is_dir() or not os.path.lexists(folder)
    return is_folder and all(_holds(folder / name, texts[name]) for name in taken)


def _holds(path: Path, text: str) -> bool:
    content = text.encode(errors="backslashreplace")
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
