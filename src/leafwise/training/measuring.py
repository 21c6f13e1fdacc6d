"""One training of a segmenter or a detector: traced photos in, its part of a model and its evidence out."""

from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from leafwise.datasets.survey import Survey
from leafwise.datasets.traced import Traced
from leafwise.extras import require_extra
from leafwise.files import PathLike
from leafwise.images.decode import FULL_SIZE, read_picture
from leafwise.metrics.agreement import Compared
from leafwise.model.archive import BUILTIN, DETECTOR_SEEN, SEGMENTER_SEEN, ModelFile, open_model
from leafwise.model.card import Card, Measuring
from leafwise.model.measurer import Measurer, open_finder
from leafwise.model.seen import Seen
from leafwise.parallel import ordered_map
from leafwise.progress import Progress
from leafwise.recipes.schema import Recipe
from leafwise.training.detecting import detector_start, learn_detector
from leafwise.training.job import TracedJob
from leafwise.training.marking import compared, fresh_photos, marked
from leafwise.training.run import short_name
from leafwise.training.segmenting import learn_segmenter, segmenter_start
from leafwise.training.start import Start
from leafwise.training.tracings import traced_roles


@dataclass(frozen=True)
class MeasuringPart:
    card: Measuring
    members: dict[str, bytes]
    seen: Seen

    @staticmethod
    def of(model: ModelFile) -> "MeasuringPart":
        members = {name: model.read(name) for name in model.measuring_members}
        return MeasuringPart(
            replace(Measurer(model).card, in_diagnosis=True), members, Seen.by_measuring(model)
        )


@dataclass(frozen=True)
class TrainedPart(MeasuringPart):
    traced: Traced
    survey: Survey
    parts: list[str]
    scored: list[Compared]


def finder_for(recipe: Recipe, traced: Traced) -> str:
    named = recipe.lesions.finder
    return named if named != "as_drawn" else "detector" if traced.from_boxes else "segmenter"


def measuring_start(
    recipe: Recipe, traced: Traced, start: PathLike | None, progress: Progress
) -> tuple[Recipe, Start]:
    """Done before any photo is read, so that what is missing fails at once."""
    require_extra("train", "Learning from traced photos needs torch.", "`leafwise measure` works without it.")
    if finder_for(recipe, traced) == "detector":
        boxing, chosen = detector_start(recipe.detector, start, progress)
        return replace(recipe, detector=boxing), chosen
    segmenting, chosen = segmenter_start(recipe.segmenter, start, progress)
    return replace(recipe, segmenter=segmenting), chosen


def run_measuring(job: TracedJob) -> TrainedPart:
    detects, start = finder_for(job.recipe, job.traced) == "detector", job.start
    learnt = learn_detector(job) if detects else learn_segmenter(job)
    how, survey, split = job.recipe.detector if detects else job.recipe.segmenter, learnt.survey, learnt.split
    finder = open_finder(learnt.viewing, learnt.detecting, learnt.members.__getitem__)
    tested = split.test if len(split.test) else split.val
    kept, all_seen = fresh_photos(survey, start.seen, tested)

    def compare(sample: int) -> Compared:
        path = survey.dataset.samples[sample].path
        picture = read_picture(path, FULL_SIZE)
        roles = traced_roles(learnt.traced, path, picture)
        return compared(finder, learnt.traced, path, picture, roles, sample, survey.leaves[sample])

    scored = list(job.progress.track(ordered_map(compare, kept.tolist()), "step_measuring", len(kept)))
    method = "seen" if all_seen else "test" if len(split.test) else "held_out"
    inherited = start.model.whole_card if start.model else None
    credits = inherited.measuring.credits if inherited and inherited.measuring else ()
    if detects:
        credits += inherited.credits if isinstance(inherited, Card) else ()
        credits += open_model(BUILTIN).measuring.credits if learnt.viewing else ()
    card = Measuring(
        viewing=learnt.viewing,
        detecting=learnt.detecting,
        backbone=how.backbone or "",
        parameters=learnt.taught.parameters,
        started_from=start.name,
        data=short_name(job.traced.dataset.source),
        trained_on=len(split.train),
        unreadable=len(survey.unreadable),
        legend=str(job.traced.legend),
        scores=marked(scored, finder, learnt.traced, method, len(tested) - len(kept) + len(split.leaked)),
        curve=tuple(learnt.taught.curve),
        recipe=msgspec.to_builtins(how),
        seed=job.seed,
        credits=tuple(dict.fromkeys(credits)),
    )
    seen = start.seen.followed_by(Seen.of(survey, split.train))
    if job.classified:  # Framed anew, they would not be recognised later.
        twins = survey.twins_in(job.classified)[split.train]
        seen = seen.followed_by(Seen.of(job.classified, twins[twins >= 0]))
    members = learnt.members | {DETECTOR_SEEN if detects else SEGMENTER_SEEN: seen.packed()}
    return TrainedPart(card, members, seen, learnt.traced, survey, split.parts(len(survey.rows)), scored)
