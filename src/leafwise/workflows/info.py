"""`info`: a model's card."""

from leafwise.files import PathLike
from leafwise.model.archive import BUILTIN, open_model
from leafwise.model.card import Card, MeasuringCard


def info(model: PathLike = BUILTIN) -> Card | MeasuringCard:
    file = open_model(model)
    for member in file.checksums:
        file.read(member)  # A damaged file must not show a sound card.
    return file.whole_card
