"""The page that ``replay --report`` writes: one file, with no script and nothing to fetch."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np

from driftd.monitoring.charts import COLOURS, Chart, number
from driftd.monitoring.history import History
from driftd.settings import Settings

_MOST_PATHS = 12
_STYLE = (files("driftd.monitoring") / "report.css").read_text("utf-8")


def render(name: str, settings: Settings, summary: dict[str, Any], history: History) -> str:
    overall = summary["metrics"]["all"]
    headline = ("accuracy", "kappa_temporal") if settings.classify else ("mae", "coverage")
    cards = {"records": summary["records"], "rejected": summary["rejected"]}
    cards |= {
        figure.replace("_", " "): overall[figure] for figure in (*headline, "anticipation_gain") if figure in overall
    }
    cards["alarms"] = sum(summary["alarms"].values())
    figures = ([figure, *(number(named[figure]) for named in summary["metrics"].values())] for figure in overall)
    parts = [
        f"<h1>{escape(name)}</h1>",
        f"<p>driftd, model {escape(settings.model)}, predicting {escape(', '.join(settings.target))}</p>",
        f'<div class="cards">{"".join(f"<div><b>{number(v)}</b>{escape(k)}</div>" for k, v in cards.items())}</div>',
        *(_errors(settings, history) if history.points else ()),
        *(_followed_key(settings, history) if history.description else ()),
        "<h2>Figures</h2>"
        + _table(["figure", "all", f"last {settings.eval_window}", f"fading {settings.eval_fading}"], figures),
        "<h2>Alarms</h2>" + _alarms(history),
        "<h2>Worst keys</h2>" + _worst_keys(history) if settings.key else "",
    ]
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
        f"<title>driftd: {escape(name)}</title><style>{_STYLE}</style>{''.join(parts)}</html>\n"
    )


def _errors(settings: Settings, history: History) -> Iterable[str]:
    totals = np.array([point.errors for point in history.points])
    with np.errstate(invalid="ignore"):
        model, reactive, persistent = totals[:, 1:].T / totals[:, 0]
    chart = Chart([point.records for point in history.points], np.array([model, reactive, persistent]), floor=0.0)
    chart.line("last label known", persistent, COLOURS[2])
    chart.line("reacting alone", reactive, COLOURS[1])
    chart.line(settings.model, model, COLOURS[0])
    chart.ticks("alarm", [point.records for point in history.points if point.alarms], "#dc2626")
    yield "<h2>Error over time</h2><p>Each prediction is scored as it was made, by the number of records read.</p>"
    yield chart.html("Share of mistakes" if settings.classify else "Mean absolute error")


def _followed_key(settings: Settings, history: History) -> Iterable[str]:
    whose = f" of key {escape(repr(history.key))}" if settings.key else ""
    if history.recent:
        label, prediction, lower, upper, likelihood = np.array(history.recent).T
        shown = likelihood if settings.classify else np.array([label, lower, upper])
        chart = Chart(range(1, len(label) + 1), shown, floor=0.0 if settings.classify else None)
        if settings.classify:
            chart.dots("probability given to the true class", likelihood, COLOURS[0])
        else:
            chart.band("interval", lower, upper, COLOURS[0], 0.15)
            chart.line("prediction", prediction, COLOURS[0])
            chart.dots("label", label, "currentColor")
        yield f"<h2>Predictions{whose}</h2>" + chart.html(f"The last {len(label)} of {settings.target[0]}")

    points = [point for point in history.points if point.weights]
    x = [point.records for point in points]
    chart = Chart(x, np.zeros(0), (960, 190))
    chart.stack({family: np.array([point.weights[family] for point in points]) for family in points[-1].weights})
    yield f"<h2>Track weights{whose}</h2><p>Weight that leaves “none” has found drift worth anticipating.</p>"
    yield chart.html("By drift family")

    names = list(points[-1].parameters)
    more = (
        f" These are the first {_MOST_PATHS}; <code>driftd inspect</code> lists all."
        if len(names) > _MOST_PATHS
        else ""
    )
    yield f'<h2>Parameters{whose}</h2><p>In the units of the data.{more}</p><div class="small">'
    for name in names[:_MOST_PATHS]:
        path = np.array([point.parameters.get(name, np.nan) for point in points])
        chart = Chart(x, path, (320, 150))
        chart.line("", path, COLOURS[0])
        yield chart.html(name)
    yield "</div>"


def _alarms(history: History) -> str:
    rows = [[f"{record:,}", detector, key] for record, key, detector in history.alarms]
    return f"<p>The latest {len(rows)}.</p>" + _table(["record", "detector", "key"], rows) if rows else "<p>None.</p>"


def _worst_keys(history: History) -> str:
    worst = sorted(history.keys.items(), key=lambda item: -item[1][1] / item[1][0])[:10]
    return _table(
        ["key", "labels", "mean error"],
        ([key, number(count), number(total / count)] for key, (count, total) in worst),
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{row(header, 'th')}{''.join(row(cells, 'td') for cells in rows)}</table>"
