"""`model.keras`: a Keras archive with one more member, which says all else that captioning needs.

Loading reads that member, builds the named model through the registry and fills in its weights.
Nothing in the file is imported, unpickled or evaluated, and Keras's own config in it is not read.
"""

import contextlib
import json
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pydantic

from keras_caption.backbones import BackboneSpec, list_backbones
from keras_caption.backbones.pretrained import PretrainedFiles
from keras_caption.decoding.settings import Decoding
from keras_caption.errors import ConfigError, StorageError
from keras_caption.files import atomic_path, check_format_version, writing_to
from keras_caption.inference.size_limits import check_sizes, weights_at_most
from keras_caption.settings import validated
from keras_caption.text import Vocabulary

if TYPE_CHECKING:
    from keras_caption.contract import CaptionModel

FORMAT_VERSION = 3
# Format 3 adds only a backbone's trained blocks, so other models stay open to older releases.
FORMAT_WITHOUT_BLOCKS = 2
MEMBER = "keras_caption.json"
WEIGHTS_MEMBER = "model.weights.h5"
STARTER = "starter"
STARTER_MODEL = Path(__file__).parent.with_name(STARTER) / "model.keras"
# It was the starter in the first release, and what was begun with it must find it again.
FLICKR8K_STARTER = "starter-flickr8k"
FLICKR8K_MODEL = STARTER_MODEL.with_name("flickr8k.keras")
LARGEST_MEMBER = 8 * 2**20
# Trained weights hardly compress at all.
MOST_COMPRESSION = 100
UNREADABLE = (OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError, zlib.error)


@dataclass(frozen=True)
class ModelSpec:
    """Everything about a trained model but its weights.

    Attributes:
        name: In the registry.
        architecture: Its options.
        feature_shape: Of one image. With trained blocks, that of their inputs.
        max_length: The most tokens in a caption.
        vocabulary: Its words.
        backbone: With its preprocessing. None for a model trained on imported features.
        decoding: How it captions unless told otherwise.
    """

    name: str
    architecture: dict[str, Any]
    feature_shape: tuple[int, ...]
    max_length: int
    vocabulary: Vocabulary
    backbone: BackboneSpec | None
    decoding: Decoding

    @property
    def trainable_blocks(self) -> int:
        return self.backbone.trainable_blocks if self.backbone else 0

    def build(self, precision: str = "float32") -> "CaptionModel":
        return self.with_blocks(self.build_without_blocks(precision))

    def build_without_blocks(self, precision: str) -> "CaptionModel":
        from keras_caption.models import create_model  # It starts TensorFlow.

        shape = self.backbone.grid_shape if self.backbone else self.feature_shape
        sizes = self.vocabulary, shape, self.max_length
        return create_model(self.name, *sizes, precision, **self.architecture)

    def with_blocks(self, model: "CaptionModel", folder: Path | None = None) -> "CaptionModel":
        """The whole model: `model`, after any trainable blocks, of which `folder` has a copy."""
        from keras_caption.backbones.trained_blocks import WithBlocks

        model.model_spec = self
        if self.backbone and self.backbone.cut:
            model = WithBlocks.of(self.backbone, model, folder)
            model.model_spec = self
        return model

    def copy_of(self, trained: "CaptionModel") -> "CaptionModel":
        model = self.build()
        model.set_weights(trained.get_weights())
        return model

    def save(self, path: Path, model: "CaptionModel") -> None:
        save_model(path, self, model)


class StoredSpec(pydantic.BaseModel):
    """A `ModelSpec` as JSON holds it."""

    name: str
    architecture: dict[str, Any]
    feature_shape: tuple[pydantic.PositiveInt, ...] = pydantic.Field(min_length=1, max_length=3)
    max_length: int = pydantic.Field(ge=1, le=512)
    vocabulary: Any
    backbone: Any
    decoding: Decoding


def save_model(path: Path, model_spec: ModelSpec, model: "CaptionModel") -> None:
    import keras

    version = FORMAT_VERSION if model_spec.trainable_blocks else FORMAT_WITHOUT_BLOCKS
    stored = {"format_version": version, **vars(model_spec)} | {
        "backbone": model_spec.backbone.to_dict() if model_spec.backbone else None,
        "decoding": model_spec.decoding.model_dump(mode="json"),
        "vocabulary": model_spec.vocabulary.to_dict(),
    }
    with atomic_path(path) as draft:
        keras.saving.save_model(model, draft)
        with zipfile.ZipFile(draft, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(MEMBER, json.dumps(stored))


def is_starter(given: str | Path) -> bool:
    """Whether this names a packaged model. It does not if the user has a model of that name."""
    return given in (STARTER, FLICKR8K_STARTER) and not (
        Path(given).is_file() or Path(given, "model.keras").exists()
    )


def model_path(given: str | Path, backbone: str | Path | None = None) -> Path:
    """The file itself, the one in a run folder, or a starter: the one that fits `backbone`."""
    if is_starter(given):
        return FLICKR8K_MODEL if given == FLICKR8K_STARTER else starter_for(backbone)
    path = Path(given).expanduser()
    path = path / "model.keras" if path.is_dir() else path
    if not path.is_file():
        raise StorageError(f"There is no model file {path}.")
    return path


def starter_for(backbone: str | Path | None) -> Path:
    """The starter model, or the Flickr8k one if `backbone` is the name or a copy of its own."""
    spec = read_model_spec(FLICKR8K_MODEL).backbone if backbone else None
    if not (backbone and spec):
        return STARTER_MODEL
    folder = Path(backbone).expanduser()
    if backbone not in list_backbones() and folder.is_dir():
        fits = PretrainedFiles(str(folder.resolve())).checksum() == spec.checksum
    else:
        fits = backbone in (spec.name, spec.source)
    return FLICKR8K_MODEL if fits else STARTER_MODEL


def read_model_spec(path: Path) -> ModelSpec:
    """The description in a model file, once all of the file has passed its checksums."""
    with _opened(path) as (model_spec, archive):
        if broken := archive.testzip():
            raise StorageError(f"{path} is damaged: {broken} fails its checksum.")
    return model_spec


def load_model(
    path: Path, precision: str = "float32", backbone_weights: Path | None = None
) -> tuple[ModelSpec, "CaptionModel"]:
    """Only a model with trained blocks reads its backbone, from `backbone_weights` if given."""
    from keras_caption.models.blank_weights import blank_weights  # It starts TensorFlow.

    if path.suffix != ".keras":
        raise StorageError(
            f"The name of a model file must end in .keras, unlike {path}. "
            "To caption with an ONNX export, end its name in .onnx."
        )
    with contextlib.ExitStack() as stack:
        # h5py seeks to and fro, and inside an archive each seek back reads from the start again.
        with _opened(path) as (model_spec, archive), writing_to(Path("a temporary file")):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            weights = Path(archive.extract(WEIGHTS_MEMBER, folder))
        # A stored weight takes two bytes or more.
        most = weights.stat().st_size // 2
        with _building(path, model_spec), blank_weights(), weights_at_most(most):
            model = model_spec.build_without_blocks(precision)
        model = model_spec.with_blocks(model, backbone_weights)
        with _building(path, model_spec):
            model.load_weights(weights)
    return model_spec, model


@contextlib.contextmanager
def _building(path: Path, model_spec: ModelSpec) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise StorageError(f"Cannot build the model in {path}. {error}") from error
    except Exception as error:  # Keras, TensorFlow and h5py share no exception type.
        raise StorageError(
            f"{path} is damaged: its weights do not fit the '{model_spec.name}' that it describes."
        ) from error


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[ModelSpec, zipfile.ZipFile]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if MEMBER not in archive.namelist():
                raise StorageError(f"{path} was not saved by keras_caption: it has no {MEMBER}.")
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > LARGEST_MEMBER + MOST_COMPRESSION * path.stat().st_size:
                raise StorageError(f"{path} is damaged: it claims to hold {unpacked:,} bytes.")
            with archive.open(MEMBER) as member:
                stored = json.loads(member.read(LARGEST_MEMBER))
            check_format_version(stored["format_version"], FORMAT_VERSION, str(path))
            yield _parsed(validated(StoredSpec, stored)), archive
    except (*UNREADABLE, OverflowError, zipfile.BadZipFile) as error:
        raise StorageError(f"{path} is damaged, or is not a saved model ({error}).") from error


def _parsed(stored: StoredSpec) -> ModelSpec:
    backbone = BackboneSpec.from_dict(stored.backbone) if stored.backbone else None
    if backbone and backbone.shape != stored.feature_shape:
        raise ValueError(f"its backbone gives {backbone.shape}, not {stored.feature_shape}")
    check_sizes(stored.feature_shape, stored.architecture)
    if backbone:
        check_sizes(backbone.grid_shape, {})
    vocabulary = Vocabulary.from_dict(stored.vocabulary)
    parts: dict[str, Any] = {"backbone": backbone, "vocabulary": vocabulary}
    return ModelSpec(**dict(stored) | parts)
