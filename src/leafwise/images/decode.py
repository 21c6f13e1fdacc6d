"""A file, bytes, PIL image or array into the upright RGB picture that a person sees.

A cube's picture is its rendering, which carries the cube along.
"""

import io
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from leafwise.arrays import Floats, Pixels
from leafwise.errors import PhotoError
from leafwise.files import PathLike
from leafwise.images.cube import Cube
from leafwise.images.cube_files import CUBE_SUFFIXES, open_cube
from leafwise.images.spectra import rendered, shows_true_colour

Photo = PathLike | bytes | Image.Image | np.ndarray[Any, Any] | Cube

MAX_PIXELS = 300_000_000
FULL_SIZE = 10**6
"""An `at_least` that shrinks no photo: JPEG's shrinking decoder loses small spots."""
# Pillow's only switch for its limit is global, and its default refuses a 200-megapixel phone photo.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

# Naming the formats keeps out those for which Pillow starts another program (EPS).
_COMMON_FORMATS = ("JPEG", "PNG", "BMP", "GIF")
_OTHER_FORMATS = ("HEIF", "WEBP", "TIFF", "AVIF")
# JPEG's shrinking decoder is coarse; leaving the last step to `resize` keeps it close to a full decode.
_DRAFT_MARGIN = 1.15
_CUBE, _LONG_SIDE = "leafwise cube", "leafwise long side"
_ORIENTATION = 0x0112
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"


class Frame(NamedTuple):
    """How a photo lies in its file."""

    stored_wh: tuple[int, int]
    orientation: int

    @property
    def upright_wh(self) -> tuple[int, int]:
        return self.stored_wh[::-1] if self.orientation in (5, 6, 7, 8) else self.stored_wh

    def turned(self, layer: Pixels) -> Pixels:
        """Something drawn on the stored pixels, made upright as they are."""
        image = Image.fromarray(layer)
        image.getexif()[_ORIENTATION] = self.orientation
        return np.array(ImageOps.exif_transpose(image))

    def turned_boxes(self, xyxy: Floats) -> Floats:
        points = xyxy.reshape(-1, 2, 2)
        mirrored = np.array([self.orientation in (2, 3, 7, 8), self.orientation in (3, 4, 6, 7)])
        points = np.sort(np.where(mirrored, self.stored_wh - points, points), axis=1)
        return (points[..., ::-1] if self.orientation in (5, 6, 7, 8) else points).reshape(-1, 4)


def path_of(photo: Photo) -> str | None:
    return os.fspath(photo) if isinstance(photo, str | os.PathLike) else None


def read_picture(photo: Photo, at_least: int) -> Image.Image:
    """Decode `photo`. A large one may come back smaller, with both sides still over `at_least`."""
    return read_picture_and_size(photo, at_least)[0]


def read_picture_and_size(photo: Photo, at_least: int) -> tuple[Image.Image, tuple[int, int]]:
    """`read_picture`, and the photo's full (long side, short side)."""
    with _as_photo_errors():
        if cube := read_cube(photo):
            if cube.shape[0] * cube.shape[1] > MAX_PIXELS:
                raise PhotoError(_TOO_LARGE)
            picture = Image.fromarray(rendered(cube))
            picture.info[_CUBE] = cube
            return picture, _sides(picture)
        assert not isinstance(photo, Cube)
        if isinstance(photo, np.ndarray | Image.Image):
            image = _from_array(photo) if isinstance(photo, np.ndarray) else photo
            picture = _as_seen(ImageOps.exif_transpose(image))
            picture.info.pop(_LONG_SIDE, None)
            return picture, _sides(image)
        with _open(photo) as image:
            sides = _sides(image)
            if image.format in ("JPEG", "MPO"):
                image.draft(None, (int(at_least * _DRAFT_MARGIN),) * 2)
            ImageOps.exif_transpose(image, in_place=True)
            picture = _as_seen(_reduced(image, at_least))
            picture.info[_LONG_SIDE] = sides[0]
            return picture, sides


def read_cube(photo: Photo) -> Cube | None:
    """None for what is no cube. No values are read yet."""
    with _as_photo_errors():
        if isinstance(photo, np.ndarray):
            return Cube.of(photo) if photo.ndim == 3 and min(photo.shape[::2]) > 4 else None
        if isinstance(photo, str | os.PathLike):
            return open_cube(Path(photo))
        return photo if isinstance(photo, Cube) else None


def is_cube(path: Path) -> bool:
    """Even a damaged one."""
    try:
        return read_cube(path) is not None
    except PhotoError:
        return path.suffix.lower() in CUBE_SUFFIXES


def shrinkage(picture: Image.Image) -> float:
    """The photo's pixels for each of those that `read_picture` gave."""
    return picture.info.get(_LONG_SIDE, max(picture.size)) / max(picture.size)


def cube_behind(picture: Image.Image) -> Cube | None:
    return picture.info.get(_CUBE)


def require_true_colour(picture: Image.Image) -> None:
    """For a model of photos."""
    if not (cube := cube_behind(picture)):
        return
    if (places := cube.wavelengths_nm) is None:
        raise PhotoError("a cube that names no wavelengths, so a model of photos cannot see its colours")
    if not shows_true_colour(places):
        raise PhotoError(
            f"a cube from {places.min():.0f} to {places.max():.0f} nm, and a model of photos needs "
            "blue, green and red: 490 to 620 nm or more"
        )


def read_mask(path: PathLike) -> Pixels:
    """(H, W, 3), with its values as they were saved: they are codes, not colours to be managed."""
    with _as_photo_errors(), _open(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        image.info.pop("icc_profile", None)
        holds_codes = image.mode.startswith("I") and np.asarray(image).max() < 256
        return np.asarray(_as_seen(image.convert("L") if holds_codes else image))


def read_frame(path: PathLike) -> Frame:
    if cube := read_cube(path):
        return Frame((cube.shape[1], cube.shape[0]), 1)
    with _as_photo_errors(), _open(path) as image:
        # A HEIC is turned as it is opened. Its size, like a TIFF's, is given as it is once upright.
        orientation = image.info.get("original_orientation") or image.getexif().get(_ORIENTATION, 1)
        is_swapped = image.format in ("TIFF", "HEIF") and orientation in (5, 6, 7, 8)
        return Frame(image.size[::-1] if is_swapped else image.size, orientation)


@contextmanager
def _as_photo_errors() -> Iterator[None]:
    try:
        yield
    except PhotoError:
        raise
    except IsADirectoryError as error:
        raise PhotoError("a folder with no photos") from error
    except UnidentifiedImageError as error:
        raise PhotoError("empty, or not a picture in a format that leafwise reads") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise PhotoError(_TOO_LARGE) from error
    except Exception as error:  # Decoders raise many kinds on damaged bytes, and one file must not end a job.
        raise PhotoError(getattr(error, "strerror", None) or f"damaged picture: {error}") from error


def read_sides(path: PathLike) -> tuple[int, int] | None:
    """(long side, short side) from the header alone; None if it cannot be read."""
    try:
        width, height = read_frame(path).stored_wh
        return max(width, height), min(width, height)
    except PhotoError:  # Reported when the photo is decoded.
        return None


def read_extent(content: bytes) -> tuple[int, bool]:
    """(pixels, whether it is in a camera's format), from the header alone; 0 if that cannot be read."""
    try:
        with _as_photo_errors(), _open(content) as image:
            return image.width * image.height, image.format in ("JPEG", "MPO", "HEIF")
    except PhotoError as error:
        return MAX_PIXELS + 1 if str(error) == _TOO_LARGE else 0, True


def shrunk(picture: Image.Image, side: int) -> Image.Image:
    """To at most `side` pixels long, and never to nothing."""
    width, height = (max(1, round(own * min(1, side / max(picture.size)))) for own in picture.size)
    return picture.resize((width, height), reducing_gap=2)


def untagged(picture: Image.Image) -> Image.Image:
    """From the pixels alone, so that no tag of the user's photo, GPS included, comes along."""
    return Image.frombytes("RGB", picture.size, picture.tobytes())


def fit(picture: Image.Image, size_hw: tuple[int, int]) -> Pixels:
    """The whole picture, stretched to (H, W, 3)."""
    return np.asarray(fitted(picture, size_hw))


def fitted(picture: Image.Image, size_hw: tuple[int, int]) -> Image.Image:
    if lies_across(picture, size_hw):
        picture = picture.transpose(Image.Transpose.ROTATE_90)
    if picture.size == size_hw[::-1]:
        return picture
    return picture.resize(size_hw[::-1], Image.Resampling.BILINEAR, reducing_gap=3)


def resized(picture: Image.Image, size_wh: tuple[int, int], box: tuple[int, int, int, int]) -> Pixels:
    """A part of a picture, as a segmenter sees it in training and inference."""
    return np.asarray(picture.resize(size_wh, Image.Resampling.BILINEAR, box, reducing_gap=2))


def halved(view: Pixels | Image.Image) -> Pixels:
    """What a model glances at."""
    return np.asarray((view if isinstance(view, Image.Image) else Image.fromarray(view)).reduce(2))


def lies_across(picture: Image.Image, size_hw: tuple[int, int]) -> bool:
    """Whether `fit` gives a tall picture a quarter turn anticlockwise, to lie along a wide input."""
    return size_hw[1] > size_hw[0] and picture.height > picture.width


def _open(photo: PathLike | bytes) -> Image.Image:
    source = io.BytesIO(photo) if isinstance(photo, bytes) else os.fspath(photo)
    try:
        image = Image.open(source, formats=_COMMON_FORMATS)
    except UnidentifiedImageError:
        image = Image.open(source, formats=_other_formats())
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise PhotoError(_TOO_LARGE)
    return image


@cache
def _other_formats() -> tuple[str, ...]:
    """Loaded on need: these plugins would add a tenth to the time of diagnosing one JPEG."""
    from pillow_heif import register_heif_opener

    register_heif_opener(depth_images=False, aux_images=False)
    logging.getLogger("PIL").addHandler(logging.NullHandler())  # What it logs, it raises too.
    Image.init()
    return tuple(name for name in _OTHER_FORMATS if name in Image.OPEN)


def _reduced(image: Image.Image, at_least: int) -> Image.Image:
    """As JPEG's decoder shrinks. Converting every pixel's colour takes longer than decoding a HEIC does."""
    factor = min(image.size) // (3 * at_least or 1)
    return (
        image.reduce(factor) if factor > 1 and image.mode == "RGB" and "icc_profile" in image.info else image
    )


def _sides(image: Image.Image) -> tuple[int, int]:
    return max(image.size), min(image.size)


def _from_array(array: np.ndarray[Any, Any]) -> Image.Image:
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise PhotoError(f"an array must be (height, width), or that by 3 (RGB) or 4, not {array.shape}")
    if array.dtype.kind == "u" and array.dtype.itemsize == 2:
        array = array / 65535
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = np.rint(array * 255).astype(np.uint8)
    if array.dtype != np.uint8:
        raise PhotoError(f"pixels must be uint8, uint16, or floats from 0 to 1; these are {array.dtype}")
    return Image.fromarray(array)


def _as_seen(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16") or image.mode in ("I", "F"):
        values = np.asarray(image)
        image = _from_array(values.clip(0, 65535).astype(np.uint16) if image.mode == "I" else values)
    profile = image.info.get("icc_profile")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    if profile and image.mode in ("RGB", "CMYK") and (to_srgb := _to_srgb(profile, image.mode)):
        return to_srgb.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> Any:
    """Phones save wide-gamut colour; read as sRGB, leaves look paler than they are."""
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" in ImageCms.getProfileDescription(source):
            return None
        # Without its cache a transform is safe to share between threads.
        flags = ImageCms.Flags.NOCACHE
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    except (OSError, ImageCms.PyCMSError):  # Viewers ignore a broken profile too.
        return None
