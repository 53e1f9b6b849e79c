"""How a figure for a paper looks: its widths, its type, and its fonts."""

import contextlib
import io
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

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


def paper_style() -> contextlib.AbstractContextManager[None]:
    """Our style, whatever the user's matplotlibrc says."""
    return matplotlib.style.context(["default", STYLE])


class PaperFigure(Figure):
    """A figure that is saved with embedded TrueType fonts, and that a notebook shows."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with paper_style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=SCREEN_DOTS_PER_INCH)
        return file.getvalue()
