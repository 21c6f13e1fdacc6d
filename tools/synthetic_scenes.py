"""Synthetic lesions, sheets and clutter for the built-in segmenter to learn from."""

import cv2
import numpy as np
from model_labels import grown, shrunk

from leafwise.images.drawn import clouds, paint, soft_edge
from leafwise.severity.leaf_map import BACKGROUND, IGNORE, LEAF, LESION

# Dark and mid brown, tan, straw, grey-brown, near black, water-soaked olive, rust, purple-red, mildew.
CORES = np.array(
    [
        *[(70, 52, 38), (105, 78, 52), (150, 120, 85), (190, 170, 125), (110, 100, 85), (42, 36, 30)],
        *[(72, 72, 50), (190, 110, 30), (100, 50, 50), (220, 224, 212)],
    ]
)
CORE_SHARES = np.array([4, 4, 3, 1.5, 3, 2, 2, 1.5, 1, 1]) / 23
HALOS = np.array([(190, 185, 70), (165, 170, 75), (150, 165, 110), (140, 130, 70)])


def yellowed(pixels, roles, rng):
    """A leaf that yellows over a wide area, as an old one does, has no lesion for that."""
    side, leaf, grey = len(pixels), roles == LEAF, pixels.mean(axis=2)
    spread = rng.uniform(0.2, 1) + 0.45 * clouds(rng, side, 4) + 0.12 * clouds(rng, side, 16)
    opacity = cv2.GaussianBlur(grown(leaf, 3).astype(np.float32), (0, 0), 0.7) * spread.clip(0, 1)
    yellow = np.array([rng.uniform(155, 195), rng.uniform(160, 185), rng.uniform(45, 100)]) * rng.uniform(
        0.8, 1.1
    )
    shading = ((grey + 15) / (np.median(grey[leaf]) + 15)) ** 0.8
    return (
        paint(pixels.astype(np.float32), yellow * shading[..., None], opacity).clip(0, 255).astype(np.uint8)
    )


def with_lesions(pixels, roles, rng, smooth_share):
    """On a healthy leaf. A lesion takes in its halo, and the gaps to close neighbours, as a tracing would."""
    side, leaf = len(pixels), roles == LEAF
    rows, columns = np.mgrid[:side, :side].astype(np.float32)
    count, low, high = [((4, 45), 1.3, 5), ((2, 26), 3, 13), ((1, 4), 12, 55)][kind := rng.integers(3)]
    smooth = smooth_share and rng.random() < smooth_share
    rim = leaf & grown(~leaf, 15)
    reach = np.full((side, side), np.inf, np.float32)
    for row, column in rng.choice(
        np.argwhere(rim if rng.random() < 0.3 * kind + smooth else leaf), rng.integers(*count)
    ):
        radius, stretch = np.exp(rng.uniform(np.log(low), np.log(high))), np.exp(rng.uniform(-0.35, 0.35))
        reach = np.minimum(reach, np.hypot((rows - row) * stretch, (columns - column) / stretch) / radius)
    reach *= np.exp(0.2 * clouds(rng, side, [50, 24, 9][kind]) + 0.07 * clouds(rng, side, 60))

    grey = pixels.mean(axis=2)
    shading = ((grey + 20) / (np.median(grey[leaf]) + 20)) ** rng.uniform(0.4, 1)
    texture = np.exp(rng.uniform(0.03, 0.15) * clouds(rng, side, 70) + 0.1 * clouds(rng, side, 14))
    texture *= 1 + (rng.random() < 0.35) * 0.14 * np.cos(reach * rng.uniform(10, 25))
    # A smooth lesion on the edge must not be taken for a thing that lies beside the leaf.
    if smooth:
        shading, texture = (layer ** rng.choice([0, rng.uniform(0, 0.4)]) for layer in (shading, texture))
    outer, inner = (
        rng.choice(CORES, p=CORE_SHARES) * rng.uniform(0.8, 1.2) + rng.normal(0, 4, 3) for _ in "ab"
    )
    core = paint(np.full(pixels.shape, outer), inner, soft_edge(0.6 - reach, 0.4) * (rng.random() < 0.4))
    cover = cv2.GaussianBlur((roles != BACKGROUND) * grown(leaf, 3).astype(np.float32), (0, 0), 0.6)
    halo = rng.uniform(1.1, [2.1, 1.8, 1.35][kind]) if rng.random() < 0.55 and not smooth else 1
    picture = pixels.astype(np.float32)
    if halo > 1:
        tint = rng.choice(HALOS) * shading[..., None] * rng.uniform(0.85, 1.1)
        picture = paint(picture, tint, cover * soft_edge(halo - reach, halo - 0.8) * rng.uniform(0.45, 0.9))
    opacity = cv2.GaussianBlur(soft_edge(1 - reach, rng.uniform(0.08, 0.5)), (0, 0), 0.6) * rng.uniform(
        0.75, 1
    )
    if smooth:
        opacity = (reach < 1).astype(np.float32)
    picture = paint(picture, core * (shading * texture)[..., None], cover * opacity)
    diseased = leaf & shrunk(grown(reach < halo, 9), 7)
    return picture.clip(0, 255).astype(np.uint8), np.where(diseased, LESION, roles).astype(np.uint8)


def sheet(side, rng):
    """White, grey, black or coloured, unevenly lit."""
    colour = [rng.uniform(190, 250), rng.uniform(90, 190), rng.uniform(5, 50), rng.uniform(20, 230, 3)]
    base = colour[rng.integers(4)] * rng.uniform(0.95, 1.05, 3)
    light = 1 + 0.05 * clouds(rng, side, 3) + rng.uniform(0, 0.04) * clouds(rng, side, 120)
    return base * light[..., None]


def on_sheet(pixels, roles, rng):
    side, leaf = len(pixels), ((roles == LEAF) | (roles == LESION)).astype(np.float32)
    shadow = cv2.GaussianBlur(np.roll(leaf, rng.integers(-12, 13, 2), (0, 1)), (0, 0), rng.uniform(0.8, 6))
    ground = sheet(side, rng) * (1 - rng.uniform(0, 0.85) * shadow)[..., None]
    picture = paint(ground, pixels, cv2.GaussianBlur(leaf, (0, 0), 0.5))
    return picture.clip(0, 255).astype(np.uint8), np.where(roles == IGNORE, BACKGROUND, roles).astype(
        np.uint8
    )


def with_objects(pixels, roles, rng, largest):
    """Labels, rulers, coins and things of any shape and colour, clear of the leaf."""
    side, picture = len(pixels), pixels.astype(np.float32)
    taken = grown(roles != BACKGROUND, 7)
    for _ in range(rng.integers(1, 6)):
        cover, centre = np.zeros((side, side), np.uint8), rng.uniform(0, side, 2)
        box, kind = (
            (centre.tolist(), rng.uniform(8, largest, 2).tolist(), rng.uniform(0, 180)),
            rng.integers(3),
        )
        colour = rng.uniform(0, 255, 3) if rng.random() < 0.6 else rng.choice(CORES) * rng.uniform(0.7, 1.4)
        if kind == 0:
            cv2.fillPoly(cover, [cv2.boxPoints(box).astype(np.int32)], 255, cv2.LINE_AA)
        else:
            cv2.ellipse(cover, box, 255, cv2.FILLED, cv2.LINE_AA)
        if kind == 2:
            lumps = cv2.GaussianBlur(cover / 255, (0, 0), 9) * (1 + 0.4 * clouds(rng, side, 12))
            cover = (255 * soft_edge(lumps - 0.5, 0.05)).astype(np.uint8)
        # A rounded green thing is too like a leaf to be taught as none.
        if cover[taken].any() or (kind and colour[1] > 0.95 * colour[0] and colour[1] > colour[2]):
            continue
        grain = rng.uniform(0, 0.3) * clouds(rng, side, int(rng.integers(3, 90)))
        face = (colour * (1 + grain)[..., None]).clip(0, 255).astype(np.uint8)
        for _ in range(rng.integers(8)):
            place, ink = (centre + rng.normal(0, 20, 2)).astype(int).tolist(), rng.uniform(0, 255, 3).tolist()
            cv2.putText(
                face, f"{rng.integers(10**5)}|||", place, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.3, 1), ink
            )
        picture = paint(picture, face, cover / 255)
    return picture.astype(np.uint8), roles
