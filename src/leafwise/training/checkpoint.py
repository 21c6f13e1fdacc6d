"""What a killed run leaves, for the same command to resume from."""

import io
import pickle
import time
from pathlib import Path
from typing import Any

import torch

from leafwise.files import replacing

SECONDS_BETWEEN = 10.0


class Checkpoint:
    """`job` sums up the photos, split, recipe and seed; another job's checkpoint is ignored."""

    def __init__(self, path: Path, job: str) -> None:
        self._path, self._job = path, job
        self._due = time.monotonic() + SECONDS_BETWEEN

    def load(self) -> dict[str, Any] | None:
        try:
            state = torch.load(self._path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            return None
        return state if state.get("job") == self._job else None

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, **state: Any) -> None:
        # Through memory, because torch reports a full disk as an internal error.
        packed = io.BytesIO()
        torch.save({"job": self._job, **state}, packed)
        with replacing(self._path) as stream:
            stream.write(packed.getbuffer())
        self._due = time.monotonic() + SECONDS_BETWEEN
