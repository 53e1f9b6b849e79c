"""Tell captions from the other text that data sets keep beside their images."""

import re
from collections import Counter
from collections.abc import Sequence

from keras_caption.data.file_names import is_url, names_image

_SAMPLE = 1000
_START = 300
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
# A few words with one of these are a short caption, such as "a dog". With none they are a label.
_PHRASE = re.compile(
    r"(?<![\w-])(an?|the|two|three|of|in|on|at|with|is|are|une?|una|eine?|l[ae]|el)\s",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"[,;|\uff0c\u3001]")
_FILE_NAME = re.compile(r"[!-~]*[/\\]\S+|([!-~]*|[^/\\]*[/\\].*)\S\.[A-Za-z][A-Za-z0-9]{1,4}")
_DATA = re.compile(r"""\[?\{\s*["'].*|<\?xml.*|<(?!s>)(\w++)[ >].*</\w+>.*""")
_REQUEST = re.compile(
    r".*([?\uff1f]|<image>.*)|(please|describe|write|provide|generate) .*", re.IGNORECASE
)
NEVER_CAPTIONS = ("URLs", "file names", "numbers or ids", "JSON or XML")


def non_caption_kind(texts: Sequence[str]) -> tuple[str, str] | None:
    """Return what half or more of `texts` are instead of captions, and an example; or None."""
    sample = [text.strip()[:_START] for text in texts[:: len(texts) // _SAMPLE + 1]]
    kinds = [_kind_of(text) for text in sample]
    counts = Counter(kind for kind in kinds if kind)
    if counts and 2 * counts.total() >= len(sample):
        [(kind, _)] = counts.most_common(1)
        return kind, sample[kinds.index(kind)]
    if len(sample) > 3 and len(set(sample)) <= max(1, len(sample) // 50):
        return "a prompt or labels, repeated for many images", sample[0]
    return None


def _kind_of(text: str) -> str | None:
    words = text.split()
    is_token = len(words) == 1 and not _UNSPACED.search(text)
    if is_url(text) and len(words) == 1:
        return "URLs"
    if (names_image(text) and len(words) < 5) or _FILE_NAME.fullmatch(text):
        return "file names"
    digits, letters = sum(map(str.isdecimal, text)), sum(map(str.isalpha, text))
    if digits >= letters or (is_token and digits and not _SEPARATOR.search(text)):
        return "numbers or ids"
    if _DATA.fullmatch(text):
        return "JSON or XML"
    if _REQUEST.fullmatch(text):
        return "questions or instructions"
    if _is_list(text) or 3 * sum("_" in word or word[0] == "#" for word in words) >= len(words) > 2:
        return "lists of tags"
    is_name = _length(text) <= (5 if text.istitle() else 3)
    return "class labels" if is_name and not _PHRASE.search(text) else None


def _is_list(text: str) -> bool:
    parts = sum(bool(part.strip()) for part in _SEPARATOR.split(text))
    is_prose = _PHRASE.match(text) or ", and " in text or text.endswith("。")
    return parts > (4 if is_prose else 1) and _length(text) <= 2.5 * parts


def _length(text: str) -> float:
    """Return the number of words. In a script without spaces, one has about 1.5 characters."""
    rest, characters = _UNSPACED.subn(" ", text)
    return characters / 1.5 + sum(any(map(str.isalnum, word)) for word in rest.split())
