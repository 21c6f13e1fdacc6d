"""Builds src/leafwise/model/matcher.onnx, which gives each photo a fingerprint that its copies share.

    python tools/build_matcher.py DATA

A small network learns to pick, from a batch, the other view of the same photo. It never sees a label.
Every model file stores fingerprints from this network, so a new one needs a new model format.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import scipy.linalg
import torch
from torch.nn import functional

from leafwise.cli.terminal import Terminal
from leafwise.images.augment import Augmentation, augment
from leafwise.images.decode import fit, read_picture
from leafwise.images.find import photos_under
from leafwise.model.graph import Builder
from leafwise.model.matcher import INPUT_HW, MATCHER, WIDTH
from leafwise.model.runtime import Graph
from leafwise.networks.fast_parts import fast_parts, freeze
from leafwise.parallel import ordered_map
from leafwise.training.device import keep_freed_memory, mixed_precision
from leafwise.training.onnx_export import export_trunk
from leafwise.training.published import published_weights
from leafwise.training.weights import build_backbone

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
SETS = ("tomato", "other-crops", "field", "beans", "citrus", "coffee")
STORED_SIDE, STEPS, PAIRS, TEMPERATURE, RATE = 160, 1300, 64, 0.1, 1.5e-3


def changed(pixels, rng):
    """A copy as people make them, or the leaf as a second photo might show it."""
    how = Augmentation(
        zoom=rng.choice([0.05, 0.3]), colour=rng.choice([0.1, 0.35]), background=0.1, degrade=0.15
    )
    view = augment(pixels, how, rng, INPUT_HW)
    side = len(view)
    if rng.random() < 0.5:
        turn = np.vstack([cv2.getRotationMatrix2D((side / 2, side / 2), rng.uniform(-45, 45), 1), [0, 0, 1]])
        # A turn made before a long photo was squashed to a square comes out as a shear.
        squash = np.diag([rng.choice([1, 1, 1.4, 2]), 1, 1])
        squash[0, 2] = side / 2 * (1 - squash[0, 0])
        warp = (np.linalg.inv(squash) @ turn @ squash)[:2]
        mode = rng.choice([cv2.BORDER_CONSTANT, cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE])
        view = cv2.warpAffine(
            view, warp, (side, side), borderMode=mode, borderValue=[int(rng.choice([0, 255]))] * 3
        )
    if rng.random() < 0.2:
        view = cv2.imdecode(
            cv2.imencode(".jpg", view, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])[1], 1
        )
    return view


def train(sets):
    keep_freed_memory()
    torch.manual_seed(0)
    progress, rng = Terminal("en"), np.random.default_rng(0)
    backbone = build_backbone(BACKBONE, INPUT_HW, published_weights(BACKBONE, progress))
    coder = torch.nn.Linear(backbone.channels, WIDTH)
    network = torch.nn.ModuleList([backbone, coder]).to(memory_format=torch.channels_last)
    torch.nn.init.normal_(coder.weight, std=0.02)
    torch.nn.init.zeros_(coder.bias)
    freeze(backbone, 0.12)
    optimiser = torch.optim.AdamW([p for p in network.parameters() if p.requires_grad], RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, RATE, STEPS, pct_start=0.05, cycle_momentum=False
    )
    shares = np.sqrt([len(photos) for photos in sets])
    partner = torch.arange(2 * PAIRS).roll(PAIRS)

    def half_batch(job):
        return np.stack([changed(pixels, job[1]) for pixels in job[0]])

    with fast_parts(backbone):
        for _ in progress.track(range(STEPS), "step_training", STEPS):
            # From two sets only, so that most of the wrong answers look much like the right one.
            chosen = rng.choice(len(sets), 2, replace=False, p=shares / shares.sum())
            photos = [sets[n][m] for n in chosen for m in rng.choice(len(sets[n]), PAIRS // 2, replace=False)]
            views = np.concatenate(list(ordered_map(half_batch, [(photos, child) for child in rng.spawn(2)])))
            with mixed_precision(torch.device("cpu")):
                features = backbone.pooled(torch.from_numpy(views))
            codes = functional.normalize(coder(features))
            likeness = (codes @ codes.T).fill_diagonal_(-10) / TEMPERATURE
            functional.cross_entropy(likeness, partner).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    return backbone


def projections(features):
    """(centre, fingerprint projection, appearance projection) from (photos, views, width) features."""
    centre, scale = features.mean((0, 1)), features.std((0, 1)) + 0.05 * features.std()
    scaled = (features - centre) / scale
    photos = scaled.mean(1)
    within, between = np.cov((scaled - photos[:, None]).reshape(-1, len(centre)).T), np.cov(photos.T)
    top = [len(centre) - WIDTH, len(centre) - 1]
    # The directions in which photos differ most, measured against how much views of one photo differ.
    ratios, axes = scipy.linalg.eigh(between, within + 0.02 * np.eye(len(centre)), subset_by_index=top)
    variances, main_axes = scipy.linalg.eigh(between, subset_by_index=top)
    # The strongest only tell crops apart; damped, they leave room for those that tell leaves apart.
    return centre, axes / ratios**0.3 / scale[:, None], main_axes / variances**0.25 / scale[:, None]


def main(data):
    def stored(path):
        return fit(read_picture(path, STORED_SIDE), (STORED_SIDE, STORED_SIDE))

    sets = [list(ordered_map(stored, photos_under(data / name / "train"))) for name in SETS]
    trunk = export_trunk(train(sets), np.stack([cv2.resize(photos[0], INPUT_HW) for photos in sets]))
    graph = Graph(trunk)

    def views(job):
        rng = np.random.default_rng(job[0])
        return [graph(changed(job[1], rng))["features"] for _ in range(3)]

    features = np.array(list(ordered_map(views, enumerate(pixels for photos in sets for pixels in photos))))
    centre, *matrices = projections(np.sqrt(features.clip(0)))
    matcher = Builder.after(trunk)
    centred = matcher.op("Sub", matcher.op("Sqrt", matcher.op("Relu", "features")), centre)
    for name, matrix in zip(("fingerprint", "appearance"), matrices, strict=True):
        matcher.output(name, matcher.op("MatMul", centred, matrix.astype(np.float16)), WIDTH)
    MATCHER.write_bytes(matcher.finish())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
