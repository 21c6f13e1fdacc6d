"""How long jobs tell whoever is watching what they are doing."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


class Progress:
    """Says nothing. Steps and notes are keys into the `language` files."""

    def track(self, items: Iterable[Item], step: str, total: int) -> Iterator[Item]:
        return iter(items)

    def note(self, key: str, **values: object) -> None:
        """A fact that the user should have now, not when the job ends."""


SILENT = Progress()
