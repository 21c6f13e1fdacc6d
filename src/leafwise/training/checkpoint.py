"""What a killed run leaves, for the same command to resume from."""

import hashlib
import io
import pickle
import time
from typing import Any

import msgspec
import torch
from torch import nn

from leafwise import __version__
from leafwise.files import replacing
from leafwise.model.card import CurvePoint
from leafwise.training.job import Job

SECONDS_BETWEEN = 10.0


class Checkpoint:
    """One that other photos, or another split, recipe or seed left is ignored."""

    def __init__(self, job: Job, network: nn.Module) -> None:
        recipe, photos = job.recipe, job.photos
        facts = __version__, recipe.network, photos.input_hw, recipe.augment, recipe.gradient_stages, job.seed
        summary = hashlib.sha256(msgspec.json.encode([*facts, job.start.digest]))
        for array in (photos.survey.digests, photos.labels, photos.weights, job.split.train):
            summary.update(array.tobytes())
        self._path, self._job, self._memo = job.resumes.training, summary.hexdigest(), photos.memo
        self._network, self._began = network, photos.memo.clock()
        self.watch()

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
