"""Learning from other folders of labelled leaves first."""

from dataclasses import replace
from pathlib import Path

import msgspec

from leafwise.datasets.dataset import Dataset
from leafwise.datasets.read import read_dataset
from leafwise.errors import LeafwiseError
from leafwise.images.framing import Framing
from leafwise.model.seen import Seen
from leafwise.recipes.schema import Recipe
from leafwise.training.bands import has_cubes
from leafwise.training.job import Job
from leafwise.training.photos import surveyed_photos, usual_split
from leafwise.training.start import Start

# Only the curve is drawn from them.
_HELD_OUT = 0.02


def pretraining_dataset(recipe: Recipe) -> Dataset:
    """Each folder keeps its own classes: one crop's `healthy` is not another's."""
    samples = []
    try:
        for folder in recipe.pretrain_folders:
            learnt = (sample for sample in read_dataset(folder).samples if sample.part in (None, "train"))
            samples += [
                replace(sample, label=str(Path(folder, sample.label)), part=None) for sample in learnt
            ]
        dataset = Dataset(", ".join(recipe.pretrain_folders), samples)
        dataset.require_trainable()
    except LeafwiseError as error:
        raise LeafwiseError(f"pretrain: {error}") from error
    return dataset


def pretrained_start(job: Job) -> Start:
    recipe = job.recipe
    network = msgspec.structs.replace(recipe.network, dense=(), dropout=0)
    first = recipe.gradient_stages[:1]
    stage = msgspec.structs.replace(recipe.pretraining, plain=first[0].plain) if first else recipe.pretraining
    own = Recipe(pretrain=recipe.pretrain, network=network, augment=recipe.augment, stages=(stage,))
    key = own, job.start.digest, job.seed
    return job.photos.memo.get(key, lambda: _pretrain(replace(job, recipe=own)))


def _pretrain(job: Job) -> Start:
    from leafwise.training.gradient import GradientStages
    from leafwise.training.weights import packed_weights

    dataset, resume = pretraining_dataset(job.recipe), job.resumes.pretraining
    job.progress.note("note_pretraining", count=len(dataset.samples), classes=len(dataset.classes))
    framing = Framing(
        job.photos.input_hw, job.recipe.network.trim, job.photos.spectrum if has_cubes(dataset) else None
    )
    with surveyed_photos(dataset, framing, resume.parent, job.progress) as photos:
        split = usual_split(photos, _HELD_OUT, job.seed)
        stages = GradientStages(
            replace(job, photos=photos, split=split, resumes=job.resumes._replace(training=resume))
        )
        stages.run()
    job.photos.memo.seconds_saved += photos.memo.seconds_saved
    seen = Seen.of(photos.survey, split.train)
    is_changed = job.start.is_changed or not job.recipe.gradient_stages[0].plain
    return Start(
        job.start.name, packed_weights(stages.backbone.body), job.start.seen.followed_by(seen), is_changed
    )
