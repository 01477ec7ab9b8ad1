"""The page that ``replay --report`` saves and a worker shows: one file, with nothing to fetch."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from driftd.monitoring import curves, plots
from driftd.monitoring.charts import rounded
from driftd.monitoring.history import History
from driftd.monitoring.keys import MOST_KEYS
from driftd.monitoring.pages import render_page
from driftd.monitoring.verdict import Gains, forecast_gain, verdict, when
from driftd.monitoring.wording import is_date, moment
from driftd.pipeline.drift_words import what_happened
from driftd.pipeline.latest import latest_forecasts
from driftd.pipeline.partition import Partition
from driftd.settings import Settings

_HEADLINES = ("mae", "coverage", "accuracy", "auc", "kappa_temporal", "anticipation_gain", "baseline_gain")
_OF_CHALLENGERS = ("verdict", "labels", "loss", "main_loss", "gain", "margin")
_MOST_DRIFTS, _MOST_FORECASTS = 50, 20_000
_CYCLES = tuple(86400.0 * days for days in (1, 7, 364, 365))


def render(
    name: str, settings: Settings, summary: dict[str, Any], history: History, partitions: Sequence[Partition]
) -> str:
    points, horizons = history.points, summary["metrics"]
    axis = plots.axis_of(points)
    cards = {count: summary[count] for count in ("records", "rejected")}
    overall, histograms = horizons["all"], curves.histograms_of(partitions)
    cards |= {figure.replace("_", " "): overall[figure] for figure in _HEADLINES if overall.get(figure) is not None}
    cycles = (*_CYCLES, *settings.periods) if settings.time and not settings.classify else ()
    gains = Gains(history.gain_over_constant(), min(history.keys.gains_over_cycles(cycles), default=None))
    found = verdict(summary, settings.classify, history.watched, gains)
    if summary.get("windows", summary["records"]) > history.records:
        found.sentences.append(
            f"The figures cover earlier runs too. The charts and keys cover the last {history.records:,} records."
        )
    days = (axis.places[-1] - axis.places[0]) / 86400 if axis.timed else 0
    values = dict(
        name=name,
        settings=settings,
        history=history,
        verdict=found,
        cards=cards,
        axis="time, in UTC" if axis.timed else "the number of records read",
        errors=plots.errors(settings, points, axis),
        forecasts=list(map(_forecast_row, summary.get("forecasts", ()))),
        positive=histograms and histograms.name,
        curves=curves.charts(histograms) if histograms else [],
        fields=plots.drifted_fields(points, axis),
        drifts=[(d["field"], when(d), what_happened(d)) for d in summary["feature_drift"][-_MOST_DRIFTS:]],
        challengers=[
            [n, *(own[column] for column in _OF_CHALLENGERS)] for n, own in summary.get("challengers", {}).items()
        ],
        days=days,
        thresholds=histograms and curves.thresholds(histograms, history.records / days if days else 1000),
        keys=_keys(settings, summary, history, partitions),
        most_keys=MOST_KEYS,
        incidents=[(str(alert["time"]), alert["status"], alert["why"]) for alert in summary.get("incidents", ())],
        weights=plots.weights("By drift family", [point.weights for point in points], axis),
        final_mix=plots.weights("In the final mix", [point.final_mix for point in points], axis),
        coefficients=list(plots.coefficients(history, axis)),
        metrics=[[figure, *(named[figure] for named in horizons.values())] for figure in horizons["all"]],
        alarms=_alarm_table(history),
    )
    return render_page("report.html", ("plotly", "report"), values)


def _keys(
    settings: Settings, summary: dict[str, Any], history: History, partitions: Sequence[Partition]
) -> dict[str, Any]:
    """What the page's script needs. Forecasts and incidents go by the number of their key."""
    numbers = history.keys.numbers
    timed = bool(settings.time) and all(is_date(point.time) for point in history.points[-1:])
    keys, forecasts, incidents = history.keys.described(timed), {}, dict[int, list[float]]()
    for partition in partitions if settings.horizon else ():
        held = [key for key in numbers if key in partition.main.engine.slots]
        room = _MOST_FORECASTS // len(settings.horizons) // len(partitions)
        for key, made in latest_forecasts(partition, held[:room]).items():
            rows = [_forecast_point(forecast) for forecast in made["forecasts"]]
            times, *columns = np.array(sorted(rows), np.float64).T
            forecasts[numbers[key]] = [rounded(times, 11), *map(rounded, columns)]
    for alert in summary.get("incidents", ()) if timed or not settings.key else ():
        for key in numbers.keys() & alert.get("keys", [alert["key"] or ""]):
            incidents.setdefault(numbers[key], []).append(_local(alert["time"]))
    first = numbers.get(history.key or "", 0)
    return dict(
        keys=keys, forecasts=forecasts, incidents=incidents, timed=timed, classify=settings.classify, first=first
    )


def _forecast_point(forecast: Mapping[str, Any]) -> tuple[float, ...]:
    """Of the first target."""
    mean, interval = (np.array(forecast.get(name), np.float64).ravel() for name in ("prediction", "interval"))
    return _local(forecast["time"]), mean[0], *np.resize(interval, 2)


def _local(time: str | int) -> float:
    """Seconds on the local clock. Without ``--time`` it is the number of a record."""
    return datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp() if isinstance(time, str) else time + 1


def _alarm_table(history: History) -> list[tuple[str, ...]]:
    """The headings, then the rows. A stream with no times or no keys has no column for them."""
    rows = [(f"{record:,}", moment(time), *names) for record, time, *names in history.alarms]
    columns = zip(("record", "time", "detector", "key"), *rows, strict=True)
    return list(zip(*(column for column in columns if set(column[1:]) - {"", moment(None)}), strict=True))


def _forecast_row(forecast: Mapping[str, Any]) -> list[object]:
    shares = ("–" if share is None else f"{share:.1%}" for share in (forecast_gain(forecast), forecast["coverage"]))
    return [str(forecast["horizon"]), forecast["count"], forecast["mae"], forecast["seasonal_naive_mae"], *shares]
