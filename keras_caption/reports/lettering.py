"""Users' words in a plot: as typed, in any script that an installed font can draw."""

import functools
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

from matplotlib import font_manager
from matplotlib.text import Text

from keras_caption.progress import warn

USUAL_FAMILY = "DejaVu Sans"  # It comes with matplotlib.
PLACEHOLDER = "□"
LABEL_WIDTH = 22  # In Latin letters.


def text_style(text: str) -> dict[str, Any]:
    """Keywords with which matplotlib draws `text`, and does not read $...$ as a formula."""
    families = list(dict.fromkeys([USUAL_FAMILY, *filter(None, map(_family_with, text))]))
    return {"fontfamily": families, "parse_math": False, "usetex": False}


def drawable(text: str) -> str:
    """With a box for each character that no font has, of which matplotlib would warn."""
    return "".join(char if _family_with(char) else PLACEHOLDER for char in text)


def label_lines(name: str) -> list[str]:
    """A name on a few short lines. A long one loses its middle: names often differ at the end."""
    is_wide = any(unicodedata.east_asian_width(char) == "W" for char in name)
    width = LABEL_WIDTH // 2 if is_wide else LABEL_WIDTH
    name = " ".join(name.split())
    if len(name) > 2 * width:
        name = f"{name[: width - 1]}…{name[-width:]}"
    return textwrap.wrap(drawable(name), width) or [""]


def set_plain_text(text: Text, lines: Sequence[str]) -> None:
    text.set(text="\n".join(lines), **text_style("".join(lines)))


@functools.cache
def _family_with(char: str) -> str | None:
    for family, file in _installed_fonts():
        if font_manager.get_font(file).get_char_index(ord(char)):
            return family
    if char.isalpha():
        _warn_once()
    return None


@functools.cache
def _installed_fonts() -> list[tuple[str, str]]:
    """A family name and a file for each upright font, the likeliest first."""
    files = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        # Last Resort claims every character, and draws a box for it.
        if (font.style, font.weight) == ("normal", 400) and not font.name.startswith("Last Resort")
    }
    names = sorted(files, key=lambda name: (name != USUAL_FAMILY, "Sans" not in name, name))
    return [(name, files[name]) for name in names]


@functools.cache
def _warn_once() -> None:
    warn(
        f"matplotlib finds no font for some letters, so the pictures show {PLACEHOLDER} for them. "
        "Install a font for that script, such as Noto Sans, and delete matplotlib's font cache."
    )
