"""One training of a segmenter: traced photos in, its part of a model and its evidence out."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace
from PIL import Image

from leafwise.arrays import Ints
from leafwise.datasets.dataset import Dataset, Part
from leafwise.datasets.splits import Split, make_split
from leafwise.datasets.traced import Traced
from leafwise.errors import LeafwiseError
from leafwise.files import PathLike
from leafwise.images.background import clutter
from leafwise.images.decode import FULL_SIZE, read_picture
from leafwise.metrics.agreement import Compared, score_measuring
from leafwise.model.archive import (
    BUILTIN,
    SEGMENTER,
    SEGMENTER_SEEN,
    SEGMENTER_WEIGHTS,
    names_a_model,
    open_model,
)
from leafwise.model.card import Measuring, Viewing
from leafwise.model.seen import Seen
from leafwise.model.segmenter import Segmenter
from leafwise.parallel import ordered_map
from leafwise.progress import Progress
from leafwise.recipes.backbones import source_name
from leafwise.recipes.schema import Recipe, Segmenting
from leafwise.training.run import short_name
from leafwise.training.start import INSTALL_TORCH, Start, has_torch, start_name
from leafwise.training.tracings import Tracings, compared, surveyed_tracings, traced_roles

_LEAST_PHOTOS = 5
_CLUTTER_PHOTOS = 100
# Any sheet passes this, however clean the training photos were.
_PLAIN_CLUTTER, _CLUTTER_MARGIN = 2.5, 1.5


@dataclass(frozen=True)
class Segmented:
    card: Measuring
    members: dict[str, bytes]
    seen: Seen
    dataset: Dataset
    groups: list[int]
    parts: list[str]
    scored: list[Compared]
    unreadable: dict[str, str]


def segmenter_start(how: Segmenting, start: PathLike | None, progress: Progress) -> tuple[Segmenting, Start]:
    """Done before any photo is read, so that what is missing fails at once."""
    if not has_torch():
        raise LeafwiseError(
            f"Learning from traced photos needs torch. Run {INSTALL_TORCH} in the leafwise folder. "
            "`leafwise measure` works without it."
        )
    start = BUILTIN if start is None and how.backbone is None and how.pretrained else start
    name = start_name(start)
    if start is not None and names_a_model(start):
        model = open_model(start)
        backbone = model.measuring.backbone
        if source_name(how.backbone or backbone) != backbone:
            raise LeafwiseError(f"{name} measures with a {backbone}, so it cannot start a {how.backbone}.")
        return replace(how, backbone=backbone), Start(name, model, Seen.by(model, SEGMENTER_SEEN))
    backbone = source_name(how.backbone or open_model(BUILTIN).measuring.backbone)
    how = replace(how, backbone=backbone)
    if start is not None:
        return how, Start(name, Path(start).resolve(), Seen.nothing())
    if not how.pretrained:
        return replace(how, frozen=0), Start("random", None, Seen.nothing())

    from leafwise.training.published import published_weights

    return how, Start(backbone, published_weights(backbone, progress), Seen.nothing())


def run_segmenting(
    traced: Traced, recipe: Recipe, start: Start, seed: int, resume: Path, progress: Progress, spared: Seen
) -> Segmented:
    """The `spared` leaves test a classifier that this will join, so they are not learnt from."""
    from leafwise.training.pixel_lesson import teach_segmenter

    how = recipe.segmenter
    with surveyed_tracings(traced, how.size, resume.parent, progress) as tracings:
        survey = tracings.survey
        split = _split(tracings, spared, recipe.answers.held_out, seed)
        graph, weights, parameters, curve = teach_segmenter(
            tracings, split.train, split.val, how, start, seed, resume, progress
        )
        segmenter = Segmenter(graph, _viewing(graph, tracings, split.train, seed))

    tested = split.test if len(split.test) else split.val
    fresh = tested[~survey.shown_before(start.seen.digests, start.seen.fingerprints, survey.leaves)[tested]]
    method = "seen" if not len(fresh) else "test" if len(split.test) else "held_out"
    kept = fresh if len(fresh) else tested

    def compare(sample: int) -> Compared:
        path = survey.dataset.samples[sample].path
        picture = read_picture(path, FULL_SIZE)
        roles = traced_roles(traced, path, picture)
        return compared(sample, survey.leaves[sample], roles, segmenter.leaves_or_none(picture))

    scored = list(progress.track(ordered_map(compare, kept.tolist()), "step_measuring", len(kept)))
    scores = score_measuring(scored, method, len(tested) - len(kept) + len(split.leaked), traced.from_boxes)
    card = Measuring(
        viewing=segmenter.how,
        backbone=how.backbone or "",
        parameters=parameters,
        started_from=start.name,
        data=short_name(traced.dataset.source),
        trained_on=len(split.train),
        unreadable=len(survey.unreadable),
        legend=str(traced.legend),
        scores=scores,
        curve=tuple(curve),
        recipe=msgspec.to_builtins(how),
        seed=seed,
        credits=start.model.measuring.credits if start.model else (),
    )
    seen = start.seen.followed_by(
        Seen(survey.digests[split.train], survey.fingerprints[split.train], kept[:0])
    )
    members = {SEGMENTER: graph, SEGMENTER_WEIGHTS: weights, SEGMENTER_SEEN: seen.packed()}
    return Segmented(
        card,
        members,
        seen,
        survey.dataset,
        survey.leaves.tolist(),
        split.parts(len(survey.rows)),
        scored,
        survey.unreadable,
    )


def _split(tracings: Tracings, spared: Seen, held_out: float, seed: int) -> Split:
    survey = tracings.survey
    is_spared = survey.shown_before(spared.digests, spared.fingerprints, survey.leaves)
    parts: list[Part | None] = [
        "val" if spare and sample.part != "test" else sample.part
        for sample, spare in zip(survey.dataset.samples, is_spared, strict=True)
    ]
    learnable = np.array([part in (None, "train") for part in parts])
    if learnable.sum() < _LEAST_PHOTOS or not tracings.percent[learnable].any():
        cause = "".join(f" {path}: {why}." for path, why in list(survey.unreadable.items())[:1])
        raise LeafwiseError(
            f"{survey.dataset.source} has {learnable.sum()} usable training photos. It needs at least "
            f"{_LEAST_PHOTOS}, some with lesions; twenty is a good start.{cause}"
        )
    # Light, middling and heavy disease are each held out in proportion.
    thirds = np.searchsorted(np.quantile(tracings.percent[learnable], [1 / 3, 2 / 3]), tracings.percent)
    return make_split(parts, thirds, survey.leaves, np.zeros(len(parts), bool), held_out, seed)


def _viewing(graph: bytes, tracings: Tracings, train: Ints, seed: int) -> Viewing:
    """The sizes of the training leaves, and how busy their backgrounds were."""
    low, high = (max(16, round(side)) for side in np.quantile(tracings.sides[train], [0.05, 0.95]))
    segmenter = Segmenter(graph, Viewing((low, high), None))

    def look(sample: int) -> float:
        return clutter(*segmenter.overview(Image.fromarray(tracings.copy(sample)[0][0])))

    some = np.random.default_rng(seed).permutation(train)[:_CLUTTER_PHOTOS]
    usual = float(np.quantile(list(ordered_map(look, some)), 0.9, method="higher"))
    return Viewing((low, high), max(_PLAIN_CLUTTER, _CLUTTER_MARGIN * usual) if np.isfinite(usual) else None)
