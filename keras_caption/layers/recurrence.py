"""Running a Keras LSTM's weights by hand, where its own loop would repeat or waste work."""

from collections.abc import Sequence

import keras
from keras import ops

from keras_caption.contract import Tensor

# The output h and the memory c.
LSTMState = tuple[Tensor, Tensor]


class Recurrence:
    """One LSTM's step, with an input that may have a leading part that is constant over time.

    Args:
        lstm: A built `keras.layers.LSTM` with the default activations.
        constant_width: How many leading input channels `constant_gates` covers.
    """

    def __init__(self, lstm: keras.layers.LSTM, constant_width: int = 0) -> None:
        cell = lstm.cell
        kernel, self.recurrent_kernel, self.bias = (
            ops.cast(weight, lstm.compute_dtype)
            for weight in (cell.kernel, cell.recurrent_kernel, cell.bias)
        )
        self.constant_kernel, self.kernel = kernel[:constant_width], kernel[constant_width:]

    def constant_gates(self, constant: Tensor) -> Tensor:
        return ops.matmul(constant, self.constant_kernel) + self.bias

    def step(self, inputs: Tensor, state: LSTMState | None, constant_gates: Tensor) -> LSTMState:
        """Advance rows by one step. A `state` of None is all zeros."""
        gates = ops.matmul(inputs, self.kernel) + constant_gates
        if state is not None:
            gates += ops.matmul(state[0], self.recurrent_kernel)
        admit, keep, candidate, emit = ops.split(gates, 4, axis=-1)
        memory = ops.sigmoid(admit) * ops.tanh(candidate)
        if state is not None:
            memory += ops.sigmoid(keep) * state[1]
        return ops.sigmoid(emit) * ops.tanh(memory), memory

    def run(self, steps: Sequence[Tensor], constant_gates: Tensor = None) -> list[Tensor]:
        """The outputs for sequences sorted longest first.

        `steps[j]` has a row for each sequence that reaches step j, so none is computed past its end.
        """
        outputs, state = [], None
        for inputs in steps:
            rows = ops.shape(inputs)[0]
            if state is not None:
                state = state[0][:rows], state[1][:rows]
            if constant_gates is not None:
                constant_gates = constant_gates[:rows]
            state = self.step(
                inputs, state, self.bias if constant_gates is None else constant_gates
            )
            outputs.append(state[0])
        return outputs
