"""The Python objects that an experiment may be given, which no recipe can make again."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import keras

from keras_caption.contract import CaptionModel
from keras_caption.data import Dataset
from keras_caption.errors import ConfigError
from keras_caption.experiments.fine_tuning import feature_settings
from keras_caption.experiments.run_folder import Run
from keras_caption.inference.model_spec import ModelSpec
from keras_caption.models.registry import entry_of
from keras_caption.progress import warn
from keras_caption.recipes.recipe import Recipe
from keras_caption.recipes.resolving import merged
from keras_caption.training.callbacks import AFFECT_TRAINING, SET_LEARNING_RATE, remembers_epochs
from keras_caption.training.checkpoint import Checkpoint
from keras_caption.training.stage import OPTIMIZER_KEYS, MakeOptimizer, Optimizer

UserOptimizer: TypeAlias = Optimizer | MakeOptimizer
STAGES = ("cross_entropy", "scst")
ADVICE = "Experiment(name, data).create_model() makes one that fits."


@dataclass(frozen=True)
class Overrides:
    """A model instance, a data set, optimizers by stage, and callbacks. All are optional."""

    model: CaptionModel | None = None
    dataset: Dataset | None = None
    optimizers: Mapping[str, UserOptimizer] = field(default_factory=dict)
    callbacks: Sequence[keras.callbacks.Callback] = ()

    def check(self, recipe: Recipe, settings: Collection[str], config: Collection[str]) -> None:
        """Refuse what contradicts `recipe`, or the dotted keys of the user's `settings`.

        Those of a `config` file give way, as they do to any argument.
        """
        given = {f"{stage}_optimizer" for stage in self.optimizers}
        given |= {"model"} if self.model else set()
        given |= {"callbacks"} if self._of_kind(AFFECT_TRAINING) else set()
        for name in sorted(recipe.objects.keys() - given):
            raise ConfigError(
                f"This recipe was run with a Python object that it cannot make: {name} was "
                f"{recipe.objects[name]}. Give that to Experiment again."
            )
        for stage in self.optimizers:
            keys = [f"{stage}.{key}" for key in OPTIMIZER_KEYS]
            for key in filter(settings.__contains__, keys):
                raise ConfigError(
                    f"{key} would have no effect, because that stage has your optimizer. "
                    "Set it there."
                )
            is_rerun = f"{stage}_optimizer" in recipe.objects
            if (replaced := [key for key in keys if key in config]) and not is_rerun:
                warn(f"Your optimizer takes the place of the config's {', '.join(replaced)}.")
        if self.model and (recipe.init_from or recipe.refit):
            raise ConfigError(
                "A model instance is trained once, from its own weights. For init_from or refit, "
                "give the model's name."
            )
        if self.model and self.model.compiled:
            warn(
                "Experiment does not use what the model was compiled with. The loss is the "
                "recipe's, and so is the optimizer, unless you give optimizer=."
            )
        if recipe.refit and (setters := self._of_kind(SET_LEARNING_RATE)):
            raise ConfigError(f"refit cannot repeat the rates that {_name(setters[0])} chooses.")

    def check_can_run(self, recipe: Recipe, replicas: int) -> None:
        """Refuse what cannot train by the final `recipe`, on so many devices."""
        if self.model and replicas > 1:
            raise ConfigError(
                "A model instance lives on one device. Set runtime.strategy=single, or give the "
                "model's name."
            )
        for stage, optimizer in self.optimizers.items():
            if not getattr(recipe, stage).epochs:
                raise ConfigError(f"There is an optimizer for {stage}, but {stage}.epochs is 0.")
            if isinstance(optimizer, keras.Optimizer) and (recipe.refit or replicas > 1):
                raise ConfigError(
                    "With refit or on several devices the run must make the optimizer itself. "
                    f"Give a function, such as optimizer=lambda: {_name(optimizer)}(...)."
                )
        if setters := self._of_kind(SET_LEARNING_RATE):
            for stage in (stage for stage in STAGES if getattr(recipe, stage).epochs):
                if stage not in self.optimizers or not _has_plain_rate(self.makers[stage]()):
                    raise ConfigError(
                        f"{_name(setters[0])} sets the learning rate, but in {stage} a schedule "
                        "does. Give each stage that has epochs an optimizer whose rate is a "
                        f"number, as in optimizer={{'{stage}': keras.optimizers.Adam(1e-4)}}."
                    )

    def check_can_resume(self, run: Run) -> None:
        """Refuse to train on from the run's checkpoint with what it does not hold."""
        forgotten = list(filter(remembers_epochs, self.callbacks))
        if forgotten and Checkpoint.load(run.checkpoint_path).progress.stage < len(STAGES):
            raise ConfigError(
                f"Cannot resume {run.path} with {_name(forgotten[0])}: no checkpoint holds the "
                "best value that it had seen. Start again with overwrite=True. The recipe's "
                "patience and select_by do resume."
            )

    @property
    def fixed_keys(self) -> list[str]:
        """The keys that fine-tuning must leave alone: a stage with an optimizer is meant to run."""
        return ["scst.epochs", "select_by"] * ("scst" in self.optimizers)

    @property
    def makers(self) -> dict[str, MakeOptimizer]:
        """For each stage, a function that returns its unused optimizer."""
        return {stage: _maker(optimizer) for stage, optimizer in self.optimizers.items()}

    def described(self) -> dict[str, str]:
        """Describe the objects for `Recipe.objects`, so that a resumed run can compare them."""
        described = {"model": describe_instance(self.model)} if self.model else {}
        described |= {f"{s}_optimizer": _describe(make()) for s, make in self.makers.items()}
        if affecting := self._of_kind(AFFECT_TRAINING):
            described["callbacks"] = ", ".join(map(_describe_callback, affecting))
        return described

    def _of_kind(self, kinds: tuple[type, ...]) -> list[keras.callbacks.Callback]:
        return [callback for callback in self.callbacks if isinstance(callback, kinds)]


def optimizers_by_stage(optimizer: Any, recipe: Recipe) -> dict[str, UserOptimizer]:
    """Sort `Experiment`'s `optimizer` by stage. A single one is for the first stage only."""
    if not isinstance(optimizer, Mapping):
        optimizer = {"cross_entropy" if recipe.cross_entropy.epochs else "scst": optimizer}
    for stage in optimizer.keys() - STAGES:
        raise ConfigError(f"There is no stage '{stage}'. Choose from: {', '.join(STAGES)}.")
    chosen = {stage: optimizer[stage] for stage in STAGES if optimizer.get(stage) is not None}
    for own in chosen.values():
        if not callable(own):
            _maker(own)()
    instances = [id(own) for own in chosen.values() if not callable(own)]
    if len(set(instances)) < len(instances):
        raise ConfigError("Each stage needs an optimizer of its own, since each starts afresh.")
    return chosen


def _maker(own: Any) -> MakeOptimizer:
    def make() -> Optimizer:
        optimizer = own() if callable(own) else own
        if not isinstance(optimizer, keras.Optimizer):
            raise ConfigError(
                f"{optimizer!r:.60} is not a Keras optimizer, such as keras.optimizers.Adam(1e-3)."
            )
        if optimizer.built:
            raise ConfigError(f"This {_name(optimizer)} has been used already. Give a new one.")
        return optimizer

    return make


def _has_plain_rate(optimizer: Optimizer) -> bool:
    parts = getattr(optimizer, "optimizers", [optimizer])
    return all(isinstance(part.learning_rate, keras.Variable) for part in parts)


def _describe(optimizer: Optimizer) -> str:
    try:
        config = optimizer.get_config()
    except NotImplementedError:
        return f"{_name(optimizer)}(with a schedule that has no get_config)"
    return _call(optimizer, {key: value for key, value in config.items() if key != "name"})


def _describe_callback(callback: keras.callbacks.Callback) -> str:
    values = {key: getattr(callback, key, None) for key in ("monitor", "patience", "factor")}
    schedule = getattr(getattr(callback, "schedule", None), "__name__", None)
    return _call(callback, values | {"schedule": schedule})


def _call(thing: object, values: Mapping[str, Any]) -> str:
    shown = (
        f"{key}={value:.7g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in values.items()
        if value is not None
    )
    return f"{_name(thing)}({', '.join(shown)})"


def _name(thing: object) -> str:
    return type(thing).__name__


def settings_of_instance(model: CaptionModel, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's `changes`, with the recipe values that `model` has settled."""
    inner = model.without_blocks()
    entry = entry_of(inner)
    fixed: dict[str, Any] = {
        "model": entry.name,
        "architecture": entry.options_of(inner),
        "runtime": {"precision": inner.dtype_policy.name},
    }
    asked = merged(fixed, changes)
    if asked["runtime"].get("precision") != fixed["runtime"]["precision"]:
        raise ConfigError("The model is made already, so runtime.precision cannot be changed.")
    for key in ("model", "architecture"):
        if key in changes:
            raise ConfigError(f"The model is made already, so '{key}' cannot be set.")
    features = changes.get("features") or {}
    if model.model_spec and not (features.get("backbone") or features.get("file")):
        return merged(feature_settings(model.model_spec), asked)
    return asked


def spec_for_instance(model: CaptionModel, wanted: ModelSpec) -> ModelSpec:
    """Return `wanted` with the model's own `max_length`, or refuse a model made for other data."""
    blocks = model.model_spec.trainable_blocks if model.model_spec else 0
    for what, own, needed in (
        ("features.trainable_blocks", blocks, wanted.trainable_blocks),
        ("vocabulary_size", model.vocabulary_size, len(wanted.vocabulary)),
        ("feature_shape", model.feature_shape, wanted.feature_shape),
        ("max_length", model.max_length, max(model.max_length, wanted.max_length)),
    ):
        if own != needed:
            raise ConfigError(
                f"The model's {what} is {own}, but this data needs {needed}. {ADVICE}"
            )
    if (made_for := model.model_spec) and _inputs(made_for) != _inputs(wanted):
        raise ConfigError(
            f"The model was made for other words or another backbone. {ADVICE} "
            "To fine-tune it on new data, save it and give the file as init_from."
        )
    return wanted.model_copy(update={"max_length": model.max_length})


def describe_instance(model: CaptionModel) -> str:
    """Describe a model instance for `Recipe.objects`."""
    if not model.built:
        model.build()
    frozen = sum(math.prod(weight.shape) for weight in model.non_trainable_weights)
    return f"an instance of {type(model).__name__}, with {frozen:,} weights that are not trainable"


def _inputs(model_spec: ModelSpec) -> tuple[object, ...]:
    return model_spec.vocabulary, model_spec.backbone and model_spec.backbone.fingerprint
