"""A torch network into an ONNX graph that is shown to agree with it."""

import io
import warnings

import numpy as np
import torch
from torch import nn

from leafwise.arrays import Pixels
from leafwise.errors import LeafwiseError
from leafwise.model.graph import OPSET, halve_weights
from leafwise.model.runtime import Graph
from leafwise.networks.backbone import Backbone, Trunk
from leafwise.networks.detector import Candidates, Detector
from leafwise.networks.pyramid import Chances, Pyramid

# Half-precision weights move the features by well under a hundredth of their length.
_TOLERANCE = 0.03


def export_trunk(backbone: Backbone, photos: Pixels) -> bytes:
    """`photos` are (N, H, W, 3), to check the result on."""
    return _exported(Trunk(backbone), photos, ["maps", "features"], not backbone.fixed_size)


def export_segmenter(pyramid: Pyramid, patches: Pixels) -> bytes:
    return _exported(Chances(pyramid), patches, ["leaf", "lesion"], True)


def export_detector(detector: Detector, patches: Pixels) -> bytes:
    return _exported(Candidates(detector), patches, ["boxes", "scores"], True)


def _exported(network: nn.Module, photos: Pixels, outputs: list[str], free_size: bool) -> bytes:
    network, stream, pixels = network.eval(), io.BytesIO(), torch.from_numpy(photos)
    pixels = pixels.float() if pixels.is_floating_point() else pixels
    free = {0: "photos", 1: "height", 2: "width"} if free_size else {0: "photos"}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # The tracer's doubts are settled by the check below.
        # The tracing exporter takes a second; the default one takes longer than training a small set.
        torch.onnx.export(
            network,
            (pixels[:1],),
            stream,  # type: ignore[arg-type]
            input_names=["pixels"],
            output_names=outputs,
            dynamic_axes={"pixels": free},
            opset_version=OPSET,
            dynamo=False,
        )
        expected = network(pixels)[-1].numpy()
    exported = halve_weights(stream.getvalue())
    graph = Graph(exported)
    found = np.stack([graph(photo)[outputs[-1]] for photo in photos])
    if not np.linalg.norm(found - expected) <= _TOLERANCE * np.linalg.norm(expected):
        raise LeafwiseError("The exported network disagrees with the trained one. Try another backbone.")
    return exported
