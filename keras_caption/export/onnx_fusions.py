"""Single ONNX operators for the layer norms and GELUs that tf2onnx leaves as chains of steps.

Each step is a pass over memory, which counts once the products between them are in integers.
"""

from collections.abc import Iterator

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from keras_caption.backbones.transformer import GELU_CUBIC, GELU_LINEAR

# The first with Gelu.
OPSET = 20
# A pattern is a name for any tensor, a constant, or an operator with the patterns of its inputs.
Pattern = str | float | tuple
CENTRED = ("Sub", "x", ("ReduceMean", "x", -1.0))
VARIANCE = ("ReduceMean", ("Mul", CENTRED, CENTRED), -1.0)
NORM = ("Mul", CENTRED, ("Reciprocal", ("Sqrt", ("Add", VARIANCE, "epsilon"))))
SLOPE = ("Add", GELU_LINEAR, ("Mul", GELU_CUBIC, ("Mul", "x", "x")))
GELU = ("Mul", "x", ("Sigmoid", ("Mul", "x", SLOPE)))


def fuse(graph: GraphProto) -> None:
    """Fuse each GELU of the tanh form, and each layer norm that feeds a product with a weight."""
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
    """Also those that a loop's body takes from outside."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _inputs(inner)
