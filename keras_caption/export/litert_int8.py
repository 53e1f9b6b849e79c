"""Rounding the weights of a converted LiteRT model.

The converter can do this too, but it cannot be told to spare the small kernels.
"""

import copy

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from keras_caption.export.int8 import is_worth_shrinking, to_int8

Operator = schema.BuiltinOperator
# The operators that multiply float inputs by int8 weights, and the version from which each does.
TAKE_INT8 = {Operator.CONV_2D: 5, Operator.FULLY_CONNECTED: 12}
DEQUANTIZE_VERSION = 5
NO_BUFFER = 0


def with_int8_weights(converted: bytes) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(converted, 0)
    for graph in model.subgraphs:
        for index, tensor in enumerate(list(graph.tensors)):
            data = model.buffers[tensor.buffer].data
            if tensor.type == schema.TensorType.FLOAT32 and data is not None:
                weight = np.frombuffer(data, np.float32).reshape(tensor.shape)
                if is_worth_shrinking(weight):
                    _replace(model, graph, index, _rounded(model, tensor, weight))
    _empty_unused_buffers(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _rounded(model: schema.ModelT, tensor: schema.TensorT, weight: np.ndarray) -> schema.TensorT:
    integers, scales = to_int8(weight, channel_axis=0)
    rounded = copy.copy(tensor)
    rounded.type, rounded.buffer = schema.TensorType.INT8, len(model.buffers)
    rounded.quantization = schema.QuantizationParametersT()
    rounded.quantization.scale = scales.ravel()
    rounded.quantization.zeroPoint = np.zeros(scales.size, np.int64)
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = integers.ravel().view(np.uint8)
    return rounded


def _replace(
    model: schema.ModelT, graph: schema.SubGraphT, index: int, rounded: schema.TensorT
) -> None:
    readers = [own for own in graph.operators if index in own.inputs]
    codes = [model.operatorCodes[reader.opcodeIndex] for reader in readers]
    is_their_kernel = all(list(reader.inputs).index(index) == 1 for reader in readers)
    if readers and is_their_kernel and all(code.builtinCode in TAKE_INT8 for code in codes):
        graph.tensors[index] = rounded
        for reader, code in zip(readers, codes, strict=True):
            code.version = max(code.version, TAKE_INT8[code.builtinCode])
            if code.builtinCode == Operator.FULLY_CONNECTED:
                reader.builtinOptions.asymmetricQuantizeInputs = True
        return
    # Any other reader, such as an embedding's lookup, gets floats again from a new first operator.
    code, widen = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = Operator.DEQUANTIZE
    code.version = DEQUANTIZE_VERSION
    widen.opcodeIndex = len(model.operatorCodes)
    widen.inputs, widen.outputs = [len(graph.tensors)], [index]
    model.operatorCodes.append(code)
    graph.operators.insert(0, widen)
    graph.tensors.append(rounded)
    graph.tensors[index].buffer = NO_BUFFER


def _empty_unused_buffers(model: schema.ModelT) -> None:
    tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors]
    used = {owner.buffer for owner in (*tensors, *model.metadata)}
    for index, buffer in enumerate(model.buffers):
        if index not in used:
            buffer.data = None
