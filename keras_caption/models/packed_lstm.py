"""Run an LSTM over all prefixes of a batch of captions, with no work spent on padding."""

from collections.abc import Callable, Sequence

import keras
from keras import ops

from keras_caption.contract import Tensor

# The output h and the cell state c.
LSTMState = tuple[Tensor, Tensor]
# Prefixes are padded to the next multiple of this many tokens while attention weighs them.
BAND = 4
# Row counts are rounded up to this, because oneDNN generates a kernel for each new shape.
ROW_MULTIPLE = 32


class Recurrence:
    """One LSTM's step, as a single matrix product.

    The LSTM's input may start with an image's vector, which is the same at every step. Each image's
    share of the gates is then computed once, and a row picks its own with a one-hot code. That is
    far narrower than the vector, and cheaper than adding the share to every row at every step.

    Args:
        lstm: A built `keras.layers.LSTM` with the default activations.
        images: (B, width), or None for an LSTM that sees no image.
        owners: (rows,) the image of each row.
    """

    def __init__(
        self, lstm: keras.layers.LSTM, images: Tensor = None, owners: Tensor = None
    ) -> None:
        self.units, dtype = lstm.units, lstm.compute_dtype
        kernel, recurrent_kernel, self.bias = (ops.cast(weight, dtype) for weight in lstm.weights)
        self.codes = None
        if images is not None:
            image_kernel, kernel = ops.split(kernel, [images.shape[-1]])
            kernel = ops.concatenate([ops.matmul(images, image_kernel) + self.bias, kernel])
            self.codes = ops.cast(
                ops.equal(owners[:, None], ops.arange(ops.shape(images)[0])), dtype
            )
        self.input_kernel = kernel
        self.kernel = ops.concatenate([kernel, recurrent_kernel])

    def start(self, rows: Tensor) -> LSTMState:
        zeros = ops.zeros((rows, self.units), self.kernel.dtype)
        return zeros, zeros

    def step(self, inputs: Tensor, state: LSTMState) -> LSTMState:
        """Advance the first rows, as many as `inputs` has."""
        return self._advance([inputs, state[0]], self.kernel, state[1])

    def run(self, steps: Sequence[Tensor]) -> list[Tensor]:
        """Return the outputs for sequences sorted longest first.

        `steps[j]` has a row for each sequence that reaches step j, so none runs past its end.
        """
        # The first step has the most rows, and its state is zero, so it skips the recurrent kernel.
        state = self._advance([steps[0]], self.input_kernel, 0)
        outputs = [state[0]]
        for inputs in steps[1:]:
            rows = ops.shape(inputs)[0]
            state = self.step(inputs, (first_rows(state[0], rows), first_rows(state[1], rows)))
            outputs.append(state[0])
        return outputs

    def _advance(self, parts: list[Tensor], kernel: Tensor, cell: Tensor) -> LSTMState:
        if self.codes is None:
            gates = ops.matmul(ops.concatenate(parts, -1), kernel) + self.bias
        else:
            codes = self.codes[: ops.shape(parts[0])[0]]
            gates = ops.matmul(ops.concatenate([codes, *parts], -1), kernel)
        input_gate, forget_gate, candidate, output_gate = ops.split(gates, 4, axis=-1)
        cell = ops.sigmoid(input_gate) * ops.tanh(candidate) + ops.sigmoid(forget_gate) * cell
        return ops.sigmoid(output_gate) * ops.tanh(cell), cell


def first_rows(matrix: Tensor, count: Tensor) -> Tensor:
    """Return `matrix[:count]`, with a much faster gradient."""
    width = matrix.shape[1]
    return ops.reshape(ops.slice(ops.reshape(matrix, (-1,)), [0], [count * width]), (-1, width))


class Prefixes:
    """The prefixes that end at `positions` in the flattened `tokens` (B, N, T), longest first.

    Args:
        tokens: Only their shape matters.
        positions: (P,) distinct indices.
        max_length: A bound on T, for when T is unknown as the graph is traced.
    """

    def __init__(self, tokens: Tensor, positions: Tensor, max_length: int) -> None:
        images, hypotheses, length = ops.shape(tokens)
        order = ops.argsort(-(positions % length))
        self.rank = ops.argsort(order)
        longest_first = ops.take(positions, order)
        self.lengths = longest_first % length + 1
        self.captions = longest_first // length
        self.images = self.captions // hypotheses

        count = ops.shape(positions)[0]
        self.longest = length if isinstance(length, int) else max_length
        steps = range(self.longest)
        if all(isinstance(size, int) for size in (images, hypotheses, length, count)):
            # XLA needs shapes that do not depend on the data. These bounds hold for any positions.
            self.reaching = [min(count, images * hypotheses * (length - step)) for step in steps]
        else:
            longer = ops.cast(self.lengths > ops.arange(self.longest)[:, None], "int32")
            rounded = (ops.sum(longer, axis=1) + ROW_MULTIPLE - 1) // ROW_MULTIPLE * ROW_MULTIPLE
            self.reaching = ops.unstack(ops.minimum(rounded, count), num=self.longest)

    def steps(
        self, sequences: Tensor, transform: Callable[[Tensor, Tensor], Tensor]
    ) -> list[Tensor]:
        """Cut prefixes from `sequences` (B * N, T, D), and `transform` each with its length.

        Item j of the result has step j of every transformed prefix that reaches it.
        """
        if sequences.shape[1] is None:
            missing = self.longest - ops.shape(sequences)[1]
            sequences = ops.pad(sequences, [(0, 0), (0, missing), (0, 0)])
        pieces: list[list[Tensor]] = [[] for _ in range(self.longest)]
        first = 0
        for shortest in reversed(range(0, self.longest, BAND)):
            last, length = self.reaching[shortest], min(shortest + BAND, self.longest)
            band = ops.take(sequences[:, :length], self.captions[first:last], axis=0)
            band = transform(band, self.lengths[first:last])
            for step, rows in enumerate(ops.unstack(band, num=length, axis=1)):
                pieces[step].append(rows)
            first = last
        return [
            first_rows(ops.concatenate(rows), count)
            for rows, count in zip(pieces, self.reaching, strict=True)
        ]

    def last_outputs(self, outputs: Sequence[Tensor]) -> Tensor:
        """Pick each prefix's last output, in the order of `positions`."""
        counts = ops.stack([ops.convert_to_tensor(count, "int32") for count in self.reaching])
        starts = ops.cumsum(counts) - counts
        rows = ops.take(starts, ops.take(self.lengths, self.rank) - 1) + self.rank
        return ops.take(ops.concatenate(outputs), rows, axis=0)
