"""The style of figures: widths, fonts, and labels that hold users' text."""

import contextlib
import functools
import io
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from keras_caption.progress import printable

# Inches. They fit the two-column pages of CVPR and IEEE, so the type is printed at its own size.
COLUMN_WIDTH, TEXT_WIDTH = 3.25, 6.75
SCREEN_DOTS_PER_INCH = 130
STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 9,
    "figure.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # TrueType. Publishers refuse matplotlib's usual Type 3.
    "ps.fonttype": 42,
}
DEFAULT_FAMILY = "DejaVu Sans"  # It comes with matplotlib.
LABEL_WIDTH = 22  # In Latin letters.


def paper_style() -> contextlib.AbstractContextManager[None]:
    """Use our style inside the block, whatever the user's matplotlibrc says."""
    return matplotlib.style.context(["default", STYLE])


class PaperFigure(Figure):
    """A figure that is saved with embedded TrueType fonts, and that a notebook shows."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with paper_style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=SCREEN_DOTS_PER_INCH)
        return file.getvalue()


def text_style(text: str) -> dict[str, Any]:
    """Return keywords with which matplotlib draws any script, and reads no $...$ as a formula."""
    families = list(dict.fromkeys([DEFAULT_FAMILY, *map(_family_with, text.replace("\n", ""))]))
    return {"fontfamily": families, "parse_math": False, "usetex": False}


def label_lines(name: str) -> list[str]:
    """Wrap a name onto short lines. A long one loses its middle, as ends often differ."""
    is_wide = any(unicodedata.east_asian_width(char) == "W" for char in name)
    width = LABEL_WIDTH // 2 if is_wide else LABEL_WIDTH
    name = " ".join(name.split())
    if len(name) > 2 * width:
        name = f"{name[: width - 1]}…{name[-width:]}"
    return textwrap.wrap(printable(name), width) or [""]


def set_plain_text(text: Text, lines: Sequence[str]) -> None:
    """Set a label to the user's text, as typed."""
    text.set(text="\n".join(lines), **text_style("".join(lines)))


@functools.cache
def _family_with(char: str) -> str:
    """Return an installed font family that has `char`. If none has, matplotlib warns."""
    fonts = sorted(
        font_manager.fontManager.ttflist,
        key=lambda font: (font.name != DEFAULT_FAMILY, "Sans" not in font.name, font.name),
    )
    for font in fonts:
        # Last Resort claims every character, and draws a box for it.
        is_plain = (font.style, font.weight) == ("normal", 400) and "Last Resort" not in font.name
        if is_plain and font_manager.get_font(font.fname).get_char_index(ord(char)):
            return font.name
    return DEFAULT_FAMILY
