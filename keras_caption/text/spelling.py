"""Convert token ids to text, by a rule short enough to rewrite in any language."""

from collections.abc import Iterable
from dataclasses import dataclass

from keras_caption.text.tokenizer import detokenize
from keras_caption.text.vocabulary import END, PAD, SPECIAL_COUNT, START, Vocabulary
from keras_caption.text.written import joins

RULE = (
    "Drop the ids whose word is empty. Write the words of the others with one space between "
    "them, but none before an id in no_space_before or after an id in no_space_after."
)


@dataclass(frozen=True)
class Spelling:
    """The work of `detokenize` as a table, for exports. See `RULE`.

    Attributes:
        words: The text of each id. It is empty for padding and the start and end tokens.
        no_space_before: Ids such as that of "'s", or of a Chinese character.
        no_space_after: Ids such as that of "$", or of a Chinese character.
    """

    words: list[str]
    no_space_before: list[int]
    no_space_after: list[int]

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "Spelling":
        spelling = cls([], [], [])
        for token_id in range(len(vocabulary)):
            word = vocabulary.decode([token_id])
            spelling.words.append(word)
            joins_left, joins_right = _joins(vocabulary, token_id, word)
            if joins_left:
                spelling.no_space_before.append(token_id)
            if joins_right:
                spelling.no_space_after.append(token_id)
        return spelling

    def decode(self, ids: Iterable[int]) -> str:
        """Return the text of `ids`."""
        text, previous = "", None
        for token_id in map(int, ids):
            if word := self.words[token_id]:
                is_joined = token_id in self.no_space_before or previous in self.no_space_after
                text += word if is_joined or not text else f" {word}"
                previous = token_id
        return text


def _joins(vocabulary: Vocabulary, token_id: int, word: str) -> tuple[bool, bool]:
    mode = vocabulary.mode
    if token_id in (PAD, START, END):
        return False, False
    if vocabulary.as_written and token_id >= SPECIAL_COUNT:
        return joins(vocabulary.words[token_id - SPECIAL_COUNT], mode)
    # Ask the tokenizer how it treats the token beside plain ones, and so keep one rule.
    (token,) = vocabulary.tokens([token_id])
    return (
        detokenize(["do", token], mode) == f"do{word}",
        detokenize([token, "1"], mode) == f"{word}1",
    )
