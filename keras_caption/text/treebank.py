"""Penn Treebank tokens as COCO's evaluation makes them, with no Java.

A scanner finds words, numbers and symbols, and passes over sentence punctuation. nltk's Treebank
rules then split contractions. The oddities here are those of Stanford's tokenizer: published
scores depend on them.
"""

import functools
import unicodedata

import regex

# COCO's filter lists brackets in capitals but runs after lower-casing, so they stay as words.
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_BRACKET_SIGNS = {name: sign for sign, name in _BRACKETS.items()}

_ABBREVIATIONS = """
    mr mrs ms dr prof rev sgt lt col capt gen gov sen jr sr
    st ave blvd rd ct mt ft sq bldg dept univ co corp inc ltd bros assn intl
    etc vs est jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thurs fri
    ala ariz calif colo conn fla ky penn tenn
"""
_LETTERS = r"[\w\p{N}]++"
_PIECE = regex.compile(
    rf"""
      -[lr][rsc]b-                                # a bracket that was already spelled out
    | </?[a-z]++>                                 # <unk>
    | (?-i:[A-Z]++(?:&[A-Z]++)++)                 # AT&T, but not at&t
    | (?:[a-z]\.){{2,8}}+(?!\w)                   # t.v.
    | (?:[a-z]|{"|".join(_ABBREVIATIONS.split())})\.(?!\w)
    | '(?:s|re|ve|ll|d|m|n'?|em|till?|[2-9]0s)(?!\w)
    | (?:\d++(?:[.,:]\d++)++|{_LETTERS})          # 3.5, 1,000, 10:30 or a word, and then
      (?:[-/']{_LETTERS}                          #   t-shirt, and/or, o'clock
       |(?<=[a-z])\.(?=[a-z]){_LETTERS})*+        #   flickr.com
    | [?!]{{2,}}+                                 # COCO's filter knows only single ones
    | (?![\p{{Term}}\p{{QMark}}\p{{Pd}}`…¿¡·・])[\p{{P}}\p{{S}}]\p{{M}}*+
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
# Typographic apostrophes and hyphens become plain ones. Invisible signs go. Turkish İ would
# lower-case to an i with a second dot.
_PLAIN_FORMS = str.maketrans("’‘‐‑（）İ", "''--()I", "\u00ad\u2060\ufeff")
_FUSED_WORDS = frozenset({"cannot", "gimme", "gonna", "gotta", "lemme", "wanna"})
_COMMON_CONTRACTION = regex.compile(r"([a-z]*)('s|n't)")


def treebank_tokens(text: str) -> list[str]:
    """Lower-cased tokens. None is empty or holds a space or a control character."""
    if not text.isascii():
        # An accent typed as a separate mark must not make another word.
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_FORMS)
    # No rule looks across a space, so plain words, which are nearly all, need no scanning.
    tokens = []
    for chunk in text.split():
        if chunk.isalpha() and chunk.isascii() and (word := chunk.lower()) not in _FUSED_WORDS:
            tokens.append(word)
        else:
            tokens += _scan(chunk)
    return tokens


def written_form(token: str) -> str:
    """How a person would write `token`, in a form that scans back to it."""
    return token.upper() if "&" in token else _BRACKET_SIGNS.get(token, token)


@functools.lru_cache(maxsize=2**15)
def _scan(chunk: str) -> tuple[str, ...]:
    tokens: list[str] = []
    for found in _PIECE.findall(chunk):
        piece = unicodedata.normalize("NFC", found.lower())
        parts = _split_contraction(piece)
        if len(parts) == 1:
            tokens.append(_BRACKETS.get(piece, piece))
        else:
            tokens += (token for part in parts for token in _scan(part))
    return tuple(tokens)


def _split_contraction(piece: str) -> list[str]:
    if piece.startswith("'") or ("'" not in piece and piece not in _FUSED_WORDS):
        return [piece]
    if common := _COMMON_CONTRACTION.fullmatch(piece):
        return [part for part in common.groups() if part]
    # Importing nltk takes seconds, so only the rarer contractions pay for it.
    from nltk.tokenize import TreebankWordTokenizer

    return list(TreebankWordTokenizer().tokenize(piece))
