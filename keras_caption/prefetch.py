from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")


def prefetched(items: Iterable[Item], ahead: int = 2) -> Iterator[Item]:
    """`items` in order, made by a thread that keeps `ahead` of the consumer. Errors carry over."""
    source, exhausted = iter(items), object()
    with ThreadPoolExecutor(1) as thread:
        coming: deque[Any] = deque(thread.submit(next, source, exhausted) for _ in range(ahead))
        while (item := coming.popleft().result()) is not exhausted:
            coming.append(thread.submit(next, source, exhausted))
            yield item
