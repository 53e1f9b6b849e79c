"""The many ways to name one image: a COCO id, a path from any system, a file name, a stem."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Generic, TypeVar
from urllib.parse import unquote

from keras_caption.folders import IMAGE_SUFFIXES, is_image_name

T = TypeVar("T")

_MAX_FOLDERS = 64
# A regular expression for the end of an image's file name. Use it with re.IGNORECASE.
IMAGE_ENDING = rf"\.(?:{'|'.join(sorted(suffix[1:] for suffix in IMAGE_SUFFIXES))})\b"
# How token files number a caption: `#0`, or with a language as in Flickr8k-CN, `#zhc#0`.
NUMBER_ENDING = r"#((?:[A-Za-z_-]{2,10}#)?\d+)"
# Flickr8k has a stray `.jpg.1#0`, too.
_NUMBERED_NAME = re.compile(rf"(.*{IMAGE_ENDING}(?:\.\d+)?){NUMBER_ENDING}", re.IGNORECASE)
_NUMBERED_ID = re.compile(rf"([^\s#]+){NUMBER_ENDING}")
_URL = re.compile(r"\s*(https?|ftp|s3|gs)://\S", re.IGNORECASE)
_IMAGE_NUMBER = re.compile(r"(?:COCO_[a-z]+\d{4}_)?0*(\d+)", re.IGNORECASE | re.ASCII)
_LABEL_STUDIO = re.compile(r"/data/(?:upload/(?:\d+/)?(?:[0-9a-f]{8}-)?|local-files/\?d=)")


def clean_name(value: object) -> str:
    """Return a value as an id or a path with forward slashes, or "" if it is neither."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int) or isinstance(value, bool):
        return ""
    name = unicodedata.normalize("NFC", str(value)).strip().replace("\\", "/")
    return re.sub(r"(?<![^/])\./", "", name) if "./" in name else name


def without_number(name: str, is_id: bool = False) -> tuple[str, str | None]:
    """Split `a.jpg#3`, or with `is_id` also `a#3`, into its image and its caption number."""
    numbered = "#" in name and (_NUMBERED_ID if is_id else _NUMBERED_NAME).fullmatch(name)
    return (numbered[1], numbered[2]) if numbered else (name, None)


def names_image(value: object) -> bool:
    """Return True if a cell holds an image's file name, with or without a caption's number."""
    if not isinstance(value, str):
        return False
    name, number = without_number(value.strip())
    return number is not None or is_image_name(name)


def is_url(value: object) -> bool:
    return isinstance(value, str) and _URL.match(value) is not None


def local_name(name: str) -> str:
    """Return an image's name on disk, without what a URL or a Label Studio upload adds."""
    if upload := _LABEL_STUDIO.search(name):
        return unquote(name[upload.end() :])
    return unquote(name.partition("?")[0]) if is_url(name) else name


def base_name(name: str) -> str:
    return name.rpartition("/")[2]


def stem(name: str) -> str:
    """Return the base name without an image's suffix. Any other dot is part of the name."""
    base = base_name(name)
    return base.rpartition(".")[0] if is_image_name(base) else base


def image_number(name: str) -> str | None:
    """Return the 42 of `42`, `000042.jpg` or `COCO_val2014_000000000042.jpg`."""
    match = _IMAGE_NUMBER.fullmatch(stem(name))
    return match[1] if match else None


def folder_of(name: str) -> str:
    """Return the last folder in a name, without case. Empty if it has none."""
    return base_name(name.rpartition("/")[0]).casefold()


def shortest_unique_names(paths: Collection[str]) -> dict[str, str]:
    """Return each path's file name, with only as many folders as tell it from its namesakes."""
    namesakes = defaultdict(list)
    for path in paths:
        namesakes[base_name(path)].append(path)
    names: dict[str, str] = {}
    for group in namesakes.values():
        for depth in (1, 2, 3):
            tails = ["/".join(path.split("/")[-depth:]) for path in group]
            if len(set(tails)) == len(group):
                break
        else:
            tails = group
        names.update(zip(group, tails, strict=True))
    return names


class NameIndex(Generic[T]):
    """An index by id and by file name. A name that several entries share finds none."""

    def __init__(self, entries: Iterable[tuple[str, str, T]]) -> None:
        """Index `entries`, each an id, a file name and the thing to find."""
        self._by_id: dict[str, T] = {}
        self._by_name: dict[str, tuple[str, T] | None] = {}
        self._by_number: dict[str, tuple[str, T] | None] = {}
        self._folders: set[str] = set()
        for image_id, file_name, thing in entries:
            self._by_id[image_id] = thing
            self._folders.add(folder := folder_of(file_name))
            on_disk = base_name(local_name(file_name))
            for name in {file_name, base_name(file_name), stem(file_name), on_disk}:
                self._by_name[name] = None if name in self._by_name else (folder, thing)
            if number := image_number(on_disk):
                self._by_number[number] = None if number in self._by_number else (folder, thing)

    def find(self, name: str) -> T | None:
        name = clean_name(name)
        # A path may start with folders that the annotations know nothing of.
        parts = name.rsplit("/", _MAX_FOLDERS)
        for start in range(len(parts)):
            tail = "/".join(parts[start:])
            if tail in self._by_name and (is_image_name(tail) or tail not in self._by_id):
                return self._unless_elsewhere(self._by_name[tail], name)
            if tail in self._by_id:
                return self._by_id[tail]
        number = image_number(name) or ""
        # `7.jpg` is a name, which need not belong to the image with the id 7.
        if number in self._by_id and (stem(name) != number or not is_image_name(name)):
            return self._by_id[number]
        return self._unless_elsewhere(self._by_number.get(number), name)

    def _unless_elsewhere(self, found: tuple[str, T] | None, name: str) -> T | None:
        """Return what was found, unless `name` puts it in another of the data's folders."""
        if not found:
            return None
        (own, thing), asked = found, folder_of(name)
        return None if own and asked and asked != own and asked in self._folders else thing
