"""The warnings of a comparison's runs, with each kind said once."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

_NUMBER = re.compile(r"\b(\d+(?:,\d{3})*(?:\.\d+)?)\b")


def merged_warnings(by_variant: Mapping[str, Iterable[str]]) -> Iterator[str]:
    """Join warnings that differ only in their numbers, and name the variants unless all have it."""
    kinds: defaultdict[tuple[str, ...], list[tuple[str, list[str]]]] = defaultdict(list)
    for name, warnings in by_variant.items():
        for pieces in map(_NUMBER.split, warnings):
            kinds[tuple(pieces[::2])].append((name, pieces[1::2]))
    for (start, *words), cases in kinds.items():
        spans = map(_span, zip(*(numbers for _, numbers in cases), strict=True))
        text = start + "".join(span + after for span, after in zip(spans, words, strict=True))
        names = dict.fromkeys(f"'{name}'" for name, _ in cases)
        yield text if len(names) == len(by_variant) else f"In {' and '.join(names)}: {text}"


def _span(numbers: Iterable[str]) -> str:
    ordered = sorted(numbers, key=lambda number: float(number.replace(",", "")))
    return " to ".join(dict.fromkeys([ordered[0], ordered[-1]]))
