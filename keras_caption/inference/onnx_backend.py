"""Caption with an ONNX export, in which backbone, model and search are one graph. No TensorFlow."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np
import pydantic
from PIL import Image

from keras_caption.backbones.spec import Resampling
from keras_caption.data import Example
from keras_caption.decoding.settings import Decoding, with_method
from keras_caption.errors import ConfigError, ImageError, StorageError, reported_as
from keras_caption.files import check_format_version
from keras_caption.inference.backend import Backend, Results
from keras_caption.inference.image_batches import map_batches, prepared_batches
from keras_caption.inference.model_spec import Fingerprints
from keras_caption.inference.options import Candidate, CaptionOptions, as_candidates
from keras_caption.settings import validated
from keras_caption.text.spelling import Spelling

if TYPE_CHECKING:
    from keras_caption.features import FeatureStore

FORMAT_VERSION = 1
# The key of a checksum that pairs an ONNX file with its JSON file. The first release wrote none.
DESCRIPTION_ID = "description_id"
# ONNX Runtime's log level. Its errors come as exceptions too.
FATAL_ONLY = 4


class ExportInfo(pydantic.BaseModel):
    """The fields of an export's JSON file that captioning needs."""

    format: Literal["onnx"]
    weights: str
    decoding: Decoding
    image_size: int
    resize_filter: Resampling
    tokens: Literal["words", "characters"] | None = None
    trained_on: Fingerprints = frozenset()
    has_unrecorded_images: bool = True
    words: list[str]
    no_space_before: list[int]
    no_space_after: list[int]
    names: list[str] = []
    description_id: str | None = None


class OnnxBackend(Backend):
    """An ONNX export, whose decoding settings are fixed.

    Args:
        path: The ONNX file. The other arguments are those of `Captioner.load`, and are refused
            unless they agree with the export.
    """

    def __init__(
        self, path: Path, backbone_weights: object, xla: object, precision: str | None
    ) -> None:
        self.path = path
        if backbone_weights:
            self.require_keras("take other backbone weights (--backbone-weights)")
        if xla not in ("auto", False):
            self.require_keras("be compiled with XLA (--xla)")
        if not path.is_file():
            raise StorageError(f"There is no model file {path}.")
        self.info = info = _read_info(Path(f"{path}.json"))
        if precision not in (None, info.weights):
            self.require_keras(f"change from {info.weights} to {precision} (--precision)")
        self.styles = (info.decoding.style,) if info.decoding.style else ()
        self.token_mode, self.uses_names = info.tokens, bool(info.names)
        self.trained_on, self.has_unrecorded_images = info.trained_on, info.has_unrecorded_images
        self._spelling = Spelling(info.words, info.no_space_before, info.no_space_after)
        with self._reporting_damage():
            self._session = open_session(path)
        inputs = {each.name: each.shape[1:] for each in self._session.get_inputs()}
        if inputs != {"pixels": [info.image_size, info.image_size, 3]}:
            raise self._mismatch("it takes other pixels")
        paired_with = self._session.get_modelmeta().custom_metadata_map.get(DESCRIPTION_ID)
        if paired_with != info.description_id:
            raise self._mismatch("they come from different exports")
        if not paired_with and not _may_have_vocabulary(path, len(info.words)):
            raise self._mismatch("it has other words")

    def require_keras(self, purpose: str) -> NoReturn:
        raise export_error(self.path, purpose)

    def decoding(self, changes: Mapping[str, Any]) -> Decoding:
        fixed = self.info.decoding.model_dump()
        for name, value in with_method(changes).items():
            if name == "no_names" and not self.uses_names and value:
                continue  # It has none.
            value = tuple(value) if isinstance(value, list) else value
            if name in fixed and value != fixed[name]:
                raise ConfigError(
                    f"{self.path} was exported with {name} {fixed[name]}, which cannot change to "
                    f"{value}. Export the model again with that setting, or use its model.keras."
                )
        return validated(Decoding, {**fixed, **changes})

    def caption(self, images: Iterable[Any], options: CaptionOptions) -> Results:
        side, resampling = self.info.image_size, Image.Resampling[self.info.resize_filter.upper()]
        batches = prepared_batches(
            images, lambda image: np.asarray(image.resize((side, side), resampling)), side
        )
        return map_batches(self._caption_batch, batches)

    def caption_examples(
        self,
        examples: Sequence[Example],
        options: CaptionOptions,
        features: "Path | FeatureStore | None",
    ) -> Results:
        if features:
            self.require_keras("take features (--features)")
        results = self.caption([example.path for example in examples if example.path], options)
        for example in examples:
            yield (
                next(results) if example.path else ImageError(f"{example.file_name} was not found.")
            )

    def _caption_batch(self, pixels: list[np.ndarray]) -> list[list[Candidate]]:
        outputs = ["tokens", "scores", *["names"] * self.uses_names]
        with self._reporting_damage():
            ids, scores, *names = self._session.run(outputs, {"pixels": np.stack(pixels)})
        if ids.max() >= len(self.info.words) or ids.shape[1] != self.info.decoding.n_best:
            raise self._mismatch("it gives other tokens")
        recognized = names[0] if names else [()] * len(ids)
        return [
            as_candidates(map(self._spelling.decode, best), numbers, seen, self.info.names)
            for best, numbers, seen in zip(ids, scores, recognized, strict=True)
        ]

    def _mismatch(self, sign: str) -> StorageError:
        return StorageError(
            f"{self.path} is not what {self.path}.json describes: {sign}. Use the JSON file that "
            "was written with it, or export the model again."
        )

    @contextlib.contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (ConfigError, OSError):
            raise
        except Exception as error:  # ONNX Runtime's errors share no other type.
            reason = " ".join(str(error).split())[:300].rstrip(".")
            raise StorageError(f"{self.path} is damaged, or is not an export: {reason}.") from error


def export_error(path: Path, purpose: str) -> ConfigError:
    """Return the error for a `purpose`, such as "give attention maps", that needs Keras."""
    return ConfigError(
        f"{path} is an export, which cannot {purpose}. Use the model.keras for that."
    )


def find_export(paths: Sequence[str]) -> Path | None:
    """Return the ONNX file among `paths`, if any. It must be the only model."""
    files = (Path(path).expanduser() for path in paths)
    found = next((f for f in files if f.suffix.lower() == ".onnx" and not f.is_dir()), None)
    if found and len(paths) > 1:
        raise export_error(found, "join an ensemble")
    return found


def open_session(path: Path) -> Any:
    """Return an `onnxruntime.InferenceSession` of the model in `path`, on the CPU."""
    try:
        import onnxruntime
    except ImportError as error:
        raise ConfigError(
            f"Running {path} needs ONNX Runtime ({error}). Install it with: pip install onnxruntime"
        ) from error
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def _may_have_vocabulary(path: Path, size: int) -> bool:
    """Return False if no weight has a row for each of `size` words. Telling needs `onnx`."""
    try:
        import onnx
    except ImportError:
        return True
    for graph in (graphs := [onnx.load(path, load_external_data=False).graph]):
        if any(size in weight.dims for weight in graph.initializer):
            return True
        graphs += [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return False


def _read_info(path: Path) -> ExportInfo:
    failure = f"An export needs its JSON file, but {path} cannot be read"
    with reported_as(StorageError, failure, OSError):
        content = path.read_bytes()
    try:
        stored = json.loads(content)
        check_format_version(stored["format_version"], FORMAT_VERSION, str(path))
        return validated(ExportInfo, stored)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        reason = str(error).rstrip(".")
        raise StorageError(f"{path} is damaged, or describes no ONNX export ({reason}).") from error
