"""Both model families in plain NumPy: one image, one caption and one prefix at a time."""

import numpy as np

from tests.layers import oracles
from tests.layers.oracles import EPSILON, array, dense, relu, sigmoid, sinusoids, softmax


def lstm(layer, sequence):
    cell = layer.cell
    kernel, recurrent, bias = map(array, (cell.kernel, cell.recurrent_kernel, cell.bias))
    h = c = np.zeros(len(recurrent))
    outputs = []
    for x in sequence:
        i, f, g, o = np.split(x @ kernel + h @ recurrent + bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    return np.array(outputs)


def merge_prefix(model, features, prefix, placement, rescale=False):
    """The next word's logits (V,), and the attention weights (t, D) if there are any."""
    weights = None

    def attend_if(here, x):
        nonlocal weights
        if here != placement:
            return x
        weights = oracles.permute_softmax(model.self_attention, x)
        return x * weights * (len(x) if rescale else 1)

    image = relu(dense(model.image_projection, features.reshape(-1, features.shape[-1]).mean(0)))
    words = attend_if("before", array(model.embedding.embeddings)[prefix])
    text = dense(model.text_projection, attend_if("after", lstm(model.text_lstm, words)))
    merged = np.concatenate([np.tile(image, (len(prefix), 1)), text], axis=-1)
    return dense(model.classifier, lstm(model.merge_lstm, merged)[-1]), weights


def layer_norm(layer, x):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPSILON)
    return x * array(layer.gamma) + array(layer.beta)


def multi_head(queries, keys, values, heads, bias=0):
    """The joined heads (L, width), and their mean weights (L, keys)."""
    q, k, v = (np.array(np.split(x, heads, axis=-1)) for x in (queries, keys, values))
    weights = softmax(q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[-1]) + bias)
    return np.concatenate(weights @ v, axis=-1), weights.mean(axis=0)


def add_and_norm(layer, x, result):
    return layer_norm(layer.norm, x + dense(layer.projection, result))


def feed_forward(layer, x):
    return add_and_norm(layer.finish, x, relu(dense(layer.hidden, x)))


def average_pool(grid, side):
    """PyTorch's adaptive windows."""
    edges = np.arange(side + 1) * len(grid) / side
    windows = [slice(int(edges[i]), int(np.ceil(edges[i + 1]))) for i in range(side)]
    return np.array([[grid[down, right].mean((0, 1)) for right in windows] for down in windows])


def fuse(layer, grids, fusion, fusion_weight, shift_distance):
    def convolution(layer, grid):
        return oracles.convolve(grid, array(layer.kernel)) + array(layer.bias)

    if fusion in ("lsf", "mlp"):
        return oracles.lsf(layer, grids, shift_distance if fusion == "lsf" else 0, fusion_weight)
    fused = {
        "none": lambda: 0,
        "sum": lambda: sum(grids),
        "conv": lambda: convolution(layer.convolution, np.concatenate(grids, axis=-1)),
        "fpn": lambda: convolution(layer.smoothing, sum(map(convolution, layer.laterals, grids))),
    }[fusion]()
    return grids[-1] + fusion_weight * fused


def transformer_encoder(
    model,
    features,
    heads=2,
    lsa=True,
    lsa_branches=oracles.BRANCHES,
    lsa_arrangement="after",
    lsa_depthwise=False,
    lsa_single_channel=False,
    fusion="lsf",
    fusion_weight=0.2,
    shift_distance=1,
    pooled_grid=None,
    relative_positions=True,
    absolute_positions=True,
):
    """One image's cells (cells, width), and the top layer's attention (cells, cells)."""
    features = average_pool(features, pooled_grid) if pooled_grid else features
    x = layer_norm(model.cell_norm, relu(dense(model.cell_projection, features)))
    *layout, width = x.shape
    if absolute_positions:
        x[..., : width // 2] += sinusoids(layout[0], width // 2)[:, None]
        x[..., width // 2 :] += sinusoids(layout[1], width // 2)
    bias = oracles.relative_positions(model.relative_bias, *layout) if relative_positions else 0

    def gate_if(here, layer, cells):
        if not lsa or here != lsa_arrangement:
            return cells
        grid = cells.reshape(1, *layout, width)
        form = {"depthwise": lsa_depthwise, "single_channel": lsa_single_channel}
        return oracles.lsa(layer.lsa, grid, lsa_branches, **form).reshape(-1, width)

    x, grids = x.reshape(-1, width), []
    for layer in model.encoder:
        x = gate_if("before", layer, x)
        attended, top = multi_head(*np.split(dense(layer.query_key_value, x), 3, -1), heads, bias)
        x = add_and_norm(layer.finish_attention, gate_if("beside", layer, x), attended)
        x = feed_forward(layer.feed_forward, gate_if("after", layer, x))
        grids.append(x.reshape(1, *layout, width))
    return fuse(model.fusion, grids, fusion, fusion_weight, shift_distance).reshape(-1, width), top


def transformer_decoder(model, cells, caption, heads=2, tie_embeddings=False):
    """One caption's logits (T, V), and the last layer's attention (T, cells)."""
    table, (length, width) = array(model.embedding.embeddings), (len(caption), cells.shape[-1])
    x = table[caption] * np.sqrt(width) + sinusoids(length, width)
    causal = np.where(np.tri(length), 0, -np.inf)
    for layer in model.decoder:
        attended, _ = multi_head(*np.split(dense(layer.query_key_value, x), 3, -1), heads, causal)
        x = add_and_norm(layer.finish_self_attention, x, attended)
        keys, values = np.split(dense(layer.image_key_value, cells), 2, -1)
        attended, last = multi_head(dense(layer.image_query, x), keys, values, heads)
        x = add_and_norm(layer.finish_image_attention, x, attended)
        x = feed_forward(layer.feed_forward, x)
    kernel = table.T if tie_embeddings else array(model.classifier.kernel)
    return x @ kernel + array(model.word_bias), last


def transformer(model, features, tokens, tie_embeddings=False, **options):
    """A batch's logits, its attention on the cells, and the cells' attention on each other."""
    logits, on_cells, among_cells = [], [], []
    for image, captions in zip(features, tokens, strict=True):
        cells, top = transformer_encoder(model, image, **options)
        decoded = [transformer_decoder(model, cells, c, 2, tie_embeddings) for c in captions]
        logits.append([row for row, _ in decoded])
        on_cells.append([last for _, last in decoded])
        among_cells.append(top)
    return np.array(logits), np.array(on_cells), np.array(among_cells)
