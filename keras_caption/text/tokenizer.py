"""Split captions into tokens as COCO's evaluation does, without Java, and join them again.

A scanner finds words, numbers and symbols, and passes over sentence punctuation. nltk's Treebank
rules then split contractions. The oddities are those of Stanford's tokenizer: published scores
depend on them.
"""

import functools
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

import regex

from keras_caption.errors import ConfigError, suggestion

MODES = ("words", "characters")
# The letters and digits of scripts that put no spaces between words. Unicode gives the last three
# Japanese signs to no script.
UNSPACED = (
    r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    r"ーｰ〆]&&[\p{L}\p{N}]]"
)
UNSPACED_CHARACTER = regex.compile(rf"{UNSPACED}\p{{M}}*", regex.VERSION1)
_SPACED_WORD = regex.compile(rf"[\w--{UNSPACED}--\p{{M}}][\w--{UNSPACED}]*", regex.VERSION1)
JOINS_LEFT = {"n't", "'s", "'re", "'ve", "'ll", "'d", "'m", "%", "-rrb-", "-rsb-", "-rcb-"}
JOINS_RIGHT = {"$", "#", "-lrb-", "-lsb-", "-lcb-"}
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


def check_mode(mode: str) -> None:
    """Refuse an unknown tokenizer mode."""
    if mode not in MODES:
        raise ConfigError(f"Unknown tokenizer mode '{mode}'. {suggestion(str(mode), MODES)}")


def tokenize(text: str, mode: str = "words") -> list[str]:
    """Split a caption into lower-case tokens without punctuation, as COCO's evaluation does.

    Mode "characters" also makes a token of each character of an unspaced script, such as Chinese
    or Thai. Words of other scripts stay whole.

    Args:
        text: A caption.
        mode: "words" or "characters".

    Returns:
        A list of tokens.

    Example:
        >>> tokenize("The man's dog isn't running.")
        ['the', 'man', "'s", 'dog', 'is', "n't", 'running']
    """
    check_mode(mode)
    if mode == "characters":
        text = UNSPACED_CHARACTER.sub(r" \g<0> ", text)
    return treebank_tokens(text)


def detect_mode(captions: Iterable[str]) -> str:
    """Choose "characters" when those of unspaced scripts outnumber the words of all others.

    Args:
        captions: Raw text, such as all the references.

    Example:
        >>> detect_mode(["A dog runs."]), detect_mode(["一只狗在跑。"])
        ('words', 'characters')
    """
    characters = words = 0
    for caption in captions:
        if caption.isascii():
            words += len(caption.split())
        else:
            characters += len(UNSPACED_CHARACTER.findall(caption))
            words += len(_SPACED_WORD.findall(caption))
    return "characters" if characters > words else "words"


def detokenize(tokens: Sequence[str], mode: str = "words") -> str:
    """Join tokens into readable text that tokenizes back to them.

    Args:
        tokens: As `tokenize` gives them.
        mode: The mode that made them.

    Returns:
        A string.

    Example:
        >>> detokenize(["the", "man", "'s", "dog", "-lrb-", "brown", "-rrb-"])
        "the man's dog (brown)"
    """
    check_mode(mode)
    chunks: list[str] = []
    for left, right in pairwise(["", *tokens]):
        piece = written_form(right)
        if chunks and _can_join(chunks[-1], left, right, mode):
            chunks[-1] += piece
        else:
            chunks.append(piece)
    return " ".join(chunks)


def _can_join(chunk: str, left: str, right: str, mode: str) -> bool:
    """Return True if token `right` follows `chunk`, whose last token is `left`, with no space."""
    unspaced = mode == "characters"
    if unspaced and UNSPACED_CHARACTER.fullmatch(right):
        return True
    after_character = unspaced and UNSPACED_CHARACTER.fullmatch(left)
    if not (after_character or left in JOINS_RIGHT or right in JOINS_LEFT):
        return False
    # A model may put a clitic where none belongs, so join only what splits again as it was.
    return tokenize(chunk + written_form(right), mode) == [*tokenize(chunk, mode), right]


def treebank_tokens(text: str) -> list[str]:
    """Return lower-case tokens. No token is empty, or holds a space or a control character."""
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
    """Return `token` as a person would write it, in a form that tokenizes back to it."""
    is_initials = "&" in token and token.islower() and " " not in token  # Not a user's name.
    return token.upper() if is_initials else _BRACKET_SIGNS.get(token, token)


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
