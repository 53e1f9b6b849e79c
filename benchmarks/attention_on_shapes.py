"""How often the attention for a shape's word falls on that shape, on the demo's test split.

    python benchmarks/attention_on_shapes.py runs/lstnet/model.keras

A caption that says "red circle" of a picture that has one gives two trials, one for each word. A
trial is a hit when the center of the cell with the most attention lies in the shape's bounding
box. Chance is the share of all cells whose centers do. The weight in the box of the picture's
other shape tells looking at the named shape from looking at any shape.
"""

import argparse
import itertools
from collections.abc import Iterator

import numpy as np

from keras_caption.data.demo import SPLIT_SIZES, Shape, draw, scene
from keras_caption.inference.captioner import Captioner

COLUMNS = ("peak on it", "peak on other", "chance", "weight on it", "weight on other")


def cells_on(shape: Shape, grid: tuple[int, ...]) -> np.ndarray:
    y, x = np.meshgrid(*((np.arange(count) + 0.5) / count for count in grid), indexing="ij")
    return np.maximum(abs(x - shape.x), abs(y - shape.y)) <= shape.radius


def trials(captioner: Captioner, file_name: str) -> Iterator[tuple[str, list[float]]]:
    """The kind of word, and a value for each of `COLUMNS`."""
    shown = scene(file_name)
    attention = captioner.attention(draw(shown))
    if attention.image is None:
        raise SystemExit("This model does not attend to the image. Use lstnet or transformer.")
    phrases = list(itertools.pairwise(attention.tokens))
    for shape, other in itertools.permutations(shown.shapes):
        if (shape.color, shape.kind) not in phrases:
            continue
        place = phrases.index((shape.color, shape.kind))
        for word, weights in zip(("color", "shape"), attention.image[place:], strict=False):
            own, others = cells_on(shape, weights.shape), cells_on(other, weights.shape)
            peak = weights.argmax()
            peaks = [own.flat[peak], others.flat[peak], own.mean()]
            yield word, [*peaks, weights[own].sum(), weights[others].sum()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a model trained on the demo data")
    captioner = Captioner.load(parser.parse_args().model)
    names = (f"test-{number:04}.png" for number in range(SPLIT_SIZES["test"]))
    found = [trial for name in names for trial in trials(captioner, name)]
    if not found:
        raise SystemExit("The model named no shape correctly. Was it trained on the demo data?")
    print(f"{'word':8}{'trials':>7}", *(f"{column:>16}" for column in COLUMNS))
    for word in ("shape", "color"):
        values = [own for kind, own in found if kind == word]
        print(f"{word:8}{len(values):7}", *(f"{mean:16.1%}" for mean in np.mean(values, axis=0)))


if __name__ == "__main__":
    main()
