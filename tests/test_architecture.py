import ast
import string
from pathlib import Path

import leafwise
from leafwise.language import catalogue

SOURCE = Path(leafwise.__file__).parent
LAYERS = [
    "cli",
    "web",
    "workflows",
    "reports",
    "studies",
    "training",
    "networks",
    "recipes",
    "model",
    "datasets",
    "severity",
    "metrics",
    "images",
]
GRADIENT_LOOP = {
    "box_lesson",
    "checkpoint",
    "device",
    "gradient",
    "lessons",
    "loop",
    "onnx_export",
    "pace",
    "pixel_lesson",
    "published",
    "teach",
    "teacher",
    "weights",
}


def imports():
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from (
                    (path.relative_to(SOURCE), (prefix + name.name).split(".")) for name in node.names
                )


def test_imports_point_down():
    def depth(name):
        return LAYERS.index(name) if name in LAYERS else len(LAYERS)

    inner = [(path, name[1]) for path, name in imports() if name[0] == "leafwise" and len(name) > 1]
    upward = [(path, name) for path, name in inner if depth(name) < depth(path.parts[0])]
    assert {str(path) for path, _ in upward} == {"__init__.py", "__main__.py"}


def test_only_networks_and_the_gradient_loop_import_torch():
    users = {path for path, name in imports() if name[0] in ("torch", "timm", "torchvision")}
    assert {path.stem for path in users if path.parts[0] != "networks"} == GRADIENT_LOOP


def test_both_languages_say_everything_with_the_same_values():
    def fields(lang):
        return {
            key: {f[1] for f in string.Formatter().parse(text)} - {None}
            for key, text in catalogue(lang).items()
        }

    assert fields("en") == fields("zh")
