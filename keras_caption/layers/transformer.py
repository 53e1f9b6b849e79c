"""The Transformer's layers: attention, the encoder and decoder layers, caches and positions.

Between attentions, activations are matrices with one row per cell or token, because dense layers
and their gradients are fastest that way. G counts the groups of rows that attend together.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_caption.contract import Tensor
from keras_caption.layers.common import MASKED, Composite, layer_norm
from keras_caption.layers.locality_sensitive_attention import LocalitySensitiveAttention

Arrangement = Literal["after", "before", "beside"]
# Keys and values, and for padded regions the bias that hides the padding.
KeysAndValues = tuple[Tensor, ...]


def split_heads(rows: Tensor, groups: Tensor, heads: int, parts: int = 1) -> list[Tensor]:
    """Split (G * L, parts * width) into `parts` tensors (G, heads, L, width / heads)."""
    head_width = rows.shape[-1] // (parts * heads)
    length = ops.shape(rows)[0] // groups
    stacked = ops.reshape(rows, (groups, length, parts, heads, head_width))
    return ops.unstack(ops.transpose(stacked, (2, 0, 3, 1, 4)), num=parts)


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor = None
) -> tuple[Tensor, Tensor]:
    """Compute dot-product attention: rows (G * L, width), and weights (G, heads, L, keys)."""
    heads, head_width = queries.shape[1], queries.shape[3]
    logits = ops.matmul(queries * head_width**-0.5, ops.swapaxes(keys, -1, -2))
    logits = ops.cast(logits, "float32")  # (G, heads, L, keys)
    logits = logits if bias is None else logits + ops.cast(bias, "float32")
    # Keras warns of a softmax over one key, which a 1x1 grid has on purpose.
    weights = ops.ones_like(logits) if logits.shape[-1] == 1 else ops.softmax(logits)
    attended = ops.matmul(ops.cast(weights, values.dtype), values)  # (G, heads, L, head width)
    return ops.reshape(ops.swapaxes(attended, 1, 2), (-1, heads * head_width)), weights


class AddAndNorm(Composite):
    """The end of a post-norm sublayer: project its result, drop out, add its input, normalize."""

    def __init__(self, width: int, dropout: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # A small kernel lets the input through the stack, which a post-norm model learns slowly.
        small = keras.initializers.VarianceScaling(0.04, "fan_avg", "uniform")
        self.projection = keras.layers.Dense(width, kernel_initializer=small)
        self.dropout = keras.layers.Dropout(dropout)
        self.norm = layer_norm()

    def call(self, rows: Tensor, result: Tensor, training: bool = False) -> Tensor:
        return self.norm(rows + self.dropout(self.projection(result), training=training))


class FeedForward(Composite):
    """The position-wise feed-forward sublayer."""

    def __init__(self, width: int, hidden_width: int, dropout: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden = keras.layers.Dense(hidden_width, activation="relu")
        self.finish = AddAndNorm(width, dropout)

    def call(self, rows: Tensor, training: bool = False) -> Tensor:
        return self.finish(rows, self.hidden(rows), training=training)


class EncoderLayer(Composite):
    """Self-attention, optional LSA and a feed-forward network (LSTNet's Equations 3 to 6)."""

    def __init__(
        self,
        width: int,
        heads: int,
        hidden_width: int,
        dropout: float,
        lsa: LocalitySensitiveAttention | None,
        arrangement: Arrangement,
        **kwargs: Any,
    ) -> None:
        # Casting the inputs would take the position bias out of float32.
        super().__init__(autocast=False, **kwargs)
        self.heads = heads
        self.arrangement = arrangement if lsa else None
        self.query_key_value = keras.layers.Dense(3 * width)
        self.finish_attention = AddAndNorm(width, dropout)
        self.lsa: Any = lsa
        self.feed_forward = FeedForward(width, hidden_width, dropout)

    def call(
        self, grid: Tensor, bias: Tensor = None, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Return the refined grid, and the attention weights (B, heads, cells, cells)."""
        shape = ops.shape(grid)

        def lsa_if(arrangement: Arrangement, cells: Tensor) -> Tensor:
            if self.lsa is None or arrangement != self.arrangement:
                return cells
            gated = self.lsa(ops.reshape(cells, shape), training=training)
            return ops.reshape(gated, (-1, shape[-1]))

        cells = lsa_if("before", ops.reshape(grid, (-1, shape[-1])))  # (B * H * W, width)
        queries, keys, values = split_heads(self.query_key_value(cells), shape[0], self.heads, 3)
        attended, weights = attend(queries, keys, values, bias)
        cells = self.finish_attention(lsa_if("beside", cells), attended, training=training)
        cells = self.feed_forward(lsa_if("after", cells), training=training)
        return ops.reshape(cells, shape), weights


class FixedCache(NamedTuple):
    """The keys and values (B, heads, steps * N, head width) of the words so far.

    An image's N hypotheses share one cache, and each sees only its own past, so reordering the
    beams does not move it. It has room for every step, so XLA and exports update it in place.
    """

    keys: Tensor
    values: Tensor

    def with_step(self, keys: Tensor, values: Tensor, index: Tensor) -> "FixedCache":
        return FixedCache(_written(self.keys, keys, index), _written(self.values, values, index))


class GrowingCache(NamedTuple):
    """A cache that starts empty. Without XLA each step copies the cache, so small is fast."""

    keys: Tensor
    values: Tensor

    def with_step(self, keys: Tensor, values: Tensor, index: Tensor) -> "GrowingCache":
        return GrowingCache(
            ops.concatenate([self.keys, keys], axis=2),
            ops.concatenate([self.values, values], axis=2),
        )


Cache = FixedCache | GrowingCache


def _written(cache: Tensor, new: Tensor, index: Tensor) -> Tensor:
    images, heads, hypotheses, head_width = ops.shape(new)
    steps = cache.shape[2] // hypotheses
    rows = ops.arange(images * heads, dtype="int32") * steps + index
    row_shape = (-1, hypotheses * head_width)
    written = ops.scatter_update(
        ops.reshape(cache, row_shape), rows[:, None], ops.reshape(new, row_shape)
    )
    return ops.reshape(written, (-1, *cache.shape[1:]))


class Packing:
    """A map between the real tokens, (P, width), and all B * N * T slots.

    Captions vary so much in length that half of a batch is padding. Only attention needs it.
    """

    def __init__(self, tokens: Tensor, positions: Tensor = None) -> None:
        self.images, hypotheses, self.length = ops.shape(tokens)
        self.captions = self.images * hypotheses
        self.positions = positions

    def pack(self, slots: Tensor) -> Tensor:
        return slots if self.positions is None else ops.take(slots, self.positions, axis=0)

    def spread(self, rows: Tensor) -> Tensor:
        if self.positions is None:
            return rows
        slots = (self.captions * self.length, rows.shape[-1])
        return ops.scatter(self.positions[:, None], rows, slots)


class DecoderLayer(Composite):
    """Causal self-attention, attention to the image, and a feed-forward network."""

    def __init__(
        self, width: int, heads: int, hidden_width: int, dropout: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.heads = heads
        self.query_key_value = keras.layers.Dense(3 * width)
        self.finish_self_attention = AddAndNorm(width, dropout)
        self.image_query = keras.layers.Dense(width)
        self.image_key_value = keras.layers.Dense(2 * width)
        self.finish_image_attention = AddAndNorm(width, dropout)
        self.feed_forward = FeedForward(width, hidden_width, dropout)

    def project_image(self, grid: Tensor, bias: Tensor = None) -> KeysAndValues:
        """Return keys and values (B, heads, cells, head width), once for all of the words."""
        projected = self.image_key_value(ops.reshape(grid, (-1, grid.shape[-1])))
        keys, values = split_heads(projected, ops.shape(grid)[0], self.heads, 2)
        return (keys, values) if bias is None else (keys, values, bias)

    def call(
        self, words: Tensor, image: KeysAndValues, *, packing: Packing, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Return the refined words, and their weights (B, heads, N * T, cells) on the image."""
        projected = packing.spread(self.query_key_value(words))  # (B * N * T, 3 * width)
        queries, keys, values = split_heads(projected, packing.captions, self.heads, 3)
        order = ops.arange(packing.length)
        future = ops.cast(order[:, None] < order, "float32") * MASKED  # (T, T)
        attended, _ = attend(queries, keys, values, future)
        words = self.finish_self_attention(words, packing.pack(attended), training=training)
        # All hypotheses of an image are one group of queries, so its keys are never tiled.
        projected = packing.spread(self.image_query(words))
        (queries,) = split_heads(projected, packing.images, self.heads)  # (B, heads, N * T, ...)
        attended, weights = attend(queries, *image)
        words = self.finish_image_attention(words, packing.pack(attended), training=training)
        return self.feed_forward(words, training=training), weights

    def step(
        self,
        words: Tensor,
        image: KeysAndValues,
        cache: Cache,
        index: Tensor,
        ancestry_bias: Tensor,
        apply: Callable[[keras.layers.Dense, Tensor], Tensor],
    ) -> tuple[Tensor, Cache]:
        """Refine one word for each hypothesis, (B * N, width), and add it to the cache.

        `ancestry_bias` (B, 1, N, T * N) hides from each hypothesis all but its own past. `apply`
        runs each of the `step_layers`.
        """

        def finish(ending: AddAndNorm, words: Tensor, result: Tensor) -> Tensor:
            return ending.norm(words + apply(ending.projection, result))

        images = ops.shape(ancestry_bias)[0]
        projected = apply(self.query_key_value, words)
        queries, keys, values = split_heads(projected, images, self.heads, 3)
        cache = cache.with_step(keys, values, index)
        bias = ancestry_bias[..., : ops.shape(cache.keys)[2]]
        attended, _ = attend(queries, cache.keys, cache.values, bias)
        words = finish(self.finish_self_attention, words, attended)
        (queries,) = split_heads(apply(self.image_query, words), images, self.heads)
        words = finish(self.finish_image_attention, words, attend(queries, *image)[0])
        hidden = apply(self.feed_forward.hidden, words)
        return finish(self.feed_forward.finish, words, hidden), cache

    def step_layers(self) -> list[keras.layers.Dense]:
        """Return the dense layers that run for every word."""
        endings = self.finish_self_attention, self.finish_image_attention, self.feed_forward.finish
        firsts = self.query_key_value, self.image_query, self.feed_forward.hidden
        return [*firsts, *(ending.projection for ending in endings)]


def sinusoids(length: int, width: int) -> np.ndarray:
    """Return position encodings (length, width), with sines and cosines interleaved."""
    channel = np.arange(width)
    angles = np.arange(length)[:, None] * 10000.0 ** (-(channel - channel % 2) / width)
    return np.where(channel % 2, np.cos(angles), np.sin(angles)).astype("float32")


def grid_sinusoids(rows: int, columns: int, width: int) -> np.ndarray:
    """Return encodings (rows * columns, width): half for the row, half for the column."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    halves = sinusoids(rows, width // 2)[row], sinusoids(columns, width - width // 2)[column]
    return np.concatenate(halves, axis=-1)


class RelativePositionBias(keras.layers.Layer):
    """A learned addition to each head's logits, from how far apart two cells are."""

    def __init__(self, rows: int, columns: int, heads: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        # The possible distances are as many as the cells: compute each once, then look it up.
        row, column = np.divmod(np.arange(rows * columns), columns)
        self.distance_of_pair = abs(row[:, None] - row) * columns + abs(column[:, None] - column)
        geometry = np.zeros((rows * columns, 4))
        geometry[:, :2] = np.log(np.maximum(np.stack([row, column], axis=-1) / 2, 1e-3))
        angles = 100 * geometry[..., None] * 1000.0 ** (-np.arange(8) / 8)
        angles = angles.reshape(rows * columns, 32)
        self.codes = np.concatenate([np.sin(angles), np.cos(angles)], axis=-1).astype("float32")
        # Start near ln 1: a pair that starts below the ReLU's knee is masked and gets no gradient.
        self.projection = keras.layers.Dense(
            heads,
            activation="relu",
            kernel_initializer=keras.initializers.RandomNormal(stddev=0.02),
            bias_initializer="ones",
            dtype="float32",
        )
        self.projection.build(self.codes.shape)
        self.built = True

    def table(self) -> Tensor:
        """Return the bias (heads, cells, cells)."""
        strength = self.projection(ops.convert_to_tensor(self.codes))
        bias = ops.transpose(ops.log(ops.maximum(strength, 1e-6)))
        return ops.take(bias, self.distance_of_pair.astype("int32"), axis=1)
