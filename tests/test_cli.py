import shutil
import signal
import subprocess
import sys

from click.testing import CliRunner
from python_calamine import CalamineWorkbook

from leafwise.cli.app import app


def test_the_demo_runs_without_torch(cli, tmp_path):
    done = cli("demo")
    assert done.returncode == 0
    assert "drawn, not photographed" in done.stderr
    assert done.stdout.strip().endswith("diagnose your-photo.jpg")
    assert [line.split()[0] for line in done.stdout.splitlines()[:5]] == ["unfamiliar"] + ["ok"] * 4


def test_without_torch_train_is_quick_and_says_so(cli, leaves):
    done = cli("train", leaves / "test", "--out", "m.leafwise", "--set", "size=96", "--format", "json")
    assert (done.returncode, done.json()["recipe"]["name"]) == (0, "quick")
    assert "[train]" in done.stderr
    assert cli("info", "m.leafwise", "--format", "json").json() == done.json()
    refused = cli("train", leaves, "--out", "m.leafwise", "--recipe", "thorough")
    assert refused.returncode == 2 and "[train]" in refused.stderr


def test_diagnose_json_and_exit_status(cli, model_path, leaves, tmp_path):
    (tmp_path / "empty.jpg").touch()
    done = cli(
        "diagnose",
        leaves / "test/rust/*00[0].jpg",
        leaves / "test/rust/*1.jpg",
        "empty.jpg",
        "--model",
        model_path,
        "--format",
        "json",
    )
    assert (done.returncode, [row["status"] for row in done.json()]) == (1, ["error", "ok", "error"])
    assert set(done.json()[1]) == {"path", "status", "label", "confidence", "candidates"}
    assert cli("diagnose", "empty.jpg").returncode == 2


def test_chinese_under_a_legacy_code_page_and_in_excel(cli, model_path, leaves, tmp_path):
    for name in ("叶🌿.jpg", "=1+1.jpg"):
        shutil.copy(leaves / "test/rust/drawn_rust_001.jpg", tmp_path / name)
    for out in ("r.csv", "r.xlsx"):
        done = cli(
            "diagnose",
            "*.jpg",
            "--model",
            model_path,
            "--out",
            out,
            PYTHONIOENCODING="gbk",
            LC_ALL="zh_CN.UTF-8",
        )
        assert done.returncode == 0 and "已诊断" in done.stdout
    assert (tmp_path / "r.csv").read_bytes().startswith(b"\xef\xbb\xbfpath,")
    assert "'=1+1.jpg,ok,rust" in (tmp_path / "r.csv").read_text(encoding="utf-8")
    with CalamineWorkbook.from_path(tmp_path / "r.xlsx") as book:
        assert [row[0] for row in book.get_sheet_by_index(0, load_merged_cells=False).to_python()] == [
            "path",
            "=1+1.jpg",
            "叶🌿.jpg",
        ]


def test_evaluate_and_check_give_json_and_a_report(cli, model_path, leaves, tmp_path):
    scores = cli(
        "evaluate", model_path, leaves / "test", "--format", "json", "--out", "p.csv", "--plots", "plots"
    ).json()
    assert scores["count"] == len((tmp_path / "p.csv").read_text(encoding="utf-8").splitlines()) - 1 == 32
    assert "dim light" in (tmp_path / "drawn.evaluation.html").read_text(encoding="utf-8")
    assert (tmp_path / "plots/confusion.png").read_bytes().startswith(b"\x89PNG")
    assert cli("check", leaves / "test", "--format", "json").json()["groups"] == []


def test_no_output_can_overwrite_a_photo_or_a_label_table(cli, leaves, tmp_path):
    (tmp_path / "keep.jpg").write_bytes(b"mine")
    (tmp_path / "keep.csv").write_bytes(b"mine")
    for command in (
        ("train", leaves, "--out", "keep.jpg"),
        ("export", "builtin", "--out", "keep.jpg"),
        ("diagnose", leaves, "--out", "keep.jpg"),
        ("evaluate", "builtin", leaves, "--labels", "keep.csv", "--out", "keep.csv"),
        ("demo", "--out", "."),
    ):
        assert cli(*command).returncode == 2
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"] * 2


def test_an_older_table_outlasts_a_slip_and_a_new_one_a_closed_pipe(cli, leaves, tmp_path):
    command = [sys.executable, "-m", "leafwise", "diagnose", leaves / "test/rust", "--out", "r.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    saved = (tmp_path / "r.csv").read_bytes()
    assert (process.returncode, len(saved.splitlines())) == (0, 9)
    slip = cli("measure", "no-such-folder", "--out", "r.csv")
    assert slip.returncode == 2 and "Saved" not in slip.stderr and (tmp_path / "r.csv").read_bytes() == saved


def test_ctrl_c_is_not_a_failed_input(monkeypatch):
    monkeypatch.setattr("leafwise.workflows.info.open_model", lambda _: signal.default_int_handler(2, None))
    assert CliRunner().invoke(app, ["info"]).exit_code == 130
