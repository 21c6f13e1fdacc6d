"""What a recipe can say."""

from typing import Annotated

from msgspec import Meta, Struct

from leafwise.images.augment import Augmentation, Share

Positive = Annotated[float, Meta(gt=0, le=1e6)]
NotNegative = Annotated[float, Meta(ge=0, le=1e6)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Network(Section, frozen=True):
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    """Any timm name. Starting from a leafwise model keeps that model's."""
    pretrained: bool = True
    size: Annotated[int, Meta(ge=32, le=1024)] = 224
    """The input has about `size` squared pixels, in the shape of the photos."""
    glance: Share | None = None
    """Look at a small photo at half size first, and stop there if it is familiar and this sure."""


class GradientStage(Section, frozen=True, tag_field="kind", tag="gradient"):
    effort: Positive = 1
    """Multiplies the length that suits the number of photos."""
    epochs: Positive | None = None
    """A fixed length instead."""
    frozen: Share = 0.5
    """Share of the backbone's blocks, from the input, that stay as they are."""
    learning_rate: Positive = 2e-3
    weight_decay: NotNegative = 0.05
    batch_size: Annotated[int, Meta(ge=2, le=4096)] = 32
    label_smoothing: Share = 0.1
    balance: Share = 0.5
    """0 shows photos as they come; 1 shows every class equally often."""
    early_scale: Annotated[float, Meta(ge=0.25, le=1)] = 1
    """The input's scale in the first part of the stage, where coarse photos serve and cost less."""
    teacher: str | None = None
    """A timm model whose view of each photo the network also learns to predict."""
    teacher_weight: NotNegative = 5


class HeadStage(Section, frozen=True, tag_field="kind", tag="head"):
    views: Annotated[int, Meta(ge=1, le=16)] = 1
    """The photo itself, and augmented views up to this number. Large sets get fewer."""
    penalty: Positive = 50
    """Strength of the L2 penalty."""
    balance: Share = 0.5


class Answers(Section, frozen=True):
    held_out: Annotated[float, Meta(ge=0.02, le=0.5)] = 0.125
    familiar_share: Annotated[float, Meta(ge=0.5, le=1)] = 0.94
    """Share of the validation photos that count as familiar."""
    target_accuracy: Share = 0.95
    """The least confidence for an answer is raised until validation answers are right this often."""
    least_confidence: Share = 0.6


class Recipe(Section, frozen=True, kw_only=True):
    name: str = "custom"
    description: str = ""
    network: Network = Network()
    augment: Augmentation = Augmentation()
    stages: Annotated[tuple[GradientStage | HeadStage, ...], Meta(min_length=1)]
    answers: Answers = Answers()

    def __post_init__(self) -> None:
        if any(isinstance(stage, HeadStage) for stage in self.stages[:-1]):
            raise ValueError("a head stage can only come last")

    @property
    def head_stage(self) -> HeadStage | None:
        return self.stages[-1] if isinstance(self.stages[-1], HeadStage) else None

    @property
    def gradient_stages(self) -> list[GradientStage]:
        return [stage for stage in self.stages if isinstance(stage, GradientStage)]
