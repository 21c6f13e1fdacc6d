"""How a photo or a cube becomes a network's input: the one preprocessing, for training and inference."""

from typing import NamedTuple

from PIL import Image

from leafwise.arrays import Input
from leafwise.errors import PhotoError
from leafwise.images.decode import Photo, cube_behind, fit, read_cube, read_picture, require_true_colour
from leafwise.images.spectra import Spectrum, fit_cube
from leafwise.images.trim import trimmed


class Framing(NamedTuple):
    input_hw: tuple[int, int]
    trim: bool
    spectrum: Spectrum | None = None
    """None for red, green and blue."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.input_hw, len(self.spectrum.wavelengths_nm) if self.spectrum else 3

    def part(self, picture: Image.Image) -> Image.Image:
        """What is looked at."""
        if self.spectrum:
            return picture
        require_true_colour(picture)
        return trimmed(picture) if self.trim else picture

    def __call__(self, picture: Image.Image) -> Input:
        if not self.spectrum:
            return fit(self.part(picture), self.input_hw)
        if not (cube := cube_behind(picture)):
            raise PhotoError(f"a photo, and the model needs a spectral cube with {self.spectrum}")
        return fit_cube(cube, self.spectrum, self.input_hw)

    def read(self, photo: Photo) -> Input:
        if self.spectrum and (cube := read_cube(photo)):
            return fit_cube(cube, self.spectrum, self.input_hw)
        return self(read_picture(photo, max(self.input_hw)))
