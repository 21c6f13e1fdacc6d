"""Synthetic practice leaves, for the demo and the tests. They teach nothing about real disease."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from leafwise.arrays import Floats, Pixels
from leafwise.files import replacing
from leafwise.parallel import ordered_map

CONDITIONS = ("blight", "healthy", "mildew", "rust")
_HALO = 1.5


def draw_leaf(condition: str, rng: np.random.Generator, side: int = 256) -> Pixels:
    """(side, side, 3): one veined, toothed leaf with its shadow, on a sheet of paper."""
    return draw_traced_leaf(condition, rng, side)[0]


def draw_traced_leaf(condition: str, rng: np.random.Generator, side: int = 256) -> tuple[Pixels, Pixels]:
    """`draw_leaf`, and its mask: 0 for paper, 1 for leaf, 2 for lesion."""
    along, across = _leaf_coordinates(rng, side)
    position = np.clip((along + 1) / 2, 0, 1)
    teeth = 1 + rng.uniform(0.03, 0.1) * ((position * rng.integers(9, 20)) % 1)
    half_width = rng.uniform(0.42, 0.66) * np.abs(np.sin(np.pi * position ** rng.uniform(0.62, 0.9))) * teeth
    blade = soft_edge(half_width - np.abs(across) - 0.004, 0.012)
    stalk = soft_edge(0.018 - np.abs(across), 0.01) * (along > -1.25) * (along < -0.9)

    rib_phase = (along - rng.uniform(0.6, 1.1) * np.abs(across) ** 0.85) * rng.uniform(2.6, 4.2)
    rib_distance = np.abs((rib_phase + 0.3 * (across > 0)) % 1 - 0.5)
    veins = np.maximum(soft_edge(0.016 - np.abs(across), 0.014), 0.55 * soft_edge(0.03 - rib_distance, 0.04))
    green = np.array([rng.uniform(48, 88), rng.uniform(105, 145), rng.uniform(35, 62)])
    leaf = paint(np.full((side, side, 3), green), (158, 188, 105), 0.7 * veins)
    reach = _lesion_reach(condition, blade, rng)
    leaf = _add_symptoms(leaf, condition, reach, rng)
    relief = 0.9 + 0.3 * rib_distance + 0.07 * np.sign(across) * rng.uniform(-1, 1)
    leaf *= (relief + 0.07 * clouds(rng, side, 6) + 0.035 * clouds(rng, side, 70))[..., None]

    cover = np.maximum(blade, stalk)
    shadow = cv2.GaussianBlur(np.roll(cover, rng.integers(-7, 8, 2), (0, 1)), (0, 0), side / 60)
    paper = rng.uniform(150, 225) * rng.uniform(0.96, 1.04, 3)
    sheet = paper * (1 + 0.04 * clouds(rng, side, 3) - 0.4 * shadow)[..., None]
    picture = sheet + (leaf - sheet) * cover[..., None] + rng.normal(0, 2, (side, side, 1))
    mask = (cover > 0.5) * (1 + (reach < (1 if condition == "mildew" else _HALO)))
    return np.clip(picture, 0, 255).astype(np.uint8), mask.astype(np.uint8)


def draw_tray(
    conditions: list[list[str]], rng: np.random.Generator, side: int = 256
) -> tuple[Pixels, Pixels]:
    """Rows of leaves on one sheet, and their mask."""
    rows = [[np.dstack(draw_traced_leaf(condition, rng, side)) for condition in row] for row in conditions]
    gaps = (side // 10,), (side // 10,), (0,)
    layers = np.vstack([np.hstack([np.pad(cell, gaps) for cell in row]) for row in rows])
    pixels, mask = layers[..., :3], layers[..., 3]
    cover = cv2.GaussianBlur((mask > 0).astype(np.float32), (0, 0), 0.6)[..., None] * (mask > 0)[..., None]
    sheet = np.array([222, 220, 214]) + rng.normal(0, 2, (*mask.shape, 1))
    return np.clip(sheet + (pixels - sheet) * cover, 0, 255).astype(np.uint8), mask


def write_practice_leaves(folder: Path, per_class: int, seed: int) -> None:
    """A folder of JPEGs for each condition."""

    def write(job: tuple[int, int]) -> None:
        condition = CONDITIONS[job[0]]
        with replacing(folder / condition / f"drawn_{condition}_{job[1]:03}.jpg") as stream:
            leaf = draw_leaf(condition, np.random.default_rng([seed, *job]))
            Image.fromarray(leaf).save(stream, "JPEG", quality=92)

    list(ordered_map(write, [(kind, n) for kind in range(len(CONDITIONS)) for n in range(per_class)]))


def _leaf_coordinates(rng: np.random.Generator, side: int) -> tuple[Floats, Floats]:
    """For each pixel: its place from stalk (-1) to tip (1), and its distance from the bent midrib."""
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j] + rng.uniform(-0.07, 0.07, (2, 1, 1))
    angle, length = rng.uniform(0, 2 * np.pi), rng.uniform(0.72, 0.9)
    along = (x * np.cos(angle) + y * np.sin(angle)) / length
    across = (y * np.cos(angle) - x * np.sin(angle)) / length
    return along, across + rng.uniform(-0.16, 0.16) * along**2 + 0.022 * clouds(rng, side, 7)


def _lesion_reach(condition: str, blade: Floats, rng: np.random.Generator) -> Floats:
    """Each pixel's distance to the nearest lesion's centre, in that lesion's radii."""
    side = len(blade)
    reach = np.full((side, side), np.inf)
    if condition == "healthy":
        return reach
    counts, radii = {"blight": ((2, 6), (9, 20)), "mildew": ((5, 12), (10, 22)), "rust": ((25, 70), (2, 4))}[
        condition
    ]
    rows, columns = np.mgrid[:side, :side].astype(np.float32)
    for row, column in rng.choice(np.argwhere(blade > 0.9), rng.integers(*counts)):
        radius = rng.uniform(*radii) * side / 256
        reach = np.minimum(reach, np.hypot(rows - int(row), columns - int(column)) / radius)
    return reach * (1 + 0.16 * clouds(rng, side, 24))


def _add_symptoms(leaf: Floats, condition: str, reach: Floats, rng: np.random.Generator) -> Floats:
    if condition == "healthy":
        return leaf
    if condition == "mildew":
        powder = np.clip(0.75 + 0.3 * clouds(rng, len(reach), 110), 0, 1)
        return paint(leaf, (226, 232, 220), soft_edge(1 - reach, 1.1) * powder)
    leaf = paint(leaf, (196, 186, 58), 0.85 * soft_edge(_HALO - reach, 0.9))
    if condition == "rust":
        return paint(leaf, (186, 92, 24), soft_edge(1 - reach, 0.5))
    leaf = paint(leaf, (112, 78, 44), soft_edge(1 - reach, 0.15))
    return paint(leaf, (58, 38, 24), soft_edge(1 - reach, 0.15) * (0.4 + 0.4 * np.cos(reach * 19)))


def clouds(rng: np.random.Generator, side: int, cells: int) -> Floats:
    return np.asarray(
        cv2.resize(rng.normal(size=(cells, cells)), (side, side), interpolation=cv2.INTER_CUBIC)
    )


def soft_edge(inside: Floats, softness: float) -> Floats:
    return np.clip(inside / softness + 0.5, 0, 1)


def paint(canvas: Floats, colour: tuple[int, int, int], opacity: Floats) -> Floats:
    return canvas + (np.array(colour) - canvas) * opacity[..., None]
