"""A torch backbone into an ONNX trunk that is shown to agree with it."""

import io
import warnings

import numpy as np
import torch

from leafwise.arrays import Pixels
from leafwise.errors import LeafwiseError
from leafwise.model.graph import OPSET, halve_weights
from leafwise.model.runtime import Graph
from leafwise.networks.backbone import Backbone, Trunk

# Half-precision weights move the features by well under a hundredth of their length.
_TOLERANCE = 0.03


def export_trunk(backbone: Backbone, photos: Pixels) -> bytes:
    """`photos` are (N, H, W, 3), to check the result on."""
    trunk, stream = Trunk(backbone).eval(), io.BytesIO()
    pixels = torch.from_numpy(photos)
    free = {0: "photos"} if backbone.fixed_size else {0: "photos", 1: "height", 2: "width"}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # The tracer's doubts are settled by the check below.
        # The tracing exporter takes a second; the default one takes longer than training a small set.
        torch.onnx.export(
            trunk,
            (pixels[:1],),
            stream,  # type: ignore[arg-type]
            input_names=["pixels"],
            output_names=["maps", "features"],
            dynamic_axes={"pixels": free},
            opset_version=OPSET,
            dynamo=False,
        )
        expected = trunk(pixels)[1].numpy()
    exported = halve_weights(stream.getvalue())
    graph = Graph(exported)
    found = np.stack([graph(photo)["features"] for photo in photos])
    if not np.linalg.norm(found - expected) <= _TOLERANCE * np.linalg.norm(expected):
        raise LeafwiseError("The exported network disagrees with the trained one. Try another backbone.")
    return exported
