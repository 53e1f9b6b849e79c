"""Attention pictures as files in one folder."""

import itertools
import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from keras_caption.files import writing_to
from keras_caption.reports.attention import figures
from keras_caption.reports.figure_files import FORMATS, write_figure

if TYPE_CHECKING:
    from keras_caption.inference.captioner import Attention

LONGEST_STEM_BYTES = 200  # File systems allow 255, with the number and the suffixes.


class AttentionFolder:
    """Writes each map as NAME.KIND.pdf and .png. A second image of that name becomes NAME-2.

    Args:
        path: The folder.
        overwrite: Replace files of the same names.
        images: The pictures being captioned, which are never replaced.
    """

    def __init__(self, path: Path, overwrite: bool, images: Iterable[Path] = ()) -> None:
        with writing_to(path):
            path.mkdir(parents=True, exist_ok=True)
        self.path, self.overwrite = path, overwrite
        self._images = set(map(os.path.realpath, images))
        self._taken: set[str] = set()

    def add(self, image: Path, attention: "Attention") -> list[str]:
        """Draw one image's maps, and give a message for each file that was in the way."""
        stem = self._free_stem(image)
        refusals = []
        for (kind, figure), suffix in itertools.product(figures(attention).items(), FORMATS):
            file = self.path / f"{stem}.{kind}.{suffix}"
            if os.path.realpath(file) in self._images:
                refusals.append(f"{file} is among the images, and was kept. Draw maps elsewhere.")
            elif os.path.lexists(file) and not self.overwrite:
                refusals.append(f"{file} exists and was kept. Add --overwrite to replace it.")
            else:
                write_figure(file, figure)
        return refusals

    def _free_stem(self, image: Path) -> str:
        base = os.fsencode(image.stem)[:LONGEST_STEM_BYTES].decode(errors="ignore") or "image"
        stem, number = base, 1
        while _folded(stem) in self._taken:
            number += 1
            stem = f"{base}-{number}"
        self._taken.add(_folded(stem))
        return stem


def _folded(name: str) -> str:
    """Equal for names that macOS or Windows would take for the same file."""
    return unicodedata.normalize("NFC", name).casefold()
