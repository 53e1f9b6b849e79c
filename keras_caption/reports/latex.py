"""A comparison's tables as LaTeX."""

import itertools
import re
import unicodedata

from keras_caption.progress import CONTROLS
from keras_caption.reports.caveats import merged_warnings
from keras_caption.reports.tables import GROUP_COLUMN, WORD_COLUMNS, Summary, Table, tables

COLUMN_DIGITS = 50  # About as many as one of two columns holds in small type.
MAX_LABEL_PART = 40
# Sets box 0, shrunk if it is wider than the text and the document has graphicx.
_FITTED = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    r"\usebox0"
)
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_SYMBOLS = "pm times cdot leq geq neq approx rightarrow leftarrow infty mu"
_MATHS = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ" + "±×·≤≥≠≈→←∞µ",
        f"{_GREEK} {_SYMBOLS}".split(),
        strict=True,
    )
)
# Beyond ASCII, what pdfLaTeX sets with no package. It lacks the ogonek and a few Latin letters.
_TYPESET = re.compile("[ -~¡°²³¿À-ÏÑ-Ýß-ïñ-ýÿ-ăĆ-ďĒ-ėĚ-ĥĨ-ĭİıĴ-ķĹ-ľŁ-ňŌ-ťŨ-űŴ-ž–—‘’“”…−]")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # At the start of a table's row, these would be arguments of the line break before them.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {character: f"$\\{name}$" for character, name in _MATHS.items()}
    | {
        "−": "$-$",
        '"': r"\texttt{\char34}",  # Otherwise a closing quote, or with babel a command.
        "`": r"\texttt{\char18}",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def as_latex(summary: Summary) -> str:
    """Return floats to `\\input`, each with a caption and a label. They need no package."""
    # With the data's name, so that one paper can hold the same study on two data sets.
    prefix = f"tab:{_slug(summary['title'])}:{_slug(summary['data'])}"
    warned = {variant["name"]: variant.get("warnings", ()) for variant in summary["variants"]}
    warnings = "".join(f" {warning}" for warning in merged_warnings(warned))
    return "\n".join(
        _float(
            table,
            f"{summary['title']}. {caption}{warnings if name == 'scores' else ''}",
            f"{prefix}:{name}",
        )
        for name, caption, table in tables(summary, costs_apart=True)
    )


def _float(table: Table, caption: str, label: str) -> str:
    heading, *rows = table
    if heading[0] == GROUP_COLUMN:  # As subheadings, since the column would not fit on the page.
        heading, groups = heading[1:], itertools.groupby(rows, lambda row: row[0])
        parts = {name: [row[1:] for row in group] for name, group in groups}
    else:
        parts = {"": rows}
    columns = zip(heading, *itertools.chain.from_iterable(parts.values()), strict=True)
    is_wide = sum(max(map(_width, column)) for column in columns) > COLUMN_DIGITS
    environment = "table*" if is_wide else "table"
    alignment = "".join("l" if name in WORD_COLUMNS else "r" for name in heading)
    lines = [
        rf"\begin{{{environment}}}",
        r"\centering\small",
        rf"\caption{{{_text(caption)}}}",
        rf"\label{{{label}}}",
        r"\smallskip\setlength{\tabcolsep}{4pt}",
        rf"\sbox0{{\begin{{tabular}}{{{alignment}}}",
        *(r"\hline", _row(heading), r"\hline"),
    ]
    for name, part in parts.items():
        if name:
            lines.append(rf"\emph{{{_text(name)}}}{' & ' * (len(heading) - 1)}\\")
        lines += [*map(_row, part), r"\hline"]
    return "\n".join([*lines, r"\end{tabular}}", _FITTED, rf"\end{{{environment}}}", ""])


def _width(cell: str) -> float:
    """Estimate a cell's width with its padding, in digits. Capitals and signs are wider."""
    return len(cell) + 0.6 * len(re.findall("[A-Z±+-]", cell)) + 2


def _row(cells: list[str]) -> str:
    return " & ".join(map(_text, cells)) + r" \\"


def _text(cell: str) -> str:
    return latex_text(re.sub(r"(?<!\S)-(?=\d)", "−", cell))


def _slug(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall("[a-z0-9]+", plain))[:MAX_LABEL_PART].rstrip("-") or "untitled"


def latex_text(text: str) -> str:
    """Return `text` for a table's cell or caption, with no command in it."""
    text = unicodedata.normalize("NFC", CONTROLS.sub(" ", text))
    runs = itertools.groupby(text, lambda char: char in _MATHS or bool(_TYPESET.match(char)))
    return "".join((_escaped if is_known else _by_engine)("".join(run)) for is_known, run in runs)


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))  # Two hyphens would become a dash.


def _by_engine(text: str) -> str:
    """Keep text for XeLaTeX and LuaLaTeX, and give pdfLaTeX its code points instead."""
    points = " ".join(f"U+{ord(char):04X}" for char in text)
    return rf"\ifdefined\Umathchar{{{text}}}\else{{[{points}]}}\fi{{}}"
