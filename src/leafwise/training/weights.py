"""A backbone with its first weights, and its weights packed for a model file."""

import copy
import logging
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
from torch import nn

from leafwise.errors import LeafwiseError, brief
from leafwise.model.archive import WEIGHTS, ModelFile, damaged
from leafwise.networks.backbone import Backbone
from leafwise.networks.dilated import change_last_blocks
from leafwise.networks.mobilenext import MobileNeXt
from leafwise.networks.msplnet import MSPLNet
from leafwise.networks.residual import change_blocks
from leafwise.recipes.backbones import MOBILENEXT, MS_PLNET
from leafwise.recipes.schema import Network
from leafwise.training.published import pretrained_config
from leafwise.training.start import Start

_OWN = {MOBILENEXT: MobileNeXt, MS_PLNET: MSPLNet}


def from_file(file: Path | None) -> dict[str, Any]:
    """timm's options for a model with these weights."""
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)  # It remarks on the top that we drop.
    overlay = {"file": str(file), "custom_load": False}
    return {"pretrained": True, "pretrained_cfg_overlay": overlay} if file else {}


def apply_changes(body: nn.Module, network: Network) -> bool:
    """In place. Gives whether anything changed."""
    mobile = change_last_blocks(body, network.dilation, network.activation)
    return change_blocks(body, network.lossless, network.excitation) or mobile


def build_backbone(name: str, input_hw: tuple[int, int], file: Path | None) -> Backbone:
    """From a file of timm weights, or (None) at random."""
    options: dict[str, Any] = {"img_size": input_hw} if pretrained_config(name).fixed_input_size else {}
    options |= from_file(file)
    try:
        body = _OWN[name]() if name in _OWN else timm.create_model(name, num_classes=0, **options)
        if file and name in _OWN:
            timm.models.load_checkpoint(body, str(file))
        return Backbone(body, input_hw)
    except Exception as error:  # Unpicklers, shape checks and architectures each have their own.
        weights = f" with the weights in {file}" if file else ""
        cause = brief(error)
        raise LeafwiseError(
            f"Cannot build {name}{weights} for {input_hw[1]}x{input_hw[0]} input: {cause} "
            "(--set backbone=NAME and --set size=N choose these.)"
        ) from error


def starting_backbone(network: Network, input_hw: tuple[int, int], start: Start) -> Backbone:
    source = start.weights
    backbone = build_backbone(network.backbone, input_hw, source if isinstance(source, Path) else None)
    if network.changes:
        # Tried on a copy if they are not yet due, so as to fail now and not a stage later.
        apply_changes(backbone.body if start.is_changed else copy.deepcopy(backbone.body), network)
    if isinstance(source, bytes):
        _load(backbone, source)
    elif isinstance(source, ModelFile):
        try:
            _load(backbone, source.read(WEIGHTS))
        except (RuntimeError, KeyError, IndexError, safetensors.SafetensorError) as error:
            raise damaged(source.path, "its weights do not fit its backbone at this size") from error
    return backbone


def _load(backbone: Backbone, packed: bytes) -> None:
    """Weights that were learnt on cubes have first layers of their own width."""
    saved = safetensors.torch.load(packed)
    for name, part in backbone.body.named_modules():
        if part in backbone.stems and (bands := saved[f"{name}.weight"].shape[1]) != part.in_channels:
            backbone.read_bands(torch.zeros(bands), torch.ones(bands))
    backbone.body.load_state_dict(saved)


def packed_weights(network: nn.Module) -> bytes:
    """In half precision, but for the vectors: they are small, and a variance can be out of its range."""
    state = network.state_dict()
    return safetensors.torch.save(
        {
            k: (v.half() if v.ndim > 1 and v.is_floating_point() else v).cpu().contiguous()
            for k, v in state.items()
        }
    )
