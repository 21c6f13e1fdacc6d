"""Reading cubes, in the forms that cameras save them."""

import shutil

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import leafwise
from leafwise import Cube, read_cube
from leafwise.errors import PhotoError
from leafwise.images.augment import Augmentation, augment
from leafwise.images.decode import fit
from leafwise.images.envi import header_wavelengths, read_header
from leafwise.images.find import photos_under
from leafwise.images.spectra import Spectrum, binned, fit_cube, resampling

VALUES = np.random.default_rng(0).integers(0, 120, (7, 9, 6))
NM = [450, 500, 550, 600, 650, 700]
TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8"}
AXES = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1)}


def write(header, values=VALUES, interleave="bil", kind=12, order=0, offset=0, data=".raw", **more):
    header.parent.mkdir(parents=True, exist_ok=True)
    stored = values.transpose(AXES[interleave.lower()]).astype("<>"[order or 0] + TYPES[kind])
    header.with_suffix(data).write_bytes(b"x" * offset + stored.tobytes())
    fields = dict(zip(("lines", "samples", "bands"), values.shape, strict=True))
    fields |= {"interleave": interleave, "data type": kind, "byte order": order, "header offset": offset}
    fields |= {"wavelength": f"{{{','.join(map(str, NM))}}}"} | {
        k.replace("_", " "): v for k, v in more.items()
    }
    header.write_text("ENVI\n" + "".join(f"{k} = {v}\n" for k, v in fields.items() if v is not None))
    return header


@given(
    st.sampled_from(["bil", "BIP", "Bsq"]),
    st.sampled_from(list(TYPES)),
    st.sampled_from([0, 1, None]),
    st.integers(0, 70),
    st.sampled_from([".raw", ".dat", ".img", ""]),
)
def test_any_layout_gives_the_same_cube(tmp_path_factory, interleave, kind, order, offset, data):
    header = write(
        tmp_path_factory.mktemp("envi") / "叶 1.hdr", VALUES, interleave, kind, order, offset, data
    )
    for cube in map(read_cube, (header, header.with_suffix(data))):
        assert cube.read().dtype == np.float32 and (cube.read() == VALUES).all()
        assert cube.wavelengths_nm.tolist() == NM
        assert (cube.cropped((2, 1, 8, 5)).read() == VALUES[1:5, 2:8]).all()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_a_header_as_people_save_it(tmp_path, encoding):
    header = write(tmp_path / "a.hdr", wavelength="{\n0.45,0.5,\n; a note\n0.55\n,0.6,0.65,0.7,\n}")
    text = header.read_text().replace("bands", "; 相机\nWavelength Units = μm\ndescription = {绿豆}\nBands")
    header.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert (read_cube(header).read() == VALUES).all()
    assert read_cube(header).wavelengths_nm == pytest.approx(NM)


def test_scaled_and_missing_values(tmp_path):
    values = np.where(VALUES[0, 0, 0] == VALUES, np.nan, VALUES)
    values[1] = -9999
    header = write(tmp_path / "a.hdr", values, kind=4, reflectance_scale_factor=100, data_ignore_value=-9999)
    assert read_cube(header).read() == pytest.approx(np.nan_to_num(values).clip(0) / 100)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"lines": 8}, "says 864 bytes, and it has 756"),
        ({"samples": None}, "lacks or misstates.*samples"),
        ({"data_type": 6}, "complex"),
        ({"lines": 10**9}, "limit"),
        ({"bands": 5000}, "limit of 4096 bands"),
        ({"description": "x" * 2**20}, "limit of 1 MB"),
        ({"lines": 0}, "empty"),
        ({"wavelength": "{400,500}"}, "6 bands, and 2 wavelengths"),
        ({"wavelength": "{400,500"}, "never closes"),
    ],
)
def test_a_faulty_header_names_its_fault(tmp_path, change, cause):
    with pytest.raises(PhotoError, match=cause):
        read_cube(write(tmp_path / "a.hdr", **change))


@given(st.data())
def test_a_damaged_header_gives_a_cube_or_a_clear_error(tmp_path_factory, data):
    header = write(tmp_path_factory.mktemp("fuzz") / "a.hdr")
    text, start = header.read_bytes(), data.draw(st.integers(0, 150))
    header.write_bytes(
        text[:start] + data.draw(st.binary(max_size=4)) + text[start + data.draw(st.integers(0, 9)) :]
    )
    (result,) = leafwise.diagnose(header, model=BUILTIN)
    assert result.status != "error" or "damaged picture" not in result.message


BUILTIN = leafwise.load()


def capture(folder):
    dark, white = np.full((3, 9, 6), 10), np.tile(np.arange(210, 219)[:, None], (3, 1, 6))
    white[:, 4] = 10
    for prefix, values in (("", VALUES + 10), ("DARKREF_", dark), ("WHITEREF_", white)):
        write(folder / f"capture/{prefix}7.hdr", values)
    Image.new("RGB", (9, 7)).save(folder / "7.png")
    return np.where(white[0] > 10, VALUES / np.arange(200, 209)[:, None], 0)


def test_a_specim_capture_is_one_cube_calibrated_once(tmp_path):
    reflectance = capture(tmp_path / "7")
    (found,) = photos_under(tmp_path)
    assert read_cube(found).read() == pytest.approx(reflectance)
    assert read_cube(found).cropped((3, 2, 6, 4)).read() == pytest.approx(reflectance[2:4, 3:6])

    finished = write(tmp_path / "7/results/REFLECTANCE_7.hdr", reflectance / 2, kind=4, data=".dat")
    assert photos_under(tmp_path) == [found]
    for path in (found, finished):
        assert read_cube(path).read() == pytest.approx(reflectance / 2)
    shutil.rmtree(tmp_path / "7/capture")
    assert photos_under(tmp_path) == [finished]


def test_a_white_reference_of_another_exposure_has_its_own_dark(tmp_path):
    for prefix, level, tint in (
        ("", 110, 10),
        ("DARKREF_", 10, 10),
        ("WHITEREF_", 430, 20),
        ("WHITEDARKREF_", 30, 20),
    ):
        write(tmp_path / f"capture/{prefix}7.hdr", np.full_like(VALUES, level), tint=tint)
    assert read_cube(tmp_path).read() == pytest.approx(0.5)


def test_a_capture_with_no_white_reference_says_so(tmp_path):
    capture(tmp_path / "7")
    (tmp_path / "7/capture/WHITEREF_7.hdr").unlink()
    (result,) = leafwise.diagnose(tmp_path / "7", model=BUILTIN)
    assert result.status == "error" and "no white reference" in result.message


def pages(path, values):
    for band in values.transpose(2, 0, 1):
        tifffile.imwrite(path, band, append=True)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", np.save),
        ("a.npy", lambda path, v: np.save(path, np.asfortranarray(v.transpose(2, 0, 1)))),
        ("a.tif", lambda path, v: tifffile.imwrite(path, v, planarconfig="contig", photometric="minisblack")),
        ("a.TIFF", lambda path, v: tifffile.imwrite(path, v.transpose(2, 0, 1), byteorder=">")),
        (
            "a.tif",
            lambda path, v: tifffile.imwrite(
                path,
                v.transpose(2, 0, 1),
                planarconfig="separate",
                photometric="minisblack",
                compression="lzw",
            ),
        ),
        ("a.tif", pages),
    ],
)
def test_tiff_and_npy_cubes(tmp_path, name, save):
    save(tmp_path / name, VALUES.astype(np.uint16))
    (tmp_path / "wavelengths.txt").write_text("nm\n" + "\n".join(map(str, NM)))
    (cube,) = map(read_cube, photos_under(tmp_path))
    assert (cube.read() == VALUES).all() and cube.wavelengths_nm.tolist() == NM


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(PhotoError, match="array of numbers"):
        read_cube(tmp_path / "a.npy")


def test_real_cubes_and_headers(real_data, tmp_path):
    from spectral.io import envi

    for name in ("corn-kernel-hyperspectral", "maize-plant"):
        header = real_data / f"cubes/{name}.hdr"
        envi.write_envi_header(str(tmp_path / "a.hdr"), {"byte order": 0} | read_header(header))
        theirs = envi.open(str(tmp_path / "a.hdr"), str(header.with_suffix(".raw")))
        assert (read_cube(header).read() == theirs.open_memmap()).all()
        assert read_cube(header).wavelengths_nm.tolist() == theirs.bands.centers
        theirs.fid.close()
    headers = real_data / "cubes/headers"
    counts = [
        len(header_wavelengths(read_header(headers / f"{n}.hdr")))
        for n in ("darkReference", "REFLECTANCE_2047")
    ]
    assert counts == [978, 204]
    with pytest.raises(PhotoError, match=r"arcgis\.hdr is an ArcGIS"):
        read_cube(headers / "arcgis.hdr")


@given(st.integers(1, 60), st.floats(2, 11), st.integers(0, 99))
def test_any_camera_that_covers_the_bands_gives_a_straight_spectrum_back(bins, step, seed):
    centres, widths = binned(np.arange(450, 900, 3.0), bins)
    other = np.random.default_rng(seed).permutation(np.arange(440, 912, step))
    assert other @ resampling(other, centres, widths) == pytest.approx(centres, abs=0.01)


def test_a_gap_or_a_short_range_is_not_bridged():
    with pytest.raises(PhotoError, match="do not cover 800 to 900 nm"):
        resampling(np.arange(400, 701, 5.0), [600, 800, 900], [0, 0, 0])
    with pytest.raises(PhotoError, match="do not cover 700 nm"):
        resampling(np.array([450, 550, 650, 850.0]), [550, 700], [0, 0])


@pytest.mark.parametrize("size_hw", [(32, 32), (32, 64), (128, 128)])
def test_a_cube_is_fitted_as_a_photo_is(leaf, size_hw):
    picture = leaf.resize((70, 90))
    values = fit_cube(
        Cube.of(np.asarray(picture), [450, 550, 650]), Spectrum((450, 550, 650), (0, 0, 0), 255), size_hw
    )
    assert np.abs(values * 255.0 - fit(picture, size_hw)).max() < 1.5


def test_augmentation_makes_no_new_spectrum():
    how = Augmentation(rotate=40, zoom=0.3, colour=0.5, contrast=0.5, noise=30, background=1, degrade=1)
    values = VALUES.astype(np.float16)
    view = augment(values, how, np.random.default_rng(0), (16, 12))
    assert view.shape == (16, 12, 6) and set(map(bytes, view.reshape(-1, 6))) <= set(
        map(bytes, values.reshape(-1, 6))
    )


def test_a_model_of_photos_reads_a_cube_by_its_colours(model, leaf):
    light, at = (np.asarray(leaf) / 255) ** 2.2, np.arange(400, 1000, 10)
    values = light[..., 2 - np.searchsorted([500, 575], at)]
    seen, infrared, unnamed = model.diagnose([Cube.of(values, at), Cube.of(values, at + 400), values])
    assert seen.label == "rust"
    assert "from 800 to 1390 nm" in infrared.message and "no wavelengths" in unnamed.message


def test_only_previews_and_references_are_passed_over(tmp_path):
    for name in ("a.hdr", "b.hdr", "results/REFLECTANCE_a.hdr"):
        write(tmp_path / name)
    tifffile.imwrite(tmp_path / "c.tif", VALUES.transpose(2, 0, 1).astype(np.uint16))
    for name in ("a.png", "c.png", "d.png"):
        Image.new("RGB", (9, 7)).save(tmp_path / name)
    assert [p.name for p in photos_under(tmp_path)] == [
        "a.hdr",
        "b.hdr",
        "c.tif",
        "d.png",
        "REFLECTANCE_a.hdr",
    ]


@pytest.mark.parametrize("line", ["{at}\r\n", "{at},0\n", "{n}\t{at}.0\n", "{n},{at}\n", "{at}, "])
def test_lists_of_wavelengths(tmp_path, line):
    np.save(tmp_path / "a.npy", VALUES)
    listed = "".join(line.format(n=n, at=at) for n, at in enumerate(NM, 1))
    (tmp_path / "wavelengths.txt").write_text(f"Specim FX10\n{listed}", "utf-8-sig")
    assert read_cube(tmp_path / "a.npy").wavelengths_nm.tolist() == NM
