"""Errors whose message is written for the user."""

from collections.abc import Iterable


class LeafwiseError(Exception):
    """A job cannot be done, for a reason that the user can act on."""


class PhotoError(LeafwiseError):
    """One photo cannot be read; the others can go on."""


def listing(names: Iterable[object], most: int = 8, separator: str = ", ") -> str:
    """Names for a message, cut short when there are many."""
    texts = [str(name) for name in names]
    return separator.join(texts[:most]) + (
        f"{separator}... (+{len(texts) - most})" if len(texts) > most else ""
    )


def brief(error: BaseException) -> str:
    """A library's message, which may run to pages, on one line."""
    return " ".join(str(error).split())[:300]
