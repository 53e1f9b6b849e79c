"""The numbering of words."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from pydantic import TypeAdapter

from keras_caption.errors import ConfigError, StorageError, suggestion
from keras_caption.text.tokenizer import check_mode, detokenize, tokenize
from keras_caption.text.written import bare, from_standard, written_text, written_tokens

PAD, START, END, UNKNOWN = 0, 1, 2, 3
SPECIAL_COUNT = 4
UNKNOWN_TEXT = "<unk>"


@dataclass(frozen=True)
class Vocabulary:
    """A model's words and their ids.

    The four special ids have no spelling, so no caption can contain one. `len()` counts them.

    Attributes:
        words: The real words only. `words[i]` has the id `SPECIAL_COUNT + i`.
        mode: The tokenizer mode that made the words.
        styles: The ways of writing that a model was taught. The first begins its captions with
            the start token. Each other has a token among `words`, which no text can spell.
        as_written: The words keep capitals and punctuation. See `text/written.py`.

    Example:
        >>> vocabulary = Vocabulary.build([["a", "dog"], ["a", "cat"]])
        >>> vocabulary.encode(["a", "fox"]), vocabulary.decode([4, 6, END])
        ([4, 3], 'a dog')
    """

    words: Sequence[str] = field(repr=False)
    mode: str = "words"
    styles: tuple[str, ...] = ()
    as_written: bool = False
    _ids: dict[str, int] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_mode(self.mode)
        ids = {word: index for index, word in enumerate(self.words, SPECIAL_COUNT)}
        if len(ids) < len(self.words):
            [(repeated, _)] = Counter(self.words).most_common(1)
            raise ConfigError(f"The vocabulary lists '{repeated}' more than once.")
        if any(_style_token(style) not in ids for style in self.styles[1:]):
            raise ConfigError("The vocabulary names a style that has no token.")
        object.__setattr__(self, "words", tuple(self.words))
        object.__setattr__(self, "_ids", ids)

    @classmethod
    def build(
        cls,
        token_lists: Iterable[Sequence[str]],
        min_count: int = 1,
        mode: str = "words",
        max_size: int | None = None,
    ) -> "Vocabulary":
        """Number the words seen `min_count` times or more: commonest first, ties alphabetically.

        `max_size` bounds `len()`, so it includes the special ids.
        """
        room = None if max_size is None else max_size - SPECIAL_COUNT
        if room is not None and room < 1:
            raise ConfigError(f"A vocabulary of size {max_size} has no room for words.")
        return cls(cls((), mode).extended(token_lists, min_count).words[:room], mode)

    def extended(self, token_lists: Iterable[Sequence[str]], min_count: int = 1) -> "Vocabulary":
        """Return a copy with new words after the old ones, which keep their ids."""
        counts = Counter(chain.from_iterable(token_lists))
        new = [word for word in counts if counts[word] >= min_count and word not in self._ids]
        new.sort(key=lambda word: (-counts[word], word))
        return replace(self, words=[*self.words, *new])

    def with_styles(self, names: Iterable[str]) -> "Vocabulary":
        """Return a copy that has these styles too. All ids stay as they are."""
        styles = tuple(dict.fromkeys([*self.styles, *names]))
        tokens = map(_style_token, styles[max(len(self.styles), 1) :])
        return replace(self, words=[*self.words, *tokens], styles=styles)

    def written(self) -> "Vocabulary":
        """Return a copy that can take capitals and punctuation. All ids stay as they are."""
        if self.as_written:
            return self
        return replace(self, words=list(map(from_standard, self.words)), as_written=True)

    def tokenize(self, text: str) -> list[str]:
        """Split `text` into tokens of this vocabulary's kind.

        Args:
            text: A caption.

        Returns:
            A list of tokens.
        """
        return (written_tokens if self.as_written else tokenize)(text, self.mode)

    def spellings_of(self, word: str) -> list[int]:
        """Return the ids of `word`: in a vocabulary `as_written`, with any capitals and spacing."""
        if not self.as_written:
            return self.encode([word])
        return [i for known, i in self._ids.items() if folded(known) == folded(word)]

    def by_folded_spelling(self) -> dict[str, int]:
        """Map each word, without its capitals and spacing, to its first id."""
        return {folded(word): index for word, index in reversed(self._ids.items())}

    def start_of(self, style: str | None) -> int:
        """Return the token that a caption in `style` follows. None is the first style, if any."""
        if style is None or (style,) == self.styles[:1]:
            return START
        if style not in self.styles:
            known = suggestion(style, self.styles) if self.styles else "It was trained with none."
            raise ConfigError(f"The model has no style '{style}'. {known}")
        return self._ids[_style_token(style)]

    def __len__(self) -> int:
        return SPECIAL_COUNT + len(self.words)

    def encode(self, tokens: Iterable[str]) -> list[int]:
        """Look tokens up.

        Args:
            tokens: Tokens from `tokenize`.

        Returns:
            Their ids, with no start or end token. An unknown word gets the id 3.
        """
        return [self._ids.get(token, UNKNOWN) for token in tokens]

    def tokens(self, ids: Iterable[int]) -> list[str]:
        """Return the words before the first END. PAD and START are skipped."""
        return list(map(bare, self._words_of(ids)))

    def _words_of(self, ids: Iterable[int]) -> list[str]:
        tokens = []
        for token_id in map(int, ids):
            if token_id == END:
                break
            if not 0 <= token_id < len(self):
                raise ConfigError(f"Id {token_id} is outside this vocabulary of size {len(self)}.")
            if token_id == UNKNOWN:
                tokens.append(UNKNOWN_TEXT)
            elif token_id >= SPECIAL_COUNT:
                tokens.append(self.words[token_id - SPECIAL_COUNT])
        return tokens

    def decode(self, ids: Iterable[int]) -> str:
        """Convert ids to readable text.

        Args:
            ids: Token ids. Padding, the start token and all after the end token are left out.

        Returns:
            A string.
        """
        return (written_text if self.as_written else detokenize)(self._words_of(ids), self.mode)

    def unknown_rate(self, token_lists: Iterable[Sequence[str]]) -> float:
        """Return the share of tokens, from 0 to 1, that have no id of their own."""
        counts = Counter(chain.from_iterable(token_lists))
        unknown = sum(count for word, count in counts.items() if word not in self._ids)
        return unknown / max(counts.total(), 1)

    def to_dict(self) -> dict[str, Any]:
        styles = {"styles": list(self.styles)} if self.styles else {}
        form = {"as_written": True} if self.as_written else {}
        return {"mode": self.mode, "words": list(self.words), **styles, **form}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Vocabulary":
        try:
            strings = TypeAdapter(tuple[str, ...]).validate_python
            words, styles = strings(stored["words"]), strings(stored.get("styles", ()))
            as_written = TypeAdapter(bool).validate_python(stored.get("as_written", False))
            return cls(words, stored["mode"], styles, as_written)
        except (LookupError, TypeError, ValueError):
            raise StorageError(
                "The stored vocabulary is damaged: it needs a known mode and distinct words."
            ) from None


def folded(word: str) -> str:
    """Return a word without its capitals and spacing."""
    return bare(word).casefold().replace("’", "'")


def _style_token(style: str) -> str:
    return f"<style {style}>"
