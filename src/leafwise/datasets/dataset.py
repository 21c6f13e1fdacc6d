"""Labelled photos, whatever format they came in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from leafwise.arrays import Ints
from leafwise.errors import LeafwiseError, listing
from leafwise.metrics.scores import NO_GRADE
from leafwise.names import name_key, natural_key
from leafwise.severity.scales import in_order

Part = Literal["train", "val", "test"]

_PARTS: dict[str, Part] = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "验证", "验证集"), "val"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}


def part_named(name: str) -> Part | None:
    return _PARTS.get(name_key(name))


def part_in(photo: Path, root: Path) -> Part | None:
    """The part that a photo's folders put it in."""
    return next(filter(None, map(part_named, photo.relative_to(root).parts[:-1])), None)


@dataclass(frozen=True, slots=True)
class Sample:
    path: Path
    label: str
    part: Part | None = None
    """Where the user's own split puts it."""
    grade: str | None = None
    group: str | None = None
    """The user's plant, plot or day: photos that share it stay on one side of a split."""
    aliases: tuple[str, ...] = ()
    """Other names for the class, which a filter may use."""
    weight: float = 1.0
    """How often training shows it, against the others."""


@dataclass(frozen=True)
class Dataset:
    source: str
    samples: list[Sample]
    empty_classes: list[str] = field(default_factory=list)
    rows_without_photo: list[str] = field(default_factory=list)
    unlabelled_photos: int = 0

    @property
    def classes(self) -> list[str]:
        return sorted({sample.label for sample in self.samples}, key=natural_key)

    @property
    def class_counts(self) -> dict[str, int]:
        counts = Counter(sample.label for sample in self.samples)
        return {label: counts[label] for label in self.classes}

    def label_numbers(self) -> Ints:
        """Each sample's place in `classes`."""
        numbers = {label: number for number, label in enumerate(self.classes)}
        return np.array([numbers[sample.label] for sample in self.samples], np.int64)

    @property
    def grades(self) -> list[str]:
        """From least to worst."""
        names = {sample.grade for sample in self.samples if sample.grade}
        if (ordered := in_order(names)) is None:
            raise LeafwiseError(
                f"Cannot tell the order of the grades {listing(sorted(names))}. Number them from least to "
                "worst, as in `1 slight`."
            )
        return ordered

    def grade_numbers(self, grades: Sequence[str]) -> Ints:
        """Each sample's place in `grades`; one past the end for a grade that is not among them."""
        numbers = {name_key(grade): number for number, grade in enumerate(grades)}
        return np.array(
            [
                numbers.get(name_key(s.grade), len(grades)) if s.grade and grades else NO_GRADE
                for s in self.samples
            ]
        )

    def part_to_test(self) -> tuple[Part | None, list[bool]]:
        """The test part, or else the val part, or else all; and which samples are in it."""
        parts: tuple[Part, ...] = "test", "val"
        part = next((part for part in parts if any(sample.part == part for sample in self.samples)), None)
        return part, [part in (None, sample.part) for sample in self.samples]

    def require_trainable(self) -> None:
        if self.empty_classes:
            raise LeafwiseError(
                f"No photos for: {listing(self.empty_classes)}. "
                "Add some, remove the folder, or name the other classes with --classes."
            )
        if len(self.classes) < 2:
            raise LeafwiseError(
                f"{self.source} has only one class ({listing(self.classes)}). "
                "Training needs at least two, such as a disease and healthy leaves."
            )
        counts = Counter(sample.label for sample in self.samples if sample.part in (None, "train"))
        if scarce := [label for label in self.classes if counts[label] < 2]:
            raise LeafwiseError(
                f"Fewer than two usable training photos for: {listing(scarce)}. "
                "Add more (twenty or so is a start), or name the other classes with --classes."
            )
