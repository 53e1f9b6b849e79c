"""LSTNet (Ma et al., 2023), and the plain Transformer that it is measured against."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, Literal

import keras
from keras import ops
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from keras_caption import hardware
from keras_caption.backbones.backbone import adaptive_average_pool
from keras_caption.contract import CaptionModel, Memory, State, Tensor, image_count, take_hypotheses
from keras_caption.errors import ConfigError
from keras_caption.keras_model import blank_weights
from keras_caption.layers import LocalitySensitiveAttention, LocalitySensitiveFusion
from keras_caption.layers.blocked_kernels import apply_dense, blocked_kernels
from keras_caption.layers.common import MASKED, layer_norm, word_prior
from keras_caption.layers.locality_sensitive_attention import Branch
from keras_caption.layers.locality_sensitive_fusion import (
    ConvolutionFusion,
    PyramidFusion,
    SumFusion,
)
from keras_caption.layers.transformer import (
    Arrangement,
    Cache,
    DecoderLayer,
    EncoderLayer,
    FixedCache,
    GrowingCache,
    Packing,
    RelativePositionBias,
    grid_sinusoids,
    sinusoids,
)
from keras_caption.models.registry import register_model
from keras_caption.settings import Fraction

Fusion = Literal["none", "mlp", "sum", "conv", "fpn", "lsf"]


@register_model(
    "lstnet", summary="Grid Transformer with LSA and LSF (Ma et al., 2023)", family="transformer"
)
@register_model(
    "transformer",
    summary="The same Transformer without LSA and LSF",
    family="transformer",
    lsa=False,
    fusion="none",
)
@keras.saving.register_keras_serializable("keras_caption")
class GridTransformer(CaptionModel):
    """A post-norm encoder-decoder Transformer over a grid of features. Defaults are the paper's.

    Args:
        width: Channels of every cell and word.
        heads: Attention heads.
        hidden_width: Channels inside each feed-forward network.
        encoder_layers: LSF and the MLP fusion are defined for exactly 3.
        decoder_layers: Depth of the decoder.
        dropout: On the inputs of both stacks and on every sublayer's output.
        tie_embeddings: Use the word embeddings as the output layer too.
        pooled_grid: Average the features down to this many cells a side (Table 10).
        relative_positions: Bias the encoder's attention by the distance between cells.
        absolute_positions: Add row and column sinusoids, which can tell left from right.
        lsa: Use Locality-Sensitive Attention (Table 8).
        lsa_branches: Its branches (Table 4).
        lsa_arrangement: Where it stands relative to self-attention (Table 5).
        lsa_depthwise: Depthwise convolutions, with 0.3% of the dense ones' parameters.
        lsa_fused: One 3x3 convolution in place of the branches, as `for_inference` makes it.
        fusion: How the encoder layers' outputs are joined (Tables 8 and 9).
        fusion_weight: The paper's lambda (Table 7).
        fusion_batch_norm: Batch norms in the MLP of "lsf" and "mlp".
        shift_distance: How far LSF shifts (Table 6).
        lsa_single_channel: LSA convolves only the mean of the channels, as in the authors' code.
    """

    masks_regions = True
    _blocked: Mapping[str, Tensor] = MappingProxyType({})

    def __init__(
        self,
        vocabulary_size: int,
        feature_shape: tuple[int, ...],
        max_length: int,
        width: PositiveInt = 512,
        heads: PositiveInt = 8,
        hidden_width: PositiveInt = 2048,
        encoder_layers: PositiveInt = 3,
        decoder_layers: PositiveInt = 3,
        dropout: Fraction = 0.1,
        tie_embeddings: bool = False,
        pooled_grid: PositiveInt | None = None,
        relative_positions: bool = True,
        absolute_positions: bool = True,
        lsa: bool = True,
        lsa_branches: tuple[Branch, ...] = ("identity", "1x1", "3x3"),
        lsa_arrangement: Arrangement = "after",
        lsa_depthwise: bool = False,
        lsa_fused: bool = False,
        fusion: Fusion = "lsf",
        fusion_weight: NonNegativeFloat = 0.2,
        fusion_batch_norm: bool = True,
        shift_distance: NonNegativeInt = 1,
        lsa_single_channel: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, feature_shape, max_length, **kwargs)
        is_grid = len(feature_shape) == 3
        if not is_grid and (lsa or fusion != "none"):
            raise ConfigError(
                "These features are regions, not a grid: they have no neighbors for LSA or a "
                "fusion to work on. Use grid features, or --model transformer."
            )
        if width % heads:
            raise ConfigError(f"The width, {width}, must be a multiple of the heads, {heads}.")
        if fusion in ("lsf", "mlp") and encoder_layers != 3:
            raise ConfigError(
                f"Fusion '{fusion}' is defined for 3 encoder layers, not {encoder_layers}. "
                "Set architecture.encoder_layers=3 or choose another architecture.fusion."
            )
        if pooled_grid and not (is_grid and pooled_grid <= feature_shape[0] == feature_shape[1]):
            raise ConfigError(f"Features {feature_shape} cannot be pooled to {pooled_grid} a side.")
        self.width, self.heads, self.pooled_grid = width, heads, pooled_grid
        self.layout = (pooled_grid, pooled_grid) if pooled_grid else tuple(feature_shape[:-1])

        self.cell_projection = keras.layers.Dense(width, activation="relu")
        self.cell_dropout = keras.layers.Dropout(dropout)
        self.cell_norm = layer_norm()
        self.cell_positions = self.relative_bias = None
        if is_grid and absolute_positions:
            self.cell_positions = grid_sinusoids(self.layout[0], self.layout[1], width)
        if is_grid and relative_positions:
            self.relative_bias = RelativePositionBias(self.layout[0], self.layout[1], heads)
        sizes = width, heads, hidden_width, dropout
        gate = lsa_branches, lsa_depthwise, lsa_fused, lsa_single_channel
        self.encoder = [
            EncoderLayer(
                *sizes, LocalitySensitiveAttention(*gate) if lsa else None, lsa_arrangement
            )
            for _ in range(encoder_layers)
        ]
        self.fusion = {
            "none": lambda: None,
            "mlp": lambda: LocalitySensitiveFusion(0, fusion_weight, fusion_batch_norm),
            "sum": lambda: SumFusion(fusion_weight),
            "conv": lambda: ConvolutionFusion(width, fusion_weight),
            "fpn": lambda: PyramidFusion(width, encoder_layers, fusion_weight),
            "lsf": lambda: LocalitySensitiveFusion(
                shift_distance, fusion_weight, fusion_batch_norm
            ),
        }[fusion]()

        # Small, because when tied they are also noise in the logits, which rare words long keep.
        initializer = keras.initializers.RandomNormal(stddev=0.4 * width**-0.5)
        self.embedding = keras.layers.Embedding(vocabulary_size, width, initializer)
        self.word_positions = sinusoids(max_length, width)
        self.word_dropout = keras.layers.Dropout(dropout)
        self.decoder = [DecoderLayer(*sizes) for _ in range(decoder_layers)]
        self.classifier = (
            None if tie_embeddings else keras.layers.Dense(vocabulary_size, use_bias=False)
        )
        self.word_bias = self.add_weight((vocabulary_size,), word_prior, autocast=False)

    def encode(self, features: Tensor, training: bool = False) -> Memory:
        if self.pooled_grid:
            features = adaptive_average_pool(ops.cast(features, "float32"), self.pooled_grid)
        cells = self.cell_projection(ops.reshape(features, (-1, self.feature_shape[-1])))
        cells = self.cell_norm(self.cell_dropout(cells, training=training))  # (B * H * W, width)
        grid = ops.reshape(cells, (-1, *self.layout, self.width))  # (B, H, W, width)
        if self.cell_positions is not None:
            grid += ops.cast(self.cell_positions.reshape(*self.layout, -1), grid.dtype)
        bias = self.relative_bias.table() if self.relative_bias else None  # (heads, cells, cells)
        padding = None
        if (mask := self.region_mask(features)) is not None:
            bias = padding = ops.where(mask, 0.0, MASKED)[:, None, None]  # (B, 1, 1, regions)
        grids = []
        for layer in self.encoder:
            grid, weights = layer(grid, bias, training=training)
            grids.append(grid)
        if self.fusion:
            grid = self.fusion(grids, training=training)
        return {
            "images": [layer.project_image(grid, padding) for layer in self.decoder],
            "encoder_attention": weights,
        }

    def decode(self, memory: Memory, tokens: Tensor, training: bool = False) -> Tensor:
        logits = self.decode_at(memory, tokens, None, training)  # (B * N * T, V)
        return ops.reshape(logits, (*ops.shape(tokens), self.vocabulary_size))

    def decode_at(
        self, memory: Memory, tokens: Tensor, positions: Tensor, training: bool = False
    ) -> Tensor:
        return self._logits(self._run_decoder(memory, tokens, positions, training)[0])

    def init_state(self, memory: Memory, hypotheses: int, max_length: int) -> State:
        return self._first_state(memory, hypotheses, max_length, FixedCache, max_length)

    def init_growing_state(self, memory: Memory, hypotheses: int, max_length: int) -> State:
        return self._first_state(memory, hypotheses, max_length, GrowingCache, 0)

    def step(
        self, memory: Memory, state: State, tokens: Tensor, index: Tensor
    ) -> tuple[Tensor, State]:
        _, hypotheses, slots = state["ancestry"].shape
        new_slot = index * hypotheses + ops.arange(hypotheses)  # (N,)
        ancestry = ops.where(
            ops.equal(ops.arange(slots), new_slot[:, None]), 0.0, state["ancestry"]
        )
        words = self._embed(ops.reshape(tokens, (-1,)), index, training=False)  # (B * N, width)
        caches, apply = [], partial(apply_dense, self._blocked)
        for layer, image, cache in zip(
            self.decoder, memory["images"], state["caches"], strict=True
        ):
            words, cache = layer.step(words, image, cache, index, ancestry[:, None], apply)
            caches.append(cache)
        logits = ops.reshape(self._logits(words), (-1, hypotheses, self.vocabulary_size))
        return logits, {"caches": caches, "ancestry": ancestry}

    def reorder(self, state: State, parents: Tensor) -> State:
        return {**state, "ancestry": take_hypotheses(state["ancestry"], parents)}

    def map_images(self, function: Callable[[Tensor], Tensor], state: State) -> State:
        return keras.tree.map_structure(function, state)

    def for_search(self) -> CaptionModel:
        if self._blocked or not hardware.uses_onednn():
            return self
        layers = [dense for layer in self.decoder for dense in layer.step_layers()]
        blocked = blocked_kernels(filter(None, [*layers, self.classifier]))
        # A view that shares every layer. `copy.copy` would save the model and load it again.
        view: Any = object.__new__(type(self))
        vars(view).update(vars(self), _blocked=blocked)
        return view

    def attention(self, memory: Memory, tokens: Tensor) -> dict[str, Tensor]:
        if len(self.layout) != 2:
            return {}
        _, weights = self._run_decoder(memory, tokens, None, training=False)
        among_cells = ops.mean(memory["encoder_attention"], axis=1)
        return {
            "image": ops.reshape(ops.mean(weights, axis=1), (*ops.shape(tokens), *self.layout)),
            "encoder": ops.reshape(among_cells, (-1, *self.layout, *self.layout)),
        }

    def set_word_vectors(self, ids: Tensor, vectors: Tensor) -> None:
        super().set_word_vectors(ids, vectors / self.width**0.5)  # `_embed` multiplies by it.

    def for_inference(self) -> CaptionModel:
        if not self.encoder[0].lsa or self.encoder[0].lsa.fused:
            return self
        config = {**self._arguments, "lsa_fused": True}
        with blank_weights():
            copy = self.built_with(self.dtype_policy.name, **config)
        for weight, copied in zip(self._outside_lsa(), copy._outside_lsa(), strict=True):
            copied.assign(weight)
        for layer, copied in zip(self.encoder, copy.encoder, strict=True):
            copied.lsa.set_weights(
                layer.lsa.first.fused_weights() + layer.lsa.second.fused_weights()
            )
        return copy

    def _first_state(
        self, memory: Memory, hypotheses: int, max_length: int, cache: type[Cache], room: int
    ) -> State:
        images, head_width = image_count(memory), self.width // self.heads
        empty = ops.zeros((images, self.heads, room * hypotheses, head_width), self.compute_dtype)
        return {
            "caches": [cache(empty, empty) for _ in self.decoder],
            "ancestry": ops.full((images, hypotheses, max_length * hypotheses), MASKED, "float32"),
        }

    def _outside_lsa(self) -> list[keras.Variable]:
        inside = {id(weight) for layer in self.encoder for weight in layer.lsa.weights}
        return [weight for weight in self.weights if id(weight) not in inside]

    def _embed(self, tokens: Tensor, steps: Tensor, training: bool) -> Tensor:
        words = self.embedding(tokens) * self.width**0.5
        words += ops.cast(ops.take(self.word_positions, steps, axis=0), words.dtype)
        return self.word_dropout(words, training=training)

    def _run_decoder(
        self, memory: Memory, tokens: Tensor, positions: Tensor, training: bool
    ) -> tuple[Tensor, Tensor]:
        packing = Packing(tokens, positions)
        steps = ops.tile(ops.arange(packing.length), [packing.captions])  # (B * N * T,)
        words = self._embed(packing.pack(ops.reshape(tokens, (-1,))), packing.pack(steps), training)
        for layer, image in zip(self.decoder, memory["images"], strict=True):
            words, weights = layer(words, image, packing=packing, training=training)
        return words, weights  # (P, width), (B, heads, N * T, cells)

    def _logits(self, words: Tensor) -> Tensor:
        if self.classifier:
            logits = apply_dense(self._blocked, self.classifier, words)
        else:
            logits = ops.matmul(
                words, ops.transpose(ops.cast(self.embedding.embeddings, words.dtype))
            )
        return ops.cast(logits, "float32") + self.word_bias
