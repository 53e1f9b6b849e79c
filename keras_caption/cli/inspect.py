"""`inspect`: say what a data set holds and what is wrong with it."""

import argparse
import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from keras_caption.cli.common import add_data_arguments, data_options_from
from keras_caption.data import Problem
from keras_caption.data.loading import read_source
from keras_caption.data.summary import summarize, unreadable_images
from keras_caption.progress import printable

_SHOWN_OF_EACH_KIND = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser, positional=True)
    parser.add_argument("--json", action="store_true", help="print JSON, with every problem")
    parser.add_argument(
        "--check-images", action="store_true", help="also open every image, to find damaged ones"
    )


def run(args: argparse.Namespace) -> int:
    options = data_options_from(args)
    dataset = read_source(args.data, args.images, options, args.check_images, "always")
    unreadable = unreadable_images(dataset) if args.check_images else []
    dataset = dataclasses.replace(dataset, problems=(*dataset.problems, *unreadable))
    summary = summarize(dataset)
    if args.json:
        print(json.dumps(summary, indent=2))
    else:
        facts = (f"{label:<12}{text}" for label, text in _describe(summary))
        for line in (*facts, "", *_list_problems(dataset.problems)):
            print(printable(line))
    return 1 if unreadable else 0


def _describe(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    unit = summary["token_mode"]
    sizes = ", ".join(f"{size:,} {split}" for split, size in summary["splits"].items())
    found = f"{summary['pictures_found']:,}" if summary["pictures_found"] else "no"
    each = summary["captions_per_image"]
    per_image = each["min"] if each["min"] == each["max"] else f"{each['min']} to {each['max']}"
    yield "Format", summary["format"]
    yield "Images", f"{summary['images']:,} ({found} images found)"
    yield "Captions", f"{summary['captions']:,} ({per_image} per image)"
    yield "Splits", sizes if summary["official_splits"] else f"{sizes} (automatic)"
    if length := summary["caption_length"]:
        spread = "{min} to {max} {unit}, median {median}, 99% within {p99}"
        yield "Length", spread.format(unit=unit, **length)
    for number, size in enumerate(summary["vocabulary"] if summary["splits"]["train"] else ()):
        shares = ", ".join(f"{share:.1f}% of {split}" for split, share in size["coverage"].items())
        text = f"{size['words']:,} {unit} seen {size['min_count']}+ times in train cover {shares}"
        yield "" if number else "Vocabulary", text
    for note in summary["notes"]:
        yield "Note", note


def _list_problems(problems: Iterable[Problem]) -> Iterator[str]:
    by_kind = defaultdict(list)
    for problem in problems:
        by_kind[problem.kind].append(problem)
    if not by_kind:
        yield "No problems."
    for kind, group in by_kind.items():
        yield f"{kind.capitalize()}: {len(group):,}"
        yield from (f"  {problem}" for problem in group[:_SHOWN_OF_EACH_KIND])
        if len(group) > _SHOWN_OF_EACH_KIND:
            yield f"  and {len(group) - _SHOWN_OF_EACH_KIND:,} more, which --json lists"
