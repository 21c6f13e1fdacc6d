"""What a recipe starts from, and what its gradient stages leave."""

from dataclasses import dataclass, field

from leafwise.model.card import CurvePoint
from leafwise.model.head import Linear


@dataclass(frozen=True)
class Trained:
    trunk: bytes
    weights: bytes
    parameters: int
    classes: Linear | None = None
    """On the means of the trunk's maps."""
    curve: list[CurvePoint] = field(default_factory=list)
