"""Initialize embeddings from a GloVe or word2vec text file, which is read as a stream."""

import codecs
import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from keras_caption.errors import ConfigError, DataError
from keras_caption.progress import note, warn
from keras_caption.text import SPECIAL_COUNT, Vocabulary
from keras_caption.text.vocabulary import folded
from keras_caption.text.written import bare
from keras_caption.text_files import read_blocks

if TYPE_CHECKING:
    from keras_caption.contract import CaptionModel

MAX_FILE_BYTES = 2**35
MAX_LINE_BYTES = 2**20
MIN_COVERAGE = 0.5


def start_embeddings(model: "CaptionModel", vocabulary: Vocabulary, path: Path) -> dict[str, int]:
    """Set the model's word vectors. Return how many `words` it has, and how many were `found`."""
    vectors = read_word_vectors(path, vocabulary, model.word_embeddings().shape[1])
    found, words = len(vectors), len(vocabulary.words) - len(vocabulary.styles[1:])
    if not found:
        raise DataError(f"{path} has none of the captions' words, such as '{vocabulary.words[0]}'.")
    report = warn if found < MIN_COVERAGE * words else note
    report(f"{path.name} has vectors for {found:,} of the {words:,} words ({found / words:.0%})")
    model.set_word_vectors(np.array(list(vectors)), np.stack(list(vectors.values())))
    return {"words": words, "found": found}


def read_word_vectors(path: Path, vocabulary: Vocabulary, width: int) -> dict[int, np.ndarray]:
    """Return each word's vector by id: of the same spelling, or else of any capitalization."""
    wanted = defaultdict(list)
    for index, word in enumerate(vocabulary.words, SPECIAL_COUNT):
        wanted[folded(word)].append((index, bare(word)))
    exact: dict[int, np.ndarray] = {}
    near: dict[int, np.ndarray] = {}
    for number, line in _vector_lines(path, width):
        # Bytes are split at ASCII's spaces only. Most lines are never parsed past their first.
        word = line.split(maxsplit=1)[0].decode(errors="replace")
        if folded(word) not in wanted:
            continue
        token, *numbers = line.rsplit(maxsplit=width)
        if len(token.split()) > 1 and not _is_fraction(token.split()[-1]):
            continue  # Another token, with spaces in it, such as ". . ." in GloVe 840B.
        vector = _vector(numbers)
        if len(line.split()) != width + 1 or vector is None:
            raise DataError(
                f"{path}, line {number}: '{word}' is not followed by {width} finite numbers."
            )
        for index, spelling in wanted[folded(word)]:
            (exact if spelling == word else near).setdefault(index, vector)
    return near | exact


def _vector_lines(path: Path, width: int) -> Iterator[tuple[int, bytes]]:
    """Yield the numbered lines after any word2vec header. Refuse another width, or a cut file."""
    lines = ((number, line) for number, line in enumerate(_lines(path), 1) if line)
    head = list(itertools.islice(lines, 2))
    stated = 0
    if head and len(counts := head[0][1].split()) == 2 and all(map(bytes.isdigit, counts)):
        stated = int(counts[0])
        del head[0]
    if not head:
        raise DataError(f"{path} holds no word vectors.")
    number, line = head[0]
    fields = reversed(line.split()[1:])
    found = len(list(itertools.takewhile(lambda field: _vector([field]) is not None, fields)))
    if not found or b"\0" in line:
        raise DataError(
            f"{path}, line {number} is not a word followed by numbers. text.embeddings takes text "
            "in UTF-8, plain or gzipped. Unpack a zip archive, and save binary word2vec as text."
        )
    if found != width:
        raise ConfigError(
            f"{path} has vectors of {found} numbers, but the model's embeddings have {width}. "
            f"Set their width to {found}: architecture.embedding_width in a merge model, or "
            "architecture.width in a Transformer."
        )
    count = 0
    for number, line in itertools.chain(head, lines):
        count += 1
        yield number, line
    if len(last := line.split()) <= width or _vector(last[-1:]) is None:
        raise DataError(
            f"{path} is cut short: its last line, {number}, is not a word and {width} numbers. "
            "Download or copy it again."
        )
    if count < stated:
        raise DataError(
            f"{path} is cut short: it has {count:,} of the {stated:,} vectors that its first line "
            "states. Download or copy it again. If you shortened it on purpose, delete that line."
        )


def _lines(path: Path) -> Iterator[bytes]:
    rest = b""
    for block in itertools.chain(read_blocks(path, MAX_FILE_BYTES), [b"\n\n"]):
        *whole, rest = (rest + block).splitlines(keepends=True)
        if len(rest) > MAX_LINE_BYTES:
            raise DataError(
                f"{path} has a line of over 1 MiB, so it is not a file of word vectors."
            )
        yield from (line.removeprefix(codecs.BOM_UTF8).strip() for line in whole)


def _vector(fields: list[bytes]) -> np.ndarray | None:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(list(map(float, fields)), "float32")
    except ValueError:
        return None
    return vector if np.isfinite(vector).all() else None


def _is_fraction(field: bytes) -> bool:
    return b"." in field and _vector([field]) is not None
