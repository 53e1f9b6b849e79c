"""Penn Treebank tokens as COCO's evaluation makes them, with no Java."""

import functools

import regex

BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_PIECE = regex.compile(
    r"-[lr][rsc]b-|n't|'(?:s|re|ve|ll|d|m)\b|\d+(?:[.,:]\d+)+|\w+(?:[-/']\w+)*|\S"
)
_FUSED = {"cannot", "gimme", "gonna", "gotta", "lemme", "wanna"}


def treebank_tokens(text: str) -> list[str]:
    tokens: list[str] = []
    for piece in _PIECE.findall(text.lower()):
        if piece in "\"'`.?!,:;-":
            continue
        if "'" in piece[1:] or piece in _FUSED:
            tokens += _split_contraction(piece)
        else:
            tokens.append(BRACKETS.get(piece, piece))
    return tokens


@functools.lru_cache(maxsize=65536)
def _split_contraction(word: str) -> tuple[str, ...]:
    from nltk.tokenize import TreebankWordTokenizer

    return tuple(TreebankWordTokenizer().tokenize(word))
