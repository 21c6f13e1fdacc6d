import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from leafwise.errors import PhotoError
from leafwise.images import store
from leafwise.images.decode import fit, read_picture, shrinkage
from leafwise.images.find import expand

UNDO = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def saved(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def difference(photo, expected):
    return np.abs(np.asarray(read_picture(photo, 256), float) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF", "MPO"])
@pytest.mark.parametrize("orientation", UNDO)
def test_every_orientation_comes_upright(leaf, orientation, kind):
    upright, exif = leaf.crop((0, 30, 256, 200)), Image.Exif()
    exif[274] = orientation
    pillow_heif.register_heif_opener()
    more = {"save_all": True, "append_images": [leaf]} if kind == "MPO" else {}
    assert (
        difference(saved(upright.transpose(UNDO[orientation]), kind, exif=exif.tobytes(), **more), upright)
        < 4
    )


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("WEBP", "RGB"),
        ("BMP", "RGB"),
        ("TIFF", "RGB"),
        ("JPEG", "CMYK"),
        ("JPEG", "L"),
        ("PNG", "P"),
        ("PNG", "RGBA"),
    ],
)
def test_formats_are_read_by_content(leaf, tmp_path, kind, mode):
    path = tmp_path / "叶 100% [1].JPG"
    path.write_bytes(saved(leaf.convert(mode), kind))
    assert difference(path, leaf.convert(mode)) < 4


def test_heic_and_mpo(leaf):
    heic = io.BytesIO()
    pillow_heif.from_pillow(leaf).save(heic, quality=90)
    assert difference(heic.getvalue(), leaf) < 4
    assert difference(saved(leaf, "MPO", save_all=True, append_images=[leaf.rotate(90)]), leaf) < 4


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled(leaf, kind):
    grey = leaf.convert("L")
    assert difference(saved(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), kind), grey) == 0


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bit_colour_is_scaled(leaf, suffix):
    assert (
        difference(
            cv2.imencode(suffix, np.asarray(leaf)[..., ::-1].astype(np.uint16) * 257)[1].tobytes(), leaf
        )
        == 0
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_large_photo_with_a_colour_profile_gives_the_same_input_though_it_is_read_small(leaf, kind):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # Its red and blue primaries are swapped, and its name.
    for one, other in ((b"rXYZ", b"bXYZ"), ("sRGB".encode("utf-16-be"), "Ours".encode("utf-16-be"))):
        profile = other.join(part.replace(other, one) for part in profile.split(one))
    large = leaf.resize((1024, 768))
    stored = saved(Image.merge("RGB", large.split()[::-1]), kind, icc_profile=profile, quality=95)
    picture = read_picture(stored, 64)
    assert picture.width <= 256 and shrinkage(picture) == 1024 / picture.width
    assert np.abs(fit(picture, (64, 64)).astype(int) - fit(large, (64, 64))).mean() < 1.5


def test_transparent_pixels_are_background():
    assert (
        read_picture(saved(Image.new("P", (8, 8)), "PNG", transparency=0), 8).getpixel((0, 0)) == (255,) * 3
    )
    assert (
        read_picture(saved(Image.new("RGBA", (8, 8), (255, 0, 0, 0)), "PNG"), 8).getpixel((0, 0))
        == (255,) * 3
    )


def test_arrays_and_images_equal_the_file(leaf):
    pixels = np.asarray(leaf)
    assert [
        difference(photo, leaf) for photo in (leaf, pixels, pixels / 255, pixels.astype("uint16") * 257)
    ] == [0] * 4


@pytest.mark.parametrize(
    "array", [np.zeros((3, 64, 64), "uint8"), np.full((9, 9, 3), 200.0), np.zeros((0, 0), "uint8")]
)
def test_ambiguous_arrays_are_refused(array):
    with pytest.raises(PhotoError, match="must be"):
        read_picture(array, 8)


def test_broken_files_are_errors(leaf, tmp_path):
    for photo in (
        b"",
        b"words",
        saved(leaf, "JPEG")[:3000],
        saved(leaf, "PNG")[:3000],
        tmp_path / "none.jpg",
    ):
        with pytest.raises(PhotoError):
            read_picture(photo, 64)


def test_a_200_megapixel_photo_is_ordinary():
    assert read_picture(saved(Image.new("L", (16320, 12240), 90), "JPEG"), 256).size == (2040, 1530)


@pytest.mark.parametrize("side", [18_000, 100_000])
def test_past_the_pixel_limit_the_header_is_enough_to_refuse(leaf, side):
    png = saved(leaf, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(PhotoError, match="300 megapixels"):
        read_picture(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:], 64)


def test_a_tall_photo_lies_along_a_wide_input(leaf):
    wide = leaf.resize((256, 128))
    assert np.array_equal(fit(wide.transpose(Image.Transpose.ROTATE_270), (64, 128)), fit(wide, (64, 128)))


def test_wildcards_and_folders_expand_in_natural_order(touch):
    root = touch("[a]/10.jpg", "[a]/2.JPG", "[a]/._2.jpg", "[a]/Thumbs.db", "[a]/__MACOSX/3.jpg")
    expected = [str(root / "[a]" / name) for name in ("2.JPG", "10.jpg")]
    assert list(map(str, expand(root))) == list(map(str, expand(str(root / "[a]" / "*")))) == expected
    assert len(expand(str(touch("b/c/1.jpg", "b/2.jpg") / "b" / "**"))) == 2


def test_the_store_spills_to_disk_and_loses_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "MEMORY_BYTES", 100)
    with store.PixelStore((4, 4, 3), 9, tmp_path) as kept:
        for index in (8, 0, 3):
            kept[index] = np.full((4, 4, 3), index, np.uint8)
        assert [kept[index].mean() for index in (0, 3, 8)] == [0, 3, 8]
    assert not list(tmp_path.iterdir())


def test_real_phone_photos(real_data):
    folder = real_data / "formats"
    upright = read_picture(folder / "Portrait_1.jpg", 256)
    assert max(difference(folder / f"Portrait_{n}.jpg", upright) for n in (6, 8)) < 6
    assert {read_picture(path, 256).mode for path in folder.iterdir()} == {"RGB"}
    # This phone saves Display P3, whose colours are stronger than the same numbers in sRGB.
    raw = pillow_heif.open_heif(folder / "IMG_5195.HEIC").to_pillow().convert("RGB")
    seen = read_picture(folder / "IMG_5195.HEIC", 256)
    assert np.asarray(seen.convert("HSV"))[..., 1].mean() > np.asarray(raw.convert("HSV"))[..., 1].mean()
