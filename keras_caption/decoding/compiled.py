"""The search as a graph that is traced once."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_caption.contract import CaptionModel
from keras_caption.decoding.rules import Constraints, Prompts, constraints_for
from keras_caption.decoding.search import SearchResult, search
from keras_caption.decoding.settings import CONSTRAINTS, Decoding
from keras_caption.names.name_list import PLACEHOLDERS
from keras_caption.text import Vocabulary

# The settings that are inputs of the graph. The others shape it.
INPUTS = {
    **dict.fromkeys(["seed", "top_k", "min_length"], tf.int32),
    **dict.fromkeys(["temperature", "top_p", "length_penalty"], tf.float32),
}
MIN_PADDED_BATCH = 16


class CompiledSearch:
    """`encode` and `search` as one `tf.function`, for every batch size and value of `INPUTS`.

    Args:
        model: A model or an ensemble.
        decoding: The settings.
        xla: Compile with XLA. It compiles for each shape, so a batch is padded to the largest so
            far, and at least to `MIN_PADDED_BATCH`. A lone image is not, since someone is waiting.
        vocabulary: The model's. With it, the style, prefix and banned words are inputs.
        prompted: Every call gives `Prompts`.
    """

    def __init__(
        self,
        model: CaptionModel,
        decoding: Decoding,
        xla: bool = False,
        vocabulary: Vocabulary | None = None,
        prompted: bool = False,
    ) -> None:
        def find(
            features: Any, seeds: tf.Tensor, inputs: dict[str, tf.Tensor], *rules: Any
        ) -> SearchResult:
            settings = decoding.model_copy(update=inputs)
            return search(model, model.encode(features), settings, seeds, xla, *rules)

        self.decoding, self.xla, self.padded_size = decoding, xla, MIN_PADDED_BATCH
        self.vocabulary, self.max_length, self.prompted = vocabulary, model.max_length, prompted
        self.features_spec = features_spec(model)
        scalars = {name: tf.TensorSpec((), dtype) for name, dtype in INPUTS.items()}
        constraints = tf.nest.map_structure(tf.TensorSpec.from_tensor, self._constraints(decoding))
        signature = [self.features_spec, tf.TensorSpec((None,), tf.int32), scalars, *constraints]
        if prompted:
            widths = (1, len(PLACEHOLDERS), len(PLACEHOLDERS), model.vocabulary_size)
            signature.append(Prompts(*(tf.TensorSpec((None, n), tf.int32) for n in widths)))
        self.function = tf.function(find, signature, jit_compile=xla, autograph=False)

    def __call__(
        self,
        features: Any,
        seeds: Sequence[int] | None = None,
        decoding: Decoding | None = None,
        prompts: Prompts | None = None,
    ) -> SearchResult:
        """Search a batch, and return NumPy arrays.

        Args:
            features: (B, ...), or for an ensemble a list of such arrays.
            seeds: See `search`.
            decoding: Settings that differ from the compiled ones only in the graph's inputs.
            prompts: See `search`.
        """
        features = as_tensors(features, self.features_spec)
        count = len(keras.tree.flatten(features)[0])
        batch = [features, np.array(range(count) if seeds is None else seeds, "int32")]
        batch += [prompts] if prompts else []
        if self.xla and count > 1:
            self.padded_size = max(self.padded_size, count)
            rows = np.arange(self.padded_size) % count
            batch = tf.nest.map_structure(lambda part: tf.gather(part, rows), batch)
        values = vars(decoding or self.decoding)
        inputs = {name: tf.constant(values[name], dtype) for name, dtype in INPUTS.items()}
        constraints = self._constraints(decoding or self.decoding)
        found = self.function(*batch[:2], inputs, *constraints, *batch[2:])
        return SearchResult(*(part.numpy()[:count] for part in found))

    def _constraints(self, decoding: Decoding) -> list[Constraints]:
        if self.vocabulary is None:
            return []
        constraints = constraints_for(decoding, self.vocabulary, self.max_length, self.prompted)
        return [Constraints(*map(tf.constant, constraints))]


def graph_settings(decoding: Decoding) -> Decoding:
    """Return a key that is equal for all the settings that one `CompiledSearch` can serve."""
    return Decoding(**decoding.model_dump(exclude={*INPUTS, *CONSTRAINTS, "names"}))


def features_spec(model: CaptionModel) -> Any:
    """Return the `tf.TensorSpec` of a model's features, or a list of them for an ensemble."""
    if hasattr(model, "members"):
        return [features_spec(member) for member in model.members]
    return tf.TensorSpec((None, *model.feature_shape), model.compute_dtype)


def as_tensors(features: Any, spec: Any) -> Any:
    """Cast arrays to the types of `spec`."""
    return tf.nest.map_structure(lambda array, like: tf.cast(array, like.dtype), features, spec)
