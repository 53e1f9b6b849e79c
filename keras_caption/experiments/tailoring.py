"""Defaults that suit the data of a fine-tuning run. They fill in only what the user left open."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from keras_caption.data import Dataset
from keras_caption.experiments.sources import captioned, dataset_of
from keras_caption.inference.model_file import model_path, read_model_spec
from keras_caption.progress import note, silence
from keras_caption.recipes.recipe import Recipe
from keras_caption.recipes.resolving import merged
from keras_caption.settings import validated
from keras_caption.text import Vocabulary, detect_mode, detokenize, tokenize

# Above this many examples an epoch, the model's default recipe suits fine-tuning too.
SMALL_DATA = 2000
# On fewer validation pictures, CIDEr differs more by chance than from one epoch to the next.
FEWEST_FOR_CIDER = 100
# Captions in another language share little more than names and numbers with a vocabulary.
LEAST_KNOWN_SHARE = 0.25
LEAST_WRITTEN_SHARE = 0.1
SAMPLED_CAPTIONS = 5000


def tailored(
    recipe: Recipe,
    given: Collection[str] | None,
    kept: Collection[str] = (),
    dataset: Dataset | None = None,
) -> Recipe:
    """`recipe` with a schedule, a form and a vocabulary for its data, if it fine-tunes.

    Args:
        recipe: With the model's defaults.
        given: Its `given_keys`. They stay, and the rest is chosen to suit them.
        kept: The keys that a started run has fixed. They stay too.
        dataset: Its data, if that was given in Python.
    """
    if given is None or not (recipe.init_from and recipe.cross_entropy.epochs):
        return recipe
    with silence():  # The run reads it again, and reports then.
        dataset = dataset_of(recipe.data, not recipe.features.file, dataset)
    train, val = captioned(dataset, "train"), captioned(dataset, "val")
    captions = [caption for example in train for caption in example.captions]
    captions = captions[:: math.ceil(len(captions) / SAMPLED_CAPTIONS)]
    mode = detect_mode(captions)

    values: dict[str, Any] = {}
    parent = read_model_spec(model_path(recipe.init_from, recipe.features.backbone))
    # Further sources may be in the saved model's language.
    if not recipe.sources and known_share(captions, mode, parent.vocabulary) < LEAST_KNOWN_SHARE:
        values["text.vocabulary"] = "fresh"
    is_written = written_share(captions, mode) > LEAST_WRITTEN_SHARE
    examples = len(train) * (1 + sum(source.weight for source in recipe.sources))
    if examples <= SMALL_DATA:
        is_fresh = (recipe.text.vocabulary or values.get("text.vocabulary")) == "fresh"
        values |= _schedule(recipe, examples, is_fresh)
        if "text.as_written" in given or recipe.text.as_written:
            is_written = recipe.text.as_written
        values["text.as_written"] = is_written
        # SCST raises the loss, so only CIDEr can choose one of its epochs.
        if not (recipe.scst.epochs and any(key.startswith("scst.") for key in given)):
            values["scst.epochs"] = 0
            if len(val) < FEWEST_FOR_CIDER or is_written:  # CIDEr does not see the form.
                values["select_by"] = "loss"
    elif is_written and not recipe.text.as_written and "text.as_written" not in given:
        note("The captions have capitals or punctuation. text.as_written=true would keep them.")
    chosen = {key: value for key, value in values.items() if key not in {*given, *kept}}
    return validated(Recipe, merged(recipe.model_dump(mode="json"), chosen))


def known_share(captions: Sequence[str], mode: str, vocabulary: Vocabulary) -> float:
    """The share of the captions' words that `vocabulary` has, with any capitals."""
    known = vocabulary.by_folded_spelling()
    words = [word for caption in captions for word in tokenize(caption, mode)]
    return sum(word.casefold() in known for word in words) / max(len(words), 1)


def written_share(captions: Sequence[str], mode: str) -> float:
    """The share of the captions that standard tokens cannot spell."""
    plain = (detokenize(tokenize(caption, mode), mode) for caption in captions)
    return sum(a.split() != b.split() for a, b in zip(plain, captions, strict=True)) / len(captions)


def _schedule(recipe: Recipe, examples: float, is_fresh: bool) -> dict[str, Any]:
    """Four times the data gets twice the steps. New words need a higher rate than a new style."""
    return {
        "cross_entropy.epochs": min(round(150 / math.sqrt(examples)), 30),
        "cross_entropy.batch_size": math.lcm(8, recipe.runtime.accumulation),
        "cross_entropy.learning_rate": recipe.cross_entropy.learning_rate / (1 if is_fresh else 2),
        "cross_entropy.patience": 0,
    }
