"""Pictures of where a model looked."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from PIL import Image

from keras_caption.errors import ConfigError
from keras_caption.reports.lettering import drawable, text_style
from keras_caption.reports.paper import COLUMN_WIDTH, TEXT_WIDTH, PaperFigure, paper_style
from keras_caption.reports.pictures import fitted, heat_map, relative

if TYPE_CHECKING:
    from keras_caption.inference.captioner import Attention

Tile = tuple[str, Image.Image]
WORD_COLOURS = colormaps["Blues"]
START_LABEL = "(start)"
TILES_IN_A_ROW = 6
TILE_INCHES = TEXT_WIDTH / TILES_IN_A_ROW
LONGEST_LABEL = 18
NO_MAPS = (
    "This model has no attention maps to draw. lstnet and transformer have them when "
    "their features form a grid, and so do merge-attn-before and merge-attn-after."
)


def figures(attention: "Attention") -> dict[str, PaperFigure]:
    """A figure for each map that the model has: "image", "encoder" or "words".

    Raises:
        ConfigError: The model has none.
    """
    require_maps(attention)
    picture = fitted(attention.picture, 384)
    drawn = {}
    with paper_style():
        if tiles := word_tiles(attention, picture):
            drawn["image"] = _tiled(attention.caption, [("", picture), *tiles], TILE_INCHES)
        if tiles := encoder_tiles(attention, picture):
            drawn["encoder"] = _tiled(attention.caption, [("", picture), *tiles], COLUMN_WIDTH / 2)
        if attention.words is not None:
            drawn["words"] = _word_by_word(attention.caption, attention.tokens, attention.words)
    return drawn


def has_maps(attention: "Attention") -> bool:
    return any(kind is not None for kind in (attention.image, attention.encoder, attention.words))


def require_maps(attention: "Attention") -> None:
    if not has_maps(attention):
        raise ConfigError(NO_MAPS)


def word_tiles(attention: "Attention", picture: Image.Image) -> list[Tile]:
    """Each word with its heat map over `picture`."""
    if attention.image is None:
        return []
    pairs = zip(attention.tokens, attention.image, strict=True)
    return [(word, heat_map(picture, weights)) for word, weights in pairs]


def encoder_tiles(attention: "Attention", picture: Image.Image) -> list[Tile]:
    """The attention that each cell receives, as a mean over the cells that give it."""
    if attention.encoder is None:
        return []
    return [("top encoder layer", heat_map(picture, attention.encoder.mean(axis=(0, 1))))]


def words_read(tokens: Sequence[str]) -> list[str]:
    """The columns of a word-by-word map. No word follows the last, so nothing reads it."""
    return [START_LABEL, *tokens][:-1]


def _tiled(caption: str, tiles: Sequence[Tile], inches: float) -> PaperFigure:
    rows = math.ceil(len(tiles) / TILES_IN_A_ROW)
    columns = math.ceil(len(tiles) / rows)
    width, height = tiles[0][1].size
    row_inches = inches * min(height / width, 1.3) + 0.2
    figure = _titled(caption, columns * inches, rows * row_inches)
    for place, (label, picture) in enumerate(tiles, start=1):
        axes = figure.add_subplot(rows, columns, place, xticks=[], yticks=[])
        axes.imshow(picture)
        axes.spines[:].set(color="0.8", visible=True)
        axes.set_xlabel(drawable(_short(label)), **text_style(_short(label)))
    return figure


def _word_by_word(caption: str, tokens: Sequence[str], weights: np.ndarray) -> PaperFigure:
    width = min(max(1.6 + 0.11 * len(tokens), COLUMN_WIDTH), TEXT_WIDTH)
    figure = _titled(caption, width, width - 0.55)
    axes = figure.add_subplot(xlabel="word read", ylabel="word written")
    if not tokens:
        return figure
    # Row t spreads its weight over t + 1 words, so on one scale the later rows would fade.
    shares = np.ma.masked_where(~np.tri(len(tokens), dtype=bool), relative(weights, axis=1))
    cells = axes.imshow(shares, cmap=WORD_COLOURS, vmin=0, vmax=1)
    figure.colorbar(cells, shrink=0.8, label="weight / row's largest")
    style = text_style("".join(map(_short, tokens)))
    labels = [drawable(_short(token)) for token in tokens]
    places = range(len(tokens))
    axes.set_xticks(places, words_read(labels), rotation=90, **style)
    axes.set_yticks(places, labels, **style)
    return figure


def _titled(caption: str, width: float, height: float) -> PaperFigure:
    """A figure with this many inches of room under its caption."""
    # Chinese and Japanese characters are twice as wide as Latin ones.
    per_inch = 13 if caption.isascii() else 7
    lines = textwrap.wrap(drawable(caption), int(per_inch * width), max_lines=6)
    figure = PaperFigure((width, height + 0.16 * len(lines) + 0.1), layout="constrained")
    figure.suptitle("\n".join(lines), **text_style(caption))
    return figure


def _short(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else f"{label[: LONGEST_LABEL - 1]}…"
