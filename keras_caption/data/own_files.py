"""Recognize what this package wrote in a folder, so that it does not pass for the user's data."""

import contextlib
import hashlib
import re
from pathlib import Path

from keras_caption.files import has_signature, is_ours, is_run, write_text

REVIEWED = "reviewed.jsonl"
CSV_HEADINGS = ["image", "caption", "score"]
_RUN_FILE = re.compile(r"(inputs|metrics|details|predictions)\.json|history\.csv")
_RUN_LISTS = re.compile(r"splits(-\d+)?")


def is_bookkeeping(file: Path) -> bool:
    """Return True for a file of a run, a comparison or an export. None of them is a data set."""
    if _RUN_LISTS.fullmatch(file.parent.name):
        return is_run(file.parent.parent)
    if _RUN_FILE.fullmatch(file.name):
        return is_run(file.parent)
    if file.name == "comparison.csv":
        return is_ours(file, file.name)
    is_beside_export = file.name == "keras_caption.json" or file.with_suffix("").is_file()
    return file.suffix == ".json" and is_beside_export and is_ours(file, "export")


def is_model_output(file: Path, start: str) -> bool:
    """Return True if a file, whose text begins with `start`, holds a model's captions."""
    if has_signature(start.encode("latin-1"), "captions"):
        return True
    with contextlib.suppress(OSError):
        return _mark_of(file).read_bytes() == _mark_text(file).encode()
    return False


def mark_as_model_output(file: Path) -> None:
    """Leave a hidden checksum beside plain text, which looks like anyone's table of captions."""
    write_text(_mark_of(file), _mark_text(file))


def _mark_of(file: Path) -> Path:
    return file.with_name(f".keras-caption-output-{file.name}")


def _mark_text(file: Path) -> str:
    return f'{{"format_version": 1, "sha256": "{hashlib.sha256(file.read_bytes()).hexdigest()}"}}\n'
