"""What a diagnosis says."""

from dataclasses import dataclass, field
from typing import Any, Literal

from leafwise.arrays import Floats

Status = Literal["ok", "unsure", "unfamiliar", "error"]


@dataclass(frozen=True, slots=True)
class Candidate:
    label: str
    probability: float


@dataclass(frozen=True, slots=True)
class Diagnosis:
    path: str | None
    """None for a photo given as bytes, an image or an array."""
    status: Status
    label: str | None = None
    """Only when `status` is `ok`."""
    confidence: float | None = None
    candidates: tuple[Candidate, ...] = ()
    grade: str | None = None
    message: str | None = None
    """What went wrong, or what to do next."""
    paths: tuple[str | None, ...] = ()
    """The photos behind an answer for several together."""
    heat: Floats | None = field(default=None, repr=False, compare=False)
    """(rows, columns) evidence for the best candidate, over the model's input."""

    def to_dict(self) -> dict[str, Any]:
        """The command line's JSON."""
        optional = {"grade": self.grade, "message": self.message, "paths": list(self.paths)}
        return {
            "path": self.path,
            "status": self.status,
            "label": self.label,
            "confidence": self.confidence,
            "candidates": [{"label": c.label, "probability": c.probability} for c in self.candidates],
            **{key: value for key, value in optional.items() if value},
        }
