"""Put a complete, checked export in place, replacing nothing but an earlier export."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from keras_caption.errors import StorageError
from keras_caption.files import draft_folder, is_ours, keep_mode, writing_to


def sidecar_of(path: Path, format: str) -> Path:
    """Return the path of the JSON file that describes the export at `path`."""
    return path / "keras_caption.json" if format == "savedmodel" else Path(f"{path}.json")


def require_free(path: Path, format: str, overwrite: bool) -> None:
    """Refuse unless `path` and its sidecar are absent, or are an export that may be replaced."""
    if path.name in ("", "..") or path.suffix == ".keras":
        raise StorageError(f"An export cannot be called {path}. Give --out another name.")
    sidecar, wants_folder = sidecar_of(path, format), format == "savedmodel"
    taken = next(filter(os.path.lexists, (path, sidecar)), None)
    if taken is None:
        return
    with writing_to(path):
        is_empty_folder = path.is_dir() and not any(path.iterdir())
        if path.is_dir() != wants_folder or not (is_empty_folder or is_ours(sidecar, "export")):
            raise StorageError(
                f"{taken} is in the way, and is not a {format} export. Give --out another name."
            )
    if not overwrite:
        raise StorageError(f"{taken} exists. Add --overwrite to replace it.")


@contextlib.contextmanager
def drafted(path: Path, format: str, overwrite: bool) -> Iterator[Path]:
    """Yield a draft to write, with its sidecar. An error in the block leaves `path` as it was."""
    # A linked folder may lie on another disk, which a rename cannot reach.
    place = path.resolve() if format == "savedmodel" else path
    with writing_to(path), draft_folder(place.parent) as folder:
        draft = folder / place.name
        yield draft
        # Converting takes long enough for someone else to have taken the name.
        require_free(path, format, overwrite)
        # File by file, since users keep files of their own in a SavedModel's folder. The sidecar
        # comes first and the model last, so a kill leaves nothing that loads with the wrong parts.
        sidecar, model = sidecar_of(draft, format), draft
        if draft.is_dir():
            model = draft / "saved_model.pb"
        others = sorted(set(filter(Path.is_file, folder.rglob("*"))) - {sidecar, model})
        moves = {new: place.parent / new.relative_to(folder) for new in (sidecar, *others, model)}
        for new, target in moves.items():
            with new.open("rb+") as written:
                os.fsync(written.fileno())
            keep_mode(target, new)
        moves[model].unlink(missing_ok=True)
        for new, target in moves.items():
            target.parent.mkdir(exist_ok=True)
            new.replace(target)
