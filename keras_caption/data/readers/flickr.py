"""The token files of Flickr8k and Flickr30k: `name.jpg#N<tab>caption`."""

import re
from pathlib import Path

from keras_caption.data.annotations import Annotations, Place
from keras_caption.data.names import PICTURE_ENDING, clean_name

# Editors turn tabs into spaces. A name may hold spaces or '#', but no column delimiter.
_ROW = re.compile(r"(?P<name>[^\t,;|]+?)#(?P<number>\d+)(?:\s|$)(?P<caption>.*)", re.DOTALL)
_STRAY_DOWNLOAD = re.compile(rf"{PICTURE_ENDING}\.\d+$", re.IGNORECASE)
_TABBED_ROW = re.compile(r"(?P<name>[^\t]+)#(?P<number>\d+) *\t(?P<caption>.*)", re.DOTALL)
_SPREADSHEET_QUOTES = re.compile(r'"((?:[^"]|"")+)"')


def is_token_file(text: str) -> bool:
    lines = [line for line in text[:20_000].split("\n")[:50] if line.strip()]
    return 2 * sum(_match(line) is not None for line in lines) >= max(len(lines), 1)


def read_tokens(text: str, path: Path, annotations: Annotations) -> None:
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        place = Place(path, number)
        row = _match(line)
        name = clean_name(row["name"]) if row else ""
        if not row or not name:
            message = "not of the form name.jpg#0<tab>caption; left out."
            annotations.report("malformed row", place, message)
        elif _STRAY_DOWNLOAD.search(name):
            annotations.report("orphan caption", place, f"{name} is no picture's name; left out.")
        else:
            entry = annotations.add_image(name, place)
            annotations.add_caption(entry, _unquoted(row["caption"]), place, row["number"])


def _match(line: str) -> re.Match[str] | None:
    return _TABBED_ROW.match(line) or _ROW.match(line)


def _unquoted(caption: str) -> str:
    """Undo a spreadsheet's quoting, which shows by its doubled quotes. Other quotes are text."""
    quoted = '""' in caption and _SPREADSHEET_QUOTES.fullmatch(caption.strip())
    return quoted[1].replace('""', '"') if quoted else caption
