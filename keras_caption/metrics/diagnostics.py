"""Signs of an unhealthy model that the overlap metrics miss."""

from collections.abc import Sequence

from keras_caption.text import detect_mode, tokenize
from keras_caption.text.markers import without_markers

# English words that leave a caption hanging. Those that can also close one, such as "up", "by",
# "around" and "her", are left out. "in" and "on" can too, but far more often they dangle.
_DANGLING_WORDS = frozenset(
    {"a", "an", "the", "its", "their", "his"}
    | {"against", "among", "at", "beside", "between", "during", "for", "from", "in", "into"}
    | {"near", "next", "of", "on", "onto", "to", "toward", "towards", "under", "upon", "with"}
    | {"and", "as", "because", "but", "or", "that", "which", "while", "who"}
    | {"are", "has", "have", "is"}
)


def is_bad_ending(tokens: Sequence[str]) -> bool:
    """Return True if an English caption stops in mid-phrase, as in "a man with a".

    Args:
        tokens: The caption, as `tokenize` gives it.

    Example:
        >>> is_bad_ending(["a", "man", "with", "a"])
        True
    """
    return len(tokens) > 0 and tokens[-1] in _DANGLING_WORDS


def caption_statistics(captions: Sequence[str], mode: str | None = None) -> dict[str, float]:
    """Compute the percentages "distinct" and "bad_endings", and the "mean_length" in tokens.

    Args:
        captions: One for each image.
        mode: "words" or "characters". By default the captions decide.

    Returns:
        A dict with those three keys.

    Example:
        >>> caption_statistics(["A dog runs.", "a dog runs", "a man with a", "a cat"])
        {'distinct': 75.0, 'mean_length': 3.0, 'bad_endings': 25.0}
    """
    captions, _ = without_markers(captions)
    mode = detect_mode(captions) if mode is None else mode
    tokenized = [tuple(tokenize(caption, mode)) for caption in captions]
    count = max(len(tokenized), 1)
    return {
        "distinct": 100 * len(set(tokenized)) / count,
        "mean_length": sum(map(len, tokenized)) / count,
        "bad_endings": 100 * sum(map(is_bad_ending, tokenized)) / count,
    }
