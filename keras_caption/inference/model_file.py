"""Find and read `model.keras`: a Keras archive with one more member, which holds its `ModelSpec`.

Loading reads that member, builds the named model through the registry and fills in its weights.
Nothing in the file is imported, unpickled or evaluated, and Keras's own config in it is not read.
"""

import contextlib
import json
import math
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_caption.errors import ConfigError, StorageError
from keras_caption.files import check_format_version, writing_to
from keras_caption.inference.model_spec import FORMAT_VERSION, MEMBER, ModelSpec
from keras_caption.settings import validated

if TYPE_CHECKING:
    from keras_caption.contract import CaptionModel

WEIGHTS_MEMBER = "model.weights.h5"
STARTER = "starter"
STARTER_MODEL = Path(__file__).parent.with_name(STARTER) / "model.keras"
MAX_MEMBER_BYTES = 8 * 2**20
# Trained weights hardly compress at all.
MAX_COMPRESSION = 100
UNREADABLE = (OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError, zlib.error)


def model_path(given: str | Path) -> Path:
    """Return the model file that a path or a run folder names, or the starter for "starter"."""
    path = Path(given).expanduser()
    path = path / "model.keras" if path.is_dir() else path
    if path.is_file():
        return path
    if given == STARTER:
        return STARTER_MODEL
    raise StorageError(f"There is no model file {path}.")


def read_model_spec(path: Path) -> ModelSpec:
    """Read the spec in a model file, once the whole file has passed its checksums."""
    with _opened(path) as (model_spec, archive):
        if broken := archive.testzip():
            raise StorageError(f"{path} is damaged: {broken} fails its checksum.")
    return model_spec


def parse_model_spec(content: bytes, path: Path) -> ModelSpec:
    """Parse a spec that was stored as JSON in `path`."""
    stored = dict(json.loads(content))
    check_format_version(stored.pop("format_version"), FORMAT_VERSION, str(path))
    return validated(ModelSpec, stored)


def load_model(path: Path, backbone_weights: Path | None = None) -> "CaptionModel":
    """Load a model. Trained blocks also read their backbone, from `backbone_weights` if given."""
    from keras_caption.keras_model import blank_weights  # It starts TensorFlow.

    if path.suffix != ".keras":
        raise StorageError(
            f"The name of a model file must end in .keras, unlike {path}. "
            "To caption with an ONNX export, end its name in .onnx."
        )
    with contextlib.ExitStack() as stack:
        # h5py seeks back and forth, and in an archive each seek back reads from the start again.
        with _opened(path) as (model_spec, archive), writing_to(Path("a temporary file")):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            weights = Path(archive.extract(WEIGHTS_MEMBER, folder))
        # A stored weight takes two bytes or more.
        limit = weights.stat().st_size // 2
        with _building(path, model_spec), blank_weights(), _weights_at_most(limit):
            model = model_spec.build_without_blocks()
        model = model_spec.with_blocks(model, backbone_weights)
        with _building(path, model_spec):
            model.load_weights(weights)
    return model


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[ModelSpec, zipfile.ZipFile]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if MEMBER not in archive.namelist():
                raise StorageError(f"{path} was not saved by keras_caption: it has no {MEMBER}.")
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > MAX_MEMBER_BYTES + MAX_COMPRESSION * path.stat().st_size:
                raise StorageError(f"{path} is damaged: it claims to hold {unpacked:,} bytes.")
            yield parse_model_spec(archive.read(MEMBER), path), archive
    except (*UNREADABLE, OverflowError, zipfile.BadZipFile) as error:
        raise StorageError(f"{path} is damaged, or is not a saved model ({error}).") from error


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
def _weights_at_most(count: int) -> Iterator[None]:
    """Raise a ValueError before the variables made in the block come to over `count` numbers."""
    import tensorflow as tf

    scratch = tf.Graph()

    def create(next_creator: Callable[..., Any], **options: Any) -> Any:
        nonlocal count
        # In a graph, an initializer gives its shape and allocates nothing. A user's may not run.
        with contextlib.suppress(Exception), scratch.as_default():
            count -= math.prod(options["shape"] or options["initial_value"]().shape)
        if count < 0:
            raise ValueError("The model has more weights than its file.")
        return next_creator(**options)

    with tf.variable_creator_scope(create):
        yield
