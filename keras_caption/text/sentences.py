"""Give a caption the capital and the full stop of a sentence."""

import regex

FIRST_SIGN = regex.compile(r"[\p{L}\p{N}]")


ENDED = regex.compile(r"[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\"']*$")


LOOSE_END = regex.compile(r"(?r)[\s,;:，、،]+$")


# The scripts whose sentences do not end in a dot. Thai and Lao mark no end.
FULL_STOPS = {
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー]": "。",
    r"[\p{Devanagari}\p{Bengali}\p{Gurmukhi}]": "।",
    r"\p{Armenian}": "։",
    r"\p{Ethiopic}": "።",
    r"[\p{Thai}\p{Lao}]": "",
}


def as_sentence(caption: str) -> str:
    """Add a capital, and the full stop of the caption's script."""
    text = FIRST_SIGN.sub(lambda sign: sign[0].title(), LOOSE_END.sub("", caption), count=1)
    if not text or ENDED.search(text):
        return text
    stops = (stop for script, stop in FULL_STOPS.items() if regex.match(script, text[-1]))
    return text + next(stops, ".")
