"""`train`: one recipe, from photographs to a scored, saved model."""

import argparse
import shlex
from typing import TYPE_CHECKING, Any

from keras_caption.cli.common import (
    add_data_arguments,
    add_plugin_argument,
    data_options_from,
    load_plugins,
)
from keras_caption.cli.printing import print_scores, printable, report_failures
from keras_caption.progress import note, printable_lines

if TYPE_CHECKING:
    from keras_caption.experiments.run_folder import Run

SHOWN_CAPTIONS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME", help="see `models` (default: lstnet)")
    add_recipe_arguments(parser)
    parser.add_argument("--init-from", metavar="FILE", help="a saved model to fine-tune")
    parser.add_argument(
        "--refit", action="store_true", help="then train once more, on the held-out images too"
    )
    parser.add_argument("--seed", type=int, metavar="N")
    parser.add_argument("--out", metavar="DIR", help="the run folder (default: runs/MODEL)")
    parser.add_argument("--resume", action="store_true", help="continue from the last checkpoint")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in --out")


def add_recipe_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument("--config", metavar="FILE", help="a YAML recipe, or the name of one")
    parser.add_argument("--backbone", metavar="NAME", help="resnet50, siglip, a hub id or a folder")
    parser.add_argument("--features", metavar="FILE", help="HDF5 features, in place of a backbone")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change one recipe value, such as scst.epochs=0",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="say what would be downloaded, extracted and trained, and write nothing",
    )
    add_plugin_argument(parser)


def recipe_arguments_from(args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments of `Experiment` that `add_recipe_arguments` stands for."""
    from keras_caption.recipes.resolving import parse_assignments

    settings = {f"data.{name}": value for name, value in data_options_from(args).items()}
    names = ("data", "images", "config", "backbone", "features")
    given = {name: getattr(args, name) for name in names}
    return given | {"settings": settings | parse_assignments(args.set)}


def run(args: argparse.Namespace) -> int:
    arguments = recipe_arguments_from(args)
    if args.refit:
        arguments["settings"] = {"refit": True} | arguments["settings"]
    load_plugins(args)
    from keras_caption.experiments.experiment import Experiment

    experiment = Experiment(
        args.model,
        init_from=args.init_from,
        seed=args.seed,
        out=args.out,
        resume=args.resume,
        overwrite=args.overwrite,
        **arguments,
    )
    if args.dry_run:
        print(printable_lines(experiment.plan()))
        return 0
    finished = experiment.run()
    if not finished.is_finished:
        return 0  # A worker whose chief writes to another disk.
    _show(finished, args.plugin)
    return report_failures(finished.metrics["failed_images"].values())


def _show(finished: "Run", plugins: list[str]) -> None:
    metrics = finished.metrics
    split = "test" if metrics["test"] else "val"
    print(f"Kept epoch {metrics['best']['epoch']} of {metrics['best']['stage']}.")
    print_scores(metrics[split])
    details = finished.details
    if before := metrics.get("before"):
        known = (f"{k} {v:.2f}" for k, v in before["scores"].items() if v is not None)
        print(f"Before fine-tuning, on the same images: {', '.join(known) or 'no scores'}")
        for warning in before["warnings"]:
            if warning not in metrics[split]["warnings"]:
                print(printable(f"  {warning}"))
    earlier = {image["id"]: image["caption"] for image in details.get("before", ())}
    for image in details[split][:SHOWN_CAPTIONS]:
        print(printable(f"{image['file_name']}: {image['caption']}"))
        if image["id"] in earlier:
            print(printable(f"    before:    {earlier[image['id']]}"))
        if image["references"]:
            print(printable(f"    reference: {image['references'][0]}"))
    print(f"Saved {finished.model_path} and {finished.report_path}")
    recipe, model_path = finished.recipe, finished.model_path
    if finished.refit_path.exists():
        model_path = finished.refit_path
        print(f"Saved {model_path}, which has learned from all the images, and so has no scores")
    flags = "".join(f" --plugin {shlex.quote(plugin)}" for plugin in plugins)
    if recipe.data.source == "demo":
        start = f"python -m keras_caption.train --model {shlex.quote(recipe.model)}{flags}"
        note(
            "\nThat was the built-in demo of drawn shapes. For real photographs:\n"
            f"  {start} --data flickr8k     (a 1.1 GB download)\n"
            f"  {start} --data YOUR_FOLDER  (`keras-caption inspect YOUR_FOLDER` checks it first)"
        )
    elif not recipe.features.file:
        model = shlex.quote(str(model_path))
        note(f"\nTo use it: keras-caption caption photo.jpg --model {model}{flags}")
