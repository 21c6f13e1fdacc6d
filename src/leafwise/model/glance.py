"""Running a classifier on photos: a glance at half size first, where that may be enough."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from leafwise.arrays import Input
from leafwise.images.decode import fitted, halved
from leafwise.model.card import Card
from leafwise.model.runtime import Graph
from leafwise.model.verdict import Outputs


class View(NamedTuple):
    whole: Input | Image.Image
    halved: Input | None = None

    @classmethod
    def of(cls, picture: Image.Image, card: Card) -> "View":
        if card.spectrum:
            return cls(card.framing(picture))
        whole = fitted(card.framing.part(picture), card.input_hw)
        # A larger photo has finer spots to lose, and takes longer to decode than to look at properly.
        glances = card.glance is not None and max(picture.size) <= max(whole.size)
        return cls(whole, halved(whole) if glances else None)


def outputs_for(views: Sequence[View], graph: Graph, is_clear: Callable[[Outputs], bool]) -> list[Outputs]:
    """Glances go in one batch: at their size, fetching the weights is much of the work."""
    glances = iter(graph.each([view.halved for view in views if view.halved is not None]))
    return [
        glance
        if view.halved is not None and is_clear(glance := next(glances))
        else graph(np.asarray(view.whole))
        for view in views
    ]
