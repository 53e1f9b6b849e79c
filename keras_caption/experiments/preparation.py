"""Prepare a run: resolve its recipe, read its data, extract its features and build its model."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import keras
import numpy as np

from keras_caption.backbones import BackboneSpec, resolve_backbone
from keras_caption.checksums import checksum
from keras_caption.contract import CaptionModel
from keras_caption.data import Dataset, Example
from keras_caption.data.dataset import annotations_checksum
from keras_caption.data.identity import fingerprints_of
from keras_caption.data.options import subset
from keras_caption.decoding.rules import constraints_for
from keras_caption.decoding.settings import Decoding
from keras_caption.errors import ConfigError, DataError
from keras_caption.experiments.familiar_names import familiar_names
from keras_caption.experiments.fine_tuning import Parent
from keras_caption.experiments.overrides import Overrides, spec_for_instance
from keras_caption.experiments.run_folder import BY_CONTENT, Run
from keras_caption.experiments.sources import DataReader, captioned, training_examples
from keras_caption.experiments.word_vectors import start_embeddings
from keras_caption.features import FeatureStore, ImportedFeatures
from keras_caption.features.extraction import extract_features
from keras_caption.features.imported import PADDED
from keras_caption.features.synthetic import SyntheticFeatures
from keras_caption.inference.matching import gives_image_vectors
from keras_caption.inference.model_spec import ModelSpec
from keras_caption.models import model_entry
from keras_caption.names.masking import masked_captions
from keras_caption.names.name_list import TOKENS
from keras_caption.progress import note, warn
from keras_caption.recipes.recipe import Recipe, Source
from keras_caption.recipes.resolving import Given, dotted_keys, merged, resolve_recipe
from keras_caption.settings import validated
from keras_caption.text import Vocabulary, detect_mode
from keras_caption.training.batches import Corpus, Part
from keras_caption.training.causality import check_causal
from keras_caption.training.devices import Devices
from keras_caption.training.stage import TrainingContext

DEFAULT_SEARCH_LENGTH = 20
# Warn if more than this share of the words is unknown, or of the captions is cut.
MAX_LOST_SHARE = 0.1
MIN_MASKED = 1000
# The name of `data`'s style, if only the further sources name theirs.
DEFAULT_STYLE = "default"

Tokens = list[str]
Tokenized = dict[Example, list[Tokens]]


class Preparation:
    """Everything that a run needs before its first step. `Experiment` and `compare` both use it.

    Each property is computed once, on first use, from those above it. No backbone runs before
    `features`, and no weights are loaded before `inherit_weights`.

    Args:
        given: The recipe values that the user gave.
        saved: Those of a run that is resumed. They take the place of today's defaults.
        resumed: That run.

    Attributes:
        parent: The saved model to fine-tune, if any.
        base_recipe: The recipe, before fine-tuning adjusts it to the data.
        overrides: The Python objects that replace parts of the recipe. Set them before any use.
        reader: Reads the data: by default with the images and split of `resumed`. Likewise.
        word_vector_coverage: How many words `text.embeddings` has, once a model is built.
    """

    def __init__(
        self, given: Given, saved: Mapping[str, Any] | None = None, resumed: Run | None = None
    ) -> None:
        if not saved or given.values.get("model") not in (None, saved["model"]):
            saved = {}
        self.parent, inherited = None, {}
        if init_from := given.values.get("init_from") or saved.get("init_from"):
            self.parent = Parent.find(str(init_from), resumed)
            inherited = self.parent.settings()
            given = given._replace(values=given.values | {"init_from": self.parent.name})
        self.base_recipe = resolve_recipe(given, merged(inherited, saved))
        self.overrides, self.reader = Overrides(), DataReader(resumed)
        self.word_vector_coverage: dict[str, int] | None = None
        self._given, self._saved, self._holds_out = given, saved, True
        self._resumed = resumed
        self._has_defaults = given.uses_defaults and not resumed
        if self.parent and not resumed:
            self.parent.check_recipe(self.base_recipe, dotted_keys(given.values))

    @cached_property
    def dataset(self) -> Dataset:
        """The recipe's `data`, within `data.limit`."""
        return subset(self._whole_dataset, self.base_recipe.data.limit, self.reader.by_name)

    @cached_property
    def recipe(self) -> Recipe:
        """Every setting. Fine-tuning reads the data to choose some of them."""
        recipe = self.base_recipe
        if self.parent and self._has_defaults and recipe.cross_entropy.epochs:
            fixed = {*self.overrides.fixed_keys, *dotted_keys(self._saved)}
            given = dotted_keys(self._given.values)
            recipe = self.parent.adjust_defaults(recipe, self.dataset, given, fixed)
        return recipe.model_copy(update={"objects": self.overrides.described()})

    @cached_property
    def training(self) -> list[tuple[Source, Tokenized]]:
        """The training examples with their tokenized captions: of `data`, then of each source."""
        main = Source(source=self.dataset.name), self._tokenized(self._training_examples)
        need_images = not self.recipe.features.file
        by_name = self.reader.by_name
        dataset = self.dataset if by_name else self._whole_dataset
        return [main] + [
            (source, self._tokenized(training_examples(source, dataset, need_images, by_name)))
            for source in self.recipe.sources
        ]

    @cached_property
    def validation(self) -> Tokenized:
        """The validation examples with their tokenized captions."""
        return self._tokenized(captioned(self.dataset, "val"))

    @cached_property
    def model_spec(self) -> ModelSpec:
        """The model that the recipe and the captions call for."""
        recipe, captions = self.recipe, self._training_captions()
        parent = self.parent and self.parent.spec
        backbone = None if self._imported else self._backbone()
        shape = backbone.shape if backbone else self._imported and self._imported.shape
        vocabulary, max_length = self._vocabulary(captions), self._max_length(captions)
        if uses_names := self._uses_names(backbone):
            vocabulary = vocabulary.extended([["a", *TOKENS]])
        model_spec = validated(
            ModelSpec,
            {
                "name": recipe.model,
                "architecture": recipe.architecture,
                "feature_shape": shape,
                "max_length": max_length,
                "vocabulary": vocabulary,
                "backbone": backbone,
                "decoding": self._decoding(captions, vocabulary, max_length),
                "trained_on": self._trained_on(),
                "has_unrecorded_images": bool(parent and parent.has_unrecorded_images),
                "padded_regions": bool(self._imported and self._imported.is_padded),
                # `add_familiar_names` completes them, once there are features.
                "familiar_names": (parent and parent.familiar_names) or () if uses_names else None,
            },
        )
        if self.parent:
            self.parent.check_compatible(model_spec)
        instance = self.overrides.model
        return spec_for_instance(instance, model_spec) if instance else model_spec

    @cached_property
    def features(self) -> tuple[FeatureStore, dict[str, str]]:
        """The training and validation features, and a message for each unreadable image."""
        store, failures = (self._imported, {}) if self._imported else self._extract()
        if failures:
            warn(f"{len(failures):,} images are left out. {next(iter(failures.values()))}")
        if texts := self._training_of(is_text=True):
            images = {
                e: each for e, each in self._training_of(is_text=False).items() if store.has(e)
            }
            note(f"Making synthetic features for {len(texts):,} texts")
            store = SyntheticFeatures(store, images, texts)
        return store, failures

    def corpus(self, split: str) -> Corpus:
        """Return the "train" or "val" examples that have features, with their captions as ids."""
        (store, _), vocabulary = self.features, self.model_spec.vocabulary
        sources = self.training if split == "train" else [(self.training[0][0], self.validation)]
        examples, tokens, parts = [], [], []
        for source, tokenized in sources:
            if not (usable := list(filter(store.has, tokenized))):
                raise DataError(f"No training image of {source.source} can be read.")
            examples += usable
            tokens += [tokenized[example] for example in usable]
            start = vocabulary.start_of(source.style or self._style)
            scst_weight = source.weight if source.scst_weight is None else source.scst_weight
            parts.append(Part(len(usable), start, source.weight, scst_weight))
        uses_names = split == "train" and self.model_spec.familiar_names is not None
        masked = [self._masked[example] for example in examples] if uses_names else ()
        return Corpus(examples, tokens, vocabulary, self.model_spec.max_length, parts, masked)

    def build_model(self, precision: str = "float32") -> CaptionModel:
        """Build the model from the recipe's seed, or take the user's instance."""
        recipe, model_spec = self.recipe, self.model_spec
        if model := self.overrides.model:
            model.model_spec = model_spec
        else:
            keras.utils.set_random_seed(recipe.seed)
            model = model_spec.build(precision)
        if model_spec.trainable_blocks:
            model.learning_rate_scale = recipe.features.learning_rate_scale
        check_causal(model)
        if file := recipe.text.embeddings:
            self.word_vector_coverage = start_embeddings(model, model_spec.vocabulary, Path(file))
        return model

    def context(self, model: CaptionModel, devices: Devices) -> TrainingContext:
        """Return all that training `model` needs."""
        return TrainingContext(
            model=model,
            corpus=self.corpus("train"),
            store=self.features[0],
            augmentation=self.recipe.augmentation,
            devices=devices,
            decoding=self.model_spec.decoding,
            seed=self.recipe.seed,
            optimizers=self.overrides.makers,
        )

    @property
    def teaches_names(self) -> bool:
        """True if the model is to use names, and no parent has taught it how."""
        return self.model_spec.familiar_names is not None and not self._inherits_names

    def add_familiar_names(self, model: CaptionModel) -> None:
        """Record in the model's spec the names that its training images show often."""
        if (inherited := model.model_spec.familiar_names) is not None:
            store, _ = self.features
            images = list(filter(store.has, self._training_of(is_text=False)))
            familiar = tuple(sorted({*inherited, *familiar_names(images, store)}))
            model.model_spec = model.model_spec.model_copy(update={"familiar_names": familiar})

    def inherit_weights(self, model: CaptionModel) -> None:
        """Give `model` the parent's weights, if there is a parent."""
        if self.parent:
            captions, (store, _) = self._training_captions(), self.features
            self.parent.initialize(model, self.recipe, captions, self.corpus("train"), store)

    def identity(self, with_features: bool = False) -> dict[str, Any]:
        """Return what a resumed run must find unchanged, wherever its files now lie."""
        identity = self.dataset.identity() | ({} if self.reader.by_name else BY_CONTENT)
        for number, (_, examples) in enumerate(self.training[1:]):
            identity[f"sources.{number} checksum"] = annotations_checksum(examples)
        if with_features:
            store, _ = self.features
            used = filter(store.has, [*self._training_of(is_text=False), *self.validation])
            sources = [store.source_of(example) for example in used]
            identity |= {"features": store.identity, "pictures checksum": checksum(sources)}
        return identity

    def without_holding_out(self) -> Self:
        """Return a preparation that also trains on the validation and test examples."""
        whole = copy.copy(self)
        whole._holds_out = False
        kept = {"_whole_dataset", "dataset", "recipe"}
        for name in vars(self).keys() & vars(Preparation).keys() - kept:
            delattr(whole, name)  # A cached property.
        return whole

    @cached_property
    def _whole_dataset(self) -> Dataset:
        recipe = self.base_recipe
        return self.reader.read(recipe.data, not recipe.features.file, self.overrides.dataset)

    def _trained_on(self) -> set[bytes]:
        own = fingerprints_of([example.path for example in self._training_of(is_text=False)])
        return {*filter(None, own), *(self.parent.spec.trained_on if self.parent else ())}

    @cached_property
    def _training_examples(self) -> list[Example]:
        examples = captioned(self.dataset, "train")
        if not self._holds_out:
            examples += captioned(self.dataset, "val")
            examples += [example for example in self.dataset.split("test") if example.captions]
        return examples

    @cached_property
    def _tokenizer(self) -> Vocabulary:
        """An empty vocabulary with the recipe's kind of tokens."""
        text = self.recipe.text
        mode: str = text.mode
        if mode == "auto":
            mode = detect_mode(c for example in self._training_examples for c in example.captions)
            mode = self.parent.token_mode(self.recipe, mode) if self.parent else mode
        return Vocabulary((), mode, as_written=text.as_written)

    @cached_property
    def _imported(self) -> ImportedFeatures | None:
        recipe = self.recipe
        if not recipe.features.file:
            return None
        imported = ImportedFeatures(recipe.features.file, self._pad_regions_to())
        test = self.dataset.split("test") if recipe.scoring.test else []
        imported.require([*self._training_of(is_text=False), *self.validation, *test])
        if recipe.augmentation.needs_grid and len(imported.shape) != 3:
            raise ConfigError("These features are regions: they cannot be cropped or rotated.")
        return imported

    def _pad_regions_to(self) -> int | Literal["largest"] | None:
        """Return `pad_to` for imported features. What is made or begun already keeps its form."""
        if self.overrides.model:
            return self.overrides.model.padded_count
        if self.parent:
            return self.parent.spec.feature_shape[0] if self.parent.spec.padded_regions else None
        if self._resumed and not self._resumed.read("inputs.json")["features"].startswith(PADDED):
            return None
        return "largest" if model_entry(self.recipe.model).model_class.masks_regions else None

    @property
    def _style(self) -> str | None:
        """The style of `data`, and of any source that names none."""
        recipe, parent = self.recipe, self.parent
        inherited = parent.style(recipe, self._tokenizer) if parent else None
        has_others = any(source.style for source in recipe.sources)
        return recipe.data.style or inherited or (DEFAULT_STYLE if has_others else None)

    def _tokenized(self, examples: Sequence[Example]) -> Tokenized:
        return {each: list(map(self._tokenizer.tokenize, each.captions)) for each in examples}

    def _training_of(self, is_text: bool) -> Tokenized:
        """Return all the training examples that are text alone, or all that have images."""
        chosen = (tokenized for source, tokenized in self.training if source.is_text == is_text)
        return {example: tokens for tokenized in chosen for example, tokens in tokenized.items()}

    def _training_captions(self) -> list[Tokens]:
        return [c for _, tokenized in self.training for each in tokenized.values() for c in each]

    def _backbone(self) -> BackboneSpec:
        features = self.recipe.features
        if self.parent and (inherited := self.parent.backbone(features)):
            return inherited
        return resolve_backbone(
            str(features.backbone), features.grid, features.pooled, features.trainable_blocks
        )

    @property
    def _inherits_names(self) -> bool:
        return bool(self.parent and self.parent.uses_names)

    def _uses_names(self, backbone: BackboneSpec | None) -> bool:
        recipe, parent = self.recipe, self.parent
        can = bool(backbone and gives_image_vectors(backbone)) and self._tokenizer.mode == "words"
        if (wanted := recipe.text.names) is None:
            wanted = bool(parent and parent.keeps_names(recipe, self.dataset, can))
        if wanted and not can:
            raise ConfigError(
                "text.names needs captions in words, and features.backbone=siglip2 with "
                "features.pooled=true and no trainable blocks."
            )
        if wanted and not (recipe.cross_entropy.epochs or self._inherits_names):
            raise ConfigError("text.names is learned in cross-entropy. Set cross_entropy.epochs.")
        if recipe.decoding.names and not wanted:
            raise ConfigError("decoding.names needs a model that uses names: text.names=true.")
        return wanted

    @cached_property
    def _masked(self) -> dict[Example, list[Tokens]]:
        """Each training example's further captions, which have a placeholder for a name."""
        tokenized = self._training_of(is_text=False) | self._training_of(is_text=True)
        masked = masked_captions(list(tokenized.values()))
        if (count := sum(map(len, masked))) < MIN_MASKED and self.teaches_names:
            warn(f"Only {count:,} captions name a thing in English, too few to learn text.names.")
        return dict(zip(tokenized, masked, strict=True))

    def _vocabulary(self, captions: Sequence[Tokens]) -> Vocabulary:
        recipe = self.recipe
        default = 5 if len(captions) >= 10_000 else 2 if len(captions) >= 1_000 else 1
        min_count = recipe.text.min_count or default
        if self.parent:
            vocabulary = self.parent.vocabulary(recipe, self._tokenizer, captions, min_count)
        else:
            vocabulary = self._tokenizer.extended(captions, min_count)
        if not vocabulary.words:
            raise DataError(f"No word is in the training captions {min_count} times or more.")
        held_out = (caption for each in self.validation.values() for caption in each)
        if (unknown := vocabulary.unknown_rate(held_out)) > MAX_LOST_SHARE:
            lower = " or a lower text.min_count" if min_count > 1 else ""
            warn(
                f"{unknown:.0%} of the validation words are unknown to the model. More captions"
                f"{lower} would help, or text.mode=characters for an unspaced script."
            )
        others = [source.style for source in recipe.sources if source.style]
        return vocabulary.with_styles([self._style, *others] if self._style else [])

    def _max_length(self, captions: Sequence[Tokens]) -> int:
        lengths = np.array([len(caption) + 1 for caption in captions])
        max_length = min(self.recipe.text.max_length, int(lengths.max()))
        max_length = max(max_length, self.parent.spec.max_length if self.parent else 2)
        if (cut := np.mean(lengths > max_length)) > MAX_LOST_SHARE:
            warn(f"{cut:.0%} of the captions are cut at {max_length} tokens. See text.max_length.")
        return max_length

    def _decoding(
        self, captions: Sequence[Tokens], vocabulary: Vocabulary, max_length: int
    ) -> Decoding:
        given = self.recipe.decoding
        typical = int(np.percentile([len(caption) + 1 for caption in captions], 95))
        length = min(given.max_length or max(DEFAULT_SEARCH_LENGTH, typical), max_length)
        values = given.model_dump() | {"max_length": length, "style": given.style or self._style}
        decoding = validated(Decoding, values, "decoding")
        constraints_for(decoding, vocabulary, max_length)  # To refuse now, not after an epoch.
        return decoding

    def _extract(self) -> tuple[FeatureStore, dict[str, str]]:
        backbone, precision = self.model_spec.backbone, self.recipe.features.precision
        assert backbone is not None
        train = list(self._training_of(is_text=False))
        if self.recipe.augmentation.mirror:
            extract_features(train, backbone, precision, mirrored=True)
        store, failures = extract_features([*train, *self.validation], backbone, precision)
        for split, examples in {"train": self.training[0][1], "val": self.validation}.items():
            if not any(map(store.has, examples)):
                raise DataError(
                    f"No {split} image can be read. {failures[next(iter(examples)).id]}"
                )
        return store, failures
