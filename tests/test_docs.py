"""The manual's examples, run as they stand, page by page, in a folder of drawn leaves."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import uvicorn
from PIL import Image

import leafwise
from leafwise import Cube, LeafwiseError, extras
from leafwise.cli.app import app
from leafwise.images.drawn import draw_traced_leaf, draw_tray
from leafwise.images.envi import write_envi
from leafwise.recipes.load import load_recipe
from leafwise.reports.tables import write_table
from leafwise.studies.study import load_study, variants_of
from leafwise.web import server

ROOT = Path(__file__).parents[1]
PAGES = {page.relative_to(ROOT).as_posix(): page.read_text("utf-8") for page in ROOT.glob("*.md")}
PAGES |= {f"docs/{page.name}": page.read_text("utf-8") for page in ROOT.glob("docs/*.md")}
CONDITIONS = {"healthy": 41, "rust": 46, "blight": 47}
# What a training that needs torch would have made.
STAND_INS = {"spots.leafwise": "detector", "lesions.leafwise": "segmenter"}


def examples(page, language):
    return [code for own, code in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", PAGES[page]) if own == language]


def commands(page):
    lines = re.findall(r"(?m)^(?:\$ )?leafwise (.*)", "".join(examples(page, "")))
    return [shlex.split(line, comments=True) for line in lines]


def voc(boxes):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    shape = f"<object><name>{{}}</name><bndbox>{corners}</bndbox></object>"
    return f"<annotation>{''.join(shape.format(*box) for box in boxes)}</annotation>"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, model_path):
    """Every file and folder that an example names."""
    root, rng, names = tmp_path_factory.mktemp("manual"), np.random.default_rng(0), [*CONDITIONS] * 5

    def save(pixels, name):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name, "PNG")

    for number, name in enumerate(names):
        pixels, mask = draw_traced_leaf(name, rng, 160)
        save(pixels, f"photos/{name}/{number}.png")
        if number < 3:
            for folder in ("traced", "boxed", "new-photos"):
                save(pixels, f"{folder}/{number}.png")
            save(mask, f"traced/{number}_mask.png")
            (root / f"boxed/{number}.xml").write_text(voc([("rust", 60, 60, 80, 80)]))
            write_envi(
                Cube.of(draw_tray([[*CONDITIONS]], rng, 160)[0], [650, 550, 450]),
                root / f"trays/t{number}.hdr",
            )
            (root / "pictures").mkdir(exist_ok=True)
            boxes = [(own, 192 * n, 0, 192 * n + 192, 192) for n, own in enumerate(CONDITIONS)]
            (root / f"pictures/t{number}.xml").write_text(voc(boxes))
    for name in ("leaf.jpg", "photo.jpg", "other.heic"):
        save(draw_traced_leaf("blight", rng)[0], name)
    save(draw_tray([["blight"] * 3] * 2, rng)[0], "tray.jpg")
    write_envi(leafwise.read_cube(root / "trays/t0.hdr"), root / "tray.hdr")
    leafwise.crop(root / "trays", root / "new-leaves", boxes=root / "pictures")
    copies = {
        "photos": ["other-photos", "images", "corrections", "plantvillage/color"],
        "new-photos": ["folder"],
    }
    for source, targets in (copies | {"traced": ["other-traced"], "boxed": ["other-boxed"]}).items():
        for target in targets:
            shutil.copytree(root / source, root / target)
    shutil.copy(model_path, root / "my.leafwise")

    rows = [(f"{number}.png", name, number % 2) for number, name in enumerate(names)]
    sheet = [(name, f"v{n % 2}", "none") for n, name in enumerate([*range(len(names)), "t0", "t1", "t2"])]
    for name, table in {
        "labels.csv": [("image", "label"), *(row[:2] for row in rows)],
        "grades.csv": [("image", "label", "grade"), *rows],
        "ids.csv": [(number, name) for name, number in CONDITIONS.items()],
        "trial.xlsx": [("file", "variety", "treatment"), *sheet],
        "results.csv": [("file", "severity_percent"), *((row[0], 5) for row in sheet)],
        "advice.csv": [("label", "advice"), ("rust", "Call us")],
    }.items():
        write_table(root / name, table)
    entries = [{"image_id": photo, "disease_class": CONDITIONS[name]} for photo, name, _ in rows]
    (root / "annotations.json").write_text(json.dumps(entries))
    return root


@pytest.fixture
def workspace(prepared, tmp_path, monkeypatch):
    """With no extras. A server gets as far as listening, on this computer alone."""
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "here"))
    monkeypatch.setattr("click.get_app_dir", lambda _: tmp_path)
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    listen = server._listener
    monkeypatch.setattr(server, "_listener", lambda *_: listen("127.0.0.1", 0))
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: None)


@pytest.mark.parametrize("page", sorted(page for page in PAGES if commands(page) and page != "README.zh.md"))
def test_the_commands_run(page, workspace, capsys):
    for words in commands(page):
        outputs = [
            Path(words[n + 1]) for n, word in enumerate(words) if word in ("--out", "--overlays", "--explain")
        ]
        try:
            app(words, standalone_mode=False)
        except LeafwiseError as error:
            assert re.search(r"needs (torch|Dask)\. Install it with `.* -m pip install", str(error)), words
            if kind := STAND_INS.get(outputs[0].name):
                shutil.copy(ROOT / f"tests/formats/1/{kind}.leafwise", outputs[0])
            continue
        except SystemExit as exit:
            # The one sheet has rows for other pages too, and some of a study's rows need torch.
            assert words[0] in ("summarize", "compare") and exit.code == 1
        assert capsys.readouterr().out and all(map(Path.exists, outputs)), words


def test_the_chinese_readme_has_only_commands_that_the_english_one_has():
    own = [[word for word in words if word not in ("--lang", "zh")] for words in commands("README.zh.md")]
    assert own and all(words in commands("README.md") for words in own)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("docs/python.md", r"(?s)png ok rust .*\n6 \d"),
        ("docs/comparing.md", r"(?s).* best\n.*"),
        ("docs/cubes.md", r"\(192, 576, 3\).*\n1 .*\n2 .*\n3 .*\n"),
    ],
)
def test_the_python_examples_run(page, printed, workspace, capsys):
    exec("\n".join(examples(page, "python")), {})
    assert re.search(printed, capsys.readouterr().out)


def test_no_python_example_goes_unrun():
    assert {page for page in PAGES if examples(page, "python")} == {
        f"docs/{n}.md" for n in ("python", "comparing", "cubes")
    }


def test_the_recipe_and_the_study_load(tmp_path):
    for page in ("training", "comparing"):
        (tmp_path / f"{page}.toml").write_text(*examples(f"docs/{page}.md", "toml"))
    assert load_recipe(tmp_path / "training.toml").stages[0].epochs == 10
    assert len(variants_of(*load_study(tmp_path / "comparing.toml"), {}, {}, None, None)[0]) == 7


@pytest.mark.parametrize("page", sorted(PAGES))
def test_every_link_leads_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"]\((?!https?:)(.*?)\)", PAGES[page])
    ):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]
