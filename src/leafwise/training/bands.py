"""Choosing the bands that a new model will read."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from leafwise.arrays import Floats
from leafwise.datasets.dataset import Dataset
from leafwise.errors import LeafwiseError, PhotoError
from leafwise.images.cube import Cube
from leafwise.images.decode import read_cube
from leafwise.images.spectra import Spectrum, binned, level_of, places_of, resampling
from leafwise.recipes.schema import Bands

_SAMPLED = 24


def has_cubes(dataset: Dataset) -> bool:
    cubes, photos = _some(dataset)
    return len(cubes) > len(photos)


def spectrum_for(dataset: Dataset, how: Bands) -> Spectrum | None:
    """None for photos. With several cameras: the commonest one's bands, as far as all reach."""
    found, photos = _some(dataset)
    if found and photos:
        raise LeafwiseError(
            f"{dataset.source} mixes cubes ({next(iter(found))}) with photos ({photos[0]}). Keep one kind."
        )
    if not found:
        if how.wavelengths or how.between:
            raise LeafwiseError(f"Bands are chosen from cubes, and {dataset.source} has photos.")
        return None
    cubes = list(found.values())
    counts = [cube.shape[2] for cube in cubes]
    usual = cubes[int(np.argmax([counts.count(count) for count in counts]))]
    numbered = usual.shape[2] if usual.wavelengths_nm is None else None
    places = places_of(usual)
    if how.between:
        places = places[(places >= min(how.between)) & (places <= max(how.between))]
    centres: Sequence[float] = sorted(set(how.wavelengths))
    widths: Sequence[float] = [0] * len(centres)
    if not centres:
        cameras = {own.tobytes(): own for cube in cubes if (own := cube.wavelengths_nm) is not None}
        places = np.array(
            [at for at in places if numbered or all(_covers(own, at) for own in cameras.values())]
        )
        if not len(places):
            raise LeafwiseError(
                f"The cubes in {dataset.source} share no band in the range that is asked for."
            )
        centres, widths = binned(places, how.bins or len(places))
    try:
        resampling(places_of(usual), centres, widths)
    except PhotoError as error:
        raise LeafwiseError(f"wavelengths: a cube in {dataset.source} cannot give them: {error}.") from error
    used = np.abs(places_of(usual)[:, None] - centres).argmin(axis=0)
    level = float(np.median([level_of(cube, used) for cube in cubes if cube.shape[2] == usual.shape[2]]))
    if not level > 0:
        raise LeafwiseError(f"The cubes in {dataset.source} are blank in these bands.")
    return Spectrum(tuple(centres), tuple(widths), float(f"{level:.4g}"), numbered)


def _covers(places: Floats, wavelength: float) -> bool:
    with suppress(PhotoError):
        return resampling(places, [wavelength], [0]).size > 0
    return False


def _some(dataset: Dataset) -> tuple[dict[Path, Cube], list[Path]]:
    """(cubes, photos), from all over the part that is learnt from."""
    paths = [sample.path for sample in dataset.samples if sample.part != "test"]
    cubes, photos = {}, []
    for path in paths[:: max(1, len(paths) // _SAMPLED)]:
        with suppress(PhotoError):  # Reported by the survey.
            if cube := read_cube(path):
                cubes[path] = cube
            else:
                photos.append(path)
    return cubes, photos
