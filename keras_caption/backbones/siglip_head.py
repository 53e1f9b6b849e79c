"""SigLIP's attention-pooling head, whose vector was trained to match the picture's text."""

import numpy as np
from keras import ops

from keras_caption.backbones.families import siglip_prefix
from keras_caption.backbones.frozen import FrozenLayer
from keras_caption.backbones.siglip_parts import Linear, Perceptron, weight_and_bias
from keras_caption.backbones.weights import Weights
from keras_caption.contract import Tensor

# Only the vector's direction was trained. This size varies about as much as a cell's channels do.
ROOT_MEAN_SQUARE = 2.0


class SiglipHead(FrozenLayer):
    """Patch tokens (B, side, side, C) -> the pooled vector (B, C), in float32.

    The one query is fixed, so it is folded into the keys, and values are made after the pooling.
    """

    def __init__(self, weights: Weights, heads: int) -> None:
        super().__init__("float32")
        place = f"{siglip_prefix(weights)}head"
        query, keys, values = np.split(weights[f"{place}.attention.in_proj_weight"], 3)
        query_bias, _, value_bias = np.split(weights[f"{place}.attention.in_proj_bias"], 3)
        query = (query @ weights[f"{place}.probe"].ravel() + query_bias).reshape(heads, -1)
        by_head = (*query.shape, -1)
        scorers = np.einsum("hd,hdc->ch", query, keys.reshape(by_head)) * query.shape[1] ** -0.5
        self.scorers = self.hold(scorers)
        self.values = self.hold(values.reshape(by_head).swapaxes(1, 2))
        kernel, bias = weight_and_bias(weights, f"{place}.attention.out_proj")
        self.merge = Linear(kernel, bias + kernel @ value_bias, "float32")
        self.perceptron = Perceptron(weights, f"{place}.layernorm", f"{place}.mlp", "float32")

    def call(self, patches: Tensor) -> Tensor:
        _, rows, columns, width = patches.shape
        tokens = ops.reshape(patches, (-1, rows * columns, width))
        attention = ops.softmax(ops.swapaxes(ops.matmul(tokens, self.scorers), 1, 2))
        attended = ops.matmul(ops.swapaxes(ops.matmul(attention, tokens), 0, 1), self.values)
        x = self.perceptron(self.merge(ops.reshape(ops.swapaxes(attended, 0, 1), (-1, width))))
        return x * ops.rsqrt(ops.mean(ops.square(x), axis=-1, keepdims=True)) * ROOT_MEAN_SQUARE
