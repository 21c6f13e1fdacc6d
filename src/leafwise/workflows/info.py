"""`info`: a model's card."""

from leafwise.files import PathLike
from leafwise.model.archive import BUILTIN, open_model
from leafwise.model.card import Card, MeasuringCard


def info(model: PathLike = BUILTIN) -> Card | MeasuringCard:
    return open_model(model).whole_card
