"""Read the data sets that a recipe names."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from keras_caption.data import DataOptions, Dataset, Example
from keras_caption.data.file_names import IMAGE_ENDING, image_number, stem
from keras_caption.data.identity import are_among, fingerprints_of
from keras_caption.data.loading import Comparing, read_source
from keras_caption.data.options import limit_of, sample, subset
from keras_caption.data.readers import is_json
from keras_caption.data.summary import announce
from keras_caption.errors import ConfigError, DataError
from keras_caption.experiments.run_folder import Run
from keras_caption.progress import note
from keras_caption.recipes.recipe import IN_MEMORY, Data, Source
from keras_caption.text import tokenize
from keras_caption.text.markers import without_markers
from keras_caption.text_files import read_text

TEXT_SPLIT = "text"


class DataReader:
    """Reads a recipe's `data`, once for all the runs that share this reader.

    Args:
        precedent: The run whose images and split to keep.
    """

    def __init__(self, precedent: Run | None) -> None:
        self.precedent = precedent
        self._read: dict[tuple[str, bool], Dataset] = {}

    @cached_property
    def by_name(self) -> bool:
        return bool(self.precedent and self.precedent.selects_by_name)

    def read(self, data: Data, need_images: bool, given: Dataset | None) -> Dataset:
        """Return the `dataset_of` these arguments, with the precedent's split."""
        key = data.model_dump_json(exclude={"limit"}), need_images
        if key not in self._read:
            dataset = dataset_of(data, need_images, given, self.by_name)
            if self.precedent and dataset.split_by_content:
                dataset = self.precedent.with_saved_split(dataset)
            self._read[key] = dataset
        return self._read[key]


def dataset_of(
    data: Data, need_images: bool = True, given: Dataset | None = None, by_name: bool = False
) -> Dataset:
    """Return the data set that `data` names, or the one `given` in Python, before `data.limit`.

    Here and below, `by_name` chooses images as a run does for which `Run.selects_by_name` holds.
    """
    options = data.model_dump(include=set(DataOptions.model_fields), exclude_none=True)
    if given and (unused := [*options, *["images"] * bool(data.images)]):
        raise ConfigError(f"A Dataset is read already, so it takes no data.{unused[0]}.")
    if not given and data.source.startswith(IN_MEMORY):
        raise ConfigError(
            f"This recipe's data, '{data.source.removeprefix(IN_MEMORY)}', was a Dataset in "
            "memory. Give it to Experiment again."
        )
    if by_name and data.source != "demo":
        options.setdefault("markup", "keep")  # Its vocabulary has the markers as words.
    comparing: Comparing = "never" if by_name else "always" if need_images else "to split"
    is_scored = by_name or not isinstance(data, Source)
    dataset = given or read_source(
        data.source, data.images, options, need_images, comparing, is_scored
    )
    announce(dataset)
    return dataset


def captioned(dataset: Dataset, split: str) -> list[Example]:
    """Return the examples of a split that have captions, and refuse if there are none."""
    if not (examples := [example for example in dataset.split(split) if example.captions]):
        raise DataError(
            f"{dataset.name} has no captioned {split} images, and training needs some. "
            "`keras-caption inspect` shows its splits."
        )
    return examples


def training_examples(
    source: Source, main: Dataset, need_images: bool, by_name: bool = False
) -> list[Example]:
    """Return a further source's training split, less what `main` holds out.

    Text gets a split of its own, so that it never equals the same captions with their image.
    """
    if source.lines:
        examples = sample(_lines(source, by_name), limit_of(source.limit, "train"), by_name)
    else:
        dataset = dataset_of(source, need_images and not source.text_only, by_name=by_name)
        examples = captioned(subset(dataset, source.limit, by_name), "train")
    held_out = [example for example in main.examples if example.split != "train"]
    kept = (_without_namesakes if by_name else _without_copies)(examples, held_out)
    if len(kept) < len(examples):
        dropped = len(examples) - len(kept)
        note(f"{source.source}: leaving out {dropped:,} images that {main.name} holds out")
    if not kept:
        raise DataError(f"The source {source.source} leaves no captions to train on.")
    if source.is_text:
        return [dataclasses.replace(example, path=None, split=TEXT_SPLIT) for example in kept]
    return kept


def _lines(source: Source, by_name: bool) -> list[Example]:
    path = Path(source.source).expanduser()
    text = read_text(path, source.encoding)
    lines = {
        f"line {n}": line for n, line in enumerate(map(str.strip, text.split("\n")), 1) if line
    }
    captions = list(lines.values())
    if not by_name:
        named = sum(bool(re.search(IMAGE_ENDING, line, re.IGNORECASE)) for line in captions)
        if is_json(text, path) or {".csv", ".tsv"} & {*path.suffixes} or 2 * named > len(lines):
            raise DataError(
                f"{path} is a table or JSON, so its lines are not captions. If it names images, "
                "give text_only: true in place of lines: true. Otherwise save the captions alone "
                "in a .txt file."
            )
        captions, _ = without_markers(captions)
    pairs = zip(lines, captions, strict=True)
    return [Example(name, name, None, (caption,), "train") for name, caption in pairs]


def _without_copies(examples: Sequence[Example], held_out: Sequence[Example]) -> list[Example]:
    """Leave out what looks like a held-out image or, since text has no look, is named like one."""
    namesakes = defaultdict(list)
    for example in held_out:
        namesakes[_plain_name(example)].append(example)
    fingerprints = fingerprints_of([example.path for example in examples])
    theirs = fingerprints_of([example.path for example in held_out]) if any(fingerprints) else []
    return [
        example
        for example, is_copy in zip(examples, are_among(fingerprints, theirs), strict=True)
        if not is_copy and not any(_is_same(example, e) for e in namesakes[_plain_name(example)])
    ]


def _without_namesakes(examples: Sequence[Example], held_out: Sequence[Example]) -> list[Example]:
    by_stem = {Path(example.file_name).stem: example for example in held_out}
    return [e for e in examples if not _is_same(e, by_stem.get(Path(e.file_name).stem))]


def _plain_name(example: Example) -> str:
    return image_number(example.file_name) or stem(example.file_name)


def _is_same(example: Example, namesake: Example | None) -> bool:
    """Return True if namesakes share a caption or their file. Any data set can have a 1.jpg."""
    if namesake is None:
        return False
    ours, theirs = ({tuple(tokenize(c)) for c in each.captions} for each in (example, namesake))
    return bool(ours & theirs) or (example.path is not None and example.path == namesake.path)
