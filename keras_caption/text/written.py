"""Tokens that keep a caption as it is written: capitals, punctuation and spacing.

Words are cut as the standard tokenizer cuts them, so that a model which learned from that one knows
them already. Tokens are written with a space between them, unless one has `GLUE` on that side.
"""

import unicodedata
from collections.abc import Sequence

import regex

from keras_caption.text.tokenizer import (
    JOINS_LEFT,
    JOINS_RIGHT,
    UNSPACED,
    UNSPACED_CHARACTER,
    written_form,
)

# A backspace. No token holds a control character otherwise.
GLUE = "\b"
# Beside a character of an unspaced script, a space is a token.
SPACE = f"{GLUE} {GLUE}"

_INVISIBLE = regex.compile(r"[[\p{Cc}\p{Cs}\u00ad\u2060\ufeff]--\s]", regex.VERSION1)
_CLITIC = regex.compile(r"(.+?)(n['’]t|['’](?:s|re|ve|ll|d|m))", regex.IGNORECASE)
_WORD = r"{0}++(?:(?:[-/'’]|(?<=\d)[.,:](?=\d)){0}++)*+"  # t-shirt, and/or, 3.5mm, 10:30
_PIECES = {
    "words": regex.compile(_WORD.format(r"\w") + r"|\X"),
    "characters": regex.compile(_WORD.format(rf"[\w--{UNSPACED}]") + r"|\X", regex.VERSION1),
}
_IS_WORD = regex.compile(r"(?!n['’]t$)\w", regex.IGNORECASE).match


def written_tokens(text: str, mode: str) -> list[str]:
    """Split `text` into tokens that `written_text` joins back into it.

    Example:
        >>> [token.replace(GLUE, "_") for token in written_tokens("Max 90, size 42.", "words")]
        ['Max', '90', '_,', 'size', '42', '_.']
    """
    tokens: list[str] = []
    for chunk in unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split():
        first, *rest = (part for piece in _PIECES[mode].findall(chunk) for part in _parts(piece))
        if tokens and (_is_unspaced(tokens[-1], mode) or _is_unspaced(first, mode)):
            tokens.append(SPACE)
        tokens.append(first)
        for piece in rest:
            # The glue goes on a sign where there is one, so that each word has one token.
            if _IS_WORD(piece) and not _IS_WORD(bare(tokens[-1])):
                tokens[-1] += GLUE
            elif not (_IS_WORD(piece) and any(_is_unspaced(t, mode) for t in (tokens[-1], piece))):
                piece = GLUE + piece
            tokens.append(piece)
    return tokens


def written_text(tokens: Sequence[str], mode: str) -> str:
    """Join tokens, with a space between them unless either has `GLUE` on that side."""
    text, is_open = "", True
    for token in tokens:
        joins_left, joins_right = joins(token, mode)
        text += bare(token) if is_open or joins_left else f" {bare(token)}"
        is_open = joins_right
    return text


def joins(token: str, mode: str) -> tuple[bool, bool]:
    """Return True if no space goes before `token`, and whether none goes after it."""
    is_unspaced = _is_unspaced(token, mode)
    return is_unspaced or token.startswith(GLUE), is_unspaced or token.endswith(GLUE)


def bare(token: str) -> str:
    """Return a token without its `GLUE`."""
    return token.strip(GLUE)


def from_standard(token: str) -> str:
    """Return the token that is written as this one of the standard tokenizer is."""
    return GLUE * (token in JOINS_LEFT) + written_form(token) + GLUE * (token in JOINS_RIGHT)


def _parts(piece: str) -> tuple[str, ...]:
    contraction = _CLITIC.fullmatch(piece)
    return contraction.groups() if contraction else (piece,)


def _is_unspaced(token: str, mode: str) -> bool:
    return mode == "characters" and bool(UNSPACED_CHARACTER.fullmatch(token))
