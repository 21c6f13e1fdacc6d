"""A loaded model, which diagnoses and measures photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from leafwise.arrays import Flags
from leafwise.errors import LeafwiseError, PhotoError
from leafwise.files import PathLike
from leafwise.images.decode import (
    Photo,
    path_of,
    read_picture,
    require_true_colour,
    shrinkage,
)
from leafwise.images.find import expand
from leafwise.language import Words
from leafwise.metrics.scores import NO_GRADE, STATUSES
from leafwise.model.archive import BUILTIN, GRAPH, ModelFile, damaged, open_model
from leafwise.model.card import Card, ClassInfo
from leafwise.model.crops import classes_of_crop, describe, is_healthy
from leafwise.model.glance import View, outputs_for
from leafwise.model.grading import Voting, by_source, main_disease
from leafwise.model.results import Candidate, Diagnosis, Lesion, Measurement
from leafwise.model.runtime import Graph
from leafwise.model.verdict import OK, Outputs, Verdict, grade_table, judge, pool
from leafwise.names import ANY_LESION
from leafwise.parallel import core_count, ordered_map

if TYPE_CHECKING:
    from leafwise.datasets.scale_table import ScaleLike
    from leafwise.model.measurer import Measurer
    from leafwise.severity.leaf_map import LeafMap

_CANDIDATES, _BATCH = 5, 8
Seen = TypeVar("Seen")


class Look(NamedTuple):
    outputs: Outputs
    percent: float | None = None
    lesions: tuple[Lesion, ...] = ()
    sources: dict[str, Outputs] | None = None
    """The outputs under each source of the grade."""
    measured: tuple[Image.Image, list["LeafMap"]] | None = None
    """The picture and its leaves, for an overlay."""


Looked = tuple[str | None, Look | PhotoError]
"""A photo's path, and what was seen in it."""


class Model:
    """Safe to share between threads."""

    def __init__(self, file: ModelFile) -> None:
        self.file, card = file, file.whole_card
        self.measures = card.measuring is not None and card.measuring.in_diagnosis
        """Whether it does so as it diagnoses."""
        self._detecting = card.measuring.detecting if card.measuring else None
        sides = card.input_hw if isinstance(card, Card) else (0, 0)
        self.at_least = max(*sides, file.measuring.at_least if self.measures else 0)
        """How large a photo must be decoded for `examine`."""
        if not isinstance(card, Card):
            self._grades, self._least = (
                np.empty((0, 0), bool),
                self._detecting.least_score if self._detecting else 1,
            )
            return
        self._grades, self._least = grade_table(card.classes, card.grades), card.min_confidence
        self._voting = Voting(self._detecting.labels, card.labels) if self._detecting else None
        graph = file.read(GRAPH)
        try:
            self.graph = Graph(graph)
            trial = self.graph(np.zeros(card.framing.shape, np.uint8))
            self.judge(trial, np.ones(len(self._labels), bool))
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise damaged(file.path, error) from error

    @property
    def card(self) -> Card:
        return self.file.card

    @property
    def classifies(self) -> bool:
        return isinstance(self.file.whole_card, Card)

    @cached_property
    def classes(self) -> tuple[ClassInfo, ...]:
        """What `diagnose` may answer. A detector alone answers with its lesions' labels."""
        if self._detecting and not self.classifies:
            return tuple(map(describe, self._detecting.labels))
        return self.card.classes

    def classes_of(self, crop: str | None) -> Flags | None:
        if self.classes and crop and not self.classifies:
            raise LeafwiseError("This model is a detector alone, and knows no crops. Name none.")
        return classes_of_crop(self.classes, crop)

    def common_names(self, lang: str) -> dict[str, str]:
        return {entry.label: entry.common_name(lang) for entry in self.classes}

    @cached_property
    def _labels(self) -> list[str]:
        return [entry.label for entry in self.classes]

    @cached_property
    def measurer(self) -> "Measurer":
        from leafwise.model.measurer import Measurer  # OpenCV takes longer to load than a diagnosis does.

        return Measurer(self.file)

    def look_at(self, picture: Image.Image) -> Outputs:
        """The outputs that a diagnosis rests on."""
        return outputs_for([View.of(picture, self.card)], self.graph, self._is_clear)[0]

    def _is_clear(self, glance: Outputs) -> bool:
        return judge(glance, self.card.glance or 0, self._grades).status == OK

    def examine(self, picture: Image.Image) -> Look:
        """`look_at`, with the severity where the model measures as it diagnoses."""
        if not self.measures:
            return Look(self.look_at(picture))
        from leafwise.model.measurer import lesions_of, sighting

        require_true_colour(picture)
        leaves = self.measurer.finder.leaves_or_none(picture)
        seen, sources = sighting(leaves), None
        if not self.classifies:
            outputs = main_disease(seen, len(self.classes))
        elif grading := self.card.grading:
            sources = by_source(self.look_at(picture), seen, grading, self._grades, self._voting)
            outputs = sources[grading.source]
        else:
            outputs = self.look_at(picture)
        return Look(
            outputs,
            round(seen.percent, 3) if seen else None,
            lesions_of(leaves, shrinkage(picture), None),
            sources,
            (picture, leaves),
        )

    def judge(self, outputs: Outputs, allowed: Flags | None = None) -> Verdict:
        return judge(outputs, self._least, self._grades, allowed)

    def diagnose(
        self,
        photos: Photo | Iterable[Photo],
        *,
        crop: str | None = None,
        together: bool = False,
        lang: str | None = None,
    ) -> list[Diagnosis]:
        """One result for each photo, in order. `together` gives one for all, then one for each failure."""
        return list(self.stream(photos, crop=crop, together=together, lang=lang))

    def stream(
        self,
        photos: Photo | Iterable[Photo],
        *,
        crop: str | None = None,
        together: bool = False,
        lang: str | None = None,
    ) -> Iterator[Diagnosis]:
        """`diagnose`, giving each result as soon as it is ready."""
        return self.answers(self.looks(expand(photos)), self.classes_of(crop), Words(lang), together)

    def measure(
        self,
        photos: Photo | Iterable[Photo],
        *,
        scale: "ScaleLike" = None,
        pixels_per_mm: float | None = None,
        leaves: int | None = None,
        lang: str | None = None,
    ) -> list[Measurement]:
        """One result for each leaf, in order. With `leaves`, a photo that has another number is an error."""
        return list(chain.from_iterable(self.measurer.stream(photos, scale, pixels_per_mm, leaves, lang)))

    def look(self, photo: Photo, to_draw: bool = False) -> Looked:
        """Unless `to_draw`, it keeps no pixels."""

        def look(own: Photo) -> Look:
            if self.classifies and self.card.spectrum and not self.measures:  # It needs no rendering.
                return Look(self.graph(self.card.framing.read(own)))
            seen = self.examine(read_picture(own, self.at_least))
            return seen if to_draw else seen._replace(measured=None)

        return path_of(photo), _or_error(look, photo)

    def looks(self, photos: Sequence[Photo]) -> Iterator[Looked]:
        """`look` at each, on every core."""
        if self.measures or not self.classifies or self.card.spectrum:
            return ordered_map(self.look, photos)
        # Many batches for each core, so that none waits long for another's last one.
        size = min(_BATCH, max(1, len(photos) // (16 * core_count())))
        batches = (photos[first : first + size] for first in range(0, len(photos), size))
        return chain.from_iterable(ordered_map(self._look_at_batch, batches))

    def _look_at_batch(self, photos: Sequence[Photo]) -> list[Looked]:
        """All are decoded before any is run, so that each kind of work finds its data in the cache."""
        views = [
            _or_error(lambda own: View.of(read_picture(own, self.at_least), self.card), photo)
            for photo in photos
        ]
        outputs = iter(
            outputs_for([view for view in views if isinstance(view, View)], self.graph, self._is_clear)
        )
        return [
            (path_of(photo), Look(next(outputs)) if isinstance(view, View) else view)
            for photo, view in zip(photos, views, strict=True)
        ]

    def answers(
        self, looks: Iterable[Looked], allowed: Flags | None, words: Words, together: bool
    ) -> Iterator[Diagnosis]:
        if together:
            return self._together(looks, allowed, words)
        return (self.describe(*looked, allowed, words) for looked in looks)

    def describe(
        self, path: str | None, look: Look | PhotoError, allowed: Flags | None, words: Words
    ) -> Diagnosis:
        if isinstance(look, PhotoError):
            return Diagnosis(path, "error", message=str(look))
        seen = look.outputs
        verdict, probabilities = self.judge(seen, allowed), seen["probabilities"]
        ranked = np.argsort(-probabilities, kind="stable")
        if allowed is not None:
            ranked = ranked[allowed[ranked]]
        if not self.classifies:
            ranked = ranked[probabilities[ranked] > 0]
        candidates = tuple(
            Candidate(self._labels[n], round(float(probabilities[n]), 5)) for n in ranked[:_CANDIDATES]
        )
        ok, advice = verdict.status == OK, f"advice_{STATUSES[verdict.status]}"
        if not ok and allowed is not None and self.judge(seen).status == OK:
            advice = "advice_other_crop"
        if not (self.classifies or look.lesions or ok):
            advice = "advice_no_leaf" if look.percent is None else "advice_no_lesion"
        label, measured = self._labels[verdict.best], (ok or not self.classifies) and look.percent is not None
        return Diagnosis(
            path,
            STATUSES[verdict.status],
            label=label if ok else None,
            confidence=candidates[0].probability if candidates else None,
            candidates=candidates,
            grade=self.card.grades[verdict.grade] if ok and verdict.grade != NO_GRADE else None,
            message=None if ok else words(advice),
            heat=seen["heat"][verdict.best].copy() if self.classifies else None,
            severity_percent=look.percent if measured else None,
            lesions=tuple(
                replace(lesion, label=label) if lesion.label == ANY_LESION else lesion
                for lesion in look.lesions
                if measured
            ),
            from_boxes=measured and self.file.measuring.from_boxes,
        )

    def _together(self, looks: Iterable[Looked], allowed: Flags | None, words: Words) -> Iterator[Diagnosis]:
        paths, photos, percents, failures = [], [], [], []
        for path, seen in looks:
            if isinstance(seen, PhotoError):
                failures.append(self.describe(path, seen, allowed, words))
            else:
                paths.append(path)
                photos.append({**seen.outputs, "heat": np.empty((len(self._labels), 0))})
                percents += [] if seen.percent is None else [seen.percent]
        if photos:
            healthy = np.array([is_healthy(label) for label in self._labels])
            pooled = pool(photos, [self.judge(outputs, allowed) for outputs in photos], healthy)
            look = Look(pooled, round(float(np.mean(percents)), 3) if percents else None)
            yield replace(self.describe(paths[0], look, allowed, words), paths=tuple(paths), heat=None)
        yield from failures


def _or_error(look: Callable[[Photo], Seen], photo: Photo) -> Seen | PhotoError:
    try:
        return look(photo)
    except PhotoError as error:
        return PhotoError(str(error))  # A fresh one, without the decoder's frames and pixels.


ModelLike = PathLike | Model


def load(model: ModelLike = BUILTIN) -> Model:
    """Open a `.leafwise` file, or the built-in model."""
    return model if isinstance(model, Model) else Model(open_model(model))
