"""Models by name. A model's options are its constructor's arguments, checked by their types."""

import functools
import inspect
import json
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import pydantic

from keras_caption.contract import CaptionModel
from keras_caption.errors import ConfigError, reported_as, suggestion
from keras_caption.settings import Settings, validated
from keras_caption.text import Vocabulary

ModelClass = TypeVar("ModelClass", bound=type[CaptionModel])
SIZE_ARGUMENTS = ("self", "vocabulary_size", "feature_shape", "max_length", "padded_regions")


@dataclass(frozen=True)
class ModelEntry:
    """A registered model: its class, and the defaults that its name sets."""

    name: str
    model_class: type[CaptionModel]
    summary: str
    backbone: str
    family: str | None
    defaults: Mapping[str, Any]

    @functools.cached_property
    def _fields(self) -> dict[str, Any]:
        """The type and default of each constructor argument, but for the sizes."""
        fields: dict[str, Any] = {}
        ancestry = self.model_class.__mro__
        for owner in reversed(ancestry[: ancestry.index(CaptionModel)]):
            constructor = inspect.unwrap(vars(owner).get("__init__", CaptionModel.__init__))
            types = typing.get_type_hints(constructor, include_extras=True)
            for name, argument in inspect.signature(constructor).parameters.items():
                variadic = argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
                if not variadic and name not in SIZE_ARGUMENTS:
                    default = ... if argument.default is argument.empty else argument.default
                    fields[name] = (types.get(name, Any), default)
        return fields

    @property
    def takes_vocabulary(self) -> bool:
        # With any other default, it is an option of the model's own.
        return "vocabulary" in self._fields and self._fields["vocabulary"][1] in (..., None)

    @functools.cached_property
    def _schema(self) -> type[Settings]:
        fields = dict(self._fields)
        if self.takes_vocabulary:
            del fields["vocabulary"]
        return pydantic.create_model("Architecture", __base__=Settings, **fields)

    def resolve(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return every option: the given ones checked, and the others at their defaults."""
        checked = validated(self._schema, {**self.defaults, **options}, "architecture")
        return checked.model_dump(mode="json")

    def options_of(self, model: CaptionModel) -> dict[str, Any]:
        """Return every option that an instance of this class was made with."""
        given = {k: v for k, v in model.get_config().items() if k in self._schema.model_fields}
        with reported_as(ConfigError, f"A model file cannot hold {self.name}'s options", TypeError):
            json.dumps(given)
        return validated(self._schema, given, "architecture").model_dump(mode="json")


_entries: dict[str, ModelEntry] = {}


def register_model(
    name: str,
    *,
    summary: str = "",
    backbone: str = "siglip",
    family: str | None = None,
    **defaults: Any,
) -> Callable[[ModelClass], ModelClass]:
    """Register a `CaptionModel` subclass, which gives it training, search and saving.

    Args:
        name: What `--model` calls it.
        summary: Its line in `keras-caption models`.
        backbone: The backbone that it gets when none is asked for.
        family: "transformer" or "merge" to take that family's default recipe, sizes included.
            Without one it gets the Transformer's schedule and its own default sizes.
        **defaults: Constructor arguments that this name sets.

    Returns:
        A class decorator.

    Example:
        >>> @register_model("my-model", summary="What it is", width=64)  # doctest: +SKIP
        ... class MyModel(CaptionModel): ...
    """

    def register(model_class: ModelClass) -> ModelClass:
        if not (isinstance(model_class, type) and issubclass(model_class, CaptionModel)):
            raise ConfigError(f"Model '{name}' must be a subclass of keras_caption.CaptionModel.")
        # A notebook cell that runs again may register its own class again.
        if name in _entries and _entries[name].model_class.__module__ != model_class.__module__:
            owner = _entries[name].model_class.__module__
            raise ConfigError(f"The model name '{name}' is already taken by {owner}.")
        _entries[name] = ModelEntry(name, model_class, summary, backbone, family, defaults)
        return model_class

    return register


def list_models() -> list[str]:
    """List the names that `--model` and `create_model` take.

    Returns:
        A sorted list of names.

    Example:
        >>> "lstnet" in list_models()
        True
    """
    return sorted(_entries)


def model_entry(name: str) -> ModelEntry:
    """Look a model up by name."""
    if name not in _entries:
        raise ConfigError(
            f"Unknown model '{name}'. {suggestion(name, _entries)} "
            "For a model of your own, import its module first (--plugin MODULE)."
        )
    return _entries[name]


def entry_of(model: CaptionModel) -> ModelEntry:
    """Find the entry to save an instance under: of its class's names, the best fit."""
    entries = [entry for entry in _entries.values() if entry.model_class is type(model)]
    if not entries:
        raise ConfigError(
            f"{type(model).__name__} is not registered, so a saved one could not be loaded. "
            'Put @kc.register_model("a-name") above its class.'
        )

    def fit(entry: ModelEntry) -> tuple[bool, int]:
        is_named = model.model_spec is not None and model.model_spec.name == entry.name
        options = entry.options_of(model)
        return is_named, sum(1 if options[k] == v else -1 for k, v in entry.defaults.items())

    return max(entries, key=fit)


def create_model(
    name: str,
    vocabulary_size: int | Vocabulary,
    feature_shape: tuple[int, ...] = (7, 7, 2048),
    max_length: int = 40,
    precision: str = "float32",
    padded_regions: bool = False,
    **options: Any,
) -> CaptionModel:
    """Build a model with fresh weights.

    Args:
        name: One of `list_models()`.
        vocabulary_size: The number of words, with the special tokens. Or the `Vocabulary` itself,
            which a model whose constructor asks for it needs.
        feature_shape: One image's features.
        max_length: The most tokens in a caption, with its end token.
        precision: "float32", "mixed_float16" or "mixed_bfloat16".
        padded_regions: The features are regions, and rows of zeros among them are padding.
        **options: Arguments of the model's class, such as `width`.

    Returns:
        A built `CaptionModel`.

    Example:
        >>> import keras
        >>> model = create_model("lstnet", 100, (7, 7, 32), width=32, hidden_width=64)
        >>> features, tokens = keras.ops.ones((2, 7, 7, 32)), keras.ops.ones((2, 5, 9), "int32")
        >>> tuple(model.decode(model.encode(features), tokens).shape)
        (2, 5, 9, 100)
    """
    entry, words = model_entry(name), {}
    if padded_regions and not (entry.model_class.masks_regions and len(feature_shape) == 2):
        raise ConfigError(f"'{name}' cannot mask padding in features of shape {feature_shape}.")
    if isinstance(vocabulary_size, Vocabulary):
        words = {"vocabulary": vocabulary_size} if entry.takes_vocabulary else {}
        vocabulary_size = len(vocabulary_size)
    elif entry.takes_vocabulary and entry._fields["vocabulary"][1] is ...:
        raise ConfigError(f"'{name}' reads the vocabulary. Give that in place of its size.")
    return entry.model_class.built_with(
        precision,
        vocabulary_size=vocabulary_size,
        feature_shape=tuple(feature_shape),
        max_length=max_length,
        **words,
        **({"padded_regions": True} if padded_regions else {}),
        **entry.resolve(options),
    )
