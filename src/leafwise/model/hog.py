"""Histograms of oriented gradients (Dalal and Triggs 2005) as a trunk, so that they need no code to run."""

import numpy as np
from onnx import TensorProto

from leafwise.model.graph import Builder

_BINS, _CELL = 9, 16
_CLIP = 0.2
_GREY = np.array([0.299, 0.587, 0.114]) / 255


def hog_trunk(input_hw: tuple[int, int]) -> bytes:
    """Maps are blocks of 2x2 cells, normalised by L2-Hys. Features are their means, and then all of them."""
    graph = Builder.for_pixels(input_hw)
    op, channels = graph.op, np.array([1], np.int64)

    def unit(blocks: str) -> str:
        return op("Div", blocks, op("Sqrt", op("Add", op("ReduceSumSquare", blocks, axes=[1]), 1e-10)))

    colours = op("Transpose", op("Cast", "pixels", to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    grey = op("Conv", colours, _GREY.reshape(1, 3, 1, 1))
    padded = op("Pad", grey, np.array([0, 0, 1, 1] * 2, np.int64), mode="reflect")
    across = np.outer([0, 1, 0], [-1.0, 0, 1])
    slopes = op("Conv", padded, np.stack([across, across.T])[:, None])
    # A gradient belongs to the direction along which it is steepest. The nudge settles a level one's tie.
    angles = (np.arange(_BINS) + 0.5) * np.pi / _BINS - 1e-4
    along = op("Abs", op("Conv", slopes, np.column_stack([np.cos(angles), np.sin(angles)])[..., None, None]))
    chosen = op("Hardmax", along, axis=1)
    votes = op("Mul", chosen, op("ReduceL2", slopes, axes=[1]))
    cells = op("AveragePool", votes, kernel_shape=[_CELL] * 2, strides=[_CELL] * 2)
    blocks = op("Conv", cells, np.eye(4 * _BINS).reshape(4 * _BINS, 2, 2, _BINS).transpose(0, 3, 1, 2))
    maps = unit(op("Min", unit(blocks), _CLIP))

    means = op("Squeeze", op("GlobalAveragePool", maps), np.concatenate([channels + 1, channels + 2]))
    graph.output("maps", maps, "channels", "rows", "columns")
    graph.output("features", op("Concat", means, op("Flatten", maps), axis=1), "width")
    return graph.finish()
