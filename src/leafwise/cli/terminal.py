"""Notes and progress bars, on standard error."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import TextIO

from leafwise.language import Words
from leafwise.progress import Item, Progress

# Fewer steps than this are over before a bar could be drawn.
_LEAST_FOR_BAR = 4


def printable(text: object) -> str:
    """A file name must not be able to send commands to the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", str(text))


class _Outliving(io.TextIOBase):
    def __init__(self, output: TextIO) -> None:
        self._output = output

    def write(self, text: str) -> int:
        try:
            self._output.write(text)
            self._output.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._output.fileno())
        return len(text)


def outliving_its_reader() -> AbstractContextManager[object]:
    """For a job that saves its results, and so goes on when its output is piped into `head`."""
    return nullcontext() if sys.stdout.isatty() else redirect_stdout(_Outliving(sys.stdout))


class Terminal(Progress):
    def __init__(self, lang: str | None) -> None:
        self.words = Words(lang)
        self._bars = sys.stderr.isatty()

    def track(self, items: Iterable[Item], step: str, total: int) -> Iterator[Item]:
        if not self._bars or total < _LEAST_FOR_BAR:
            yield from items
            return
        from rich.console import Console
        from rich.progress import Progress as Bars

        # Lines for a terminal go above the bar; lines for a file must stay in the file.
        with Bars(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bars:
            yield from bars.track(items, total, description=self.words(step))

    def note(self, key: str, **values: object) -> None:
        print(printable(self.words(key, **values)), file=sys.stderr)
