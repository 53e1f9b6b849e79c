"""The `demo` data set: two colored shapes in a spatial relation, drawn by the program."""

import random
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

from keras_caption.data.dataset import Dataset, Example
from keras_caption.files import cache_root, draft_folder, is_read_only, locked, writing_to

SPLIT_SIZES = {"train": 1200, "val": 100, "test": 100}
SIDE = 168
COLORS = {
    "red": (225, 40, 40),
    "green": (30, 190, 60),
    "blue": (40, 70, 230),
    "yellow": (240, 215, 30),
    "purple": (190, 40, 210),
    "black": (30, 30, 30),
}
# Corners, in a box that reaches from -1 to 1. The circle needs none.
OUTLINES: dict[str, list[tuple[float, float]]] = {
    "circle": [],
    "square": [(-0.85, -0.85), (0.85, -0.85), (0.85, 0.85), (-0.85, 0.85)],
    "triangle": [(0, -1), (1, 0.9), (-1, 0.9)],
    "diamond": [(0, -1), (1, 0), (0, 1), (-1, 0)],
}
WORDINGS = {
    "vertical": (
        "A {0} above a {1}.",
        "A {1} below a {0}.",
        "There is a {0} over a {1}.",
        "A {0} is above a {1}.",
        "A {1} lies under a {0}.",
        "A picture of a {0} above a {1}.",
        "A {0} at the top and a {1} at the bottom.",
    ),
    "horizontal": (
        "A {0} to the left of a {1}.",
        "A {1} to the right of a {0}.",
        "There is a {0} left of a {1}.",
        "A {0} is to the left of a {1}.",
        "A {1} lies right of a {0}.",
        "A picture of a {0} to the left of a {1}.",
        "A {0} on the left and a {1} on the right.",
    ),
}


class Shape(NamedTuple):
    """Its center and radius are shares of the image's side."""

    color: str
    kind: str
    x: float
    y: float
    radius: float


class Scene(NamedTuple):
    """The shapes of one demo image, and its captions."""

    shapes: tuple[Shape, ...]
    captions: tuple[str, ...]


def scene(file_name: str) -> Scene:
    """Return the scene of the demo image with this name."""
    chance = random.Random(file_name)
    layout = chance.choice(list(WORDINGS))
    shapes = []
    for color, place in zip(chance.sample(list(COLORS), 2), (0.25, 0.75), strict=True):
        along, across = place + chance.uniform(-0.05, 0.05), chance.uniform(0.38, 0.62)
        x, y = (across, along) if layout == "vertical" else (along, across)
        shapes.append(Shape(color, chance.choice(list(OUTLINES)), x, y, chance.uniform(0.13, 0.18)))
    names = [f"{shape.color} {shape.kind}" for shape in shapes]
    captions = [wording.format(*names) for wording in chance.sample(WORDINGS[layout], 5)]
    return Scene(tuple(shapes), tuple(captions))


def draw(shown: Scene) -> Image.Image:
    """Draw a scene."""
    canvas = Image.new("RGB", (SIDE, SIDE), "white")
    pen = ImageDraw.Draw(canvas)
    for shape in shown.shapes:
        x, y, radius = shape.x * SIDE, shape.y * SIDE, shape.radius * SIDE
        corners = [(x + radius * dx, y + radius * dy) for dx, dy in OUTLINES[shape.kind]]
        if corners:
            pen.polygon(corners, COLORS[shape.color])
        else:
            pen.circle((x, y), radius, COLORS[shape.color])
    return canvas


def demo_dataset() -> Dataset:
    """Return the demo set. Its images are drawn into the cache folder on first use."""
    folder = cache_root() / "demo-1"
    splits = {f"{name}-{n:04}.png": name for name, size in SPLIT_SIZES.items() for n in range(size)}
    if not is_read_only():
        _draw_missing(folder, splits)
    examples = (
        Example(name, name, folder / name, scene(name).captions, split)
        for name, split in splits.items()
    )
    return Dataset("demo", "demo", tuple(examples))


def _draw_missing(folder: Path, names: Iterable[str]) -> None:
    with locked(folder.parent, wait_seconds=-1):
        if missing := [name for name in names if not (folder / name).exists()]:
            # One draft for all is several times faster than one for each.
            with writing_to(folder), draft_folder(folder) as draft:
                for name in missing:
                    draw(scene(name)).save(draft / name)
                    (draft / name).replace(folder / name)
