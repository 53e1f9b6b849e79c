"""`export`: a saved model in, a file that captions without this package out."""

import argparse
from pathlib import Path

from keras_caption.cli.common import add_captioner_arguments, captioner_from, options_from
from keras_caption.errors import DataError
from keras_caption.folders import find_images
from keras_caption.progress import note, printable

DIFFERENCES_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        nargs="*",
        default=["starter"],
        metavar="FILE",
        help="a saved model or a run folder; several for an ensemble (default: starter)",
    )
    parser.add_argument("--format", required=True, choices=("savedmodel", "onnx", "litert"))
    parser.add_argument(
        "--out", required=True, type=Path, metavar="PATH", help="a file, or a SavedModel's folder"
    )
    parser.add_argument("--int8", action="store_true", help="8-bit weights, for onnx and litert")
    parser.add_argument(
        "--check",
        nargs="+",
        default=[],
        metavar="IMAGES",
        help="images, or folders of them, on which to compare with Python (default: drawn ones)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export")
    parser.add_argument("--n-best", type=int, metavar="N", help="captions for each image")
    add_captioner_arguments(parser)
    parser.set_defaults(precision=None)


def run(args: argparse.Namespace) -> int:
    images = find_images(args.check)
    if args.check and not images:
        raise DataError(f"There are no images in {', '.join(args.check)}.")
    decoding = options_from(args)
    captioner = captioner_from(args)
    captioner.backend.require_keras("be exported again").backbone_specs()
    from keras_caption.export.exporting import export

    exported = export(
        captioner,
        args.format,
        args.out.expanduser(),
        int8=args.int8,
        check=images,
        overwrite=args.overwrite,
        **decoding,
    )
    different = [image for image in exported.checked if not image.same]
    for image in different[:DIFFERENCES_SHOWN]:
        captions = f"'{image.exported.caption}', not '{image.python.caption}'"
        note(printable(f"{image.name}: {captions}"))
    total = len(exported.checked)
    print(f"Wrote {exported.path} ({exported.megabytes:.1f} MB) and {exported.sidecar}.")
    print(f"It gives the Python caption for {total - len(different)} of {total} images.")
    return 0
