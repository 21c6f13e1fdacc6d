"""What a training starts from, and whether it can run here."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import msgspec

from leafwise.errors import LeafwiseError
from leafwise.files import PathLike
from leafwise.model.archive import BUILTIN, SUFFIX, ModelFile, open_model
from leafwise.progress import Progress
from leafwise.recipes.schema import GradientStage, HeadStage, Network, Recipe

INSTALL_TORCH = 'pip install ".[train]"'


@dataclass(frozen=True)
class Start:
    name: str
    weights: ModelFile | Path | None
    """A leafwise model, a file of timm weights, or None for a random start."""

    @property
    def model(self) -> ModelFile | None:
        return self.weights if isinstance(self.weights, ModelFile) else None


def has_torch() -> bool:
    return all(find_spec(name) for name in ("torch", "timm"))


def resolve_start(recipe: Recipe, start: PathLike | None, progress: Progress) -> tuple[Recipe, Start]:
    """Done before any photo is read, so that missing weights fail at once."""
    if recipe.gradient_stages and not has_torch():
        raise LeafwiseError(
            f"The recipe '{recipe.name}' needs torch. Run {INSTALL_TORCH} in the leafwise folder, "
            "or use --recipe quick."
        )
    if start is None and not recipe.gradient_stages:
        start = BUILTIN
    if start is None:
        if not recipe.network.pretrained:
            stages = [_thawed(stage) for stage in recipe.stages]
            return msgspec.structs.replace(recipe, stages=tuple(stages)), Start("random", None)
        from leafwise.training.weights import published_weights

        return recipe, Start(recipe.network.backbone, published_weights(recipe.network.backbone, progress))
    path = Path(start)
    name = path.name.encode(errors="replace").decode()
    if start != BUILTIN and not path.is_file():
        raise LeafwiseError(f"--from {path}: no such file.")
    if start == BUILTIN or path.suffix.lower() == SUFFIX:
        model = open_model(start)
        if recipe.network.backbone not in (Network().backbone, model.card.backbone):
            raise LeafwiseError(
                f"{name} is a {model.card.backbone}, so it cannot start a {recipe.network.backbone}."
            )
        network = msgspec.structs.replace(recipe.network, backbone=model.card.backbone)
        return msgspec.structs.replace(recipe, network=network), Start(name, model)
    if not recipe.gradient_stages:
        raise LeafwiseError(
            f"The recipe '{recipe.name}' starts from a leafwise model, and {path} is not one."
        )
    return recipe, Start(name, path)


def _thawed(stage: GradientStage | HeadStage) -> GradientStage | HeadStage:
    """Random weights are not worth keeping fixed."""
    return msgspec.structs.replace(stage, frozen=0) if isinstance(stage, GradientStage) else stage
