"""The HTML reports of a run and of a comparison."""

import base64
import functools
import io
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jinja2
from PIL import Image

from keras_caption.errors import CaptionError
from keras_caption.reports.attention import encoder_tiles, require_maps, word_tiles, words_read
from keras_caption.reports.curves import (
    COLORS,
    History,
    Row,
    as_svg,
    comparison_charts,
    line_colors,
    run_charts,
)
from keras_caption.reports.gallery import Card, Detail, choose_gallery
from keras_caption.reports.tables import (
    WORD_COLUMNS,
    duration,
    published_difference,
    split_caveat,
    t_tests_by_pair,
    tables,
)
from keras_caption.reports.thumbnails import fitted

if TYPE_CHECKING:
    from keras_caption.reports.attention import Attention


Attend = Callable[[str], "Attention"]
ATTENDED_IMAGES = 3
TILE_SIDE = 200
MISSING = "–"
# An absolute path, up to its last name. A folder's name may hold spaces, but ends with a sentence.
FOLDERS = re.compile(
    r"""(?<![^\s'"(=])
    (?: /(?=\S) (?: (?:(?![:.]\s)[^\n/])* / )*
    | (?:[A-Za-z]:[\\/] | \\\\) (?: (?:(?![:.]\s)[^\n\\/])* [\\/] )* )""",
    re.VERBOSE,
)


def run_page(
    name: str,
    metrics: Mapping[str, Any],
    history: Sequence[Row],
    details: Mapping[str, Sequence[Detail]],
    recipe: str,
    attend: Attend,
) -> str:
    """Return one self-contained HTML page.

    Args:
        name: What to call the run.
        metrics, history, details, recipe: The contents of its files.
        attend: Returns the attention for an image's path. If it refuses, the page says why.
    """
    summaries = [metrics[split] for split in ("test", "val") if metrics[split]]
    scored = (split for split in summaries if any(v is not None for v in split["scores"].values()))
    shown = next(scored, summaries[0])
    unavailable: dict[str, dict[str, None]] = {}  # The metrics that each reason leaves out.
    for summary in summaries:
        for metric, reason in summary["unavailable"].items():
            unavailable.setdefault(reason.rstrip("."), {})[metric] = None
    charts = run_charts(History(history, metrics["best"]))
    gallery = choose_gallery({name: details[shown["split"]]})
    panels, why_no_panels = _attention_panels(gallery.cards, attend)
    return render(
        "run.html",
        title=name,
        metrics=metrics,
        summaries=summaries,
        shown=shown,
        before=metrics.get("before"),
        earlier={image["id"]: image["caption"] for image in details.get("before", ())},
        caveat=split_caveat(shown),
        unavailable=unavailable,
        charts=as_svg(charts),
        legend=line_colors(charts),
        gallery=gallery,
        panels=panels,
        why_no_panels=why_no_panels,
        recipe=recipe,
    )


def _attention_panels(cards: Sequence[Card], attend: Attend) -> tuple[list[dict[str, Any]], str]:
    """Return the panels, or else the reason why there are none."""
    names = {card.path: card.file_name for card in cards if card.path and card.thumbnail}
    if not names:
        return [], "Attention maps need the images, and this run's cannot be found."
    try:
        return [_panel(names[path], attend(path)) for path in list(names)[:ATTENDED_IMAGES]], ""
    except CaptionError as error:
        return [], str(error)


def _panel(file_name: str, attention: "Attention") -> dict[str, Any]:
    """Return one image's maps. The page sets their words, so they wrap and any script shows."""
    require_maps(attention)
    thumbnail = fitted(attention.picture, TILE_SIDE)
    heat_maps = [*word_tiles(attention, thumbnail), *encoder_tiles(attention, thumbnail)]
    weights = attention.words  # (T, T)
    return {
        "file_name": file_name,
        "caption": attention.caption,
        "tiles": [("", thumbnail), *heat_maps],
        "words_read": words_read(attention.tokens),
        "word_rows": [] if weights is None else list(zip(attention.tokens, weights, strict=True)),
    }


def comparison_page(
    comparison: Mapping[str, Any],
    histories: Mapping[str, Sequence[History]],
    details: Mapping[str, Sequence[Detail]],
) -> str:
    """Return one self-contained HTML page.

    Args:
        comparison: The content of `comparison.json`.
        histories: For each variant that has runs, each seed's.
        details: For the same variants, the first seed's captions of the compared split.
    """
    variants, differences = comparison["variants"], comparison["differences"]
    means = {
        name: [variant["scores"][name]["mean"] for variant in variants if variant["scores"][name]]
        for name in variants[0]["scores"]
    }
    ends = [abs(pair[key]) for pair in differences for key in ("mean", "low", "high") if pair[key]]
    charts = comparison_charts(histories)
    # The variants that have curves come first, so that they get the colors of their lines.
    names = dict.fromkeys([*histories, *(variant["name"] for variant in variants)])
    colors = dict(zip(names, itertools.cycle(COLORS)))
    return render(
        "comparison.html",
        title=comparison["title"],
        comparison=comparison,
        metrics=means,
        tables={name: (caption, table) for name, caption, table in tables(comparison)},
        word_columns=WORD_COLUMNS,
        published=[published_difference(comparison, pair) for pair in differences],
        differences=differences,
        reach=max(ends, default=1),  # How far from 0 an axis must go to hold every interval.
        t_tests=t_tests_by_pair(comparison["t_tests"]),
        colors=colors,
        charts=as_svg(charts),
        legend=line_colors(charts),
        gallery=choose_gallery(details) if details else None,
    )


def render(template: str, **values: Any) -> str:
    """Render a template, with everything that it is given escaped, and no absolute path."""
    return _environment().get_template(template).render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_caption.reports"),
        autoescape=True,
        finalize=_without_folders,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number,
        p_value=p_value,
        duration=functools.partial(duration, missing=MISSING),
        address=address,
    )
    return environment


def _without_folders(value: Any) -> Any:
    """Shorten paths, since reports get shared. Captions pass as written, through `|escape`."""
    return FOLDERS.sub("…/", value) if type(value) is str else value


def number(value: float | None, style: str = ".1f") -> str:
    return MISSING if value is None else format(value, style).replace("-", "−")


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else number(value, ".3f")


def address(image: Image.Image | bytes) -> str:
    """Return a data address that holds an image, or the bytes of an SVG file."""
    if isinstance(image, bytes):
        return f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}"
    image.save(file := io.BytesIO(), "JPEG", quality=78, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
