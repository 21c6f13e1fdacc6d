"""What the segmenter and the detector have in common: both find leaves, and the lesions on each."""

import math
from abc import ABC, abstractmethod

from PIL import Image

from leafwise.arrays import Pixels
from leafwise.images.decode import resized
from leafwise.severity.layout import Box
from leafwise.severity.leaf_map import LeafMap

_MOST_VIEW_PIXELS = 5_000_000


class NoLeafError(Exception):
    """Its argument is the key of the advice to give."""


class Finder(ABC):
    """Safe to share between threads."""

    @abstractmethod
    def leaves(self, picture: Image.Image) -> list[LeafMap]:
        """One or more, in reading order. Doubtful ones keep their places, so that no number shifts."""

    @abstractmethod
    def try_out(self) -> None:
        """Raises if the graph is not of this kind."""

    def leaves_or_none(self, picture: Image.Image) -> list[LeafMap]:
        try:
            return [leaf for leaf in self.leaves(picture) if not leaf.is_doubtful]
        except NoLeafError:
            return []


def view_of(picture: Image.Image, window: Box, scale: float, stride: int) -> Pixels:
    width, height = window[2] - window[0], window[3] - window[1]
    scale = min(scale, math.sqrt(_MOST_VIEW_PIXELS / (width * height)))
    across, down = (max(2, round(side * scale / stride)) * stride for side in (width, height))
    return resized(picture, (across, down), window)
