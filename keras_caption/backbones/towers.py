"""Download one tower of a checkpoint that has two. Captioning needs only SigLIP's vision tower."""

import json
import struct
from pathlib import Path
from typing import IO, Any, Literal

from keras_caption.backbones.pretrained import (
    WEIGHTS,
    PretrainedFiles,
    hub_errors,
    weights_checksum,
)
from keras_caption.errors import StorageError
from keras_caption.files import atomic_path, cache_root, locked
from keras_caption.progress import note, progress_bar

Tower = Literal["vision", "text"]
# The SHA-256 of each file that `copy_tower` makes, by hub id, revision and tower.
CHECKSUMS: dict[tuple[str, str | None, Tower], str] = {
    ("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", "vision"): (
        "0bcac20ea6bb5e64f6ce20416075900cab6525258d82b636ca7f52e8f2e07a85"
    ),
    ("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2", "vision"): (
        "fd50e27040d400ab07dec33a7c20ca79473a86bd7c6a2816774bd90120838c25"
    ),
    ("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2", "text"): (
        "ca4408160ff120ed2babca7f782df191512c68649896c12966bc99044399e297"
    ),
}
BLOCK_BYTES = 2**24
_HEADER_SIZE = struct.Struct("<Q")


def tower_file(files: PretrainedFiles, tower: Tower) -> Path | None:
    """Return a checked file with just `tower`. None if the whole checkpoint is to be used."""
    expected = CHECKSUMS.get((files.source, files.revision, tower))
    if not expected or files.at_hand(WEIGHTS):
        return None
    path = _path(tower, expected)
    if not path.exists():
        with locked(path.parent, wait_seconds=-1):
            if not path.exists():  # Another process may have fetched it while we waited.
                _download(files, tower, path, expected)
    if weights_checksum(path) != expected:
        raise StorageError(f"{path} is damaged. Delete it, and it will be downloaded again.")
    return path


def is_downloaded(files: PretrainedFiles) -> bool:
    """Return True if the weights that read images are on this machine."""
    expected = CHECKSUMS.get((files.source, files.revision, "vision"))
    return files.at_hand(WEIGHTS) or bool(expected and _path("vision", expected).exists())


def _path(tower: Tower, checksum: str) -> Path:
    return cache_root() / "backbones" / f"{tower}-{checksum[:16]}.safetensors"


def _download(files: PretrainedFiles, tower: Tower, path: Path, expected: str) -> None:
    from huggingface_hub import HfFileSystem

    note(f"Downloading the {tower} tower of {files.source}, once")
    with atomic_path(path) as draft:
        with hub_errors(files.source, WEIGHTS), draft.open("wb") as copy:
            remote = f"{files.source}/{WEIGHTS}"
            with HfFileSystem().open(remote, revision=files.revision, cache_type="none") as whole:
                copy_tower(whole, tower, copy)
        if weights_checksum(draft) != expected:
            raise StorageError(f"The download of {files.source} has the wrong checksum. Try again.")


def copy_tower(whole: IO[bytes], tower: Tower, copy: IO[bytes]) -> None:
    """Copy one tower's tensors, which lie side by side, from a safetensors file to a new one."""
    [header_bytes] = _HEADER_SIZE.unpack(whole.read(_HEADER_SIZE.size))
    tensors: dict[str, Any] = json.loads(whole.read(header_bytes))
    tensors = {name: each for name, each in tensors.items() if name.startswith(f"{tower}_model.")}
    offsets = [offset for each in tensors.values() for offset in each["data_offsets"]]
    start, stop = min(offsets), max(offsets)
    for each in tensors.values():
        each["data_offsets"] = [offset - start for offset in each["data_offsets"]]
    header = json.dumps(tensors, sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    copy.write(_HEADER_SIZE.pack(len(header)) + header)
    whole.seek(_HEADER_SIZE.size + header_bytes + start)
    with progress_bar("Downloading", stop - start, "B", unit_scale=True) as bar:
        for place in range(start, stop, BLOCK_BYTES):
            bar.update(copy.write(whole.read(min(BLOCK_BYTES, stop - place))))
