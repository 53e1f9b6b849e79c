"""Flickr8k, downloaded once into the cache."""

import os
import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from keras_caption.errors import DataError
from keras_caption.files import cache_root, locked, writing_to
from keras_caption.progress import note, progress_bar


class Archive(NamedTuple):
    name: str
    size: int
    sha256: str


FLICKR8K_URL = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k/"
FLICKR8K_TEXT = Archive(
    "Flickr8k_text.zip",
    2_340_801,
    "4992ddc8110e9aa49da5bf698522b0c8f11c448814a488584ee6bf040e5137e7",
)
FLICKR8K_PICTURES = Archive(
    "Flickr8k_Dataset.zip",
    1_115_419_746,
    "61e4b111d32b24a55b69dafd91f4c3aec07391b7b9217face15dd35d517fe6de",
)
_ATTEMPTS = 3
_TIMEOUT_SECONDS = 60


def fetch_flickr8k(with_pictures: bool) -> Path:
    """The folder that holds Flickr8k's text files and, if asked for, its pictures."""
    folder = cache_root() / "datasets" / "flickr8k"
    for archive in (FLICKR8K_TEXT, FLICKR8K_PICTURES) if with_pictures else (FLICKR8K_TEXT,):
        unpacked = folder / Path(archive.name).stem
        if unpacked.is_dir():
            continue
        with locked(folder, wait_seconds=-1):
            if not unpacked.is_dir():  # Another process may have fetched it while we waited.
                file = _download(archive, folder)
                unpack(file, unpacked)
                file.unlink()
    return folder


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a zip file. `folder` appears only once it is whole, and nothing lands outside it."""
    draft = folder.with_name(f".unpacking-{folder.name}")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        with writing_to(folder), zipfile.ZipFile(archive) as opened:
            names = [name for name in opened.namelist() if not name.startswith("__MACOSX/")]
            for name in names:
                # Windows paths are the stricter reading: both slashes divide, and drives count.
                if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
                    raise DataError(f"{archive} is refused: {name} would land outside its folder.")
            draft.mkdir(parents=True)
            with progress_bar(f"Unpacking {archive.name}", len(names), "file") as bar:
                for name in names:
                    opened.extract(name, draft)
                    bar.update()
            draft.rename(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DataError(f"{archive} is damaged: {error}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _download(archive: Archive, folder: Path) -> Path:
    import pooch
    import requests

    source = os.environ.get("KERAS_CAPTION_FLICKR8K_URL") or FLICKR8K_URL
    url = f"{source.rstrip('/')}/{archive.name}"
    # Kept under a name of our own, so that a later attempt or run goes on from its end.
    partial = folder / f".{archive.name}.partial"

    def continue_download(url: str, finished: str, _: object) -> None:
        have = partial.stat().st_size if partial.exists() else 0
        if have < archive.size:
            headers = {"Range": f"bytes={have}-"} if have else {}
            with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as reply:
                if reply.status_code == requests.codes.range_not_satisfiable:
                    partial.unlink(missing_ok=True)
                reply.raise_for_status()
                have = have if reply.status_code == requests.codes.partial_content else 0
                bar = progress_bar(archive.name, archive.size, "B", have, unit_scale=True)
                with bar, partial.open("ab" if have else "wb") as file:
                    for block in reply.iter_content(2**16):
                        bar.update(file.write(block))
                        if file.tell() > archive.size:
                            break
        partial.replace(finished)

    note(f"Fetching {url} ({archive.size / 1e6:,.0f} MB) into {folder}")
    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with writing_to(folder):
            for _ in range(_ATTEMPTS):
                try:
                    hashed = f"sha256:{archive.sha256}"
                    pooch.retrieve(url, hashed, archive.name, folder, downloader=continue_download)
                    return folder / archive.name
                except requests.HTTPError as error:
                    reason = f"the server refused ({str(error).partition(' for url')[0]})"
                except requests.RequestException:
                    reason = "the connection failed"
                except ValueError:
                    reason = "its checksum is wrong"
    finally:
        logger.disabled = was_disabled
    raise DataError(
        f"Cannot download {url}: {reason}. Run the command again to go on, "
        f"or get {archive.name} another way and put it in {folder}."
    )
