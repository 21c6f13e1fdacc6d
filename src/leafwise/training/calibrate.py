"""Choosing the temperature and the two thresholds, on photos that were not learnt from."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from leafwise.arrays import Floats, Ints
from leafwise.model.head import Calibration
from leafwise.recipes.schema import Answers

_HIGHEST_THRESHOLD = 0.9
# The weight, in photos, of the belief that the slope is near zero.
_SLOPE_PRIOR = 2.0


def calibrate(logits: Floats, distances: Floats, labels: Ints, answers: Answers) -> Calibration:
    count, classes = logits.shape
    photos, best = np.arange(count), logits.argmax(axis=1)
    to_best = distances[photos, :, best]
    # Weibull's rule gives the share that holds on new photos, not the share of these.
    limits = np.quantile(to_best, answers.familiar_share, axis=0, method="weibull").clip(1e-4)
    # Each limit alone keeps that share; widen them until they do so together.
    limits *= max(np.quantile((to_best / limits).max(axis=1), answers.familiar_share, method="weibull"), 1)
    # Platt's targets: forty right out of forty is not proof of certainty.
    doubt = 1 / (count + 2)
    targets = np.full(logits.shape, doubt / (classes - 1))
    targets[photos, labels] = 1 - doubt

    def candidate(guess: Floats) -> Calibration:
        return Calibration(limits, float(np.exp(guess[0])), float(guess[1]), answers.least_confidence)

    def loss(guess: Floats) -> float:
        probabilities = candidate(guess)(logits.astype(np.float64), distances.astype(np.float64))[
            "probabilities"
        ]
        return float(-(targets * np.log(probabilities + 1e-12)).sum() + _SLOPE_PRIOR * guess[1] ** 2)

    calibration = candidate(minimize(loss, np.array([0.0, 0.1]), bounds=[(-4, 3), (0, 2)]).x)
    confidence = calibration(logits, distances)["probabilities"].max(axis=1)
    familiar = (to_best <= limits).all(axis=1)
    threshold = answers.least_confidence
    for threshold in np.arange(answers.least_confidence, _HIGHEST_THRESHOLD + 1e-6, 0.01).tolist():
        answered = familiar & (confidence >= threshold)
        if (best == labels)[answered].sum() >= answers.target_accuracy * answered.sum() > 0:
            break
    return replace(calibration, min_confidence=round(threshold, 4))
