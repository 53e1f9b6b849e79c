"""Draw attention maps, and write them to a folder."""

import itertools
import math
import os
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from PIL import Image

from keras_caption.errors import ConfigError
from keras_caption.files import writing_to
from keras_caption.progress import printable
from keras_caption.reports.figure_files import FORMATS, write_figure
from keras_caption.reports.figures import (
    COLUMN_WIDTH,
    TEXT_WIDTH,
    PaperFigure,
    paper_style,
    text_style,
)
from keras_caption.reports.thumbnails import fitted, heat_map, relative

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

    from keras_caption.inference.options import Candidate


Tile = tuple[str, Image.Image]
WORD_COLORS = colormaps["Blues"]
START_LABEL = "(start)"
TILES_IN_A_ROW, SMALL_TILES_IN_A_ROW = 6, 8
TILE_INCHES = TEXT_WIDTH / TILES_IN_A_ROW
MAX_LABEL = 18
NO_MAPS = (
    "This model has no attention maps to draw. lstnet and transformer have them when "
    "their features form a grid, and so do merge-attn-before and merge-attn-after."
)
MAX_STEM_BYTES = 200  # File systems allow 255, with the number and the suffixes.


@dataclass(frozen=True)
class Attention:
    """The attention maps of a caption of T words. A map that the model lacks is None.

    Attributes:
        caption: The best caption.
        tokens: Its T words.
        picture: The image, upright and in RGB.
        image: (T, H, W), the last decoder layer's mean over heads as it chose each word.
        encoder: (H, W, H, W), the top encoder layer's mean over heads, from each cell.
        words: (T, T), a merge model's mean over channels. Row t weighs the start token and the t
            words before word t.
        candidates: The `n_best` captions with their scores.
    """

    caption: str
    tokens: list[str]
    picture: Image.Image
    image: np.ndarray | None = None
    encoder: np.ndarray | None = None
    words: np.ndarray | None = None
    candidates: Sequence["Candidate"] = ()

    @property
    def has_maps(self) -> bool:
        """Whether the model gave any map."""
        return any(kind is not None for kind in (self.image, self.encoder, self.words))

    def figures(self) -> dict[str, PaperFigure]:
        """Draw the maps.

        Returns:
            A matplotlib figure for each map that the model has: "image", "encoder" or "words".

        Raises:
            CaptionError: If the model has none.
        """
        require_maps(self)
        thumbnail, drawn = fitted(self.picture, 384), {}
        with paper_style():
            if tiles := word_tiles(self, thumbnail):
                drawn["image"] = _tiled(self.caption, [("", thumbnail), *tiles], TILE_INCHES)
            if tiles := encoder_tiles(self, thumbnail):
                drawn["encoder"] = _tiled(self.caption, [("", thumbnail), *tiles], COLUMN_WIDTH / 2)
            if self.words is not None:
                drawn["words"] = _word_by_word(self.caption, self.tokens, self.words)
        return drawn

    def __repr__(self) -> str:
        # A notebook saves this beside the figure, and the arrays would fill hundreds of lines.
        return f"Attention({self.caption!r})"

    def _repr_png_(self) -> bytes | None:
        return next(iter(self.figures().values()))._repr_png_() if self.has_maps else None


def require_maps(attention: Attention) -> None:
    """Refuse a model that gave no maps."""
    if not attention.has_maps:
        raise ConfigError(NO_MAPS)


def side_by_side(attentions: Mapping[str, Attention]) -> PaperFigure:
    """Draw a row for each model on one image: its encoder's map, and then each word's.

    These are LSTNet's Figures 7 and 6.
    """
    rows = {}
    for name, attention in attentions.items():
        if attention.image is None:
            raise ConfigError(f"'{name}' has no maps of the image. Only Transformers on a grid do.")
        thumbnail = fitted(attention.picture, 256)
        encoder = [("encoder", tile) for _, tile in encoder_tiles(attention, thumbnail)]
        rows[name] = [("", thumbnail), *encoder, *word_tiles(attention, thumbnail)]
    lines = [math.ceil(len(tiles) / SMALL_TILES_IN_A_ROW) for tiles in rows.values()]
    line_inches = TEXT_WIDTH / SMALL_TILES_IN_A_ROW * min(thumbnail.height / thumbnail.width, 1.3)
    heights = [count * (line_inches + 0.2) + 0.25 for count in lines]
    with paper_style():
        figure = PaperFigure((TEXT_WIDTH, sum(heights)), layout="constrained")
        parts = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)[:, 0]
        for part, count, (name, tiles) in zip(parts, lines, rows.items(), strict=True):
            title = textwrap.shorten(printable(f"{name}: {attentions[name].caption}"), 100)
            part.suptitle(title, **text_style(title))
            _draw_tiles(part, tiles, count, SMALL_TILES_IN_A_ROW)
    return figure


def word_tiles(attention: Attention, thumbnail: Image.Image) -> list[Tile]:
    """Return each word with its heat map over `image`."""
    if attention.image is None:
        return []
    pairs = zip(attention.tokens, attention.image, strict=True)
    return [(word, heat_map(thumbnail, weights)) for word, weights in pairs]


def encoder_tiles(attention: Attention, thumbnail: Image.Image) -> list[Tile]:
    """Return the attention that each cell receives, as a mean over the cells that give it."""
    if attention.encoder is None:
        return []
    return [("top encoder layer", heat_map(thumbnail, attention.encoder.mean(axis=(0, 1))))]


def words_read(tokens: Sequence[str]) -> list[str]:
    """Return the columns of a word-by-word map. No word follows the last, so nothing reads it."""
    return [START_LABEL, *tokens][:-1]


def _tiled(caption: str, tiles: Sequence[Tile], inches: float) -> PaperFigure:
    rows = math.ceil(len(tiles) / TILES_IN_A_ROW)
    columns = math.ceil(len(tiles) / rows)
    width, height = tiles[0][1].size
    row_inches = inches * min(height / width, 1.3) + 0.2
    figure = _titled(caption, columns * inches, rows * row_inches)
    _draw_tiles(figure, tiles, rows, columns)
    return figure


def _draw_tiles(figure: "FigureBase", tiles: Sequence[Tile], rows: int, columns: int) -> None:
    for place, (label, thumbnail) in enumerate(tiles, start=1):
        axes = figure.add_subplot(rows, columns, place, xticks=[], yticks=[])
        axes.imshow(thumbnail)
        axes.spines[:].set(color="0.8", visible=True)
        axes.set_xlabel(printable(_short(label)), **text_style(_short(label)))


def _word_by_word(caption: str, tokens: Sequence[str], weights: np.ndarray) -> PaperFigure:
    width = min(max(1.6 + 0.11 * len(tokens), COLUMN_WIDTH), TEXT_WIDTH)
    figure = _titled(caption, width, width - 0.55)
    axes = figure.add_subplot(xlabel="word read", ylabel="word written")
    if not tokens:
        return figure
    # Row t spreads its weight over t + 1 words, so on one scale the later rows would fade.
    shares = np.ma.masked_where(~np.tri(len(tokens), dtype=bool), relative(weights, axis=1))
    cells = axes.imshow(shares, cmap=WORD_COLORS, vmin=0, vmax=1)
    figure.colorbar(cells, shrink=0.8, label="weight / row's largest")
    style = text_style("".join(map(_short, tokens)))
    labels = [printable(_short(token)) for token in tokens]
    places = range(len(tokens))
    axes.set_xticks(places, words_read(labels), rotation=90, **style)
    axes.set_yticks(places, labels, **style)
    return figure


def _titled(caption: str, width: float, height: float) -> PaperFigure:
    """Return a figure with this many inches of room under its caption."""
    # Chinese and Japanese characters are twice as wide as Latin ones.
    per_inch = 13 if caption.isascii() else 7
    lines = textwrap.wrap(printable(caption), int(per_inch * width), max_lines=6)
    figure = PaperFigure((width, height + 0.16 * len(lines) + 0.1), layout="constrained")
    figure.suptitle("\n".join(lines), **text_style(caption))
    return figure


def _short(label: str) -> str:
    return label if len(label) <= MAX_LABEL else f"{label[: MAX_LABEL - 1]}…"


class AttentionFolder:
    """Writes each map as NAME.KIND.pdf and .png. A second image of that name becomes NAME-2.

    Args:
        path: The folder.
        overwrite: Replace files of the same names.
        images: The images being captioned, which are never replaced.
    """

    def __init__(self, path: Path, overwrite: bool, images: Iterable[Path] = ()) -> None:
        with writing_to(path):
            path.mkdir(parents=True, exist_ok=True)
        self.path, self.overwrite = path, overwrite
        self._images = set(map(os.path.realpath, images))
        self._taken: set[str] = set()

    def add(self, image: Path, attention: Attention) -> list[str]:
        """Draw one image's maps, and give a message for each file that was in the way."""
        stem = self._free_stem(image)
        refusals = []
        for (kind, figure), suffix in itertools.product(attention.figures().items(), FORMATS):
            file = self.path / f"{stem}.{kind}.{suffix}"
            if os.path.realpath(file) in self._images:
                refusals.append(f"{file} is among the images, and was kept. Draw maps elsewhere.")
            elif os.path.lexists(file) and not self.overwrite:
                refusals.append(f"{file} exists and was kept. Add --overwrite to replace it.")
            else:
                write_figure(file, figure)
        return refusals

    def _free_stem(self, image: Path) -> str:
        base = os.fsencode(image.stem)[:MAX_STEM_BYTES].decode(errors="ignore") or "image"
        stem, number = base, 1
        while _folded(stem) in self._taken:
            number += 1
            stem = f"{base}-{number}"
        self._taken.add(_folded(stem))
        return stem


def _folded(name: str) -> str:
    """Return a key that is equal for names which macOS or Windows takes for one file."""
    return unicodedata.normalize("NFC", name).casefold()
