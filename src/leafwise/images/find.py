"""Finding photos and cubes on disk."""

import glob
import io
import os
from collections import Counter
from collections.abc import Container, Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from leafwise.errors import LeafwiseError
from leafwise.images.cube import Cube
from leafwise.images.cube_files import CUBE_SUFFIXES, TIFF_SUFFIXES
from leafwise.images.decode import Photo, is_cube
from leafwise.images.envi import DATA_SUFFIXES, REFERENCES, captured_in, header_for, own_name
from leafwise.names import natural_key

PHOTO_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .bmp .gif .webp .tif .tiff .heic .heif .avif".split()  # noqa: SIM905
).union(CUBE_SUFFIXES)


def is_clutter(name: str) -> bool:
    """What operating systems, archivers, notebooks and leafwise itself leave among photos."""
    return (
        name.startswith(".")
        or name.endswith((".overlay.jpg", ".heat.jpg"))
        or name in ("__MACOSX", "__pycache__", "@eaDir")
    )


def subfolders(folder: Path) -> list[Path]:
    found = (child for child in folder.iterdir() if child.is_dir() and not is_clutter(child.name))
    return sorted(found, key=lambda child: natural_key(child.name))


def photos_under(folder: Path) -> list[Path]:
    return files_under(folder, PHOTO_SUFFIXES)


def files_under(folder: Path, suffixes: Container[str]) -> list[Path]:
    """At any depth, in natural order. Links are followed, each folder once."""
    found: list[Path] = []
    visited: set[str] = set()
    of_captures: set[Path] = set()

    def fail(error: OSError) -> None:
        raise LeafwiseError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted((name for name in folders if not is_clutter(name)), key=natural_key)
        paths = [Path(parent, name) for name in sorted(files, key=natural_key) if not is_clutter(name)]
        if drawings := {path.stem for path in paths if path.suffix == ".svg"}:
            paths = [path for path in paths if not (path.stem in drawings and _is_plot(path))]
        if {"capture", "results"} & set(folders) and (captured := captured_in(Path(parent))):
            found += captured if ".hdr" in suffixes else []
            of_captures |= {Path(parent, name) for name in ("", "capture", "results", "metadata")}
        if Path(parent) in of_captures:  # The rest are the camera's own references and previews.
            paths = [path for path in paths if path.suffix.lower() not in PHOTO_SUFFIXES]
        found += [path for path in _one_for_each_cube(paths) if path.suffix.lower() in suffixes]
    return found


def _is_plot(path: Path) -> bool:
    """`--plots` may lie among the class folders, and must not be learnt as a disease."""
    with path.open("rb") as stream:
        return b"Matplotlib" in stream.read(128)


def _one_for_each_cube(paths: list[Path]) -> list[Path]:
    """Without references, a picture that lies beside its cube, or a header that only describes a TIFF."""
    pictures = Counter(path.stem for path in paths if path.suffix.lower() in PHOTO_SUFFIXES)
    arrays = {
        path
        for path in paths
        if path.suffix.lower() == ".npy"
        or (path.suffix.lower() in TIFF_SUFFIXES and pictures[path.stem] > 1 and is_cube(path))
    }
    headers = {path for path in paths if path.suffix.lower() == ".hdr"}
    if not (arrays or headers):
        return paths
    cubes, described = set(map(own_name, arrays | headers)), set(map(header_for, arrays))

    def is_spare(path: Path) -> bool:
        if path in headers:
            return path in described or path.name.lower().startswith(REFERENCES)
        return path not in arrays and path.suffix.lower() in PHOTO_SUFFIXES and path.stem in cubes

    return [path for path in paths if not is_spare(path)]


def expand(photos: Photo | Iterable[Photo] | io.IOBase) -> list[Photo]:
    """One photo or many, with folders and wildcards (which Windows shells leave to us) opened out."""
    if isinstance(photos, str | os.PathLike):
        return _expand_path(os.fspath(photos))
    if isinstance(photos, io.RawIOBase | io.BufferedIOBase):
        return [photos.read() or b""]
    if isinstance(photos, bytes | bytearray | memoryview):
        return [bytes(photos)]
    if isinstance(photos, Image.Image | Cube) or (
        isinstance(photos, np.ndarray) and photos.ndim != 4 and photos.dtype.kind not in "OU"
    ):
        return [photos]
    if isinstance(photos, io.TextIOBase) or not isinstance(photos, Iterable):
        raise LeafwiseError(
            f"A photo is a path, bytes, a binary file, an image or an array; not {type(photos).__name__}."
        )
    return [photo for each in photos for photo in expand(each)]


def _expand_path(text: str) -> list[Photo]:
    # `os.path`, because `Path.exists` raises on a name that is too long.
    matches = [text]
    if not os.path.exists(text):  # noqa: PTH110
        # Brackets are common in names and rare as wildcards, so they stay literal.
        found = glob.glob(text.replace("[", "[[]"), recursive=True)  # noqa: PTH207
        tidy = (match for match in found if not is_clutter(Path(match).name))
        matches = sorted(tidy, key=natural_key) or matches
    expanded: list[str | Path] = []
    for match in matches:
        if os.path.isdir(match):  # noqa: PTH112
            expanded += photos_under(Path(match)) or ([match] if match == text else [])
        elif match == text or Path(match).suffix.lower() in PHOTO_SUFFIXES:
            expanded.append(match)
        elif Path(match).suffix.lower() in DATA_SUFFIXES and (header := header_for(Path(match))):
            expanded.append(header)
    # `**` matches a folder and also what is in it.
    return list({Path(photo): photo for photo in expanded}.values()) or [text]
