"""Traced photos into a segmenter."""

import numpy as np
from msgspec.structs import replace
from PIL import Image

from leafwise.arrays import Ints
from leafwise.errors import LeafwiseError
from leafwise.files import PathLike
from leafwise.images.background import border_share, clutter, green_share
from leafwise.model.archive import BUILTIN, SEGMENTER, SEGMENTER_WEIGHTS, names_a_model, open_model
from leafwise.model.card import Viewing
from leafwise.model.seen import Seen
from leafwise.model.segmenter import Segmenter, sureness
from leafwise.parallel import ordered_map
from leafwise.progress import Progress
from leafwise.recipes.backbones import source_name
from leafwise.recipes.schema import Segmenting
from leafwise.training.job import TracedJob
from leafwise.training.lesions import LearntLesions, traced_split
from leafwise.training.start import Start, imagenet_start, start_name
from leafwise.training.tracings import Tracings, surveyed_tracings

_LIMIT_PHOTOS = 100
# Leaves on any plain sheet pass these, however alike the training photos were.
_CLUTTER, _ON_BORDER, _GREEN, _SURENESS = 2.5, 0.35, 0.03, 0.99


def segmenter_start(how: Segmenting, start: PathLike | None, progress: Progress) -> tuple[Segmenting, Start]:
    start = BUILTIN if start is None and how.backbone is None and how.pretrained else start
    name = start_name(start)
    if start is not None and names_a_model(start):
        model = open_model(start)
        backbone = model.measuring.backbone
        if model.measuring.detecting:
            raise LeafwiseError(
                f"{name} has a detector, so it cannot start a segmenter. Add --set finder=detector."
            )
        if source_name(how.backbone or backbone) != backbone:
            raise LeafwiseError(f"{name} measures with a {backbone}, so it cannot start a {how.backbone}.")
        return replace(how, backbone=backbone), Start(name, model, Seen.by_measuring(model))
    backbone = source_name(how.backbone or open_model(BUILTIN).measuring.backbone)
    chosen = imagenet_start(backbone, start, how.pretrained, progress)
    return replace(how, backbone=backbone, frozen=how.frozen if chosen.weights else 0), chosen


def learn_segmenter(job: TracedJob) -> LearntLesions:
    from leafwise.training.onnx_export import export_segmenter
    from leafwise.training.pixel_lesson import PixelLesson, starting_pyramid
    from leafwise.training.teach import teach

    how = job.recipe.segmenter
    with surveyed_tracings(job.traced, how.size, job.resume.parent, job.progress) as tracings:
        split = traced_split(tracings.survey, tracings.percent, job)
        taught = teach(
            lambda: starting_pyramid(how.backbone or "", job.start),
            lambda pyramid: PixelLesson(pyramid, tracings, split.train, split.val, how, job.seed),
            export_segmenter,
            how,
            (tracings.survey.digests, tracings.checksums, split.train),
            job,
        )
        viewing = _viewing(taught.graph, tracings, split.train, job.seed)
    members = {SEGMENTER: taught.graph, SEGMENTER_WEIGHTS: taught.weights}
    return LearntLesions(taught, viewing, None, members, job.traced, tracings.survey, split)


def _viewing(graph: bytes, tracings: Tracings, train: Ints, seed: int) -> Viewing:
    """The sizes of the training leaves, and limits that are loosened until their photos pass with ease."""
    low, high = (max(16, round(side)) for side in np.quantile(tracings.sides[train], [0.05, 0.95]))
    segmenter = Segmenter(graph, Viewing((low, high)))

    def signs(sample: int) -> tuple[float, ...] | None:
        picture = Image.fromarray(tracings.copy(sample)[0][0])
        (view, flags), leaves = segmenter.overview(picture), segmenter.leaves_or_none(picture)
        if not leaves:
            return None
        return clutter(view, flags), border_share(flags), -green_share(view, flags), -sureness(leaves)

    some = np.random.default_rng(seed).permutation(train)[:_LIMIT_PHOTOS]
    if not (found := list(filter(None, ordered_map(signs, some)))):
        raise LeafwiseError("The segmenter finds none of its own training leaves. Raise --set effort.")
    busy, on_border, green, sure = np.abs(np.quantile(found, 0.9, axis=0, method="higher")).tolist()
    return Viewing(
        (low, high),
        most_clutter=round(max(_CLUTTER, 1.5 * busy), 3) if np.isfinite(busy) else None,
        most_on_border=round(max(_ON_BORDER, on_border + 0.2), 3),
        least_green=round(min(_GREEN, green / 4), 3),
        least_sureness=round(min(_SURENESS, 1 - 3 * (1 - sure)), 3),
    )
