"""A trunk for cubes that adds the leaf's spectrum to what a network sees."""

import numpy as np
import onnx
from onnx import TensorProto

from leafwise.images.spectra import Spectrum, colour_mixing
from leafwise.model.graph import Builder

_PREFIX = "spectrum/"
# Leaves are told from a background only if they differ from it by this share of a spectrum's length.
_LEAST_CONTRAST = 0.2
# The part of a bright value, which is usually near infrared, that shows as white.
_WHITE = 0.6


def has_spectrum(trunk: bytes) -> bool:
    return onnx.load_from_string(trunk).graph.node[-1].name.startswith(_PREFIX)


def with_spectrum(trunk: bytes, spectrum: Spectrum) -> bytes:
    """The maps gain each place's part of the leaf's mean spectrum. The features gain that mean after the
    maps' other means, and end with each band's deviation over the leaf. A trunk for photos sees a rendering.
    """
    model, bands = onnx.load_from_string(trunk), len(spectrum.wavelengths_nm)
    source = model.graph.input[0].type.tensor_type
    for_photos = source.elem_type == TensorProto.UINT8
    inner = {"maps": "inner_maps", "features": "inner_features"} | (
        {"pixels": "rendering"} if for_photos else {}
    )
    layers = list(model.graph.node)
    for names in (names for node in layers for names in (node.input, node.output)):
        names[:] = [inner.get(name, name) for name in names]
    source.elem_type, source.shape.dim[3].dim_value = TensorProto.FLOAT, bands
    del model.graph.node[:], model.graph.value_info[:]
    graph = Builder(model, _PREFIX)
    op, one = graph.op, np.array([1], np.int64)
    if for_photos:
        mixing = colour_mixing(np.array(spectrum.wavelengths_nm), not spectrum.numbered) / _WHITE
        shown = op("Mul", op("Pow", op("Clip", op("MatMul", "pixels", mixing), 0.0, 1.0), 1 / 2.2), 255.0)
        model.graph.node.append(onnx.helper.make_node("Cast", [shown], ["rendering"], to=TensorProto.UINT8))
    model.graph.node.extend(layers)

    weights, mean, deviation = _leaf_spectrum(graph)
    sides = op("Shape", "inner_maps", start=2)
    # Each place's weight, shrunk to the maps' size, shares the mean out among the places.
    coarse = op(
        "Resize",
        op("Transpose", weights, perm=[0, 3, 1, 2]),
        "",
        "",
        op("Concat", op("Shape", "pixels", end=1), one, sides, axis=0),
        mode="linear",
    )
    coarse = op("Add", coarse, 1e-9)
    parts = op(
        "Mul",
        op("Div", coarse, op("GlobalAveragePool", coarse)),
        op("Unsqueeze", mean, np.array([2, 3], np.int64)),
    )
    channels, end = op("Shape", "inner_maps", start=1, end=2), np.array([2**31], np.int64)
    own, finer = (
        op("Slice", "inner_features", *ends, one) for ends in ((0 * one, channels), (channels, end))
    )
    graph.output("maps", op("Concat", "inner_maps", parts, axis=1), "channels", "rows", "columns")
    graph.output("features", op("Concat", own, mean, finer, deviation, axis=1), "width")
    return graph.finish()


def mean_spectrum_graph(shape: tuple[int, int, int]) -> bytes:
    """Gives the leaf's `mean`, and the `weights` of the pixels in it."""
    graph = Builder.for_pixels(shape[:2], shape[2])
    weights, mean, _ = _leaf_spectrum(graph)
    graph.output("mean", mean, "bands")
    graph.output("weights", weights, "rows", "columns", 1)
    return graph.finish()


def _leaf_spectrum(graph: Builder) -> tuple[str, str, str]:
    """(each pixel's weight, the mean, the deviation). The leaf is what is unlike the background.

    That is the corner with the flattest spectrum: a narrow leaf may lie across two of the others.
    """
    op, ends, places = graph.op, np.array([0, -1], np.int64), np.array([1, 2], np.int64)
    corners = op("Gather", op("Gather", "pixels", ends, axis=1), ends, axis=2)
    uneven = op("ReduceL2", op("Sub", corners, op("ReduceMean", corners, axes=[3])), axes=[3])
    flattest = op(
        "Reshape", op("Hardmax", op("Neg", op("Flatten", uneven))), np.array([-1, 2, 2, 1], np.int64)
    )
    unlike = op(
        "ReduceL2", op("Sub", "pixels", op("ReduceSum", op("Mul", corners, flattest), places)), axes=[3]
    )

    def typical(lengths: str) -> str:
        """A mean that leans to the large ones, however few they are."""
        return op(
            "Div",
            op("ReduceSumSquare", lengths, axes=[1, 2]),
            op("Add", op("ReduceSum", lengths, places), 1e-9),
        )

    contrast, length = typical(unlike), typical(op("ReduceL2", "pixels", axes=[3]))
    has_background = op("Greater", contrast, op("Mul", length, _LEAST_CONTRAST))
    outside = op(
        "Cast", op("And", has_background, op("Less", unlike, op("Mul", contrast, 0.5))), to=TensorProto.FLOAT
    )
    # Pixels near the leaf's edge are partly background.
    widened = op("MaxPool", op("Transpose", outside, perm=[0, 3, 1, 2]), kernel_shape=[7, 7], pads=[3] * 4)
    inside = op(
        "Add",
        op("Sub", 1.0, op("Transpose", widened, perm=[0, 2, 3, 1])),
        op("Mul", op("Sub", 1.0, outside), 1e-4),
    )
    weights = op("Div", inside, op("Add", op("ReduceSum", inside, places), 1e-12))
    mean = op("ReduceSum", op("Mul", "pixels", weights), places)
    apart = op("Sub", "pixels", mean)
    variance = op("ReduceSum", op("Mul", op("Mul", apart, apart), weights), places)
    return weights, op("Flatten", mean), op("Flatten", op("Sqrt", variance))
