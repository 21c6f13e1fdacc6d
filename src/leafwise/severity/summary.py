"""The leaves of a trial into a row for each variety, treatment or plot."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from leafwise.severity.epidemic import audpc, severity_index, standard_error

Key = TypeVar("Key", bound=Hashable)


class Date(NamedTuple):
    day: float
    """The sheet's own number, or days since its first date."""
    text: str


@dataclass(frozen=True, slots=True)
class Observation:
    """One leaf."""

    group: tuple[str, ...]
    replicate: Hashable
    date: Date | None
    diseased: bool
    percent: float | None
    grade: float | None
    lesion_diameter_mm: float | None
    lesion_area_mm2: float | None


@dataclass(frozen=True)
class ProgressPoint:
    date: str
    day: float
    severity: float
    """The mean percent; where there are only grades, the severity index."""
    se: float | None


@dataclass(frozen=True)
class GroupSummary:
    """With several dates, all but `audpc` and `curve` are of the group's last one."""

    by: dict[str, str]
    date: str | None
    leaves: int
    n: int
    """Replicates. Each figure is the mean of their own figures."""
    incidence_percent: float | None
    mean_severity: float | None
    standard_error: float | None
    severity_index: float | None
    lesion_diameter_mm: float | None
    lesion_area_mm2: float | None
    audpc: float | None
    audpc_standard_error: float | None
    audpc_days: float | None
    curve: tuple[ProgressPoint, ...]
    resistance: str | None = None
    rank: int | None = None
    """From 1 for the most resistant, where the results are classes of resistance."""

    def to_dict(self) -> dict[str, Any]:
        """The command line's JSON: the group's columns, then its figures."""
        figures = asdict(self)
        by = figures.pop("by")
        return by | {key: value for key, value in figures.items() if key not in by}


def grouped(leaves: Iterable[Observation], key: Callable[[Observation], Key]) -> dict[Key, list[Observation]]:
    groups = defaultdict(list)
    for leaf in leaves:
        groups[key(leaf)].append(leaf)
    return groups


def summarize_group(by: dict[str, str], leaves: list[Observation], top_grade: float | None) -> GroupSummary:
    def each_replicate(some: list[Observation], figure: str) -> dict[Hashable, float]:
        if figure == "grade" and not top_grade:
            return {}
        replicates = grouped(
            (leaf for leaf in some if getattr(leaf, figure) is not None), lambda leaf: leaf.replicate
        )
        values = {name: [getattr(leaf, figure) for leaf in own] for name, own in replicates.items()}
        if figure == "grade" and top_grade:
            return {name: severity_index(own, top_grade) for name, own in values.items()}
        return {name: fmean(own) * (100 if figure == "diseased" else 1) for name, own in values.items()}

    dated = grouped(leaves, lambda leaf: leaf.date or Date(0, ""))
    dates = sorted(dated)
    last, days = dated[dates[-1]], [date.day for date in dates]
    followed = "percent" if each_replicate(leaves, "percent") else "grade"
    series = [each_replicate(dated[date], followed) for date in dates]
    curve = tuple(
        ProgressPoint(date.text, date.day, round(fmean(each.values()), 4), _error(each.values()))
        for date, each in zip(dates, series, strict=True)
        if len(dates) > 1 and all(series)
    )
    throughout = [name for name in series[0] if all(name in each for each in series)]
    areas = [audpc(days, [each[name] for each in series]) for name in throughout if curve]
    return GroupSummary(
        by=by,
        date=dates[-1].text or None,
        leaves=len(last),
        n=len({leaf.replicate for leaf in last}),
        incidence_percent=_mean(each_replicate(last, "diseased").values()),
        mean_severity=_mean(each_replicate(last, "percent").values()),
        standard_error=_error(each_replicate(last, "percent").values()),
        severity_index=_mean(each_replicate(last, "grade").values()),
        lesion_diameter_mm=_mean(each_replicate(last, "lesion_diameter_mm").values()),
        lesion_area_mm2=_mean(each_replicate(last, "lesion_area_mm2").values()),
        audpc=_mean(areas or [audpc(days, [point.severity for point in curve])]) if curve else None,
        audpc_standard_error=_error(areas),
        audpc_days=days[-1] - days[0] if curve else None,
        curve=curve,
    )


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return round(fmean(listed), 4) if listed else None


def _error(values: Iterable[float]) -> float | None:
    error = standard_error(list(values))
    return None if error is None else round(error, 4)
