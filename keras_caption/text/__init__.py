"""Convert captions to tokens and ids, and back."""

from keras_caption.text.tokenizer import MODES, detect_mode, detokenize, tokenize
from keras_caption.text.vocabulary import END, PAD, SPECIAL_COUNT, START, UNKNOWN, Vocabulary

__all__ = [
    "END",
    "MODES",
    "PAD",
    "SPECIAL_COUNT",
    "START",
    "UNKNOWN",
    "Vocabulary",
    "detect_mode",
    "detokenize",
    "tokenize",
]
