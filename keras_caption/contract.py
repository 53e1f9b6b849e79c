"""The interface that every captioning model offers to training, search and export.

B images, N hypotheses for each (its captions, beams or samples), T tokens, V words.
"""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_caption.errors import ConfigError
from keras_caption.keras_model import KerasModel
from keras_caption.text import START

Tensor = Any
# Any nest of tensors whose leading axis is B.
Memory = Any
# Any nest of tensors whose shapes stay the same from step to step.
State = Any


class CaptionModel(KerasModel):
    """Base class of captioning models. A subclass needs only `encode` and `decode`.

    The other methods are built on those two. Override them for speed: the versions here are then
    the oracles that the fast ones must equal. A constructor that has an argument `vocabulary` is
    given the `Vocabulary`.

    Args:
        vocabulary_size: V, with the special tokens.
        feature_shape: (H, W, C) for a grid, or (regions, C).
        max_length: The most tokens that `decode` is ever given.
        padded_regions: Rows of zeros follow each image's regions. See `region_mask`.

    Example:
        >>> class Bigram(CaptionModel):
        ...     def __init__(self, **sizes):
        ...         super().__init__(**sizes)
        ...         self.image = keras.layers.Dense(self.vocabulary_size)
        ...         self.words = keras.layers.Embedding(self.vocabulary_size, self.vocabulary_size)
        ...
        ...     def encode(self, features, training=False):
        ...         return self.image(ops.mean(features, axis=(1, 2)))  # (B, V)
        ...
        ...     def decode(self, memory, tokens, training=False):
        ...         return self.words(tokens) + memory[:, None, None]  # (B, N, T, V)
        >>> model = Bigram(vocabulary_size=9, feature_shape=(7, 7, 4), max_length=5)
        >>> tuple(model((ops.ones((2, 7, 7, 4)), ops.ones((2, 3, 5), "int32"))).shape)
        (2, 3, 5, 9)
    """

    # Set if `encode` first computes a grid of this shape from its features. See `to_grid`.
    computed_grid_shape: tuple[int, ...] | None = None
    # Set if `encode` obeys `region_mask`. Otherwise regions are cut or repeated to one count.
    masks_regions = False

    def __init__(
        self,
        vocabulary_size: int,
        feature_shape: tuple[int, ...],
        max_length: int,
        padded_regions: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.feature_shape = tuple(feature_shape)
        self.max_length = max_length
        self.padded_regions = padded_regions

    def encode(self, features: Tensor, training: bool = False) -> Memory:
        """Encode images into all that `decode` needs, as tensors whose leading axis is B.

        Args:
            features: (B, *feature_shape).
            training: Pass it on to dropout and batch norms.

        Returns:
            The memory: any nest of tensors.
        """
        raise NotImplementedError(f"{type(self).__name__} must define encode().")

    def decode(self, memory: Memory, tokens: Tensor, training: bool = False) -> Tensor:
        """Return logits (B, N, T, V) for the word after each token, using no later token.

        Args:
            memory: What `encode` gave.
            tokens: (B, N, T) ids: the start token, words, then padding.
            training: Pass it on to dropout and batch norms.
        """
        raise NotImplementedError(f"{type(self).__name__} must define decode().")

    @property
    def padded_count(self) -> int | None:
        """The count to which each image's regions must be padded, if they must."""
        return self.feature_shape[0] if self.padded_regions else None

    def region_mask(self, features: Tensor) -> Tensor | None:
        """Return (B, regions), which is False for padding, or None if there is no padding."""
        if not self.padded_regions:
            return None
        is_first = ops.equal(ops.arange(self.feature_shape[0]), 0)  # So that no image is empty.
        return ops.logical_or(ops.any(ops.not_equal(features, 0), axis=-1), is_first)

    def decode_at(
        self, memory: Memory, tokens: Tensor, positions: Tensor, training: bool = False
    ) -> Tensor:
        """Return `decode`'s logits (P, V) at `positions` (P,), so training can skip padding.

        Positions are distinct indices into the flattened tokens. One whose row has an earlier token
        left out is filler, and may get any finite logits.
        """
        logits = self.decode(memory, tokens, training=training)
        return ops.take(ops.reshape(logits, (-1, self.vocabulary_size)), positions, axis=0)

    def init_state(self, memory: Memory, hypotheses: int, max_length: int) -> State:
        """Return the state before the first of at most `max_length` steps, for N `hypotheses`."""
        return ops.zeros((image_count(memory), hypotheses, max_length), "int32")

    def init_growing_state(self, memory: Memory, hypotheses: int, max_length: int) -> State:
        """Like `init_state`, for graphs without XLA: `step` may lengthen an axis of size 0."""
        return self.init_state(memory, hypotheses, max_length)

    def step(
        self, memory: Memory, state: State, tokens: Tensor, index: Tensor
    ) -> tuple[Tensor, State]:
        """Read `tokens` (B, N) at position `index`. Return the logits (B, N, V) and new state."""
        here = ops.equal(ops.arange(state.shape[-1]), index)
        state = ops.where(here, tokens[..., None], state)
        return ops.take(self.decode(memory, state), index, axis=2), state

    def reorder(self, state: State, parents: Tensor) -> State:
        """Reorder the state, so that hypothesis n of image b continues `parents[b, n]`."""
        return keras.tree.map_structure(lambda part: take_hypotheses(part, parents), state)

    def map_images(self, function: Callable[[Tensor], Tensor], state: State) -> State:
        """Apply `function` to each tensor (B, ...) of the state, to drop finished images.

        A model with its own `reorder` may have any layout. Unless it overrides this method too,
        finished images stay in its batch.
        """
        return keras.tree.map_structure(function, state)

    def can_drop_images(self) -> bool:
        """Return True if `map_images` was written for the state that `reorder` was written for."""
        defined = (vars(cls).keys() & {"reorder", "map_images"} for cls in type(self).__mro__)
        return "map_images" in next(filter(None, defined))

    def attention(self, memory: Memory, tokens: Tensor) -> dict[str, Tensor]:
        """Return whichever of these attention maps the model has.

        "image": (B, N, T, H, W), where it looks for the word after each token.
        "encoder": (B, H, W, H, W), where each cell looks.
        "words": (B, N, T, T), the weight of each earlier token for the word after each token.
        """
        return {}

    def for_inference(self) -> "CaptionModel":
        """Return a model with the same outputs that may run faster. This one is left as it is."""
        return self

    def for_search(self) -> "CaptionModel":
        """Return this model with its weights laid out for `step` in a graph without XLA.

        It may hold copies of them, so ask again when they change. A search asks at every call,
        which costs nothing if its model already came from here.
        """
        return self

    def set_word_vectors(self, ids: Tensor, vectors: Tensor) -> None:
        """Start the words `ids` (K,) at `vectors` (K, D), which `text.embeddings` has read."""
        table = self.word_embeddings()
        table.assign(ops.scatter_update(ops.convert_to_tensor(table), ids[:, None], vectors))

    def word_embeddings(self) -> keras.Variable:
        """Return the input embedding table (V, D). By default, its one `Embedding` of V rows."""
        tables = [weight for weight in self.weights if weight.name == "embeddings"]
        tables = [table for table in tables if table.shape[0] == self.vocabulary_size]
        if len(tables) != 1:
            raise ConfigError(
                f"{type(self).__name__} has {len(tables)} Embedding layers with a row for each "
                "word. Define word_embeddings() to say which table the vectors go in."
            )
        return tables[0]

    def to_grid(self, features: Tensor) -> Tensor:
        """Run the backbone's trainable blocks on `features`, if the model holds any."""
        return features

    def without_blocks(self) -> "CaptionModel":
        """Return the part of this model that takes the result of `to_grid`."""
        return self

    def block_weights(self) -> list[keras.Variable]:
        """Return the weights of the backbone's trainable blocks."""
        return []

    def scale_block_rate(self, optimizer: keras.optimizers.Optimizer) -> None:
        """Make `optimizer` update `block_weights` at their own learning rate."""

    def call(self, inputs: tuple[Tensor, Tensor], training: bool = False) -> Tensor:
        features, tokens = inputs
        return self.decode(self.encode(features, training=training), tokens, training=training)

    def build(self, input_shape: Any = None) -> None:
        # Keras does not see custom methods run, so make every weight here, by one pass.
        features = ops.zeros((1, *self.feature_shape), self.compute_dtype)
        self.decode(self.encode(features), ops.full((1, 1, 2), START, "int32"))


def image_count(memory: Memory) -> Tensor:
    """Return B, the number of images in `memory`."""
    return ops.shape(keras.tree.flatten(memory)[0])[0]


def take_hypotheses(values: Tensor, chosen: Tensor) -> Tensor:
    """Gather the hypotheses `chosen` (B, K) from `values` (B, N, ...), giving (B, K, ...)."""
    images, hypotheses, *rest = ops.shape(values)
    rows = chosen + ops.arange(images, dtype="int32")[:, None] * hypotheses
    return ops.take(ops.reshape(values, (images * hypotheses, *rest)), rows, axis=0)
