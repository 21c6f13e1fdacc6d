"""The models that a server offers, and what it says about each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from leafwise.datasets.advice import Advice, read_advice
from leafwise.errors import LeafwiseError, listing
from leafwise.files import PathLike
from leafwise.language import LANGUAGES, Words
from leafwise.model.card import Card, ClassInfo
from leafwise.model.classifier import Model, ModelLike, load
from leafwise.model.crops import crop_name, is_healthy
from leafwise.names import name_key
from leafwise.reports.verdict import box_sentences, card_sentences

_ADVICE_ENDINGS = (".advice.csv", ".advice.xlsx")
# A photo that keeps this many pixels for each of the network's looks the same to it.
_SHRINK_MARGIN = 3


@dataclass(frozen=True)
class Served:
    name: str
    model: Model
    advice: Advice

    def describe(self) -> dict[str, Any]:
        model, card = self.model, self.model.file.whole_card
        crops = dict.fromkeys(entry.crop for entry in _classes(model) if entry.crop and model.classifies)
        # Measuring needs every pixel, and trimming leaves an unknown part of them.
        shrinks = isinstance(card, Card) and not (model.measures or card.trim)
        return {
            "name": self.name,
            "diagnoses": bool(_classes(model)),
            "measures": card.measuring is not None,
            "measures_in_diagnosis": model.measures,
            "shrink_to": _SHRINK_MARGIN * model.at_least if shrinks else None,
            "crops": [
                {"crop": crop, "names": {lang: crop_name(crop, lang) for lang in LANGUAGES}} for crop in crops
            ],
            "classes": [
                {
                    "label": entry.label,
                    "names": {lang: entry.common_name(lang) for lang in LANGUAGES},
                    "pathogen": entry.pathogen,
                    "healthy": is_healthy(entry.label),
                    "advice": self.advice.get(name_key(entry.label)),
                }
                for entry in _classes(model)
            ],
            "summary": {lang: card_sentences(card, Words(lang)) for lang in LANGUAGES},
            "caveats": {
                lang: box_sentences(card.measuring, Words(lang)) if card.measuring else []
                for lang in LANGUAGES
            },
            "card": msgspec.to_builtins(card),
        }


def served_models(models: Sequence[ModelLike], advice: PathLike | None) -> dict[str, Served]:
    """Each has the advice in a table beside it, named as `NAME.advice.csv`, and that in `advice`."""
    served: dict[str, Served] = {}
    loaded = [load(model) for model in models]
    shared = _advice_for(loaded, Path(advice)) if advice else {}
    for model in loaded:
        path = model.file.path
        if isinstance(card := model.file.whole_card, Card) and card.spectrum:
            raise LeafwiseError(
                f"{path} reads spectral cubes, and the page takes photos. Use `leafwise diagnose`."
            )
        if path.stem in served:
            raise LeafwiseError(f"Two models are named {path.stem}. Rename one.")
        if card.measuring:
            model.measurer  # noqa: B018 - a damaged one fails now, and not in front of a grower.
        beside = next(filter(Path.is_file, map(path.with_suffix, _ADVICE_ENDINGS)), None)
        served[path.stem] = Served(
            path.stem, model, (_advice_for([model], beside) if beside else {}) | shared
        )
    return served


def _classes(model: Model) -> Sequence[ClassInfo]:
    return model.classes if model.classifies or model.file.measuring.detecting else ()


def _advice_for(models: Sequence[Model], table: Path) -> Advice:
    """By the key of each label. The table may name a class by its label or by a common name."""
    entries = [entry for model in models for entry in _classes(model)]
    labels = {
        name_key(entry.common_name(lang)): name_key(entry.label) for entry in entries for lang in LANGUAGES
    }
    labels |= {name_key(entry.label): name_key(entry.label) for entry in entries}
    advice = read_advice(table)
    if unknown := [name for name in advice if name not in labels]:
        raise LeafwiseError(
            f"{table}: no class is named {listing(unknown)}. "
            f"The classes are: {listing((entry.label for entry in entries), 40)}."
        )
    return {labels[name]: texts for name, texts in advice.items()}
