"""Fine-tuning: all that a run takes from its parent, the saved model that it starts from.

In the order of a run: the parent's settings become defaults, the data adjusts the schedule, the
vocabulary is extended, the weights are copied, and at the end the parent is scored for comparison.
"""

import math
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_caption.backbones import BackboneSpec
from keras_caption.backbones.registry import cut_before
from keras_caption.contract import CaptionModel
from keras_caption.data import Dataset
from keras_caption.errors import ConfigError, StorageError
from keras_caption.experiments.embedding_init import (
    EmbeddingInit,
    embedding_init_for,
    with_capitals,
    with_translations,
)
from keras_caption.experiments.run_folder import Run
from keras_caption.experiments.sources import captioned
from keras_caption.features import FeatureStore
from keras_caption.files import atomic_path
from keras_caption.inference.evaluation import Evaluation, evaluate_model
from keras_caption.inference.keras_backend import KerasBackend
from keras_caption.inference.model_file import (
    STARTER,
    STARTER_MODEL,
    load_model,
    model_path,
    parse_model_spec,
    read_model_spec,
)
from keras_caption.inference.model_spec import ModelSpec
from keras_caption.inference.options import CaptionOptions
from keras_caption.models import model_entry
from keras_caption.progress import note, silence, warn
from keras_caption.recipes.recipe import Features, Recipe, Text
from keras_caption.recipes.resolving import merged
from keras_caption.settings import validated
from keras_caption.text import Vocabulary, detect_mode, detokenize, tokenize
from keras_caption.training.batches import Corpus

# Options that hold no weights, and mean the same to trained ones.
FREE_TO_CHANGE = ("dropout",)
# Above this many examples per epoch, the model's default schedule suits fine-tuning too.
SMALL_DATA = 2000
# On fewer validation images, CIDEr varies more by chance than from one epoch to the next.
MIN_IMAGES_FOR_CIDER = 100
# Captions in another language share little more than names and numbers with a vocabulary.
MIN_KNOWN_SHARE = 0.25
MIN_SAME_LANGUAGE = 0.6
MIN_WRITTEN_SHARE = 0.1
SAMPLED_CAPTIONS = 5000


@dataclass
class Parent:
    """The saved model that a run starts from.

    Attributes:
        name: The recipe's `init_from`: "starter", or an absolute path.
        spec: Its description.
        path: Its file. None for a retired starter, of which the package keeps only the spec.
    """

    name: str
    spec: ModelSpec
    path: Path | None

    @classmethod
    def find(cls, given: str, resumed: Run | None = None) -> Self:
        """Find the model that `init_from` names. A `resumed` run has its own copy of it."""
        is_path = given != STARTER or model_path(given) != STARTER_MODEL
        name = str(Path(given).expanduser().absolute()) if is_path else given
        if resumed and (saved := resumed.recipe.init_from) and saved in (given, name):
            if resumed.parent_path.exists():
                return cls(saved, read_model_spec(resumed.parent_path), resumed.parent_path)
            if spec := _retired_starter(resumed):
                return cls(saved, spec, None)
        return cls(name, read_model_spec(path := model_path(given)), path)

    def settings(self) -> dict[str, Any]:
        """Return the recipe values that a run inherits, unless the user gives others."""
        spec = self.spec
        max_length = max(spec.max_length, Text().max_length)
        return feature_settings(spec) | {
            "model": spec.name,
            "architecture": spec.architecture,
            "text": {"as_written": spec.vocabulary.as_written, "max_length": max_length},
            # The length and the style follow from the new captions.
            "decoding": spec.decoding.model_dump(mode="json", exclude={"max_length", "style"}),
        }

    def check_recipe(self, recipe: Recipe, given: Collection[str]) -> None:
        """Refuse a new run that cannot fine-tune. `given` has the dotted keys that the user set."""
        if "data.source" not in given:
            raise ConfigError("Fine-tuning needs your images and captions. Name them with --data.")
        if (length := recipe.text.max_length) < self.spec.max_length:
            raise ConfigError(
                f"text.max_length is {length}, but the saved model takes {self.spec.max_length} "
                "tokens and cannot shrink. For shorter captions, set decoding.max_length."
            )

    def adjust_defaults(
        self, recipe: Recipe, dataset: Dataset, given: Collection[str], fixed: Collection[str]
    ) -> Recipe:
        """Return `recipe` with a schedule, a text form and a vocabulary that suit `dataset`.

        Args:
            recipe: The recipe, with the model's defaults.
            dataset: Its data.
            given: The dotted keys that the user set. They stay, and the rest is chosen to fit.
            fixed: Other keys that must stay.
        """
        train, val = captioned(dataset, "train"), captioned(dataset, "val")
        captions = _sampled_captions(dataset)
        mode = detect_mode(captions)

        is_written = recipe.text.as_written
        if "text.as_written" not in given:
            is_written |= _written_share(captions, mode) > MIN_WRITTEN_SHARE
        values: dict[str, Any] = {"text.as_written": is_written}
        # Further sources may be in the parent's language.
        known = _known_share(captions, mode, self.spec.vocabulary)
        if known < MIN_KNOWN_SHARE and not recipe.sources:
            values["text.vocabulary"] = "fresh"
        examples = len(train) * (1 + sum(source.weight for source in recipe.sources))
        if examples <= SMALL_DATA:
            is_fresh = (recipe.text.vocabulary or values.get("text.vocabulary")) == "fresh"
            values |= _schedule(recipe, examples, is_fresh)
            # SCST raises the loss, so only CIDEr can choose one of its epochs.
            if not (recipe.scst.epochs and any(key.startswith("scst.") for key in given)):
                values["scst.epochs"] = 0
                if len(val) < MIN_IMAGES_FOR_CIDER or is_written:  # CIDEr does not see the form.
                    values["select_by"] = "loss"
        chosen = {key: value for key, value in values.items() if key not in {*given, *fixed}}
        return validated(Recipe, merged(recipe.model_dump(mode="json"), chosen))

    def keeps_vocabulary(self, recipe: Recipe, child: Vocabulary) -> bool:
        """Return True if the parent's vocabulary is extended, which needs compatible tokens."""
        own = self.spec.vocabulary
        is_compatible = own.mode == child.mode and own.as_written <= child.as_written
        if recipe.text.vocabulary == "extend" and not is_compatible:
            raise ConfigError(
                "text.vocabulary is 'extend', but the saved model tokenizes captions differently: "
                f"it has text.mode={own.mode} and as_written={own.as_written}."
            )
        return is_compatible and recipe.text.vocabulary != "fresh"

    def token_mode(self, recipe: Recipe, detected: str) -> str:
        """Return the kind of tokens for new captions that alone would get `detected`."""
        # Characters can spell spaced words too, but not the other way round.
        inherits = detected == "words" and recipe.text.vocabulary != "fresh"
        return self.spec.vocabulary.mode if inherits else detected

    def style(self, recipe: Recipe, child: Vocabulary) -> str | None:
        """Return the parent's default style, if its vocabulary is kept."""
        return self.spec.decoding.style if self.keeps_vocabulary(recipe, child) else None

    @property
    def uses_names(self) -> bool:
        """True if the parent has learned to write recognized names."""
        return self.spec.familiar_names is not None

    def keeps_names(self, recipe: Recipe, dataset: Dataset, is_possible: bool) -> bool:
        """Return True if the new model goes on using names, which needs the parent's language."""
        if not self.uses_names:
            return False
        known = _known_share(_sampled_captions(dataset), "words", self.spec.vocabulary)
        keeps = is_possible and known >= MIN_SAME_LANGUAGE and recipe.text.vocabulary != "fresh"
        if not keeps:
            note("The new model will not use names: they need English and a frozen backbone")
        return keeps

    def backbone(self, features: Features) -> BackboneSpec | None:
        """Return the parent's backbone, unless `features` ask for another.

        It needs no network, and keeps its commit and preprocessing.
        """
        wanted = features.model_dump(include={"backbone", "grid", "pooled"})
        spec, inherited = self.spec.backbone, feature_settings(self.spec).get("features", {})
        if not (spec and spec.source and wanted.items() <= inherited.items()):
            return None
        whole = spec.model_copy(update={"cut": None})
        return cut_before(whole, blocks) if (blocks := features.trainable_blocks) else whole

    def vocabulary(
        self, recipe: Recipe, empty: Vocabulary, captions: Sequence[Sequence[str]], min_count: int
    ) -> Vocabulary:
        """Return the parent's words and those of `captions`, or else `empty` with the latter."""
        own = self.spec.vocabulary
        if not self.keeps_vocabulary(recipe, empty):
            note("The vocabulary is new, and the rest of the saved model is kept")
            return empty.extended(captions, min_count)
        vocabulary = (own.written() if empty.as_written else own).extended(captions, min_count)
        if recipe.cross_entropy.epochs:
            vocabulary = with_capitals(vocabulary, own)
        note(f"The vocabulary gains {len(vocabulary) - len(own):,} words")
        return vocabulary

    def check_compatible(self, child: ModelSpec) -> None:
        """Refuse a model that cannot take the parent's weights."""

        def essentials(spec: ModelSpec) -> dict[str, object]:
            # With the defaults of any options that are newer than the file, as loading has them.
            architecture = model_entry(spec.name).resolve(spec.architecture)
            options = {k: v for k, v in architecture.items() if k not in FREE_TO_CHANGE}
            backbone = spec.backbone
            if self.spec.trainable_blocks:
                options["features.trainable_blocks"] = spec.trainable_blocks
                options["cut"] = backbone and backbone.cut
            whole = backbone and backbone.model_copy(update={"cut": None})
            features = whole.fingerprint if whole else "imported features"
            return {"model": spec.name, "backbone": features, "shape": spec.grid_shape, **options}

        old, new = essentials(self.spec), essentials(child)
        for key in old:
            if old[key] != new.get(key):
                ours, theirs = self.spec.backbone, child.backbone
                if key == "backbone" and ours and theirs and ours.name != theirs.name:
                    old[key], new[key] = ours.name, theirs.name
                raise ConfigError(
                    f"Fine-tuning keeps the saved model's {key}: {old[key]}, not {new.get(key)}."
                )

    def copy_to(self, run: Run) -> None:
        """Keep a copy in the run's folder, so that resuming needs no other file."""
        if self.path and not run.parent_path.exists():
            with atomic_path(run.parent_path) as draft:
                shutil.copyfile(self.path, draft)

    def initialize(
        self,
        model: CaptionModel,
        recipe: Recipe,
        captions: Sequence[Sequence[str]],
        corpus: Corpus,
        store: FeatureStore,
    ) -> None:
        """Give `model` the parent's weights, and its new words a start from the parent's words."""
        child, parent = model.model_spec.vocabulary, self._model_for(model.model_spec)
        keeps_words = self.keeps_vocabulary(recipe, child)
        if keeps_words and not recipe.cross_entropy.epochs:
            # With no cross-entropy to place them, new words must stay out of the way.
            known = len(self.spec.vocabulary)
            init = EmbeddingInit.plain(known, len(child), known)
        else:
            init = embedding_init_for(self.spec, child, captions, keeps_words)
        if recipe.text.vocabulary == "fresh":
            note("Aligning the new words with the saved model's, image by image")
            backend = KerasBackend([parent], xla=recipe.runtime.xla)
            init = with_translations(init, backend, corpus, store)
        _copy_weights(parent, model, init)

    def evaluate(
        self,
        child: ModelSpec,
        recipe: Recipe,
        after: Evaluation,
        features: Path | FeatureStore | None,
    ) -> Evaluation | None:
        """Score the parent as `after` was scored: the same images, search and tokens."""
        if not self.path:
            note("The starter that this run began from is retired, so it is not scored")
            return None
        own, changes = self.spec.decoding, {}
        if child.decoding.style not in self.spec.vocabulary.styles:
            changes["style"] = own.style
        if child.vocabulary != self.spec.vocabulary:  # The parent may lack a word of the prefix.
            changes["prefix"] = own.prefix
        decoding = child.decoding.model_copy(update=changes)
        options = CaptionOptions(decoding=decoding, n_best=1)
        note(f"Scoring the starting model on the {after.split} split")
        with silence():  # `after` has warned of the split already.
            backend = KerasBackend([self._model_for(child)], xla=recipe.runtime.xla)
            scoring = recipe.scoring.metrics, after.scores.mode
            before = evaluate_model(
                backend, after.dataset, after.split, options, features, *scoring
            )
        start, end = before.scores.get("CIDEr"), after.scores.get("CIDEr")
        if start is not None and end is not None and end < start:
            warn(
                f"The starting model has the higher CIDEr on these {len(after.examples):,} images: "
                f"{start:.1f} against {end:.1f}. Compare the captions of both in the report."
            )
        return before

    def _model_for(self, child: ModelSpec) -> CaptionModel:
        """Load the parent on the child's backbone, with any blocks that the child trains."""
        if not self.path:
            raise StorageError(
                "This run began from a starter model that is no longer in the package, and needs "
                "its weights. Begin again from today's with --overwrite, or give the old file to "
                "--init-from, with a new --out. The changelog says where to get it."
            )
        source = Path(child.backbone.source or "") if child.backbone else Path()
        model = load_model(self.path, source if source.is_absolute() else None)
        changes: dict[str, Any] = {"backbone": child.backbone, "feature_shape": child.feature_shape}
        if child.trainable_blocks:  # Its features hold no image vector to recognize names by.
            changes["familiar_names"] = None
        spec = self.spec.model_copy(update=changes)
        if self.spec.trainable_blocks != child.trainable_blocks:
            return spec.with_blocks(model)
        model.model_spec = spec
        return model


def feature_settings(model_spec: ModelSpec) -> dict[str, Any]:
    """Return the recipe values that give a model the features that it was made for."""
    if not (spec := model_spec.backbone):
        return {}
    backbone = (spec.folder() or f"./{spec.short_name}") if spec.is_folder else spec.name
    features = {"backbone": backbone, "grid": spec.grid, "pooled": spec.pooled}
    return {"features": features | {"trainable_blocks": spec.trainable_blocks}}


def describe_plan(recipe: Recipe) -> str:
    """Return a line that says how the run will fine-tune."""
    stages = {"cross_entropy": recipe.cross_entropy, "scst": recipe.scst}
    parts = []
    for name, stage in stages.items():
        is_users = f"{name}_optimizer" in recipe.objects
        rate = "with your optimizer" if is_users else f"at rate {stage.learning_rate:g}"
        parts += [f"{stage.epochs} epoch(s) of {name} {rate}"] if stage.epochs else []
    parts += ["with capitals and punctuation"] if recipe.text.as_written else []
    return f"Fine-tuning: {', '.join(parts)}. Validation {recipe.select_by} picks the epoch."


def _retired_starter(run: Run) -> ModelSpec | None:
    """Return the spec of the starter that an earlier release's run began from, if it is retired.

    Those runs hold no copy of their parent, and need its vocabulary to rebuild their own.
    """
    recipe = run.recipe
    was_starter = recipe.init_from == STARTER and run.selects_by_name
    if not (was_starter or recipe.init_from == "starter-flickr8k"):
        return None
    name = "starter-coco6k" if recipe.features.pooled else "starter-flickr8k"
    path = STARTER_MODEL.with_name(f"{name}.json")
    return parse_model_spec(path.read_bytes(), path)


def _sampled_captions(dataset: Dataset) -> list[str]:
    captions = [caption for example in captioned(dataset, "train") for caption in example.captions]
    return captions[:: math.ceil(len(captions) / SAMPLED_CAPTIONS)]


def _known_share(captions: Sequence[str], mode: str, vocabulary: Vocabulary) -> float:
    """Return the share of the captions' words that `vocabulary` has, with any capitals."""
    known = vocabulary.by_folded_spelling()
    words = [word for caption in captions for word in tokenize(caption, mode)]
    return sum(word.casefold() in known for word in words) / max(len(words), 1)


def _written_share(captions: Sequence[str], mode: str) -> float:
    """Return the share of the captions that standard tokens cannot spell."""
    plain = (detokenize(tokenize(caption, mode), mode) for caption in captions)
    return sum(a.split() != b.split() for a, b in zip(plain, captions, strict=True)) / len(captions)


def _schedule(recipe: Recipe, examples: float, is_fresh: bool) -> dict[str, Any]:
    """Return a schedule for small data: four times the examples get twice the steps."""
    return {
        "cross_entropy.epochs": min(round(150 / math.sqrt(examples)), 30),
        "cross_entropy.batch_size": math.lcm(8, recipe.runtime.accumulation),
        "cross_entropy.learning_rate": recipe.cross_entropy.learning_rate / (1 if is_fresh else 2),
        "cross_entropy.patience": 0,
    }


def _copy_weights(parent: CaptionModel, child: CaptionModel, embedding_init: EmbeddingInit) -> None:
    """Copy every weight. What one has gained for longer captions stays fresh.

    `embedding_init` makes each weight that has a row or a column for every word.
    """
    weights = []
    sizes = parent.vocabulary_size, child.vocabulary_size
    for old, new in zip(parent.get_weights(), map(np.array, child.get_weights()), strict=True):
        shapes = list(zip(old.shape, new.shape, strict=True))
        if sizes in shapes and sum(a != b for a, b in shapes) <= (sizes[0] != sizes[1]):
            axis = shapes.index(sizes)
            rows = np.moveaxis(new, axis, 0)  # A view.
            rows[:] = embedding_init.rows(np.moveaxis(old, axis, 0), rows)
        else:
            new[tuple(map(slice, old.shape))] = old
        weights.append(new)
    child.set_weights(weights)
