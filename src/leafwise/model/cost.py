"""What a network costs to run, counted on its graph."""

import math
from typing import NamedTuple

import onnx

from leafwise.model.head import Dense
from leafwise.model.runtime import Graph

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


class Cost(NamedTuple):
    gmac: float
    """Billions of multiply-adds for one photo, in convolutions and matrix products."""
    depth: int
    """Those on the longest path."""


def network_cost(trunk: bytes, classes: Dense, input_hw: tuple[int, int]) -> Cost:
    model = onnx.load_from_string(trunk)
    products = [node for node in model.graph.node if node.op_type in _PRODUCTS]
    # One real run gives the shapes that inference on paper loses in a transformer's reshaping.
    shapes_of = {name for node in products for name in (*node.input[:2], node.output[0])}
    depths: dict[str, int] = {}
    for node in model.graph.node:
        deepest = max((depths.get(name, 0) for name in node.input), default=0)
        depths |= dict.fromkeys(node.output, deepest + (node.op_type in _PRODUCTS))
    del model.graph.output[:]
    for name in sorted(shapes_of):
        model.graph.node.append(onnx.helper.make_node("Shape", [name], [f"{name}/sides"]))
        model.graph.node.append(
            onnx.helper.make_node("Flatten", [f"{name}/sides"], [f"{name}/shape"], axis=0)
        )
        model.graph.output.add().name = f"{name}/shape"
    graph = Graph(model.SerializeToString())
    shapes = graph(graph.blank(input_hw))

    def multiply_adds(node: onnx.NodeProto) -> int:
        left, right, result = (shapes[f"{name}/shape"].tolist() for name in (*node.input[:2], node.output[0]))
        if node.op_type == "ConvTranspose":
            return math.prod(left) * math.prod(right[1:])
        return math.prod(result) * (math.prod(right[1:]) if node.op_type == "Conv" else left[-1])

    total = sum(map(multiply_adds, products)) + sum(layer.weights.size for layer in classes.layers)
    return Cost(total / 1e9, depths["maps"] + len(classes.layers))
