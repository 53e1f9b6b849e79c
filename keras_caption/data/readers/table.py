"""Read CSV and related formats, as Kaggle, pandas and spreadsheets write them.

Flickr's token files, `name.jpg#N<tab>caption`, are such tables too, with no header.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from keras_caption.data.annotations import Annotations, Place
from keras_caption.data.file_names import IMAGE_ENDING, NUMBER_ENDING, is_url, names_image
from keras_caption.data.options import DataOptions
from keras_caption.data.own_files import CSV_HEADINGS
from keras_caption.data.readers.columns import (
    SAMPLE_ROWS,
    Columns,
    choose_columns,
    names_a_column,
    plain,
)
from keras_caption.errors import DataError

_START_CHARACTERS = 200_000
_ID = re.compile(r"\s*[\w./\\#-]+( \(?\d+\)?)?\s*")
MAX_COLUMNS = 1000
_DELIMITERS = "\t|;,"
_NUMBER_THEN_CAPTION = re.compile(r"\s*(\d+)\s+(\S.*)", re.DOTALL)
_TOKEN_NAME = re.compile(rf"{IMAGE_ENDING}{NUMBER_ENDING}", re.IGNORECASE)
_TAB_AS_SPACES = re.compile(
    rf"^([^\t\n|;,]*{IMAGE_ENDING}{NUMBER_ENDING}) ++(?![\t|;,])", re.IGNORECASE | re.MULTILINE
)
# The apostrophe that keeps a spreadsheet from running a cell of our own CSV.
_FORMULA_GUARD = re.compile(r"^'(?=\s*[-=+@])")
_FIRST_SPACES = re.compile(r"^(\S++) ++", re.MULTILINE)
_NAME_OR_ID = re.compile(rf"[\w./\\#-]*(?:\d|{IMAGE_ENDING})[\w./\\#-]*+ ", re.IGNORECASE)


class Line(NamedTuple):
    """A row's first line number, its cells, and whether a cell opens a quote and leaves it open."""

    number: int
    cells: list[str]
    has_open_quote: bool

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def split_rows(text: str, delimiter: str) -> Iterator[Line]:
    """Yield the non-empty rows. Quoting follows RFC 4180, and any other quote is text."""
    text, open_cells = _escape_stray_quotes(text.replace("\r", " "), re.escape(delimiter))
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter)
    number = 1
    for cells in reader:
        # Spreadsheets fill rows up with empty cells.
        while len(cells) > 2 and not cells[-1].strip():
            cells.pop()
        if any(map(str.strip, cells)):
            yield Line(number, cells, not open_cells.isdisjoint(cells))
        number = reader.line_num + 1


def _escape_stray_quotes(text: str, mark: str) -> tuple[str, set[str]]:
    """Return valid CSV, and the cells whose quote is never closed.

    Captions often begin with a quotation. `csv` would drop its marks, or swallow the next rows.
    """
    open_cells = set()

    def escaped(cell: re.Match[str]) -> str:
        if not cell[1] and cell[0].count('"') == 1:
            open_cells.add(cell[0])
        return cell[1] or '"' + cell[0].replace('"', '""') + '"'

    next_row = rf'[^\n"]*?(?i:{IMAGE_ENDING})(?:#\d+)? *{mark}'
    quoted = rf'("(?:[^"\n]++|""|\n(?!{next_row}))*+") *+(?={mark}|\n|\Z)'
    return re.sub(rf'(?<![^{mark}\n]) *+(?:{quoted}|"[^{mark}\n]*)', escaped, text), open_cells


class Layout(NamedTuple):
    """One way to read a table. `evidence` says how well it fits; more is better."""

    evidence: tuple[int, int, int]
    delimiter: str
    names: list[str]
    first_line: int
    image_column: str | None = None


def find_layout(text: str, delimiters: str, options: DataOptions) -> Layout | None:
    """Return the reading that fits the start of `text` best, of those with one of `delimiters`."""
    tried = (_layout_with(text[:_START_CHARACTERS], mark, options) for mark in delimiters)
    return max(filter(None, tried), key=lambda layout: layout.evidence, default=None)


def _layout_with(start: str, delimiter: str, options: DataOptions) -> Layout | None:
    """Find the header, below any title rows, or failing that the first row of data."""
    rows = list(islice(split_rows(start, delimiter), SAMPLE_ROWS))
    lines = [line for line in rows if len(line.cells) > 1]
    data = [line for line in lines if any(map(names_image, line.cells))]
    images = len(data)
    above = [line for line in lines if not data or line.number < data[0].number]
    header = max(above, key=lambda line: _known_headings(line, options), default=None)
    known = _known_headings(header, options) if header else 0
    image_column = None
    if not known:
        data = [line for line in lines if any(names_image(c) or is_url(c) for c in line.cells)]
        if not data:
            for image_column in [options.image_column] if options.image_column else ["1", "2"]:
                data = _rows_with_ids(lines, image_column, is_chosen=bool(options.image_column))
                if 2 * len(data) >= len(rows):
                    break
            else:
                return None
        # Headings in another language lie just above the data, and are as many as its cells.
        above = [line for line in lines if data and line.number < data[0].number]
        header = above[-1] if above and above[-1].filled >= max(2, data[0].filled) else None
    if header:
        names = _column_names(header.cells)
        return Layout(
            (images, known, len(data) + 1), delimiter, names, header.number + 1, image_column
        )
    if not data:
        return None
    widths = [len(line.cells) for line in data]
    # A comma is as likely to be part of a caption as to end one, unless all rows agree.
    width = min(widths) if delimiter == "," else median_high(widths)
    names = [f"column {number}" for number in range(1, width + 1)]
    return Layout((images, 0, len(data)), delimiter, names, data[0].number, image_column)


def _known_headings(line: Line, options: DataOptions) -> int:
    asked_for = (options.image_column, *(options.caption_columns or ()))
    names = {plain(name) for name in asked_for if name and not name.isdecimal()}
    known = [cell for cell in line.cells if names_a_column(cell) or plain(cell) in names]
    # Alone, `img_01` is likelier the first id of a table without a header.
    is_id = known == line.cells[:1] and known[0].strip()[-1:].isdecimal() and not names
    return 0 if is_id else len(known)


def _rows_with_ids(lines: list[Line], column: str, is_chosen: bool) -> list[Line]:
    """Return the rows of data, in a table whose images are ids in the numbered `column`."""
    if not column.isdecimal() or len(column) > 5:
        return []
    ids = {line.number: "".join(line.cells[int(column) - 1 : int(column)]) for line in lines}
    rows = [line for line in lines if is_chosen or _ID.fullmatch(ids[line.number])]
    # What tells a first row from a header is a digit in its id, or else a sentence beside it.
    numbered = [line for line in rows if any(map(str.isdecimal, ids[line.number]))]
    if 2 * len(numbered) >= len(rows):
        return numbered
    return [line for line in rows if any(len(cell.split()) > 2 for cell in line.cells)] or rows


def _column_names(headings: list[str]) -> list[str]:
    """Return a distinct name for each column, though headings may be blank or repeated."""
    seen: Counter[str] = Counter()
    names = []
    for number, heading in enumerate(headings, start=1):
        name = heading.strip() or f"column {number}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def table_format(text: str) -> str:
    """Return "flickr" for a token file, and "table" for any other."""
    return "flickr" if _TOKEN_NAME.search(text, 0, 2000) else "table"


def parse_table(text: str, path: Path, options: DataOptions) -> tuple[Layout, list[Line]]:
    """Find a table's delimiter and columns, and return them with its rows of data.

    Annotations and predictions are both read with it.
    """
    if table_format(text) == "flickr":
        text = _TAB_AS_SPACES.sub("\\1\t", text)
    layout = find_layout(text, options.delimiter or _DELIMITERS, options)
    if _ends_name_with_space(text, layout, options):
        text = _FIRST_SPACES.sub("\\1\t", text)
        layout = find_layout(text, "\t", options)
    if not layout:
        raise DataError(
            f"{path} is in no known layout: found no rows with an image's name and a caption. "
            "For a table of annotations, give --delimiter, --image-column and --caption-columns."
        )
    if len(layout.names) > MAX_COLUMNS:
        raise DataError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
    # Tables that were joined end to end repeat their header.
    return layout, [
        line
        for line in split_rows(text, layout.delimiter)
        if line.number >= layout.first_line and list(map(str.strip, line.cells)) != layout.names
    ]


def read_table(text: str, path: Path, annotations: Annotations, options: DataOptions) -> None:
    """Add the rows of a table to `annotations`."""
    layout, lines = parse_table(text, path, options)
    names = layout.names
    if names[: len(CSV_HEADINGS)] == CSV_HEADINGS:
        for line in lines:
            line.cells[:] = [_FORMULA_GUARD.sub("", cell) for cell in line.cells]
    sample = [dict(zip(names, line.cells, strict=False)) for line in lines[:SAMPLE_ROWS]]
    options = options.model_copy(
        update={"image_column": options.image_column or layout.image_column}
    )
    columns = choose_columns(names, sample, options, path)
    columns.explain_choice(names, path, annotations)
    for line in lines:
        place = Place(path, line.number)
        row = _as_row(line, layout, columns, place, annotations)
        if row.get(columns.image, "").strip() != columns.image:
            columns.add_row(row, place, annotations)


def _ends_name_with_space(text: str, layout: Layout | None, options: DataOptions) -> bool:
    """Return True if a row is a name or an id, a space, and a caption with more spaces in it."""
    start = text[:20_000]
    if options.delimiter == " ":
        return len({len(line.cells) for line in islice(split_rows(start, " "), 20)}) > 1
    if layout or options.delimiter:
        return False
    lines = [line[:300] for line in start.split("\n") if line.strip()]
    return 2 * sum(bool(_NAME_OR_ID.match(line)) for line in lines) > len(lines)


def _as_row(
    line: Line, layout: Layout, columns: Columns, place: Place, annotations: Annotations
) -> dict[str, str]:
    """Return the cells by column, and repair an unambiguous missing or extra delimiter."""
    names, cells = layout.names, line.cells
    row = dict(zip(names, cells, strict=False))
    ends_with_caption = columns.captions == (names[-1],)
    lacks_caption = ends_with_caption and names[len(cells) - 1 : -1] == [columns.number]
    if line.has_open_quote:
        annotations.report("repaired row", place, "a quote is never closed; read as text.")
    if len(cells) > len(names):
        if not ends_with_caption:
            raise place.error(
                f"this row has {len(cells)} cells, but the table has {len(names)} columns. "
                f"Put quotes around captions that contain {layout.delimiter!r}."
            )
        row[names[-1]] = layout.delimiter.join(cells[len(names) - 1 :])
        message = f"the caption holds an unquoted {layout.delimiter!r}; read as one caption."
        annotations.report("repaired row", place, message)
    elif lacks_caption and (joined := _NUMBER_THEN_CAPTION.fullmatch(cells[-1])):
        row[names[-2]], row[names[-1]] = joined.groups()
        message = f"no {layout.delimiter!r} follows the caption's number; read as if one did."
        annotations.report("repaired row", place, message)
    return row
