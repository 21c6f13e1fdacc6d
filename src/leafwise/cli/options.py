"""Options that several commands share. Each is named as the keyword that its verb takes."""

from collections.abc import Callable
from typing import Any

from click import BadParameter, Choice, Context, Parameter, argument, option

Command = Callable[..., Any]


def key_values(_: Context, parameter: Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in given]
    if bare := [key for key, equals, _ in pairs if not equals]:
        raise BadParameter(f"{bare[0]}: write it as key=value.")
    values = {key.strip(): value.strip() for key, _, value in pairs}
    if parameter.name == "grid" and len(values) < len(pairs):
        raise BadParameter("a key is named twice. Give all its values at once, as in key=a,b.")
    return values


def _together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


output = _together(
    option(
        "--format",
        "as_json",
        type=Choice(["text", "json"]),
        callback=lambda _, __, style: style == "json",
        help="json puts one JSON document on standard output.",
    ),
    option("--lang", type=Choice(["en", "zh"]), help="Follows the locale unless given."),
)
data = _together(
    argument("data"),
    option(
        "--labels",
        metavar="FILE",
        help="A label table (CSV, xlsx) or AI Challenger JSON, if DATA is not class folders.",
    ),
    option("--class-names", metavar="FILE", help="A table of class ids and their names."),
    option("--classes", metavar="A,B", help="Use only these classes."),
)
legend = option(
    "--legend",
    metavar="KEY=ROLE",
    multiple=True,
    callback=key_values,
    help="Whether a mask colour or shape name is background, leaf, lesion or ignore: 0,176,0=leaf.",
)
model = option("--model", metavar="FILE", default="builtin", show_default=True, help="A .leafwise file.")
table = option("--out", metavar="FILE", help="Save the results as .csv or .xlsx.")
scale = option(
    "--scale",
    metavar="S",
    help="horsfall-barratt (the default), china-0-9, coffee, a table, or upper edges: 0=0,1=5,2=25,3.",
)
training = _together(
    option("--from", "start", metavar="MODEL", help="Start from builtin, a model, or a weights file."),
    option(
        "--set",
        "settings",
        metavar="KEY=VALUE",
        multiple=True,
        callback=key_values,
        help="Change the recipe.",
    ),
    option("--seed", default=0, show_default=True),
)
crop = option("--crop", metavar="NAME", help="Answer only with this crop's classes, such as tomato.")
plots = option("--plots", metavar="DIR", help="Also save each plot here, as SVG and PNG.")
