"""The papers' layers in plain float64 NumPy. They take nothing from a layer but its weights."""

import itertools

import numpy as np

EPSILON = 1e-5
BRANCHES = ("identity", "1x1", "3x3")
BRANCH_SUBSETS = [some for size in (1, 2, 3) for some in itertools.combinations(BRANCHES, size)]


def array(weight):
    return weight.numpy().astype("float64")


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def log_softmax(x, axis=-1):
    x = np.asarray(x, "float64")
    return x - np.logaddexp.reduce(x, axis=axis, keepdims=True)


def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


def dense(layer, x):
    return x @ array(layer.kernel) + array(layer.bias)


def batch_norm(layer, x, training=False):
    if training:
        mean, variance = x.mean(axis=(0, 1, 2)), x.var(axis=(0, 1, 2))
    else:
        mean, variance = array(layer.moving_mean), array(layer.moving_variance)
    return (x - mean) / np.sqrt(variance + EPSILON) * array(layer.gamma) + array(layer.beta)


def convolve(grid, kernel, depthwise=False):
    _, rows, columns, _ = grid.shape
    margin = len(kernel) // 2
    padded = np.pad(grid, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
    total = 0
    for down, right in np.ndindex(kernel.shape[:2]):
        window, tap = padded[:, down : down + rows, right : right + columns], kernel[down, right]
        total = total + window @ (np.diag(tap.ravel()) if depthwise else tap)
    return total


def lsa(layer, grid, branches=BRANCHES, depthwise=False, training=False, single_channel=False):
    """LSTNet's Equations 4, 8, 9 and 11."""

    def multi_scale(block, x):
        total = 0
        for name, branch in zip(branches, block.branches, strict=True):
            kernels = [array(convolution.kernel) for convolution in branch.convolutions]
            assert list(map(len, kernels)) == {"identity": [], "1x1": [1], "3x3": [1, 3]}[name]
            result = x
            for kernel in kernels:
                result = convolve(result, kernel, depthwise)
            total = total + batch_norm(branch.norm, result, training)
        return total

    x = grid.sum(axis=-1)[..., None] / grid.shape[-1] if single_channel else grid
    return grid + grid * sigmoid(multi_scale(layer.second, relu(multi_scale(layer.first, x))))


def spatial_shifts(low, middle, distance):
    """LSTNet's Equations 12 and 13, line by line, reading from the unshifted grids."""
    _, h, w, c = low.shape
    d, q = distance, c // 4
    h_kept, w_kept = max(h - d, 0), max(w - d, 0)
    first, second = low.copy(), middle.copy()
    first[:, d:, :, :q] = low[:, :h_kept, :, :q]
    first[:, :h_kept, :, q : 2 * q] = low[:, d:, :, q : 2 * q]
    first[:, :, d:, 2 * q : 3 * q] = low[:, :, :w_kept, 2 * q : 3 * q]
    first[:, :, :w_kept, 3 * q :] = low[:, :, d:, 3 * q :]
    second[:, :, d:, :q] = middle[:, :, :w_kept, :q]
    second[:, :, :w_kept, q : 2 * q] = middle[:, :, d:, q : 2 * q]
    second[:, d:, :, 2 * q : 3 * q] = middle[:, :h_kept, :, 2 * q : 3 * q]
    second[:, :h_kept, :, 3 * q :] = middle[:, d:, :, 3 * q :]
    return first, second


def lsf(layer, grids, distance=1, weight=0.2, use_batch_norm=True, training=False):
    """LSTNet's Equations 14 to 16."""

    def norm(name, x):
        return batch_norm(getattr(layer, name), x, training) if use_batch_norm else x

    low, middle, top = grids
    joined = np.concatenate([*spatial_shifts(low, middle, distance), top], axis=-1)
    hidden = relu(norm("hidden_norm", joined @ array(layer.hidden.kernel)))
    return top + weight * norm("projection_norm", hidden @ array(layer.projection.kernel))


def relative_positions(layer, rows, columns):
    """The bias (heads, cells, cells)."""

    def bias(cell, other):
        g = [np.log(max(abs(a - b) / 2, 0.001)) for a, b in zip(cell, other, strict=True)]
        angles = [100 * g_m * 1000 ** (-k / 8) for g_m in (*g, 0, 0) for k in range(8)]
        e = np.concatenate([np.sin(angles), np.cos(angles)])
        return np.log(np.maximum(relu(e @ kernel + offset), 1e-6))

    kernel, offset = array(layer.projection.kernel), array(layer.projection.bias)
    cells = list(np.ndindex(rows, columns))
    return np.array([[bias(cell, other) for other in cells] for cell in cells]).transpose(2, 0, 1)


def sinusoids(length, width):
    """Vaswani et al., 2017, Section 3.5."""
    codes = np.zeros((length, width))
    for position, pair in np.ndindex(length, width // 2):
        angle = position / 10000 ** (2 * pair / width)
        codes[position, 2 * pair : 2 * pair + 2] = np.sin(angle), np.cos(angle)
    return codes


def permute_softmax(layer, prefix):
    """The merge paper's attention weights (t, D) for one unpadded sequence (t, D)."""
    t = len(prefix)
    scores = np.einsum("ij,id->jd", array(layer.kernel)[:t, :t], prefix)
    return softmax(scores + array(layer.bias)[:t, None], axis=0)
