"""What a killed run leaves, for the same command to resume from."""

import hashlib
import io
import pickle
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import msgspec
import torch
from torch import nn

from leafwise import __version__
from leafwise.arrays import Floats, Ints
from leafwise.files import replacing
from leafwise.model.card import CurvePoint
from leafwise.training.job import Job
from leafwise.training.memo import Memo

SECONDS_BETWEEN = 10.0


class Checkpoint:
    """One that other photos, or another split, recipe or seed left is ignored."""

    def __init__(
        self, path: Path, facts: list[object], arrays: Iterable[Ints | Floats], network: nn.Module, memo: Memo
    ) -> None:
        summary = hashlib.sha256(msgspec.json.encode([__version__, *facts]))
        for array in arrays:
            summary.update(array.tobytes())
        self._path, self._job, self._memo = path, summary.hexdigest(), memo
        self._network, self._began = network, memo.clock()
        self.watch()

    @classmethod
    def of_classifier(cls, job: Job, network: nn.Module) -> Self:
        recipe, photos = job.recipe, job.photos
        facts = [
            recipe.network,
            photos.input_hw,
            photos.spectrum,
            recipe.augment,
            recipe.gradient_stages,
            job.seed,
            job.start.digest,
        ]
        arrays = photos.survey.digests, photos.labels, photos.grades, photos.weights, job.split.train
        return cls(job.resumes.training, facts, arrays, network, photos.memo)

    def watch(self) -> None:
        """Take the network's live tensors, under the names that they have before stand-ins change them."""
        self._weights = self._network.state_dict()
        self._due = time.monotonic() + SECONDS_BETWEEN

    def load(self) -> dict[str, Any] | None:
        try:
            state = torch.load(self._path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            return None
        if state.get("job") != self._job:
            return None
        self._memo.seconds_saved += state["seconds"]
        return state

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, curve: list[CurvePoint], **state: Any) -> None:
        state |= {"curve": [list(point) for point in curve], "seconds": self._memo.clock() - self._began}
        # Through memory, because torch reports a full disk as an internal error.
        packed = io.BytesIO()
        torch.save({"job": self._job, "network": self._weights, **state}, packed)
        with replacing(self._path) as stream:
            stream.write(packed.getbuffer())
        self._due = time.monotonic() + SECONDS_BETWEEN
