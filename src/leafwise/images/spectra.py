"""A cube into what looks at it: a model's bands at a model's size, or a picture."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from leafwise.arrays import Floats, Ints, Pixels
from leafwise.errors import PhotoError
from leafwise.images.cube import MAX_BANDS, Cube

# How far a wanted wavelength may lie from the nearest band of a camera that is said to cover it.
_REACH_NM = 12.0
_PROBES = 17
# Each cone's peak and spread, and the ends that a camera must reach to show true colour.
_CONES_NM = ((612, 28), (545, 28), (462, 24))
_BLUE_NM, _RED_NM = 490, 620
_LEVEL_ROWS = 12
_OTHER_SCALE = 12


class Spectrum(msgspec.Struct, frozen=True):
    """The bands that a model reads. Each is the mean of the spectrum over its width."""

    wavelengths_nm: Annotated[tuple[float, ...], msgspec.Meta(min_length=1, max_length=MAX_BANDS)]
    widths_nm: tuple[float, ...]
    level: Annotated[float, msgspec.Meta(gt=0)]
    """Values are divided by this, a bright one in the training cubes."""
    numbered: int | None = None
    """Where the training cubes named no wavelengths: their count of bands, whose numbers stand in."""

    def __post_init__(self) -> None:
        if len(self.widths_nm) != len(self.wavelengths_nm):
            raise ValueError("each band needs a width")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"band {at:g}" if self.numbered else f"{at:.4g} nm" for at in self.wavelengths_nm)

    def __str__(self) -> str:
        return f"{len(self.names)} bands from {self.names[0]} to {self.names[-1]}"


def places_of(cube: Cube) -> Floats:
    return np.arange(1.0, cube.shape[2] + 1) if cube.wavelengths_nm is None else cube.wavelengths_nm


def binned(places: Floats, most: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """(centres, widths) of up to about `most` runs of neighbouring bands. No run crosses a gap."""
    places = np.unique(places)
    steps = np.diff(places)
    stretches = np.split(places, np.flatnonzero(steps > 3 * np.median(steps)) + 1) if len(steps) else [places]
    size = -(-len(places) // most)
    runs = [run for own in stretches for run in np.array_split(own, -(-len(own) // size))]
    return (
        tuple(round(float(run[0] + run[-1]) / 2, 4) for run in runs),
        tuple(round(float(run[-1] - run[0]), 4) for run in runs),
    )


def resampling(places: Floats, centres: Sequence[float], widths: Sequence[float]) -> Floats:
    """(a camera's bands, the wanted ones): means of the straight lines between its bands."""
    order, wanted = np.argsort(places, kind="stable"), np.array(centres)
    probes = wanted[:, None] + np.outer(widths, np.linspace(-0.5, 0.5, _PROBES))
    between = np.interp(probes, places[order], np.arange(len(places)))
    below = np.floor(between).astype(int)
    above = np.minimum(below + 1, len(places) - 1)
    away = np.minimum(np.abs(probes - places[order][below]), np.abs(probes - places[order][above]))
    # A camera may be as coarse as the wanted band is wide.
    if (missed := (away > np.maximum(_REACH_NM, widths)[:, None]).any(axis=1)).any():
        lacking = f"{wanted[missed].min():.0f}" + f" to {wanted[missed].max():.0f}" * (int(missed.sum()) > 1)
        raise PhotoError(
            f"its bands, from {places.min():.0f} to {places.max():.0f} nm, do not cover {lacking} nm"
        )
    matrix, columns = np.zeros((len(places), len(wanted)), np.float32), np.arange(len(wanted))[:, None]
    np.add.at(matrix, (order[below], columns), (1 - between + below) / _PROBES)
    np.add.at(matrix, (order[above], columns), (between - below) / _PROBES)
    return matrix


def fit_cube(cube: Cube, spectrum: Spectrum, size_hw: tuple[int, int]) -> Floats:
    """As `fit` does with a photo: (H, W, the model's bands), in float16."""
    if spectrum.numbered and cube.shape[2] != spectrum.numbered:
        raise PhotoError(f"it has {cube.shape[2]} bands, and the model needs {spectrum.numbered}")
    if not spectrum.numbered and cube.wavelengths_nm is None:
        raise PhotoError(f"it names no wavelengths, and the model needs {spectrum}")
    places = np.arange(1.0, cube.shape[2] + 1) if spectrum.numbered else places_of(cube)
    mixing = resampling(places, spectrum.wavelengths_nm, spectrum.widths_nm) / np.float32(spectrum.level)
    turned = size_hw[1] > size_hw[0] and cube.shape[0] > cube.shape[1]
    height, width = size_hw[::-1] if turned else size_hw
    down, across = _bilinear(cube.shape[0], height), _bilinear(cube.shape[1], width)
    fitted, used = np.zeros((height, width * mixing.shape[1]), np.float32), np.flatnonzero(mixing.any(axis=1))
    span = slice(used[0], used[-1] + 1)
    for rows, chunk in cube.chunks(span):
        reached = np.flatnonzero(down[:, rows].any(axis=1))
        fitted[reached] += down[reached, rows] @ (across @ (chunk @ mixing[span])).reshape(len(chunk), -1)
    if not 1 / _OTHER_SCALE < (level := _bright(fitted[::3])) < _OTHER_SCALE:
        raise PhotoError(
            f"its values reach about {level * spectrum.level:.3g}, and the model's {spectrum.level:.3g}: "
            "calibrate them in the same way"
        )
    values = fitted.reshape(height, width, -1).clip(-1e4, 1e4)
    return np.ascontiguousarray(np.rot90(values) if turned else values, np.float16)


def level_of(cube: Cube, bands: Ints | None = None) -> float:
    """A bright value, from a few rows."""
    tops = np.unique(np.linspace(0, cube.shape[0] - 1, _LEVEL_ROWS).astype(int)).tolist()
    rows = np.concatenate([cube.cropped((0, top, cube.shape[1], top + 1)).read() for top in tops])
    return _bright(rows if bands is None else rows[..., bands])


def shows_true_colour(places: Floats) -> bool:
    return (
        places.min() <= _BLUE_NM
        and places.max() >= _RED_NM
        and all(np.abs(places - peak).min() < 2 * spread for peak, spread in _CONES_NM)
    )


def colour_mixing(places: Floats, is_nm: bool) -> Floats:
    """(bands, RGB): true colour if the bands allow; else the visible ones; else three spread out."""
    cones = _CONES_NM
    if not (is_nm and places.min() < _CONES_NM[0][0] and places.max() > _CONES_NM[1][0]):
        reach = max(float(np.ptp(places)), 1e-3)
        cones = tuple((places.min() + share * reach, reach / 20) for share in (5 / 6, 1 / 2, 1 / 6))  # type: ignore[assignment]
    distances = np.stack([np.square((places - peak) / spread) / 2 for peak, spread in cones], axis=1)
    weights = np.exp(distances.min(axis=0) - distances)
    weights[weights < 0.05] = 0
    return (weights / weights.sum(axis=0)).astype(np.float32)


def rendered(cube: Cube) -> Pixels:
    mixing = colour_mixing(places_of(cube), cube.wavelengths_nm is not None)
    used, light = np.flatnonzero(mixing.any(axis=1)), np.empty((*cube.shape[:2], 3), np.float32)
    # A dozen bands for each colour give the same picture as hundreds.
    used = np.union1d(used[:: -(-len(used) // 36)], mixing.argmax(axis=0))
    for rows, chunk in cube.chunks(used):
        light[rows] = chunk @ (mixing[used] / mixing[used].sum(axis=0))
    # A leaf reflects little visible light, and a camera would be exposed for it; a white tray stays white.
    bright = _bright(light[::4, ::4])
    light *= 1 / max(bright if bright > 1.5 else min(1, 3 * bright), 1e-12)
    return (255 * light.clip(0, 1, out=light) ** np.float32(1 / 2.2) + 0.5).astype(np.uint8)


def _bright(values: Floats) -> float:
    flat = values.ravel()
    return float(np.quantile(flat[:: len(flat) // 20_011 * 2 + 1], 0.99))


def _bilinear(source: int, target: int) -> Floats:
    """(target, source): Pillow's bilinear filter, which widens to average when it shrinks."""
    step = source / target
    distances = np.abs((np.arange(target)[:, None] + 0.5) * step - np.arange(source) - 0.5) / max(step, 1)
    weights = (1 - distances).clip(0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
