"""Ordered grades, and the scales that turn a measurement into one."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from leafwise.errors import LeafwiseError, listing
from leafwise.names import name_key, natural_key, number_in

SCALES = {
    "horsfall-barratt": "0=0,1=3,2=6,3=12,4=25,5=50,6=75,7=88,8=94,9=97,10=<100,11",
    "china-0-9": "0=0,1=5,3=10,5=25,7=50,9",
    "coffee": "0=<0.1,1=5,2=10,3=15,4",
}
DEFAULT_SCALE = "horsfall-barratt"
RESISTANCE = ("HR", "R", "MR", "MS", "S", "HS")

_RESISTANCE_NAMES = {
    name: grade
    for grade, chinese in zip(RESISTANCE, ("高抗", "抗 抗病", "中抗", "中感", "感 感病", "高感"), strict=True)
    for name in (grade.lower(), *chinese.split())
}
_SEVERITY_WORDS = (
    "none healthy 无 健康 trace very_low very_mild 极轻 early 早期 初期 low light slight mild 轻 轻微 轻度 "
    "general 一般 medium middle moderate 中 中等 中度 中期 late 晚期 后期 high heavy serious severe "
    "重 重度 严重 very_high very_severe 极重"
)
_RESISTANCE_WORDS = "i 免疫 hr 高抗 r 抗 抗病 mr 中抗 ms 中感 s 感 感病 hs 高感"
_ORDERS = (
    _SEVERITY_WORDS,
    "r i s",
    _RESISTANCE_WORDS,
    "0 i ii iii iv v vi vii viii ix x",
    "hr r mr i m ms s hs",
    "n l m h",
    "none no healthy 无 健康 yes diseased infected sick 有 发病",
    "a b c d e f g h",
)


@dataclass(frozen=True)
class Step:
    grade: str
    up_to: float
    inclusive: bool = True


@dataclass(frozen=True)
class Scale:
    name: str
    """A built-in name, or the scale written out: either gives this scale again."""
    steps: tuple[Step, ...]

    @property
    def grades(self) -> list[str]:
        return [step.grade for step in self.steps]

    def grade(self, value: float) -> str:
        fits = (s for s in self.steps if value < s.up_to or (s.inclusive and value == s.up_to))
        return next(fits, self.steps[-1]).grade


def parse_scale(text: str) -> Scale:
    """A built-in name, or `GRADE=EDGE,...` from least to worst. `<EDGE` leaves the edge itself out."""
    name = next((name for name in SCALES if name_key(name) == name_key(text)), None)
    if name is None and "=" not in text:
        raise LeafwiseError(
            f"No scale '{text}'. Use {listing(SCALES)}, a table's file name, or grades with their upper "
            "edges, as in 0=0,1=5,2=25,3=100."
        )
    entries = re.split("[,，]", SCALES[name] if name else text)
    scale = scale_of([entry.partition("=")[::2] for entry in entries if entry.strip()], f"The scale '{text}'")
    return Scale(name, scale.steps) if name else scale


def scale_of(pairs: Sequence[tuple[str, str]], source: str) -> Scale:
    """From (grade, upper edge) as text. The last grade takes all that is above the one before it."""
    steps = []
    for place, (grade, written) in enumerate(pairs, 1):
        edge = written.strip().lstrip("≤").removeprefix("<=")
        is_open = place == len(pairs) and (not edge or edge.startswith(">"))
        up_to = math.inf if is_open else number_in(edge.removeprefix("<"))
        if up_to is None or up_to < 0 or not re.fullmatch("[^,，=]+", grade.strip()):
            raise LeafwiseError(f"{source}: '{grade}={written}' is not a grade and its upper edge.")
        steps.append(Step(grade.strip(), up_to, not edge.startswith("<")))
    if len({name_key(step.grade) for step in steps}) < max(2, len(steps)):
        raise LeafwiseError(f"{source} needs two or more grades, each named once.")
    if any((low.up_to, low.inclusive) >= (high.up_to, high.inclusive) for low, high in pairwise(steps)):
        raise LeafwiseError(f"{source}: the edges must rise from each grade to the next.")
    edges = (f"{step.grade}={'' if step.inclusive else '<'}{step.up_to:.12g}" for step in steps[:-1])
    return Scale(",".join([*edges, steps[-1].grade]), tuple(steps))


def resistance_class(name: str) -> str | None:
    """Of `RESISTANCE`, for its letters in either case or its Chinese name."""
    return _RESISTANCE_NAMES.get(name_key(name))


def is_resistance(names: Iterable[str]) -> bool:
    return all(map(resistance_class, names))


def in_order(grades: Iterable[str]) -> list[str] | None:
    """From least to worst; None where the names do not tell."""
    names = sorted(set(grades), key=natural_key)
    if all(number_in(name) is not None for name in names):
        return sorted(names, key=lambda name: number_in(name) or 0)
    for words in map(str.split, _ORDERS):
        if all(name_key(name) in words for name in names):
            return sorted(names, key=lambda name: words.index(name_key(name)))
    if all(re.search("[0-9]", name) for name in names):
        return sorted(names, key=_by_first_number)
    return names if len(names) <= 2 else None


def _by_first_number(name: str) -> tuple[float, int]:
    """`<5%`, then `5-25%`, then `>25%`."""
    first = re.findall(r"[0-9]+(?:\.[0-9]+)?", name)[0]
    return float(first), name.startswith((">", "≥", "＞")) - name.startswith(("<", "≤", "＜"))
