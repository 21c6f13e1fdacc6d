"""Damages each kind of file that leafwise reads. It must be read, or refused with a `LeafwiseError`.

    python tests/fuzzing.py [CASES] [KIND...]

It runs under caps on memory and on each case's time, and prints the cases that fail. They are seeded.
"""

import faulthandler
import io
import json
import os
import random
import re
import resource
import shutil
import sys
import tempfile
import traceback
import warnings
import zipfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pillow_heif
import tifffile
import xlsxwriter
from PIL import Image

import leafwise
from leafwise.cli.show import show_card
from leafwise.datasets.advice import read_advice
from leafwise.datasets.read import read_dataset
from leafwise.datasets.scale_table import read_scale
from leafwise.datasets.traced import read_traced
from leafwise.images.envi import write_envi
from leafwise.language import Words
from leafwise.model.seen import Seen
from leafwise.recipes.load import RECIPES, load_recipe
from leafwise.studies.study import STUDIES, load_study, variants_of
from leafwise.training.start import resolve_start
from leafwise.web.served import Served

MOST_BYTES, MOST_SECONDS = 2 * 2**30, 30
FROZEN = Path(__file__).resolve().with_name("formats") / "1"
PHOTO = FROZEN / "drawn-blight.png"
NUMBERS = [*b"0 -1 1 2 0.5 65536 99999999 4294967296 1e308 -1e308 1e-320 nan inf".split(), b"9" * 5000, b""]
WORDS = [
    *b'null true [] {} "" " , ; \\ / .. = < > { [ % * \xff \x00 \xef\xbb\xbf'.split(b" "),
    b"\n",
    b"[" * 3000,
]
WORDS += ["锈²".encode(), b"x" * 5000, b"\\ud800", b"\\u0000"]
VALUES = [None, True, 0, -1, 3, 2000, 10**12, 1e308, 0.5, "", "x", "{}", [], [[]], [0], {}, {"x": 1}]


def damaged(content, rng):
    if zipfile.is_zipfile(io.BytesIO(content)) and rng.random() < 0.8:
        return with_a_damaged_member(content, rng)
    if content[:1] in (b"{", b"[") and rng.random() < 0.6 and (value := as_json(content)):
        return json.dumps(with_another_value(value, rng)).encode()
    for _ in range(rng.randint(1, 3)):
        # Binary formats keep their structure at the ends.
        span = len(content) if rng.random() < 0.5 else min(len(content), 400)
        at = rng.randint(0, span) if rng.random() < 0.7 else len(content) - rng.randint(0, span)
        start, end, new = at, at + 1, rng.randbytes(1)
        kind = rng.choice(["byte", "number", "number", "word", "word", "cut", "gap", "repeat"])
        if kind in ("number", "word"):
            token = re.compile(rb"[0-9.]+" if kind == "number" else rb"\w+|\W").search(content, at)
            (start, end), new = (
                token.span() if token else (at, at),
                rng.choice(NUMBERS if kind == "number" else WORDS),
            )
        elif kind != "byte":
            end = len(content) if kind == "cut" else at + rng.randint(1, 40)
            new = content[start:end] * 2 if kind == "repeat" else b""
        content = content[:start] + new + content[end:]
    return content


def as_json(content):
    try:
        return json.loads(content)
    except ValueError:
        return None


def with_another_value(value, rng):
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.08:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = with_another_value(value[key], rng)
    return value


def with_a_damaged_member(content, rng):
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream, "w") as new:
        names = old.namelist()
        chosen = rng.choice(names + [name for name in names if re.search("card|sheet1", name)] * len(names))
        for name in names:
            if name != chosen or rng.random() < 0.95:
                new.writestr(name, damaged(old.read(name), rng) if name == chosen else old.read(name))
    return stream.getvalue()


def saved(kind, picture=None, **options):
    (picture or Image.open(PHOTO).resize((48, 32))).save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def spreadsheet(text):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for number, line in enumerate(text.splitlines()):
            sheet.write_row(number, 0, line.split(","))
    return stream.getvalue()


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def labelled(*tables):
    dataset = read_dataset(".", *tables)
    return dataset.grades, dataset.require_trainable()


def traced():
    found = read_traced(".")
    return [(found.roles(s.path, lambda: None), found.boxes(s.path)) for s in found.dataset.samples]


def summarized(results):
    return lambda: leafwise.summarize(results, "sheet.csv", "variety", resistance="1,10,25,50,75")


def used_model():
    model = leafwise.load("m.leafwise")
    with redirect_stdout(io.StringIO()):
        show_card(card := model.file.whole_card, Words("en"))
    results = []
    if card.measuring:
        results += model.measure(PHOTO)
        Seen.by_measuring(model.file)
    if model.classifies:
        resolve_start(load_recipe("quick"), "m.leafwise", leafwise.progress.SILENT)
    Served("m", model, {}).describe()
    if model.classifies or card.measuring.detecting:
        results += model.diagnose([PHOTO, PHOTO.with_suffix(".hdr")])
    json.dumps([result.to_dict() for result in results], allow_nan=False)


def kinds():
    """Each has its files, of which the first is damaged, and what reads them."""
    pillow_heif.register_heif_opener()
    photos = dict.fromkeys(["a/1.png", "a/2.png", "b/3.png", "b/4.png"], saved("PNG"))
    one, exif = {"1.png": saved("PNG")}, Image.Exif()
    exif[0x0112] = 6
    labels = (
        "image,label,grade,group,split\n1,a,1,x,train\n2.png,a,2.5,y,train\nb/3,b,1,z,train\n4,b,0,w,train\n"
    )
    entries = json.dumps([{"image_id": f"{n}.png", "disease_class": n // 3} for n in range(1, 5)])
    challenger = {"l.json": entries, "ids.csv": "0,rust general,锈病一般\n1,healthy,健康\n"}
    rows = [("1.jpg", 1, 12.5, "3"), ("1.jpg", 2, 0, "0"), ("2.jpg", 1, 40, "7")]
    keys = "path", "leaf", "severity_percent", "grade", "scale"
    rows = [(*row, "china-0-9") for row in rows]
    results = {"r.csv": "\n".join(",".join(map(str, row)) for row in [keys, *rows])}
    as_objects = {"r.json": json.dumps([dict(zip(keys, row, strict=True)) for row in rows])}
    sheet = {
        "sheet.csv": "file,leaf,variety,rep,date\n1,1,x,1,2026-06-01\n1,2,y,1,2026-06-01\n2,1,x,1,2026-06-09"
    }
    corners = "<xmin>4</xmin><ymin>5.5</ymin><xmax>20</xmax><ymax>18</ymax>"
    voc = f"<annotation><size><width>48</width><height>32</height></size><object><name>rust</name><bndbox>{corners}</bndbox></object></annotation>"  # noqa: E501
    yolo = {
        "1.txt": "0 0.5 0.5 0.2 0.3\n1 0.1 0.1 0.9 0.1 0.5 0.9\n",
        "data.yaml": "names:\n  0: rust\n  1: leaf\n",
    }
    shapes = [("leaf", "polygon", [[2, 2], [40, 3], [30, 30]]), ("rust", "circle", [[20, 9], [23, 9]])]
    shapes = [dict(zip(("label", "shape_type", "points"), shape, strict=True)) for shape in shapes]
    labelme = {"shapes": shapes, "imageWidth": 48, "imageHeight": 32}
    outlines = [
        [[2, 2, 40, 3, 30, 30]],
        {"counts": [700, 36, 800]},
        {"counts": "le0T1Pi0", "size": [32, 48]},
        None,
    ]
    coco = {
        "images": [{"id": 1, "file_name": "1.png", "width": 48, "height": 32}],
        "categories": [{"id": 1, "name": "rust"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "segmentation": o, "bbox": [4, 4, 9, 9]} for o in outlines
        ],
    }
    mask = np.zeros((32, 48, 3), np.uint8)
    mask[4:28, 4:44], mask[10:20, 10:20] = (0, 176, 0), (255, 0, 0)
    cube = np.random.default_rng(0).random((12, 10, 5)).astype(np.float32)
    write_envi(leafwise.Cube.of(cube, [460, 550, 650, 700, 800]), Path("c.hdr"))
    envi, listed = (
        {n: Path(n).read_bytes() for n in ("c.hdr", "c.raw")},
        {"wavelengths.txt": "460\n550\n650\n700\n800"},
    )
    npy = {"c.npy": written(lambda stream: np.save(stream, cube))}
    tiff = {
        "c.tif": written(lambda stream: tifffile.imwrite(stream, cube, planarconfig="contig", photometric=1))
    }
    model = leafwise.load(FROZEN / "fusion.leafwise")

    def first(name, files):
        return {name: files[name]} | files

    def diagnosed(name):
        def diagnose():
            (result,) = model.diagnose(name)
            if result.status == "error":
                raise leafwise.LeafwiseError(result.message)

        return diagnose

    return {
        "labels": ({"l.csv": labels} | photos, lambda: labelled("l.csv")),
        "xlsx": ({"l.xlsx": spreadsheet(labels)} | photos, lambda: labelled("l.xlsx")),
        "challenger": (challenger | photos, lambda: labelled("l.json", "ids.csv")),
        "class-names": (first("ids.csv", challenger) | photos, lambda: labelled("l.json", "ids.csv")),
        "crops": ({"crops.csv": "image,label,group\na/t__leaf01.png,a,x\n"} | photos, labelled),
        "results": (results | sheet, summarized("r.csv")),
        "results-json": (as_objects | sheet, summarized("r.json")),
        "sheet": (sheet | results, summarized("r.csv")),
        "scale": ({"s.csv": "grade,up_to\n0,<0.5\n1,5\n3,25.5\n5,\n"}, lambda: read_scale("s.csv").grade(7)),
        "advice": (
            {"a.csv": 'label,advice,建议\nrust,"Spray, twice",喷药\n'},
            lambda: read_advice(Path("a.csv")),
        ),
        "recipe": (
            {"r.toml": RECIPES["dm-mobilenetv3"].read_text()},
            lambda: load_recipe("r.toml", {"epochs": 2}),
        ),
        "study": (
            {"s.toml": STUDIES["hard-samples"].read_text()},
            lambda: variants_of(*load_study("s.toml"), {}, {}, None, None),
        ),
        "voc": ({"1.xml": voc} | one, traced),
        "yolo": (yolo | one, traced),
        "yolo-names": (first("data.yaml", yolo) | one, traced),
        "labelme": ({"1.json": json.dumps(labelme)} | one, traced),
        "coco": ({"all.json": json.dumps(coco)} | one, traced),
        "mask": ({"1_mask.png": saved("PNG", Image.fromarray(mask))} | one, traced),
        "envi": (envi, diagnosed("c.hdr")),
        "npy": (npy | listed, diagnosed("c.npy")),
        "wavelengths": (listed | npy, diagnosed("c.npy")),
        "tiff-cube": (tiff | listed, diagnosed("c.tif")),
        **{
            kind.lower(): ({"1.jpg": saved(kind, exif=exif)}, diagnosed("1.jpg"))
            for kind in ("JPEG", "PNG", "WEBP", "TIFF", "HEIF")
        },
        **{
            f"model-{p.stem}": ({"m.leafwise": p.read_bytes()}, used_model) for p in FROZEN.glob("*.leafwise")
        },
    }


def failures(kind, files, read, cases):
    Path(kind).mkdir()
    os.chdir(kind)
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    read()  # The clean file must pass, or refusing everything would.
    target = Path(next(iter(files)))
    clean, refused = target.read_bytes(), 0
    for case in range(cases):
        target.write_bytes(damaged(clean, random.Random(f"{kind} {case}")))
        Path("../case").write_text(f"{kind} {case}")
        faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
        try:
            read()
        except leafwise.LeafwiseError:
            refused += 1
        except BaseException as error:  # A panic in a library's Rust is no `Exception`.
            place = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if re.search("leafwise|fuzzing", frame.filename)
            ]
            yield f"{kind} {case}: {error!r:.150} at {Path(place[-1].filename).name}:{place[-1].lineno}"
    print(f"{kind}: {cases - refused} read, {refused} refused", file=sys.stderr, flush=True)
    os.chdir("..")


def main(cases="1000", *chosen):
    faulthandler.enable()
    warnings.simplefilter("error", RuntimeWarning)
    warnings.filterwarnings("ignore", module="PIL")
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    os.chdir(scratch := tempfile.mkdtemp())
    print(f"After a crash, {scratch}/case names the case.", file=sys.stderr, flush=True)
    failed = False
    for kind, (files, read) in kinds().items():
        for failure in failures(kind, files, read, int(cases)) if kind in chosen or not chosen else ():
            print(failure, flush=True)
            failed = True
    shutil.rmtree(scratch)
    sys.exit(failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
