"""Find the images and other files in a folder."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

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
)


def find_images(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Replace each folder by the images under it, sorted. Other paths stay, in their order.

    A path that does not exist stays too, so that `load_image` names it and the rest finish.
    """
    found: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            files = sorted(visible_files(path))
            warn_of_unsupported(files)
            found += (file for file in files if is_image_name(file.name))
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


def visible_files(root: Path, max_folders: int | None = None) -> Iterator[Path]:
    """Yield the paths of the files that `walk` finds."""
    return (Path(entry.path) for entry in walk(root, max_folders))


def walk(
    root: Path,
    max_folders: int | None = None,
    follow_links: bool = True,
    report: Callable[[str], None] = warn,
) -> Iterator[os.DirEntry[str]]:
    """Yield the files under `root`, shallowest first, without hidden files and `__MACOSX`.

    Args:
        root: The folder.
        max_folders: Stop after this many folders, and pass over unreadable ones in silence.
        follow_links: Enter linked folders, each once. Otherwise links are yielded like files.
        report: Is told of each folder that cannot be read.
    """
    folders = [os.fspath(root)]
    visited: set[str] = set()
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
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            # `entry.is_dir` raises for a link that points at itself.
            if entry.is_symlink():
                is_folder = follow_links and os.path.isdir(entry.path)  # noqa: PTH112
            else:
                is_folder = entry.is_dir()
            if is_folder:
                folders.append(entry.path)
            else:
                yield entry


def images_under(path: Path) -> dict[Path, Path]:
    """Map an image, or each image in a folder, to its relative path in a parallel folder."""
    images = find_images([path])
    return {image: image.relative_to(path.parent if image == path else path) for image in images}
