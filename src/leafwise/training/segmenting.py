"""One training of a segmenter: traced photos in, its part of a model and its evidence out."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace
from PIL import Image

from leafwise.arrays import Ints
from leafwise.datasets.dataset import Part
from leafwise.datasets.splits import Split, make_split
from leafwise.datasets.survey import Survey
from leafwise.datasets.traced import Traced
from leafwise.errors import LeafwiseError
from leafwise.files import PathLike
from leafwise.images.background import border_share, clutter, green_share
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
from leafwise.model.segmenter import Segmenter, sureness
from leafwise.parallel import ordered_map
from leafwise.progress import Progress
from leafwise.recipes.backbones import source_name
from leafwise.recipes.schema import Recipe, Segmenting
from leafwise.training.run import short_name
from leafwise.training.start import INSTALL_TORCH, Start, has_torch, start_name
from leafwise.training.tracings import Tracings, compared, surveyed_tracings, traced_roles

_LEAST_PHOTOS = 5
_LIMIT_PHOTOS = 100
# Leaves on any plain sheet pass these, however alike the training photos were.
_CLUTTER, _ON_BORDER, _GREEN, _SURENESS = 2.5, 0.35, 0.03, 0.99


@dataclass(frozen=True)
class Segmented:
    card: Measuring
    members: dict[str, bytes]
    seen: Seen
    survey: Survey
    parts: list[str]
    scored: list[Compared]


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
    return Segmented(card, members, seen, survey, split.parts(len(survey.rows)), scored)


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
