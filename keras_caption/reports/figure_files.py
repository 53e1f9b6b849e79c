"""Figures as PDF and PNG files. Each names its maker, so that no other file is replaced."""

import io
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_caption.errors import StorageError
from keras_caption.files import atomic_path, is_replaceable, writing_to
from keras_caption.progress import warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure


FOLDER = "figures"
RUN_FIGURES = ("curves",)
COMPARISON_FIGURES = ("scores", "curves", "validation-cider", "attention")
MAKER = "keras_caption figure"  # See `files.SIGNATURES`.
# With no date, equal figures are equal files.
METADATA: dict[str, dict[str, Any]] = {
    "pdf": {"Creator": MAKER, "Producer": MAKER, "CreationDate": None},
    "png": {"Software": MAKER},
}
FORMATS = tuple(METADATA)


def write_figure(path: Path, figure: "Figure") -> None:
    """Write one file, in the format of its suffix."""
    suffix = path.suffix.removeprefix(".")
    figure.savefig(content := io.BytesIO(), format=suffix, metadata=METADATA[suffix])
    with atomic_path(path) as draft:
        draft.write_bytes(content.getvalue())


def write_figures(
    folder: Path, names: Collection[str], draw: Callable[[], Mapping[str, "Figure"]]
) -> None:
    """Bring our figures in `folder` up to date. What is in the way is kept, with a warning.

    Args:
        folder: A run's or a comparison's `figures/`.
        names: All that such a folder can hold. Earlier ones that are not drawn again are removed.
        draw: Returns the figures by name.
    """
    figures = draw()
    try:
        remove_figures(folder, names)
        for name, figure in figures.items():
            for path in _paths(folder, [name]):
                if os.path.lexists(path):
                    warn(f"{path} was not drawn by keras_caption, so it is kept, not redrawn.")
                else:
                    write_figure(path, figure)
    except StorageError as error:  # Windows cannot replace a PDF that is open in a viewer.
        warn(f"{error} The figures are not up to date.")


def remove_figures(folder: Path, names: Collection[str]) -> None:
    """Delete those figures of these names that we drew."""
    for path in _paths(folder, names):
        with writing_to(path):
            if os.path.lexists(path) and is_replaceable(path, f"figure{path.suffix}"):
                path.unlink()


def _paths(folder: Path, names: Collection[str]) -> list[Path]:
    return [folder / f"{name}.{suffix}" for name in names for suffix in FORMATS]
