"""The `Captioner`: options in, captions out, over a Keras model or an ONNX export.

A caption takes these steps: `options` checks the keywords, the backend reads the images, runs the
backbone and searches, and `CaptionOptions` selects and formats the candidates.
"""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np

from keras_caption.data import Dataset, load_dataset
from keras_caption.data.sidecars import sidecar_format
from keras_caption.data.summary import announce
from keras_caption.decoding.settings import Decoding
from keras_caption.errors import (
    ConfigError,
    DataError,
    ImageError,
    StorageError,
    needing_tensorflow,
)
from keras_caption.files import PathLike
from keras_caption.folders import images_under, without_foreign
from keras_caption.images import ImageSource
from keras_caption.inference.backend import Backend
from keras_caption.inference.image_batches import is_one_image
from keras_caption.inference.onnx_backend import OnnxBackend, find_export
from keras_caption.inference.options import Candidate, CaptionOptions, Postprocessing
from keras_caption.metrics import Scores
from keras_caption.names.name_list import read_names
from keras_caption.progress import warn
from keras_caption.settings import Precision, validated
from keras_caption.text import Vocabulary

if TYPE_CHECKING:
    from keras_caption.contract import CaptionModel
    from keras_caption.reports.attention import Attention


MIN_RERANKED = 5


class Captioner:
    """Captions images with a trained model, an ensemble of models, or an ONNX export.

    Open a saved model with `Captioner.load`. Every method that captions takes the fields of
    `Decoding` as keywords, such as `beam_size=5`.

    Args:
        members: A model from `Experiment.create_model`, or a list of them for an ensemble. The
            captioner takes a copy, so the model can go on training.
        backbone_weights: As for `load`.
        xla: As for `load`.
        precision: As for `load`.

    Example:
        >>> import keras_caption as kc
        >>> captioner = kc.Captioner.load()  # the starter model
        >>> captioner.decoding(beam_size=3).describe()
        'beam 3, length_penalty 1.0, no_repeat_ngram 2, no_repeat_phrase 8, style coco'
        >>> captions = captioner.caption(["dog.jpg", "cat.png"], beam_size=5)  # doctest: +SKIP
    """

    def __init__(
        self,
        members: "CaptionModel | Sequence[CaptionModel] | Backend",
        backbone_weights: PathLike | None = None,
        xla: bool | Literal["auto"] = "auto",
        precision: Precision = "float32",
    ) -> None:
        if not isinstance(members, Backend):
            from keras_caption.inference.keras_backend import KerasBackend

            models = list(map(_copy, members if isinstance(members, list | tuple) else [members]))
            members = KerasBackend(models, _as_path(backbone_weights), xla, precision)
        self.backend: Backend = members
        self._warn_once = functools.cache(warn)

    @classmethod
    def load(
        cls,
        path: PathLike | Sequence[PathLike] | None = None,
        *,
        backbone_weights: PathLike | None = None,
        xla: bool | Literal["auto"] = "auto",
        precision: Precision | None = None,
    ) -> Self:
        """Load a `model.keras` or a run folder, several of them as an ensemble, or an `.onnx` file.

        An ONNX export runs without TensorFlow. It captions with the decoding settings that it was
        exported with, and has no attention maps or match scores.

        Args:
            path: The model or models. By default "starter", which comes with the package.
            backbone_weights: A folder with a copy of the backbone, for a machine with no network.
            xla: Whether to compile the search with XLA. "auto" does so on an NVIDIA GPU, unless
                the model has an LSTM or GRU.
            precision: The backbone's precision, by default "float32". "bfloat16" and "float16"
                are faster on hardware that supports them, and change some captions.

        Returns:
            A `Captioner`.

        Raises:
            CaptionError: If a file is missing or damaged, or the models' vocabularies differ.
        """
        path = "starter" if path is None else path
        paths = [str(each) for each in ([path] if isinstance(path, str | os.PathLike) else path)]
        if export := find_export(paths):
            return cls(OnnxBackend(export, backbone_weights, xla, precision))
        with needing_tensorflow():
            from keras_caption.inference.keras_backend import KerasBackend

        return cls(
            KerasBackend.load(paths, _as_path(backbone_weights), xla, precision or "float32")
        )

    @property
    def styles(self) -> tuple[str, ...]:
        """The values that `style` can take. Empty for a model that was trained without styles."""
        return self.backend.styles

    @property
    def vocabulary(self) -> Vocabulary:
        """The model's words. An export has none to give."""
        return self.backend.require_keras("give its vocabulary").vocabulary

    @overload
    def caption(self, images: list[Any] | tuple[Any, ...], **options: Any) -> list[str]: ...
    @overload
    def caption(self, images: ImageSource, **options: Any) -> str: ...
    def caption(self, images: Any, **options: Any) -> list[str] | str:
        """Caption one image, or each image in a list.

        Args:
            images: Paths, the bytes of files, PIL images, or arrays (H, W, 3) of uint8 or of floats
                from 0 to 1. An array (B, H, W, 3) counts as a list.
            **options: Fields of `Decoding`, which replace those saved with the model. Also
                `template`, a text in which `{caption}` stands for the caption; `sentence=True`
                for a capital and a full stop; and `rerank=True` to prefer, of several captions,
                the one that matches the image best.

        Returns:
            A string for one image, and a list of strings for a list.

        Raises:
            CaptionError: If an image cannot be read, or the options contradict each other.
        """
        if options.get("match"):
            raise ConfigError("`caption` returns only text. For match scores use `candidates`.")
        captions = [best.caption for best, *_ in self.candidates(images, **options)]
        return captions[0] if is_one_image(images) else captions

    def candidates(self, images: Iterable[ImageSource], **options: Any) -> list[list[Candidate]]:
        """Find each image's `n_best` captions, with their scores.

        Args:
            images: As for `caption`.
            **options: As for `caption`. With `match=True`, each candidate has a match score.

        Returns:
            A list of `Candidate` for each image, best first.

        Example:
            >>> [[best, second]] = captioner.candidates(["dog.jpg"], n_best=2)  # doctest: +SKIP
        """
        results = self.stream([images] if is_one_image(images) else images, **options)
        return list(map(_raise_if_error, results))

    def stream(
        self, images: Iterable[Any], **options: Any
    ) -> Iterator[list[Candidate] | ImageError]:
        """Caption images lazily, and go on past those that cannot be read.

        Args:
            images: Any iterable of what `caption` takes.
            **options: As for `candidates`.

        Returns:
            An iterator with each image's candidates, or with the error that reading it raised.
        """
        return self.generate(images, self.options(**options))

    def generate(
        self, images: Iterable[Any], options: CaptionOptions
    ) -> Iterator[list[Candidate] | ImageError]:
        """Do what `stream` does, with options that are already checked."""
        return (
            found if isinstance(found, ImageError) else options.format(options.select(found))
            for found in self.backend.caption(images, options)
        )

    def options(self, **keywords: Any) -> CaptionOptions:
        """Check a caller's keywords against the model, before any image is read."""
        after = {key: keywords.pop(key) for key in Postprocessing.model_fields if key in keywords}
        postprocessing, decoding = validated(Postprocessing, after), self.decoding(**keywords)
        n_best = decoding.n_best
        if postprocessing.match:
            self.backend.require_keras("give match scores (--match), which need TensorFlow")
        if postprocessing.rerank:
            self.backend.require_keras("re-rank its captions (--rerank), which needs TensorFlow")
            count = decoding.hypotheses
            if "beam_size" not in keywords:
                count = max(count, MIN_RERANKED)
            if count == 1 or keywords.get("method") == "greedy":
                raise ConfigError("rerank chooses among captions, but this search finds only one.")
            decoding = self.decoding(**keywords | {"n_best": count})
        return CaptionOptions(**dict(postprocessing), decoding=decoding, n_best=n_best)

    def decoding(self, **changes: Any) -> Decoding:
        """Return the decoding settings that are saved with the (first) model, after `changes`.

        Args:
            **changes: Fields of `Decoding`. `beam_size` implies a beam search, and `temperature`,
                `top_k` or `top_p` imply sampling. `n_best` widens a narrower beam, and turns a
                saved greedy search into a beam search. `names` is a list, or a file's path.

        Returns:
            A `Decoding`.
        """
        if isinstance(file := changes.get("names"), str | os.PathLike):
            changes["names"] = read_names(file)
        decoding = self.backend.decoding(changes)
        if decoding.method != "sample" and decoding.seed != self.backend.decoding({}).seed:
            self._warn_once(
                f"The seed has no effect: it needs method sample, not {decoding.method}."
            )
        return decoding

    def search(self, features: Sequence[np.ndarray], decoding: Decoding) -> list[list[Candidate]]:
        """Caption a batch of images from their features.

        Args:
            features: An array (B, H, W, C) for each member of the ensemble.
            decoding: The settings, from `Captioner.decoding`.

        Returns:
            A list of `Candidate` for each image.
        """
        return self.backend.require_keras("take features").search(features, decoding)

    def attention(
        self, image: ImageSource, *, features: np.ndarray | None = None, **options: Any
    ) -> "Attention":
        """Caption one image, and record where the model looked.

        Args:
            image: One image, in any form that `caption` takes.
            features: Its grid (H, W, C), for a model that was trained on imported features.
            **options: As for `candidates`. The maps and `tokens` ignore a `template`.

        Returns:
            An `Attention`, which a notebook displays as a figure.

        Example:
            >>> attention = captioner.attention("dog.jpg")  # doctest: +SKIP
            >>> attention.figures()["image"].savefig("dog.image.png")  # doctest: +SKIP
        """
        backend = self.backend.require_keras("give attention maps")
        return backend.attention(image, self.options(**options), features)

    def match(self, image: ImageSource, caption: str) -> float:
        """Score how well any caption fits an image, like `keras_caption.match`.

        Args:
            image: One image, in any form that `caption` takes.
            caption: One caption.

        Returns:
            A score from 0 to 1.
        """
        if not isinstance(caption, str):
            raise ConfigError("Give one caption, as a string. For several, use `kc.match`.")
        return self.backend.require_keras("give match scores").match(image, caption)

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
            split: "train", "val", "test" or "all". Unreadable images are left out with a warning.
            features: An HDF5 file, for a model that was trained on imported features.
            metrics: The names of the metrics, as for `evaluate --metrics`.
            **decoding: Fields of `Decoding`, which replace those saved with the model.

        Returns:
            The `Scores`.

        Example:
            >>> captioner.evaluate("flickr8k", beam_size=5)["CIDEr"]  # doctest: +SKIP
        """
        from keras_caption.inference.evaluation import evaluate_model

        settings = self.decoding(**decoding)
        options = CaptionOptions(decoding=settings, n_best=settings.n_best)
        if not isinstance(data, Dataset):
            announce(data := load_dataset(data, need_images=not features))
        result = evaluate_model(self.backend, data, split, options, _as_path(features), metrics)
        if failures := list(result.failures.values()):
            warn(f"{len(failures):,} images are not scored. {failures[0]}")
        return result.scores

    def write_sidecars(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        out: PathLike | None = None,
        extension: str | None = None,
        skip_existing: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> list[Path]:
        """Write `NAME.txt` for each image, as `caption --format sidecar` does.

        Args:
            paths: Image files, and folders to search for them.
            out: A parallel folder. By default each file lies beside its image.
            extension: The files' extension, by default "txt". "xmp" does as `--format xmp` does.
            skip_existing: Pass over the images that have a sidecar, without reading them.
            overwrite: Replace existing sidecars.
            **options: As for `caption`.

        Returns:
            The paths of the files that were written.

        Raises:
            CaptionError: If a sidecar is in the way, before anything is written. Or at the first
                image that cannot be read; the files written before it stay.
        """
        if skip_existing and overwrite:
            raise ConfigError("Give skip_existing or overwrite, not both.")
        sidecars = sidecar_format(extension)
        sidecars.check_options(options.get("match"), options.get("n_best"))
        images: dict[Path, Path] = {}
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            for image, relative in images_under(Path(path)).items():
                images.setdefault(image, relative)
        if not images:
            raise DataError(f"There are no images in {paths!s:.200}.")
        images = without_foreign(images)
        planned, refusals = sidecars.plan(images, _as_path(out), overwrite, skip_existing)
        if refusals:
            raise StorageError(refusals[0])
        results = self.stream(list(planned), **options) if planned else ()
        for image, found in zip(planned, map(_raise_if_error, results), strict=True):
            captions = [each.caption for each in found]
            sidecars.write(image, planned[image], captions, found[0].names, overwrite)
        return list(planned.values())


def _copy(model: Any) -> "CaptionModel":
    if getattr(model, "model_spec", None) is None:
        raise ConfigError(
            f"This {type(model).__name__} has no vocabulary or backbone. Give a model from "
            "Experiment(...).create_model(), or open a file with Captioner.load."
        )
    copy: CaptionModel = model.model_spec.copy_of(model)
    return copy


def _raise_if_error(found: list[Candidate] | ImageError) -> list[Candidate]:
    if isinstance(found, ImageError):
        raise found
    return found


def _as_path(path: PathLike | None) -> Path | None:
    return Path(path) if path else None
