"""Print results and scores to a terminal."""

import sys
from collections.abc import Collection, Mapping
from typing import Any, TextIO

from keras_caption.progress import printable, printable_lines


class EscapedStream:
    """A stream that escapes control characters, and those that its encoding lacks."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        encoding = self.stream.encoding or "utf-8"
        encoded = printable_lines(text).encode(encoding, "backslashreplace")
        return self.stream.write(encoded.decode(encoding))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def report_failures(messages: Collection[str]) -> int:
    """Print the inputs that failed, and return the exit status."""
    for message in messages:
        print(f"error: {printable(message)}", file=sys.stderr)
    return 1 if messages else 0


def print_scores(summary: Mapping[str, Any]) -> None:
    """Print an `Evaluation.summary()`."""
    from keras_caption.reports.tables import split_caveat

    tokens = f", scored by {summary['tokens']}" if summary.get("tokens") else ""
    lines = [
        f"{summary['data']}, {summary['split']} split, {summary['images']:,} images, "
        f"decoding: {summary['decoding']}{tokens}"
    ]
    width = max([8, *map(len, summary["scores"])])
    for name, value in summary["scores"].items():
        shown = f"unavailable: {summary['unavailable'][name]}" if value is None else f"{value:6.2f}"
        lines.append(f"  {name:{width}} {shown}")
    for name, value in (summary["spice_categories"] or {}).items():
        lines.append(f"    {name:12} {'unavailable' if value is None else f'{value:6.2f}'}")
    statistics = summary["statistics"]
    lines.append(
        f"  {statistics['distinct']:.0f}% distinct, {statistics['mean_length']:.1f} tokens long, "
        f"{statistics['bad_endings']:.1f}% bad endings"
    )
    if caveat := split_caveat(summary):
        lines.append(f"  {caveat}")
    lines += (f"  {warning}" for warning in summary["warnings"])
    print(*map(printable, lines), sep="\n")
