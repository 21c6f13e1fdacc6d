"""PlantCV's naive Bayes workflow: learns colours from traced pixels, then measures a folder.

python plantcv_measure.py TRAIN_FOLDER PHOTOS
"""

import json
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from plantcv import learn
from plantcv import plantcv as pcv

COLOURS = {"background": (0, 0, 0), "leaf": (0, 176, 0), "lesion": (255, 0, 0)}
train, photos = map(Path, sys.argv[1:])

if not Path("pdfs.txt").exists():
    rng, samples = np.random.default_rng(0), {name: [] for name in COLOURS}
    for photo in sorted((train / "images").iterdir())[::4]:
        pixels, mask = (
            cv2.imread(str(p))[..., ::-1] for p in (photo, train / f"masks/{photo.stem}_mask.png")
        )
        for name, colour in COLOURS.items():
            if len(own := pixels[(mask == colour).all(axis=2)]):
                samples[name] += [",".join(map(str, pixel)) for pixel in rng.choice(own, 100)]
    Path("samples.txt").write_text(
        "\n".join(map("\t".join, [COLOURS, *zip(*samples.values(), strict=False)]))
    )
    learn.naive_bayes_multiclass("samples.txt", "pdfs.txt")

began, percent = time.perf_counter(), {}
for photo in photos.iterdir():
    masks = pcv.naive_bayes_classifier(pcv.readimage(str(photo))[0], "pdfs.txt")
    leaf, lesion = (np.count_nonzero(masks[name]) for name in ("leaf", "lesion"))
    percent[photo.name] = 100 * lesion / (leaf + lesion)
print(json.dumps({"photos_per_second": len(percent) / (time.perf_counter() - began), "percent": percent}))
