"""The schema of a recipe, which holds all the settings of an experiment."""

from typing import Any, Literal, Self

import pydantic
from pydantic import Field, PositiveInt

from keras_caption.data import DataOptions
from keras_caption.data.options import Limit
from keras_caption.decoding.settings import Decoding
from keras_caption.metrics import METRICS
from keras_caption.settings import Precision, Settings, StyleName
from keras_caption.training.augmentation import Augmentation
from keras_caption.training.settings import CrossEntropyStage, Runtime, SelfCriticalStage

# How `data.source` begins for a `Dataset` that was given in Python. Its name follows.
IN_MEMORY = "<in memory> "

BLOCKS_RATE_SCALE = 0.1


class Data(DataOptions):
    """The data set, with the options of `load_dataset`.

    Attributes:
        source: "demo", "flickr8k", a folder or an annotation file.
        images: The folder of images, where they lie elsewhere.
        limit: Use only this many images of each split, or of those named: `{train: 1000}`.
        style: A name for the way its captions are written, which the model is told.
    """

    source: str = "demo"
    images: str | None = None
    limit: Limit = None
    style: StyleName | None = None


class Source(Data):
    """A further data set. Only its training split is used, by default in the style of `data`.

    Attributes:
        weight: Its examples in an epoch, for each training image of `data`. They take turns.
        scst_weight: The same during SCST. By default `weight`.
        text_only: Learn from the captions alone, with features that stand in for the images.
        lines: `source` is a text file with one caption a line, and so is text only.
    """

    source: str
    weight: float = Field(1.0, ge=0, le=1000)
    scst_weight: float | None = Field(None, ge=0, le=1000)
    text_only: bool = False
    lines: bool = False

    @property
    def is_text(self) -> bool:
        return self.text_only or self.lines

    @pydantic.model_validator(mode="after")
    def _all_are_used(self) -> Self:
        if isinstance(self.limit, dict) and self.limit.keys() != {"train"}:
            raise ValueError("only a source's training split is used, so only it can be limited.")
        if self.is_text and self.images:
            raise ValueError("a source of text alone takes no images.")
        options = self.model_dump(include=set(DataOptions.model_fields), exclude_none=True)
        if self.lines and (unused := options.keys() - {"encoding"}):
            raise ValueError(f"a file of lines takes no {', '.join(sorted(unused))}.")
        return self


class Features(Settings):
    """The settings of the image features.

    Attributes:
        backbone: A name, hub id or folder. By default, the model's own choice.
        grid: Cells a side.
        pooled: Append SigLIP's vector of the whole image to each cell.
        precision: Of the backbone, for the training and validation images. Test images always get
            float32, as new images do.
        file: An HDF5 file of features, in place of a backbone.
        trainable_blocks: How many of the backbone's last blocks train with the model.
        learning_rate_scale: Their learning rate, as a share of each stage's.
    """

    backbone: str | None = None
    grid: PositiveInt = 7
    pooled: bool = False
    precision: Precision = "float32"
    file: str | None = None
    trainable_blocks: int = Field(0, ge=0)
    learning_rate_scale: float = Field(BLOCKS_RATE_SCALE, gt=0, le=10)

    @pydantic.model_validator(mode="after")
    def _all_are_used(self) -> Self:
        if self.learning_rate_scale != BLOCKS_RATE_SCALE and not self.trainable_blocks:
            raise ValueError("learning_rate_scale has no effect without trainable_blocks.")
        return self


class Text(Settings):
    """The settings of tokenization and the vocabulary.

    Attributes:
        mode: "words", "characters" for unspaced scripts, or "auto".
        as_written: Keep capitals, punctuation and spacing. Scores still leave them out.
        vocabulary: "extend" that of `init_from`, or start a "fresh" one. By default it is extended,
            unless its tokens are cut another way.
        min_count: Rarer words are unknown. By default 5, or less for under 10,000 captions.
        max_length: Training captions are cut at this many tokens, with the end token.
        embeddings: A GloVe or word2vec text file, whose vectors the words start with.
        names: Teach the model to write the names that SigLIP 2 recognizes. By default it is on
            only when fine-tuning such a model on English.
    """

    mode: Literal["auto", "words", "characters"] = "auto"
    as_written: bool = False
    vocabulary: Literal["extend", "fresh"] | None = None
    min_count: PositiveInt | None = None
    max_length: int = Field(40, ge=2, le=512)
    embeddings: str | None = None
    names: bool | None = None


class Scoring(Settings):
    """The settings of the scoring that follows training.

    Attributes:
        metrics: METEOR needs Java, and SPICE more.
        test: Turn it off while tuning, so that the test split is seen once.
    """

    metrics: tuple[Literal[METRICS], ...] = Field(METRICS, min_length=1)  # type: ignore[valid-type]
    test: bool = True


class Recipe(Settings):
    """All the settings of one run, checked and frozen. The manual's training page lists them.

    Get one from `Experiment.recipe` or `Run.recipe`, which have the model's defaults filled in.

    Attributes:
        model: A name in the registry.
        architecture: Arguments of that model's class.
        init_from: A saved model to fine-tune. It fixes the model, architecture and backbone.
        seed: Of the weights, the data order and dropout.
        select_by: What picks the best epoch: validation "cider", or "loss" (the last epoch within
            5% of the lowest).
        refit: Then train a second model up to that epoch, on the held-out images too.
        sources: Further data sets to train on. `data` alone is validated and tested on.
        objects: What `Experiment` was given as Python objects, described. A recipe cannot make
            them, so it runs only where they are given again.

    Example:
        >>> from keras_caption import Experiment
        >>> recipe = Experiment("transformer", "demo").recipe
        >>> Experiment(recipe, seed=1).recipe == recipe.model_copy(update={"seed": 1})
        True
    """

    model: str
    architecture: dict[str, Any] = Field(default_factory=dict)
    init_from: str | None = None
    seed: int = Field(0, ge=0, lt=2**31)
    select_by: Literal["cider", "loss"] = "cider"
    refit: bool = False
    data: Data = Data()
    sources: tuple[Source, ...] = Field((), max_length=64)
    features: Features = Features()
    text: Text = Text()
    augmentation: Augmentation = Augmentation()
    cross_entropy: CrossEntropyStage = CrossEntropyStage()
    scst: SelfCriticalStage = SelfCriticalStage()
    decoding: Decoding = Decoding()
    scoring: Scoring = Scoring()
    runtime: Runtime = Runtime()
    objects: dict[str, str] = Field(default_factory=dict)

    @pydantic.model_validator(mode="after")
    def _can_run(self) -> Self:
        if not self.cross_entropy.epochs and not (self.init_from and self.scst.epochs):
            raise ValueError(
                "cross_entropy.epochs is 0. Only SCST from a saved model (init_from) can skip it."
            )
        if self.text.vocabulary == "extend" and not self.init_from:
            raise ValueError("text.vocabulary is 'extend', which needs a saved model (init_from).")
        if self.text.vocabulary == "fresh" and not self.cross_entropy.epochs:
            raise ValueError(
                "SCST alone cannot learn a fresh vocabulary. Set cross_entropy.epochs."
            )
        if self.text.embeddings and self.init_from:
            raise ValueError("text.embeddings starts a new model, but init_from brings its own.")
        if self.features.file and self.augmentation.mirror:
            raise ValueError("augmentation.mirror needs a backbone: a feature file has one view.")
        if self.features.trainable_blocks and any(source.is_text for source in self.sources):
            raise ValueError(
                "features.trainable_blocks needs images, so it cannot be used with a source of "
                "text alone (text_only or lines)."
            )
        return self
