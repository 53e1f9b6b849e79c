"""What an experiment is given as Python objects, which no recipe can make again."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import keras

from keras_caption.contract import CaptionModel
from keras_caption.data import Dataset
from keras_caption.errors import ConfigError
from keras_caption.experiments.instances import describe_instance
from keras_caption.experiments.run_folder import Run
from keras_caption.progress import warn
from keras_caption.recipes.recipe import Recipe
from keras_caption.training.callbacks import SET_THE_RATE, STEERING, remembers_epochs
from keras_caption.training.checkpoint import Checkpoint
from keras_caption.training.optimizers import OPTIMIZER_KEYS, MakeOptimizer, Optimizer

OwnOptimizer: TypeAlias = Optimizer | MakeOptimizer
STAGES = ("cross_entropy", "scst")


@dataclass(frozen=True)
class Objects:
    """A model, a data set, optimizers by the name of their stage, and callbacks. Any may lack."""

    model: CaptionModel | None = None
    dataset: Dataset | None = None
    optimizers: Mapping[str, OwnOptimizer] = field(default_factory=dict)
    callbacks: Sequence[keras.callbacks.Callback] = ()

    def check(self, recipe: Recipe, settings: Collection[str], config: Collection[str]) -> None:
        """Refuse what contradicts `recipe`, or the dotted keys of the user's `settings`.

        Those of a `config` file give way, as they do to any argument.
        """
        given = {f"{stage}_optimizer" for stage in self.optimizers}
        given |= {"model"} if self.model else set()
        given |= {"callbacks"} if self._of_kind(STEERING) else set()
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
        if recipe.refit and (setters := self._of_kind(SET_THE_RATE)):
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
        if setters := self._of_kind(SET_THE_RATE):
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
    def stages_kept(self) -> list[str]:
        """The keys that fine-tuning must leave alone: a stage with an optimizer is meant to run."""
        return ["scst.epochs", "select_by"] * ("scst" in self.optimizers)

    @property
    def makers(self) -> dict[str, MakeOptimizer]:
        """By stage, a function that gives its optimizer, unused."""
        return {stage: _maker(optimizer) for stage, optimizer in self.optimizers.items()}

    def described(self) -> dict[str, str]:
        """For `Recipe.objects`: equal for objects that make the same experiment."""
        described = {"model": describe_instance(self.model)} if self.model else {}
        described |= {f"{s}_optimizer": _describe(make()) for s, make in self.makers.items()}
        if steering := self._of_kind(STEERING):
            described["callbacks"] = ", ".join(map(_describe_callback, steering))
        return described

    def _of_kind(self, kinds: tuple[type, ...]) -> list[keras.callbacks.Callback]:
        return [callback for callback in self.callbacks if isinstance(callback, kinds)]


def by_stage(optimizer: Any, recipe: Recipe) -> dict[str, OwnOptimizer]:
    """`Experiment`'s argument by stage. One alone is the first's: its rate would ruin SCST."""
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
