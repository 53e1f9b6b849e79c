"""A captioning model with a backbone's last blocks in front of it, so that the two train as one."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
from keras import ops

from keras_caption import hardware
from keras_caption.backbones.backbone import adaptive_average_pool
from keras_caption.backbones.spec import BackboneSpec, load_family
from keras_caption.contract import CaptionModel, Memory, State, Tensor


class WithBlocks(CaptionModel):
    """A model whose `encode` first runs `blocks` and pools their grid. `model` does the rest.

    Attributes:
        learning_rate_scale: The blocks' share of an optimizer's rate. See `scale_block_rate`.
    """

    learning_rate_scale = 1.0

    def __init__(
        self, backbone: BackboneSpec, blocks: keras.layers.Layer, model: CaptionModel
    ) -> None:
        # It takes float32 in any precision: a Transformer's running sum must not be rounded.
        super().__init__(model.vocabulary_size, backbone.shape, model.max_length, dtype="float32")
        self.backbone, self.blocks, self.model, self.built = backbone, blocks, model, True
        self.computed_grid_shape = backbone.grid_shape

    @classmethod
    def of(
        cls, backbone: BackboneSpec, model: CaptionModel, folder: str | Path | None = None
    ) -> "WithBlocks":
        """Put the published blocks in front of `model`. `folder` may hold a copy of them."""
        weights, precision = backbone.open_weights(folder), model.dtype_policy.name
        return cls(backbone, load_family(backbone.family).Top(weights, backbone, precision), model)

    def to_grid(self, inputs: Tensor) -> Tensor:
        """Map (B, *feature_shape) to the float32 grid (B, H, W, C) of the whole backbone."""
        cells = self.blocks(ops.cast(inputs, "float32"))
        return adaptive_average_pool(ops.cast(cells, "float32"), self.backbone.grid)

    def encode(self, features: Tensor, training: bool = False) -> Memory:
        # In training, the features come with the augmentation to apply to their grid.
        inputs, *changes = features if isinstance(features, tuple) else (features,)
        if inputs.shape[0] in (None, 1) and self.backbone.convolves and not hardware.gpus():
            count = ops.shape(inputs)[0]
            inputs = ops.concatenate([inputs, inputs[: ops.maximum(2 - count, 0)]])
            grid = self.to_grid(inputs)[:count]
        else:
            grid = self.to_grid(inputs)
        if changes:
            (windows, channel_scales), (side, _, channels) = changes, self.backbone.grid_shape
            cells = ops.matmul(windows, ops.reshape(grid, (-1, side * side, channels)))
            grid = ops.reshape(cells * channel_scales[:, None], (-1, side, side, channels))
        return self.model.encode(ops.cast(grid, self.model.compute_dtype), training=training)

    def without_blocks(self) -> CaptionModel:
        return self.model

    def block_weights(self) -> list[keras.Variable]:
        return list(self.blocks.weights)

    def scale_block_rate(self, optimizer: keras.optimizers.Optimizer) -> None:
        # Scaling the gradients would do nothing, since Adam and RMSprop divide by their size.
        # `update_step` is given a Keras variable, or on several devices each replica's copy.
        values = [weight.value for weight in self.blocks.weights]
        copies = [copy for value in values for copy in getattr(value, "values", ())]
        scaled = set(map(id, [*self.blocks.weights, *values, *copies]))

        def update_step(part: Any, gradient: Tensor, variable: Any, rate: Tensor) -> None:
            if id(variable) in scaled:
                rate = ops.multiply(rate, self.learning_rate_scale)
            type(part).update_step(part, gradient, variable, rate)

        inner = getattr(optimizer, "inner_optimizer", optimizer)
        for part in getattr(inner, "optimizers", [inner]):
            part.update_step = functools.partial(update_step, part)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        super().compile(*args, **kwargs)
        if self.optimizer:
            self.scale_block_rate(self.optimizer)

    def decode(self, memory: Memory, tokens: Tensor, training: bool = False) -> Tensor:
        return self.model.decode(memory, tokens, training=training)

    def decode_at(
        self, memory: Memory, tokens: Tensor, positions: Tensor, training: bool = False
    ) -> Tensor:
        return self.model.decode_at(memory, tokens, positions, training=training)

    def init_state(self, memory: Memory, hypotheses: int, max_length: int) -> State:
        return self.model.init_state(memory, hypotheses, max_length)

    def init_growing_state(self, memory: Memory, hypotheses: int, max_length: int) -> State:
        return self.model.init_growing_state(memory, hypotheses, max_length)

    def step(
        self, memory: Memory, state: State, tokens: Tensor, index: Tensor
    ) -> tuple[Tensor, State]:
        return self.model.step(memory, state, tokens, index)

    def reorder(self, state: State, parents: Tensor) -> State:
        return self.model.reorder(state, parents)

    def map_images(self, function: Callable[[Tensor], Tensor], state: State) -> State:
        return self.model.map_images(function, state)

    def can_drop_images(self) -> bool:
        return self.model.can_drop_images()

    def attention(self, memory: Memory, tokens: Tensor) -> dict[str, Tensor]:
        return self.model.attention(memory, tokens)

    def for_inference(self) -> CaptionModel:
        return WithBlocks(self.backbone, self.blocks, self.model.for_inference())

    def for_search(self) -> CaptionModel:
        return WithBlocks(self.backbone, self.blocks, self.model.for_search())

    def set_word_vectors(self, ids: Tensor, vectors: Tensor) -> None:
        self.model.set_word_vectors(ids, vectors)

    def word_embeddings(self) -> keras.Variable:
        return self.model.word_embeddings()

    def get_config(self) -> dict[str, Any]:
        # Only a `ModelSpec` can make the blocks again.
        return self.model.get_config()
