"""Building a classifier's ONNX graph from a trunk and a head.

A trunk takes `pixels` (N, H, W, 3, uint8) and gives `maps` (N, C, h, w) and `features` (N, D), whose
first C are the means of the maps.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from leafwise.model.head import LEAST_UNFAMILIARITY, Calibration, Head, Linear

OPSET = 17
_HEAD = "head/"
_HALVED_FROM = 1024


class Extension:
    """Adds nodes to the end of a trunk, under names by which `trunk_of` can take them off again."""

    def __init__(self, trunk: bytes) -> None:
        self._model = onnx.load_from_string(trunk)
        self._graph = self._model.graph
        del self._graph.output[:]

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names of values, or constants."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = f"{_HEAD}{kind}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def linear(self, value: str, layer: Linear) -> str:
        return self.op("Gemm", value, layer.weights, layer.bias)

    def output(self, name: str, value: str, *shape: int | str) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name], _HEAD + name))
        self._graph.output.append(_declared(name, *shape))

    def finish(self) -> bytes:
        return self._model.SerializeToString()

    def _constant(self, value: Any) -> str:
        name, array = f"{_HEAD}constant_{len(self._graph.initializer)}", np.asarray(value)
        if array.dtype not in (np.float16, np.int64):
            array = array.astype(np.float32)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return self.op("Cast", name, to=TensorProto.FLOAT) if array.dtype == np.float16 else name


def classifier_graph(trunk: bytes, channels: int, head: Head, calibration: Calibration) -> bytes:
    graph, familiarity, classes = Extension(trunk), head.familiarity, len(head.classes.bias)
    op, across = graph.op, np.array([1], np.int64)

    last_level = op("Slice", "features", 0 * across, channels * across, across)
    scaled = op("Mul", op("Sub", last_level, familiarity.centre), familiarity.scale)
    unit = op("Div", scaled, op("Max", op("ReduceL2", scaled, axes=[1]), 1e-12))
    relative = []
    for distance, limit in zip(familiarity.distances, calibration.limits, strict=True):
        usual = op("MatMul", unit, distance.directions)
        forgiven = op("ReduceSum", op("Mul", usual, usual), across)
        relative.append(op("Div", op("Sub", graph.linear(unit, distance.to_classes), forgiven), limit))
    unfamiliarity = op("Max", *relative)

    nearest = op("Max", op("ReduceMin", unfamiliarity, axes=[1]), LEAST_UNFAMILIARITY)
    sharpness = op("Mul", op("Pow", nearest, -calibration.slope), calibration.sharpness)
    logits = op("Mul", graph.linear("features", head.classes), sharpness)

    graph.output("probabilities", op("Softmax", logits, axis=1), classes)
    graph.output("unfamiliarity", unfamiliarity, classes)
    # A class activation map: the classifier applied at each place, before the places are averaged.
    on_maps = head.classes.weights[:channels].T[:, :, None, None]
    graph.output("heat", op("Conv", "maps", on_maps), classes, "rows", "columns")
    if head.grades:
        grades = op("Softmax", graph.linear("features", head.grades), axis=1)
        graph.output("grade_probabilities", grades, len(head.grades.bias))
    return graph.finish()


def trunk_of(classifier: bytes) -> bytes:
    model = onnx.load_from_string(classifier)
    for entries in (model.graph.node, model.graph.initializer):
        while entries[-1].name.startswith(_HEAD):
            entries.pop()
    del model.graph.output[:]
    model.graph.output.extend(
        [_declared("maps", "channels", "rows", "columns"), _declared("features", "width")]
    )
    return model.SerializeToString()


def has_free_size(graph: bytes) -> bool:
    """Whether the graph takes any height and width. A transformer's does not."""
    return bool(onnx.load_from_string(graph).graph.input[0].type.tensor_type.shape.dim[1].dim_param)


def halve_weights(graph: bytes) -> bytes:
    """Store large weights in half precision. Runtimes widen them once, as they load."""
    model = onnx.load_from_string(graph)
    for tensor in model.graph.initializer:
        weights = numpy_helper.to_array(tensor)
        if weights.dtype == np.float32 and weights.size >= _HALVED_FROM and np.abs(weights).max() < 6e4:
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(weights.astype(np.float16), f"{name}/half"))
            model.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))
    return model.SerializeToString()


def with_metadata(graph: bytes, metadata: dict[str, str]) -> bytes:
    model = onnx.load_from_string(graph)
    helper.set_model_props(model, metadata)
    return model.SerializeToString()


def _declared(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["photos", *shape])
