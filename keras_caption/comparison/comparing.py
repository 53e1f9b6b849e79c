"""`compare`: train a study, or take finished runs, and say what differs."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_caption.comparison.folder import (
    Comparison,
    check_folder,
    default_folder,
    write_comparison,
)
from keras_caption.comparison.outcomes import (
    group_sources,
    has_scores,
    outcome_of_file,
    outcome_of_run,
)
from keras_caption.comparison.study import (
    Study,
    find_study,
    folder_name,
    read_study,
    study_of_models,
)
from keras_caption.comparison.verdicts import judge
from keras_caption.data import load_dataset
from keras_caption.errors import ConfigError
from keras_caption.experiments.run_folder import Run
from keras_caption.files import is_read_only, locked, read_only
from keras_caption.progress import note, remembering, verbosity, warn
from keras_caption.recipes.recipe import Scoring, Text
from keras_caption.recipes.resolving import changes_from, dotted_keys, merged, read_given
from keras_caption.settings import validated

if TYPE_CHECKING:
    from keras_caption.comparison.sweep import SweepCallbacks


Subject = str | Path | Run
TRAINING_SECTIONS = ("architecture", "augmentation", "cross_entropy", "scst")


def compare(
    subjects: Subject | Sequence[Subject] = (),
    *,
    models: Sequence[str] = (),
    data: str | Path | None = None,
    config: str | Path | None = None,
    images: str | Path | None = None,
    backbone: str | Path | None = None,
    features: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    callbacks: "SweepCallbacks | None" = None,
    seeds: int | None = None,
    baseline: str | None = None,
    split: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    verbose: bool = False,
    dry_run: bool = False,
) -> Any:
    """Compare variants over seeds, and write the tables and the report.

    The arguments are those of the `compare` command. Calling it again goes on where it stopped.

    Args:
        subjects: A study, by name or file. Or finished work, which needs no TensorFlow: runs,
            folders of runs and results files, each as PATH or "NAME=PATH".
        models: In place of `subjects`, the models to train.
        data: As for `Experiment`. Results files are scored against it.
        config: The named recipe or YAML file that every variant starts from.
        images: The folder of images, where they lie elsewhere.
        backbone: A name, hub id or folder, for every variant.
        features: An HDF5 file of features, in place of a backbone.
        settings: Recipe values for every variant, such as `{"scst.epochs": 0}`.
        callbacks: Keras callbacks that watch every run, or a function of a variant's name and a
            seed that gives those of one run, as it starts.
        seeds: Runs for each variant. By default the study's, or 3.
        baseline: The variant to set the others against. By default the study's, or every pair.
        split: "test", or "val", which leaves the test split unseen. By default "test", if scored.
        out: The folder. By default one under runs/.
        overwrite: Replace another comparison's tables and report. Runs, and files that `compare`
            did not write, are never replaced.
        verbose: Show progress.
        dry_run: Only say what would be downloaded, extracted and trained.

    Returns:
        A `Comparison`, or with `dry_run` the plan as text.

    Example:
        >>> result = compare(models=["transformer", "lstnet"], seeds=3)  # doctest: +SKIP
        >>> result.summary["conclusion"], result.runs["lstnet"][0].model_path  # doctest: +SKIP
    """
    listed = [subjects] if isinstance(subjects, str | os.PathLike | Run) else subjects
    given = [str(item.path if isinstance(item, Run) else item) for item in listed]
    if bool(given) == bool(models):
        raise ConfigError("Give one of these: --models, a study, or finished runs.")
    if split not in (None, "val", "test"):
        raise ConfigError(f"The split must be 'val' or 'test', not '{split}'.")
    changes = changes_from(settings, data, images, backbone, features)
    folder = Path(out).expanduser() if out else None
    choices = {"config": config and str(config), "seeds": seeds, "baseline": baseline}
    choices = {key: value for key, value in choices.items() if value is not None}

    with verbosity(verbose), remembering(), read_only() if dry_run else contextlib.nullcontext():
        if models:
            study = study_of_models([models] if isinstance(models, str) else models)
            name = study.title
        elif len(given) == 1 and (path := find_study(given[0])):
            study, name = read_study(path), path.stem
        else:
            keys = {*choices, *dotted_keys(changes)} - {"baseline", "scoring.metrics", "text.mode"}
            keys |= {
                key for key, value in {"callbacks": callbacks, "dry_run": dry_run}.items() if value
            }
            if unused := [key for key in keys if not key.startswith("data.")]:
                raise ConfigError(f"Nothing is trained here, so '{min(unused)}' cannot be set.")
            return _compare_finished(given, changes, baseline, split, folder, overwrite)
        study = validated(Study, study.model_dump() | choices)
        return _compare_study(study, name, changes, callbacks, split, folder, overwrite)


def _compare_study(
    study: Study,
    name: str,
    changes: Mapping[str, Any],
    callbacks: "SweepCallbacks | None",
    split: str | None,
    folder: Path | None,
    overwrite: bool,
) -> Comparison | str:
    # These start TensorFlow, which comparing finished runs does not need.
    from keras_caption.comparison.sweep import Sweep, resolve_variants, resumed_variants

    if split:
        changes = merged(changes, {"scoring.test": split == "test"})
    recipes = resolve_variants(study, changes)
    source = next(iter(recipes.values())).data.source
    folder = folder or Path("runs", f"{folder_name(name)}-on-{folder_name(Path(source).stem)}")
    sweep = Sweep(resumed_variants(study, changes, recipes, folder), study.seeds, folder)
    runs = list(chain.from_iterable(sweep.runs.values()))
    check_folder(folder, [run.path for run in runs], overwrite)
    sweep.check(split)
    if is_read_only():
        return sweep.plan()
    with locked(folder):
        sweep.train(callbacks or ())
        wants_test = all(recipe.scoring.test for recipe in recipes.values())
        split = split or (_scored_split(runs) if wants_test else "val")
        variants = {
            variant: [outcome_of_run(run, split) for run in seeds]
            for variant, seeds in sweep.runs.items()
        }
        recipe = _recipe_name(study, changes)
        summary = judge(study.title, variants, study.baseline, study.published, recipe)
        return write_comparison(folder, summary, sweep.runs)


def _recipe_name(study: Study, changes: Mapping[str, Any]) -> str:
    """Name the recipe with any changes to its training, so that a short run is not taken for it."""
    configs = {values.get("config", study.config) for values in study.variants.values()}
    name = " and ".join(sorted(Path(config or "default").stem for config in configs))
    given, stated = merged(merged({}, study.shared), changes), read_given(study.config, {}).values
    changed = [
        f"{section}.{key}={value}"
        for section in TRAINING_SECTIONS
        for key, value in given.get(section, {}).items()
        if (key, value) not in stated.get(section, {}).items()
    ]
    return f"{name}, with {', '.join(changed)}" if changed else name


def _compare_finished(
    subjects: Sequence[str],
    changes: Mapping[str, Any],
    baseline: str | None,
    split: str | None,
    folder: Path | None,
    overwrite: bool,
) -> Comparison:
    groups = group_sources(subjects)
    sources = list(chain.from_iterable(groups.values()))
    folder = folder or default_folder("comparison", sources)
    check_folder(folder, sources, overwrite)

    runs = {name: [Run(path) for path in paths if path.is_dir()] for name, paths in groups.items()}
    outcomes = {}
    if all_runs := list(chain.from_iterable(runs.values())):
        split = split or _scored_split(all_runs)
        outcomes = {run.path: outcome_of_run(run, split) for run in all_runs}
    if files := [path for path in sources if path not in outcomes]:
        options = dict(changes.get("data", {}))
        if "source" not in options:
            raise ConfigError(f"Name the data to score {files[0]} against with --data.")
        dataset = load_dataset(options.pop("source"), need_images=False, **options)
        metrics = validated(Scoring, changes.get("scoring", {}), "scoring").metrics
        mode: str | None = validated(Text, changes.get("text", {}), "text").mode
        if mode == "auto":  # As the runs were scored, or else as the references suggest.
            mode = next((outcome.summary.get("tokens") for outcome in outcomes.values()), None)
        for path in files:
            note(f"Scoring {path}")
            outcomes[path] = outcome_of_file(path, dataset, split, metrics, mode)
    elif "text" in changes:
        raise ConfigError("Finished runs are scored already, so 'text' cannot be set.")
    elif changes:
        warn("Finished runs bring their own data and scores, so those options have no effect.")

    variants = {name: [outcomes[path] for path in paths] for name, paths in groups.items()}
    summary = judge(" vs ".join(groups), variants, baseline)
    with locked(folder):
        return write_comparison(folder, summary, runs)


def _scored_split(runs: Sequence[Run]) -> str:
    if untested := [run for run in runs if not has_scores(run, "test")]:
        warn(f"{untested[0].path} has no test scores, so the validation split is compared.")
    return "val" if untested else "test"
