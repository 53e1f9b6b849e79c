"""The command line. Each command is a module with `add_arguments(parser)` and `run(args)`.

Those modules import heavy libraries inside `run`, so that `--help` answers at once.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from keras_caption.errors import CaptionError
from keras_caption.progress import verbosity

COMMANDS = {
    "train": "Train a model, pick its best checkpoint and score it",
    "caption": "Caption images and folders",
    "evaluate": "Score a model, or anyone's results in COCO's format",
    "compare": "Train variants over several seeds and test their differences",
    "inspect": "Say what a data set holds and what is wrong with it",
    "extract": "Fill the feature cache",
    "export": "Write a pixels-to-caption model that runs without this package",
    "models": "List models, backbones and recipes",
}
REFUSED = 2
INTERRUPTED = 130


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="keras-caption", description="Train, score and run image-captioning models."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary}.")
        if name == chosen:
            module = importlib.import_module(f"keras_caption.cli.{name}")
            module.add_arguments(command)
            command.add_argument("--quiet", action="store_true", help="no progress or notes")
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    args = build_parser(arguments[0] if arguments else None).parse_args(arguments)
    try:
        with verbosity(not args.quiet):
            return int(args.run(args))
    except CaptionError as error:
        print(f"error: {error}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Keep Python's last flush from complaining.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
