import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from leafwise.metrics.calibration import calibration_error
from leafwise.metrics.classification import accuracy_interval
from leafwise.metrics.scores import Predictions, score
from leafwise.recipes.schema import Answers
from leafwise.training.calibrate import calibrate
from leafwise.training.heads import fit_familiarity


def test_scores_agree_with_scikit_learn_and_leave_out_leaks():
    rng, numbers, none = np.random.default_rng(0), np.arange(200), np.full(200, -1)
    true, predicted, status = rng.integers(0, 4, 200), rng.integers(0, 4, 200), rng.integers(0, 3, 200)
    scores, _ = score(
        Predictions(numbers, numbers, true, predicted, rng.random(200), status, none, none, none),
        numbers < 50,
        "test",
    )
    assert (scores.count, scores.leaked, scores.accuracy_with_leaked) == (150, 50, np.mean(true == predicted))
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(true[50:], predicted[50:])
    )
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(true[50:], predicted[50:], average="macro"))
    assert scores.accuracy_when_answered == np.mean((true == predicted)[50:][status[50:] == 0])


def test_copies_of_a_leaf_do_not_narrow_the_interval():
    right = np.arange(100) < 90
    assert accuracy_interval(right, np.arange(100)) == pytest.approx((0.8256, 0.9448), abs=1e-4)
    assert accuracy_interval(right.repeat(5), np.arange(100).repeat(5)) == pytest.approx(
        (0.8256, 0.9448), abs=1e-4
    )


def test_calibration_error_by_hand():
    assert calibration_error(
        np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 1], bool)
    ) == pytest.approx(0.45)


def test_calibration_finds_the_true_temperature():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(3000, 4))
    labels = (softmax(logits, axis=1).cumsum(axis=1) < rng.random((3000, 1))).sum(axis=1)
    found = calibrate(3 * logits, np.ones((3000, 2, 4)), labels, Answers())
    assert found.sharpness == pytest.approx(1 / 3, rel=0.1)
    assert found.min_confidence > Answers().least_confidence


def test_distance_forgives_the_directions_in_which_a_class_varies():
    rng = np.random.default_rng(0)
    usual, unusual, apart = np.linalg.qr(rng.normal(size=(40, 3)))[0].T
    labels = np.arange(400) % 2
    features = (
        np.outer(8 * labels, apart)
        + np.outer(2 * rng.normal(size=400), usual)
        + 0.1 * rng.normal(size=(400, 40))
    )
    distances = fit_familiarity(features, labels, 2)(np.stack([2 * usual, 2 * unusual]))[:, 0]
    assert 0 < 5 * distances[0, 0] < min(distances[1, 0], distances[0, 1])
