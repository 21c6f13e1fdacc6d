"""Decoded photos, kept so that none is decoded twice."""

import io
import math
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np

from leafwise.arrays import Input
from leafwise.errors import LeafwiseError

MEMORY_BYTES = 512 * 2**20


class PixelStore:
    """Arrays of about `shape`, by number: in memory up to `MEMORY_BYTES`, then in a nameless file."""

    def __init__(self, shape: tuple[int, ...], count: int, folder: Path | None = None) -> None:
        self.shape = shape
        self._places: dict[int, tuple[int, tuple[int, ...], np.dtype]] = {}
        self._lock = threading.Lock()
        self._folder = str(folder or tempfile.gettempdir())
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES, dir=self._folder)  # noqa: SIM115
        if count * math.prod(shape) > MEMORY_BYTES:
            self._file.rollover()

    def __setitem__(self, index: int, pixels: Input) -> None:
        try:
            with self._lock:
                self._places[index] = self._file.seek(0, io.SEEK_END), pixels.shape, pixels.dtype
                self._file.write(pixels.tobytes())
                self._file.flush()
        except OSError as error:
            raise LeafwiseError(
                f"Cannot keep the decoded photos in {self._folder}: {error.strerror}."
            ) from error

    def __getitem__(self, index: int) -> Input:
        start, shape, kind = self._places[int(index)]
        with self._lock:
            self._file.seek(start)
            data = self._file.read(math.prod(shape) * kind.itemsize)
        return np.frombuffer(data, kind).reshape(shape)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # On a full disk, closing tries once more to write.
            self._file.close()
