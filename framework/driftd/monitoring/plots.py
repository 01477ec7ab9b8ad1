"""The report's charts of the course of a replay."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from driftd.monitoring.charts import COLOURS, SMALL, Axis, Chart
from driftd.monitoring.history import History, Point
from driftd.monitoring.stretches import Stretch
from driftd.monitoring.wording import is_date
from driftd.settings import Settings

_MOST_PATHS, _MOST_FIELDS, _MOST_SHARES = 12, 8, 5
_DISORDER = 0.02
"""The share of its length by which time may go back and still serve as the axis."""


def axis_of(points: Sequence[Point]) -> Axis:
    """Time if it runs forward, which it does not in a file that is sorted by key. Otherwise the records read."""
    times = np.array([point.time for point in points])
    if len(known := times[~np.isnan(times)]) and all(map(is_date, known)):
        latest = np.fmax(np.fmax.accumulate(times), known[0])
        if np.nanmax(latest - times) < _DISORDER * (latest[-1] - latest[0]):
            return Axis(latest, timed=True)
    return Axis(np.array([point.records for point in points], np.float64))


def errors(settings: Settings, points: Sequence[Point], axis: Axis) -> Chart | None:
    totals = np.array([point.errors for point in points])
    if not len(points) or not totals[:, 0, 0].any():
        return None
    with np.errstate(invalid="ignore"):
        model, reactive, persistent, baseline = (totals[:, 1] / totals[:, 0]).T
    chart = Chart("Share of mistakes" if settings.classify else "Mean absolute error", axis, from_zero=True)
    chart.line("last label known", persistent, COLOURS[2])
    chart.line("reacting alone", reactive, COLOURS[1])
    chart.line("your baseline", baseline, COLOURS[3])
    chart.line(settings.model, model, COLOURS[0])
    chart.ticks("alarm", [x for x, point in zip(axis.places, points, strict=True) if point.alarms])
    return chart


def drifted_fields(points: Sequence[Point], axis: Axis) -> Iterable[Chart]:
    """The first few, with a line at each alarm."""
    for name in list(dict.fromkeys(name for point in points for name in sorted(point.drifted)))[:_MOST_FIELDS]:
        stretches = [point.fields.get(name) or Stretch() for point in points]
        records, present = np.array([(s.records or np.nan, s.present) for s in stretches]).T
        is_category = any(s.categories is not None for s in stretches)
        charts = [(_shares if is_category else _values)(name, axis, stretches)]
        if np.nanmax(missing := 1 - present / records) > 0.05:
            charts.append(Chart(f"{name}: share missing", axis))
            charts[-1].line("", missing, COLOURS[1])
        alarms = [x for x, point in zip(axis.places, points, strict=True) if name in point.drifted]
        for chart in charts:
            chart.ticks("drift", alarms)
        yield from charts


def _values(name: str, axis: Axis, stretches: Sequence[Stretch]) -> Chart:
    rows = [(s.lowest, s.total / s.present, s.highest) if s.present else (np.nan,) * 3 for s in stretches]
    lowest, mean, highest = np.array(rows).T
    chart = Chart(name, axis)
    chart.band("range", lowest, highest, COLOURS[0])
    chart.line("mean", mean, COLOURS[0])
    return chart


def _shares(name: str, axis: Axis, stretches: Sequence[Stretch]) -> Chart:
    chart, counts = Chart(name, axis), [s.categories or Counter() for s in stretches]
    for (category, _), colour in zip(sum(counts, Counter()).most_common(_MOST_SHARES), COLOURS, strict=False):
        shares = [count[category] / (s.present or np.nan) for count, s in zip(counts, stretches, strict=True)]
        chart.line(category, np.array(shares), colour)
    return chart


def weights(title: str, course: Sequence[Mapping[str, float]], axis: Axis) -> Chart | None:
    """``course`` has the weights at each point."""
    if not course or not course[-1]:
        return None
    chart = Chart(title, axis)
    chart.stack({name: np.array([named.get(name, np.nan) for named in course]) for name in course[-1]})
    return chart


def coefficients(history: History, axis: Axis) -> Iterable[Chart]:
    """Those whose movement, apart from the first few points, changes the prediction most."""
    paths = {name: np.array([p.parameters.get(name, np.nan) for p in history.points]) for name in history.scales}

    def movement(name: str) -> float:
        low, high = np.nanpercentile(paths[name], [5, 95])
        return float((high - low) * history.scales[name])

    for name in sorted(paths, key=movement, reverse=True)[:_MOST_PATHS]:
        chart = Chart(name, axis, SMALL)
        chart.line("", paths[name], COLOURS[0])
        yield chart
