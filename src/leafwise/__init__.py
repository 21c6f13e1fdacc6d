"""Recognise crop disease from leaf photos."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from leafwise.errors import LeafwiseError

__version__ = "0.1.0"

# Both libraries read these once, as they load, so they are set before any of our modules can load them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from leafwise.images.cube import Cube
    from leafwise.images.decode import read_cube
    from leafwise.model.classifier import Model, load
    from leafwise.model.results import Diagnosis, Measurement
    from leafwise.web.server import serve
    from leafwise.workflows.check import check
    from leafwise.workflows.compare import compare
    from leafwise.workflows.crop import crop
    from leafwise.workflows.demo import demo
    from leafwise.workflows.diagnose import diagnose
    from leafwise.workflows.evaluate import evaluate
    from leafwise.workflows.export import export
    from leafwise.workflows.info import info
    from leafwise.workflows.list_recipes import list_recipes
    from leafwise.workflows.measure import measure
    from leafwise.workflows.summarize import summarize
    from leafwise.workflows.train import train

__all__ = [
    "Cube",
    "Diagnosis",
    "LeafwiseError",
    "Measurement",
    "Model",
    "check",
    "compare",
    "crop",
    "demo",
    "diagnose",
    "evaluate",
    "export",
    "info",
    "list_recipes",
    "load",
    "measure",
    "read_cube",
    "serve",
    "summarize",
    "train",
]

_NOT_VERBS = {
    "Cube": "images.cube",
    "serve": "web.server",
    "read_cube": "images.decode",
    "Diagnosis": "model.results",
    "Measurement": "model.results",
    "Model": "model.classifier",
    "load": "model.classifier",
}


def __getattr__(name: str) -> Any:
    """Load each verb on first use, so that no command pays for another's libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'leafwise' has no attribute {name!r}")
    return getattr(import_module("leafwise." + _NOT_VERBS.get(name, f"workflows.{name}")), name)
