import csv
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import leafwise
from leafwise import LeafwiseError
from leafwise.datasets.splits import make_folds
from leafwise.metrics.classification import effective_count
from leafwise.metrics.comparison import holm, mean_interval, paired_p_value, share_interval
from leafwise.progress import Progress
from leafwise.studies import runner
from leafwise.studies.study import STUDIES, load_study, study_of, variants_of


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_the_command_gives_every_figure_in_every_form(leaves, tmp_path, cli):
    recipes = ("--recipe", "quick", "--recipe", "hog-svm", "--set", "size=96", "--set", "views=1")
    done = cli("compare", leaves, "--out", "study", *recipes, "--folds", "4", "--format", "json")
    quick, hog = done.json()
    assert "8 of 8 runs to do" in done.stderr
    assert (quick["verdict"], hog["verdict"], quick["count"]) == ("best", "worse", 96)
    assert (
        quick["accuracy_interval"][0] < quick["accuracy"] == pytest.approx(np.mean(quick["fold_accuracies"]))
    )
    assert quick["loss"] < hog["loss"]
    assert quick["test_accuracy"] > 0.85 > hog["test_accuracy"]
    assert quick["parameters"] > 2.9e6 > hog["parameters"] > 0
    assert all(quick[key] > hog[key] > 0 for key in ("gmac", "depth", "megabytes"))

    assert float(table(tmp_path / "study/compare.csv")[1]["f1_low"]) == pytest.approx(
        hog["f1_interval"][0], abs=1e-4
    )
    assert f"| hog-svm | {hog['accuracy']:.1%}" in (tmp_path / "study/compare.md").read_text(encoding="utf-8")
    assert (tmp_path / "study/compare.html").read_text(encoding="utf-8").count("<img") == 3
    folds = [row["fold_of_4"] for row in table(tmp_path / "study/folds.csv")]
    assert [folds.count(name) for name in ("1", "2", "3", "4", "test")] == [24, 24, 24, 24, 32]

    again = cli("compare", leaves, "--out", "study", *recipes, "--folds", "4", "--lang", "zh")
    assert "还需 0 次" in again.stderr
    assert "最佳：quick" in again.stdout


def test_a_killed_study_resumes_and_a_failed_run_ends_no_other(leaves, tmp_path, monkeypatch):
    started, learn = [], runner.learn

    def flaky(job):
        started.append(job.recipe.stages[0].penalty)
        if len(started) == 2:
            raise MemoryError("no room")
        if len(started) == 4:
            raise KeyboardInterrupt
        return learn(job)

    def study(folder, **more):
        return leafwise.compare(
            leaves / "test", tmp_path / folder, recipes="hog-svm", grid={"penalty": [1, 9]}, folds=2, **more
        )

    whole = study("whole")
    monkeypatch.setattr(runner, "learn", flaky)
    with pytest.raises(KeyboardInterrupt):
        study("killed")
    assert [(row.accuracy, row.loss) for row in study("killed")] == [
        (row.accuracy, row.loss) for row in whole
    ]
    assert started == [1, 1, 9, 9, 1, 9]
    study("killed", seed=1)
    assert len(started) == 10


def test_a_row_that_cannot_run_is_reported_beside_the_others(leaves, cli):
    done = cli(
        "compare",
        leaves / "test",
        "--out",
        "s",
        "--recipe",
        "default",
        "--recipe",
        "hog-svm",
        "--folds",
        "2",
        "--format",
        "json",
    )
    assert done.returncode == 1
    assert [(row["status"], row["verdict"]) for row in done.json()] == [("error", None), ("ok", "best")]
    assert "needs torch" in done.json()[0]["message"]


def test_leaves_that_a_start_has_learnt_win_it_nothing(leaves, model_path, tmp_path):
    (tmp_path / "study.toml").write_text(f"""
        folds = 2
        settings = {{ size = 64, views = 1 }}
        [[experiments]]
        rows = [{{ name = "=1+1 <b>|", recipe = "quick", start = '{model_path}' }}, {{ recipe = "hog-svm" }}]
    """)
    rows = leafwise.compare(leaves / "train", tmp_path / "a", study=tmp_path / "study.toml")
    assert [row.verdict for row in rows] == ["seen", "best"]
    assert table(tmp_path / "a/compare.csv")[0]["name"] == "'=1+1 <b>|"
    assert all(
        "<b>" not in (tmp_path / "a" / name).read_text("utf-8") for name in ("compare.html", "compare.md")
    )

    shutil.copytree(leaves / "train", tmp_path / "mixed")
    for photo in leaves.glob("test/*/*"):
        shutil.copy(photo, tmp_path / "mixed" / photo.parent.name / f"new {photo.stem[::-1]}.jpg")
    rows = leafwise.compare(tmp_path / "mixed", tmp_path / "b", study=tmp_path / "study.toml")
    assert rows[0].count == rows[1].count <= 32
    assert rows[0].leaked >= 96


def test_an_estimate_trains_nothing(leaves, tmp_path):
    class Notes(Progress):
        def note(self, key, **values):
            said[key] = values

    said = {}
    assert (
        leafwise.compare(leaves, tmp_path, recipes="quick", folds=10, estimate=True, progress=Notes()) == []
    )
    assert said["note_estimate"]["left"] == 10
    assert float(said["note_estimate"]["minutes"]) > 0
    assert not list(tmp_path.iterdir())


def test_the_shipped_studies_hold_the_articles_experiments():
    def rows(name, **settings):
        return variants_of(*load_study(name), {}, settings, None, None)

    assert {name: len(rows(name, pretrain="x")[0]) for name in STUDIES} == {
        "detector-fusion": 6,
        "dm-mobilenetv3": 22,
        "hard-samples": 13,
        "leaf-transfer": 8,
        "ms-plnet": 8,
    }
    assert [len(v.recipe.pretrain_folders) for v in rows("leaf-transfer", pretrain="x")[0]] == [1] * 4 + [
        0
    ] * 4
    assert list(map(len, rows("leaf-transfer"))) == [4, 4]
    shortened = rows("dm-mobilenetv3", epochs="2", learning_rate="0.5")[0]
    assert {stage.epochs for v in shortened for stage in v.recipe.stages} == {2}
    assert [v.recipe.stages[1].learning_rate for v in shortened if v.experiment == "Learning rate"][1:3] == [
        1e-3,
        1e-4,
    ]


def test_a_grid_crosses_the_recipes_that_have_its_keys():
    def names(grid):
        return [v.name for v in variants_of(*study_of(["default", "quick"]), grid, {}, None, None)[0]]

    assert names({"loss": ["focal", "cross_entropy"], "size": [64]}) == [
        "default, loss=focal, size=64",
        "default, loss=cross_entropy, size=64",
        "quick, size=64",
    ]
    with pytest.raises(LeafwiseError, match="Did you mean 'learning_rate'"):
        names({"learningrate": [1]})
    with pytest.raises(LeafwiseError, match="limit of 500 rows"):
        names({key: range(1, 1000) for key in ("size", "epochs", "effort")})


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_folds_keep_groups_whole_and_leave_the_test_part_alone(seed, count):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 60, 150)
    labels, parts = (
        groups % 3,
        [str(part) for part in rng.choice(["train", "val", "test"], 150, p=[0.7, 0.2, 0.1])],
    )
    splits = make_folds(parts, labels, groups, np.zeros(150, bool), count, seed)
    pool = [n for n, part in enumerate(parts) if part != "test"]
    assert sorted(np.concatenate([split.val for split in splits])) == pool
    for split in splits:
        assert sorted([*split.train, *split.val]) == pool
        assert not set(groups[split.train]) & set(groups[split.val])
        assert not set(groups[split.test]) & set(groups[pool])


def test_the_paired_test_is_students_with_nadeau_and_bengios_variance():
    wrong = [(0, 30), (0, 5), (0, 60), (0, 20), (0, 45)]
    one, other = ([np.arange(200) >= counts[side] for counts in wrong] for side in (0, 1))
    gaps = np.array([counts[1] / 200 for counts in wrong])
    plain = stats.ttest_1samp(gaps, 0).statistic
    assert paired_p_value(one, other, np.full(5, len(one[0]))) == pytest.approx(
        2 * stats.t.sf(plain / np.sqrt(1 + 5 / 4), 4)
    )
    assert mean_interval(gaps) == pytest.approx(stats.t.interval(0.95, 4, gaps.mean(), 1.5 * stats.sem(gaps)))
    assert paired_p_value(one, one, np.ones(5)) == 1
    assert holm(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])


def test_folds_that_agree_by_luck_prove_nothing():
    everything, all_but_one = [np.ones(20, bool)] * 3, [np.arange(20) > 0] * 3
    assert paired_p_value(everything, all_but_one, np.array([len(fold) for fold in everything])) > 0.3
    assert share_interval(np.ones(3), np.full(3, 20))[0] < 0.95


def test_copies_of_a_leaf_add_no_certainty():
    one, other, leaves = [np.ones(10, bool)] * 5, [np.arange(10) > 0] * 5, np.arange(10)
    copied = [[fold.repeat(20) for fold in folds] for folds in (one, other)]
    counts = np.full(5, effective_count(leaves.repeat(20)))
    assert paired_p_value(*copied, counts) == pytest.approx(paired_p_value(one, other, np.full(5, 10)))


def test_a_class_that_no_fold_can_hold_out_is_named(leaves, tmp_path):
    photos = sorted((leaves / "test").glob("*/*"))
    rows = [f"{p.name},{p.parent.name},{'plot' if p.parent.name == 'rust' else p.stem}" for p in photos]
    (tmp_path / "l.csv").write_text("\n".join(["image,label,group", *rows]))
    (row,) = leafwise.compare(
        leaves / "test", tmp_path, labels=tmp_path / "l.csv", recipes="hog-svm", folds=2
    )
    assert row.untested_classes == ("rust",)
    assert "No photo could be tested for: rust" in (tmp_path / "compare.md").read_text(encoding="utf-8")


def test_the_command_line_overrides_a_study_and_its_experiments_stay_apart(tmp_path):
    rows = "[[experiments]]\nrows = [{ grid = { frozen = [0, 1] } }]\n"
    (tmp_path / "s.toml").write_text('settings = { epochs = 9, "stages.0.epochs" = 7 }\n' + 2 * rows)
    study = load_study(tmp_path / "s.toml")
    variants, _ = variants_of(*study, {}, {"epochs": 1}, None, None)
    assert {variant.recipe.stages[0].epochs for variant in variants} == {1}
    assert len({variant.experiment for variant in variants}) == 2
    for grid, settings in (({"stages.0.frozen": [0.2]}, {}), ({}, {"frozen": 0.2})):
        with pytest.raises(LeafwiseError, match="sets its own"):
            variants_of(*study, grid, settings, None, None)
