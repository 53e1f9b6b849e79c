"""Backbones by name. No builder runs until its backbone is used, so this needs no TensorFlow."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from keras_caption.backbones.pretrained import RESAMPLINGS
from keras_caption.errors import ConfigError, suggestion

Builder = TypeVar("Builder", bound=Callable[[], Any])
LARGEST_IMAGE_SIZE = 1024


@dataclass(frozen=True)
class BackboneEntry:
    """`build` gives a Keras model. A built-in one gives its files, or its whole spec."""

    name: str
    build: Callable[[], Any]
    summary: str
    image_size: int
    resampling: str
    block_inputs: tuple[str, ...]
    is_built_in: bool


_entries: dict[str, BackboneEntry] = {}


def register_backbone(
    name: str,
    *,
    summary: str = "",
    image_size: int = 224,
    resampling: str = "bilinear",
    block_inputs: Sequence[str] = (),
) -> Callable[[Builder], Builder]:
    """Decorator that makes a backbone of a function that takes nothing and gives a Keras model.

    The model takes RGB pixels from 0 to 255, as float32 (B, image_size, image_size, 3), and gives
    a square grid (B, H, W, C). It must have the same weights every time.

    Args:
        name: What `--backbone` calls it: letters, digits, and any of `._-` between them.
        summary: Its line in `keras-caption models`.
        image_size: Pictures are squashed to this many pixels a side.
        resampling: The name of Pillow's filter for that.
        block_inputs: For `features.trainable_blocks`, the names of the layers whose outputs enter
            the model's last blocks, in order. N blocks are all that follows the Nth from the end.

    Example:
        >>> @register_backbone("efficientnet", summary="EfficientNetV2-B0")  # doctest: +SKIP
        ... def efficientnet():
        ...     return keras.applications.EfficientNetV2B0(include_top=False)
    """
    if not (isinstance(name, str) and re.fullmatch(r"\w([\w.-]*\w)?", name)):
        raise ConfigError(
            f"{name!r} cannot name a backbone. Use letters, digits and any of ._- between them, "
            'as in @register_backbone("my-backbone").'
        )
    if type(image_size) is not int or not 1 <= image_size <= LARGEST_IMAGE_SIZE:
        raise ConfigError(
            f"image_size must be a whole number from 1 to {LARGEST_IMAGE_SIZE:,}, "
            f"not {image_size!r}."
        )
    if resampling not in RESAMPLINGS:
        raise ConfigError(
            f"Unknown resampling {resampling!r}. {suggestion(str(resampling), RESAMPLINGS)}"
        )
    if isinstance(block_inputs, str) or not all(isinstance(each, str) for each in block_inputs):
        raise ConfigError(f"block_inputs must be a list of layers' names, not {block_inputs!r}.")

    def register(build: Builder) -> Builder:
        if not callable(build) or hasattr(build, "weights"):
            raise ConfigError(f"The backbone '{name}' must be a function that gives a Keras model.")
        # A notebook cell that runs again may register its own builder again.
        if name in _entries and (owner := _entries[name].build.__module__) != build.__module__:
            raise ConfigError(f"The backbone name '{name}' is already taken by {owner}.")
        is_built_in = build.__module__ == "keras_caption.backbones.named"
        settings = summary, image_size, resampling, tuple(block_inputs)
        _entries[name] = BackboneEntry(name, build, *settings, is_built_in)
        return build

    return register


def list_backbones() -> dict[str, str]:
    """The names that `--backbone` takes, each with a line about it.

    Example:
        >>> "dinov2" in list_backbones()
        True
    """
    return {name: entry.summary for name, entry in _entries.items()}


def backbone_entry(name: str) -> BackboneEntry:
    if name not in _entries:
        raise ConfigError(
            f"Unknown backbone '{name}'. {suggestion(name, _entries)} For a backbone of your own, "
            "import its module first (--plugin MODULE). A hub id or a folder also works."
        )
    return _entries[name]
