"""A run's folder: its files, and whether it can be resumed. Reading one needs no TensorFlow."""

import csv
import dataclasses
import hashlib
import io
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_caption.data import Dataset, Example
from keras_caption.errors import ConfigError, DataError, StorageError, reported_as
from keras_caption.files import (
    check_format_version,
    is_ours,
    is_run,
    write_json,
    write_text,
    writing_to,
)
from keras_caption.progress import note, warn
from keras_caption.recipes.recipe import Recipe
from keras_caption.recipes.yaml_files import dump_yaml, read_yaml
from keras_caption.reports.figure_files import FOLDER, RUN_FIGURES, remove_figures
from keras_caption.settings import validated
from keras_caption.text_files import read_json, read_text
from keras_caption.versions import versions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keras_caption.inference.captioner import Captioner
    from keras_caption.reports.attention import Attention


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
    *("checkpoints/best-cross-entropy.keras", "checkpoints/parent.keras"),
    *("config.yaml", "inputs.json"),
)
SPLIT_LIST = re.compile(r"splits(-\d+)?/\w+\.txt")
# In `inputs.json`, of the runs that choose their images by content.
BY_CONTENT = {"images chosen by": "content"}
_READ_OTHERWISE = (
    " If you changed nothing, 0.1.0 read this data in another way. Resume with --data FILE if it "
    "took reviewed.jsonl or a results file for the folder's captions, or with --split-lists and "
    "the run's splits folder if it left images out. Otherwise finish the run with 0.1.0."
)
LOGS = "tensorboard/events.out.tfevents.*"
# Places may change, because what lies there is compared instead. A refit changes no other file.
FREE_TO_CHANGE = re.compile(
    r"refit|runtime\..*|(data|sources\.\d+)\.(source|images|split_lists)|features\.file"
)


class Run:
    """A run folder, finished or not. `Experiment.run` gives one.

    Args:
        path: The folder.

    Attributes:
        model_path: Its `model.keras`.
        refit_path: The model that `refit` trains on all the images.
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
        self.parent_path = self.path / "checkpoints" / "parent.keras"

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def is_started(self) -> bool:
        """Whether training has begun here. Somebody else's files of the same names do not count."""
        return (self.path / "config.yaml").is_file() and is_run(self.path)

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
        """Each image of "val" and "test", with its references, caption and scores."""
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

    @property
    def selects_by_name(self) -> bool:
        """Whether an earlier release began it, whose choice of images it must keep.

        Those split by a hash of the ids, limited to the first rows, and compared sources by name.
        """
        is_recorded = (self.path / "inputs.json").exists()
        return is_recorded and not BY_CONTENT.items() <= self.read("inputs.json").items()

    def with_saved_split(self, dataset: Dataset) -> Dataset:
        """Put images where the run's lists have them. Moving files can reorder copies by age."""
        splits = {
            image_id: path.stem
            for name, checksum in self._recorded_lists().items()
            if (path := self.path / name).is_file() and _checksum(path.read_bytes()) == checksum
            for image_id in read_text(path).split("\n")
        }
        examples = (
            dataclasses.replace(e, split=splits.get(e.id, e.split)) for e in dataset.examples
        )
        return dataclasses.replace(dataset, examples=tuple(examples))

    def figures(self) -> dict[str, "Figure"]:
        """Draw the learning curves.

        Returns:
            A dict with a matplotlib figure under "curves", to show or to change.
        """
        from keras_caption.reports.curves import History, run_curves

        return dict(run_curves(History(self.history, self.metrics["best"])))

    def captioner(self) -> "Captioner":
        """Load the run's model.

        Returns:
            A `Captioner`.
        """
        from keras_caption.inference.captioner import Captioner

        return Captioner.load(self.model_path)

    def attention(self, image: str | Path, captioner: "Captioner | None" = None) -> "Attention":
        """Caption an image file with the run's model, from its imported features if it has them.

        Args:
            image: Its path.
            captioner: The run's model, if that is loaded already.

        Returns:
            An `Attention`.
        """
        from keras_caption.features import ImportedFeatures

        captioner, grid, path = captioner or self.captioner(), None, Path(image).absolute()
        if file := self.recipe.features.file:
            scored = itertools.chain(self.details["val"], self.details.get("test", ()))
            key = next((each["id"] for each in scored if each["path"] == str(path)), path.stem)
            [model] = captioner.backend.require_keras("give attention maps").model.members
            imported = ImportedFeatures(file, model.padded_count)
            imported.require([example := Example(key, path.name, path, (), "test")])
            [grid] = imported.read([example])
        return captioner.attention(image, features=grid)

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
        """List the existing files whose names a run uses."""
        named = [self.path / name for name in RUN_FILES]
        return [*self.path.glob(LOGS), *filter(os.path.lexists, named)]

    def check_nothing_foreign(self, recipe: Recipe) -> None:
        """Refuse a folder in which training by `recipe` would replace what no run wrote."""
        if is_run(self.path):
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

    def _recorded_lists(self) -> dict[str, str]:
        """Return the checksum of each split list that this run wrote."""
        inputs = self.read("inputs.json") if is_ours(self.path / "inputs.json", "run") else {}
        return {k: v for k, v in inputs.get("split lists", {}).items() if SPLIT_LIST.fullmatch(k)}


def default_run(model: str, latest: bool) -> Run:
    """Return the first free one of runs/MODEL, runs/MODEL-2, ..., or the `latest` started."""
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


def check_same_recipe(run: Run, recipe: Recipe) -> None:
    """Refuse to resume with other settings than the run began with."""
    before, now = fixed_settings(run.recipe), fixed_settings(recipe)
    # An option that the model has gained since then was off.
    before |= {key: False for key in now.keys() - before.keys() if key.startswith("architecture.")}
    if not run.is_finished:
        # Its weights' checksum is compared instead, so a local copy can stand in for the hub.
        before["features.backbone"] = now["features.backbone"]
    if before["model"] != now["model"]:
        before, now = {"model": before["model"]}, {"model": now["model"]}
    _refuse_differences(run, "recipe", before, now)


def check_same_inputs(run: Run, identity: Mapping[str, Any]) -> None:
    """Compare `identity`, or any part of it, with what the run recorded."""
    if (run.path / "inputs.json").exists():
        before = run.read("inputs.json")
        before = {key: before.get(key) for key in identity}
        _refuse_differences(run, "data", before, identity, _READ_OTHERWISE * run.selects_by_name)


def fixed_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the values that a run must keep to its end, by dotted key."""
    flat: dict[str, Any] = {}
    sections = recipe.model_dump(mode="json")
    sources = {f"sources.{n}": source for n, source in enumerate(sections.pop("sources"))}
    for section, value in (sections | sources).items():
        pairs = value.items() if isinstance(value, dict) else [("", value)]
        flat |= {f"{section}.{key}".rstrip("."): setting for key, setting in pairs}
    return {key: value for key, value in flat.items() if not FREE_TO_CHANGE.fullmatch(key)}


def _refuse_differences(
    run: Run, what: str, before: Mapping[str, Any], now: Mapping[str, Any], advice: str = ""
) -> None:
    changes = [
        f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in {**before, **now}
        if before.get(key) != now.get(key)
    ]
    if changes:
        raise ConfigError(
            f"Cannot resume {run.path}, because the {what} differs: {'; '.join(changes)}. "
            f"Undo that, or start a new run with another --out.{advice}"
        )
