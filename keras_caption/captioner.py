"""The public `Captioner`: that of `inference/`, which also draws maps and writes sidecars."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from keras_caption.data import Dataset, load_dataset
from keras_caption.errors import ConfigError, DataError, ImageError, StorageError
from keras_caption.images import ImageSource
from keras_caption.inference import captioner as inference
from keras_caption.inference import exported, sidecars
from keras_caption.inference.candidates import Candidate
from keras_caption.inference.captioner import PathLike, Precision
from keras_caption.inference.model_file import ModelSpec
from keras_caption.metrics import Scores
from keras_caption.progress import warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keras_caption.contract import CaptionModel

__all__ = ["Attention", "Candidate", "Captioner"]


class Attention(inference.Attention):
    """Attention maps that can draw themselves. A notebook shows the first."""

    def figures(self) -> dict[str, "Figure"]:
        """A matplotlib figure for each map, by its name. Refuses if there are no maps."""
        from keras_caption.reports.attention import figures

        return dict(figures(self))

    def __repr__(self) -> str:
        # A notebook saves this beside the picture, and the arrays would fill hundreds of lines.
        return f"Attention({self.caption!r})"

    def _repr_png_(self) -> bytes | None:
        from keras_caption.reports.attention import figures, has_maps

        return next(iter(figures(self).values()))._repr_png_() if has_maps(self) else None


class Captioner(inference.Captioner):
    """One trained model, or an ensemble, with its backbone and vocabulary.

    Make it with `load`, or from a model in memory: `Captioner(model)` takes a copy of one that
    came from `Experiment.create_model`. A list of them is an ensemble.

    Every method that captions takes the fields of `Decoding` as keywords, such as `beam_size=5`.

    Example:
        >>> import keras_caption as kc
        >>> captioner = kc.Captioner.load()  # the starter model
        >>> captioner.decoding(beam_size=3).describe()
        'beam 3, length_penalty 1.0, no_repeat_ngram 2, no_repeat_phrase 8, style coco'
        >>> captions = captioner.caption(["dog.jpg", "cat.png"], beam_size=5)  # doctest: +SKIP
    """

    def __init__(
        self,
        members: "CaptionModel | Sequence[CaptionModel | tuple[ModelSpec, CaptionModel]]",
        backbone_weights: PathLike | None = None,
        xla: bool | Literal["auto"] = "auto",
        precision: Precision = "float32",
    ) -> None:
        listed = members if isinstance(members, list | tuple) else [members]
        pairs = [member if isinstance(member, tuple) else _member(member) for member in listed]
        super().__init__(pairs, backbone_weights, xla, precision)

    @classmethod
    def load(
        cls,
        path: PathLike | Sequence[PathLike] | None = None,
        *,
        backbone_weights: PathLike | None = None,
        xla: bool | Literal["auto"] = "auto",
        precision: Precision | None = None,
    ) -> Self:
        """Load a `model.keras` or a run folder, or several as an ensemble, or an `.onnx` export.

        An export runs without TensorFlow. It captions with the decoding that it was exported
        with, and has no attention maps.

        Args:
            path: With none, or "starter", the model that comes with the package.
            backbone_weights: A folder with a copy of the backbone, for a machine with no network.
            xla: Compile the search with XLA. "auto" does on an NVIDIA GPU, unless the model has
                an LSTM.
            precision: Of the backbone, which does nearly all the arithmetic. By default "float32".
                "bfloat16" is faster on hardware that computes in it, and changes some captions.

        Raises:
            CaptionError: A file is missing or damaged, or the models' vocabularies differ.
        """
        paths = [path] if isinstance(path, str | os.PathLike) else path
        paths = None if paths is None else list(paths)
        if not (file := exported.export_among(paths or [])):
            return super().load(
                paths, backbone_weights=backbone_weights, xla=xla, precision=precision or "float32"
            )
        if backbone_weights:
            exported.refuse(file, "take other backbone weights (--backbone-weights)")
        if xla not in ("auto", False):
            exported.refuse(file, "be compiled with XLA (--xla)")
        captioner = ExportedCaptioner(file)
        if precision not in (None, weights := captioner.about.weights):
            exported.refuse(file, f"change from {weights} to {precision} (--precision)")
        return cast(Self, captioner)

    @property
    def blueprints(self) -> list[ModelSpec]:
        """The earlier name of `model_specs`."""
        return self.model_specs

    def attention(self, image: ImageSource, **decoding: Any) -> Attention:
        """The winning caption of one image, with the maps of where the model looked.

        Args:
            image: One image, in any form that `caption` takes.
            **decoding: As for `candidates`. The maps and `tokens` ignore a `template`.

        Example:
            >>> attention = captioner.attention("dog.jpg")  # doctest: +SKIP
            >>> attention.figures()["image"].savefig("dog.image.png")  # doctest: +SKIP
        """
        return Attention(**vars(super().attention(image, **decoding)))

    def evaluate(
        self,
        data: Dataset | PathLike,
        split: str = "test",
        *,
        features: PathLike | None = None,
        metrics: Sequence[str] | None = None,
        **decoding: Any,
    ) -> Scores:
        """Caption a split and score it, as the `evaluate` command does.

        Args:
            data: A `Dataset`, or what `load_dataset` takes.
            split: "train", "val", "test" or "all". A warning tells of unreadable pictures.
            features: An HDF5 file, for a model that was trained on imported features.
            metrics: As for `score`.
            **decoding: Fields of `Decoding`, in place of those saved with the model.

        Example:
            >>> captioner.evaluate("flickr8k", beam_size=5)["CIDEr"]  # doctest: +SKIP
        """
        from keras_caption.inference import evaluation

        settings, file = self.decoding(**decoding), None if features is None else Path(features)
        dataset = data if isinstance(data, Dataset) else load_dataset(data, need_images=not file)
        if isinstance(self, ExportedCaptioner):
            if file:
                exported.refuse(self.path, "take features")
            scored, failures = evaluation.evaluate_export(self, dataset, split, metrics)
        else:
            examples = evaluation.examples_of(dataset, split)
            stores, failures = evaluation.features_for(self, examples, file)
            scored = evaluation.evaluate_model(self, dataset, split, stores, settings, metrics)
        if failures:
            warn(f"{len(failures):,} images are not scored. {next(iter(failures.values()))}")
        return scored.scores

    def write_sidecars(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        out: PathLike | None = None,
        extension: str = "txt",
        skip_existing: bool = False,
        overwrite: bool = False,
        **decoding: Any,
    ) -> list[Path]:
        """Write `NAME.txt` for each picture, as `caption --format sidecar` does, and list them.

        Args:
            paths: Image files, and folders to search for them.
            out: A parallel folder. By default each file lies beside its picture.
            extension: Of the files.
            skip_existing: Pass over the pictures that have one, without reading them.
            overwrite: Replace existing ones.
            **decoding: As for `caption`.

        Raises:
            CaptionError: Before anything is written, if a sidecar is in the way. Or at the first
                picture that cannot be read; the files written before it stay.
        """
        if skip_existing and overwrite:
            raise ConfigError("Give skip_existing or overwrite, not both.")
        if decoding.get("match"):
            raise ConfigError("A sidecar holds only captions. For match scores use `candidates`.")
        places: dict[Path, Path] = {}
        for named in [paths] if isinstance(paths, str | os.PathLike) else paths:
            for path, place in sidecars.places_under(Path(named)).items():
                places.setdefault(path, place)
        if not places:
            raise DataError(f"There are no images in {paths!s:.200}.")
        files = sidecars.sidecar_paths(places, extension, Path(out) if out else None)
        free, refusals = sidecars.free_sidecars(files, overwrite, skip_existing)
        if refusals:
            raise StorageError(refusals[0])
        for path, found in zip(free, self.stream(free, **decoding) if free else (), strict=True):
            if isinstance(found, ImageError):
                raise found
            sidecars.write_sidecar(files[path], found, overwrite)
        return [files[path] for path in free]


class ExportedCaptioner(exported.ExportedCaptioner, Captioner):
    """What `Captioner.load` gives for an ONNX export."""


def _member(model: Any) -> tuple[ModelSpec, "CaptionModel"]:
    """A copy in float32 on one device, however the model is trained, and whatever it does next."""
    if (model_spec := getattr(model, "model_spec", None)) is None:
        raise ConfigError(
            f"This {type(model).__name__} has no vocabulary or backbone. Give a model from "
            "Experiment(...).create_model(), or open a file with Captioner.load."
        )
    return model_spec, model_spec.copy_of(model)
