"""What a recipe's gradient stages leave."""

from dataclasses import dataclass, field

from leafwise.model.card import CurvePoint
from leafwise.model.head import Dense


@dataclass(frozen=True)
class Rounds:
    """A classifier as first trained, and then after each round on hard photos."""

    classes: list[Dense]
    hard_photos: list[int]


@dataclass(frozen=True)
class Trained:
    trunk: bytes
    weights: bytes
    parameters: int
    """The backbone's."""
    rounds: Rounds | None = None
    curve: list[CurvePoint] = field(default_factory=list)
