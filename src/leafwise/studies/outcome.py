"""What a finished run leaves. It is kept on disk, so that a killed study resumes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from leafwise.arrays import Flags
from leafwise.files import replacing
from leafwise.metrics.scores import Predictions
from leafwise.model.card import CurvePoint, HardRound

Kept = TypeVar("Kept", bound=msgspec.Struct)


class Tested(msgspec.Struct, frozen=True):
    """One entry for each photo."""

    samples: list[int]
    predicted: list[int]
    seen_before: list[bool]
    losses: list[float] = []
    grades: list[int] = []
    outputs: list[dict[str, list[float]]] = []
    """Where there are grades: the graph's, for another source of the grade to work on."""

    @classmethod
    def of(cls, made: Predictions, seen_before: Flags, losses: Iterable[float] = ()) -> Self:
        outputs = [{name: values.tolist() for name, values in own.items()} for own in made.outputs if own]
        columns = made.samples, made.predicted, seen_before[made.samples]
        samples, predicted, seen = (column.tolist() for column in columns)
        return cls(samples, predicted, seen, list(map(float, losses)), made.predicted_grade.tolist(), outputs)


class Outcome(msgspec.Struct, frozen=True):
    fold: Tested
    test: Tested
    """On the user's own test part, if there is one."""
    seconds: float
    parameters: int
    gmac: float
    depth: int
    megabytes: float
    milliseconds: float
    curve: list[CurvePoint]
    hard_rounds: tuple[HardRound, ...]


class Failure(msgspec.Struct, frozen=True):
    """Not kept: the same command tries it again."""

    message: str


def outcome_path(folder: Path, key: str) -> Path:
    return folder / f"{key}.json"


def kept_outcome(folder: Path, key: str, kind: type[Kept]) -> Kept | None:
    try:
        return msgspec.json.decode(outcome_path(folder, key).read_bytes(), type=kind)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def keep_outcome(folder: Path, key: str, outcome: msgspec.Struct) -> None:
    with replacing(outcome_path(folder, key)) as stream:
        stream.write(msgspec.json.encode(outcome))
