"""What a recipe can say."""

from itertools import pairwise
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from leafwise.images.augment import Augmentation, Share

Positive = Annotated[float, Meta(gt=0, le=1e6)]
NotNegative = Annotated[float, Meta(ge=0, le=1e6)]
Views = Annotated[int, Meta(ge=1, le=32)]
BatchSize = Annotated[int, Meta(ge=2, le=4096)]
Activation = Literal["none", "sigmoid", "relu", "glu"]
CHANGES = "dilation", "activation", "lossless", "excitation"


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Network(Section, frozen=True):
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    """A plain name from `backbones`, or any timm name. Starting from a leafwise model keeps that model's."""
    pretrained: bool = True
    size: Annotated[int, Meta(ge=32, le=1024)] = 224
    """The input has about `size` squared pixels, in the shape of the photos."""
    trim: bool = False
    """Cut uniform borders off each photo first."""
    glance: Share | None = None
    """Look at a small photo at half size first, and stop there if it is familiar and this sure."""
    dilation: tuple[Annotated[int, Meta(ge=1, le=16)], ...] = ()
    """For the last depthwise convolutions, in order."""
    activation: Activation = "none"
    """Of a perceptron after each dilated convolution, or after the last two if none is."""
    lossless: bool = False
    """Rebuild a ResNet's downsampling so that it skips no pixel."""
    excitation: bool = False
    """Add squeeze-and-excitation to each of a ResNet's blocks."""
    dense: Annotated[tuple[Annotated[int, Meta(ge=2, le=8192)], ...], Meta(max_length=4)] = ()
    """Widths of the hidden layers between the pooled features and the classes."""
    dropout: Annotated[float, Meta(ge=0, le=0.95)] = 0

    @property
    def changes(self) -> dict[str, Any]:
        """The settings that alter the backbone's layers, where they are not as it was published."""
        plain = Network()
        return {name: getattr(self, name) for name in CHANGES if getattr(self, name) != getattr(plain, name)}


class Bands(Section, frozen=True):
    """Which of a cube's bands a new model reads."""

    bins: Annotated[int, Meta(ge=1, le=4096)] | None = 32
    """Neighbouring bands are averaged until about this many are left. With none, each stays."""
    between: Annotated[tuple[Positive, ...], Meta(max_length=2)] = ()
    """The first and last wavelength to use, in nanometres."""
    wavelengths: Annotated[tuple[Positive, ...], Meta(max_length=4096)] = ()
    """Just these, interpolated between the camera's."""

    def __post_init__(self) -> None:
        if len(self.between) == 1:
            raise ValueError("between takes two wavelengths, as in 450,900")


class Descent(Section, frozen=True):
    """What the gradient loop needs, whatever it teaches."""

    effort: Positive = 1
    """Multiplies the length that suits the number of photos."""
    epochs: Positive | None = None
    """A fixed length instead."""
    frozen: Share = 0.5
    """Share of the backbone's blocks, from the input, that stay as they are."""
    optimiser: Literal["adamw", "adam", "sgd", "adagrad", "adadelta"] = "adamw"
    learning_rate: Positive = 2e-3
    schedule: Literal["triangle", "constant"] = "triangle"
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    """SGD's."""
    weight_decay: NotNegative | None = None
    """An L2 penalty, or AdamW's decay. Unless given, 0.05 for AdamW and 0 for the others."""
    batch_size: BatchSize = 32


class GradientStage(Descent, frozen=True, tag_field="kind", tag="gradient"):
    views: Views = 4
    """With all blocks frozen: the photo and augmented views up to this number. Large sets get fewer."""
    plain: bool = False
    """Train the backbone as published, before the changes to it go in."""
    loss: Literal["cross_entropy", "focal"] = "cross_entropy"
    gamma: Annotated[float, Meta(ge=0, le=10)] = 2
    label_smoothing: Share = 0.1
    balance: Share = 0.5
    """0 shows photos as they come; 1 shows every class equally often."""
    early_scale: Annotated[float, Meta(ge=0.25, le=1)] = 1
    """The input's scale in the first part of the stage, where coarse photos serve and cost less."""
    teacher: str | None = None
    """A timm model whose view of each photo the network also learns to predict."""
    teacher_weight: NotNegative = 5

    @property
    def on_features(self) -> bool:
        return self.frozen == 1


class HeadStage(Section, frozen=True, tag_field="kind", tag="head"):
    classifier: Literal["logistic", "svm"] = "logistic"
    views: Views = 1
    """The photo itself, and augmented views up to this number. Large sets get fewer."""
    penalty: Positive = 50
    """Strength of the L2 penalty."""
    balance: Share = 0.5


class HardSamples(Section, frozen=True):
    rounds: Annotated[int, Meta(ge=0, le=10)] = 0
    """Further trainings of the head, as in the last stage, on the hard photos alone."""
    margin: Share = 0.5
    """A training photo is hard if its two highest probabilities differ by less."""


class Answers(Section, frozen=True):
    held_out: Annotated[float, Meta(ge=0.02, le=0.5)] = 0.125
    familiar_share: Annotated[float, Meta(ge=0.5, le=1)] = 0.94
    """Share of the validation photos that count as familiar."""
    target_accuracy: Share = 0.95
    """The least confidence for an answer is raised until validation answers are right this often."""
    least_confidence: Share = 0.6


class Pretraining(GradientStage, frozen=True, tag="pretraining"):
    """The stage that learns the `pretrain` folders."""


class Segmenting(Descent, frozen=True):
    """How traced photos are learnt. An epoch is one patch of each photo."""

    backbone: str | None = None
    """A MobileNet or EfficientNet, from ImageNet. Unless given, the start is the built-in segmenter."""
    pretrained: bool = True
    size: Annotated[int, Meta(ge=32, le=2048)] | None = None
    """Leaves are shrunk to at most `size` squared pixels. Unless given, it suits the size of the lesions."""
    patch: Annotated[int, Meta(ge=32, le=1024, multiple_of=16)] = 160
    frozen: Share = 0.3
    learning_rate: Positive = 4e-3
    batch_size: BatchSize = 12
    zoom: Share = 0.3
    """Greatest change of scale, as a logarithm."""
    colour: Share = 0.15
    background: Share = 0.1
    degrade: Share = 0.2


class Boxing(Descent, frozen=True):
    """How boxed lesions are learnt. An epoch is one patch for each photo."""

    backbone: str = "mobilenetv3-small"
    """`csp`, or a convolutional timm model. Starting from a leafwise model keeps that model's."""
    pretrained: bool = True
    size: Annotated[int, Meta(ge=64, le=2048)] | None = None
    """The photo, or each leaf's box, gets `size` squared pixels. Unless given, it suits the lesions."""
    patch: Annotated[int, Meta(ge=64, le=1024, multiple_of=32)] = 288
    finest: bool = True
    """Whether there is an output at stride 4."""
    least_score: Annotated[float, Meta(ge=0.01, le=1)] = 0.25
    frozen: Share = 0.3
    learning_rate: Positive = 3e-3
    batch_size: BatchSize = 8
    mosaic: Share = 0.7
    """Share of the patches that show four photos."""
    zoom: Share = 0.5
    colour: Share = 0.4
    degrade: Share = 0.1


class Lesions(Section, frozen=True):
    finder: Literal["as_drawn", "segmenter", "detector"] = "as_drawn"
    """Unless named: a detector for boxes, and a segmenter for masks and polygons."""
    grade_from: Literal["validation", "classifier", "area", "detector", "fusion"] = "validation"
    alpha: Share = 0.6
    """The classifier's weight in the fusion. The detector has the rest."""
    thresholds: Literal["extremes", "fitted"] = "fitted"
    """Fusion's λ: between the three leaves on each side of an edge, or where it grades most leaves right."""
    softness: Annotated[float, Meta(gt=0, le=10)] = 0.25
    """The width of the logistic function around each λ, as a share of it."""


class Recipe(Section, frozen=True, kw_only=True):
    name: str = "custom"
    description: str = ""
    pretrain: str | tuple[str, ...] = ()
    """Folders of other labelled photos, to learn from first."""
    pretraining: Pretraining = Pretraining()
    network: Network = Network()
    bands: Bands = Bands()
    augment: Augmentation = Augmentation()
    stages: Annotated[tuple[GradientStage | HeadStage, ...], Meta(min_length=1)]
    hard_samples: HardSamples = HardSamples()
    answers: Answers = Answers()
    lesions: Lesions = Lesions()
    segmenter: Segmenting = Segmenting()
    detector: Boxing = Boxing()

    def __post_init__(self) -> None:
        if any(isinstance(stage, HeadStage) for stage in self.stages[:-1]):
            raise ValueError("a head stage can only come last")
        if self.head_stage and self.network.dense:
            raise ValueError("a head stage is linear; dense layers are trained by a gradient stage")
        if any(not earlier.plain and later.plain for earlier, later in pairwise(self.gradient_stages)):
            raise ValueError("plain stages come first")
        if any(stage.teacher and stage.on_features for stage in self.gradient_stages):
            raise ValueError("a backbone that is wholly frozen cannot learn from a teacher")
        if self.pretraining.on_features:
            raise ValueError("pre-training teaches nothing to a backbone that is wholly frozen")

    @property
    def head_stage(self) -> HeadStage | None:
        return self.stages[-1] if isinstance(self.stages[-1], HeadStage) else None

    @property
    def gradient_stages(self) -> list[GradientStage]:
        return [stage for stage in self.stages if isinstance(stage, GradientStage)]

    @property
    def tunes_backbone(self) -> bool:
        return not all(stage.on_features for stage in self.gradient_stages)

    @property
    def pretrain_folders(self) -> list[str]:
        return list(filter(None, [self.pretrain] if isinstance(self.pretrain, str) else self.pretrain))
