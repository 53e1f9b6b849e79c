"""What captions hold that is no word: start, end and padding markers, and markup."""

import html
import re
from collections.abc import Sequence
from html.entities import html5

_NAMES = (
    r"(?:start|begin|end|stop)(?:_?(?:seq|token|of_?(?:text|sentence|sequence|turn)))?"
    r"|[sbe]o[st]|pad(?:ding)?|null|cls|sep|im_(?:start|end)|eot_id"
)
_MARKER = re.compile(
    rf"</?s>|</?(?:{_NAMES})>|<\|(?:{_NAMES})\|>|\[(?:{_NAMES})\]|\#(?:start|end)\#"
    r"|\b(?:start|end)_?(?:seq|token)\b|\b(?:sos|eos)_?token\b",
    re.IGNORECASE,
)
# How Python prints bytes, as tutorials do that never decode a TensorFlow string.
_PRINTED_BYTES = re.compile(r"""b(['"])(.*)\1""")
# What is left of <start> and <end> after a tokenizer has dropped their brackets.
_BARE_PAIR = re.compile(r"(?:(start|sos|bos|ssss) )?(.*?)(?: (end|eos|eeee))?", re.IGNORECASE)
_BARE_ENDS = (" end", " eos", " eeee")
# Every marker, tag and entity has one of these. Most captions have none, and skip the slow search.
_HINT = re.compile(r"[<\[#&*]|seq|token")
_INLINE_TAGS = "a|b|i|u|em|strong|span|font|mark|small|sub|sup|code"
_BLOCK_TAGS = "p|br|hr|div|img|h[1-6]|ul|ol|li|html|body|figure|figcaption|caption|text|description"
_ATTRIBUTES = r"""(?:\s++[\w:-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>"']++))*+"""
_TAG = re.compile(rf"</?([a-z][\w:-]*+){_ATTRIBUTES}\s*+/?>", re.IGNORECASE)
_HTML_NAME = re.compile(f"({_INLINE_TAGS})|{_BLOCK_TAGS}", re.IGNORECASE)
_CLOSING_TAG = re.compile(r"</([\w:-]++)>")
_ENTITY = re.compile(r"&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|\w{2,31};)")
_TERMINAL_COLOR = re.compile(r"\x1b\[[0-9;]*+m")
_BOLD = re.compile(r"(?<![\w*])\*\*(?=\w)([^*]++)\*\*(?!\*)")
# JSON, a printed dict, or XML with elements inside elements.
_DOCUMENT = re.compile(
    r"""\[?\s*+\{\s*+["'][^"']*+["']\s*+:|<\?x"""
    rf"|<(?!(?:s|{_NAMES}|{_INLINE_TAGS}|{_BLOCK_TAGS})\b)([\w:-]++)[^<>]*+>\s*+<.*</\1>$",
    re.IGNORECASE,
)


def is_document(text: str) -> bool:
    """Return True if `text` is JSON or XML, and not a caption with some markup in it."""
    return _DOCUMENT.match(text) is not None


def without_markers(captions: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the captions without markers and markup, and the distinct ones that were found.

    `<unk>`, `<person>` and the like stay, because they stand for words.
    """
    found: list[str] = []
    cleaned = [_cleaned(caption, found) for caption in captions]
    # "Start" and "end" are words too, so they are markers only where most captions end so.
    wrapped = [text for text in cleaned if text.rstrip().lower().endswith(_BARE_ENDS)]
    if len(wrapped) > max(len(cleaned) / 2, 1):
        found += filter(None, _bare_pair(wrapped[0]).group(1, 3))
        cleaned = [_bare_pair(text)[2] for text in cleaned]
    return cleaned, list(dict.fromkeys(found))


def _bare_pair(caption: str) -> re.Match[str]:
    pair = _BARE_PAIR.fullmatch(" ".join(caption.split()))
    assert pair is not None  # Any one line matches.
    return pair


def _cleaned(caption: str, found: list[str]) -> str:
    """Return one caption without markers, tags and entities, and add these to `found`."""
    if printed := _PRINTED_BYTES.fullmatch(caption):
        found.append("b'...'")
        caption = printed[2]
    if not _HINT.search(caption.lower()):
        return caption
    for entity in _ENTITY.finditer(caption):
        if entity[1] in html5 or entity[1][0] == "#":
            found.append(entity[0])
            caption = caption.replace(entity[0], html.unescape(entity[0]))
    for name, pattern, kept in (("**", _BOLD, r"\1"), ("ESC[m", _TERMINAL_COLOR, "")):
        caption, count = pattern.subn(kept, caption)
        found += [name] * count
    found += _MARKER.findall(caption)
    caption = _MARKER.sub(" ", caption)
    closed = set(_CLOSING_TAG.findall(caption))

    def replacement(tag: re.Match[str]) -> str:
        known = _HTML_NAME.fullmatch(tag[1])
        if not known and tag[1] not in closed:
            return tag[0]
        found.append(f"<{tag[1]}>")
        return "" if known and known[1] else " "

    return _TAG.sub(replacement, caption)
