"""8-bit ONNX: integer products in the backbone, and 8-bit storage for the other large weights.

ONNX Runtime's own quantizer has one scale for a whole batch, so a caption would depend on its
neighbors. Here each token has its own, which also keeps a few huge tokens from drowning the rest.
"""

import itertools
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from keras_caption.backbones.transformer import GELU_CUBIC, GELU_LINEAR

# Small kernels save few bytes, and those of ResNet's first stage cause most of the rounding error.
MIN_QUANTIZED_SIZE = 2**16
# The patch embedding and the first block, whose errors the later blocks magnify.
FLOAT_PRODUCTS = 5
# The first with Gelu.
OPSET = 20
# A pattern is a name for any tensor, a constant, or an operator with the patterns of its inputs.
Pattern = str | float | tuple
CENTERED = ("Sub", "x", ("ReduceMean", "x", -1.0))
VARIANCE = ("ReduceMean", ("Mul", CENTERED, CENTERED), -1.0)
NORM = ("Mul", CENTERED, ("Reciprocal", ("Sqrt", ("Add", VARIANCE, "epsilon"))))
SLOPE = ("Add", GELU_LINEAR, ("Mul", GELU_CUBIC, ("Mul", "x", "x")))
GELU = ("Mul", "x", ("Sigmoid", ("Mul", "x", SLOPE)))


def quantize(model: ModelProto, backbone_scope: str) -> None:
    """Change a float32 export in place. The names of its backbone's nodes start alike."""
    graph = model.graph
    fuse(graph)
    next(each for each in model.opset_import if not each.domain).version = OPSET
    model.ir_version = max(
        model.ir_version, helper.find_min_ir_version_for(model.opset_import, True)
    )
    large = {weight.name: weight for weight in graph.initializer if _is_large(weight)}
    backbone = (node for node in graph.node if node.name.startswith(backbone_scope))
    products = [node for node in backbone if node.op_type == "MatMul" and node.input[1] in large]
    kept = {node.input[1] for node in products[:FLOAT_PRODUCTS]}
    for product in products[FLOAT_PRODUCTS:]:
        multiply_in_integers(graph, product, large[product.input[1]])
    _remove_unused(graph)  # ONNX Runtime would warn of each bias that was folded.
    store_weights_as_int8(graph, kept)


def multiply_in_integers(graph: GraphProto, product: NodeProto, weight: TensorProto) -> None:
    """Replace `product`, of tokens (R, K) and `weight` (K, N), and the bias that follows it."""
    nodes: list[NodeProto] = []
    names = (f"{product.output[0]}/int8/{number}" for number in itertools.count())

    def constant(values: object, dtype: str = "float32") -> str:
        graph.initializer.append(numpy_helper.from_array(np.array(values, dtype), next(names)))
        return str(graph.initializer[-1].name)

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [next(names)], **attributes))
        return str(nodes[-1].output[0])

    x, matrix = product.input[0], numpy_helper.to_array(weight)
    small = {each.name: each for each in graph.initializer if len(each.dims) == 1}
    norm = next((node for node in graph.node if x in node.output), NodeProto())
    if norm.op_type == "LayerNormalization":
        # A norm's largest channels meet the smallest weights. Share the range between the two.
        sizes = np.linalg.norm(matrix, axis=1)
        shares = np.sqrt(np.clip(sizes / (np.median(sizes) + 1e-20), 1e-2, 1e2))
        small[norm.input[1]].CopyFrom(numpy_helper.from_array(shares, norm.input[1]))
        matrix = matrix / shares[:, None]
    integers, column_scales = round_matrix(matrix)
    weight.CopyFrom(numpy_helper.from_array(integers, weight.name))

    # Each token is scale * (bytes - zero), so that 0 stays exact.
    last, nothing = constant([1], "int64"), constant(0)
    below = add("Neg", add("Min", add("ReduceMin", x, last), nothing))  # (R, 1)
    above = add("Max", add("ReduceMax", x, last), constant(1e-20))
    scale = add("Div", add("Add", below, above), constant(255))
    zero = add("Round", add("Div", below, scale))
    zero_bytes = add("Cast", add("Squeeze", zero, last), to=TensorProto.UINT8)
    rounded = add("QuantizeLinear", x, add("Squeeze", scale, last), zero_bytes, axis=0)
    # ONNX Runtime makes one operator of these four.
    sums = add("Cast", add("MatMulInteger", rounded, weight.name), to=TensorProto.FLOAT)
    scaled = add("Mul", sums, add("Mul", scale, constant(column_scales)))  # (R, N)

    # It takes no zero for each row, so their share is taken off afterwards, as is the bias.
    replaced, bias = [product], np.zeros(len(column_scales))
    user, *others = [node for node in graph.node if product.output[0] in node.input] or [product]
    if not others and user.op_type in ("Add", "Sub") and user.input[1] in small:
        sign = 1 if user.op_type == "Add" else -1
        replaced, bias = [product, user], sign * numpy_helper.to_array(small[user.input[1]])
    with_ones = add("Pad", add("Mul", scale, zero), constant([0, 0, 0, 1], "int64"), constant(1))
    add("Gemm", with_ones, constant([-integers.sum(0) * column_scales, bias]), scaled)
    nodes[-1].output[0] = replaced[-1].output[0]

    place = list(graph.node).index(product)
    for node in replaced:
        graph.node.remove(node)
    for node in reversed(nodes):
        graph.node.insert(place, node)


def round_matrix(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the int8 matrix (K, N) and the scales (N,) whose product is nearest `matrix`.

    An x86 CPU without VNNI adds the products of rows 2i and 2i + 1 in 16 bits, which saturate
    unless the two weights come to at most 128. Bounding that sum is finer than 7-bit weights.
    """
    pairs = np.add.reduceat(matrix, np.arange(0, len(matrix), 2))
    scales = _scales(np.maximum(np.abs(matrix).max(0), np.abs(pairs).max(0)))
    return np.round(matrix / scales).astype(np.int8), scales


def store_weights_as_int8(graph: GraphProto, kept: Container[str]) -> None:
    """Replace each large float matrix or kernel but the `kept` by `Cast(integers) * scales`.

    A runtime multiplies those out as it loads, so their arithmetic stays in float32.
    """
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                store_weights_as_int8(attribute.g, kept)
    for weight in [each for each in graph.initializer if _is_large(each) and each.name not in kept]:
        values, name = numpy_helper.to_array(weight), weight.name
        # The output channels are a convolution's first axis, and a matrix's last.
        other_axes = (1, 2, 3) if values.ndim == 4 else tuple(range(values.ndim - 1))
        scales = _scales(np.abs(values).max(other_axes, keepdims=True))
        integers = np.round(values / scales).astype(np.int8)
        weight.CopyFrom(numpy_helper.from_array(integers, f"{name}/int8"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}/scales"))
        widen = helper.make_node("Cast", [weight.name], [f"{name}/float"], to=TensorProto.FLOAT)
        graph.node.insert(0, widen)
        graph.node.insert(1, helper.make_node("Mul", [*widen.output, f"{name}/scales"], [name]))


def _scales(largest: np.ndarray) -> np.ndarray:
    return np.where(largest > 1e-20, largest / 127, 1).astype(np.float32)


def _is_large(weight: TensorProto) -> bool:
    is_matrix = weight.data_type == TensorProto.FLOAT and len(weight.dims) >= 2
    return is_matrix and bool(np.prod(weight.dims) >= MIN_QUANTIZED_SIZE)


def fuse(graph: GraphProto) -> None:
    """Fuse each GELU of the tanh form, and each layer norm that feeds a product with a weight.

    tf2onnx leaves them as chains of steps. Each is a pass over memory, which counts once the
    products between them are in integers.
    """
    makers = {name: node for node in graph.node for name in node.output}
    weights = {weight.name: weight for weight in graph.initializer}

    def is_number(name: str) -> bool:
        return name in weights and np.prod(weights[name].dims) == 1

    def matches(name: str, pattern: Pattern, found: dict[str, str]) -> bool:
        if isinstance(pattern, str):
            return found.setdefault(pattern, name) == name
        if isinstance(pattern, float):
            return is_number(name) and np.allclose(
                numpy_helper.to_array(weights[name]), pattern, atol=0
            )
        node, (operator, *inputs) = makers.get(name, NodeProto()), pattern
        return (node.op_type, len(node.input)) == (operator, len(inputs)) and all(
            matches(*pair, found) for pair in zip(node.input, inputs, strict=True)
        )

    for node in graph.node:
        found: dict[str, str] = {}
        if matches(node.output[0], GELU, found):
            node.CopyFrom(helper.make_node("Gelu", [found["x"]], node.output, approximate="tanh"))
        elif node.op_type == "MatMul" and node.input[1] in weights:
            normed, width = node.input[0], weights[node.input[1]].dims[-2]
            if matches(normed, NORM, found := {}) and is_number(found["epsilon"]):
                inputs = [found["x"], f"{normed}/scale"]
                graph.initializer.append(numpy_helper.from_array(np.ones(width, "f"), inputs[1]))
                epsilon = numpy_helper.to_array(weights[found["epsilon"]]).item()
                norm = helper.make_node("LayerNormalization", inputs, [normed], epsilon=epsilon)
                makers[normed].CopyFrom(norm)
    _remove_unused(graph)


def _remove_unused(graph: GraphProto) -> None:
    used = {output.name for output in graph.output}
    for index, node in reversed(list(enumerate(graph.node))):
        if used.isdisjoint(node.output):
            del graph.node[index]
        else:
            used.update(_inputs(node))
    for index, weight in reversed(list(enumerate(graph.initializer))):
        if weight.name not in used:
            del graph.initializer[index]


def _inputs(node: NodeProto) -> Iterator[str]:
    """Yield a node's inputs, including those that a loop's body takes from outside."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _inputs(inner)
