"""Where a backbone's first weights come from."""

import logging
from pathlib import Path
from typing import Any

import safetensors.torch
import timm

from leafwise.errors import LeafwiseError
from leafwise.model.archive import WEIGHTS, ModelFile, damaged
from leafwise.networks.backbone import Backbone
from leafwise.progress import Progress

_HUB_FILE = "model.safetensors"
_PATIENCE_SECONDS = 5


def pretrained_config(name: str) -> Any:
    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) and ":" not in name else None
    except RuntimeError:  # A known architecture with an unknown tag.
        config = None
    if config is None:
        raise LeafwiseError(f"timm has no backbone named '{name}'.")
    return config


def build_backbone(name: str, input_hw: tuple[int, int], start: ModelFile | Path | None) -> Backbone:
    """From a leafwise model, from a file of timm weights, or (None) at random."""
    options: dict[str, Any] = {"img_size": input_hw} if pretrained_config(name).fixed_input_size else {}
    if isinstance(start, Path):
        options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": str(start), "custom_load": False}}
    try:
        backbone = Backbone(timm.create_model(name, num_classes=0, **options), input_hw)
    except Exception as error:  # Unpicklers, shape checks and architectures each have their own.
        weights = f" with the weights in {start}" if isinstance(start, Path) else ""
        cause = " ".join(str(error).split())[:200]
        raise LeafwiseError(
            f"Cannot build {name}{weights} for {input_hw[1]}x{input_hw[0]} input: {cause} "
            "(--set backbone=NAME and --set size=N choose these.)"
        ) from error
    if isinstance(start, ModelFile):
        try:
            backbone.body.load_state_dict(safetensors.torch.load(start.read(WEIGHTS)))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise damaged(start.path, "its weights do not fit its backbone at this size") from error
    return backbone


def packed_weights(backbone: Backbone) -> bytes:
    """In half precision, but for the vectors: they are small, and a variance can be out of its range."""
    state = backbone.body.state_dict()
    return safetensors.torch.save(
        {k: (v.half() if v.ndim > 1 and v.is_floating_point() else v).contiguous() for k, v in state.items()}
    )


def published_weights(name: str, progress: Progress) -> Path:
    """The only use of the network in leafwise. With the file in the cache there is none."""
    import huggingface_hub as hub

    repository = pretrained_config(name).hf_hub_id
    if not repository:
        raise LeafwiseError(
            f"The model hub has no weights for {name}. Give a file with --from, or ask for a random start "
            "with --set pretrained=false."
        )
    cached = hub.try_to_load_from_cache(repository, _HUB_FILE)
    if isinstance(cached, str):
        return Path(cached)
    progress.note("note_download", name=repository, host=hub.constants.ENDPOINT)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        # The download itself retries for minutes; one quick question first tells a blocked hub at once.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, _HUB_FILE), timeout=_PATIENCE_SECONDS)
        return Path(hub.hf_hub_download(repository, _HUB_FILE))
    except Exception as error:  # The client passes on its HTTP library's errors, and that library changes.
        raise LeafwiseError(
            f"Could not download {repository} from {hub.constants.ENDPOINT} ({type(error).__name__}). "
            "Three ways on: start from the built-in model with --from builtin; give a weights file with "
            "--from FILE; or set HF_ENDPOINT to a mirror of the hub."
        ) from error
