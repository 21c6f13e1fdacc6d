"""What a diagnosis or a measurement says."""

from dataclasses import dataclass, field
from typing import Any, Literal

from leafwise.arrays import Floats
from leafwise.severity.layout import Box

Status = Literal["ok", "unsure", "unfamiliar", "error"]


@dataclass(frozen=True, slots=True)
class Candidate:
    label: str
    probability: float


@dataclass(frozen=True, slots=True)
class Lesion:
    box: Box
    """xyxy, in pixels of the upright photo."""
    label: str
    score: float
    area_px: float
    diameter_px: float
    """Of a circle of the same area."""
    area_mm2: float | None = None
    diameter_mm: float | None = None

    def to_dict(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.__slots__} | {"box": list(self.box)}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True, slots=True)
class Measurement:
    """Of one leaf; or, with no `leaf`, of a photo that gave none."""

    path: str | None
    status: Status
    leaf: int | None = None
    """From 1: rows from the top, each from the left."""
    box: Box | None = None
    severity_percent: float | None = None
    grade: str | None = None
    scale: str | None = None
    leaf_area_px: float | None = None
    leaf_area_mm2: float | None = None
    lesions: tuple[Lesion, ...] = ()
    """The largest first."""
    from_boxes: bool = False
    """Whether the model learnt its lesions from boxes, which makes the percent rough."""
    message: str | None = None

    @property
    def lesion_count(self) -> int | None:
        return len(self.lesions) if self.status == "ok" else None

    def to_dict(self) -> dict[str, Any]:
        """The command line's JSON."""
        optional = ("scale", "leaf_area_px", "leaf_area_mm2", "from_boxes", "message")
        return {
            "path": self.path,
            "status": self.status,
            "leaf": self.leaf,
            "box": list(self.box) if self.box else None,
            **{name: getattr(self, name) for name in ("severity_percent", "grade", "lesion_count")},
            **{name: value for name in optional if (value := getattr(self, name))},
            "lesions": [lesion.to_dict() for lesion in self.lesions],
        }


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
    severity_percent: float | None = None
    """Of all the photo's leaves together, where the model measures."""
    lesions: tuple[Lesion, ...] = ()
    from_boxes: bool = False

    def to_dict(self) -> dict[str, Any]:
        """The command line's JSON."""
        optional = {"grade": self.grade, "message": self.message, "paths": list(self.paths)}
        severity = {"severity_percent": self.severity_percent, "lesions": [n.to_dict() for n in self.lesions]}
        return {
            "path": self.path,
            "status": self.status,
            "label": self.label,
            "confidence": self.confidence,
            "candidates": [{"label": c.label, "probability": c.probability} for c in self.candidates],
            **{key: value for key, value in (optional | {"from_boxes": self.from_boxes}).items() if value},
            **({} if self.severity_percent is None else severity),
        }
