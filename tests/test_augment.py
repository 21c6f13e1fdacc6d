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
    drawn = np.asarray(with_heat(Image.new("RGB", (40, 80)), heat, (64, 128)))[:, 40:].sum(axis=2)
    row, column = np.unravel_index(drawn.argmax(), drawn.shape)
    assert row < 20 < column
