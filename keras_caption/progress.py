"""Notes and progress bars. Both go to standard error, and only when asked for."""

import contextlib
import contextvars
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

# What terminals obey, what ends a line or turns it round, and the bytes of a name in no encoding.
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
_verbose = contextvars.ContextVar("verbose", default=False)
_said: contextvars.ContextVar[set[str] | None] = contextvars.ContextVar("said", default=None)


class CaptionWarning(UserWarning):
    """The work goes on, but its result deserves a second look."""


@contextlib.contextmanager
def verbosity(verbose: bool) -> Iterator[None]:
    """Show notes and progress bars inside the block, if `verbose` or an outer block says so."""
    token = _verbose.set(verbose or _verbose.get())
    try:
        yield
    finally:
        _verbose.reset(token)


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """Show no notes, progress bars or warnings of ours inside the block."""
    token = _verbose.set(False)
    try:
        with warnings.catch_warnings(action="ignore", category=CaptionWarning):
            yield
    finally:
        _verbose.reset(token)


@contextlib.contextmanager
def remembering() -> Iterator[None]:
    """Let `is_new` remember messages until the block ends."""
    token = _said.set(set())
    try:
        yield
    finally:
        _said.reset(token)


def is_new(message: str) -> bool:
    """Return False if `message` was shown already inside `remembering`."""
    if (said := _said.get()) is None or not _verbose.get():
        return True
    count = len(said)
    said.add(message)
    return len(said) > count


def printable(text: str) -> str:
    """Return `text` on one line, with nothing in it that a terminal would obey."""
    return CONTROLS.sub(lambda controls: ascii(controls[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """Like `printable`, but keep line feeds and tabs."""
    return re.sub("[^\n\t]+", lambda part: printable(part[0]), text)


def note(message: str) -> None:
    """Print a line without tearing a progress bar."""
    if _verbose.get():
        from tqdm.auto import tqdm

        tqdm.write(printable_lines(message), file=sys.stderr)


def warn(message: str) -> None:
    """Tell the user even when quiet."""
    if _verbose.get():
        note(f"warning: {message}")
    else:
        warnings.warn(printable_lines(message), CaptionWarning, stacklevel=2)


def progress_bar(label: str, total: int | None, unit: str, initial: int = 0, **options: Any) -> Any:
    """Return a tqdm bar with time left, for a terminal, a log file or a notebook."""
    from tqdm.auto import tqdm

    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=printable(label),
        total=total,
        unit=unit,
        initial=initial,
        disable=not _verbose.get(),
        leave=False,
        # A log file keeps every redraw, so draw rarely there, and not at all for short work.
        mininterval=0.2 if watched else 30,
        maxinterval=10 if watched else 60,
        delay=0 if watched else 30,
        **options,
    )


def spreadsheet_cell(text: str) -> str:
    """Return `text` on one line, after an apostrophe if it would run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
