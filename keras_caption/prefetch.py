"""Compute the next items on threads while the last one is in use."""

import contextvars
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# Reading and decoding release Python's lock, but not for long enough to keep more threads busy.
THREADS = min(os.cpu_count() or 1, 4)


def mapped(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 2, threads: int = 1
) -> Iterator[Result]:
    """Like `map`, but `threads` keep `ahead` of the consumer. An error comes out in its turn."""
    pool = ThreadPoolExecutor(threads)
    coming: deque[Future[Result]] = deque()
    try:
        for item in items:
            # A thread's notes and warnings follow the caller's verbosity.
            coming.append(pool.submit(contextvars.copy_context().run, function, item))
            if len(coming) > ahead:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
