"""The flags that several commands share, and the objects that they stand for."""

import argparse
import importlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_caption.cli.tensorflow_start import start_tensorflow
from keras_caption.data import DataOptions, Dataset, load_dataset
from keras_caption.data.summary import announce
from keras_caption.decoding.settings import Decoding, with_method
from keras_caption.errors import ConfigError
from keras_caption.inference.options import Postprocessing
from keras_caption.names.name_list import read_names
from keras_caption.settings import PRECISIONS, Settings, validated

if TYPE_CHECKING:
    from keras_caption.inference.captioner import Captioner


DATA_HELP = "'demo', 'flickr8k' (downloaded once), a folder, or an annotation file"
_METAVARS = {"split_lists": "DIR", "delimiter": "CHARACTER", "sidecar_extension": "EXT"}
# By a field's type in its JSON schema.
_ARGUMENT_TYPES: dict[str, dict[str, Any]] = {
    "boolean": {"action": argparse.BooleanOptionalAction},
    "integer": {"type": int, "metavar": "N"},
    "number": {"type": float, "metavar": "X"},
    "string": {"metavar": "TEXT"},
    "array": {"nargs": "+", "action": "extend", "metavar": "WORD"},
}

# Fields whose flag does not follow from their type.
_SPECIAL_FLAGS: dict[str, dict[str, Any]] = {
    "names": {"metavar": "FILE"},
    "no_names": {"action": "store_true"},
}


def add_data_arguments(parser: argparse.ArgumentParser, positional: bool = False) -> None:
    """Add `--data` (or a positional DATA), `--images`, and a flag for each of `DataOptions`."""
    parser.add_argument("data" if positional else "--data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--images", metavar="DIR", help="where the images lie, if elsewhere")
    group = parser.add_argument_group("reading the data", "Each is detected if it is left out.")
    for name, field in DataOptions.model_fields.items():
        group.add_argument(
            # `--format` is the form of a command's output.
            "--data-format" if name == "format" else f"--{name.replace('_', '-')}",
            dest=f"data_{name}",
            nargs="+" if name == "caption_columns" else None,
            metavar=_METAVARS.get(name, "NAME"),
            help=field.description,
        )


def data_options_from(args: argparse.Namespace) -> dict[str, Any]:
    """Return the fields of `DataOptions` that the flags give."""
    values = {name: getattr(args, f"data_{name}") for name in DataOptions.model_fields}
    return {name: value for name, value in values.items() if value is not None}


def dataset_from(args: argparse.Namespace, need_images: bool = True) -> Dataset:
    source = "demo" if args.data is None else args.data
    dataset = load_dataset(source, args.images, need_images=need_images, **data_options_from(args))
    announce(dataset)
    return dataset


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
    # Only the commands that give several captions add `--n-best`.
    _add_fields(group, Decoding, [name for name in Decoding.model_fields if name != "n_best"])


def add_precision_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--precision`."""
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        help="the backbone's precision (default: float32)",
    )


def add_postprocessing_arguments(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add a flag for each of these fields of `Postprocessing`, or by default for all of them."""
    _add_fields(parser, Postprocessing, names or Postprocessing.model_fields)


def _add_fields(parser: Any, settings: type[Settings], names: Iterable[str]) -> None:
    """Add a flag for each named field, with the field's type and description."""
    schemas = settings.model_json_schema()["properties"]
    for name in names:
        schema = schemas[name]
        kind = schema.get("anyOf", [schema])[0]["type"]  # Of an optional field, the one not null.
        options = {"choices": schema["enum"]} if "enum" in schema else _ARGUMENT_TYPES[kind]
        options, flag = _SPECIAL_FLAGS.get(name, options), f"--{name.replace('_', '-')}"
        parser.add_argument(flag, default=None, help=schema["description"], **options)


def options_from(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `Captioner.options` that the flags give.

    What can be checked without a model is checked here, so that a mistake is refused at once.
    """

    def given(names: Iterable[str]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(args, name, None)) is not None}

    validated(Postprocessing, postprocessing := given(Postprocessing.model_fields))
    decoding = with_method(given(Decoding.model_fields))
    if "names" in decoding:
        decoding["names"] = read_names(decoding["names"])
    return decoding | postprocessing


def captioner_from(args: argparse.Namespace) -> "Captioner":
    """Load the plugins and the models that the flags name."""
    from keras_caption.inference.captioner import Captioner
    from keras_caption.inference.onnx_backend import export_error, find_export

    if not (export := find_export(args.model or [])):
        load_plugins(args)
    elif args.plugin:
        raise export_error(export, "use a plugin (--plugin)")
    return Captioner.load(
        args.model, backbone_weights=args.backbone_weights, xla=args.xla, precision=args.precision
    )
