"""Keeping users' text as text in other programs."""

import itertools
import re
import unicodedata

from keras_caption.progress import CONTROLS, printable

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


def spreadsheet_cell(text: str) -> str:
    """`text` on one line, with an apostrophe first if a spreadsheet would run it as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def markdown_text(text: str) -> str:
    """`text` for a table's cell or the middle of a line, with no markup, HTML or maths in it."""
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", CONTROLS.sub(" ", text))


def latex_text(text: str) -> str:
    """`text` for a table's cell or caption, with no command in it."""
    text = unicodedata.normalize("NFC", CONTROLS.sub(" ", text))
    runs = itertools.groupby(text, lambda char: char in _MATHS or bool(_TYPESET.match(char)))
    return "".join((_escaped if is_known else _by_engine)("".join(run)) for is_known, run in runs)


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))  # Two hyphens would become a dash.


def _by_engine(text: str) -> str:
    """As it is for XeLaTeX and LuaLaTeX. pdfLaTeX would stop at it, and gets its code points."""
    points = " ".join(f"U+{ord(char):04X}" for char in text)
    return rf"\ifdefined\Umathchar{{{text}}}\else{{[{points}]}}\fi{{}}"
