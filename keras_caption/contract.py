"""What every captioning model offers to training, search and export.

B images, N hypotheses for each (its captions, beams or samples), T tokens, V words.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import keras
from keras import ops

from keras_caption.errors import ConfigError, StorageError
from keras_caption.text import PAD, START, Vocabulary

Tensor = Any
# Any nest of tensors whose leading axis is B.
Memory = Any
# Any nest of tensors whose shapes stay the same from step to step.
State = Any


class CaptionModel(keras.Model):
    """Base class of captioning models. A subclass needs only `encode` and `decode`.

    The other methods are built on those two. Override them for speed: the versions here are then
    the oracles that the fast ones must equal. A constructor that has an argument `vocabulary` is
    given the `Vocabulary`.

    Args:
        vocabulary_size: V, with the special tokens.
        feature_shape: (H, W, C) for a grid, or (regions, C).
        max_length: The most tokens that `decode` is ever given.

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

    # Its `ModelSpec`, with the words and the backbone, if an experiment or a model file made it.
    model_spec: Any = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Remember the arguments, so that no subclass needs a `get_config` to be saved.
        model = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        vars(model)["_arguments"] = dict(zip(names, args, strict=False)) | kwargs
        return model

    def __init__(
        self, vocabulary_size: int, feature_shape: tuple[int, ...], max_length: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.feature_shape = tuple(feature_shape)
        self.max_length = max_length

    @classmethod
    def built_with(cls, precision: str, **arguments: Any) -> Self:
        """A built model, all of whose layers compute in `precision`."""
        # A parent's dtype does not reach its sublayers. The policy in force as they are made does.
        previous = keras.config.dtype_policy()
        keras.config.set_dtype_policy(precision)
        try:
            model = cls(**arguments)
            model.build()
        finally:
            keras.config.set_dtype_policy(previous)
        return model

    def encode(self, features: Tensor, training: bool = False) -> Memory:
        """All that `decode` needs to know of the images, as tensors whose leading axis is B.

        Args:
            features: (B, *feature_shape).
            training: Pass it on to dropout and batch norms.
        """
        raise NotImplementedError(f"{type(self).__name__} must define encode().")

    def decode(self, memory: Memory, tokens: Tensor, training: bool = False) -> Tensor:
        """Logits (B, N, T, V) for the word after each token. None may depend on a later token.

        Args:
            memory: What `encode` gave.
            tokens: (B, N, T) ids: the start token, words, then padding.
            training: Pass it on to dropout and batch norms.
        """
        raise NotImplementedError(f"{type(self).__name__} must define decode().")

    def decode_at(
        self, memory: Memory, tokens: Tensor, positions: Tensor, training: bool = False
    ) -> Tensor:
        """The logits (P, V) of `decode` at `positions` (P,), so that training can skip padding.

        Positions are distinct indices into the flattened tokens. One whose row has an earlier token
        left out is filler, and may get any finite logits.
        """
        logits = self.decode(memory, tokens, training=training)
        return ops.take(ops.reshape(logits, (-1, self.vocabulary_size)), positions, axis=0)

    def init_state(self, memory: Memory, hypotheses: int, max_length: int) -> State:
        """The state before the first of at most `max_length` steps, for N `hypotheses`."""
        return ops.zeros((image_count(memory), hypotheses, max_length), "int32")

    def init_growing_state(self, memory: Memory, hypotheses: int, max_length: int) -> State:
        """`init_state` for where shapes may change: `step` may lengthen an axis of size 0."""
        return self.init_state(memory, hypotheses, max_length)

    def step(
        self, memory: Memory, state: State, tokens: Tensor, index: Tensor
    ) -> tuple[Tensor, State]:
        """Take `tokens` (B, N) at position `index`; give the next logits (B, N, V) and state."""
        here = ops.equal(ops.arange(state.shape[-1]), index)
        state = ops.where(here, tokens[..., None], state)
        return ops.take(self.decode(memory, state), index, axis=2), state

    def reorder(self, state: State, parents: Tensor) -> State:
        """The state in which hypothesis n of image b continues hypothesis `parents[b, n]`."""
        return keras.tree.map_structure(lambda part: take_hypotheses(part, parents), state)

    def map_images(self, function: Callable[[Tensor], Tensor], state: State) -> State:
        """The state after `function` of each tensor (B, ...), by which a search drops images.

        A model with its own `reorder` may have any layout. Unless it overrides this method too,
        settled images stay in its batch.
        """
        return keras.tree.map_structure(function, state)

    def can_drop_images(self) -> bool:
        """Whether `map_images` was written for the state that `reorder` was written for."""
        defined = (vars(cls).keys() & {"reorder", "map_images"} for cls in type(self).__mro__)
        return "map_images" in next(filter(None, defined))

    def attention(self, memory: Memory, tokens: Tensor) -> dict[str, Tensor]:
        """Whichever of these maps the model has, for pictures.

        "image": (B, N, T, H, W), where it looks for the word after each token.
        "encoder": (B, H, W, H, W), where each cell looks.
        "words": (B, N, T, T), the weight of each earlier token for the word after each token.
        """
        return {}

    def for_inference(self) -> "CaptionModel":
        """A model with the same outputs that may run faster. This one is left as it is."""
        return self

    def for_search(self) -> "CaptionModel":
        """This model with its present weights laid out for `step` in a plain graph.

        It may hold copies of them, so ask again when they change. A search asks at every call,
        which costs nothing if its model already came from here.
        """
        return self

    def set_word_vectors(self, ids: Tensor, vectors: Tensor) -> None:
        """Start the words `ids` (K,) at `vectors` (K, D), which `text.embeddings` has read."""
        table = self.word_embeddings()
        table.assign(ops.scatter_update(ops.convert_to_tensor(table), ids[:, None], vectors))

    def word_embeddings(self) -> keras.Variable:
        """The table (V, D) of the words that it reads. By default its one `Embedding` of V rows."""
        tables = [weight for weight in self.weights if weight.name == "embeddings"]
        tables = [table for table in tables if table.shape[0] == self.vocabulary_size]
        if len(tables) != 1:
            raise ConfigError(
                f"{type(self).__name__} has {len(tables)} Embedding layers with a row for each "
                "word. Define word_embeddings() to say which table the vectors go in."
            )
        return tables[0]

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        """Keras's `compile`. By default the loss is the cross-entropy of each token."""
        if loss is None:
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        if _takes_probabilities(loss):
            raise ConfigError(
                "This loss takes probabilities, but the model gives logits. Leave the loss out, or "
                "give keras.losses.SparseCategoricalCrossentropy(from_logits=True)."
            )
        super().compile(optimizer, loss, *args, **kwargs)

    def save(self, filepath: Any, overwrite: bool = True, **options: Any) -> None:
        """Keras's `save`. A model from an experiment writes a file that `Captioner.load` opens."""
        if self.model_spec is None or options or not str(filepath).endswith(".keras"):
            super().save(filepath, overwrite, **options)
        elif not overwrite and Path(filepath).exists():
            raise StorageError(f"{filepath} exists already.")
        else:
            self.model_spec.save(Path(filepath), self)

    def compute_mask(self, inputs: tuple[Tensor, Tensor], previous_mask: Any = None) -> Tensor:
        # Keras leaves what is masked out of every loss and metric, and out of their means.
        return ops.not_equal(inputs[1], PAD)

    def call(self, inputs: tuple[Tensor, Tensor], training: bool = False) -> Tensor:
        features, tokens = inputs
        return self.decode(self.encode(features, training=training), tokens, training=training)

    def build(self, input_shape: Any = None) -> None:
        # Keras does not see custom methods run, so make every weight here, by one pass.
        features = ops.zeros((1, *self.feature_shape), self.compute_dtype)
        self.decode(self.encode(features), ops.full((1, 1, 2), START, "int32"))

    def get_config(self) -> dict[str, Any]:
        return {
            name: value.to_dict() if isinstance(value, Vocabulary) else value
            for name, value in self._arguments.items()
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        if isinstance(stored := config.get("vocabulary"), dict):
            config = config | {"vocabulary": Vocabulary.from_dict(stored)}
        model: Self = super().from_config(config, custom_objects)
        return model

    def get_build_config(self) -> dict[str, Any]:
        return {"input_shape": None}


def _takes_probabilities(loss: Any) -> bool:
    loss = keras.losses.get(loss) if isinstance(loss, str) else loss
    is_plain = loss is keras.losses.sparse_categorical_crossentropy
    is_sparse = isinstance(loss, keras.losses.SparseCategoricalCrossentropy)
    return is_plain or (is_sparse and not loss.get_config()["from_logits"])


def image_count(memory: Memory) -> Tensor:
    return ops.shape(keras.tree.flatten(memory)[0])[0]


def take_hypotheses(values: Tensor, chosen: Tensor) -> Tensor:
    """From `values` (B, N, ...) pick the hypotheses `chosen` (B, K), giving (B, K, ...)."""
    images, hypotheses, *rest = ops.shape(values)
    rows = chosen + ops.arange(images, dtype="int32")[:, None] * hypotheses
    return ops.take(ops.reshape(values, (images * hypotheses, *rest)), rows, axis=0)
