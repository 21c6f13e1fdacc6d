"""Fitting on fixed features: a linear classifier, and the distance to each class."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils.extmath import randomized_svd

from leafwise.arrays import Floats, Ints, unit_rows
from leafwise.model.head import Distance, Familiarity, Linear
from leafwise.recipes.schema import HeadStage

ABSENT_LOGIT = -100.0
_DIRECTIONS = 256
# Little shrinkage catches what varies as no leaf does: a street, a face. Much catches what is made of
# familiar parts but fits no class: another crop. Neither does the other's job.
_SHRINKAGES = (0.05, 6.0)


def fit_linear(features: Floats, labels: Ints, weights: Floats, classes: int, stage: HeadStage) -> Linear:
    """Logistic regression or an SVM on standardised features, with the standardising folded in."""
    matrix = np.zeros((features.shape[1], classes), np.float32)
    bias = np.full(classes, ABSENT_LOGIT, np.float32)
    present = np.unique(labels)
    if len(present) == 1:
        bias[present] = 0
        return Linear(matrix, bias)
    centre, scale = standardiser(features)
    kind = LinearSVC if stage.classifier == "svm" else LogisticRegression
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Stopping early is only more penalty.
        fitted = kind(C=1 / stage.penalty, tol=1e-3, random_state=0).fit(
            (features - centre) * scale, labels, weights
        )
    slopes, offsets = fitted.coef_.T, fitted.intercept_
    if len(present) == 2:  # scikit-learn then fits only the difference.
        halves = np.array([-1, 1]) * (
            1 if stage.classifier == "svm" else 0.5
        )  # As against-the-rest SVMs would.
        slopes, offsets = slopes * halves, offsets * halves
    matrix[:, present] = slopes * scale[:, None]
    bias[present] = offsets - centre @ matrix[:, present]
    return Linear(matrix, bias)


def fit_familiarity(features: Floats, labels: Ints, classes: int) -> Familiarity:
    centre, scale = standardiser(features)
    unit = unit_rows((features - centre) * scale)
    means = np.stack([unit[labels == n].sum(axis=0) for n in range(classes)])
    means /= np.maximum(np.bincount(labels, minlength=classes), 1)[:, None]
    residuals = unit - means[labels]
    rank = min(_DIRECTIONS, *residuals.shape)
    _, singular, axes = randomized_svd(residuals, rank, n_iter=1, random_state=0)
    variances = singular**2 / len(unit)

    def distance(shrinkage: float) -> Distance:
        floor = shrinkage * variances.sum() / _DIRECTIONS + 1e-6
        # Rounded as it will be stored, before anything is derived from it.
        stored = (axes.T * np.sqrt(variances / (variances + floor))).astype(np.float16)
        directions = stored.astype(np.float32)
        usual = means @ directions
        constant = 1 + np.square(means).sum(axis=1) - np.square(usual).sum(axis=1)
        return Distance(stored, Linear(-2 * (means - usual @ directions.T).T, constant))

    return Familiarity(centre, scale, tuple(map(distance, _SHRINKAGES)))


def standardiser(features: Floats) -> tuple[Floats, Floats]:
    spread = features.std(axis=0)
    # The floor keeps a nearly dead feature from being blown up into noise.
    return features.mean(axis=0), 1 / (spread + 0.1 * spread.mean() + 1e-6)
