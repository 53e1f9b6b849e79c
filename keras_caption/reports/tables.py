"""The content of `comparison.json` as tables, in Markdown and CSV."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from keras_caption.progress import CONTROLS, spreadsheet_cell

Summary = Mapping[str, Any]
Row = dict[str, str]  # Cells by heading.
Table = list[list[str]]  # The first row is the heading.


class FitMeasure(NamedTuple):
    heading: str
    digits: int
    lower_is_better: bool


MISSING = "n/a"
WORD_COLUMNS = ("Variant", "Against", "Verdict")  # Aligned left, unlike numbers.
GROUP_COLUMN = "Measure"  # Where a table has it, it is the first, and rows come in groups by it.
# By column of `history.csv`.
FIT_COLUMNS = {
    "loss": FitMeasure("Training loss", 3, lower_is_better=True),
    "accuracy": FitMeasure("Training accuracy", 2, lower_is_better=False),
    "val_loss": FitMeasure("Validation loss", 3, lower_is_better=True),
    "val_accuracy": FitMeasure("Validation accuracy", 2, lower_is_better=False),
}
DIFFERENCE_HEADINGS = {
    "mean": "difference",
    "low": "low",
    "high": "high",
    "detectable": "detectable",
}


def as_markdown(summary: Summary) -> str:
    """Return the tables, the conclusion and the notes as Markdown."""
    blocks = [f"# {markdown_text(summary['title'])}"]
    for _, caption, table in tables(summary):
        cells = [list(map(markdown_text, row)) for row in table]
        blocks += [markdown_text(caption), _markdown_table(cells)]
    blocks.append(f"**{markdown_text(summary['conclusion'])}**")
    blocks.append("\n".join(f"- {markdown_text(note)}" for note in summary["notes"]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_csv(summary: Summary) -> str:
    """Return a row for each variant, unrounded. What is unavailable is empty."""
    rows = []
    for variant in summary["variants"]:
        row = {
            "variant": spreadsheet_cell(variant["name"]),
            "model": spreadsheet_cell(variant["model"] or ""),
            "seeds": len(variant["seeds"]),
            "parameters": variant["parameters"],
            "training_seconds": variant["training_seconds"],
        }
        for name, spread in (variant["scores"] | variant["spice_categories"]).items():
            row[name], row[f"{name} std"] = (spread and spread[key] for key in ("mean", "std"))
        row |= {f"{name} published": value for name, value in variant.get("published", {}).items()}
        for name, spread in variant.get("fit", {}).items():
            row[name], row[f"{name} margin"] = (spread and spread[k] for k in ("mean", "margin"))
        row |= variant["statistics"] | _tests_of(variant["name"], summary)
        row["setup"] = spreadsheet_cell(summary.get("setup", ""))
        rows.append(row | {"warnings": spreadsheet_cell(" ".join(variant.get("warnings", ())))})
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    writer.writerow(map(spreadsheet_cell, headings))
    writer.writerows(map(row.get, headings) for row in rows)
    return text.getvalue()


def t_tests_by_pair(tests: Sequence[Summary]) -> dict[tuple[str, str], dict[str, Summary]]:
    """Group t-tests by variant and baseline, and then by metric."""
    grouped: dict[tuple[str, str], dict[str, Summary]] = {}
    for test in tests:
        grouped.setdefault((test["variant"], test["baseline"]), {})[test["metric"]] = test
    return grouped


def tables(summary: Summary, costs_apart: bool = False) -> Iterator[tuple[str, str, Table]]:
    """Yield the name, the caption and the cells of each table that has something to show.

    Args:
        summary: The content of `comparison.json`.
        costs_apart: Give seeds, parameters and time a table of their own, for a narrow page.
    """
    variants = summary["variants"]
    scores, costs = _scores(variants, "scores"), list(map(_costs, variants))
    if not costs_apart:
        scores, costs = [row | cost for row, cost in zip(scores, costs, strict=True)], []
    tokens = f", by {summary['tokens']}" if summary.get("tokens") else ""
    about_scores = (
        f"Scores on the {summary['split']} split of {summary['data']} "
        f"({summary['images']:,} images{tokens}): mean ± standard deviation over seeds."
    )
    if any(variant.get("published") for variant in variants):
        about_scores += " In brackets: as published, with the paper's own data and features."
    about_fit = (
        "Each run's lowest loss and highest word accuracy (%) in cross-entropy: mean ± half of its "
        f"{summary['confidence']:.0%} interval over seeds. Losses are comparable only between "
        "variants with the same vocabulary."
    )
    about_differences = (
        f"Differences in {summary['verdict_metric']}. The intervals count seeds and images, "
        f"and hold together with {summary['confidence']:.0%} confidence."
    )
    if any(pair.get("detectable") is not None for pair in summary["differences"]):
        about_differences += (
            f" Detectable: the true difference that is found with {summary['power']:.0%} power."
        )
    of_categories = [test for test in summary["t_tests"] if test["metric"].startswith("SPICE ")]
    of_metrics = [test for test in summary["t_tests"] if test not in of_categories]
    about_tests = "Paired tests over images (a bootstrap for corpus BLEU, else t-tests)"
    for name, caption, rows in [
        ("scores", about_scores, scores),
        ("costs", "Runs, size and training time.", costs),
        ("spice", "SPICE by subcategory.", _scores(variants, "spice_categories")),
        ("p-values", f"{about_tests}: p-values.", _p_values(of_metrics)),
        (
            "spice-p-values",
            f"{about_tests}, of SPICE's subcategories: p-values.",
            _p_values(of_categories),
        ),
        ("differences", about_differences, _differences(summary)),
        ("fit", about_fit, _fit(variants)),
        (
            "fit-differences",
            "Differences in loss and accuracy, paired by seed. Each measure's intervals hold "
            f"together with {summary['confidence']:.0%} confidence.",
            list(map(_fit_difference, summary.get("fit_differences", ()))),
        ),
    ]:
        if rows and len(rows[0]) > 1:
            described = f"{caption} {summary.get('setup', '')}".strip()
            yield name, described, [list(rows[0]), *(list(row.values()) for row in rows)]


def _tests_of(name: str, summary: Summary) -> dict[str, float | None]:
    """Return a variant's differences and p-values, under headings that name the baseline."""
    differences = {
        f"{pair['metric']} {heading} vs {pair['baseline']}": pair.get(key)
        for pair in (*summary["differences"], *summary.get("fit_differences", ()))
        for key, heading in DIFFERENCE_HEADINGS.items()
        if pair["variant"] == name
    }
    tests = (test for test in summary["t_tests"] if test["variant"] == name)
    return differences | {f"{t['metric']} p vs {t['baseline']}": t["pvalue"] for t in tests}


def _scores(variants: Sequence[Summary], section: str) -> list[Row]:
    names = [name for name in variants[0][section] if any(v[section][name] for v in variants)]
    return [
        {"Variant": variant["name"]}
        | {name: _spread(variant[section][name]) + _published(variant, name) for name in names}
        for variant in variants
    ]


def _published(variant: Summary, metric: str) -> str:
    value = variant.get("published", {}).get(metric)
    return "" if value is None else f" ({value:.1f})"


def published_difference(summary: Summary, pair: Summary) -> float | None:
    """Return a pair's difference in the paper, if the study gives both scores."""
    published = {each["name"]: each.get("published", {}) for each in summary["variants"]}
    new, old = (published[pair[side]].get(pair["metric"]) for side in ("variant", "baseline"))
    return None if new is None or old is None else new - old


def _differences(summary: Summary) -> list[Row]:
    rows = list(map(_difference, summary["differences"]))
    gaps = [published_difference(summary, pair) for pair in summary["differences"]]
    if any(gap is not None for gap in gaps):
        for row, gap in zip(rows, gaps, strict=True):
            row["Published"] = MISSING if gap is None else f"{gap:+.1f}"
    return rows


def _fit(variants: Sequence[Summary]) -> list[Row]:
    def cell(spread: Summary | None, digits: int) -> str:
        numbers = [spread["mean"], spread["margin"]] if spread else []
        return " ± ".join(f"{n:.{digits}f}" for n in numbers if n is not None) or MISSING

    return [
        {"Variant": variant["name"]}
        | {fit.heading: cell(variant["fit"][key], fit.digits) for key, fit in FIT_COLUMNS.items()}
        for variant in variants
        if any(variant.get("fit", {}).values())
    ]


def _fit_difference(pair: Summary) -> Row:
    measure = FIT_COLUMNS[pair["metric"]]
    return {GROUP_COLUMN: measure.heading} | _difference(pair, measure.digits)


def _costs(variant: Summary) -> Row:
    return {
        "Variant": variant["name"],
        "Seeds": str(len(variant["seeds"])),
        "Parameters": MISSING if variant["parameters"] is None else f"{variant['parameters']:,}",
        "Time per run": duration(variant["training_seconds"], MISSING),
    }


def _p_values(tests: Sequence[Summary]) -> list[Row]:
    headings = {test["metric"]: test["metric"].removeprefix("SPICE ") for test in tests}
    return [
        {"Variant": variant, "Against": baseline}
        | {heading: _p_value(by_metric.get(metric)) for metric, heading in headings.items()}
        for (variant, baseline), by_metric in t_tests_by_pair(tests).items()
    ]


def _p_value(test: Summary | None) -> str:
    return MISSING if test is None or test["pvalue"] is None else f"{test['pvalue']:.2g}"


def _difference(pair: Summary, digits: int = 1) -> Row:
    interval = (
        MISSING
        if pair["low"] is None
        else f"{pair['low']:+.{digits}f} to {pair['high']:+.{digits}f}"
    )
    return {
        "Variant": pair["variant"],
        "Against": pair["baseline"],
        "Difference": f"{pair['mean']:+.{digits}f}",
        "Interval": interval,
        "Verdict": pair["verdict"],
        "Detectable": MISSING
        if pair.get("detectable") is None
        else f"{pair['detectable']:.{digits}f}",
    }


def _spread(spread: Summary | None) -> str:
    if spread is None:
        return MISSING
    return f"{spread['mean']:.1f}" + ("" if spread["std"] is None else f" ± {spread['std']:.1f}")


def _markdown_table(table: Table) -> str:
    """Return a padded table, which also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def markdown_text(text: str) -> str:
    """Escape `text` for a table cell or a line, so that it holds no markup, HTML or math."""
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", CONTROLS.sub(" ", text))


def split_caveat(summary: Mapping[str, Any]) -> str | None:
    """Say why an `Evaluation.summary()` is not comparable with published scores, if so."""
    if summary.get("limited"):
        cause = "Only a subset of the data was used (data.limit)"
    elif not summary["official_splits"] and summary["split"] not in ("all", "custom"):
        cause = "The split is automatic"
    else:
        return None
    return f"{cause}, so these scores are not comparable with published ones."


def duration(seconds: float | None, missing: str = MISSING) -> str:
    """Format seconds as s, min or h."""
    if seconds is None:
        return missing
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
