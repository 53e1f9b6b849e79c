"""Captions to tokens and back, by words or by characters."""

from collections.abc import Iterable, Sequence

import regex

from keras_caption.errors import ConfigError, suggestion
from keras_caption.text.treebank import BRACKETS, treebank_tokens

MODES = ("words", "characters")

# Scripts that put no spaces between words. Script extensions add shared signs such as the ー of
# katakana; asking for a letter, mark or number leaves their punctuation out.
_UNSPACED = (
    r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    r"ーｰ〆]&&[\p{L}\p{N}]]"
)
_UNSPACED_CHARACTER = regex.compile(rf"{_UNSPACED}\p{{M}}*", regex.VERSION1)
_SPACED_WORD = regex.compile(rf"[\w--{_UNSPACED}--\p{{M}}][\w--{_UNSPACED}]*", regex.VERSION1)
_CLITIC = regex.compile(r"n't|'(?:s|re|ve|ll|d|m)|%")
_BRACKET_SIGNS = {name: sign for sign, name in BRACKETS.items()}


def check_mode(mode: str) -> None:
    if mode not in MODES:
        raise ConfigError(f"Unknown tokenizer mode '{mode}'. {suggestion(str(mode), MODES)}")


def tokenize(text: str, mode: str = "words") -> list[str]:
    """Lower-cased tokens with no sentence punctuation, as COCO's evaluation makes them.

    Mode "characters" also makes a token of each character of an unspaced script, such as Chinese
    or Thai. Words of other scripts stay whole.

    >>> tokenize("The man's dog isn't running.")
    ['the', 'man', "'s", 'dog', 'is', "n't", 'running']
    """
    check_mode(mode)
    if mode == "characters":
        text = _UNSPACED_CHARACTER.sub(r" \g<0> ", text)
    return treebank_tokens(text)


def detect_mode(captions: Iterable[str]) -> str:
    """Choose "characters" when those of unspaced scripts outnumber the words of all others."""
    characters = words = 0
    for caption in captions:
        if caption.isascii():
            words += len(caption.split())
        else:
            characters += len(_UNSPACED_CHARACTER.findall(caption))
            words += len(_SPACED_WORD.findall(caption))
    return "characters" if characters > words else "words"


def detokenize(tokens: Sequence[str], mode: str = "words") -> str:
    """Readable text that tokenizes back to `tokens`.

    >>> detokenize(["the", "man", "'s", "dog", "-lrb-", "brown", "-rrb-"])
    "the man's dog (brown)"
    """
    check_mode(mode)
    chunks: list[str] = []
    chunk_start = 0
    for index, token in enumerate(tokens):
        piece = _BRACKET_SIGNS.get(token, token)
        # A model may put a clitic where none belongs, so join only what splits again as it was.
        if (
            chunks
            and _belong_together(tokens[index - 1], token, mode)
            and tokenize(chunks[-1] + piece, mode) == list(tokens[chunk_start : index + 1])
        ):
            chunks[-1] += piece
        else:
            chunks.append(piece)
            chunk_start = index
    return " ".join(chunks)


def _belong_together(left: str, right: str, mode: str) -> bool:
    if mode == "characters" and any(map(_UNSPACED_CHARACTER.fullmatch, (left, right))):
        return True
    return (
        left in ("-lrb-", "-lsb-", "-lcb-", "$", "#")
        or right in ("-rrb-", "-rsb-", "-rcb-")
        or _CLITIC.fullmatch(right) is not None
    )
