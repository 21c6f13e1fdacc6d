"""Decoded photos, kept so that none is decoded twice."""

import math
import tempfile
import threading
from pathlib import Path
from typing import Self

import numpy as np

from leafwise.arrays import Pixels

MEMORY_BYTES = 512 * 2**20


class PixelStore:
    """Arrays of one shape, by number: in memory up to `MEMORY_BYTES`, and past that in a nameless file."""

    def __init__(self, shape: tuple[int, ...], count: int, folder: Path | None = None) -> None:
        self.shape = shape
        self._bytes_each = math.prod(shape)
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(dir=str(folder) if folder else None)  # noqa: SIM115
        if count * self._bytes_each > MEMORY_BYTES:
            self._file.rollover()

    def __setitem__(self, index: int, pixels: Pixels) -> None:
        with self._lock:
            self._file.seek(index * self._bytes_each)
            self._file.write(pixels.tobytes())

    def __getitem__(self, index: int) -> Pixels:
        with self._lock:
            self._file.seek(int(index) * self._bytes_each)
            data = self._file.read(self._bytes_each)
        return np.frombuffer(data, np.uint8).reshape(self.shape)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
