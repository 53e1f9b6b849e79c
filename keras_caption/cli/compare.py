"""`compare`: variants over seeds, with tables, tests and a report."""

import argparse

from keras_caption.cli.common import load_plugins
from keras_caption.cli.printing import report_failures
from keras_caption.cli.train import add_recipe_arguments, recipe_arguments_from
from keras_caption.images import load_image
from keras_caption.progress import note, printable, printable_lines
from keras_caption.reports.figure_files import FOLDER, write_figures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "subjects",
        nargs="*",
        metavar="STUDY | [NAME=]PATH",
        help="a study to train (see `models`), or finished runs and results files",
    )
    parser.add_argument(
        "--models", nargs="+", action="extend", default=[], metavar="NAME", help="models to train"
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="runs of each variant (default: 3)")
    parser.add_argument(
        "--baseline", metavar="NAME", help="set the others against it (default: every pair)"
    )
    parser.add_argument(
        "--split", choices=["test", "val"], help="val leaves the test split unseen (default: test)"
    )
    add_recipe_arguments(parser)
    parser.add_argument(
        "--attention", metavar="IMAGE", help="draw the variants' attention on it, side by side"
    )
    parser.add_argument("--out", metavar="DIR", help="the folder (default: one under runs/)")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace another comparison's tables in --out"
    )


def run(args: argparse.Namespace) -> int:
    from keras_caption.comparison.comparing import compare
    from keras_caption.comparison.study import find_study

    arguments = recipe_arguments_from(args)
    if args.attention:
        load_image(args.attention)  # To refuse before any training.
    if args.models or args.attention or any(map(find_study, args.subjects)):
        load_plugins(args)
    comparison = compare(
        args.subjects,
        models=args.models,
        seeds=args.seeds,
        baseline=args.baseline,
        split=args.split,
        out=args.out,
        overwrite=args.overwrite,
        dry_run=args.dry_run,
        **arguments,
    )
    if isinstance(comparison, str):
        print(printable_lines(comparison))
        return 0
    print(*map(printable, str(comparison).splitlines()), sep="\n")
    note(
        f"\nSaved {comparison.report_path}, and beside it figures/ and the tables as JSON, "
        "Markdown, CSV, LaTeX"
    )
    if args.attention:
        figure = comparison.attention(args.attention)
        write_figures(comparison.path / FOLDER, ["attention"], lambda: {"attention": figure})
    return report_failures(comparison.failed_images.values())
