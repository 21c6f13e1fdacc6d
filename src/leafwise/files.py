"""Writing files so that nothing is lost."""

import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from leafwise.errors import LeafwiseError

PathLike = str | os.PathLike[str]


class _Writer(io.BufferedWriter):
    def fileno(self) -> int:
        """Given the descriptor, Pillow writes to it directly, and misses a short write on a full disk."""
        raise io.UnsupportedOperation("fileno")


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, then swap: a kill or a full disk leaves the older file whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(0o600 if private else 0o666)
        with _Writer(file := io.FileIO(partial, "w")) as stream:
            yield stream
            stream.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise LeafwiseError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if partial.exists():
            partial.unlink()


def discard_partials(finished: Iterable[Path]) -> None:
    """What a killed run left of these files, which this one has now written."""
    wanted = set(finished)
    for folder in {path.parent for path in wanted}:
        for partial in folder.glob(".*.*.partial"):
            if folder / partial.name[1:].rsplit(".", 2)[0] in wanted:
                partial.unlink(missing_ok=True)


def output_path(path: PathLike, *suffixes: str, inputs: Iterable[PathLike | None] = ()) -> Path:
    """Insist on the ending, so that a slip of the hand cannot overwrite a photo."""
    target = Path(path)
    if target.suffix.lower() not in suffixes:
        raise LeafwiseError(f"{target}: this output's name must end in {' or '.join(suffixes)}.")
    if target.is_dir():
        raise LeafwiseError(f"{target} is a folder; name a file.")
    if any(target.resolve() == Path(source).resolve() for source in inputs if source):
        raise LeafwiseError(f"{target} is an input of this command and would be overwritten; rename it.")
    return target


def require_writable(path: Path) -> None:
    """Find out before a long job, not after it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
        if path.exists():
            path.open("ab").close()  # Excel locks the files that it has open.
    except OSError as error:
        raise LeafwiseError(f"Cannot write {path}: {error.strerror or error}.") from error


def output_folder(folder: PathLike | None) -> Path | None:
    """One that can be written in, if it was given. It is not made yet: among photos it would be a class."""
    if not folder:
        return None
    path = Path(folder)
    require_writable(next(filter(Path.exists, (path, *path.absolute().parents))) / ".plots")
    return path


def numbered_stem(photo: str | None, index: int, count: int) -> str:
    """For a picture made from a photo. Numbered, since photos in different folders often share a name."""
    return f"{str(index + 1).zfill(len(str(count)))}_{portable_name(Path(photo or 'photo').stem)}"


def portable_name(name: str) -> str:
    """Part of a file name, without the characters that Windows refuses."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]', "_", name)[:60]


def portable_folder(label: str) -> str:
    """A class's folder. What Windows refuses takes its full-width form, which names still match."""
    refused = r'(?i)[<>:"/\\|?*]|^\.|\.$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).'
    wide = re.sub(refused, lambda found: chr(ord(found[0]) + 0xFEE0), label.strip())
    return re.sub(r"[\x00-\x1f]", "_", wide).encode(errors="replace")[:240].decode(errors="ignore")
