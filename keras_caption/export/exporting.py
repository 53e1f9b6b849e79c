"""Convert a captioner, describe it, check it, and only then put it in place."""

import importlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_caption import __version__, hardware
from keras_caption.checksums import checksum
from keras_caption.data import demo
from keras_caption.errors import ConfigError, ExportError, suggestion
from keras_caption.export.destination import drafted, require_free, sidecar_of
from keras_caption.export.graph import CaptionGraph, Runner
from keras_caption.files import write_json
from keras_caption.images import load_image
from keras_caption.inference.captioner import Captioner
from keras_caption.inference.model_spec import packed_fingerprints
from keras_caption.inference.onnx_backend import DESCRIPTION_ID, FORMAT_VERSION
from keras_caption.inference.options import Candidate
from keras_caption.progress import note, progress_bar
from keras_caption.text.spelling import RULE

# Each with the packages that its file imports.
FORMATS = {
    "savedmodel": "tensorflow",
    "onnx": "onnx onnxruntime tf2onnx",
    "litert": "ai-edge-litert",
}
CHECK_BATCH_SIZE = 8
CHECK_IMAGES = 10
SAMPLE = Path(__file__).parents[1] / "serving/page/sample.jpg"
# Runtimes add in different orders, which now and then tips a near tie between two beams.
FLOAT_SHARE, FLOAT_TOLERANCE = 0.9, 0.02
# Rounded weights change many captions, so only their scores can show that the model is sound.
INT8_SHARE, INT8_TOLERANCE = 0.5, 0.25


@dataclass(frozen=True)
class Checked:
    """The best caption of one image, from Python and from the export."""

    name: str
    python: Candidate
    exported: Candidate

    @property
    def same(self) -> bool:
        return self.python.caption == self.exported.caption

    def scores_within(self, tolerance: float) -> bool:
        return bool(np.isclose(self.exported.score, self.python.score, tolerance, tolerance))


@dataclass(frozen=True)
class Exported:
    """An export's paths, and the result of its check."""

    path: Path
    sidecar: Path
    checked: list[Checked]

    @property
    def megabytes(self) -> float:
        files = filter(Path.is_file, [self.path, *self.path.rglob("*")])
        return sum(file.stat().st_size for file in files) / 1e6


@hardware.as_on_a_cpu()  # So that it is the same from any machine.
def export(
    captioner: Captioner,
    format: str,
    path: Path,
    *,
    int8: bool = False,
    check: Sequence[Path] = (),
    overwrite: bool = False,
    **decoding: Any,
) -> Exported:
    """Write a model from pixels to captions. Nothing is left behind if it fails its check.

    Args:
        captioner: A model, or an ensemble on one backbone.
        format: "savedmodel", "onnx" or "litert".
        path: The file to write, or a SavedModel's folder.
        int8: Store the large weights as 8-bit integers.
        check: The images on which to compare it with `captioner`. By default, drawn ones.
        overwrite: Replace an earlier export. Other files are never replaced.
        **decoding: Fields of `Decoding`. They are fixed in the written model.

    Returns:
        Where the export and its sidecar lie, and each check image's caption from both sides.
    """
    if format not in FORMATS:
        raise ConfigError(f"Unknown export format '{format}'. {suggestion(format, FORMATS)}")
    try:
        converter = importlib.import_module(f"keras_caption.export.{format}")
    except ImportError as error:
        raise ConfigError(
            f"Exporting to {format} needs more packages ({error}). Install them with: "
            f"pip install {FORMATS[format]}"
        ) from error
    require_free(path, format, overwrite)
    graph = CaptionGraph(captioner, decoding)
    photos = ((str(file), load_image(file)) for file in check)
    images = photos if check else (sample_crops() if graph.naming else drawn_images()).items()
    prepared = {name: graph.backbone.prepare(image) for name, image in images}
    about = _description(graph, format, int8, converter.BATCH_SIZE)
    with drafted(path, format, overwrite) as draft:
        note(f"Converting to {format}, with decoding: {graph.decoding.describe()}")
        try:
            converter.write(graph, draft, int8, about[DESCRIPTION_ID])
            batch_size = converter.BATCH_SIZE or CHECK_BATCH_SIZE
            checked = list(caption_both_ways(graph, converter.load(draft), batch_size, prepared))
        except (OSError, ConfigError):
            raise
        except Exception as error:  # Converters and runtimes share no exception type.
            reason = " ".join(str(error).split())[:300] or type(error).__name__
            raise ExportError(f"Cannot export this model to {format}: {reason}") from error
        require_agreement(checked, format, int8)
        write_json(sidecar_of(draft, format), about)
    return Exported(path, sidecar_of(path, format), checked)


def _description(
    graph: CaptionGraph, format: str, int8: bool, batch_size: int | None
) -> dict[str, Any]:
    """Return the sidecar: all that a program needs to know before and after it runs the model."""
    spec = graph.backbone.spec
    about = {
        "format_version": FORMAT_VERSION,
        "written_by": f"keras_caption {__version__}",
        "format": format,
        "weights": "int8" if int8 else "float32",
        "models": [model_spec.name for model_spec in graph.backend.model_specs],
        "backbone": spec.short_name,
        "decoding": graph.decoding.model_dump(mode="json"),
        "batch_size": batch_size,
        "colour_space": "sRGB",
        "image_size": spec.image_size,
        "resize_filter": spec.resampling,
        "tokens": graph.backend.vocabulary.mode,
        "joining_rule": RULE,
        **asdict(graph.spelling),
        "names": graph.naming.names if graph.naming else [],
        "has_unrecorded_images": graph.backend.has_unrecorded_images,
        "trained_on": packed_fingerprints(graph.backend.trained_on),
    }
    return about | {DESCRIPTION_ID: checksum(about, 16)}


def drawn_images() -> dict[str, Image.Image]:
    """Draw images for the check, if the user gives none."""
    names = [f"drawn picture {number + 1}" for number in range(CHECK_IMAGES)]
    return {name: demo.draw(demo.scene(name)) for name in names}


def sample_crops() -> dict[str, Image.Image]:
    """Cut images for a model with names, which says "a drawing" without its decoder."""
    photograph = load_image(SAMPLE)
    width, height = photograph.size
    return {
        f"sample {n + 1}": photograph.crop((width * n // 30, 0, width, height - height * n // 40))
        for n in range(CHECK_IMAGES)
    }


def caption_both_ways(
    graph: CaptionGraph, run: Runner, batch_size: int, prepared: dict[str, np.ndarray]
) -> Iterator[Checked]:
    """Caption each named image (S, S, 3) in Python and with an export's `run`."""
    with progress_bar("Checking", len(prepared), "image") as bar:
        for names in np.split(list(prepared), range(batch_size, len(prepared), batch_size)):
            pixels = np.stack([prepared[name] for name in names])
            features = [graph.backbone.features(pixels)] * len(graph.backend.model_specs)
            python, found = graph.backend.search(features, graph.decoding), run(pixels)
            for row, name in enumerate(names.tolist()):
                caption = graph.vocabulary.decode(found["tokens"][row, 0])
                exported = Candidate(caption, float(found["scores"][row, 0]))
                yield Checked(name, python[row][0], exported)
            bar.update(len(names))


def require_agreement(checked: Sequence[Checked], format: str, int8: bool) -> None:
    """Refuse an export that differs from Python on more images than rounding explains."""
    if int8:
        wrong = [one for one in checked if not one.scores_within(INT8_TOLERANCE)]
    else:
        wrong = [one for one in checked if not (one.same and one.scores_within(FLOAT_TOLERANCE))]
    if (len(checked) - len(wrong)) / len(checked) < (INT8_SHARE if int8 else FLOAT_SHARE):
        python, exported = wrong[0].python, wrong[0].exported
        raise ExportError(
            f"The {format} model differs from Python on {len(wrong)} of {len(checked)} "
            f"images, so it was not kept. For {wrong[0].name} it gives '{exported.caption}' "
            f"(score {exported.score:.2f}), not '{python.caption}' ({python.score:.2f})."
        )
