"""SigLIP 2's text tower for inference (Tschannen et al., 2025): captions in, vectors out."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from keras import ops
from tokenizers import Tokenizer

from keras_caption import hardware
from keras_caption.backbones.backbone import LoadedLayer
from keras_caption.backbones.pretrained import Weights
from keras_caption.backbones.spec import BackboneSpec
from keras_caption.backbones.transformer import EncoderBlock, Linear, block_places, pair
from keras_caption.backbones.vit import VARIANTS
from keras_caption.contract import Tensor
from keras_caption.errors import StorageError, reported_as
from keras_caption.progress import warn

TOKENIZER = "tokenizer.json"
EMBEDDINGS = "embeddings.token_embedding.weight"
# More than fill the tower's positions. Cutting here spares tokenizing the rest of a huge text.
MAX_CHARACTERS = 4096


class TextEncoder:
    """The text side of the checkpoint whose vision side `spec` describes.

    Args:
        spec: A SigLIP 2 backbone whose two towers have equally many heads.
        precision: Of the arithmetic.
        folder: A copy of the checkpoint, to use instead of `spec.source`.
    """

    def __init__(self, spec: BackboneSpec, precision: str, folder: str | Path | None) -> None:
        hardware.prepare()
        file = spec.find_weights(folder, "text")
        assert file and spec.attention_heads
        self._weights = Weights(file, lambda stored: stored.removeprefix("text_model."))
        self._tower = TextTower(self._weights, spec.attention_heads, precision)
        length, width = self._tower.positions.shape
        words, _ = self._weights.shape(EMBEDDINGS)
        self._tokenizer = _read_tokenizer(spec.files(folder).file(TOKENIZER), words, length)
        self._compiled = tf.function(
            self._tower, input_signature=[tf.TensorSpec((None, length, width))], autograph=False
        )

    def tokens(self, texts: Sequence[str]) -> np.ndarray:
        """Return ids (B, 64) as the tower was trained on: lower case, end token, padding."""
        cleaned = [_cleaned(text) for text in texts]
        encodings = [self._tokenizer.encode(text) for text in cleaned]
        for text, encoding in zip(cleaned, encodings, strict=True):
            if encoding.overflowing:
                warn(f"Only the first {len(encoding) - 1} tokens of '{text:.40}...' are matched.")
        return np.array([encoding.ids for encoding in encodings])

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """Return the texts' float32 vectors (B, width), not normalized."""
        tokens = self.tokens(texts)
        used, places = np.unique(tokens.ravel(), return_inverse=True)
        rows = self._weights.rows(EMBEDDINGS, used.tolist())
        return np.asarray(self._compiled(rows[places.reshape(tokens.shape)]))


class TextTower(LoadedLayer):
    """Embedded tokens (B, length, width) -> the vector (B, width) of the last position.

    Padding is attended to, as it was in training, so no text can be run at a shorter length.
    """

    def __init__(self, weights: Weights, heads: int, precision: str) -> None:
        super().__init__(precision)
        positions = weights["embeddings.position_embedding.weight"]
        self.positions = self.add_loaded_weight(positions, "float32")
        self.blocks = [
            EncoderBlock(weights, place, VARIANTS["siglip"], heads, len(positions), precision)
            for place in block_places(weights)
        ]
        self.head = Linear(pair(weights, "head"), "float32", pair(weights, "final_layer_norm"))

    def call(self, embedded: Tensor) -> Tensor:
        length, width = self.positions.shape
        x = ops.reshape(embedded + self.positions, (-1, width))
        for block in self.blocks:
            x = block(x)
        return self.head(VARIANTS["siglip"].standardize(ops.reshape(x, (-1, length, width))[:, -1]))


def _read_tokenizer(path: Path, words: int, length: int) -> Tokenizer:
    with reported_as(StorageError, f"Cannot read {path}", Exception):  # It raises no finer type.
        tokenizer = Tokenizer.from_file(str(path))
    if (found := tokenizer.get_vocab_size(with_added_tokens=False)) != words:
        raise StorageError(f"{path} has {found:,} tokens, but the text tower has {words:,}.")
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    tokenizer.encode_special_tokens = True  # A caption that says "<eos>" does not end there.
    return tokenizer


def _cleaned(text: str) -> str:
    """Collapse whitespace, which would become tokens, and replace lone surrogates."""
    text = " ".join(text.split())[:MAX_CHARACTERS].encode(errors="replace").decode()
    return unicodedata.normalize("NFC", text).lower()
