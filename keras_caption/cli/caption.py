"""`caption`: images and folders in, captions out."""

import argparse
import codecs
import contextlib
import errno
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from keras_caption.cli.common import (
    add_captioner_arguments,
    add_model_argument,
    add_postprocessing_arguments,
    add_precision_argument,
    captioner_from,
    options_from,
)
from keras_caption.cli.formats import (
    FORMAT_OF_SUFFIX,
    FORMATS,
    Captioned,
    check_results_file,
    printing_to,
)
from keras_caption.cli.printing import report_failures
from keras_caption.data.own_files import mark_as_model_output
from keras_caption.data.sidecars import TextSidecars, XmpSidecars
from keras_caption.errors import ConfigError, DataError, ImageError, StorageError
from keras_caption.folders import images_under, without_foreign
from keras_caption.inference.options import Candidate, CaptionOptions
from keras_caption.progress import progress_bar

if TYPE_CHECKING:
    from keras_caption.inference.keras_backend import KerasBackend

SIDECARS = ("sidecar", "xmp")
STANDARD_INPUT = "-"
MAX_LIST_BYTES = 2**28


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="images, folders of them, or - to read paths from standard input",
    )
    add_model_argument(parser)
    parser.add_argument(
        "--format",
        choices=[*FORMATS, *SIDECARS],
        help="sidecar writes NAME.txt for each image, and xmp NAME.jpg.xmp for photo programs "
        "(default: text, or by the suffix of --out)",
    )
    parser.add_argument(
        "--out",
        metavar="PATH",
        help="a file in place of standard output, or a parallel folder for sidecars",
    )
    parser.add_argument("--sidecar-extension", metavar="EXT", help="default: txt")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument(
        "--overwrite",
        action="store_true",
        help="replace existing sidecars, XMP descriptions, maps and --out file",
    )
    existing.add_argument(
        "--skip-existing", action="store_true", help="pass over images that have a sidecar"
    )
    parser.add_argument("--n-best", type=int, metavar="N", help="captions for each image")
    add_postprocessing_arguments(parser)
    parser.add_argument("--attention", type=Path, metavar="DIR", help="draw attention maps here")
    add_precision_argument(parser)
    add_captioner_arguments(parser)


def run(args: argparse.Namespace) -> int:
    output = args.format or FORMAT_OF_SUFFIX.get(Path(args.out or "").suffix.lower(), "text")
    _check_flags(args, output)
    sidecars = XmpSidecars() if output == "xmp" else TextSidecars(args.sidecar_extension)
    if output in SIDECARS:
        sidecars.check_options(args.match, args.n_best)
    keywords, images = options_from(args), _find_inputs(args.paths)
    out = Path(args.out) if args.out else None
    paths, failures = list(images), list[str]()
    if output in SIDECARS:
        planned, failures = sidecars.plan(images, out, args.overwrite, args.skip_existing)
        if not (paths := list(planned)):
            return report_failures(failures)
    elif out:
        models = args.model or []
        inputs = [*models, *(f"{model}.json" for model in models), *args.plugin, *images]
        check_results_file(out, args.overwrite, map(Path, inputs))

    captioner = captioner_from(args)
    options = captioner.options(**keywords)
    results: Iterable[list[Candidate] | ImageError]
    if args.attention:
        backend = captioner.backend.require_keras("give attention maps (--attention)")
        results = _with_maps(backend, paths, options, args.attention, args.overwrite, failures)
    else:
        results = captioner.generate(paths, options)
    # On a terminal the captions themselves show the progress, and would tear the bar.
    shows_bar = bool(out) or output not in ("text", "jsonl", "csv") or not sys.stdout.isatty()
    captioned = _readable(paths, results, failures, shows_bar)

    if output in SIDECARS:
        for path, candidates in captioned:
            captions, names = [each.caption for each in candidates], candidates[0].names
            with _noted_in(failures):
                sidecars.write(path, planned[path], captions, names, args.overwrite)
    elif out:
        with printing_to(out):
            FORMATS[output](_at_least_one(captioned, out, failures), options.match, options.n_best)
        if output == "text" and _lies_among(out, images):
            mark_as_model_output(out)
    else:
        FORMATS[output](captioned, options.match, options.n_best)
    return report_failures(failures)


def _check_flags(args: argparse.Namespace, output: str) -> None:
    if args.out in ("", "-"):
        raise ConfigError(
            f"--out names a file or folder, not '{args.out}'. To print, leave it out."
        )
    if output not in SIDECARS and (args.out or "").endswith(("/", os.sep)):
        raise ConfigError(f"{args.out} names a folder. Name a file, or add --format sidecar.")
    if output == "coco" and (args.n_best or 1) > 1:
        raise ConfigError("COCO's format has one caption an image. For --n-best use jsonl or csv.")
    if output not in SIDECARS and args.skip_existing:
        raise ConfigError("--skip-existing needs --format sidecar or xmp.")
    if output != "sidecar" and args.sidecar_extension is not None:
        raise ConfigError("--sidecar-extension needs --format sidecar.")


def _lies_among(file: Path, images: Mapping[Path, Path]) -> bool:
    """Return True if `file` is in or below a folder that the images were taken from."""
    folders = {Path(*image.parts[: -len(place.parts)]) for image, place in images.items()}
    return not {folder.resolve() for folder in folders}.isdisjoint(file.resolve().parents)


def _readable(
    paths: Sequence[Path],
    results: Iterable[list[Candidate] | ImageError],
    failures: list[str],
    shows_bar: bool,
) -> Iterator[Captioned]:
    """Yield each readable image with its candidates, and add the others to `failures`."""
    with progress_bar("Captioning", len(paths), "image") as bar:
        if not shows_bar:
            bar.close()
        for path, found in zip(paths, results, strict=True):
            bar.update()
            if isinstance(found, ImageError):
                failures.append(str(found))
            else:
                yield path, found


def _at_least_one(
    captioned: Iterator[Captioned], out: Path, failures: list[str]
) -> Iterator[Captioned]:
    if (first := next(captioned, None)) is None:
        raise DataError(f"No image can be read, so {out} was not written. {failures[0]}")
    yield first
    yield from captioned


def _with_maps(
    backend: "KerasBackend",
    paths: list[Path],
    options: CaptionOptions,
    folder: Path,
    overwrite: bool,
    failures: list[str],
) -> Iterable[list[Candidate] | ImageError]:
    """Like `Captioner.generate`, but write each image's attention maps to `folder` on the way."""
    from keras_caption.reports.attention import NO_MAPS, AttentionFolder

    backend.backbone_specs()
    if not backend.has_attention():
        raise ConfigError(NO_MAPS)
    maps = AttentionFolder(folder, overwrite, paths)

    def caption(path: Path) -> list[Candidate] | ImageError:
        try:
            attention = backend.attention(path, options)
        except ImageError as error:
            return error
        with _noted_in(failures):
            failures.extend(maps.add(path, attention))
        return list(attention.candidates)

    return map(caption, paths)


@contextlib.contextmanager
def _noted_in(failures: list[str]) -> Iterator[None]:
    """Add a failed write to `failures` and continue, unless the disk is full."""
    try:
        yield
    except (StorageError, DataError, ImageError) as error:
        if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        failures.append(str(error))


def _find_inputs(arguments: Sequence[str]) -> dict[Path, Path]:
    """Return each image once, with the relative place that it would have in a parallel folder."""
    places: dict[Path, Path] = {}
    for argument in arguments:
        is_listed = argument == STANDARD_INPUT
        for named in _listed_paths() if is_listed else [Path(argument)]:
            for path, place in images_under(named).items():
                places.setdefault(path, _below_current_folder(path, place) if is_listed else place)
    if not places:
        sources = ("standard input" if each == STANDARD_INPUT else each for each in arguments)
        raise DataError(f"There are no images in {', '.join(sources)}.")
    if not any(map(os.path.exists, places)):
        raise DataError(f"There is no file or folder {next(iter(places))}.")
    return without_foreign(places)


def _listed_paths() -> list[Path]:
    """Read paths from standard input: one on each line, or separated by NULs."""
    data = sys.stdin.buffer.read(MAX_LIST_BYTES + 1) if sys.stdin else b""
    if len(data) > MAX_LIST_BYTES:
        raise DataError(f"The list on standard input is over {MAX_LIST_BYTES >> 20} MiB long.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # Windows PowerShell's lists.
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    lines = data.split(b"\0") if b"\0" in data else data.splitlines()
    paths = [_path_on(os.fsdecode(line)) for line in lines if line.strip()]
    if paths and not any(map(os.path.exists, paths)):
        raise DataError(
            "Standard input must list paths, one a line, but there is no file or folder "
            f"{paths[0]!s:.200}."
        )
    return paths


def _path_on(line: str) -> Path:
    """Strip spaces and quotes from a path, unless they are part of the file's name."""
    return Path(line if os.path.lexists(line) else line.strip().strip('"'))


def _below_current_folder(path: Path, otherwise: Path) -> Path:
    absolute = Path(os.path.normpath(path.absolute()))
    return absolute.relative_to(Path.cwd()) if Path.cwd() in absolute.parents else otherwise
