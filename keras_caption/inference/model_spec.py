"""The description of a model, from which it is built and with which it is saved."""

import base64
import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import pydantic
from pydantic import Field

from keras_caption.backbones import BackboneSpec
from keras_caption.data.identity import FINGERPRINT_BYTES
from keras_caption.decoding.settings import Decoding
from keras_caption.files import atomic_path
from keras_caption.settings import Settings
from keras_caption.text import Vocabulary

if TYPE_CHECKING:
    from keras_caption.contract import CaptionModel

FORMAT_VERSION = 4
# The member of a `.keras` archive that holds the spec.
MEMBER = "keras_caption.json"
# Bounds on the sizes that a damaged file may state.
MAX_CELLS, MAX_FEATURES = 64 * 64, 2**24
MAX_OPTIONS = {"width": 2**14, "encoder_layers": 64, "decoder_layers": 64, "lsa_branches": 16}

StoredVocabulary = Annotated[
    pydantic.InstanceOf[Vocabulary],
    pydantic.BeforeValidator(lambda v: v if isinstance(v, Vocabulary) else Vocabulary.from_dict(v)),
    pydantic.PlainSerializer(Vocabulary.to_dict),
]


def packed_fingerprints(fingerprints: frozenset[bytes]) -> str:
    """Return them as text, sorted so that not even the order of the data shows."""
    return base64.b64encode(b"".join(sorted(fingerprints))).decode()


def _unpacked(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    packed = base64.b64decode(value, validate=True)
    if len(packed) % FINGERPRINT_BYTES:
        raise ValueError("the fingerprints are cut short.")
    return {packed[at : at + FINGERPRINT_BYTES] for at in range(0, len(packed), FINGERPRINT_BYTES)}


Fingerprints = Annotated[
    frozenset[bytes],
    pydantic.BeforeValidator(_unpacked),
    pydantic.PlainSerializer(packed_fingerprints),
]


class ModelSpec(Settings):
    """The description of a trained model. A model holds its own as `model_spec`.

    Attributes:
        name: The model's name in the registry.
        architecture: Its options.
        feature_shape: The shape of one image's features. With trained blocks, that of their inputs.
        max_length: The maximum number of tokens in a caption.
        vocabulary: Its words.
        backbone: Its backbone and preprocessing. None for a model trained on imported features.
        decoding: Its default decoding settings.
        trained_on: The fingerprints of the images that it and its parents trained on.
        has_unrecorded_images: True if it or a parent is of format 3 or earlier, which has none.
        padded_regions: It takes regions that rows of zeros pad to one count, and masks those rows.
        familiar_names: None if it uses no names. Otherwise those that are not handed to it, since
            it has learned from enough images of them to use its own words.
    """

    name: str
    architecture: dict[str, Any]
    feature_shape: tuple[pydantic.PositiveInt, ...] = Field(min_length=1, max_length=3)
    max_length: int = Field(ge=1, le=512)
    vocabulary: StoredVocabulary
    backbone: BackboneSpec | None
    decoding: Decoding
    trained_on: Fingerprints = Field(default=frozenset(), repr=False)
    has_unrecorded_images: bool = True
    padded_regions: bool = False
    familiar_names: tuple[str, ...] | None = Field(default=None, repr=False)

    @pydantic.model_validator(mode="after")
    def _has_sane_sizes(self) -> Self:
        if self.backbone and self.backbone.shape != self.feature_shape:
            raise ValueError(f"The backbone gives {self.backbone.shape}, not {self.feature_shape}.")
        for shape in (self.feature_shape, self.grid_shape):
            if math.prod(shape[:-1]) > MAX_CELLS or math.prod(shape) > MAX_FEATURES:
                raise ValueError(f"Features of shape {shape} are too large.")
        for name, limit in MAX_OPTIONS.items():
            if _size_of(self.architecture, name) > limit:
                raise ValueError(f"architecture.{name} is over {limit:,}.")
        return self

    @property
    def trainable_blocks(self) -> int:
        """The number of the backbone's last blocks that the model holds."""
        return self.backbone.trainable_blocks if self.backbone else 0

    @property
    def grid_shape(self) -> tuple[int, ...]:
        """The shape of what the registered model takes, after any trainable blocks."""
        return self.backbone.grid_shape if self.backbone else self.feature_shape

    def build(self, precision: str = "float32") -> "CaptionModel":
        """Build the model with fresh weights, and any trainable blocks as published."""
        return self.with_blocks(self.build_without_blocks(precision))

    def build_without_blocks(self, precision: str = "float32") -> "CaptionModel":
        """Build the registered model alone."""
        from keras_caption.models import create_model  # It starts TensorFlow.

        sizes = self.vocabulary, self.grid_shape, self.max_length
        return create_model(self.name, *sizes, precision, self.padded_regions, **self.architecture)

    def with_blocks(self, model: "CaptionModel", folder: Path | None = None) -> "CaptionModel":
        """Put any trainable blocks in front of `model`. `folder` may hold a copy of them."""
        from keras_caption.backbones.trained_blocks import WithBlocks

        model.model_spec = self
        if self.backbone and self.backbone.cut:
            model = WithBlocks.of(self.backbone, model, folder)
            model.model_spec = self
        return model

    def copy_of(self, trained: "CaptionModel") -> "CaptionModel":
        """Copy a model to float32 on one device, however it is trained."""
        model = self.build()
        model.set_weights(trained.get_weights())
        return model

    def save(self, path: Path, model: "CaptionModel") -> None:
        """Write `model` as a Keras archive that also holds this spec."""
        import keras

        stored = {"format_version": FORMAT_VERSION, **self.model_dump(mode="json")}
        with atomic_path(path) as draft:
            keras.saving.save_model(model, draft)
            with zipfile.ZipFile(draft, "a", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(MEMBER, json.dumps(stored))


def _size_of(architecture: Mapping[str, Any], name: str) -> float:
    value = architecture.get(name)
    try:
        return len(value) if isinstance(value, list) else float(str(value))
    except ValueError:
        return 0  # Absent, or not a size in this model.
