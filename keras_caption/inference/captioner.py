"""Captioning pictures with saved models.

What needs TensorFlow is imported on use, since `exported.py` shares this class and runs without it.
"""

import functools
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np
from PIL import Image

from keras_caption.backbones import BackboneSpec, load_backbone
from keras_caption.decoding.settings import WIDEST_BEAM, Decoding, with_method
from keras_caption.decoding.steering import steering_for
from keras_caption.errors import ConfigError, ImageError, needing_tensorflow
from keras_caption.images import LARGE_PIXELS, ImageSource, load_image
from keras_caption.inference.candidates import Candidate, Finishing, matched, ranked
from keras_caption.inference.forms import PLACEHOLDER, Form
from keras_caption.inference.matching import Matcher
from keras_caption.inference.model_file import ModelSpec, load_model, model_path, starter_for
from keras_caption.inference.pictures import is_one_image, prepared_batches
from keras_caption.progress import warn
from keras_caption.settings import validated
from keras_caption.text import START

if TYPE_CHECKING:
    from keras_caption.backbones.backbone import Backbone
    from keras_caption.contract import CaptionModel
    from keras_caption.decoding.search import SearchResult

PathLike = str | os.PathLike[str]
Precision = Literal["float32", "bfloat16"]
GRAPHS_KEPT = 8
FEWEST_RERANKED = 5


@dataclass(frozen=True)
class Attention:
    """Where a model looked as it wrote a caption of T words. A map that it lacks is None.

    Attributes:
        caption: The winning caption.
        tokens: Its T words.
        picture: The image, upright and in RGB.
        image: (T, H, W), the last decoder layer's mean over heads as it chose each word.
        encoder: (H, W, H, W), the top encoder layer's mean over heads, from each cell.
        words: (T, T), a merge model's mean over channels. Row t weighs the start token and the t
            words before word t.
        candidates: The `n_best` captions with their scores.
    """

    caption: str
    tokens: list[str]
    picture: Image.Image
    image: np.ndarray | None = None
    encoder: np.ndarray | None = None
    words: np.ndarray | None = None
    candidates: Sequence[Candidate] = ()


class Captioner:
    """What `keras_caption.Captioner` does, but for drawing attention maps."""

    def __init__(
        self,
        members: Sequence[tuple[ModelSpec, "CaptionModel"]],
        backbone_weights: PathLike | None = None,
        xla: bool | Literal["auto"] = "auto",
        precision: Precision = "float32",
    ) -> None:
        from keras_caption import hardware
        from keras_caption.decoding.compiled import CompiledSearch
        from keras_caption.decoding.ensemble import Ensemble

        hardware.prepare()
        if not members:
            raise ConfigError("The list of models is empty. For the starter model, give no list.")
        if not isinstance(xla, bool) and xla != "auto":
            raise ConfigError(f"xla must be True, False or 'auto', not {xla!r}.")
        if precision not in ("float32", "bfloat16"):
            raise ConfigError(f"precision must be 'float32' or 'bfloat16', not {precision!r}.")
        if precision == "bfloat16" and not (hardware.gpus() or hardware.cpu_is_fast_in_bfloat16()):
            warn(
                "bfloat16 may be many times slower than float32 on this CPU. It needs Intel's AMX "
                "or AMD's AVX-512 BF16, with TensorFlow's oneDNN kernels on."
            )
        self.precision = precision
        self.model_specs = [model_spec for model_spec, _ in members]
        self.vocabulary = self.model_specs[0].vocabulary
        if any(model_spec.vocabulary != self.vocabulary for model_spec in self.model_specs):
            sizes = " and ".join(f"{len(spec.vocabulary):,}" for spec in self.model_specs)
            raise ConfigError(
                f"An ensemble's models need the same vocabulary, but these differ ({sizes} "
                "words). Train them on the same data with the same text settings."
            )
        self.model = Ensemble([model.for_inference() for _, model in members])
        self.backbone_weights = Path(backbone_weights) if backbone_weights else None
        self.xla = hardware.uses_xla(xla, self.model)
        compile_search = functools.partial(
            CompiledSearch, self.model, xla=self.xla, vocabulary=self.vocabulary
        )
        self._compiled = functools.lru_cache(GRAPHS_KEPT)(compile_search)
        self._warn_once = functools.cache(warn)

    @classmethod
    def load(
        cls,
        path: PathLike | Sequence[PathLike] | None = None,
        *,
        backbone_weights: PathLike | None = None,
        xla: bool | Literal["auto"] = "auto",
        precision: Precision = "float32",
    ) -> Self:
        """Load saved models. `keras_caption.Captioner.load` describes the arguments."""
        with needing_tensorflow():
            from keras_caption import hardware

        hardware.prepare()
        weights = Path(backbone_weights) if backbone_weights else None
        path = starter_for(weights) if path is None else path
        paths = [path] if isinstance(path, str | os.PathLike) else path
        members = [
            load_model(model_path(os.fspath(one), weights), backbone_weights=weights)
            for one in paths
        ]
        return cls(members, backbone_weights, xla, precision)

    @property
    def styles(self) -> tuple[str, ...]:
        """What the setting `style` can be. Empty for a model that was trained with none."""
        return self.vocabulary.styles

    @overload
    def caption(self, images: list[Any] | tuple[Any, ...], **decoding: Any) -> list[str]: ...
    @overload
    def caption(self, images: ImageSource, **decoding: Any) -> str: ...
    def caption(self, images: Any, **decoding: Any) -> list[str] | str:
        """A caption for each image in a list, or one caption for a single image.

        Args:
            images: Paths, files' bytes, PIL images, or arrays (H, W, 3) of uint8 or of floats
                from 0 to 1. An array (B, H, W, 3) counts as a list.
            **decoding: Fields of `Decoding`, in place of those saved with the model. Also
                `template`, a text in which `{caption}` stands for the caption; `sentence=True`
                for a capital and a full stop; and `rerank=True` to prefer, of several captions,
                the one that matches the image best.

        Raises:
            CaptionError: An image cannot be read, or the settings contradict each other.
        """
        if decoding.get("match"):
            raise ConfigError("`caption` gives only text. For match scores use `candidates`.")
        if is_one_image(images):
            return self.caption([images], **decoding)[0]
        return [best.caption for best, *_ in self.candidates(images, **decoding)]

    def candidates(self, images: Iterable[ImageSource], **decoding: Any) -> list[list[Candidate]]:
        """For each image, its `n_best` captions with their scores. The arguments are `caption`'s.

        With `match=True`, each also says how well it fits its image.

        Example:
            >>> [[best, second]] = captioner.candidates(["dog.jpg"], n_best=2)  # doctest: +SKIP
        """
        results = []
        for found in self.stream([images] if is_one_image(images) else images, **decoding):
            if isinstance(found, ImageError):
                raise found
            results.append(found)
        return results

    def stream(
        self, images: Iterable[Any], **decoding: Any
    ) -> Iterator[list[Candidate] | ImageError]:
        """Like `candidates`, but lazy. A bad image gives its error, and the rest go on."""
        settings, finishing = self._settle(**decoding)
        caption_batch = self._batch_captioner(settings, finishing.needs_matches)
        for batch in self._prepared_batches(images, finishing.needs_matches):
            readable = [views for views in batch if not isinstance(views, ImageError)]
            found = map(finishing.apply, caption_batch(readable) if readable else [])
            yield from (item if isinstance(item, ImageError) else next(found) for item in batch)

    def attention(self, image: ImageSource, **decoding: Any) -> Attention:
        """The winning caption of one image, with the maps of where the model looked."""
        settings, finishing = self._settle(**decoding)
        picture, matching = load_image(image), finishing.needs_matches
        # A large file is read again as `caption` reads it, so that both find the same words.
        is_large = picture.width * picture.height > LARGE_PIXELS
        [[views]] = self._prepared_batches([image if is_large else picture], matching)
        if isinstance(views, ImageError):
            raise views
        features, vectors = self._features([views], matching)
        (ids,), (scores,) = self._search(features, settings)  # (n_best, T), (n_best,)
        [found] = self._matched([self._candidates(ids, scores)], vectors)
        winner = ids[found.index(finishing.chosen(found)[0])]
        candidates, tokens = finishing.apply(found), self.vocabulary.tokens(winner)
        said = slice(len(tokens))
        cuts: dict[str, Any] = {"image": (0, 0, said), "encoder": 0, "words": (0, 0, said, said)}
        maps = self._attention_maps(
            features, [self.vocabulary.start_of(settings.style), *winner[:-1]]
        )
        cut = {kind: np.array(weights, "float32")[cuts[kind]] for kind, weights in maps.items()}
        return Attention(candidates[0].caption, tokens, picture, candidates=candidates, **cut)

    def match(self, image: ImageSource, caption: str) -> float:
        """Like `keras_caption.match`, with the towers that this captioner has loaded."""
        if not isinstance(caption, str):
            raise ConfigError("Give one caption, as a string. For several, use `kc.match`.")
        [[views]] = self._prepared_batches([image], matching=True)
        if isinstance(views, ImageError):
            raise views
        _, vectors = self._features([views], matching=True)
        [[scored]] = self._matched([[Candidate(caption, 0)]], vectors)
        return scored.match or 0

    def has_attention(self) -> bool:
        """Whether `attention` gives any map."""
        blank = [np.zeros((1, *spec.feature_shape)) for spec in self.model_specs]
        # Two tokens, because Keras warns of a softmax over one.
        return bool(self._attention_maps(blank, [START, START]))

    def decoding(self, **changes: Any) -> Decoding:
        """The settings saved with the (first) model, after `changes`.

        `beam_size` implies a beam, and `temperature`, `top_k` or `top_p` sampling. `n_best`
        widens a narrower beam, and turns a saved greedy search into one.
        """
        saved = self.model_specs[0].decoding.model_dump()
        n_best = changes.get("n_best", saved["n_best"])
        if isinstance(n_best, int | np.integer) and n_best > 1:
            saved["beam_size"] = min(max(saved["beam_size"], n_best), WIDEST_BEAM)
            saved["method"] = "beam" if saved["method"] == "greedy" else saved["method"]
        settings = validated(Decoding, saved | with_method(changes))
        if "min_length" in changes and settings.min_length > self.model.max_length:
            raise ConfigError(
                f"min_length is {settings.min_length}, but this model says at most "
                f"{self.model.max_length} tokens."
            )
        steering_for(settings, self.vocabulary, self.model.max_length)  # It refuses early.
        if settings.seed != saved["seed"] and settings.method != "sample":
            self._warn_once(
                f"The seed has no effect: it needs method sample, not {settings.method}."
            )
        return settings

    def decoding_to_rerank(self, **changes: Any) -> Decoding:
        """Like `decoding`, with `n_best` raised to the number of captions to choose among."""
        settings = self.decoding(**changes)
        count = settings.hypotheses
        if "beam_size" not in changes:
            count = max(count, FEWEST_RERANKED)
        if count == 1 or changes.get("method") == "greedy":
            raise ConfigError("rerank chooses among captions, but this search finds only one.")
        return self.decoding(**changes | {"n_best": count})

    @functools.cached_property
    def matcher(self) -> Matcher:
        """What gives match scores. It reuses a member's features if they hold what it needs."""
        at_hand = [spec.backbone for spec in self.model_specs if spec.backbone]
        return Matcher(self.precision, at_hand, self.backbone_weights)

    def search(self, features: Sequence[np.ndarray], decoding: Decoding) -> list[list[Candidate]]:
        """Caption a batch from its features: an array (B, ...) for each member of the ensemble."""
        return list(map(self._candidates, *self._search(features, decoding)))

    def _settle(
        self,
        match: bool = False,
        rerank: bool = False,
        template: str = PLACEHOLDER,
        sentence: bool = False,
        **changes: Any,
    ) -> tuple[Decoding, Finishing]:
        """Sort a caller's keywords into those of the search and those of what follows it."""
        for name, value in (("match", match), ("rerank", rerank)):
            if not isinstance(value, bool):
                raise ConfigError(f"{name} must be True or False, not {value!r:.80}.")
        asked = self.decoding(**changes)
        finishing = Finishing(asked.n_best, match, rerank, Form(template, sentence))
        return self.decoding_to_rerank(**changes) if rerank else asked, finishing

    def _batch_captioner(
        self, decoding: Decoding, matching: bool
    ) -> Callable[[list[Any]], list[list[Candidate]]]:
        """A function from prepared pictures to their candidates."""
        warming = self._warm_up_search(decoding)

        def caption_batch(prepared: list[Any]) -> list[list[Candidate]]:
            features, vectors = self._features(prepared, matching)
            wait(warming)
            return self._matched(self.search(features, decoding), vectors)

        return caption_batch

    def _matched(
        self, found: list[list[Candidate]], vectors: np.ndarray | None
    ) -> list[list[Candidate]]:
        return found if vectors is None else matched(self.matcher, vectors, found)

    def _search(self, features: Sequence[np.ndarray], decoding: Decoding) -> "SearchResult":
        from keras_caption.decoding.compiled import graph_settings

        # Seeded by the picture, so that its samples do not depend on its place in a list.
        is_sampled = decoding.method == "sample"
        seeds = [zlib.crc32(grid.tobytes()) >> 1 for grid in features[0]] if is_sampled else None
        return self._compiled(graph_settings(decoding))(list(features), seeds, decoding)

    def _candidates(self, ids: np.ndarray, scores: np.ndarray) -> list[Candidate]:
        return ranked(map(self.vocabulary.decode, ids), scores)

    def _attention_maps(self, features: list[np.ndarray], tokens: list[int]) -> dict[str, Any]:
        import keras

        from keras_caption.decoding.compiled import as_tensors, features_spec

        memory = self.model.encode(as_tensors(features, features_spec(self.model)))
        return self.model.attention(memory, keras.ops.array([[tokens]], "int32"))

    def backbone_specs(self) -> list[BackboneSpec]:
        """Each member's backbone. Refuses if one has none."""
        if any(model_spec.backbone is None for model_spec in self.model_specs):
            raise ConfigError(
                "This model was trained on imported features, so it has no backbone to read "
                "pictures with. Score it with: evaluate --model FILE --features FILE."
            )
        return [model_spec.backbone for model_spec in self.model_specs if model_spec.backbone]

    @functools.cached_property
    def _backbones(self) -> dict[str, "Backbone"]:
        distinct = {spec.fingerprint: spec for spec in self.backbone_specs()}
        return {
            key: load_backbone(spec, self.precision, self.backbone_weights)
            for key, spec in distinct.items()
        }

    def _backbones_for(self, matching: bool) -> dict[str, "Backbone"]:
        if not matching or (key := self.matcher.spec.fingerprint) in self._backbones:
            return self._backbones
        return self._backbones | {key: self.matcher.backbone}

    def _warm_up_search(self, decoding: Decoding) -> list[Future["SearchResult"]]:
        """If the backbones have yet to load, compile the search on a thread in the meantime."""
        # XLA would compile for a batch size that may never come.
        if "_backbones" in vars(self) or self.xla:
            return []
        blank = [np.zeros((1, *spec.shape), "float16") for spec in self.backbone_specs()]
        return [ThreadPoolExecutor(1).submit(self._search, blank, decoding)]

    def _prepared_batches(
        self, images: Iterable[ImageSource], matching: bool
    ) -> Iterator[list[Any]]:
        """Each backbone's view (S, S, 3) of each image, or the error that reading it gave."""
        backbones = self._backbones_for(matching)
        return prepared_batches(
            images,
            lambda picture: {key: each.prepare(picture) for key, each in backbones.items()},
            max(backbone.spec.image_size for backbone in backbones.values()),
        )

    def _features(
        self, prepared: Sequence[dict[str, np.ndarray]], matching: bool
    ) -> tuple[list[np.ndarray], np.ndarray | None]:
        """Each member's features and, if `matching`, the matcher's vectors of the pictures."""
        features = {
            key: backbone.features(np.stack([views[key] for views in prepared]))
            for key, backbone in self._backbones_for(matching).items()
        }
        of_members = [features[spec.fingerprint] for spec in self.backbone_specs()]
        if not matching:
            return of_members, None
        return of_members, self.matcher.picture_vectors(features[self.matcher.spec.fingerprint])
