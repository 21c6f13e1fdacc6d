"""Running a graph on ONNX Runtime."""

import time
from statistics import median

import onnxruntime

from leafwise.arrays import Floats, Pixels


class Graph:
    """Runs on the calling thread: a photo on each core beats one photo spread over all of them."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Failures are raised; logging them too would only add noise.
        self._session = onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, pixels: Pixels) -> dict[str, Floats]:
        """Every output, by name, for one (H, W, 3) photo."""
        values = self._session.run(self._outputs, {"pixels": pixels[None]})
        return {name: value[0] for name, value in zip(self._outputs, values, strict=True)}

    def milliseconds(self, pixels: Pixels) -> float:
        """For one photo, on one core."""
        times = []
        for _ in range(7):
            began = time.perf_counter()
            self(pixels)
            times.append(time.perf_counter() - began)
        return 1000 * median(times)
