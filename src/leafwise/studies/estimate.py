"""How long runs will take, from a few timed steps of each network."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from leafwise.errors import LeafwiseError
from leafwise.model.archive import GRAPH, open_model
from leafwise.model.runtime import Graph
from leafwise.parallel import core_count
from leafwise.recipes.schema import GradientStage
from leafwise.studies.plan import Run
from leafwise.training.batches import EARLY_SHARE, epochs_for
from leafwise.training.features import view_count
from leafwise.training.pretrain import pretraining_dataset
from leafwise.training.start import needs_torch

# Fitting heads and calibrating, and for each photo: decoding it, and making one augmented view.
_RUN_SECONDS, _VIEW_SECONDS = 1.5, 3e-4


def estimate_seconds(runs: Sequence[Run]) -> float:
    """On one computer like this one. Work that neighbouring runs share is counted once."""
    total, last_shared = 0.0, None
    for run in runs:
        with suppress(LeafwiseError):  # The run will fail as quickly, and say why.
            recipe = run.recipe
            source = recipe.network, recipe.augment, recipe.pretrain, recipe.pretraining, run.start.digest
            shared = source, recipe.tunes_backbone, view_count(recipe.stages[-1], len(run.split.train))
            total += _own_seconds(run) + (_shared_seconds(run) if shared != last_shared else 0)
            last_shared = shared
    return total


def _own_seconds(run: Run) -> float:
    stages = sum(_stage_seconds(run, stage, len(run.split.train)) for stage in run.recipe.gradient_stages)
    features = _feature_seconds(run) if run.recipe.tunes_backbone else 0
    return _RUN_SECONDS + stages + features + len(run.split.test) * _look_seconds(run)


def _shared_seconds(run: Run) -> float:
    recipe = run.recipe
    photos = len(pretraining_dataset(recipe).samples) if recipe.pretrain_folders else 0
    pretraining = _stage_seconds(run, recipe.pretraining, photos) if photos else 0
    return pretraining + (0 if recipe.tunes_backbone else _feature_seconds(run))


def _feature_seconds(run: Run) -> float:
    photos = len(run.split.train) + len(run.split.val)
    return photos * view_count(run.recipe.stages[-1], photos) * (_look_seconds(run) + _VIEW_SECONDS)


def _stage_seconds(run: Run, stage: GradientStage, photos: int) -> float:
    from leafwise.training.pace import backbone_pace, top_pace

    network, shown = run.recipe.network, epochs_for(stage, photos) * photos
    pace = backbone_pace(network.backbone, run.framing.input_hw, stage.frozen)
    top = top_pace(pace.channels, network.dense, stage.batch_size, stage.optimiser)
    if stage.on_features:
        return shown * top
    return shown * (
        top + _VIEW_SECONDS + pace.seconds * (1 - EARLY_SHARE + EARLY_SHARE * stage.early_scale**2)
    )


def _look_seconds(run: Run) -> float:
    """One photo through the trunk, with all cores at work."""
    if needs_torch(run.recipe, bool(run.start.model)):
        from leafwise.training.pace import backbone_pace

        return backbone_pace(run.recipe.network.backbone, run.framing.input_hw, 1).seconds
    return _graph_seconds(run.start.model.path, run.framing.input_hw) if run.start.model else 0


@cache
def _graph_seconds(model: Path, input_hw: tuple[int, int]) -> float:
    graph = Graph(open_model(model).read(GRAPH))
    return graph.milliseconds(graph.blank(input_hw)) / 1000 / core_count()
