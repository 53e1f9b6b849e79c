"""Image encoders. Importing this package does not import TensorFlow."""

from pathlib import Path
from typing import TYPE_CHECKING

from keras_caption.backbones.registry import list_backbones, register_backbone, resolve_backbone
from keras_caption.backbones.spec import BackboneSpec
from keras_caption.errors import ConfigError, suggestion
from keras_caption.settings import PRECISIONS

if TYPE_CHECKING:
    from keras_caption.backbones.backbone import Backbone

__all__ = [
    "PRECISIONS",
    "BackboneSpec",
    "list_backbones",
    "load_backbone",
    "register_backbone",
    "resolve_backbone",
]


def check_precision(precision: str) -> str:
    """Return `precision`, or refuse one that no backbone computes in."""
    if precision not in PRECISIONS:
        raise ConfigError(f"Unknown precision '{precision}'. {suggestion(precision, PRECISIONS)}")
    return precision


def load_backbone(
    spec: BackboneSpec, precision: str = "float32", weights: str | Path | None = None
) -> "Backbone":
    """Build the backbone that `spec` describes, with exactly the weights that it names.

    Args:
        spec: From `resolve_backbone`, or from a saved model.
        precision: "float32", "bfloat16" or "float16".
        weights: A folder that holds a copy of the weights, to use instead of `spec.source`.
    """
    check_precision(precision)
    opened = spec.open_weights(weights)

    from keras_caption.backbones.backbone import Backbone

    return Backbone(spec, precision, opened)
