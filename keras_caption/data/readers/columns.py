"""Find the columns of a table, or keys of JSON records, with the image, captions and split."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from keras_caption.data.annotations import Annotations, Entry, Place
from keras_caption.data.file_names import base_name, clean_name, is_url, names_image, without_number
from keras_caption.data.options import DataOptions
from keras_caption.data.plausibility import NEVER_CAPTIONS, non_caption_kind
from keras_caption.data.splits import SPLIT_SPELLINGS, stated_split
from keras_caption.errors import DataError, suggestion
from keras_caption.folders import is_image_name
from keras_caption.text.markers import is_document

Row = Mapping[str, Any]
SAMPLE_ROWS = 200
# Each pattern matches a whole `plain` name. Earlier patterns win over later ones.
IMAGE_NAMES = (
    r"filename",
    r"(image|img|photo|picture)s?(file|name|filename|path|filepath)?|file|filepath|path",
    r"(image|img|photo|picture)id",
    r"id|name",
    r"(image)?key|uu?id",
)
_CAPTION_NAMES = (
    r"(caption|text|prompt|sentence)s?|raw",
    r"(comment|description|reference)s?|alttext",
    r".*(caption|text|description)(?!s?(id|ids|number|no|index|length|count)$).*",
)
_NUMBER_NAMES = r"(comment|caption)(number|no|id|index)"
# Two words, or a script without spaces; then any letter.
_TEXT_PATTERNS = (r"[^\W\d_]\s+[^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff]", r"[^\W\d_]")
_TEXT_KEYS = ("raw", "caption", "text", "captions", "generated_text", "description")
_STRING = re.compile(r""" "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+' """, re.VERBOSE)
_LIST_OF_STRINGS = re.compile(rf"\s*+\[\s*+(?:(?:{_STRING.pattern})[\s,]*+)*+\]\s*", re.VERBOSE)


def plain(name: str) -> str:
    """Return a column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def names_a_column(cell: str) -> bool:
    """Return True if a cell reads like a heading that we know."""
    known = (*IMAGE_NAMES, *_CAPTION_NAMES[:2], "split")
    return any(re.fullmatch(pattern, _family(cell)) for pattern in known)


@dataclass(frozen=True)
class Columns:
    """The names of the columns that matter.

    Attributes:
        number: The column that counts an image's captions.
        alias: A column of image ids, beside the one that names the image.
        by_file_name: Whether images go by file name. If so, a row with any other name is a
            footer, a stray line or a slip, and is left out.
        numbered_ids: Whether images go by ids that end in a caption's number, as `scan#0` does.
        by_content: Whether the captions were found by what they hold, with no heading to go by.
    """

    image: str
    captions: tuple[str, ...]
    split: str | None
    number: str | None
    alias: str | None
    by_file_name: bool
    numbered_ids: bool
    by_content: bool

    def explain_choice(self, names: Sequence[str], path: Path, annotations: Annotations) -> None:
        """Say where the captions come from, if that was a guess between columns."""
        if self.by_content and len(names) > 2:
            annotations.note(
                f"No heading of {path.name} names the captions, so they are taken from "
                f"{', '.join(self.captions)}. Choose others with --caption-columns."
            )

    def add_row(self, row: Row, place: Place, annotations: Annotations) -> Entry | None:
        """Add a row to `annotations`, and return its image's entry if it names one."""
        name, number = without_number(name_in(row.get(self.image)), self.numbered_ids)
        if not name or (self.by_file_name and not is_image_name(name) and not is_url(name)):
            fault = f"{name[:80]!r} is not an image's name" if name else "no image is named"
            annotations.report("orphan caption", place, f"{fault}; left out.")
            return None
        if isinstance(views := row.get(self.image), list) and len(views) > 1:
            annotations.note("Where a record names several images, its captions go to the first.")
        split = stated_split(row.get(self.split)) if self.split else None
        entry = annotations.add_image(name, place, split)
        entry.alias = entry.alias or clean_name(row.get(self.alias or ""))
        if annotations.rejects(row):
            return entry
        cells = (row.get(column) for column in self.captions)
        captions = [text for cell in cells for text in captions_in(cell, annotations.rejects)]
        if self.number and not number:
            number = clean_name(row.get(self.number)) or None
        for caption in captions or [""]:
            annotations.add_caption(entry, caption, place, number if len(captions) == 1 else None)
        return entry


def choose_columns(
    names: Sequence[str], sample: Sequence[Row], options: DataOptions, path: Path
) -> Columns:
    """Follow the options, else the headings, else what the `sample` rows hold."""
    if options.image_column:
        image = column_named(options.image_column, names, path)
    else:
        image = _image_column(names, sample, path)
    others = [name for name in names if name != image]
    if options.split_column:
        split: str | None = column_named(options.split_column, names, path)
    else:
        split = _split_column(others, sample)
    number = next(iter(matching(_NUMBER_NAMES, others)), None)
    if options.caption_columns:
        captions = [column_named(column, names, path) for column in options.caption_columns]
    else:
        rest = [name for name in others if name not in (split, number)]
        captions = _caption_columns(rest, sample, path)
    images = [name_in(row.get(image)) for row in sample]
    by_file_name = 2 * sum(map(names_image, images)) > len(sample)
    numbered = [without_number(name, is_id=True) for name in images if name]
    numbered_ids = all(count for _, count in numbered) and len(dict(numbered)) > 1
    is_headed = re.fullmatch("|".join(_CAPTION_NAMES), _family(captions[0]))
    return Columns(
        image,
        tuple(captions),
        split,
        number,
        next(iter(matching(rf"{IMAGE_NAMES[2]}|cocoid", others)), None),
        by_file_name,
        numbered_ids=numbered_ids and not by_file_name,
        by_content=not options.caption_columns and not is_headed,
    )


def _family(name: str) -> str:
    """Return the part of a heading that `Caption 1` and `caption_2` share."""
    return plain(name).rstrip("0123456789")


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    """Return the headings that match `pattern`, ignoring case and punctuation."""
    return [name for name in names if re.fullmatch(pattern, plain(name))]


def ambiguity(path: Path, what: str, names: Sequence[str], flag: str) -> DataError:
    """Return the error that asks the user to choose a column with `flag`."""
    listed = ", ".join(repr(name[:40]) for name in names[:12]) or "none"
    return DataError(f"{path} has {what}: {listed}. Choose with {flag}.")


def column_named(wanted: str, names: Sequence[str], path: Path) -> str:
    """Find a column by its heading or its number."""
    for name in sorted(names, key=lambda name: name != wanted):
        if plain(name) == plain(wanted):
            return name
    if wanted.isdecimal() and len(wanted) < 6 and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise DataError(f"{path} has no column '{wanted}'. {suggestion(wanted, names)}")


def _image_column(names: Sequence[str], sample: Sequence[Row], path: Path) -> str:
    def file_names(column: str) -> tuple[str, ...]:
        return tuple(base_name(name_in(row.get(column))) for row in sample)

    with_images = [name for name in names if any(map(names_image, file_names(name)))]
    with_urls = [name for name in names if any(is_url(row.get(name)) for row in sample)]
    for candidates, unnamed in ((with_images, with_images), (names, with_urls)):
        ranks = [matching(pattern, candidates) for pattern in IMAGE_NAMES]
        best = next(filter(None, ranks), unnamed)
        if len(set(map(file_names, best))) == 1:
            return best[0]
        if best:
            raise ambiguity(
                path, "several columns that could name the image", best, "--image-column"
            )
    raise ambiguity(path, "no column that names an image among these", names, "--image-column")


def _split_column(names: Sequence[str], sample: Sequence[Row]) -> str | None:
    """Return a column headed `split`, or any other whose values are splits."""
    if headed := matching("split", names):
        return headed[0]
    for name in names:
        values = [value for row in sample if (value := clean_name(row.get(name)).lower())]
        splits = [SPLIT_SPELLINGS[value] for value in values if value in SPLIT_SPELLINGS]
        # Among other values, `train` alone may be a class.
        is_mostly_splits = len(set(splits)) > 1 and 2 * len(splits) > len(values)
        if is_mostly_splits or 0 < len(splits) == len(values):
            return name
    return None


def _caption_columns(names: Sequence[str], sample: Sequence[Row], path: Path) -> list[str]:
    """Return the columns of captions, such as `caption_1` to `caption_5`."""
    ranks = (
        [name for name in names if re.fullmatch(rank, _family(name))] for rank in _CAPTION_NAMES
    )
    candidates = next(filter(None, ranks), [])
    if len(set(map(_family, candidates))) != 1:
        candidates = _columns_of_text(candidates or names, sample)
    if not candidates:
        raise ambiguity(path, "no column of captions among these", names, "--caption-columns")
    if len(set(map(_family, candidates))) > 1:
        raise ambiguity(
            path, "several columns that could be captions", candidates, "--caption-columns"
        )
    return candidates


def _columns_of_text(names: Sequence[str], sample: Sequence[Row]) -> list[str]:
    """Choose columns by content: sentences before labels, and never ids or the like."""
    texts = {name: _texts_in(name, sample) for name in names}
    kinds = {name: (non_caption_kind(texts[name]) or [None])[0] for name in names}
    captions = [name for name in names if not kinds[name]]
    labels = [name for name in names if kinds[name] not in NEVER_CAPTIONS]
    for allowed, pattern in product((captions, labels), _TEXT_PATTERNS):
        if found := [name for name in allowed if any(map(re.compile(pattern).search, texts[name]))]:
            return found
    return []


def _texts_in(column: str, sample: Sequence[Row]) -> list[str]:
    values = (value for row in sample for value in captions_in(row.get(column)))
    return [value for value in values if isinstance(value, str) and value.strip()]


def name_in(value: Any) -> str:
    """Return the image of a cell, which may wrap it as `["a.jpg"]` or `{"path": "a.jpg"}`."""
    if isinstance(value, list) and value and (len(value) == 1 or all(map(names_image, value))):
        value = value[0]
    name = clean_name(
        value.get("path", value.get("file_name")) if isinstance(value, dict) else value
    )
    return name.rstrip("/") if is_url(name) else name


def captions_in(
    value: Any, rejects: Callable[[dict[str, Any]], bool] = lambda _: False
) -> list[Any]:
    """Return a cell's captions: none, one, a list, or a list or an object written out as text.

    An object stands for its text, unless it `rejects`, or is a question in a conversation.
    """
    if isinstance(value, str) and _LIST_OF_STRINGS.fullmatch(value):
        value = _parsed_list(value)
    elif isinstance(value, str) and is_document(value.lstrip()):
        value = _parsed_objects(value)
    if isinstance(value, list):
        groups = (
            captions_in(item, rejects) if isinstance(item, dict) else [item] for item in value
        )
        return [caption for group in groups for caption in group]
    if isinstance(value, dict):
        speaker = str(value.get("from") or value.get("role")).lower()
        if speaker in ("human", "user", "system") or rejects(value):
            return []
        keys = ("value", "content") if speaker in ("gpt", "assistant", "model") else _TEXT_KEYS
        texts = [value[key] for key in keys if key in value]
        return (captions_in(texts[0], rejects) or [""]) if texts else [value]
    is_blank = value is None or (isinstance(value, str) and not value.strip())
    return [] if is_blank else [value]


def _parsed_objects(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with (
            contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            return parse(text.strip())
    return text


def _parsed_list(text: str) -> Any:
    with contextlib.suppress(ValueError):
        return json.loads(text)
    with contextlib.suppress(ValueError, SyntaxError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About escapes that Python does not know.
        # One at a time, since NumPy prints no commas, and Python would join such items.
        return [ast.literal_eval(item) for item in _STRING.findall(text)]
    return text
