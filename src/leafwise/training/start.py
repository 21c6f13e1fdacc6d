"""What a training starts from, and whether it can run here."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from leafwise.datasets.dataset import Dataset
from leafwise.errors import LeafwiseError
from leafwise.extras import has_extra, install_command, require_extra
from leafwise.files import PathLike
from leafwise.images.framing import Framing
from leafwise.model.archive import BUILTIN, GRAPH, ModelFile, damaged, names_a_model, open_model
from leafwise.model.graph import has_free_size
from leafwise.model.seen import Seen
from leafwise.progress import Progress
from leafwise.recipes.backbones import HOG, source_name
from leafwise.recipes.load import as_text
from leafwise.recipes.schema import CHANGES, GradientStage, Network, Recipe
from leafwise.training.bands import has_cubes, spectrum_for
from leafwise.training.photos import input_shape


@dataclass(frozen=True)
class Start:
    name: str
    weights: ModelFile | Path | bytes | None
    """A leafwise model, a file of timm weights, what pre-training left, or None for a random start."""
    seen: Seen
    """The photos that these weights have learnt from."""
    is_changed: bool = False
    """Whether they already have the recipe's changes to the backbone."""

    @property
    def model(self) -> ModelFile | None:
        return self.weights if isinstance(self.weights, ModelFile) else None

    @cached_property
    def digest(self) -> str:
        if self.weights is None or isinstance(self.weights, bytes):
            return hashlib.sha256(self.weights or b"").hexdigest()
        with (self.weights.path if isinstance(self.weights, ModelFile) else self.weights).open(
            "rb"
        ) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()


def needs_torch(recipe: Recipe, from_model: bool) -> bool:
    has_graph = from_model or source_name(recipe.network.backbone) == HOG
    return bool(recipe.gradient_stages or recipe.pretrain_folders) or not has_graph


def starts_from_builtin(recipe: Recipe) -> bool:
    return not recipe.gradient_stages and recipe.network.backbone == Network().backbone


def start_name(start: PathLike | None) -> str:
    if start not in (None, BUILTIN) and not Path(start).is_file():
        raise LeafwiseError(f"--from {start}: no such file.")
    return Path(start or "").name.encode(errors="replace").decode()


def resolve_start(recipe: Recipe, start: PathLike | None, progress: Progress) -> tuple[Recipe, Start]:
    """Done before any photo is read, so that missing weights fail at once."""
    if start is None and starts_from_builtin(recipe):
        start = BUILTIN
    is_model, name = start is not None and names_a_model(start), start_name(start)
    if start is not None and is_model:
        recipe, chosen = _from_model(recipe, open_model(start), name)
    else:
        network = replace(recipe.network, backbone=source_name(recipe.network.backbone))
        recipe = replace(recipe, network=network)
        chosen = Start(name, None if start is None else Path(start).resolve(), Seen.nothing())

    backbone = recipe.network.backbone
    if backbone == HOG and (
        recipe.gradient_stages or recipe.pretrain_folders or (start is not None and not is_model)
    ):
        raise LeafwiseError("HOG features have no weights to load or tune. Use them with a head stage alone.")
    if recipe.network.changes and not chosen.is_changed and not needs_torch(recipe, is_model):
        raise LeafwiseError("Changes to a backbone go in as it trains. Add a gradient stage.")
    if needs_torch(recipe, is_model):
        require_extra("train", f"The recipe '{recipe.name}' needs torch.", "Or use --recipe quick.")
    if start is not None:
        return recipe, chosen
    if backbone == HOG or not recipe.network.pretrained:
        return _thawed(recipe), Start("nothing" if backbone == HOG else "random", None, chosen.seen)

    from leafwise.training.published import published_weights

    return recipe, Start(backbone, published_weights(backbone, progress), chosen.seen)


def imagenet_start(backbone: str, file: PathLike | None, pretrained: bool, progress: Progress) -> Start:
    """For a segmenter or a detector: the user's weights, random ones, or the published ones."""
    from leafwise.training.published import published_weights

    if file is not None:
        return Start(start_name(file), Path(file).resolve(), Seen.nothing())
    if not pretrained:
        return Start("random", None, Seen.nothing())
    return Start(backbone, published_weights(backbone, progress), Seen.nothing())


def framing_for(dataset: Dataset, recipe: Recipe, start: Start) -> Framing:
    network, inherited = recipe.network, start.model.card.spectrum if start.model else None
    if inherited and (not has_cubes(dataset) or recipe.bands.between or recipe.bands.wavelengths):
        raise LeafwiseError(
            f"{start.name} reads cubes with {inherited}, and so must a model that starts from it."
        )
    spectrum = inherited or spectrum_for(dataset, recipe.bands)
    if spectrum and any(stage.teacher for stage in recipe.gradient_stages):
        raise LeafwiseError("A teacher network sees photos, not cubes. Add --set teacher=none.")
    input_hw = input_shape([sample.path for sample in dataset.samples], network.size)
    if start.model and not has_free_size(start.model.read(GRAPH)):
        input_hw = start.model.card.input_hw
    elif needs_torch(recipe, bool(start.model)):
        from leafwise.training.published import pretrained_config

        input_hw = (network.size,) * 2 if pretrained_config(network.backbone).fixed_input_size else input_hw
    return Framing(input_hw, network.trim and not spectrum, spectrum)


def default_recipe(dataset: Dataset, progress: Progress) -> str:
    if has_cubes(dataset):
        return "spectral"
    if has_extra("train"):
        return "default"
    progress.note("note_no_torch", command=install_command("train"))
    return "quick"


def _from_model(recipe: Recipe, model: ModelFile, name: str) -> tuple[Recipe, Start]:
    wanted, backbone = recipe.network, model.card.backbone
    if wanted.backbone != Network().backbone and source_name(wanted.backbone) != backbone:
        raise LeafwiseError(
            f"{name} is a {backbone}, so it cannot start a {wanted.backbone}. "
            f"To run the recipe on that backbone, add --set backbone={backbone}."
        )
    try:
        recorded = msgspec.convert(model.card.recipe.get("network", {}), dict[str, Any])
        built = msgspec.convert({key: recorded[key] for key in CHANGES if key in recorded}, Network)
    except msgspec.ValidationError as error:
        raise damaged(model.path, error) from error
    if built.changes and wanted.changes and wanted.changes != built.changes:
        has = as_text(built.changes, ", ")
        raise LeafwiseError(f"{name} has {has}, and a recipe that starts from it cannot have other changes.")
    network = replace(wanted, backbone=backbone, **built.changes)
    return replace(recipe, network=network), Start(name, model, Seen.by(model), bool(built.changes))


def _thawed(recipe: Recipe) -> Recipe:
    """Random weights are not worth keeping fixed, so the first stage that meets them trains them all."""
    if recipe.pretrain_folders:
        return replace(recipe, pretraining=replace(recipe.pretraining, frozen=0))
    first, *later = recipe.stages
    return (
        replace(recipe, stages=(replace(first, frozen=0), *later))
        if isinstance(first, GradientStage)
        else recipe
    )
