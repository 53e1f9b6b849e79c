"""Know an image by its content, whatever its file is called.

The checksum tells whether two files are equal, and so have the same features. The fingerprint
tells whether they show the same photograph, even after one was saved again or resized.
"""

import contextlib
import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import imagehash
import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from keras_caption.checksums import memoized
from keras_caption.errors import ImageError
from keras_caption.images import MAX_PIXELS, load_image
from keras_caption.prefetch import THREADS, mapped
from keras_caption.progress import progress_bar, silence

# A fingerprint is a pHash of 16 x 16 bits, and then the mean color of each quarter, since pHash
# sees no color. Models store fingerprints, so a change here needs a new model format.
HASH_SIDE, HASH_BYTES, FINGERPRINT_BYTES = 16, 32, 44
THUMBNAIL_SIDE = 64
# How far a copy may lie from its original. `benchmarks/identity.py matches` measures both errors.
MAX_BITS, MAX_COLOR_LEVELS = 24, 8
# With less contrast than this, the bits of a pHash are rounding noise.
MIN_CONTRAST = 4
COARSE_SIDE = 6
_FILES_PER_TASK = 256


class Identity(NamedTuple):
    """A file's SHA-256, and its fingerprint, which is empty if it cannot be decoded."""

    checksum: str
    fingerprint: bytes


def identify(paths: Iterable[Path | None]) -> tuple[dict[Path, Identity], dict[Path, str]]:
    """Return each file's identity, and the reason for each that cannot be opened.

    An unchanged file is read only once, in this process or any other.
    """
    files = [path for path in dict.fromkeys(paths) if path]
    tasks = [files[at : at + _FILES_PER_TASK] for at in range(0, len(files), _FILES_PER_TASK)]
    identities, failures = {}, {}
    bar = progress_bar("Checking images", len(files), "image")
    # Whoever uses the pixels warns of them.
    with bar, silence(), memoized("identities-1", _read) as lookup:

        def look_up(task: list[Path]) -> int:
            for path in task:
                try:
                    checksum, fingerprint = lookup(path)
                    identities[path] = Identity(checksum, bytes.fromhex(fingerprint))
                except (OSError, ValueError) as error:
                    failures[path] = str(getattr(error, "strerror", None) or error)
            return len(task)

        for count in mapped(look_up, tasks, THREADS, THREADS):
            bar.update(count)
    return identities, failures


def fingerprints_of(paths: Sequence[Path | None]) -> list[bytes]:
    """Return a fingerprint for each path. It is empty where there is no readable image."""
    identities, _ = identify(paths)
    found = (path and identities.get(path) for path in paths)
    return [identity.fingerprint if identity else b"" for identity in found]


def _read(path: Path) -> tuple[str, str]:
    content = path.read_bytes()
    return hashlib.sha256(content).hexdigest(), fingerprint(content).hex()


def fingerprint(content: bytes) -> bytes:
    """Return the fingerprint of an image file's content, or no bytes if it cannot be decoded."""
    try:
        image = load_image(_drafted(content))
    except ImageError:
        return b""
    thumbnail = image.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR, reducing_gap=3)
    colors = thumbnail.reduce(THUMBNAIL_SIDE // 2).tobytes()
    if np.ptp(np.asarray(thumbnail.convert("L"))) < MIN_CONTRAST:
        # Nothing shows that two blank images are one, so only equal files match.
        return hashlib.sha256(content).digest() + colors
    return np.packbits(imagehash.phash(thumbnail, HASH_SIDE).hash).tobytes() + colors


def _drafted(content: bytes) -> Image.Image | bytes:
    """Have a JPEG decode at a fraction of its size, which is several times faster."""
    with contextlib.suppress(Exception):  # `load_image` judges whatever else this may be.
        image = JpegImageFile(io.BytesIO(content))
        if image.width * image.height <= MAX_PIXELS:
            image.draft(None, (2 * THUMBNAIL_SIDE,) * 2)
            return image
    return content


def coarse_part(fingerprint: bytes) -> bytes:
    """Return the bits of the lowest frequencies, which nearly every copy has unchanged."""
    bits = np.unpackbits(np.frombuffer(fingerprint, np.uint8, HASH_BYTES)).reshape(HASH_SIDE, -1)
    return bits[:COARSE_SIDE, :COARSE_SIDE].tobytes()


def similar(fingerprints: Iterable[bytes]) -> dict[bytes, set[bytes]]:
    """Map each fingerprint that has near matches to them. Equal ones count as one."""
    distinct = list(set(fingerprints) - {b""})
    rows = np.frombuffer(b"".join(distinct), np.uint8).reshape(-1, FINGERPRINT_BYTES)
    hashes, colors = rows[:, :HASH_BYTES].copy(), rows[:, HASH_BYTES:].T.astype(np.int16)
    matches: dict[bytes, set[bytes]] = {}
    for left, right in _candidates(hashes):
        for levels in colors:  # One at a time, since each leaves far fewer pairs for the next.
            is_near = np.abs(levels[left] - levels[right]) <= MAX_COLOR_LEVELS
            left, right = left[is_near], right[is_near]
        is_near = np.unpackbits(hashes[left] ^ hashes[right], axis=1).sum(axis=1) <= MAX_BITS
        for one, other in zip(left[is_near].tolist(), right[is_near].tolist(), strict=True):
            matches.setdefault(distinct[one], set()).add(distinct[other])
            matches.setdefault(distinct[other], set()).add(distinct[one])
    return matches


def _candidates(hashes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the pairs of hashes that have one of their 16 rows in common: multi-index hashing.

    Those are all pairs within 15 bits, and nearly all within `MAX_BITS`.
    """
    for keys in hashes.view(np.uint16).T:
        order = np.argsort(keys, kind="stable")
        ordered, starts = keys[order], np.arange(len(keys))
        for gap in range(1, len(keys)):
            starts = starts[starts + gap < len(keys)]
            starts = starts[ordered[starts] == ordered[starts + gap]]
            if not starts.size:
                break
            yield order[starts], order[starts + gap]


def are_among(fingerprints: Sequence[bytes], others: Iterable[bytes]) -> list[bool]:
    """Return for each fingerprint whether one of `others` shows the same photograph."""
    known = set(others) - {b""}
    matches = similar([*fingerprints, *known])
    return [each in known or not known.isdisjoint(matches.get(each, ())) for each in fingerprints]
