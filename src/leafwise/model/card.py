"""The card: what a model knows, how it was made, and how well it does."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from leafwise.images.decode import FULL_SIZE
from leafwise.images.framing import Framing
from leafwise.images.spectra import Spectrum
from leafwise.metrics.agreement import MeasuringScores
from leafwise.metrics.scores import Scores, Source

FORMAT = 1
Side = Annotated[int, msgspec.Meta(ge=32, le=2048)]
LeafSide = Annotated[int, msgspec.Meta(ge=16, le=2048)]


class ClassInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    label: str
    crop: str | None = None
    english: str | None = None
    chinese: str | None = None
    pathogen: str | None = None
    grades: tuple[str, ...] = ()
    """The grades that this class had in training."""

    def common_name(self, lang: str) -> str:
        return (self.chinese if lang == "zh" else self.english) or self.label


class Credit(msgspec.Struct, frozen=True):
    name: str
    source: str
    licence: str


class TrainingData(msgspec.Struct, frozen=True):
    name: str
    photos: dict[str, int]
    """By class."""
    trained_on: int
    leaves: int
    """Groups of photos that show one leaf."""
    background_accuracy: float | None
    chance: float | None
    unreadable: int


class CurvePoint(NamedTuple):
    at: float
    """Epochs so far; for a head alone, photos learnt from."""
    train_accuracy: float
    val_accuracy: float
    train_loss: float
    val_loss: float


class HardRound(msgspec.Struct, frozen=True):
    photos: int
    """Training photos that were hard. With none, the round changed nothing."""
    kept: bool


class Viewing(msgspec.Struct, frozen=True):
    """How a segmenter looks at a photo."""

    leaf_sides: tuple[LeafSide, LeafSide]
    """Each leaf is scaled until the square root of its area lies between these."""
    most_clutter: float | None = None
    """A photo that is past this or any limit below is not measured."""
    most_on_border: float = 1
    """The share of the photo's border that is leaf."""
    least_green: float = 0
    """The share of the leaves that is green or yellow."""
    least_sureness: float = 0
    """Of the surest leaf, that it is one."""


class Detecting(msgspec.Struct, frozen=True):
    """How a detector looks at a photo."""

    labels: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    size: Annotated[int, msgspec.Meta(ge=64, le=2048)]
    leaves: Literal["outlines", "boxes", "photo"]
    """What a percent is of: the segmenter's leaves, the detector's own boxes, or the whole photo."""
    least_score: Annotated[float, msgspec.Meta(gt=0, le=1)]
    fills: tuple[Annotated[float, msgspec.Meta(gt=0, le=10)], ...]
    """For each label: the share of its boxes' area that is diseased."""
    corrected: bool = False
    """Whether `fills` were fitted to masks. If not, they are those of ellipses."""

    def __post_init__(self) -> None:
        if len(self.fills) != len(self.labels):
            raise ValueError("the detector's fills do not fit its labels")


class Measuring(msgspec.Struct, frozen=True, kw_only=True):
    viewing: Viewing | None
    """The segmenter's. Beside a detector, a segmenter only outlines the leaves."""
    detecting: Detecting | None = None
    in_diagnosis: bool = True
    """Whether `diagnose` measures too."""
    backbone: str
    parameters: int
    started_from: str
    data: str
    trained_on: int
    unreadable: int = 0
    legend: str
    scores: MeasuringScores
    other_scores: dict[str, MeasuringScores] = {}
    curve: tuple[CurvePoint, ...] = ()
    """Its accuracies are the IoU of lesions, or of boxes, in patches."""
    recipe: dict[str, Any]
    seed: int
    credits: tuple[Credit, ...] = ()

    def __post_init__(self) -> None:
        if (self.viewing is not None) != (self.detecting is None or self.detecting.leaves == "outlines"):
            raise ValueError("its segmenter does not fit its detector")

    @property
    def at_least(self) -> int:
        """How large a photo must be decoded. Where leaves are outlined, a small one may need every pixel."""
        return self.detecting.size if self.detecting and not self.viewing else FULL_SIZE

    @property
    def from_boxes(self) -> bool:
        return self.detecting is not None or self.scores.from_boxes


class Fusion(msgspec.Struct, frozen=True):
    alpha: Annotated[float, msgspec.Meta(ge=0, le=1)]
    softness: Annotated[float, msgspec.Meta(gt=0)]
    thresholds: tuple[tuple[float, ...], ...]
    """λ: for each class, the share of the leaf in boxes at which each grade but the last ends."""


class Grading(msgspec.Struct, frozen=True):
    source: Source
    accuracy: dict[Source, float]
    """Of each source, in disease and grade both, on the validation photos that chose between them."""
    edges: tuple[tuple[float, ...], ...]
    """For each class: the percent up to which each grade but the last reaches."""
    fusion: Fusion | None = None


class MeasuringCard(msgspec.Struct, frozen=True, kw_only=True):
    """Of a model that only measures."""

    format: int = FORMAT
    made_by: str
    measuring: Measuring


class Card(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    made_by: str
    classes: Annotated[tuple[ClassInfo, ...], msgspec.Meta(min_length=2)]
    grades: tuple[str, ...] = ()
    bands: tuple[str, ...] = ("red", "green", "blue")
    spectrum: Spectrum | None = None
    """Where the model reads cubes."""
    input_hw: tuple[Side, Side]
    trim: bool = False
    """Whether uniform borders are cut off a photo first."""
    min_confidence: Annotated[float, msgspec.Meta(ge=0, le=1)]
    glance: float | None = None
    """The confidence at which a look at half size is enough; None where there is no such look."""
    backbone: str
    parameters: int
    """The backbone's and the classifier's."""
    head_parameters: int = 0
    """The classifier's alone."""
    started_from: str
    data: TrainingData
    scores: Scores
    other_scores: dict[str, Scores] = {}
    """On named test sets."""
    curve: tuple[CurvePoint, ...] = ()
    hard_rounds: tuple[HardRound, ...] = ()
    recipe: dict[str, Any]
    seed: int
    credits: tuple[Credit, ...] = ()
    measuring: Measuring | None = None
    grading: Grading | None = None

    def __post_init__(self) -> None:
        if not (grading := self.grading):
            return
        tables = [grading.edges, *([grading.fusion.thresholds] if grading.fusion else [])]
        if any([len(row) + 1 for row in table] != [len(self.grades)] * len(self.classes) for table in tables):
            raise ValueError("the grades' edges do not fit the classes")
        detects = bool(self.measuring and self.measuring.detecting)
        if detects != bool(grading.fusion) or (grading.source in ("detector", "fusion") and not detects):
            raise ValueError("fusion needs a detector")

    @property
    def framing(self) -> Framing:
        return Framing(self.input_hw, self.trim, self.spectrum)

    @property
    def labels(self) -> list[str]:
        return [entry.label for entry in self.classes]
