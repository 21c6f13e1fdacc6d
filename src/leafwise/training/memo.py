"""Work that is done once, however many stages, folds or settings need it."""

import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Memo:
    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Any, float]] = {}
        self._used: set[Hashable] = set()
        self.seconds_saved = 0.0
        """What this training would have spent, had earlier ones not done the work."""

    def clock(self) -> float:
        """Seconds, as if nothing had been saved."""
        return time.perf_counter() + self.seconds_saved

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self._entries:
            began = self.clock()
            self._entries[key] = make(), self.clock() - began
        elif key not in self._used:
            self.seconds_saved += self._entries[key][1]
        self._used.add(key)
        return self._entries[key][0]

    def next_training(self) -> None:
        """Forget what the last training did not use, so that memory stays bounded."""
        self._entries = {key: entry for key, entry in self._entries.items() if key in self._used}
        self._used, self.seconds_saved = set(), 0.0
