"""A spectral cube, read a few rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leafwise.arrays import Floats
from leafwise.errors import PhotoError

MAX_VALUES, MAX_BANDS = 2**34, 4096
_CHUNK_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class Cube:
    values: Callable[[], NDArray[Any]]
    """(H, W, bands), as stored. A file is mapped anew at each call, so that its pages leave memory again."""
    shape: tuple[int, int, int]
    wavelengths_nm: Floats | None = field(repr=False)
    dark: Floats | None = field(default=None, repr=False)
    gain: Floats | None = field(default=None, repr=False)
    """Both (W, bands) or (1, bands): a value is (stored - `dark`) * `gain`."""
    no_data: float | None = None

    def __post_init__(self) -> None:
        height, width, bands = self.shape
        if min(self.shape) < 1:
            raise PhotoError(f"a cube of {width}x{height} pixels and {bands} bands is empty")
        if bands > MAX_BANDS or height * width * bands > MAX_VALUES:
            raise PhotoError(
                f"larger than the limit of {MAX_BANDS} bands or {MAX_VALUES // 10**9} billion values"
            )
        if (wavelengths := self.wavelengths_nm) is not None:
            if len(wavelengths) != bands:
                raise PhotoError(f"it has {bands} bands, and {len(wavelengths)} wavelengths")
            if not ((wavelengths > 0) & (wavelengths < 1e6)).all():
                raise PhotoError("its wavelengths are not all positive numbers")

    @classmethod
    def of(cls, values: NDArray[Any], wavelengths_nm: ArrayLike | None = None) -> Self:
        """From an array of (height, width, bands)."""
        if values.ndim != 3 or values.dtype.kind not in "uif":
            raise PhotoError(
                f"a cube is numbers by (height, width, bands), not {values.dtype} by {values.shape}"
            )
        known = None if wavelengths_nm is None else np.asarray(wavelengths_nm, float).ravel()
        return cls(lambda: values, values.shape, known)

    def chunks(self, bands: slice | NDArray[np.intp] = slice(None)) -> Iterator[tuple[slice, Floats]]:
        """(rows, their values in float32). What is missing or not finite reads as 0."""
        height, width, count = self.shape
        step = max(1, _CHUNK_VALUES // (width * len(np.arange(count)[bands])))
        # A few bands of a row still bring all its pages in.
        step = min(step, max(1, 32 * _CHUNK_VALUES // (width * count)))
        for top in range(0, height, step):
            rows = slice(top, min(top + step, height))
            stored = self.values()[rows, :, bands]
            with np.errstate(all="ignore"):
                chunk = stored.astype(np.float32, subok=False)
                if self.dark is not None:
                    chunk -= self.dark[:, bands]
                if self.gain is not None:
                    chunk *= self.gain[:, bands]
                if self.no_data is not None:
                    chunk[stored == self.no_data] = 0
                if stored.dtype.kind == "f" and not np.isfinite(chunk.sum()):
                    chunk[~np.isfinite(chunk)] = 0
            yield rows, chunk

    def read(self) -> Floats:
        """All of it, in memory."""
        return np.concatenate([chunk for _, chunk in self.chunks()])

    def cropped(self, xyxy: tuple[int, int, int, int]) -> Self:
        left, top, right, bottom = xyxy

        def columns(table: Floats | None) -> Floats | None:
            return table if table is None or len(table) == 1 else table[left:right]

        return replace(
            self,
            values=lambda: self.values()[top:bottom, left:right],
            shape=(bottom - top, right - left, self.shape[2]),
            dark=columns(self.dark),
            gain=columns(self.gain),
        )


def in_nanometres(wavelengths: ArrayLike, unit: str = "") -> Floats | None:
    """None for numbers that are no wavelengths. With no unit, numbers under 30 can only be micrometres."""
    values, unit = np.asarray(wavelengths, float), unit.strip().lower()
    if unit in ("index", "wavenumber", "ghz", "mhz") or not values.any():
        return None
    if np.array_equal(values - values[0], np.arange(len(values))) and values[0] in (0, 1):
        return None
    return values * 1000 if values.max() < 30 else values
