"""`models`: what there is to choose from."""

import argparse

from keras_caption.cli.common import add_plugin_argument, load_plugins


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plugin_argument(parser)


def run(args: argparse.Namespace) -> int:
    load_plugins(args)
    from keras_caption.backbones import list_backbones
    from keras_caption.models import list_models, model_entry
    from keras_caption.recipes.resolving import CONFIGS, list_recipes

    sections = {
        "Models (--model)": {name: model_entry(name).summary for name in list_models()},
        "Backbones (--backbone)": list_backbones(),
        "Recipes (--config)": list_recipes(),
        "Studies (compare NAME)": list_recipes(CONFIGS / "studies"),
    }
    width = max(len(name) for entries in sections.values() for name in entries)
    for title, entries in sections.items():
        print(title)
        for name, summary in entries.items():
            print(f"  {name:{width}}  {summary}".rstrip())
    return 0
