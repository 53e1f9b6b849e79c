"""Flickr8k, downloaded once into the cache."""

import os
from pathlib import Path

import numpy as np

from keras_caption.data.dataset import Dataset, Example
from keras_caption.errors import DataError
from keras_caption.files import atomic_path, cache_root, locked
from keras_caption.progress import note, progress_bar

FLICKR8K_URL = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k/"
SHA256 = {
    "Flickr8k_text.zip": "4992ddc8110e9aa49da5bf698522b0c8f11c448814a488584ee6bf040e5137e7",
    "Flickr8k_Dataset.zip": "61e4b111d32b24a55b69dafd91f4c3aec07391b7b9217face15dd35d517fe6de",
}
FLICKR8K_BYTES = 1_117_760_547


def has_flickr8k() -> bool:
    """Return True if all of Flickr8k is in the cache."""
    return all((_folder() / Path(archive).stem).is_dir() for archive in SHA256)


def outline_of_flickr8k() -> Dataset:
    """Return made-up captions as many and as long as Flickr8k's, for a dry run to go by."""
    splits = ["train"] * 6000 + ["val"] * 1000 + ["test"] * 1000
    odds = np.arange(1, 9000) ** -1.35  # Zipf's law.
    rng = np.random.default_rng(0)
    words = rng.choice(len(odds), (len(splits), 5, 36), p=odds / odds.sum()).astype(str)
    lengths = rng.gamma(8, 10.8 / 8, words.shape[:2]).round().astype(int).clip(2)
    examples = (
        Example(
            f"{n}.jpg",
            f"{n}.jpg",
            None,
            tuple(" ".join(row[:length]) for row, length in zip(words[n], lengths[n], strict=True)),
            split,
        )
        for n, split in enumerate(splits)
    )
    return Dataset("flickr8k", "flickr", tuple(examples))


def _folder() -> Path:
    return cache_root() / "datasets" / "flickr8k"


def fetch_flickr8k(with_images: bool) -> Path:
    """Return the folder that holds Flickr8k's text files and, if asked for, its images."""
    folder = _folder()
    for archive in SHA256 if with_images else ["Flickr8k_text.zip"]:
        unpacked = folder / Path(archive).stem
        if not unpacked.is_dir():
            with locked(folder, wait_seconds=-1):
                if not unpacked.is_dir():  # Another process may have fetched it while we waited.
                    _fetch(folder / archive, unpacked)
    return folder


def _fetch(archive: Path, unpacked: Path) -> None:
    import pooch

    source = (os.environ.get("KERAS_CAPTION_FLICKR8K_URL") or FLICKR8K_URL).rstrip("/") + "/"
    # One that the user put there is theirs. Ours stays in the draft, and goes with it.
    is_at_hand = archive.exists()
    if is_at_hand and pooch.file_hash(str(archive)) != SHA256[archive.name]:
        raise DataError(f"{archive} has the wrong checksum. Remove it, and it will be downloaded.")
    origin = archive if is_at_hand else source + archive.name
    note(f"Fetching {origin} into {archive.parent}")
    pooch.get_logger().setLevel("WARNING")
    bar = progress_bar(archive.name, 1, "B", unit_scale=True)  # pooch sets the total.
    downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=2**16, timeout=60)
    with atomic_path(unpacked) as draft, bar:
        folder = archive.parent if is_at_hand else draft.parent
        store = pooch.Pooch(folder, source, SHA256, retry_if_failed=2)
        try:
            store.fetch(archive.name, pooch.Unzip(extract_dir=str(draft.absolute())), downloader)
        except (OSError, ValueError) as error:
            raise DataError(
                f"Cannot fetch {origin} ({error}). Run the command again, "
                f"or get the file another way and put it in {archive.parent}."
            ) from None
