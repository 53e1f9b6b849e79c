"""Read the data sets that a recipe names."""

import dataclasses
from pathlib import Path

from keras_caption.data import DataOptions, Dataset, Example, load_dataset
from keras_caption.data.options import limit_of, subset
from keras_caption.data.summary import announce
from keras_caption.errors import ConfigError, DataError
from keras_caption.progress import note
from keras_caption.recipes.recipe import IN_MEMORY, Data, Source
from keras_caption.text import tokenize
from keras_caption.text_files import read_text

TEXT_SPLIT = "text"


def dataset_of(data: Data, need_images: bool = True, given: Dataset | None = None) -> Dataset:
    """Return the data set that `data` names, or the one `given` in Python, within `data.limit`."""
    options = data.model_dump(include=set(DataOptions.model_fields), exclude_none=True)
    if given and (unused := [*options, *["images"] * bool(data.images)]):
        raise ConfigError(f"A Dataset is read already, so it takes no data.{unused[0]}.")
    if not given and data.source.startswith(IN_MEMORY):
        raise ConfigError(
            f"This recipe's data, '{data.source.removeprefix(IN_MEMORY)}', was a Dataset in "
            "memory. Give it to Experiment again."
        )
    dataset = given or load_dataset(data.source, data.images, need_images=need_images, **options)
    announce(dataset)
    return subset(dataset, data.limit)


def captioned(dataset: Dataset, split: str) -> list[Example]:
    """Return the examples of a split that have captions, and refuse if there are none."""
    if not (examples := [example for example in dataset.split(split) if example.captions]):
        raise DataError(
            f"{dataset.name} has no captioned {split} images, and training needs some. "
            "`keras-caption inspect` shows its splits."
        )
    return examples


def training_examples(source: Source, main: Dataset, need_images: bool) -> list[Example]:
    """Return a further source's training split, less what `main` holds out.

    Text gets a split of its own, so that it never equals the same captions with their image.
    """
    if source.lines:
        examples = _lines(source)
    else:
        examples = captioned(dataset_of(source, need_images and not source.text_only), "train")
    held_out = {Path(e.file_name).stem: e for e in main.examples if e.split != "train"}
    kept = [e for e in examples if not _is_same(e, held_out.get(Path(e.file_name).stem))]
    if len(kept) < len(examples):
        dropped = len(examples) - len(kept)
        note(f"{source.source}: leaving out {dropped:,} images that {main.name} holds out")
    if not kept:
        raise DataError(f"The source {source.source} leaves no captions to train on.")
    if source.is_text:
        return [dataclasses.replace(example, path=None, split=TEXT_SPLIT) for example in kept]
    return kept


def _lines(source: Source) -> list[Example]:
    lines = read_text(Path(source.source).expanduser(), source.encoding).split("\n")
    numbered = [(f"line {n}", line) for n, line in enumerate(map(str.strip, lines), 1) if line]
    kept = numbered[: limit_of(source.limit, "train")]
    return [Example(name, name, None, (line,), "train") for name, line in kept]


def _is_same(example: Example, namesake: Example | None) -> bool:
    """Return a name alone does not make two examples one image: any data set can have a 1.jpg."""
    if namesake is None:
        return False
    ours, theirs = ({tuple(tokenize(c)) for c in each.captions} for each in (example, namesake))
    return bool(ours & theirs) or (example.path is not None and example.path == namesake.path)
