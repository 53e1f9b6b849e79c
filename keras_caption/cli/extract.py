"""`extract`: fill the feature cache ahead of training."""

import argparse

from keras_caption.backbones import PRECISIONS
from keras_caption.cli.common import (
    add_data_arguments,
    add_plugin_argument,
    dataset_from,
    load_plugins,
)
from keras_caption.cli.printing import report_failures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument(
        "--backbone",
        metavar="NAME",
        help="a name that `models` lists, a hub id or a folder "
        "(default: siglip, or patches for the demo)",
    )
    parser.add_argument(
        "--grid", type=int, default=7, metavar="N", help="cells per side (default: 7)"
    )
    parser.add_argument(
        "--pooled", action="store_true", help="append SigLIP's vector of the whole image"
    )
    parser.add_argument(
        "--trainable-blocks",
        type=int,
        default=0,
        metavar="N",
        help="cache the inputs to the last N blocks, for features.trainable_blocks=N",
    )
    parser.add_argument(
        "--precision",
        default="float32",
        choices=PRECISIONS,
        help="the backbone's arithmetic (default: float32)",
    )
    parser.add_argument(
        "--mirrored", action="store_true", help="also cache each image flipped left to right"
    )
    add_plugin_argument(parser)


def run(args: argparse.Namespace) -> int:
    from keras_caption.backbones import resolve_backbone
    from keras_caption.features.extraction import extract_features
    from keras_caption.files import cache_root

    dataset = dataset_from(args)
    load_plugins(args)
    default = "patches" if args.data in (None, "demo") else "siglip"
    spec = resolve_backbone(args.backbone or default, args.grid, args.pooled, args.trainable_blocks)
    store, failures = extract_features(dataset.examples, spec, args.precision, args.mirrored)
    total = len(dataset.examples)
    folder = cache_root() / "features" / store.identity
    print(f"Features of {total - len(failures):,} of {total:,} images are in {folder}")
    return report_failures(failures.values())
