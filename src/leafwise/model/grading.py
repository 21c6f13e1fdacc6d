"""A model's outputs as each source of the grade would have them: classifier, area, detector or fusion."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leafwise.arrays import Flags, Floats
from leafwise.model.card import Grading
from leafwise.model.crops import is_healthy
from leafwise.model.verdict import Outputs
from leafwise.names import name_key
from leafwise.severity.edges import grade_scores
from leafwise.severity.fusion import classifier_table, detector_table, fused


class Sighting(NamedTuple):
    """The lesions of all of a photo's leaves. Only a detector fills the lists, by its own labels."""

    percent: float
    scores: Sequence[float] = ()
    """The boxes' mean scores."""
    shares: Sequence[float] = ()
    """The area of the boxes' union, over the leaves'."""
    strongest: float = 0
    """The best box's score."""


class Voting:
    """How a detector's labels speak for a classifier's. One that names no class speaks for every disease."""

    def __init__(self, labels: Sequence[str], classes: Sequence[str]) -> None:
        self._healthy = np.array([is_healthy(name) for name in classes])
        same = np.array([[name_key(label) == name_key(name) for name in classes] for label in labels])
        self._speaks_for = np.where(same.any(axis=1, keepdims=True), same, ~self._healthy)

    def shares(self, sighting: Sighting) -> Floats:
        return np.array(sighting.shares) @ self._speaks_for

    def votes(self, sighting: Sighting) -> Floats:
        if not any(sighting.shares):
            return self._healthy / max(1, self._healthy.sum())
        return np.array(sighting.scores) / self._speaks_for.sum(axis=1).clip(1) @ self._speaks_for


def by_source(
    outputs: Outputs, sighting: Sighting | None, grading: Grading, allowed: Flags, voting: Voting | None
) -> dict[str, Outputs]:
    """Where no leaf was found, every source gives the classifier's answer."""
    names = ["classifier", "area", *["detector", "fusion"] * bool(voting)]
    sources = dict.fromkeys(names, outputs)
    if sighting is None:
        return sources
    probabilities = outputs["probabilities"]
    edges = np.array(grading.edges[probabilities.argmax()])
    sources["area"] = {**outputs, "grade_probabilities": grade_scores(sighting.percent, edges)}
    if not (voting and (how := grading.fusion)):
        return sources

    def answering(table: Floats, diseases: Floats) -> Outputs:
        best = diseases.argmax()
        # The classifier's probabilities are calibrated, and stand wherever its disease does.
        own = probabilities if best == probabilities.argmax() else diseases / max(diseases.sum(), 1e-9)
        return {**outputs, "probabilities": own, "grade_probabilities": table[best]}

    shares, votes = voting.shares(sighting), voting.votes(sighting)
    detector = detector_table(votes, shares, np.array(how.thresholds), how.softness, allowed)
    both = fused(
        classifier_table(probabilities, outputs["grade_probabilities"], allowed), detector, how.alpha
    )
    # Where its labels cannot tell two diseases apart, the classifier does.
    sources["detector"] = answering(
        detector, (shares if shares.any() else votes) * (1 + 1e-6 * probabilities)
    )
    sources["fusion"] = answering(both, both.max(axis=1))
    return sources


def main_disease(sighting: Sighting | None, labels: int) -> Outputs:
    """A detector's own answer: each label's part of the boxed area, times the best box's score."""
    shares = np.array(sighting.shares) if sighting else np.zeros(labels)
    parts = shares / shares.sum() * sighting.strongest if sighting and shares.any() else shares
    return {"probabilities": parts, "unfamiliarity": np.full(labels, 0 if sighting else np.inf)}
