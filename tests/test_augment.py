import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from leafwise.images.augment import Augmentation, augment
from leafwise.images.background import leaf_mask, swap_background, synthetic_background
from leafwise.reports.heatmap import with_heat


@given(st.integers(2, 20), st.integers(2, 20), st.booleans(), st.integers(0, 99))
def test_flips_only_rearrange_pixels(height, width, square, seed):
    rng, size = np.random.default_rng(seed), (height, height if square else width)
    pixels = rng.integers(0, 256, (*size, 3), np.uint8)
    view = augment(pixels, Augmentation(), rng, size)
    turns = [np.rot90(side, n) for side in (pixels, pixels[::-1]) for n in range(4)]
    assert any(np.array_equal(view, turned) for turned in turns)


def views(pixels, **how):
    rng, how = np.random.default_rng(0), Augmentation(flips=False, **how)
    return np.array([augment(pixels, how, rng, pixels.shape[:2]) for _ in range(60)], float)


def test_a_mirror_is_only_ever_left_to_right(leaf):
    pixels = np.asarray(leaf)
    assert {view.tobytes() for view in views(pixels, mirror=True).astype(np.uint8)} == {
        pixels.tobytes(),
        pixels[:, ::-1].tobytes(),
    }


def test_shifts_and_crops_stay_within_their_bounds():
    ramp = np.dstack([*np.mgrid[:100, :200], np.zeros((100, 200))]).astype(np.uint8)
    moves = np.abs(views(ramp, shift=0.1)[:, 50, 100, :2] - (50, 100)) / (100, 200)
    assert ((moves.max(axis=0) > 0.08) & (moves.max(axis=0) <= 0.1)).all()
    cropped = views(ramp, crop=0.3)[..., :2]
    kept = (cropped[:, -1, -1] - cropped[:, 0, 0] + 1) / (100, 200)
    assert 0.69 <= kept.min() < 0.75
    assert np.abs(kept[:, 0] - kept[:, 1]).max() > 0.15


def test_brightness_contrast_and_noise_each_change_their_own_thing():
    halves = np.full((40, 40, 3), 90, np.uint8)
    halves[20:] = 140
    bright, contrasted = views(halves, brightness=0.2), views(halves, contrast=0.2)
    assert np.ptp(bright.mean((1, 2, 3))) > 30
    assert np.ptp(bright[:, -1, 0, 0] / bright[:, 0, 0, 0]) < 0.04
    assert np.ptp(contrasted.mean((1, 2, 3))) <= 1 < np.ptp(contrasted.std((1, 2, 3))) / 6
    assert 8 < (views(halves, noise=10) - halves).std((1, 2, 3)).max() < 10.5


def test_a_new_background_keeps_the_leaf_and_its_spots(leaf):
    pixels = np.asarray(leaf)
    swapped = swap_background(pixels, np.random.default_rng(1))
    same = (swapped == pixels).all(axis=2)
    spots = (pixels[..., 0] > 150) & (pixels[..., 2] < 50)
    assert same[spots].mean() > 0.9
    assert same[:8].mean() < 0.05


def test_a_scene_has_no_mask():
    foliage = np.kron(np.random.default_rng(0).integers(0, 256, (16, 16, 3)), np.ones((8, 8, 1))).astype(
        np.uint8
    )
    assert leaf_mask(foliage) is None
    assert synthetic_background(30, 50, np.random.default_rng(0)).shape == (30, 50, 3)


def test_heat_lands_on_the_upright_photo_when_the_input_was_turned():
    heat = np.zeros((2, 4))
    heat[0, 0] = 1  # After a quarter turn anticlockwise, the top left was the top right.
    drawn = np.asarray(with_heat(Image.new("RGB", (40, 80)), heat, (64, 128))).sum(axis=2)
    row, column = np.unravel_index(drawn.argmax(), drawn.shape)
    assert row < 20 < column
