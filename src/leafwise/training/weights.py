"""A backbone with its first weights, and its weights packed for a model file."""

from pathlib import Path
from typing import Any

import safetensors.torch
import timm
from torch import nn

from leafwise.errors import LeafwiseError
from leafwise.model.archive import WEIGHTS, ModelFile, damaged
from leafwise.networks.backbone import Backbone
from leafwise.networks.dilated import change_last_blocks, changeable_blocks
from leafwise.networks.mobilenext import MobileNeXt
from leafwise.recipes.backbones import MOBILENEXT
from leafwise.recipes.schema import Network
from leafwise.training.published import pretrained_config
from leafwise.training.start import Start


def build_backbone(name: str, input_hw: tuple[int, int], file: Path | None) -> Backbone:
    """From a file of timm weights, or (None) at random."""
    options: dict[str, Any] = {"img_size": input_hw} if pretrained_config(name).fixed_input_size else {}
    if file:
        options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": str(file), "custom_load": False}}
    try:
        body = MobileNeXt() if name == MOBILENEXT else timm.create_model(name, num_classes=0, **options)
        if file and name == MOBILENEXT:
            timm.models.load_checkpoint(body, str(file))
        return Backbone(body, input_hw)
    except Exception as error:  # Unpicklers, shape checks and architectures each have their own.
        weights = f" with the weights in {file}" if file else ""
        cause = " ".join(str(error).split())[:200]
        raise LeafwiseError(
            f"Cannot build {name}{weights} for {input_hw[1]}x{input_hw[0]} input: {cause} "
            "(--set backbone=NAME and --set size=N choose these.)"
        ) from error


def starting_backbone(network: Network, input_hw: tuple[int, int], start: Start) -> Backbone:
    source = start.weights
    backbone = build_backbone(network.backbone, input_hw, source if isinstance(source, Path) else None)
    if start.is_changed:
        change_last_blocks(backbone.body, network.dilation, network.activation)
    else:
        changeable_blocks(
            backbone.body, network.dilation, network.activation
        )  # Fails now, not a stage later.
    if isinstance(source, bytes):
        backbone.body.load_state_dict(safetensors.torch.load(source))
    elif isinstance(source, ModelFile):
        try:
            backbone.body.load_state_dict(safetensors.torch.load(source.read(WEIGHTS)))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise damaged(source.path, "its weights do not fit its backbone at this size") from error
    return backbone


def packed_weights(network: nn.Module) -> bytes:
    """In half precision, but for the vectors: they are small, and a variance can be out of its range."""
    state = network.state_dict()
    return safetensors.torch.save(
        {
            k: (v.half() if v.ndim > 1 and v.is_floating_point() else v).cpu().contiguous()
            for k, v in state.items()
        }
    )
