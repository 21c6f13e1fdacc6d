"""The backbones that have a plain name."""

import re
from typing import NamedTuple

HOG, MOBILENEXT, MS_PLNET, CSP = "hog", "mobilenext", "ms-plnet", "csp"


class Entry(NamedTuple):
    source: str
    """Its name in timm, unless it is one of our own."""
    licence: str | None
    """Of its ImageNet weights; None where there are none."""


BACKBONES = {
    "mobilenetv2": Entry("mobilenetv2_100.ra_in1k", "Apache-2.0"),
    "mobilenetv3": Entry("mobilenetv3_small_100.lamb_in1k", "Apache-2.0"),
    "mobilenetv3-small": Entry("mobilenetv3_small_100.lamb_in1k", "Apache-2.0"),
    "mobilenetv3-large": Entry("mobilenetv3_large_100.ra_in1k", "Apache-2.0"),
    "mobilenext": Entry(MOBILENEXT, None),
    "ms-plnet": Entry(MS_PLNET, None),
    "efficientnet-b0": Entry("efficientnet_b0.ra_in1k", "Apache-2.0"),
    "vgg16": Entry("vgg16.tv_in1k", "BSD-3-Clause"),
    "resnet34": Entry("resnet34.a1_in1k", "Apache-2.0"),
    "resnet50": Entry("resnet50.a1_in1k", "Apache-2.0"),
    "se-resnet34": Entry("legacy_seresnet34.in1k", "Apache-2.0"),
    "inceptionv3": Entry("inception_v3.tv_in1k", "Apache-2.0"),
    "inceptionresnetv2": Entry("inception_resnet_v2.tf_in1k", "Apache-2.0"),
    "xception": Entry("legacy_xception.tf_in1k", "Apache-2.0"),
    "densenet121": Entry("densenet121.ra_in1k", "Apache-2.0"),
    "vit": Entry("vit_base_patch16_224.augreg2_in21k_ft_in1k", "Apache-2.0"),
    "vit-small": Entry("vit_small_patch16_224.augreg_in21k_ft_in1k", "Apache-2.0"),
    "hog": Entry(HOG, None),
}


def source_name(backbone: str) -> str:
    """`SE-ResNet34` and `se_resnet34` are one plain name. Any other name is taken to be timm's."""
    return next((e.source for name, e in BACKBONES.items() if _bare(name) == _bare(backbone)), backbone)


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())
