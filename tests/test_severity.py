from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from leafwise import LeafwiseError
from leafwise.datasets.scale_table import read_scale
from leafwise.metrics.agreement import Compared, concordance, quadratic_kappa, score_measuring
from leafwise.severity.edges import fit_edges
from leafwise.severity.epidemic import audpc, severity_index
from leafwise.severity.layout import reading_order
from leafwise.severity.leaf_map import LESION, LeafMap, painted, percent_diseased
from leafwise.severity.scales import in_order, parse_scale

seeds = st.integers(0, 2**32 - 1)


def test_the_textbook_examples():
    assert severity_index([2, 3, 1, 1, 3, 4, 5, 0, 2, 5, 2, 1], 6) == pytest.approx(40.28, abs=0.005)
    assert audpc(range(0, 43, 7), [8, 13, 78, 92, 99, 99.5, 99.9]) == pytest.approx(3048.15)


@pytest.mark.parametrize(
    ("scale", "grades"),
    [
        ("horsfall-barratt", {0: "0", 0.01: "1", 3: "1", 3.01: "2", 50: "5", 97: "9", 99.9: "10", 100: "11"}),
        ("Coffee", {0.09: "0", 0.1: "1", 5: "1", 15: "3", 15.1: "4"}),
        ("无=0，轻=<10%，重=100", {0: "无", 9.9: "轻", 10: "重"}),
    ],
)
def test_scales_put_each_edge_on_its_stated_side(scale, grades):
    assert {percent: parse_scale(scale).grade(percent) for percent in grades} == grades


@pytest.mark.parametrize(
    "text", ["barratt", "a=5,b=5,c", "a=5,A=9", "a=x,b", "a=5", "a=-1,b", "a=,b=3", "a=nan,b"]
)
def test_a_wrong_scale_is_refused(text):
    with pytest.raises(LeafwiseError, match="scale"):
        parse_scale(text)


@given(st.text("ab01=,<>.% ", max_size=14))
def test_any_scale_that_parses_is_given_again_by_its_name(text):
    try:
        scale = parse_scale("z=0," + text)
    except LeafwiseError:
        return
    again = parse_scale(scale.name)
    assert all(again.grade(value) == scale.grade(value) for value in (0, 0.05, 0.1, 1, 10, 100))


def test_a_scale_from_a_spreadsheet(tmp_path):
    (tmp_path / "s.csv").write_bytes("分级标准\n等级;上限(%)\n0;0\n1;2,5\n\n3;\n".encode("gbk"))
    assert read_scale(tmp_path / "s.csv").name == "0=0,1=2.5,3"


@pytest.mark.parametrize(
    "grades",
    [
        "2 2.25 2.5 10",
        "low medium high",
        "general serious",
        "轻 中 重",
        "HR R MR MS S HS",
        "IV V IX",
        "G2 G10",
        "L M H",
        "R I S",
        "<5% 5-25% >25%",
        "healthy diseased",
    ],
)
def test_grades_are_ordered_by_meaning(grades):
    assert in_order(grades.split()[::-1]) == grades.split()


def test_grades_in_no_known_order_are_not_guessed():
    assert in_order(["bad", "fine", "awful"]) is None


@given(seeds)
def test_concordance_and_kappa_follow_their_definitions(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.permutation(np.arange(20) % 5), rng.integers(5, size=20)
    lin = 2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)
    assert concordance(x, y).ccc == pytest.approx(lin)
    assert quadratic_kappa(x, y) == pytest.approx(
        cohen_kappa_score(x, y, labels=range(5), weights="quadratic")
    )


def test_a_steady_overestimate_is_bias_and_an_unmeasured_photo_is_a_miss():
    photos = [Compared(n, n, n, n + 5.0, 10, 10) for n in range(10)] + [Compared(10, 10, 3, None, 0, 100)]
    scores = score_measuring(photos, "test", 0, False)
    assert (scores.ccc_precision, scores.mean_error) == pytest.approx((1, 5))
    assert scores.ccc_interval[0] < scores.severity_ccc == pytest.approx(16.5 / 41.5)
    assert (scores.lesion_iou, scores.answered) == (0.5, 10 / 11)


@given(seeds)
def test_fitted_edges_are_as_good_as_any(seed):
    rng = np.random.default_rng(seed)
    percent, grades = rng.integers(8, size=12).astype(float), rng.integers(3, size=12)

    def right(edges):
        return (np.searchsorted(edges, percent) == grades).sum()

    edges = fit_edges(percent, grades, np.ones(12), 3)
    assert edges == sorted(edges)
    assert right(edges) == max(map(right, combinations_with_replacement(np.arange(-0.5, 8), 2)))


@given(seeds, st.integers(1, 4), st.integers(1, 6), st.floats(-0.1, 0.1))
def test_a_sloping_uneven_tray_is_read_row_by_row(seed, rows, columns, slope):
    rng = np.random.default_rng(seed)
    centres = np.array([(100 * c, 130 * r + 100 * c * slope) for r in range(rows) for c in range(columns)])
    centres, halves = centres + rng.uniform(-6, 6, centres.shape), rng.uniform(28, 42, centres.shape)
    shuffled = rng.permutation(len(centres))
    boxes = np.hstack([centres - halves, centres + halves])[shuffled]
    assert shuffled[reading_order(boxes.tolist())].tolist() == list(range(len(centres)))


@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 40))
def test_lesions_are_placed_and_sized_in_the_photo(across, down, left):
    chance = np.zeros((20, 30), np.float32)
    chance[4:8, 10:15], chance[15, 2] = 0.9, 0.9
    leaf = LeafMap((left, 7, left + 30 * across, 7 + 20 * down), np.ones((20, 30), bool), chance)
    (spot,) = leaf.spots
    assert spot.box == (left + 10 * across, 7 + 4 * down, left + 15 * across, 7 + 8 * down)
    assert (spot.area, percent_diseased([leaf])) == pytest.approx((20 * across * down, 100 * 20 / 600))
    x0, y0, x1, y1 = spot.box
    assert (painted([leaf], (200, 120))[y0:y1, x0:x1] == LESION).mean() > 0.8
