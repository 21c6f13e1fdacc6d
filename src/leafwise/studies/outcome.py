"""What a finished run leaves. It is kept on disk, so that a killed study resumes."""

from pathlib import Path

import msgspec

from leafwise.files import replacing
from leafwise.model.card import CurvePoint, HardRound


class Tested(msgspec.Struct, frozen=True):
    """One entry for each photo."""

    samples: list[int]
    predicted: list[int]
    seen_before: list[bool]
    losses: list[float] = []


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


def kept_outcome(folder: Path, key: str) -> Outcome | None:
    try:
        return msgspec.json.decode((folder / f"{key}.json").read_bytes(), type=Outcome)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def keep_outcome(folder: Path, key: str, outcome: Outcome) -> None:
    with replacing(folder / f"{key}.json") as stream:
        stream.write(msgspec.json.encode(outcome))
