"""Which files are cubes, and opening them: ENVI, multi-band TIFF and NumPy's `.npy`."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from leafwise.arrays import Floats
from leafwise.errors import PhotoError
from leafwise.images.cube import Cube, in_nanometres
from leafwise.images.envi import (
    DATA_SUFFIXES,
    captured_in,
    data_for,
    header_for,
    header_wavelengths,
    open_envi,
    read_header,
)

CUBE_SUFFIXES = (".hdr", ".npy")
TIFF_SUFFIXES = (".tif", ".tiff")
WAVELENGTHS_FILE = "wavelengths.txt"
_FOLDERS_UP = 3
_MAX_UNPACKED_BYTES = 2**30
_NUMBER = r"[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"


def open_cube(path: Path) -> Cube | None:
    """None for a file that is not one, and so may be a photo."""
    suffix = path.suffix.lower()
    if path.is_dir():
        captured = captured_in(path)
        return open_envi(captured[0]) if len(captured) == 1 else None
    if suffix == ".npy":
        return _from_npy(path)
    if suffix in TIFF_SUFFIXES:
        return _from_tiff(path)
    if suffix not in (".hdr", "", *DATA_SUFFIXES):
        return None
    if header := header_for(path):
        return open_envi(header)
    if suffix and path.exists():
        raise PhotoError(f"no ENVI header, such as {path.stem}.hdr, lies beside it")
    return None


def contents_of(path: Path) -> Path:
    """The file that holds a photo's pixels or a cube's values."""
    return data_for(path) if path.suffix.lower() == ".hdr" else path


def _from_npy(path: Path) -> Cube:
    try:
        shape = Cube.of(np.lib.format.open_memmap(path, "r")).shape
    except ValueError as error:
        raise PhotoError(f"not a whole NumPy array of numbers: {error}") from error
    wavelengths = _listed_wavelengths(path)
    bands_first = wavelengths is not None and len(wavelengths) == shape[0] != shape[2]
    return _laid_out(
        lambda: np.lib.format.open_memmap(path, "r"), shape, 0 if bands_first else 2, wavelengths
    )


def _from_tiff(path: Path) -> Cube | None:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # What is wrong is raised too.
    try:
        file = tifffile.TiffFile(path)
    except tifffile.TiffFileError:
        return None
    with file:
        series, page = file.series[0], file.pages.first
        # Pages that were written one at a time are each a series of their own.
        stacked = (
            len(file.series) > 1 and series.ndim == 2 and all(s.shape == series.shape for s in file.series)
        )
        shape = (len(file.series), *series.shape) if stacked else series.shape
        if len(shape) != 3:
            return None
        axis = 0 if stacked or series.axes.endswith("YX") else 2
        named = re.findall(rf'name="wavelength"[^>]*>\s*({_NUMBER})', str(file.gdal_metadata), re.IGNORECASE)
        wavelengths = in_nanometres(np.array(named, float)) if named else _listed_wavelengths(path)
        # Red, green and blue, or grey, with perhaps a fourth that is their opacity.
        is_picture = page.samplesperpixel - len(page.extrasamples) > 1 or set(page.extrasamples) & {1, 2}
        if shape[axis] <= 4 and is_picture and (wavelengths is None or len(wavelengths) != shape[axis]):
            return None
        no_data = page.nodata if "GDAL_NODATA" in page.tags else None
        if not stacked and series.dataoffset is not None:
            kind, offset = series.dtype.newbyteorder(file.byteorder), series.dataoffset
            return _laid_out(
                lambda: np.memmap(path, kind, "r", offset, shape), shape, axis, wavelengths, no_data
            )
        if np.prod(shape, dtype=float) * series.dtype.itemsize > _MAX_UNPACKED_BYTES:
            raise PhotoError(
                "a TIFF that must be unpacked has a limit of 1 GB; save it uncompressed, or as ENVI"
            )
        values = np.stack([own.asarray() for own in file.series]) if stacked else series.asarray()
    return _laid_out(lambda: values, shape, axis, wavelengths, no_data)


def _laid_out(
    values: Callable[[], Any],
    shape: tuple[int, ...],
    band_axis: int,
    wavelengths: Floats | None,
    no_data: float | None = None,
) -> Cube:
    height, width = (side for axis, side in enumerate(shape) if axis != band_axis)
    if wavelengths is not None and len(wavelengths) != shape[band_axis]:
        raise PhotoError(
            f"it has {shape[band_axis]} bands, and its tags, header or nearest {WAVELENGTHS_FILE} give "
            f"{len(wavelengths)} wavelengths"
        )
    return Cube(
        lambda: np.moveaxis(values(), band_axis, 2),
        (height, width, shape[band_axis]),
        wavelengths,
        no_data=no_data,
    )


def _listed_wavelengths(path: Path) -> Floats | None:
    """From an ENVI header of the same name, or a list in this folder or one just above."""
    if header := header_for(path):
        return header_wavelengths(read_header(header))
    lists = (folder / WAVELENGTHS_FILE for folder in path.absolute().parents[: _FOLDERS_UP + 1])
    if not (listed := next(filter(Path.is_file, lists), None)):
        return None
    text = listed.read_bytes().decode("ascii", "ignore").replace("\0", "")
    lines = [line for line in text.splitlines() if re.match(r"\W*[0-9]", line)]
    if len(lines) > 1:  # One a line, perhaps after its number, and perhaps with a decimal comma.
        numbered = all(
            re.match(rf"\W*({n}|{n + 1})[\s,;]+[0-9]{{3}}(\.|\W*$)", own) for n, own in enumerate(lines)
        )
        lines = [re.findall(_NUMBER, own if numbered else own.replace(",", ".", 1))[-1] for own in lines]
    return in_nanometres(np.array(re.findall(_NUMBER, " ".join(lines)), float))
