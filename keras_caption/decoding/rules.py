"""Which words may come next."""

import numpy as np
import tensorflow as tf

from keras_caption.decoding.settings import Decoding
from keras_caption.decoding.steering import Steering
from keras_caption.text import END, PAD, SPECIAL_COUNT

# Finite, so that sums and differences of impossible scores are never NaN.
IMPOSSIBLE = -1e9
COLDEST = 1e-20


def allowed_logits(
    logits: tf.Tensor,
    tokens: tf.Tensor,
    index: tf.Tensor,
    decoding: Decoding,
    steering: Steering | None = None,
) -> tf.Tensor:
    """`logits` (B, N, V) for step `index` after `tokens` (B, N, T), less what the rules forbid."""
    word = np.arange(logits.shape[-1])
    special = np.where((word < SPECIAL_COUNT) & (word != END), IMPOSSIBLE, 0).astype("float32")
    end = np.where(word == END, IMPOSSIBLE, 0).astype("float32")
    bias = special + end * tf.cast(index < decoding.min_length, tf.float32)
    repeat_bias = IMPOSSIBLE
    if steering:
        forced = tf.gather(steering.prefix, index)
        is_free = forced == PAD
        unwanted = (is_free & steering.banned) | (~is_free & (forced != word.astype("int32")))
        bias += IMPOSSIBLE * tf.cast(unwanted, tf.float32)
        repeat_bias *= tf.cast(is_free, tf.float32)
    logits += bias
    repeats = []
    if 0 < decoding.no_repeat_ngram < tokens.shape[-1]:
        repeats.append(_ngram_endings(tokens, index, decoding.no_repeat_ngram))
    if decoding.no_repeat_phrase:
        repeats.append(_phrase_endings(tokens, index, decoding.no_repeat_phrase))
    if repeats:
        logits += repeat_bias * _marked(tf.concat(repeats, -1), logits.shape[-1])
    return logits


def _ngram_endings(tokens: tf.Tensor, index: tf.Tensor, size: int) -> tf.Tensor:
    """The words that would complete an n-gram which `tokens` already holds, among padding."""
    windows = tokens.shape[-1] - size + 1
    matches = tf.broadcast_to(tf.range(windows) + size <= index, tf.shape(tokens[..., :windows]))
    for offset in range(size - 1):
        recent = tf.gather(tokens, tf.maximum(index - size + 1 + offset, 0), axis=-1)
        matches &= tokens[..., offset : offset + windows] == recent[..., None]
    return tf.where(matches, tokens[..., size - 1 :], PAD)


def _phrase_endings(tokens: tf.Tensor, index: tf.Tensor, function_words: int) -> tf.Tensor:
    """The last word of each phrase so far, among padding.

    So "cheese and cheese" cannot be said, but "a tennis racket on a tennis court" can.
    """
    is_said = tf.range(tokens.shape[-1]) < index
    in_phrase = is_said & (tokens >= SPECIAL_COUNT + function_words)  # The commonest come first.
    goes_on = tf.concat([in_phrase[..., 1:], tf.zeros_like(in_phrase[..., :1])], -1)
    return tf.where(in_phrase & ~goes_on, tokens, PAD)


def _marked(ids: tf.Tensor, words: int) -> tf.Tensor:
    """(B, N, V): 1 for the words among `ids` (B, N, K), and for padding, which is never allowed."""
    flat = tf.reshape(ids, (-1, ids.shape[-1]))
    rows = tf.shape(flat)[0]
    cells = tf.reshape(flat + tf.range(rows)[:, None] * words, (-1, 1))
    # ONNX's scatter overwrites where TensorFlow's adds. So all write 1, and any count becomes 1.
    counts = tf.scatter_nd(cells, tf.ones_like(cells[:, 0], tf.float32), [rows * words])
    return tf.cast(tf.reshape(counts, (-1, ids.shape[1], words)) > 0, tf.float32)


def sampling_logits(logits: tf.Tensor, decoding: Decoding) -> tf.Tensor:
    """`logits` (B, N, V) after temperature, top-k and top-p."""
    # No temperature may overflow the likeliest word's logit, or bring a forbidden word back.
    below_best = logits - tf.reduce_max(logits, axis=-1, keepdims=True)
    scaled = below_best / tf.maximum(decoding.temperature, COLDEST)
    logits = tf.where(logits > IMPOSSIBLE / 2, scaled, IMPOSSIBLE)

    def truncated() -> tf.Tensor:
        ranked, rank = tf.sort(logits, direction="DESCENDING"), tf.range(logits.shape[-1])
        in_top_k = tf.equal(decoding.top_k, 0) | (rank < decoding.top_k)
        shares = tf.nn.softmax(tf.where(in_top_k, ranked, IMPOSSIBLE))
        share_before = tf.cumsum(shares, axis=-1, exclusive=True)
        in_top_p = tf.equal(decoding.top_p, 1.0) | (share_before < decoding.top_p)
        kept = tf.where(in_top_k & in_top_p, ranked, ranked[..., :1])
        return tf.where(logits < tf.reduce_min(kept, axis=-1, keepdims=True), IMPOSSIBLE, logits)

    return tf.cond(tf.logical_or(decoding.top_k > 0, decoding.top_p < 1), truncated, lambda: logits)
