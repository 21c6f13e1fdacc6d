"""`info`: a model's card."""

from leafwise.files import PathLike
from leafwise.model.archive import BUILTIN, open_model
from leafwise.model.card import Card


def info(model: PathLike = BUILTIN) -> Card:
    return open_model(model).card
