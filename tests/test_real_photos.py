"""Floors well under the figures in docs/benchmarks.md: they catch a break, not a drift."""

import numpy as np
import pytest

import leafwise


@pytest.mark.parametrize(
    ("name", "folder", "crop"), [("lab: tomato", "tomato", "tomato"), ("field: field", "field", None)]
)
def test_the_builtin_card_tells_the_truth(real_data, name, folder, crop):
    scores = leafwise.evaluate(
        "builtin", real_data / folder / "test", crop=crop, limit_to_crop=False, robustness=False
    )
    stated = leafwise.info().other_scores[name]
    assert (scores.accuracy, scores.answered) == pytest.approx((stated.accuracy, stated.answered), abs=0.015)


def test_the_builtin_model_names_no_disease_without_a_leaf(real_data):
    assert np.mean([r.status == "ok" for r in leafwise.diagnose(real_data / "unknown/not-leaves")]) <= 0.1


def test_check_finds_the_copies_and_the_shortcut_in_citrus(real_data):
    findings = leafwise.check(real_data / "citrus")
    assert findings.background.gives_class_away
    assert 0.7 < findings.leaves / findings.count < 0.95
