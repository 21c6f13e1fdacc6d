"""`demo`: the whole job, on drawn leaves."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from leafwise.errors import LeafwiseError
from leafwise.files import PathLike, replacing
from leafwise.images.background import synthetic_background
from leafwise.images.drawn import draw_tray, write_practice_leaves
from leafwise.language import Words
from leafwise.metrics.scores import Scores
from leafwise.model.results import Diagnosis, Measurement
from leafwise.progress import SILENT, Progress
from leafwise.reports.verdict import score_sentences
from leafwise.workflows.diagnose import diagnose
from leafwise.workflows.evaluate import evaluate
from leafwise.workflows.measure import measure
from leafwise.workflows.train import train

_MARKER = "DRAWN.txt"
_PER_CLASS = {"train": 50, "test": 15, "new": 1}
_TRAY = [["healthy", "blight", "rust"], ["blight", "rust", "blight"]]


@dataclass(frozen=True)
class Tour:
    model: str
    scores: Scores
    diagnoses: list[Diagnosis]
    measurements: list[Measurement]
    synthetic: bool = True


def demo(out: PathLike = "leafwise-demo", *, lang: str | None = None, progress: Progress = SILENT) -> Tour:
    folder = Path(out)
    if folder.is_dir() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise LeafwiseError(f"{folder} holds other files. Give the demo a new folder with --out.")
    progress.note("demo_drawing", folder=folder)
    with replacing(folder / _MARKER) as stream:
        stream.write(b"The leaves here are synthetic: `leafwise demo` drew them.\n")
    for seed, (part, count) in enumerate(_PER_CLASS.items()):
        write_practice_leaves(folder / part, count, seed)
    with replacing(folder / "new" / "no_leaf.jpg") as stream:
        Image.fromarray(synthetic_background(256, 256, np.random.default_rng(0))).save(stream, "JPEG")

    model = folder / "demo.leafwise"
    progress.note("demo_training", command=f"leafwise train {folder / 'train'} --recipe quick --out {model}")
    train(folder / "train", model, recipe="quick", lang=lang, progress=progress)
    progress.note("demo_evaluating", command=f"leafwise evaluate {model} {folder / 'test'}")
    scores = evaluate(
        model, folder / "test", report=folder / "demo.evaluation.html", lang=lang, progress=progress
    )
    assert isinstance(scores, Scores)
    for sentence in score_sentences(scores, Words(lang)):
        progress.note("note_sentence", text=sentence)
    progress.note("demo_diagnosing", command=f"leafwise diagnose {folder / 'new'} --model {model}")
    diagnoses = diagnose(folder / "new", model=model, explain=folder / "heat-maps", lang=lang)

    tray, overlays = folder / "tray.jpg", folder / "overlays"
    with replacing(tray) as stream:
        Image.fromarray(draw_tray(_TRAY, np.random.default_rng(0))[0]).save(stream, "JPEG", quality=92)
    progress.note("demo_measuring", command=f"leafwise measure {tray} --overlays {overlays}")
    return Tour(str(model), scores, diagnoses, measure(tray, overlays=overlays, lang=lang))
