"""Delimited text to rows of cells.

The standard `csv` module cannot go back to a line after a stray quote, and captions are full of
them: it either stops or silently swallows the rows that follow.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from keras_caption.data.names import PICTURE_ENDING


class Line(NamedTuple):
    """A row's first line number, its cells, and whether a cell opens a quote and leaves it open."""

    number: int
    cells: list[str]
    has_open_quote: bool = False


def split_rows(text: str, delimiter: str) -> Iterator[Line]:
    """The rows that hold anything. Quoting follows RFC 4180; a quote that does not is text."""
    escaped = re.escape(delimiter)
    quoted = re.compile(rf' *+"((?:[^"]++|"")*+)" *+(?={escaped}|\n|\Z)')
    bare = re.compile(rf"[^{escaped}\n]*")
    swallowed_row = re.compile(rf"\n[^\n]*?{PICTURE_ENDING}(#\d+)? *{escaped}", re.IGNORECASE)

    def split_quoted(position: int) -> tuple[list[str], bool, int]:
        cells, has_open_quote = [], False
        while True:
            cell = quoted.match(text, position)
            if cell and not swallowed_row.search(cell[1]):
                cells.append(cell[1].replace('""', '"'))
            else:
                cell = bare.match(text, position)
                assert cell is not None
                cells.append(cell[0])
                has_open_quote |= cell[0].lstrip().startswith('"') and cell[0].count('"') == 1
            if not text.startswith(delimiter, cell.end()):
                return cells, has_open_quote, cell.end()
            position = cell.end() + 1

    number, start = 1, 0
    while start < len(text):
        end = text.find("\n", start)
        end = len(text) if end < 0 else end
        if '"' in (line := text[start:end]):
            cells, has_open_quote, end = split_quoted(start)
        else:
            cells, has_open_quote = line.split(delimiter), False
        if any(map(str.strip, cells)):
            yield Line(number, cells, has_open_quote)
        number += 1 + text.count("\n", start, end)
        start = end + 1
