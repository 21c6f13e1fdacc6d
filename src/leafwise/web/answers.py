"""One uploaded photo into the command line's JSON, with pictures for the page if it asks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from leafwise.arrays import Flags
from leafwise.errors import PhotoError
from leafwise.images.decode import read_picture, shrunk
from leafwise.language import Words
from leafwise.model.classifier import Looked, Model
from leafwise.model.measurer import Measured
from leafwise.model.results import Measurement
from leafwise.reports.heatmap import heat_map
from leafwise.reports.overlay import overlay
from leafwise.reports.page import picture_address

Json = dict[str, Any]
_PICTURE_SIDE = 720


class Upload(NamedTuple):
    name: str
    content: bytes | PhotoError


def look_at(model: Model, upload: Upload, to_draw: bool = False) -> Looked:
    content = upload.content
    return upload.name, content if isinstance(content, PhotoError) else model.look(content, to_draw)[1]


def diagnosed(model: Model, upload: Upload, allowed: Flags | None, words: Words, pictures: bool) -> Json:
    """The pictures include the `photo`, since a browser may be unable to show a HEIC."""
    name, look = look_at(model, upload, pictures)
    result = model.describe(name, look, allowed, words)
    if not pictures or isinstance(upload.content, PhotoError) or isinstance(look, PhotoError):
        return result.to_dict()
    side = max(_PICTURE_SIDE, model.at_least)
    picture = look.measured[0] if look.measured else read_picture(upload.content, side)
    drawn = {"photo": shrunk(picture, _PICTURE_SIDE)}
    if model.classifies and result.status != "unfamiliar":
        best = model.card.labels.index(result.candidates[0].label)
        drawn["heat_map"] = heat_map(model, picture, best, _PICTURE_SIDE)[1]
    if look.measured and result.severity_percent is not None:
        drawn["overlay"] = overlay(*look.measured, _PICTURE_SIDE)
    return result.to_dict() | {"pictures": {name: picture_address(own) for name, own in drawn.items()}}


def measuring(model: Model, pictures: bool, **options: Any) -> Callable[[Upload], list[Json]]:
    """Checks the options at once. The pictures come with a photo's first leaf."""
    measure = model.measurer.prepared(**options)

    def answer(upload: Upload) -> list[Json]:
        if isinstance(upload.content, PhotoError):
            return [Measurement(upload.name, "error", message=str(upload.content)).to_dict()]
        drawn: Json = {}

        def draw(done: Measured) -> None:
            shown = {"photo": overlay(done.picture, [], _PICTURE_SIDE)}
            shown |= {"overlay": overlay(done.picture, done.leaves, _PICTURE_SIDE)} if done.leaves else {}
            drawn["pictures"] = {name: picture_address(own) for name, own in shown.items()}

        leaves = measure(0, upload.content, draw if pictures else None)
        first, *others = (replace(leaf, path=upload.name).to_dict() for leaf in leaves)
        return [first | drawn, *others]

    return answer
