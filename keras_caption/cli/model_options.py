"""Flags shared by the commands that use models."""

import argparse
import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from keras_caption.cli.tensorflow_start import start_tensorflow
from keras_caption.decoding.settings import Decoding, with_method
from keras_caption.errors import ConfigError

if TYPE_CHECKING:
    from keras_caption.captioner import Captioner

DECODING_FLAGS = {
    "beam_size": (int, "the width of the beam; implies --method beam"),
    "max_length": (int, "the most tokens in a caption"),
    "min_length": (int, "the fewest words"),
    "length_penalty": (float, "above 0 favours longer captions"),
    "no_repeat_ngram": (int, "never say an n-gram of this size twice"),
    "no_repeat_phrase": (int, "cut phrases at so many commonest words, and end no two alike"),
    "temperature": (float, "divides the logits; like the next two, implies --method sample"),
    "top_k": (int, "sample among this many of the likeliest words"),
    "top_p": (float, "sample among the words that hold this share of the probability"),
    "seed": (int, "for sampling"),
}


def add_plugin_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file of yours that calls register_model or register_backbone",
    )


def load_plugins(args: argparse.Namespace) -> None:
    """Import TensorFlow, and then the user's own models and backbones."""
    start_tensorflow()
    for name in args.plugin:
        is_file = name.endswith(".py")
        if is_file and not Path(name).is_file():
            raise ConfigError(f"There is no plugin file {name}.")
        # `keras-caption`, unlike `python -m`, does not look in the current folder by itself.
        sys.path.insert(0, str(Path(name).absolute().parent if is_file else Path.cwd()))
        try:
            importlib.import_module(Path(name).stem if is_file else name)
        except ModuleNotFoundError as error:
            raise ConfigError(f"Cannot import the plugin '{name}': {error}.") from error


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        action="append",
        metavar="FILE",
        help="a saved model, a run folder or an .onnx export; repeat it for an ensemble "
        "(default: starter)",
    )


def add_captioner_arguments(parser: argparse.ArgumentParser) -> None:
    """Add what goes with `--model`, which some commands add in their own way."""
    add_plugin_argument(parser)
    parser.add_argument(
        "--backbone-weights", metavar="DIR", help="a local copy of the model's backbone"
    )
    parser.add_argument(
        "--xla",
        action=argparse.BooleanOptionalAction,
        default="auto",
        help="compile the search with XLA (default: on an NVIDIA GPU)",
    )
    group = parser.add_argument_group("decoding", "By default, the settings saved in the model.")
    group.add_argument("--method", choices=get_args(Decoding.model_fields["method"].annotation))
    for name, (kind, meaning) in DECODING_FLAGS.items():
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, type=kind, metavar="N" if kind is int else "X", help=meaning)
    group.add_argument("--style", metavar="NAME", help="a style that the model was trained with")
    group.add_argument("--prefix", metavar="WORDS", help="begin so, and let the search continue")
    group.add_argument(
        "--ban", nargs="+", action="extend", metavar="WORD", help="never say these words"
    )


def add_precision_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        choices=("float32", "bfloat16"),
        help="the backbone's arithmetic (default: float32)",
    )


def decoding_from(args: argparse.Namespace) -> dict[str, Any]:
    """The decoding settings that were given, with the method that they imply."""
    values = {name: getattr(args, name, None) for name in Decoding.model_fields}
    return with_method({name: value for name, value in values.items() if value is not None})


def captioner_from(args: argparse.Namespace) -> "Captioner":
    from keras_caption.captioner import Captioner
    from keras_caption.inference.exported import export_among, refuse

    if not (export := export_among(args.model or [])):
        load_plugins(args)
    elif args.plugin:
        refuse(export, "use a plugin (--plugin)")
    return Captioner.load(
        args.model, backbone_weights=args.backbone_weights, xla=args.xla, precision=args.precision
    )
