"""Doing runs, one after another, on photos that are decoded once for all that frame them alike."""

from contextlib import ExitStack
from typing import Self

from leafwise.datasets.survey import Survey, file_digest
from leafwise.errors import LeafwiseError, PhotoError, brief
from leafwise.images.store import PixelStore
from leafwise.model.cost import network_cost
from leafwise.model.runtime import Graph
from leafwise.parallel import ordered_map
from leafwise.progress import SILENT
from leafwise.studies.outcome import Failure, Outcome, Tested
from leafwise.studies.plan import Run
from leafwise.training.job import Job
from leafwise.training.learn import learn
from leafwise.training.photos import Photos


class Runner:
    def __init__(self) -> None:
        self._open = ExitStack()
        self._held: tuple[object, Photos] | None = None

    def __call__(self, run: Run, survey: Survey) -> Outcome | Failure:
        try:
            return _outcome(run, self._photos(run, survey))
        except LeafwiseError as error:
            return Failure(str(error))
        except Exception as error:  # Out of memory, or a backbone that breaks: the other runs go on.
            return Failure(f"{type(error).__name__}: {brief(error)}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        self._held = None
        self._open.close()

    def _photos(self, run: Run, survey: Survey) -> Photos:
        samples, key = survey.dataset.samples, (run.framing, run.data)
        if self._held and self._held[0] == key:
            return self._held[1]
        self.release()
        folder = run.resumes.training.parent
        folder.mkdir(parents=True, exist_ok=True)
        store = self._open.enter_context(PixelStore(run.framing.shape, int(survey.rows[-1]) + 1, folder))

        def decode(sample: int) -> None:
            path = samples[sample].path
            try:
                store[survey.rows[sample]] = run.framing.read(path)
            except PhotoError as error:
                raise LeafwiseError(
                    f"{path}: {error}. Every worker must find the photos at this path."
                ) from error
            if file_digest(path) != survey.digests[sample]:
                raise LeafwiseError(f"{path} is not the photo that it was when the study began.")

        list(ordered_map(decode, range(len(samples))))
        self._held = key, Photos.of(survey, store, run.framing.spectrum)
        return self._held[1]


def _outcome(run: Run, photos: Photos) -> Outcome:
    photos.memo.next_training()
    began = photos.memo.clock()
    learnt = learn(Job(run.recipe, run.start, photos, run.split, run.seed, run.resumes, SILENT))
    seconds, finished, test = photos.memo.clock() - began, learnt.finished, run.split.test
    seen = learnt.seen_before
    gmac, depth = photos.memo.get(
        ("cost", run.recipe.network),
        lambda: network_cost(learnt.trained.trunk, finished.classes, photos.input_hw),
    )
    return Outcome(
        fold=Tested.of(finished.val, seen, finished.val_losses),
        test=Tested.of(learnt.predictions(photos, test), seen) if len(test) else Tested([], [], []),
        seconds=seconds,
        parameters=learnt.parameters,
        gmac=gmac,
        depth=depth,
        megabytes=sum(map(len, learnt.members.values())) / 1e6,
        milliseconds=Graph(finished.graph).milliseconds(photos.pixels(0)),
        curve=finished.curve,
        hard_rounds=finished.hard_rounds,
    )
