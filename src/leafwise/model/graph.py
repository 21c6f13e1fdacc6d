"""Building a classifier's ONNX graph from a trunk and a head.

A trunk takes `pixels` (N, H, W, 3, uint8; or a cube's bands, float32) and gives `maps` (N, C, h, w) and
`features` (N, D), whose first C are the means of the maps.
"""

import math
from typing import Any, Self

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from leafwise.model.head import LEAST_UNFAMILIARITY, Calibration, Dense, Head, Linear

OPSET = 17
_HEAD = "head/"
_HALVED_FROM = 1024


class Builder:
    def __init__(self, model: onnx.ModelProto, prefix: str) -> None:
        self._model, self._graph, self._prefix = model, model.graph, prefix
        del self._graph.output[:]

    @classmethod
    def after(cls, trunk: bytes) -> Self:
        """Adds nodes to the end of a trunk, under names by which `trunk_of` can take them off again."""
        return cls(onnx.load_from_string(trunk), _HEAD)

    @classmethod
    def for_pixels(cls, input_hw: tuple[int, int], bands: int | None = None) -> Self:
        kind = TensorProto.FLOAT if bands else TensorProto.UINT8
        pixels = helper.make_tensor_value_info("pixels", kind, ["photos", *input_hw, bands or 3])
        graph, opsets = helper.make_graph([], "trunk", [pixels], []), [helper.make_opsetid("", OPSET)]
        return cls(helper.make_model_gen_version(graph, opset_imports=opsets), "trunk/")

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names of values, or constants."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = f"{self._prefix}{kind}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def linear(self, value: str, layer: Linear) -> str:
        return self.op("Gemm", value, layer.weights, layer.bias)

    def output(self, name: str, value: str, *shape: int | str) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name], self._prefix + name))
        self._graph.output.append(_declared(name, *shape))

    def finish(self) -> bytes:
        return self._model.SerializeToString()

    def constant(self, value: Any) -> str:
        """Arrays of float16 and int64 are stored as they are, and all else as float32."""
        name, array = f"{self._prefix}constant_{len(self._graph.initializer)}", np.asarray(value)
        if array is not value or array.dtype not in (np.float16, np.int64):
            array = array.astype(np.float32)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return self.op("Cast", name, to=TensorProto.FLOAT) if array.dtype == np.float16 else name


def classifier_graph(
    trunk: bytes, maps_shape: tuple[int, ...], head: Head, calibration: Calibration
) -> bytes:
    graph, familiarity, classes = Builder.after(trunk), head.familiarity, len(head.classes.layers[-1].bias)
    op, across = graph.op, np.array([1], np.int64)

    last_level = op("Slice", "features", 0 * across, maps_shape[0] * across, across)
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
    logits, heat = _logits_and_heat(graph, head.classes, maps_shape)

    graph.output("probabilities", op("Softmax", op("Mul", logits, sharpness), axis=1), classes)
    graph.output("unfamiliarity", unfamiliarity, classes)
    graph.output("heat", heat, classes, "rows", "columns")
    if head.grades:
        grades = op("Softmax", graph.linear("features", head.grades), axis=1)
        graph.output("grade_probabilities", grades, len(head.grades.bias))
    return graph.finish()


def _logits_and_heat(graph: Builder, dense: Dense, maps_shape: tuple[int, ...]) -> tuple[str, str]:
    """Heat is each place's share of a logit: a class activation map, or through hidden layers, Grad-CAM."""
    op, channels, (*hidden, last) = graph.op, maps_shape[0], dense.layers
    one = np.array([1], np.int64)
    values = op("Slice", "features", 0 * one, dense.inputs * one, one)
    passed = []
    for layer in hidden:
        weights = graph.constant(layer.weights.astype(np.float16))
        values = op("Relu", op("Gemm", values, weights, layer.bias))
        passed.append((weights, op("Unsqueeze", op("Sign", values), one)))
    logits = graph.linear(values, last)
    if hidden:
        slopes = graph.constant(last.weights.T)
        for weights, active in reversed(passed):
            slopes = op("MatMul", op("Mul", slopes, active), op("Transpose", weights))
        return logits, op("Einsum", slopes, "maps", equation="nkc,nchw->nkhw")
    if dense.inputs == channels + math.prod(maps_shape):  # Features that keep their places, as HOG's do.
        by_place = last.weights[channels:].T.reshape(-1, *maps_shape)
        return logits, op("Einsum", by_place, "maps", equation="kchw,nchw->nkhw")
    return logits, op("Conv", "maps", last.weights[:channels].T[:, :, None, None])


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
