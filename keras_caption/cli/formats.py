"""The output formats of `caption`. Each prints an image's result as soon as it can.

A new format is a function here, an entry in `FORMATS`, and a pattern in `data/own_files.py`.
"""

import codecs
import contextlib
import csv
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_caption.cli.printing import EscapedStream
from keras_caption.data.own_files import CSV_HEADINGS
from keras_caption.data.sidecars.base import check_not_foreign, check_text_suffix
from keras_caption.errors import StorageError
from keras_caption.files import atomic_path, check_parents
from keras_caption.inference.options import as_record
from keras_caption.progress import CONTROLS, printable, spreadsheet_cell

if TYPE_CHECKING:
    from keras_caption.inference.options import Candidate


Captioned = tuple[Path, Sequence["Candidate"]]
COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})")
FORMAT_OF_SUFFIX = {".jsonl": "jsonl", ".csv": "csv", ".json": "coco"}


def as_text(results: Iterable[Captioned], match: bool = False, n_best: int = 1) -> None:
    for path, candidates in results:
        for candidate in candidates:
            cells = [printable(str(path)), printable(candidate.caption)]
            cells += [f"{candidate.score:.3f}"] if n_best > 1 else []
            cells += [f"{candidate.match:.3f}"] if match else []
            print(*cells, sep="\t", flush=True)


def as_jsonl(results: Iterable[Captioned], match: bool = False, n_best: int = 1) -> None:
    for path, candidates in results:
        print(_json(as_record(str(path), candidates, n_best)), flush=True)


def as_csv(results: Iterable[Captioned], match: bool = False, n_best: int = 1) -> None:
    if not sys.stdout.isatty() and hasattr(sys.stdout, "reconfigure"):
        # CSV has no escapes for the letters that a narrower encoding lacks.
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*CSV_HEADINGS, *["match"] * match])
    for path, candidates in results:
        for candidate in candidates:
            cells = map(spreadsheet_cell, (str(path), candidate.caption))
            numbers = [candidate.score, *[candidate.match] * match]
            writer.writerow([*cells, *(f"{number:.4f}" for number in numbers)])


def as_coco(results: Iterable[Captioned], match: bool = False, n_best: int = 1) -> None:
    rows = [(path, candidates[0]) for path, candidates in results]
    uses = Counter(path.name for path, _ in rows)
    is_one_folder = len({path.parent for path, _ in rows}) == 1

    def image_id(path: Path) -> int | str:
        if uses[path.name] == 1 and (coco := COCO_NAME.fullmatch(path.stem)):
            return int(coco[1])
        return path.name if is_one_folder else path.as_posix()

    fields = ["caption", *["match"] * match]
    listed = [
        {"image_id": image_id(path), **{field: getattr(best, field) for field in fields}}
        for path, best in rows
    ]
    print(_json(listed, indent=2))


def _json(value: Any, indent: int | None = None) -> str:
    """Return JSON that is readable in any script, with no stray line separators."""
    is_utf8 = codecs.lookup(sys.stdout.encoding or "utf-8").name == "utf-8"
    lines = json.dumps(value, ensure_ascii=not is_utf8, indent=indent).split("\n")
    return "\n".join(CONTROLS.sub(lambda run: json.dumps(run[0])[1:-1], line) for line in lines)


FORMATS: dict[str, Callable[[Iterable[Captioned], bool, int], None]] = {
    "text": as_text,
    "jsonl": as_jsonl,
    "csv": as_csv,
    "coco": as_coco,
}


def check_results_file(file: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an `--out` that cannot or must not be written, before any work is done."""
    if file.is_dir():
        raise StorageError(f"{file} is a folder. --out names a file, except with --format sidecar.")
    check_text_suffix(file, "--out")
    check_not_foreign(file)
    check_parents(file)
    if not os.path.lexists(file):
        return
    if file.is_symlink() or not file.is_file():
        raise StorageError(f"{file} is a link or a device. --out names an ordinary file.")
    if any(map(file.samefile, filter(os.path.exists, inputs))):
        raise StorageError(f"{file} is among this command's inputs. Choose another --out.")
    if not overwrite:
        raise StorageError(f"{file} exists. Choose another --out, or add --overwrite.")


@contextlib.contextmanager
def printing_to(file: Path) -> Iterator[None]:
    """Write what the block prints to `file`, in UTF-8, once the block has finished."""
    with (
        atomic_path(file) as draft,
        draft.open("w", encoding="utf-8", newline="") as stream,
        contextlib.redirect_stdout(EscapedStream(stream)),  # type: ignore[type-var]
    ):
        yield
