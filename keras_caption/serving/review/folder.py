"""The images of a folder, with their sidecars. Nothing here follows a symbolic link."""

import contextlib
import functools
import hashlib
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from keras_caption.checksums import Memo
from keras_caption.data.file_names import clean_name
from keras_caption.data.readers.sidecar import existing_sidecars
from keras_caption.data.sidecars import SidecarFormat, sidecar_format
from keras_caption.errors import ConfigError, DataError, StorageError, reported_as
from keras_caption.folders import walk, warn_of_unsupported
from keras_caption.progress import printable, warn


@dataclass(frozen=True)
class Sidecar:
    """An image's text file, which need not exist.

    Attributes:
        name: Relative to the folder, with forward slashes.
        stamp: As of the last scan. None if there was no such file.
    """

    name: str
    stamp: str | None


@dataclass(frozen=True)
class ImageFile:
    """An image as of the last scan.

    Attributes:
        id: What the page calls it, so that no request ever holds a path.
        name: Relative to the folder, with forward slashes.
        stamp: Changes when the file does.
        sidecar: Its text file.
    """

    id: str
    name: str
    stamp: str
    sidecar: Sidecar

    @property
    def size(self) -> int:
        return int(self.stamp.partition("-")[0])


class Folder:
    """A folder of images, with its subfolders.

    Attributes:
        given: The folder as the user named it.
        encoding: That of its sidecars, if the user named one.
        images: By id, in the order of their names, as of the last `scan`.
    """

    def __init__(
        self, given: str, sidecar_extension: str | None = None, encoding: str | None = None
    ) -> None:
        self.given, self.extension, self.encoding = given, sidecar_extension, encoding
        with reported_as(ConfigError, "Cannot use --encoding", LookupError):
            "".encode(encoding or "utf-8")
        self.root = Path(os.path.realpath(os.path.expanduser(given)))  # noqa: PTH111
        if not os.path.isdir(self.root):  # noqa: PTH112 - pathlib raises for a name too long
            raise DataError(f"There is no folder {given}.")
        self.images: dict[str, ImageFile] = {}
        self._format = sidecar_format(sidecar_extension, encoding)
        self._stamps: dict[str, str] = {}
        self._texts: dict[str, tuple[str, str]] = {}
        self._checksum = Memo()
        self._spellings: dict[str, str | None] = {}
        self._warn_once = functools.cache(warn)
        self.scan()
        if not self.images:
            raise DataError(f"There are no images in {given}.")

    def scan(self) -> None:
        stamps = dict(sorted(self._files()))
        if stamps == self._stamps:
            return
        if not self._stamps:
            warn_of_unsupported(map(Path, stamps))
        self._stamps = stamps
        existing = _as_names(existing_sidecars(list(map(Path, stamps)), self.extension))
        images = (
            ImageFile(digest(name), name, stamps[name], Sidecar(text, stamps.get(text)))
            for name, text in (self.targets(self._format) | existing).items()
        )
        self.images = {image.id: image for image in images}
        self._spellings = {}

    def name_of(self, written: str) -> str:
        """Return the name of the image that a path in a file means, or else that path."""
        if digest(written) in self.images:
            return written
        if not self._spellings:
            for image in self.images.values():
                spelling = self._spelling(image.name)
                self._spellings[spelling] = None if spelling in self._spellings else image.name
        return self._spellings.get(self._spelling(written)) or written

    def has_changed(self, images: Iterable[ImageFile]) -> bool:
        """Return True if any of `images` was replaced or removed since the last scan."""
        return any(self.stamp(image.name, exact=False) != image.stamp for image in images)

    def checksum(self, name: str) -> str | None:
        """Return the SHA-256 of a file's present content, or None if it cannot be read."""
        with contextlib.suppress(OSError, StorageError):
            return str(self._checksum(self.path(name)))
        return None

    def targets(self, sidecars: SidecarFormat) -> dict[str, str]:
        """Map each image's name to that of the sidecar which a new caption goes in."""
        return _as_names(sidecars.targets(list(map(Path, self._stamps))))

    def path(self, name: str) -> Path:
        """Return the place of a file or folder, which need not exist. Ask anew for each use.

        Raises:
            StorageError: It is a link, lies behind one, or is a pipe or a device.
        """
        place = os.path.join(self.root, *name.split("/"))  # noqa: PTH118 - pathlib is slow
        if os.path.realpath(place) != place:
            raise StorageError(f"{name} is a symbolic link or lies behind one; none is followed.")
        is_ordinary = os.path.isfile(place) or os.path.isdir(place)  # noqa: PTH112, PTH113
        if os.path.exists(place) and not is_ordinary:  # noqa: PTH110
            raise StorageError(f"{name} is not an ordinary file.")
        return Path(place)

    def stamp(self, name: str, exact: bool = True) -> str | None:
        """Return a file's present stamp, or None if there is no such file."""
        try:
            return _stamp(os.lstat(f"{self.root}/{name}"), exact)
        except OSError:
            return None

    def text(self, sidecar: Sidecar) -> str | None:
        """Read a sidecar's present text. Return None if it does not exist.

        Raises:
            CaptionError: It cannot be read.
        """
        name = sidecar.name
        if not (stamp := self.stamp(name)):
            return None
        if self._texts.get(name, (None,))[0] != stamp:
            self._texts[name] = stamp, self._format.read(self.path(name))
        return self._texts[name][1]

    def _spelling(self, path: str) -> str:
        """Return what all ways to write one path share."""
        root = clean_name(self.root.as_posix())
        return posixpath.normpath(posixpath.join(root, clean_name(path))).casefold()

    def _files(self) -> Iterator[tuple[str, str]]:
        """Yield the name and stamp of each ordinary file."""
        links, start = [], len(os.path.join(self.root, ""))  # noqa: PTH118
        for entry in walk(self.root, follow_links=False, report=self._warn_once):
            name = entry.path[start:].replace(os.sep, "/")
            if entry.is_symlink():
                links.append(name)
            elif entry.is_file():
                with contextlib.suppress(OSError):  # It has just been removed.
                    yield name, _stamp(entry.stat())
        if links:
            more = f" and {len(links) - 1:,} more" if links[1:] else ""
            self._warn_once(f"Skipping {printable(min(links))}{more}: links are not followed.")


def digest(*parts: object) -> str:
    """Return a short hash of any values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _as_names(paths: Mapping[Path, Path]) -> dict[str, str]:
    return {image.as_posix(): sidecar.as_posix() for image, sidecar in paths.items()}


def _stamp(status: os.stat_result, exact: bool = False) -> str:
    """Return a file's stamp. Without `exact`, it survives a move to another disk."""
    stamp = f"{status.st_size}-{status.st_mtime_ns}"
    return f"{stamp}-{status.st_ino}-{status.st_ctime_ns}" if exact else stamp
