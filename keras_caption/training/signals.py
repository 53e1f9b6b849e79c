import contextlib
import signal
import threading
from collections.abc import Iterator

from keras_caption.progress import note

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into an event, so that training can save first.

    A second Ctrl-C stops at once. Only the main thread receives signals.
    """
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def request(number: int, frame: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()
        note("Saving, then stopping. Press Ctrl-C again to stop without saving.")

    previous = [signal.signal(number, request) for number in STOP_SIGNALS]
    try:
        yield requested
    finally:
        for number, handler in zip(STOP_SIGNALS, previous, strict=True):
            signal.signal(number, handler)
