"""A loaded model, which diagnoses photos."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from PIL import Image

from leafwise.arrays import Flags, Pixels
from leafwise.errors import PhotoError
from leafwise.files import PathLike
from leafwise.images.decode import Photo, fit, fitted, halved, read_picture
from leafwise.images.find import expand
from leafwise.images.trim import trimmed
from leafwise.language import Words
from leafwise.metrics.scores import NO_GRADE, STATUSES
from leafwise.model.archive import BUILTIN, GRAPH, ModelFile, damaged, open_model
from leafwise.model.crops import classes_of_crop, is_healthy
from leafwise.model.results import Candidate, Diagnosis
from leafwise.model.runtime import Graph
from leafwise.model.verdict import OK, Outputs, Verdict, grade_table, judge, pool
from leafwise.parallel import ordered_map

_CANDIDATES = 5


class Model:
    """Safe to share between threads."""

    def __init__(self, file: ModelFile) -> None:
        self.file, self.card = file, file.card
        self._labels = self.card.labels
        self._grades = grade_table(self.card.classes, self.card.grades)
        graph = file.read(GRAPH)
        try:
            self.graph = Graph(graph)
            trial = self.graph(np.zeros((*self.card.input_hw, 3), np.uint8))
            self.judge(trial, np.ones(len(self._labels), bool))
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise damaged(file.path, error) from error

    def framed(self, picture: Image.Image) -> Image.Image:
        """The part of a picture that the model looks at."""
        return trimmed(picture) if self.card.trim else picture

    def pixels(self, photo: Photo) -> Pixels:
        """The graph's input."""
        return fit(self.framed(read_picture(photo, max(self.card.input_hw))), self.card.input_hw)

    def look_at(self, picture: Image.Image) -> Outputs:
        """The outputs that a diagnosis rests on."""
        view = fitted(self.framed(picture), self.card.input_hw)
        # A larger photo has finer spots to lose, and takes longer to decode than to look at properly.
        if self.card.glance is not None and max(picture.size) <= max(view.size):
            glance = self.graph(halved(view))
            if judge(glance, self.card.glance, self._grades).status == OK:
                return glance
        return self.graph(np.asarray(view))

    def judge(self, outputs: Outputs, allowed: Flags | None = None) -> Verdict:
        return judge(outputs, self.card.min_confidence, self._grades, allowed)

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
        allowed, words = classes_of_crop(self.card.classes, crop), Words(lang)
        looks = ordered_map(self._look, expand(photos))
        if together:
            return self._together(looks, allowed, words)
        return (self._describe(path, seen, allowed, words) for path, seen in looks)

    def _look(self, photo: Photo) -> tuple[str | None, Outputs | PhotoError]:
        path = os.fspath(photo) if isinstance(photo, str | os.PathLike) else None
        try:
            picture = read_picture(photo, max(self.card.input_hw))
        except PhotoError as error:
            return path, PhotoError(str(error))  # A fresh one, without the decoder's frames and pixels.
        return path, self.look_at(picture)

    def _describe(
        self, path: str | None, seen: Outputs | PhotoError, allowed: Flags | None, words: Words
    ) -> Diagnosis:
        if isinstance(seen, PhotoError):
            return Diagnosis(path, "error", message=str(seen))
        verdict, probabilities = self.judge(seen, allowed), seen["probabilities"]
        ranked = np.argsort(-probabilities, kind="stable")
        if allowed is not None:
            ranked = ranked[allowed[ranked]]
        candidates = tuple(
            Candidate(self._labels[n], round(float(probabilities[n]), 5)) for n in ranked[:_CANDIDATES]
        )
        ok, advice = verdict.status == OK, f"advice_{STATUSES[verdict.status]}"
        if not ok and allowed is not None and self.judge(seen).status == OK:
            advice = "advice_other_crop"
        return Diagnosis(
            path,
            STATUSES[verdict.status],
            label=self._labels[verdict.best] if ok else None,
            confidence=candidates[0].probability,
            candidates=candidates,
            grade=self.card.grades[verdict.grade] if ok and verdict.grade != NO_GRADE else None,
            message=None if ok else words(advice),
            heat=seen["heat"][verdict.best].copy(),
        )

    def _together(
        self, looks: Iterable[tuple[str | None, Outputs | PhotoError]], allowed: Flags | None, words: Words
    ) -> Iterator[Diagnosis]:
        paths, photos, failures = [], [], []
        for path, seen in looks:
            if isinstance(seen, PhotoError):
                failures.append(self._describe(path, seen, allowed, words))
            else:
                paths.append(path)
                photos.append({**seen, "heat": np.empty((len(self._labels), 0))})
        if photos:
            healthy = np.array([is_healthy(label) for label in self._labels])
            pooled = pool(photos, [self.judge(outputs, allowed) for outputs in photos], healthy)
            yield replace(self._describe(paths[0], pooled, allowed, words), paths=tuple(paths), heat=None)
        yield from failures


ModelLike = PathLike | Model


def load(model: ModelLike = BUILTIN) -> Model:
    """Open a `.leafwise` file, or the built-in model."""
    return model if isinstance(model, Model) else Model(open_model(model))
