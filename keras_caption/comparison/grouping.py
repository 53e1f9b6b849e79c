"""From finished runs and results files, as users name them, to variants."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from keras_caption.comparison.study import STUDIES, find_study
from keras_caption.data.limits import limit_of
from keras_caption.errors import ConfigError, StorageError, suggestion
from keras_caption.experiments.run_folder import Run
from keras_caption.progress import warn
from keras_caption.recipes.resolving import list_recipes


def group_sources(subjects: Sequence[str]) -> dict[str, list[Path]]:
    """By variant, its run folders or results files, one for each seed.

    A subject is PATH or NAME=PATH. Without a name, runs whose recipes differ only in the seed are
    one variant, and a results file is a variant by itself.
    """
    groups: defaultdict[tuple[str | None, str], list[Path]] = defaultdict(list)
    seen = set()
    for subject in subjects:
        label, path = _labelled(subject)
        for source in _runs_in(path) if path.is_dir() else [path]:
            if source.resolve() in seen:
                raise ConfigError(f"{source} is given twice.")
            seen.add(source.resolve())
            groups[label, "" if label else _identity(source)].append(source)

    unnamed = [sources for (label, _), sources in groups.items() if not label]
    names = iter(_names_for(unnamed, taken={label for label, _ in groups if label}))
    variants = {label or next(names): sources for (label, _), sources in groups.items()}
    for name, sources in variants.items():
        _check_are_seeds(name, sources)
    return variants


def _labelled(subject: str) -> tuple[str | None, Path]:
    """Paths may hold '=' too, as in runs/lr=0.1, and so may names."""
    cuts = [(subject[: at.start()], subject[at.end() :]) for at in re.finditer("=", subject)]
    for label, path in [("", subject), *cuts]:
        if path and find_study(path) and not Path(path).is_dir():
            raise ConfigError(f"{path} is a study. Give it alone, with no name before it.")
        if path and Path(path).expanduser().exists():
            return label or None, Path(path).expanduser()
    raise ConfigError(
        f"There is no run folder, results file or study '{subject}'. Models go after --models. "
        f"If it is a study: {suggestion(subject, list_recipes(STUDIES))}"
    )


def _runs_in(folder: Path) -> list[Path]:
    """The folder itself if it is a run, or else the finished runs up to two levels down."""
    if Run(folder).is_started:
        return [folder]
    recipes = [*folder.glob("*/config.yaml"), *folder.glob("*/*/config.yaml")]
    found = sorted(recipe.parent for recipe in recipes if Run(recipe.parent).is_started)
    finished = [path for path in found if Run(path).is_finished]
    if not finished:
        raise StorageError(f"{folder} is not a run folder, and holds no finished runs.")
    for path in found:
        if path not in finished:
            warn(f"{path} is not finished, and is left out.")
    return finished


def _identity(source: Path) -> str:
    """Equal for runs that are the same experiment but for the seed. Their data is checked later."""
    if not source.is_dir():
        return str(source)
    run = Run(source)
    incidental = dict.fromkeys(("seed", "data", "scoring", "runtime"), True)
    recipe = run.recipe.model_dump(mode="json", exclude={**incidental, "features": {"file"}})
    limit = limit_of(run.recipe.data.limit, "train")
    return json.dumps([recipe, limit, run.read("inputs.json").get("features")], sort_keys=True)


def _names_for(groups: Sequence[Sequence[Path]], taken: set[str]) -> list[str]:
    """The plainest kind of name that tells all the groups apart."""
    firsts = [sources[0].absolute() for sources in groups]
    for naming in (_model_name, _short_name, lambda path: f"{path.parent.name}/{path.name}"):
        names = [naming(path) for path in firsts]
        if len(set(names) - taken) == len(groups):
            return names
    return [str(path) for path in firsts]


def _model_name(source: Path) -> str:
    return Run(source).recipe.model if source.is_dir() else source.stem


def _short_name(source: Path) -> str:
    return source.parent.name if re.fullmatch(r"seed-\d+", source.name) else source.name


def _check_are_seeds(name: str, sources: Sequence[Path]) -> None:
    runs = [source for source in sources if source.is_dir()]
    if runs and len(runs) < len(sources):
        raise ConfigError(f"'{name}' mixes run folders and results files. Give one kind.")
    by_seed: dict[int, Path] = {}
    for run in runs:
        if _identity(run) != _identity(runs[0]):
            raise ConfigError(
                f"{runs[0]} and {run} are both named '{name}', but differ in more than the seed."
            )
        # A repeat would pass for a seed that agrees, and narrow the interval.
        if (twin := by_seed.setdefault(Run(run).recipe.seed, run)) != run:
            raise ConfigError(
                f"{twin} and {run} have the same recipe and seed. Leave one out, or give them "
                "different names as NAME=PATH."
            )
