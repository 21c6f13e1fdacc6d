"""Fingerprints, by which photos of one leaf are recognised."""

from functools import cache
from pathlib import Path

from leafwise.model.runtime import Graph

MATCHER = Path(__file__).with_name("matcher.onnx")
INPUT_HW = (128, 128)
WIDTH = 128


@cache
def matcher() -> Graph:
    """Gives `fingerprint`, which copies share, and `appearance`, which photos of a kind share."""
    return Graph(MATCHER.read_bytes())
