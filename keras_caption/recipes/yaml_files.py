"""Read and write YAML, within limits on its size."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel import yaml

from keras_caption.errors import ConfigError
from keras_caption.text_files import read_text

MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_FILE_BYTES = 2**20


def parse_yaml(text: str, source: str) -> Any:
    """Parse YAML 1.2, in which 5e-4 is a number, 010 is ten, and `no` or 1:30 is text."""
    try:
        _check_size(text, source)
        return _yaml().load(text)
    except ConfigError:
        raise
    except yaml.error.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"{source}, line {mark.line + 1}" if mark else source
        hint = " Indent with spaces, not tabs." if re.search(r"(?m)^ *\t", text) else ""
        raise ConfigError(f"{place} is not valid YAML: {error.problem:.200}.{hint}") from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError, AssertionError) as error:
        raise ConfigError(f"{source} is not valid YAML: {str(error).splitlines()[0]}.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the `key: value` pairs of a file."""
    # Text pasted from a web page is often indented with no-break spaces.
    values = parse_yaml(read_text(path, limit=MAX_FILE_BYTES).replace("\u00a0", " "), str(path))
    if not isinstance(values, dict):
        found = "is empty" if values is None else "holds something else"
        raise ConfigError(f"{path} should hold 'key: value' lines, but it {found}.")
    return values


def dump_yaml(values: dict[str, Any]) -> str:
    """Return `values` as YAML in block style, with their keys in order."""
    _yaml().dump(values, text := io.StringIO())
    return text.getvalue()


def _yaml() -> yaml.YAML:
    parser = yaml.YAML(typ="safe", pure=True)
    parser.default_flow_style = parser.sort_base_mapping_type_on_output = False  # type: ignore
    parser.allow_unicode, parser.width = False, MAX_FILE_BYTES
    return parser


def _check_size(text: str, source: str) -> None:
    """Refuse what its aliases would make too deep or too large, before anything is built."""
    values = characters = 0
    opened: list[tuple[str | None, int, int]] = []
    deepest: list[int] = [0]  # The lowest level reached inside each open collection.
    anchored: dict[str | None, tuple[int, int, int]] = {}  # Values, characters and levels.
    for event in _yaml().parse(text):
        size = (1, 0, 0)
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            deepest.append(0)
            anchored[event.anchor] = (MAX_VALUES, 0, 0)  # Until it closes, an alias is a cycle.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            size = (0, 0, deepest.pop() - len(opened))
            anchored[anchor] = values - values_before, characters - characters_before, size[2]
        elif isinstance(event, yaml.ScalarEvent):
            size = anchored[event.anchor] = (1, len(event.value), 0)
        elif isinstance(event, yaml.AliasEvent):
            size = anchored.get(event.anchor, size)
        values, characters = values + size[0], characters + size[1]
        deepest[-1] = max(deepest[-1], len(opened) + size[2])
        if deepest[-1] > MAX_DEPTH:
            raise ConfigError(f"{source} nests deeper than {MAX_DEPTH} levels.")
        if values > MAX_VALUES or characters > MAX_FILE_BYTES:
            raise ConfigError(f"{source} holds more than {MAX_VALUES:,} values or 1 MiB of text.")
