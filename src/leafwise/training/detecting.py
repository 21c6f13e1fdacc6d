"""Boxed or traced photos into a detector."""

import numpy as np
from msgspec.structs import replace

from leafwise.arrays import Ints
from leafwise.errors import LeafwiseError
from leafwise.files import PathLike
from leafwise.images.decode import FULL_SIZE, read_picture
from leafwise.model.archive import BUILTIN, DETECTOR, DETECTOR_WEIGHTS, SEGMENTER, names_a_model, open_model
from leafwise.model.card import Detecting, MeasuringCard
from leafwise.model.finder import Finder
from leafwise.model.measurer import open_finder, sighting
from leafwise.model.seen import Seen
from leafwise.parallel import ordered_map
from leafwise.progress import Progress
from leafwise.recipes.backbones import CSP, source_name
from leafwise.recipes.schema import Boxing
from leafwise.severity.boxes import ROUND_FILL
from leafwise.training.boxed import BoxedPhotos, surveyed_boxes
from leafwise.training.job import TracedJob
from leafwise.training.lesions import LearntLesions, traced_split
from leafwise.training.start import Start, imagenet_start, start_name

_FILL_PHOTOS = 120
_FILLS = 0.1, 1.5


def detector_start(how: Boxing, start: PathLike | None, progress: Progress) -> tuple[Boxing, Start]:
    name, backbone = start_name(start), source_name(how.backbone)
    if start is None or not names_a_model(start):
        chosen = imagenet_start(backbone, start, how.pretrained and backbone != CSP, progress)
        return replace(how, backbone=backbone, frozen=how.frozen if chosen.weights else 0), chosen
    model = open_model(start)
    measuring = model.whole_card.measuring
    if measuring and measuring.detecting:
        own, seen = measuring.backbone, Seen.by_measuring(model)
    elif isinstance(model.whole_card, MeasuringCard):
        raise LeafwiseError(
            f"{name} has a segmenter, so it cannot start a detector. Add --set finder=segmenter."
        )
    else:
        own, seen = model.card.backbone, Seen.by(model)
    if backbone not in (own, source_name(Boxing().backbone)):
        raise LeafwiseError(f"{name} is a {own}, so it cannot start a {how.backbone}.")
    return replace(how, backbone=own), Start(name, model, seen)


def learn_detector(job: TracedJob) -> LearntLesions:
    from leafwise.training.box_lesson import BoxLesson, starting_detector
    from leafwise.training.onnx_export import export_detector
    from leafwise.training.teach import teach

    how = job.recipe.detector
    with surveyed_boxes(job) as boxed:
        split, (leaves, size), labels = (
            traced_split(boxed.survey, boxed.percent, job),
            boxed.sizing,
            boxed.labels,
        )
        if not labels:
            raise LeafwiseError(f"No lesion in {job.traced.dataset.source} is large enough to box.")
        job.progress.note("note_lesion_labels", names=", ".join(labels))
        taught = teach(
            lambda: starting_detector(how, len(labels) + (leaves == "boxes"), job.start),
            lambda detector: BoxLesson(detector, boxed.photo, split.train, split.val, how, job.seed),
            export_detector,
            how,
            (boxed.survey.digests, *boxed.boxes, split.train),
            job,
        )
    members, viewing = {DETECTOR: taught.graph, DETECTOR_WEIGHTS: taught.weights}, None
    if leaves == "outlines":
        builtin = open_model(BUILTIN)
        members[SEGMENTER], viewing = builtin.read(SEGMENTER), builtin.measuring.viewing
    detecting = Detecting(tuple(labels), size, leaves, how.least_score, (round(ROUND_FILL, 4),) * len(labels))
    samples = boxed.survey.dataset.samples
    if masked := [n for n in split.train if boxed.percent[n] and not boxed.traced.is_boxed(samples[n].path)]:
        finder = open_finder(viewing, detecting, members.__getitem__)
        some = np.random.default_rng(job.seed).permutation(masked)[:_FILL_PHOTOS]
        detecting = _corrected(detecting, finder, boxed, some)
    return LearntLesions(taught, viewing, detecting, members, boxed.traced, boxed.survey, split)


def _corrected(detecting: Detecting, finder: Finder, boxed: BoxedPhotos, samples: Ints) -> Detecting:
    """With the fills at which its boxes, on traced leaves, add up to the area that was traced."""

    def shares(sample: int) -> list[float]:
        picture = read_picture(boxed.survey.dataset.samples[sample].path, FULL_SIZE)
        seen = sighting(finder.leaves_or_none(picture))
        return list(seen.shares) if seen else [0] * len(detecting.labels)

    found = np.array(list(ordered_map(shares, samples)))
    if not found.any():
        return detecting
    traced = boxed.percent[samples] / 100 @ (found / found.sum(axis=1, keepdims=True).clip(1e-12))
    # One leaf's worth of all labels together steadies a label that has few.
    prior = np.array([traced.sum(), found.sum()]) / len(samples)
    fills = ((traced + prior[0]) / (found.sum(axis=0) + prior[1])).clip(*_FILLS)
    return replace(detecting, fills=tuple(fills.round(4).tolist()), corrected=True)
