"""The merge model with self-attention before or after its first LSTM (Sreela and Idicula)."""

from typing import Any, Literal

import keras
from keras import ops
from pydantic import PositiveFloat, PositiveInt

from keras_caption import hardware
from keras_caption.contract import CaptionModel, Memory, State, Tensor, image_count
from keras_caption.layers import PermuteSoftmaxAttention
from keras_caption.layers.common import word_prior
from keras_caption.models.packed_lstm import LSTMState, Prefixes, Recurrence
from keras_caption.models.registry import register_model
from keras_caption.settings import Fraction

FAMILY: dict[str, Any] = {"family": "merge", "backbone": "resnet50"}


@register_model("merge-lstm", summary="Merge model with no attention", placement="none", **FAMILY)
@register_model(
    "merge-attn-before",
    summary="Merge model, self-attention before the LSTM",
    placement="before",
    **FAMILY,
)
@register_model(
    "merge-attn-after",
    summary="Merge model, self-attention after the LSTM (the paper's choice)",
    placement="after",
    **FAMILY,
)
@keras.saving.register_keras_serializable("keras_caption")
class MergeLSTM(CaptionModel):
    """The merge model: words pass a text LSTM, join the pooled image, and pass a merge LSTM.

    Attention over a whole caption would leak its future. So each prefix is attended alone, and
    whatever follows the attention runs once for each prefix.

    Args:
        placement: Where the attention stands relative to the text LSTM.
        image_width: The image's vector.
        embedding_width: A word's vector.
        embedding_range: Embeddings start uniform within this of zero. Keras's default, which the
            paper has, is faint after two LSTMs: 1 learns much faster.
        text_units: The text LSTM.
        text_width: The dense layer after it.
        merge_units: The merge LSTM.
        dropout: On the pooled image, the embeddings and the merge LSTM's output.
        rescale_attention: Multiply the weights by the prefix's length. The paper does not, and
            its text branch starts faint.
    """

    masks_regions = True

    def __init__(
        self,
        vocabulary_size: int,
        feature_shape: tuple[int, ...],
        max_length: int,
        placement: Literal["none", "before", "after"] = "after",
        image_width: PositiveInt = 128,
        embedding_width: PositiveInt = 128,
        embedding_range: PositiveFloat = 0.05,
        text_units: PositiveInt = 256,
        text_width: PositiveInt = 128,
        merge_units: PositiveInt = 512,
        dropout: Fraction = 0.0,
        rescale_attention: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, feature_shape, max_length, **kwargs)
        self.placement = placement
        self.image_dropout = keras.layers.Dropout(dropout)
        self.image_projection = keras.layers.Dense(image_width, activation="relu")
        initializer = keras.initializers.RandomUniform(-embedding_range, embedding_range)
        self.embedding = keras.layers.Embedding(vocabulary_size, embedding_width, initializer)
        self.word_dropout = keras.layers.Dropout(dropout)
        self.self_attention: Any = (
            None if placement == "none" else PermuteSoftmaxAttention(max_length, rescale_attention)
        )
        # Unmasked, on right-padded rows, with default activations: what cuDNN needs.
        self.text_lstm = keras.layers.LSTM(text_units, return_sequences=True)
        self.text_projection = keras.layers.Dense(text_width)
        self.merge_lstm = keras.layers.LSTM(merge_units, return_sequences=True)
        self.output_dropout = keras.layers.Dropout(dropout)
        self.classifier = keras.layers.Dense(vocabulary_size, bias_initializer=word_prior)

    def build(self, input_shape: Any = None) -> None:
        merged_width = self.image_projection.units + self.text_projection.units
        self.text_lstm.build((None, None, self.embedding.output_dim))
        self.merge_lstm.build((None, None, merged_width))
        super().build()

    def encode(self, features: Tensor, training: bool = False) -> Memory:
        cells = ops.cast(features, "float32")
        pooled = ops.mean(cells, axis=tuple(range(1, len(self.feature_shape))))  # (B, C)
        if (mask := self.region_mask(features)) is not None:  # Padding adds nothing to the sum.
            pooled /= ops.mean(ops.cast(mask, "float32"), axis=1, keepdims=True)
        return self.image_projection(self.image_dropout(pooled, training=training))

    def decode(self, memory: Memory, tokens: Tensor, training: bool = False) -> Tensor:
        images, hypotheses, length = ops.shape(tokens)
        everywhere = ops.arange(images * hypotheses * length, dtype="int32")
        logits = self.decode_at(memory, tokens, everywhere, training)
        return ops.reshape(logits, (images, hypotheses, length, self.vocabulary_size))

    def decode_at(
        self, memory: Memory, tokens: Tensor, positions: Tensor, training: bool = False
    ) -> Tensor:
        sequences = self._shared_by_prefixes(tokens, training)  # (B * N, T, D)
        if self.placement == "none":
            images = ops.repeat(memory, ops.shape(tokens)[1], axis=0)
            outputs = ops.take(self._merge(images, sequences), positions, axis=0)
        elif hardware.gpus():
            outputs = self._padded_prefixes(memory, sequences, positions)
        else:
            outputs = self._packed_prefixes(memory, sequences, tokens, positions)
        return self._logits(outputs, training)

    def init_state(self, memory: Memory, hypotheses: int, max_length: int) -> State:
        def zeros(*shape: int) -> Tensor:
            return ops.zeros((image_count(memory), hypotheses, *shape), self.compute_dtype)

        text, merge = self.text_lstm.units, self.merge_lstm.units
        # No LSTM state downstream of attention can be kept: a new word reweights all earlier ones.
        if self.placement == "before":
            return {"sequence": zeros(max_length, self.embedding.output_dim)}
        if self.placement == "after":
            return {"text": (zeros(text), zeros(text)), "sequence": zeros(max_length, text)}
        return {"text": (zeros(text), zeros(text)), "merge": (zeros(merge), zeros(merge))}

    def step(
        self, memory: Memory, state: State, tokens: Tensor, index: Tensor
    ) -> tuple[Tensor, State]:
        hypotheses = tokens.shape[1]
        state = keras.tree.map_structure(lambda x: ops.reshape(x, (-1, *x.shape[2:])), state)
        owners = ops.arange(image_count(memory) * hypotheses) // hypotheses
        text, merge = Recurrence(self.text_lstm), Recurrence(self.merge_lstm, memory, owners)

        word = self.embedding(ops.reshape(tokens, (-1,)))  # (B * N, D)
        if "text" in state:
            state["text"] = text.step(word, state["text"])
            word = state["text"][0]
        if "merge" in state:
            state["merge"] = merge.step(self.text_projection(word), state["merge"])
            output = state["merge"][0]
        else:
            here = ops.equal(ops.arange(state["sequence"].shape[1]), index)
            state["sequence"] = ops.where(here[:, None], word[:, None], state["sequence"])
            output = self._reread(state["sequence"], index + 1, text, merge)

        return keras.tree.map_structure(
            lambda x: ops.reshape(x, (-1, hypotheses, *x.shape[1:])),
            (self._logits(output, training=False), state),
        )

    def attention(self, memory: Memory, tokens: Tensor) -> dict[str, Tensor]:
        if self.self_attention is None:
            return {}
        sequences = self._shared_by_prefixes(tokens, training=False)
        captions, length, _ = ops.shape(sequences)
        present = ops.tile(ops.tri(length, dtype="float32"), [captions, 1])
        weights = self.self_attention.distribution(ops.repeat(sequences, length, axis=0), present)
        return {"words": ops.reshape(ops.mean(weights, axis=-1), (*ops.shape(tokens), length))}

    def _shared_by_prefixes(self, tokens: Tensor, training: bool) -> Tensor:
        """Compute all that precedes the attention, (B * N, T, D), once for each caption."""
        words = self.embedding(ops.reshape(tokens, (-1, ops.shape(tokens)[-1])))
        words = self.word_dropout(words, training=training)
        return words if self.placement == "before" else self.text_lstm(words)

    def _merge(self, images: Tensor, sequences: Tensor) -> Tensor:
        """Run the merge LSTM on `sequences` (rows, T, D) of `images`, giving (rows * T, units)."""
        rows, length, _ = ops.shape(sequences)
        text = self.text_projection(ops.reshape(sequences, (-1, sequences.shape[-1])))
        merged = ops.concatenate([ops.repeat(images, length, axis=0), text], axis=-1)
        outputs = self.merge_lstm(ops.reshape(merged, (rows, length, merged.shape[-1])))
        return ops.reshape(outputs, (-1, self.merge_lstm.units))

    def _padded_prefixes(self, memory: Memory, sequences: Tensor, positions: Tensor) -> Tensor:
        """Run each prefix as a padded row, so that on a GPU an LSTM is one call of cuDNN."""
        captions, length, _ = ops.shape(sequences)
        caption, last = positions // length, positions % length  # (P,)
        prefixes = self.self_attention(ops.take(sequences, caption, axis=0), last + 1)  # (P, T, D)
        if self.placement == "before":
            prefixes = self.text_lstm(prefixes)
        images = ops.take(memory, caption // (captions // image_count(memory)), axis=0)
        ends = ops.arange(ops.shape(positions)[0], dtype="int32") * length + last
        return ops.take(self._merge(images, prefixes), ends, axis=0)

    def _packed_prefixes(
        self, memory: Memory, sequences: Tensor, tokens: Tensor, positions: Tensor
    ) -> Tensor:
        """Run each step on its own rows: on a CPU, padding would triple the work."""
        prefixes = Prefixes(tokens, positions, self.max_length)
        steps = prefixes.steps(sequences, self.self_attention)  # T of (prefixes, D)
        if self.placement == "before":
            steps = Recurrence(self.text_lstm).run(steps)
        merge = Recurrence(self.merge_lstm, memory, prefixes.images)
        return prefixes.last_outputs(merge.run([self.text_projection(step) for step in steps]))

    def _reread(
        self, sequence: Tensor, length: Tensor, text: Recurrence, merge: Recurrence
    ) -> Tensor:
        """Attend to the first `length` steps, and run all that follows the attention over them."""
        rows = ops.shape(sequence)[0]
        attended = self.self_attention(sequence, ops.full((rows,), length, "int32"))

        def advance(step: Tensor, text_state: LSTMState, merge_state: LSTMState) -> Any:
            word = ops.take(attended, step, axis=1)
            if self.placement == "before":
                text_state = text.step(word, text_state)
                word = text_state[0]
            return step + 1, text_state, merge.step(self.text_projection(word), merge_state)

        start = 0, text.start(rows), merge.start(rows)
        _, _, (output, _) = ops.while_loop(lambda step, *_: step < length, advance, start)
        return output

    def _logits(self, outputs: Tensor, training: bool) -> Tensor:
        return ops.cast(self.classifier(self.output_dropout(outputs, training=training)), "float32")
