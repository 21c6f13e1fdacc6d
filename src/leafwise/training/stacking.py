"""A linear head for cubes: one classifier for each kind of evidence, each trusted as far as it holds up."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from leafwise.arrays import Flags, Floats, Ints
from leafwise.datasets.splits import assign_folds, can_hold_out
from leafwise.model.head import Linear
from leafwise.recipes.schema import HeadStage
from leafwise.training.heads import ABSENT_LOGIT, fit_linear, standardiser

_FOLDS = 5
_SHRINKAGES = np.logspace(-7, 0, 8)
# What it costs, in the log-loss of all the photos, to give a further classifier a weight of one.
_COST = 4.0
_MOST_FOR_TRUST = 3000

Fit = Callable[[Floats, Ints, Floats], Sequence[Linear]]


def fit_stacked(
    features: Floats,
    labels: Ints,
    weights: Floats,
    groups: Ints,
    classes: int,
    parts: tuple[slice, slice],
    stage: HeadStage,
) -> Linear:
    """`parts` are the columns of the mean spectrum and of its deviation. The others are the picture's."""
    columns = np.arange(features.shape[1])
    mean, deviation = (columns[part] for part in parts)
    spectral = partial(_discriminants, classes=classes)
    kinds: list[tuple[Ints, Fit]] = [
        (mean, spectral),
        (deviation, spectral),
        (
            np.setdiff1d(columns, [mean, deviation]),
            lambda values, own, shares: [fit_linear(values, own, shares, classes, stage)],
        ),
    ]

    def fitted(some: Flags) -> list[list[Linear]]:
        return [list(fit(features[some][:, own], labels[some], weights[some])) for own, fit in kinds]

    folds = assign_folds(labels, groups, _FOLDS, 0)
    held = [chosen for n in range(_FOLDS) if (chosen := can_hold_out(labels, groups, folds == n)).any()]
    held = held[: max(1, _FOLDS * _MOST_FOR_TRUST // len(labels))]
    picks, trust = [len(_SHRINKAGES) // 2] * 2 + [0], np.array([1.0, 0, 0])
    if held:
        tested, by_fold = (
            np.concatenate([np.flatnonzero(some) for some in held]),
            [fitted(~some) for some in held],
        )
        logits = [
            np.concatenate(
                [
                    [head(features[some][:, own]) for head in heads[n]]
                    for some, heads in zip(held, by_fold, strict=True)
                ],
                axis=1,
            )
            for n, (own, _) in enumerate(kinds)
        ]
        judged = partial(_trust, labels=labels[tested], weights=weights[tested])
        picks = [int(np.argmin([judged(one[None])[1] for one in own])) for own in logits]
        trust = judged(np.stack([own[pick] for own, pick in zip(logits, picks, strict=True)]))[0]

    matrix, bias = np.zeros((len(columns), classes), np.float32), np.zeros(classes, np.float32)
    for (own, _), heads, pick, share in zip(kinds, fitted(labels >= 0), picks, trust, strict=True):
        matrix[own], bias = share * heads[pick].weights, bias + share * heads[pick].bias
    return Linear(
        matrix, np.where(np.isin(np.arange(classes), labels), bias, ABSENT_LOGIT).astype(np.float32)
    )


def _discriminants(features: Floats, labels: Ints, weights: Floats, classes: int) -> list[Linear]:
    """Fisher's, at each shrinkage. Bands rise and fall together, and only whitening sees past that."""
    centre, scale = standardiser(features)
    values, counts = ((features - centre) * scale).astype(float), np.bincount(labels, weights, classes)
    means = (labels == np.arange(classes)[:, None]) * weights @ values / counts.clip(1e-9)[:, None]
    residuals = (values - means[labels]) * np.sqrt(weights / weights.sum())[:, None]
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    heads = []
    for shrinkage in _SHRINKAGES:
        slopes = axes @ (axes.T @ means.T / (variances.clip(0) + shrinkage)[:, None])
        bias = np.log(counts.clip(1e-9) / counts.sum()) - (means * slopes.T).sum(axis=1) / 2
        heads.append(Linear(slopes * scale[:, None], bias - centre * scale @ slopes))
    return heads


def _trust(logits: Floats, labels: Ints, weights: Floats) -> tuple[Floats, float]:
    """(the best weight for each of `logits`, which are (kinds, photos, classes); the loss then)"""
    # Scaled to like sizes, since an overfitted discriminant's are in the thousands.
    logits = log_softmax(logits.astype(float), axis=2)
    sizes = np.maximum(np.median(-logits.min(axis=2), axis=1) / 8, 1)
    logits, wanted = logits / sizes[:, None, None], labels[:, None] == np.arange(logits.shape[2])

    def loss(shares: Floats) -> tuple[float, Floats]:
        joined = log_softmax(np.tensordot(shares, logits, 1), axis=1)
        slopes = (logits * (np.exp(joined) - wanted) * weights[:, None]).sum(axis=(1, 2))
        return float(_COST * shares.sum() - joined[wanted] @ weights), slopes + _COST

    best = minimize(loss, np.full(len(logits), 0.3), jac=True, bounds=[(1e-4, 5)] * len(logits))
    return best.x / sizes, float(best.fun)
