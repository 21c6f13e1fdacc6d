"""What is wrong with a data set."""

from collections.abc import Iterable

import msgspec
import numpy as np
from scipy.special import softmax
from sklearn.ensemble import ExtraTreesClassifier

from leafwise.arrays import Flags, Floats, Ints
from leafwise.datasets.groups import members_of, with_user_groups
from leafwise.datasets.splits import assign_folds, leaked_photos
from leafwise.datasets.survey import Survey

_BLURRED_ABOVE, _DARK_BELOW, _TINY_BELOW = 0.7, 0.2, 96
_IMBALANCED_FROM = 5.0
_SHORTCUT_FROM = 0.15
_MOST_SUSPECTS, _SUSPECT_BELOW = 24, 0.1
_BACKGROUND_PHOTOS, _TREES = 3000, 30
_FOLDS = 5


class Background(msgspec.Struct, frozen=True):
    accuracy: float
    """Of a random forest that sees eight border pixels, on leaves that it did not learn from."""
    chance: float
    """Of always answering the largest class."""
    gives_class_away: bool


class Suspect(msgspec.Struct, frozen=True):
    path: str
    label: str
    looks_like: str
    probability: float


class Findings(msgspec.Struct, frozen=True):
    count: int
    leaves: int
    classes: dict[str, int]
    empty_classes: list[str]
    imbalance: float
    """Largest class over smallest."""
    imbalanced: bool
    groups: list[list[str]]
    exact_copies: list[list[str]]
    across_splits: list[list[str]]
    leaked: list[str]
    under_two_labels: list[list[str]]
    background: Background | None
    suspect_labels: list[Suspect]
    unreadable: dict[str, str]
    blurred: list[str]
    dark: list[str]
    tiny: list[str]
    rows_without_photo: list[str]
    unlabelled_photos: int


def find_faults(survey: Survey) -> Findings:
    dataset, leaves = survey.dataset, survey.leaves
    labels, counts = dataset.label_numbers(), dataset.class_counts
    paths = np.array([str(sample.path) for sample in dataset.samples], object)
    parts = [sample.part for sample in dataset.samples]
    groups = with_user_groups(leaves, dataset)
    folds = assign_folds(labels, groups, _FOLDS, seed=0)
    same_leaf = members_of(leaves)

    def named(sets: Iterable[Ints]) -> list[list[str]]:
        return [paths[members].tolist() for members in sets]

    imbalance = max(counts.values()) / min(counts.values())
    testable = len(counts) > 1 and len(set(folds)) > 1
    return Findings(
        count=len(labels),
        leaves=len(set(leaves)),
        classes=counts,
        empty_classes=dataset.empty_classes,
        imbalance=imbalance,
        imbalanced=imbalance >= _IMBALANCED_FROM,
        groups=named(same_leaf),
        exact_copies=named(members_of(survey.digests)),
        across_splits=named(members for members in same_leaf if len({parts[n] for n in members}) > 1),
        leaked=paths[leaked_photos(parts, groups)].tolist(),
        under_two_labels=named(members for members in same_leaf if len(set(labels[members])) > 1),
        background=_background(survey.borders, labels, folds) if testable else None,
        suspect_labels=_suspects(survey, labels, folds) if testable else [],
        unreadable=survey.unreadable,
        blurred=paths[survey.blurriness > _BLURRED_ABOVE].tolist(),
        dark=paths[survey.highlight < _DARK_BELOW].tolist(),
        tiny=paths[survey.short_side < _TINY_BELOW].tolist(),
        rows_without_photo=dataset.rows_without_photo,
        unlabelled_photos=dataset.unlabelled_photos,
    )


def contradicted(digests: Ints, labels: Ints) -> Flags:
    """Identical files under two labels: one label is wrong, and nothing says which."""
    flags = np.zeros(len(labels), bool)
    for members in members_of(digests):
        flags[members] = len(set(labels[members])) > 1
    return flags


def _background(borders: Floats, labels: Ints, folds: Ints) -> Background:
    rng = np.random.default_rng(0)
    tested = folds % 2 == 1
    learn, test = (rng.permutation(np.flatnonzero(side))[:_BACKGROUND_PHOTOS] for side in (~tested, tested))
    forest = ExtraTreesClassifier(_TREES, min_samples_leaf=2, random_state=0)
    accuracy = float(forest.fit(borders[learn], labels[learn]).score(borders[test], labels[test]))
    chance = float(np.bincount(labels[test]).max() / len(test))
    luck = 2 * np.sqrt(chance * (1 - chance) / len(test))
    return Background(accuracy, chance, bool(accuracy - chance >= max(_SHORTCUT_FROM, luck)))


def _suspects(survey: Survey, labels: Ints, folds: Ints) -> list[Suspect]:
    """Photos whose label is least likely by linear discriminants that were fitted without them.

    scikit-learn's would shrink a covariance for each class, which is slow with many.
    """
    features, classes = survey.appearance, survey.dataset.classes
    probabilities = np.empty((len(labels), len(classes)), np.float32)
    judged = np.zeros(len(labels), bool)
    for fold in np.unique(folds):
        asked = folds == fold
        known, known_labels = features[~asked], labels[~asked]
        counts = np.bincount(known_labels, minlength=len(classes))
        means = np.stack([known[known_labels == n].sum(0) / max(count, 1) for n, count in enumerate(counts)])
        residuals = known - means[known_labels]
        covariance = residuals.T @ residuals / len(known)
        ridge = np.trace(covariance) / len(known) + 1e-3
        slopes = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), means.T)
        logits = features[asked] @ slopes - (means * slopes.T).sum(axis=1) / 2
        probabilities[asked] = softmax(np.where(counts > 0, logits, -np.inf), axis=1)
        judged[asked] = counts[labels[asked]] >= 3
    own = np.where(judged, probabilities[np.arange(len(labels)), labels], 1)
    samples = survey.dataset.samples
    return [
        Suspect(
            str(samples[n].path),
            samples[n].label,
            classes[probabilities[n].argmax()],
            float(probabilities[n].max()),
        )
        for n in np.argsort(own, kind="stable")[:_MOST_SUSPECTS]
        if own[n] < _SUSPECT_BELOW
    ]
