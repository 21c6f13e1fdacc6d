"""Running a graph on ONNX Runtime."""

import time
from collections.abc import Sequence
from statistics import median

import numpy as np
import onnxruntime

from leafwise.arrays import Floats, Input
from leafwise.errors import LeafwiseError, brief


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
        (self._input,) = self._session.get_inputs()
        self._kind = np.uint8 if self._input.type == "tensor(uint8)" else np.float32

    def blank(self, size_hw: tuple[int, int]) -> Input:
        return np.zeros((*size_hw, self._input.shape[3]), self._kind)

    def __call__(self, pixels: Input) -> dict[str, Floats]:
        """Every output, by name, for one (H, W, bands) photo or cube."""
        return self.each([pixels])[0]

    def each(self, batch: Sequence[Input]) -> list[dict[str, Floats]]:
        if not batch:
            return []
        try:
            values = self._session.run(self._outputs, {"pixels": np.asarray(batch, self._kind)})
            named = [
                {name: value[n] for name, value in zip(self._outputs, values, strict=True)}
                for n in range(len(batch))
            ]
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise LeafwiseError(f"The model's network cannot run: {brief(error)}") from error
        if any(np.isnan(value).any() for value in values):
            raise LeafwiseError("The model's network gives values that are not numbers. It may be damaged.")
        return named

    def milliseconds(self, pixels: Input) -> float:
        """For one photo, on one core."""
        times = []
        for _ in range(7):
            began = time.perf_counter()
            self(pixels)
            times.append(time.perf_counter() - began)
        return 1000 * median(times)
