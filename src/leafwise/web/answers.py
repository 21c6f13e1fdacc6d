"""One uploaded photo into the command line's JSON, with pictures for the page if it asks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from leafwise.errors import PhotoError
from leafwise.images.decode import read_picture
from leafwise.model.classifier import Look, Model
from leafwise.model.measurer import Measured
from leafwise.model.results import Diagnosis, Measurement
from leafwise.reports.heatmap import heat_map, thumbnail
from leafwise.reports.overlay import overlay
from leafwise.reports.page import picture_address

Json = dict[str, Any]
_PICTURE_SIDE = 720


class Upload(NamedTuple):
    name: str
    content: bytes | PhotoError


def look_at(model: Model, upload: Upload) -> tuple[str, Look | PhotoError]:
    content = upload.content
    return upload.name, content if isinstance(content, PhotoError) else model.look(content)[1]


def with_pictures(model: Model, upload: Upload, result: Diagnosis) -> Json:
    """`photo` too, since a browser may be unable to show a HEIC."""
    if isinstance(content := upload.content, PhotoError) or result.status == "error":
        return result.to_dict()
    pictures = {"photo": thumbnail(content, _PICTURE_SIDE)}
    if model.classifies and result.status != "unfamiliar":
        best = model.card.labels.index(result.candidates[0].label)
        pictures["heat_map"] = heat_map(model, content, best, _PICTURE_SIDE)[1]
    if result.severity_percent is not None:
        whole = read_picture(content, model.at_least)
        pictures["overlay"] = overlay(whole, model.measurer.finder.leaves_or_none(whole), _PICTURE_SIDE)
    return result.to_dict() | {"pictures": {name: picture_address(own) for name, own in pictures.items()}}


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
