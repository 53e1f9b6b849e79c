"""The best few words of a large vocabulary, in few passes over its logits."""

import tensorflow as tf

from keras_caption.contract import take_hypotheses
from keras_caption.decoding.rules import IMPOSSIBLE

BLOCK = 64


def top_words(logits: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """`tf.math.top_k` over the last axis of (B, N, V), several times faster for a small `count`.

    A maximum is vectorised and a top-k is not. The best words must lie in the blocks with the
    greatest maxima, so only those are ranked.
    """
    _, hypotheses, words = logits.shape
    blocks = -(-words // BLOCK)
    if blocks < 2 * count:
        return tf.math.top_k(logits, count)
    filler = tf.fill((tf.shape(logits)[0], hypotheses, blocks * BLOCK - words), 4 * IMPOSSIBLE)
    blocked = tf.reshape(tf.concat([logits, filler], axis=-1), (-1, BLOCK))
    leaders = tf.math.top_k(
        tf.reshape(tf.reduce_max(blocked, axis=-1), (-1, blocks)), count
    ).indices
    rows = leaders + tf.range(tf.shape(leaders)[0])[:, None] * blocks
    best, places = tf.math.top_k(tf.reshape(tf.gather(blocked, rows), (-1, count * BLOCK)), count)
    found = take_hypotheses(leaders, places // BLOCK) * BLOCK + places % BLOCK
    return tf.reshape(best, (-1, hypotheses, count)), tf.reshape(found, (-1, hypotheses, count))
