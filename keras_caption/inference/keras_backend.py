"""Caption with Keras models: backbone, compiled search, match scores and attention maps."""

import functools
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import keras
import numpy as np

from keras_caption import hardware
from keras_caption.backbones import BackboneSpec, check_precision, load_backbone
from keras_caption.backbones.backbone import Backbone
from keras_caption.contract import CaptionModel
from keras_caption.data import Example
from keras_caption.decoding.compiled import (
    CompiledSearch,
    as_tensors,
    features_spec,
    graph_settings,
)
from keras_caption.decoding.ensemble import Ensemble
from keras_caption.decoding.naming import Named, Naming, unnamed
from keras_caption.decoding.rules import banned_words, constraints_for
from keras_caption.decoding.settings import MAX_BEAM_SIZE, Decoding, with_method
from keras_caption.errors import ConfigError, ImageError
from keras_caption.features import FeatureStore, ImportedFeatures
from keras_caption.features.extraction import extract_features
from keras_caption.images import LARGE_PIXELS, ImageSource, load_image
from keras_caption.inference.backend import Backend, Results
from keras_caption.inference.image_batches import map_batches, prepared_batches
from keras_caption.inference.matching import Matcher, image_vectors
from keras_caption.inference.model_file import load_model, model_path
from keras_caption.inference.model_spec import ModelSpec
from keras_caption.inference.options import Candidate, CaptionOptions, as_candidates
from keras_caption.inference.own_names import own_vectors
from keras_caption.names.name_list import own_name
from keras_caption.names.recognizer import Recognizer
from keras_caption.prefetch import mapped
from keras_caption.progress import warn
from keras_caption.settings import validated
from keras_caption.text import START, Vocabulary

if TYPE_CHECKING:
    from keras_caption.reports.attention import Attention

GRAPHS_KEPT = 8
EXAMPLE_BATCH_SIZE = 50
# One image's pixels (S, S, 3) for each backbone, by the backbone's fingerprint.
Pixels = dict[str, np.ndarray]


class KerasBackend(Backend):
    """One model, or an ensemble, with its backbones. They load on first use.

    Args:
        models: Models in float32, each with its `model_spec`.
        backbone_weights: A folder with a copy of the backbone.
        xla: Whether to compile the search with XLA.
        precision: The backbones' precision.
    """

    def __init__(
        self,
        models: Sequence[CaptionModel],
        backbone_weights: Path | None = None,
        xla: bool | Literal["auto"] = "auto",
        precision: str = "float32",
    ) -> None:
        hardware.prepare()
        _check_arguments(models, xla, precision)
        self.model_specs: list[ModelSpec] = [model.model_spec for model in models]
        self.vocabulary = self.model_specs[0].vocabulary
        self.styles, self.token_mode = self.vocabulary.styles, self.vocabulary.mode
        self.trained_on = frozenset().union(*(spec.trained_on for spec in self.model_specs))
        self.has_unrecorded_images = any(spec.has_unrecorded_images for spec in self.model_specs)
        self.backbone_weights, self.precision = backbone_weights, precision
        self.model = Ensemble([model.for_inference() for model in models])
        self.xla = hardware.uses_xla(xla, self.model)
        compile_search = functools.partial(
            CompiledSearch, self.model, xla=self.xla, vocabulary=self.vocabulary
        )
        self._compiled = functools.lru_cache(GRAPHS_KEPT)(compile_search)
        self.naming = functools.lru_cache(GRAPHS_KEPT)(self._naming)
        self.uses_names = all(spec.familiar_names is not None for spec in self.model_specs)

    @classmethod
    def load(
        cls,
        paths: Sequence[str],
        backbone_weights: Path | None,
        xla: bool | Literal["auto"],
        precision: str,
    ) -> Self:
        """Load model files or run folders."""
        hardware.prepare()
        models = [load_model(model_path(path), backbone_weights) for path in paths]
        return cls(models, backbone_weights, xla, precision)

    def require_keras(self, purpose: str) -> "KerasBackend":
        return self

    def decoding(self, changes: Mapping[str, Any]) -> Decoding:
        saved = self.model_specs[0].decoding.model_dump()
        n_best = changes.get("n_best", saved["n_best"])
        if isinstance(n_best, int | np.integer) and n_best > 1:
            saved["beam_size"] = min(max(saved["beam_size"], n_best), MAX_BEAM_SIZE)
            saved["method"] = "beam" if saved["method"] == "greedy" else saved["method"]
        if changes.get("names") or changes.get("no_names"):
            saved |= {"names": (), "no_names": False}
        decoding = validated(Decoding, saved | with_method(changes))
        if "min_length" in changes and decoding.min_length > self.model.max_length:
            raise ConfigError(
                f"min_length is {decoding.min_length}, but this model writes at most "
                f"{self.model.max_length} tokens."
            )
        if decoding.names and not self.uses_names:
            raise ConfigError(
                "This model was not trained to use names, so it takes none (--names). The starter "
                "was, and so is a model with text.names=true."
            )
        constraints_for(decoding, self.vocabulary, self.model.max_length)  # To refuse early.
        return decoding

    def caption(self, images: Iterable[Any], options: CaptionOptions) -> Results:
        compiling = self._compile_in_background(options.decoding)

        def caption_batch(pixels: list[Pixels]) -> list[list[Candidate]]:
            features, vectors = self._features(pixels, options.needs_matches)
            wait(compiling)
            return self._with_matches(self.search(features, options.decoding), vectors)

        return map_batches(caption_batch, self._batches(images, options.needs_matches))

    def caption_examples(
        self,
        examples: Sequence[Example],
        options: CaptionOptions,
        features: Path | FeatureStore | None,
    ) -> Results:
        # The text tower loads first, so that a failed download costs no extraction.
        matcher = self.matcher if options.rerank else None
        stores, failures = self._stores(examples, features)
        vectors, unmatched = matcher.vectors_of_examples(examples) if matcher else ({}, {})
        failures |= unmatched

        def read(first: int) -> list[Any]:
            return [
                ImageError(failures[example.id])
                if example.id in failures
                else (example, [store.read([example])[0] for store in stores])
                for example in examples[first : first + EXAMPLE_BATCH_SIZE]
            ]

        def caption_batch(batch: list[tuple[Example, list[np.ndarray]]]) -> list[list[Candidate]]:
            by_member = zip(*(rows for _, rows in batch), strict=True)
            found = self.search(list(map(np.stack, by_member)), options.decoding)
            images = np.array([vectors[example] for example, _ in batch]) if matcher else None
            return self._with_matches(found, images)

        return map_batches(caption_batch, mapped(read, range(0, len(examples), EXAMPLE_BATCH_SIZE)))

    def search(self, features: Sequence[np.ndarray], decoding: Decoding) -> list[list[Candidate]]:
        """Caption a batch from its features: an array (B, ...) for each member."""
        return self._candidates(self._search(features, decoding), decoding)

    def vocabulary_for(self, decoding: Decoding) -> Vocabulary:
        """Return the words of the ids that a search gives: the model's, and then any names."""
        return naming.vocabulary if (naming := self.naming(decoding)) else self.vocabulary

    def attention(
        self, image: ImageSource, options: CaptionOptions, grid: np.ndarray | None = None
    ) -> "Attention":
        """Caption one image, or its imported `grid`, with the maps of where the model looked."""
        from keras_caption.reports.attention import Attention  # It imports matplotlib.

        loaded = load_image(image)
        # A large file is read again as `caption` reads it, so that both find the same words.
        is_large = loaded.width * loaded.height > LARGE_PIXELS
        if grid is None:
            features, vectors = self._features_of(
                image if is_large else loaded, options.needs_matches
            )
        elif options.needs_matches or any(grid.shape != s.feature_shape for s in self.model_specs):
            shape = self.model_specs[0].feature_shape
            raise ConfigError(f"Give features of shape {shape}, and no match or rerank.")
        else:
            features, vectors = [grid[None]] * len(self.model_specs), None
        named = self._search(features, decoding := options.decoding)
        [found] = self._with_matches(self._candidates(named, decoding), vectors)
        selected = options.select(found)
        winner, candidates = (0, found.index(selected[0])), options.format(selected)
        tokens = self.vocabulary_for(decoding).tokens(named.tokens[winner])
        start = self.vocabulary.start_of(decoding.style)
        maps = self._attention_maps(features, [start, *named.written[winner][:-1]])
        used = named.places[winner][: len(tokens)]
        parts: dict[str, Any] = {
            "image": (0, 0, used),
            "encoder": (0,),
            "words": (0, 0, *np.ix_(used, used)),
        }
        maps = {kind: np.array(weights, "float32")[parts[kind]] for kind, weights in maps.items()}
        return Attention(candidates[0].caption, tokens, loaded, candidates=candidates, **maps)

    def has_attention(self) -> bool:
        """Return True if `attention` gives any map."""
        blank = [np.zeros((1, *spec.feature_shape)) for spec in self.model_specs]
        # Two tokens, because Keras warns of a softmax over one.
        return bool(self._attention_maps(blank, [START, START]))

    def match(self, image: ImageSource, caption: str) -> float:
        """Score how well `caption` fits `image`."""
        _, vectors = self._features_of(image, matching=True)
        [[scored]] = self._with_matches([[Candidate(caption, 0)]], vectors)
        return scored.match or 0

    @functools.cached_property
    def matcher(self) -> Matcher:
        """The match scorer. It reuses a member's features if they hold the image's vector."""
        loaded = [spec.backbone for spec in self.model_specs if spec.backbone]
        return Matcher(self.precision, loaded, self.backbone_weights)

    def backbone_specs(self) -> list[BackboneSpec]:
        """Return each member's backbone, or refuse if one has none."""
        if any(model_spec.backbone is None for model_spec in self.model_specs):
            raise ConfigError(
                "This model was trained on imported features, so it has no backbone to read "
                "images with. Score it with: evaluate --model FILE --features FILE."
            )
        return [model_spec.backbone for model_spec in self.model_specs if model_spec.backbone]

    @functools.cached_property
    def _backbones(self) -> dict[str, Backbone]:
        distinct = {spec.fingerprint: spec for spec in self.backbone_specs()}
        return {
            key: load_backbone(spec, self.precision, self.backbone_weights)
            for key, spec in distinct.items()
        }

    def _backbones_for(self, matching: bool) -> dict[str, Backbone]:
        if not matching or (key := self.matcher.spec.fingerprint) in self._backbones:
            return self._backbones
        return self._backbones | {key: self.matcher.backbone}

    def _batches(
        self, images: Iterable[Any], matching: bool
    ) -> Iterator[list[Pixels | ImageError]]:
        backbones = self._backbones_for(matching)
        return prepared_batches(
            images,
            lambda image: {key: backbone.prepare(image) for key, backbone in backbones.items()},
            max(backbone.spec.image_size for backbone in backbones.values()),
        )

    def _features(
        self, pixels: Sequence[Pixels], matching: bool
    ) -> tuple[list[np.ndarray], np.ndarray | None]:
        """Return each member's features and, if `matching`, the images' vectors."""
        features = {
            key: backbone.features(np.stack([image[key] for image in pixels]))
            for key, backbone in self._backbones_for(matching).items()
        }
        by_member = [features[spec.fingerprint] for spec in self.backbone_specs()]
        if not matching:
            return by_member, None
        return by_member, image_vectors(features[self.matcher.spec.fingerprint])

    def _features_of(
        self, image: ImageSource, matching: bool
    ) -> tuple[list[np.ndarray], np.ndarray | None]:
        [[pixels]] = self._batches([image], matching)
        if isinstance(pixels, ImageError):
            raise pixels
        return self._features([pixels], matching)

    def _stores(
        self, examples: Sequence[Example], features: Path | FeatureStore | None
    ) -> tuple[list[FeatureStore], dict[str, str]]:
        """Return a store for each member, and a message for each image that one of them lacks."""
        if features is None:
            extracted = [
                extract_features(examples, spec, self.precision, weights=self.backbone_weights)
                for spec in self.backbone_specs()
            ]
            failures = {key: why for _, failed in extracted for key, why in failed.items()}
            return [store for store, _ in extracted], failures
        if isinstance(features, Path):
            return self._import(examples, features), {}
        lacking = (example for example in examples if not features.has(example))
        failures = {example.id: f"{example.file_name} has no features." for example in lacking}
        return [features] * len(self.model_specs), failures

    def _import(self, examples: Sequence[Example], file: Path) -> list[FeatureStore]:
        if any(model_spec.trainable_blocks for model_spec in self.model_specs):
            raise ConfigError(
                "This model holds its backbone's last blocks (features.trainable_blocks), so it "
                "takes images and no feature file. Leave out --features."
            )
        stores: dict[int | None, ImportedFeatures] = {}
        for model in self.model.members:
            if model.padded_count not in stores:
                stores[model.padded_count] = ImportedFeatures(file, model.padded_count)
                stores[model.padded_count].require(examples)
            if model.feature_shape != (shape := stores[model.padded_count].shape):
                raise ConfigError(
                    f"The model takes features of shape {model.feature_shape}, but {file} "
                    f"holds {shape}."
                )
        return [stores[model.padded_count] for model in self.model.members]

    def _compile_in_background(self, decoding: Decoding) -> list[Future[Named]]:
        """Compile the search on a thread, if the backbones have yet to load."""
        # XLA would compile for a batch size that may never come.
        if "_backbones" in vars(self) or self.xla:
            return []
        self.naming(decoding)  # It may download, and Ctrl+C could not stop that on a thread.
        blank = [np.zeros((1, *spec.shape), "float16") for spec in self.backbone_specs()]
        return [ThreadPoolExecutor(1).submit(self._search, blank, decoding)]

    def _search(self, features: Sequence[np.ndarray], decoding: Decoding) -> Named:
        # Seeded by the image, so that its samples do not depend on its place in a list.
        is_sampled = decoding.method == "sample"
        seeds = [zlib.crc32(grid.tobytes()) >> 1 for grid in features[0]] if is_sampled else None
        naming = self.naming(decoding)
        compiled = self._compiled(graph_settings(decoding), prompted=bool(naming))
        find = functools.partial(compiled, list(features), seeds, decoding)
        named = naming.search(image_vectors(features[0]), find) if naming else unnamed(find())
        return Named(*map(np.asarray, named))

    def _naming(self, decoding: Decoding) -> Naming | None:
        if decoding.no_names or not self.uses_names:
            return None
        own, vectors = list(map(own_name, decoding.names)), None
        if own:
            spec = self.backbone_specs()[0]
            vectors = own_vectors(own, spec, self.precision, lambda: self.matcher)
        recognizer = Recognizer(own, vectors, banned_words(decoding, self.vocabulary))
        familiar = set(self.model_specs[0].familiar_names or ())
        return Naming(recognizer, familiar, self.vocabulary, decoding, self.model.max_length)

    def _candidates(self, named: Named, decoding: Decoding) -> list[list[Candidate]]:
        decode, naming = self.vocabulary_for(decoding).decode, self.naming(decoding)
        texts = naming.names if naming else []
        return [
            as_candidates(map(decode, ids), scores, names, texts)
            for ids, scores, names in zip(named.tokens, named.scores, named.names, strict=True)
        ]

    def _with_matches(
        self, found: list[list[Candidate]], vectors: np.ndarray | None
    ) -> list[list[Candidate]]:
        return found if vectors is None else self.matcher.score_candidates(vectors, found)

    def _attention_maps(self, features: list[np.ndarray], tokens: list[int]) -> dict[str, Any]:
        memory = self.model.encode(as_tensors(features, features_spec(self.model)))
        return self.model.attention(memory, keras.ops.array([[tokens]], "int32"))


def _check_arguments(models: Sequence[CaptionModel], xla: object, precision: str) -> None:
    if not models:
        raise ConfigError("The list of models is empty. For the starter model, give no list.")
    vocabularies = [model.model_spec.vocabulary for model in models]
    if any(vocabulary != vocabularies[0] for vocabulary in vocabularies):
        sizes = " and ".join(f"{len(vocabulary):,}" for vocabulary in vocabularies)
        raise ConfigError(
            f"An ensemble's models need the same vocabulary, but these differ ({sizes} words). "
            "Train them on the same data with the same text settings."
        )
    if not isinstance(xla, bool) and xla != "auto":
        raise ConfigError(f"xla must be True, False or 'auto', not {xla!r}.")
    if check_precision(precision) not in ("float32", *hardware.fast_precisions()):
        fast = " or ".join(hardware.fast_precisions()) or "float32"
        warn(
            f"{precision} may be many times slower than float32 here, since this hardware has no "
            f"units for it that TensorFlow uses. Choose {fast}."
        )
