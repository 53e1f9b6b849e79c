"""`evaluate`: score a model, or anyone's results."""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING

from keras_caption.cli.common import (
    add_captioner_arguments,
    add_data_arguments,
    add_postprocessing_arguments,
    add_precision_argument,
    captioner_from,
    data_options_from,
    options_from,
)
from keras_caption.cli.formats import check_results_file
from keras_caption.cli.printing import print_scores, report_failures
from keras_caption.cli.tensorflow_start import start_tensorflow
from keras_caption.data import SPLITS, Dataset, load_dataset
from keras_caption.data.holding_out import BY_HASH
from keras_caption.data.summary import announce
from keras_caption.errors import ConfigError, StorageError
from keras_caption.files import write_json
from keras_caption.metrics import METRICS
from keras_caption.metrics.match import MATCH_METRICS
from keras_caption.text import MODES

if TYPE_CHECKING:
    from keras_caption.inference.evaluation import Evaluation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument(
        "--model",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="a saved model, a run folder, starter or an .onnx export; several make an ensemble",
    )
    subject.add_argument(
        "--predictions",
        metavar="FILE",
        help="results in COCO's format, a table, or `caption`'s output",
    )
    parser.add_argument(
        "--split",
        choices=[*SPLITS, "all"],
        help="default: test for a model, and exactly the predicted images for --predictions",
    )
    parser.add_argument(
        "--metrics",
        nargs="+",
        choices=[*METRICS, *MATCH_METRICS],
        metavar="NAME",
        help=f"default: all but {' and '.join(MATCH_METRICS)}, which need a download",
    )
    parser.add_argument(
        "--tokens", choices=MODES, help="what to score (default: the model's, or detected)"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="write COCO-format results here")
    parser.add_argument("--overwrite", action="store_true", help="replace the --out file")
    parser.add_argument("--json", action="store_true", help="print JSON")
    _add_model_arguments(parser)


def _add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--features", type=Path, metavar="FILE", help="HDF5 features, in place of images"
    )
    add_postprocessing_arguments(parser, "rerank")
    add_precision_argument(parser)
    add_captioner_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from keras_caption.data.results import results_json

    _check_flags(args)
    result = _score_predictions(args) if args.predictions else _score_model(args)
    if args.out:
        write_json(args.out, results_json(result.examples, result.captions))
    if args.json:
        print(json.dumps(result.summary(), indent=2))
    else:
        print_scores(result.summary())
    return report_failures(result.failures.values())


def _score_predictions(args: argparse.Namespace) -> "Evaluation":
    from keras_caption.data.results import read_results
    from keras_caption.inference.evaluation import evaluate_predictions
    from keras_caption.inference.matching import Matcher

    predictions, matcher = read_results(args.predictions), None
    dataset = _dataset(args, args.split)
    if _match_metrics(args):
        start_tensorflow()
        matcher = Matcher(args.precision or "float32")
    return evaluate_predictions(
        dataset, predictions, args.split, args.metrics, args.tokens, matcher
    )


def _score_model(args: argparse.Namespace) -> "Evaluation":
    from keras_caption.inference.evaluation import evaluate_model

    keywords, split = options_from(args), args.split or "test"
    captioner = captioner_from(args)
    options, dataset = captioner.options(**keywords), _dataset(args, split)
    return evaluate_model(
        captioner.backend, dataset, split, options, args.features, args.metrics, args.tokens
    )


def _match_metrics(args: argparse.Namespace) -> list[str]:
    return [name for name in MATCH_METRICS if name in (args.metrics or ())]


def _matches(args: argparse.Namespace) -> bool:
    return bool(args.rerank or _match_metrics(args))


def _check_flags(args: argparse.Namespace) -> None:
    if args.data is None:
        raise ConfigError("Name the data to score against with --data.")
    if args.predictions:
        _add_model_arguments(for_models := argparse.ArgumentParser())
        for name, default in vars(for_models.parse_args([])).items():
            is_used = name == "precision" and _match_metrics(args)
            if getattr(args, name) != default and not is_used:
                flag = f"--{name.replace('_', '-')}"
                raise ConfigError(f"{flag} needs --model: --predictions are scored as they are.")
    if args.rerank and (names := _match_metrics(args)):
        raise ConfigError(
            f"--rerank picks captions by their match, so {names[0]} cannot judge them. "
            "Leave one out."
        )
    if args.features and args.backbone_weights:
        raise ConfigError("No backbone runs with --features, so leave out --backbone-weights.")
    if args.features and args.precision not in (None, "float32") and not _matches(args):
        raise ConfigError("No backbone runs with --features, so leave out --precision.")
    if args.out:
        check_results_file(args.out, args.overwrite)


def _dataset(args: argparse.Namespace, split: str | None) -> Dataset:
    need_images = _matches(args) or not (args.predictions or args.features)
    dataset = load_dataset(
        args.data, args.images, need_images=need_images, **data_options_from(args)
    )
    if args.out and args.out.exists() and _is_input(args.out, args, dataset):
        raise StorageError(f"{args.out} is among this command's inputs. Choose another --out.")
    # How a split was made is of no concern where none is used.
    notes = [note for note in dataset.notes if split in SPLITS or BY_HASH not in note]
    announce(dataclasses.replace(dataset, notes=tuple(notes)))
    return dataset


def _is_input(out: Path, args: argparse.Namespace, dataset: Dataset) -> bool:
    """Return True if the command may read `out`, by name or as part of a folder."""
    from keras_caption.data.results import holds_results
    from keras_caption.data.splits import find_split_lists

    names = [args.predictions, args.data, args.data_split_lists, args.features]
    names += [args.backbone_weights, *args.plugin, *(args.model or ())]
    names += [f"{model}.json" for model in args.model or () if model.lower().endswith(".onnx")]
    named = [Path(name).expanduser() for name in names if name]
    images = [example.path for example in dataset.examples if example.path]
    if any(path.exists() and out.samefile(path) for path in named + images):
        return True
    is_inside = any(out.resolve().is_relative_to(path.resolve()) for path in named)
    return bool(is_inside or find_split_lists([out])) and not holds_results(out, dataset)
