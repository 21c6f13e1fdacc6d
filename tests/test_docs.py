import re
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from leafwise import Cube
from leafwise.images.drawn import draw_tray
from leafwise.images.envi import write_envi
from leafwise.recipes.load import load_recipe
from leafwise.studies.study import load_study, variants_of

DOCS = Path(__file__).parents[1] / "docs"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_python_example_runs(leaves, tmp_path, monkeypatch, capsys):
    shutil.copytree(leaves, tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    exec(example("diagnosing.md", "python"), {})
    assert "ok rust" in capsys.readouterr().out
    assert (tmp_path / "my.onnx").exists()


def test_the_comparison_examples_run(leaves, tmp_path, monkeypatch, capsys):
    shutil.copytree(leaves / "test", tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    exec(example("comparing.md", "python"), {})
    assert "best" in capsys.readouterr().out
    Path("mine.toml").write_text(example("comparing.md", "toml"))
    assert len(variants_of(*load_study("mine.toml"), {}, {}, None, None)[0]) == 7


def test_the_measuring_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(draw_tray([["blight"] * 3] * 2, np.random.default_rng(0))[0]).save("tray.jpg")
    exec(example("severity.md", "python"), {})
    assert [line[0] for line in capsys.readouterr().out.splitlines()] == list("123456")


def test_the_recipe_example_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(example("training.md", "toml"))
    assert load_recipe(tmp_path / "mine.toml").stages[0].epochs == 10


def test_the_cube_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pixels = draw_tray([["healthy"] * 2], np.random.default_rng(0), 64)[0]
    write_envi(Cube.of(pixels, [650, 550, 450]), tmp_path / "tray.hdr")
    exec(example("cubes.md", "python"), {})
    assert [line[0] for line in capsys.readouterr().out.splitlines()] == list("(12")
