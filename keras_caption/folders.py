"""Find the images and other files in a folder."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from keras_caption.files import is_ours
from keras_caption.progress import printable, warn

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".mpo", ".png", ".apng", ".gif", ".bmp", ".webp"}
    | {".avif", ".heic", ".heif", ".hif", ".tif", ".tiff", ".jp2", ".j2k", ".jpf", ".jpx"}
    | {".ppm", ".pgm", ".pbm", ".pnm"}
)
UNSUPPORTED_SUFFIXES = frozenset(
    {".jxl", ".jxr", ".wdp", ".bpg", ".qoi", ".tga", ".pcx", ".dds", ".dib", ".ico", ".icns"}
    | {".psd", ".psb", ".xcf", ".kra", ".svg", ".svgz", ".eps", ".emf", ".wmf", ".pam", ".pfm"}
    | {".exr", ".hdr", ".dcm", ".dicom", ".fits", ".xbm", ".xpm", ".sgi", ".raw", ".dng", ".crw"}
    | {".cr2", ".cr3", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw", ".x3f"}
    | {".iiq", ".3fr", ".fff", ".rwl", ".rwz", ".sr2", ".srf", ".mrw", ".mdc", ".erf", ".gpr"}
    | {".kdc", ".dcr", ".k25", ".mef", ".mos", ".ori", ".bay", ".cs1", ".eip", ".ari"}
)
# Where other programs keep thumbnails, deleted files, snapshots and libraries.
_FOREIGN_FOLDER = re.compile(
    r"@eaDir|@sharebin|@sharesnap|#recycle|#snapshot"  # Synology
    r"|@Recycle|@Recently-Snapshot|@__thumb|@Transcode"  # QNAP
    r"|~snapshot|@GMT-[\d.-]+|lost\+found|Network Trash Folder"  # Other file servers
    r"|\$RECYCLE\.BIN|(?-i:RECYCLER)|System Volume Information"  # Windows
    r"|Backups\.backupdb|iPod Photo Cache|iPhoto Library|.+\.fcpbundle"  # macOS
    r"|.+\.(migrated)?(photos?|ap|imovie|lr)library|.+\.(lrdata|lrcat-data|cocatalog)",
    re.IGNORECASE,
)


def find_images(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Replace each folder by the images under it, sorted. Other paths stay, in their order.

    A path that does not exist stays too, so that `load_image` names it and the rest finish.
    """
    found: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            found += sorted(file for file in users_files(path) if is_image_name(file.name))
        else:
            found.append(path)
    return list(dict.fromkeys(found))


def warn_of_unsupported(files: Iterable[Path]) -> None:
    """Warn of the images among `files` that are skipped because of their format."""
    if skipped := [file for file in files if file.suffix.lower() in UNSUPPORTED_SUFFIXES]:
        kinds = ", ".join(sorted({file.suffix.lower() for file in skipped}))
        more = f" and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
        warn(
            f"Skipping {printable(str(skipped[0]))}{more}: {kinds} images cannot be read. "
            f"Convert them to JPEG, PNG, WebP or TIFF."
        )


def is_image_name(name: str) -> bool:
    """Return True if `name` has the suffix of a supported image format."""
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def foreign_folder(path: Path) -> Path | None:
    """Return the folder above `path` that belongs to another program, if there is one."""
    return next((each for each in path.parents if _FOREIGN_FOLDER.fullmatch(each.name)), None)


def skipping_foreign(folders: Collection[str | Path]) -> str:
    """Return the message that other programs' `folders` are skipped."""
    more = f" and {len(folders) - 1:,} more" if len(folders) > 1 else ""
    return (
        f"Skipping {printable(min(map(str, folders)))}{more}: "
        "another program's thumbnails, deleted files, snapshots or library."
    )


def without_foreign(places: dict[Path, Path]) -> dict[Path, Path]:
    """Leave out the images in other programs' folders, unless there are no others.

    `photos/*` and `find` name such folders too. One that is named alone is meant.
    """
    foreign = {path: folder for path in places if (folder := foreign_folder(path))}
    if 0 < len(foreign) < len(places):
        warn(skipping_foreign(set(foreign.values())))
        return {path: place for path, place in places.items() if path not in foreign}
    return places


def users_files(folder: Path) -> list[Path]:
    """Return the files of a folder that the user named, and warn of the images left out."""
    files = [Path(entry.path) for entry in walk(folder)]
    warn_of_unsupported(files)
    return files


def visible_files(root: Path, max_folders: int | None = None) -> Iterator[Path]:
    """Yield the paths of the files that `walk` finds, for a search."""
    return (Path(entry.path) for entry in walk(root, max_folders, reports_foreign=False))


def walk(
    root: Path,
    max_folders: int | None = None,
    follow_links: bool = True,
    report: Callable[[str], None] = warn,
    reports_foreign: bool = True,
) -> Iterator[os.DirEntry[str]]:
    """Yield the files under `root`, shallowest first.

    Hidden files, other programs' folders and the figures that we drew are left out.

    Args:
        root: The folder.
        max_folders: Stop after this many folders, and pass over unreadable ones in silence.
        follow_links: Enter linked folders, each once. Otherwise links are yielded like files.
        report: Is told of each folder that cannot be read.
        reports_foreign: Tell it of other programs' folders too, once, at the end.
    """
    folders = [os.fspath(root)]
    visited: set[str] = set()
    foreign = []
    for folder in folders:
        if len(visited) == max_folders:
            return
        if (target := os.path.realpath(folder)) in visited:
            continue
        visited.add(target)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            if max_folders is None:
                report(f"Skipping the folder {printable(folder)}: {error.strerror}.")
            continue
        figures = _own_figures(entries)
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__MACOSX" or entry.path in figures:
                continue
            # `entry.is_dir` raises for a link that points at itself.
            if entry.is_symlink():
                is_folder = follow_links and os.path.isdir(entry.path)  # noqa: PTH112
            else:
                is_folder = entry.is_dir()
            if not is_folder:
                yield entry
            elif _FOREIGN_FOLDER.fullmatch(entry.name):
                foreign.append(entry.path)
            else:
                folders.append(entry.path)
    if foreign and reports_foreign:
        report(skipping_foreign(foreign))


def _own_figures(entries: list[os.DirEntry[str]]) -> set[str]:
    """Return the paths of our curves and attention maps. Each has a PDF twin, so few are opened."""
    twins = (f"{entry.path[:-4]}.png" for entry in entries if entry.name.endswith(".pdf"))
    return {path for path in twins if is_ours(Path(path), "figure.png")}


def images_under(path: Path) -> dict[Path, Path]:
    """Map an image, or each image in a folder, to its relative path in a parallel folder."""
    images = find_images([path])
    return {image: image.relative_to(path.parent if image == path else path) for image in images}
