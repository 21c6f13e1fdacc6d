"""A kill or a full disk, at a random moment, loses nothing and leaves nothing half-written."""

import csv
import gc
import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import leafwise
from leafwise.images.drawn import draw_tray, write_practice_leaves
from leafwise.images.envi import write_envi
from leafwise.images.store import PixelStore
from leafwise.reports.tables import write_table

resource = pytest.importorskip("resource", reason="needs Unix")

HOG = {"settings": {"size": 48}, "lang": "en"}
TINY = {"start": Path(__file__).with_name("formats") / "1/classifier.leafwise", "settings": {"size": 64}}
VERBS = {
    "train": lambda data, out: leafwise.train(data / "photos", out / "m.leafwise", recipe="hog-svm", **HOG),
    "compare": lambda data, out: leafwise.compare(data / "photos", out, recipes="hog-svm", folds=2, **HOG),
    "crop": lambda data, out: leafwise.crop(data / "trays", out),
    "gradient": lambda data, out: leafwise.train(data / "photos", out / "m.leafwise", **TINY),
}
QUICK = ["train", "compare", "crop"]
REFUSED = 2


def run(verb, data, out, kill_at=None, most_bytes=None):
    """In a process of its own. It is killed within 3 ms of touching `out` for the `kill_at`th time."""
    touches = []

    def count(event, arguments):
        if event in ("open", "os.rename", "os.remove") and str(arguments[0]).startswith(str(out)):
            touches.append(event)
            if len(touches) == kill_at:
                delay = random.Random(kill_at).uniform(0, 0.003)
                threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()

    sys.addaudithook(count)
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    try:
        VERBS[verb](data, out)
    except leafwise.LeafwiseError as error:
        sys.exit(REFUSED if "too large" in str(error) else error)
    if kill_at:
        time.sleep(0.5)  # The kill may still be on its way.
    out.with_suffix(".touches").write_text(str(len(touches)))


def status_of(*arguments, **keywords):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([f"leafwise.workflows.{verb}" for verb in QUICK] + ["pytest"])
    (process := context.Process(target=run, args=arguments, kwargs=keywords)).start()
    process.join()
    return process.exitcode


def contents(folder):
    """Of the files that hold no times."""
    timed = {"compare.csv", "compare.md"}
    return {
        path.relative_to(folder): path.suffix in (".html", ".json") or path.name in timed or path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def assert_whole(folder, clean, older=None):
    for name, content in contents(folder).items():
        if name.suffix == ".html":
            assert (folder / name).read_text("utf-8").rstrip().endswith("</html>")
        elif name.suffix == ".json":
            assert json.loads((folder / name).read_text())["fold"]
        elif name.name == "compare.csv":
            assert len(list(csv.reader((folder / name).read_text("utf-8").splitlines()))) == 2
        elif name.suffix == ".hdr":
            assert leafwise.read_cube(folder / name).read().any()
        if not (name.name.startswith(".") or name.suffix == ".resume"):
            assert content in (clean[name], older), name


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("interrupted"), np.random.default_rng(0)
    write_practice_leaves(folder / "photos", 4, 0)
    pixels = draw_tray([["rust", "healthy"]], rng, 128)[0]
    write_envi(leafwise.Cube.of(pixels, [650, 550, 450]), folder / "trays/cube.hdr")
    Image.fromarray(pixels).save(folder / "trays/photo.jpg")
    return folder


def with_an_older_model(verb, out):
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    if verb in ("train", "gradient"):
        (out / "m.leafwise").write_bytes(b"older")


@pytest.mark.parametrize(
    ("verb", "times"),
    [*((verb, 2) for verb in QUICK), *(pytest.param(verb, 12, marks=pytest.mark.heavy) for verb in VERBS)],
)
def test_nothing_is_lost_and_the_same_command_finishes(verb, times, data, tmp_path):
    out, photos, rng = tmp_path / "out", contents(data), random.Random(times)
    with_an_older_model(verb, out)
    assert status_of(verb, data, out) == 0
    clean, touches = contents(out), int(out.with_suffix(".touches").read_text())
    largest = max(path.stat().st_size for path in out.rglob("*") if path.is_file())
    kills = [{"kill_at": n} for n in rng.sample(range(1, touches - 1), min(times, touches - 2))]
    faults = kills + [{"most_bytes": rng.randrange(100, largest - 2000)} for _ in range(times // 2)]
    statuses = set()
    for fault in faults:
        with_an_older_model(verb, out)
        statuses.add(status_of(verb, data, out, **fault))
        assert_whole(out, clean, b"older")
        assert verb in ("crop", "compare") or (out / "m.leafwise").exists()
        if times > 2 or fault is kills[0]:
            assert status_of(verb, data, out) == 0 and contents(out) == clean
    assert statuses - {0} == {-signal.SIGKILL, REFUSED} and contents(data) == photos


@pytest.mark.heavy
@pytest.mark.parametrize("kilobytes", [8, 16, 32])
@pytest.mark.parametrize(
    "command", ["train photos --out out/m.leafwise", "compare photos --out out", "crop trays --out out"]
)
def test_a_disk_that_is_really_full(command, kilobytes, data, tmp_path):
    """On a small file system that only this command sees."""
    shutil.copytree(data, tmp_path, dirs_exist_ok=True)
    (tmp_path / "out").mkdir()
    command += "" if command.startswith("crop") else " --recipe hog-svm"
    script = f"mount -t tmpfs -o size={kilobytes}k none out && printf older > out/m.leafwise"
    script += f' && "$0" -m leafwise {command}'
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", f"{script}; echo $?; cp -r out kept", sys.executable],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (
        done.stdout.split()[-1] == "2" and "No space left" in done.stderr and "Traceback" not in done.stderr
    )
    assert (tmp_path / "kept/m.leafwise").read_bytes() == b"older"
    assert not list(tmp_path.glob("kept/**/.*"))


def test_a_cube_that_is_written_again_is_never_read_under_the_older_header(tmp_path, monkeypatch):
    def swap_only_the_data(partial, target):
        if target.suffix == ".hdr":
            raise KeyboardInterrupt
        os.rename(partial, target)  # noqa: PTH104

    write_envi(leafwise.Cube.of(np.ones((4, 4, 5))), tmp_path / "a.hdr")
    monkeypatch.setattr(Path, "replace", swap_only_the_data)
    with pytest.raises(KeyboardInterrupt):
        write_envi(leafwise.Cube.of(np.ones((9, 9, 5))), tmp_path / "a.hdr")
    assert [path.name for path in tmp_path.iterdir()] == ["a.raw"]


def store_a_photo(folder):
    with PixelStore((64, 64, 3), 10**6, folder) as store:
        store[0] = np.zeros(store.shape, np.uint8)


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: write_table(folder / "t.xlsx", [[str(n)] for n in range(20)]),
        lambda folder: write_table(folder / "t.csv", [[str(n)] for n in range(2000)]),
        store_a_photo,
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_tables_and_decoded_photos_that_do_not_fit_say_where(write, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(leafwise.LeafwiseError, match=f"{tmp_path}.*too large"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
            write(tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    gc.collect()  # xlsxwriter leaves its files open.
    assert not list(tmp_path.iterdir())
