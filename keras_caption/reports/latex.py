"""A comparison's tables as LaTeX."""

import re
import unicodedata

from keras_caption.reports.tables import Summary, Table, tables
from keras_caption.text.escaping import latex_text

COLUMN_CHARACTERS = 50  # About as many as one of two columns holds in small type.
LONGEST_LABEL_PART = 40


def as_latex(summary: Summary) -> str:
    """Floats to `\\input`, each with a caption and a label. They need no package."""
    # With the data's name, so that one paper can hold the same study on two data sets.
    prefix = f"tab:{_slug(summary['title'])}:{_slug(summary['data'])}"
    return "\n".join(
        _float(table, f"{summary['title']}. {caption}", f"{prefix}:{name}")
        for name, caption, table in tables(summary, costs_apart=True)
    )


def _float(table: Table, caption: str, label: str) -> str:
    columns = list(zip(*table, strict=True))
    is_wide = sum(max(map(len, column)) + 1 for column in columns) > COLUMN_CHARACTERS
    environment = "table*" if is_wide else "table"
    alignment = "".join(
        "l" if name in ("Variant", "Against", "Verdict") else "r" for name in table[0]
    )
    heading, *rows = (" & ".join(map(_text, row)) + r" \\" for row in table)
    lines = [
        rf"\begin{{{environment}}}",
        r"\centering\small",
        rf"\caption{{{_text(caption)}}}",
        rf"\label{{{label}}}",
        r"\smallskip\setlength{\tabcolsep}{4pt}",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\hline", heading, r"\hline", *rows, r"\hline"),
        r"\end{tabular}",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"


def _text(cell: str) -> str:
    return latex_text(re.sub(r"(?<!\S)-(?=\d)", "−", cell))


def _slug(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall("[a-z0-9]+", plain))[:LONGEST_LABEL_PART].rstrip("-") or "untitled"
