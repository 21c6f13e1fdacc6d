"""ENVI files, and Specim's capture folders of them."""

import tempfile
import threading
import warnings
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from leafwise.arrays import Floats
from leafwise.errors import PhotoError
from leafwise.files import replacing
from leafwise.images.cube import Cube, in_nanometres

DATA_SUFFIXES = (".raw", ".dat", ".img", ".bil", ".bip", ".bsq", ".bin", ".hyspex", ".float", ".cube")
REFERENCES = ("darkref_", "whiteref_", "whitedarkref_")
# The order in which a file holds (rows, columns, bands).
_AXES = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1)}
_MAX_HEADER_BYTES = 2**20
_ONE_PARSER = threading.Lock()  # The filter of warnings belongs to the process.


def read_header(path: Path) -> dict[str, Any]:
    from spectral.io import envi

    with path.open("rb") as stream:
        content = stream.read(_MAX_HEADER_BYTES + 1)
    if len(content) > _MAX_HEADER_BYTES:
        raise PhotoError("its header is larger than the limit of 1 MB")
    # The parser reads only files, and in this computer's encoding. All that we need of one is ASCII.
    with tempfile.TemporaryDirectory() as folder, _ONE_PARSER, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That it makes the keys lower case.
        (plain := Path(folder, "plain.hdr")).write_text(
            content.decode("ascii", "ignore").replace("\0", ""), newline=""
        )
        try:
            return envi.read_envi_header(str(plain))
        except envi.FileNotAnEnviHeader as error:
            kind = (
                "an ArcGIS (ESRI) header, not an ENVI one"
                if b"NROWS" in content.upper()
                else "not an ENVI header"
            )
            raise PhotoError(f"{path.name} is {kind}: it does not begin with ENVI") from error
        except envi.EnviException as error:
            raise PhotoError(f"{path.name} is cut short: a list in it never closes") from error


def header_wavelengths(header: dict[str, Any]) -> Floats | None:
    listed = [entry for entry in np.atleast_1d(header.get("wavelength", [])).tolist() if entry]
    return in_nanometres(np.array(listed, float), header.get("wavelength units", ""))


def own_name(path: PurePath) -> str:
    """`tray` for `tray.jpg`, `tray.hdr` and `tray.bil.hdr` alike."""
    inner = PurePath(path.stem)
    return (
        inner.stem if path.suffix.lower() == ".hdr" and inner.suffix.lower() in DATA_SUFFIXES else path.stem
    )


def captured_in(folder: Path) -> list[Path]:
    """The cube, if this is the folder of one capture by a Specim camera."""
    raw = [
        path
        for path in sorted(folder.glob("capture/[!.]*.hdr"))
        if not path.name.lower().startswith(REFERENCES)
    ]
    found = raw or sorted(folder.glob("results/REFLECTANCE_*.hdr"))
    return [] if found and any(folder.glob("[!.]*.hdr")) else found


def header_for(path: Path) -> Path | None:
    """Of a header or a data file."""
    if path.suffix.lower() == ".hdr":
        return path
    names = (base + ending for base in (path.name, path.stem) for ending in (".hdr", ".HDR"))
    return next(filter(Path.is_file, map(path.with_name, names)), None)


def data_for(header: Path) -> Path:
    endings = ("", *DATA_SUFFIXES, *map(str.upper, DATA_SUFFIXES))
    if found := next(filter(Path.is_file, (header.with_name(header.stem + end) for end in endings)), None):
        return found
    raise PhotoError(f"no data file, such as {header.stem}.raw, lies beside {header.name}")


def open_envi(header: Path) -> Cube:
    """A capture comes as reflectance: its camera's own if that is there, or else from its references."""
    folder, name = header.absolute().parent, header.stem
    in_capture = folder.name.lower() == "capture"
    if in_capture and (finished := folder.parent / "results" / f"REFLECTANCE_{name}.hdr").is_file():
        return _as_stored(finished)[0]
    cube, fields = _as_stored(header)
    dark, white, white_dark = (folder / f"{prefix.upper()}{name}.hdr" for prefix in REFERENCES)
    if name.lower().startswith(("reflectance_", *REFERENCES)) or not (
        in_capture or dark.exists() or white.exists()
    ):
        return cube
    for kind, reference in (("white", white), ("dark", dark)):
        if not reference.is_file():
            raise PhotoError(
                f"this capture has no {kind} reference ({reference.name}), so it cannot be calibrated"
            )
    (black, _), (bright, exposure) = _mean_line(dark, cube), _mean_line(white, cube)
    span = bright - (_mean_line(white_dark, cube)[0] if white_dark.is_file() else black)
    if exposure and (own := float(fields.get("tint", 0))):
        span *= own / exposure
    if not (span > 0).any():
        raise PhotoError(f"{white.name} is nowhere brighter than the dark reference")
    # A dead sensor cell reads as 0.
    gain = np.divide(1, span, out=np.zeros_like(span), where=span > 0)
    return replace(cube, dark=black, gain=gain)


def write_envi(cube: Cube, header: Path) -> None:
    """Calibrated, in float32."""
    fields: dict[str, object] = dict(zip(("lines", "samples", "bands"), cube.shape, strict=True))
    fields |= {"header offset": 0, "data type": 4, "interleave": "bil", "byte order": 0}
    if cube.wavelengths_nm is not None:
        fields |= {
            "wavelength units": "nm",
            "wavelength": f"{{{', '.join(map(str, cube.wavelengths_nm.tolist()))}}}",
        }
    # The older header goes first and the new one comes last, so that a cube that is found is whole.
    with replacing(header) as text, replacing(header.with_suffix(".raw")) as data:
        text.write("".join(["ENVI\n", *(f"{key} = {value}\n" for key, value in fields.items())]).encode())
        for _, chunk in cube.chunks():
            data.write(np.ascontiguousarray(chunk.transpose(_AXES["bil"]), "<f4").data)
        text.flush()
        data.flush()
        header.unlink(missing_ok=True)


def _as_stored(header: Path) -> tuple[Cube, dict[str, Any]]:
    from spectral.io import envi

    fields = {"byte order": "0", "interleave": "bsq"} | read_header(header)
    try:
        sizes, axes = envi.gen_params(fields), _AXES[fields["interleave"].lower()]
        wavelengths, factor = header_wavelengths(fields), float(fields.get("reflectance scale factor", 1))
        no_data = float(fields["data ignore value"]) if "data ignore value" in fields else None
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise PhotoError(f"{header.name} lacks or misstates a size, type or interleave: {error}") from error
    shape, kind = (sizes.nrows, sizes.ncols, sizes.nbands), np.dtype(sizes.dtype)
    if kind.kind == "c" or sizes.offset < 0 or not 0 < factor < np.inf:
        raise PhotoError(f"{header.name} states complex numbers, a negative offset or no usable scale factor")

    def values() -> Any:
        mapped = np.memmap(data, kind, "r", sizes.offset, tuple(shape[axis] for axis in axes))
        return mapped.transpose(np.argsort(axes))

    cube, data = Cube(values, shape, wavelengths, no_data=no_data), data_for(header)
    if (actual := data.stat().st_size) < (expected := sizes.offset + int(np.prod(shape)) * kind.itemsize):
        raise PhotoError(f"{data.name} is cut short: its header says {expected} bytes, and it has {actual}")
    return cube if factor == 1 else replace(cube, gain=np.full((1, shape[2]), 1 / factor, np.float32)), fields


def _mean_line(header: Path, capture: Cube) -> tuple[Floats, float]:
    """((W, bands), in the capture's own memory order; the exposure)"""
    reference, fields = _as_stored(header)
    if reference.shape[2] != capture.shape[2] or reference.shape[1] not in (1, capture.shape[1]):
        raise PhotoError(f"{header.name} has another width or other bands than its capture")
    line = np.empty_like(capture.values()[0], np.float32, subok=False)
    line[:] = sum(chunk.sum(axis=0, dtype=float) for _, chunk in reference.chunks()) / reference.shape[0]
    return line, float(fields.get("tint", 0))
