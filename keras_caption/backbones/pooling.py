import numpy as np
from keras import ops

from keras_caption.contract import Tensor


def adaptive_average_pool(cells: Tensor, grid: int) -> Tensor:
    """(B, side, side, C) -> (B, grid, grid, C), with the windows of PyTorch's adaptive pooling."""
    _, side, _, channels = cells.shape
    if side % grid == 0:
        window = side // grid
        return ops.average_pool(cells, window, window, data_format="channels_last")
    windows = np.zeros((grid, side), np.float32)
    for index in range(grid):
        start, stop = index * side // grid, -(-(index + 1) * side // grid)
        windows[index, start:stop] = 1 / (stop - start)
    pooled = ops.matmul(np.kron(windows, windows), ops.reshape(cells, (-1, side * side, channels)))
    return ops.reshape(pooled, (-1, grid, grid, channels))
