"""Where this machine keeps each folder backbone. Model files get shared, so they do not say."""

import contextlib
import json
from pathlib import Path

from keras_caption.backbones.pretrained import WEIGHTS, PretrainedFiles, weights_checksum
from keras_caption.errors import StorageError
from keras_caption.files import cache_root, is_replaceable, write_json

FORMAT_VERSION = 1


def remember_folder(folder: str, checksum: str) -> None:
    """Record that the absolute `folder` holds the weights with this SHA-256."""
    known, path = _known_folders(checksum), _record(checksum)
    if folder not in known and is_replaceable(path, "backbone folders"):
        with contextlib.suppress(StorageError):  # A read-only cache must not stop captioning.
            write_json(path, {"format_version": FORMAT_VERSION, "folders": [folder, *known]})


def find_folder(checksum: str) -> str | None:
    """Return a recorded folder that still holds the weights with this SHA-256."""
    for folder in _known_folders(checksum):
        with contextlib.suppress(StorageError):
            if weights_checksum(PretrainedFiles(folder).file(WEIGHTS)) == checksum:
                return folder
    return None


def _known_folders(checksum: str) -> list[str]:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        folders = json.loads(_record(checksum).read_bytes())["folders"]
        return [folder for folder in folders if Path(folder).is_absolute()]
    return []


def _record(checksum: str) -> Path:
    return cache_root() / "backbones" / f"{checksum}.json"
