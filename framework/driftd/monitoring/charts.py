"""Charts as Plotly's traces. The page's script draws them, and its template writes their titles and legends."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftd.contracts.plugin import Array

COLOURS = (
    *("#2563eb", "#ea580c", "#94a3b8", "#16a34a", "#9333ea", "#db2777"),
    *("#0891b2", "#ca8a04", "#a3e635", "#92400e", "#f9a8d4", "#5eead4"),
)
RED = "#dc2626"
TALL, USUAL, SMALL = 320, 230, 150


def rounded(values: Array, digits: int = 6) -> list[float | None]:
    """For JSON, which has no NaN. Digits that no chart can show would only make the page large."""
    return [float(f"{value:.{digits}g}") if abs(value) < np.inf else None for value in values.tolist()]


class Axis(NamedTuple):
    """Where a chart's values lie across it."""

    places: Array
    timed: bool = False
    """Whether they are seconds since 1970."""


class Chart:
    """A line chart."""

    def __init__(self, title: str, axis: Axis, height: int = USUAL, from_zero: bool = False) -> None:
        self.title, self._axis, self.height, self._from_zero = title, axis, height, from_zero
        self._traces: list[dict[str, Any]] = []
        self._ticks: list[float | None] = []
        self.legend: list[tuple[str, str]] = []
        """Names and colours."""

    def line(self, name: str, y: Array, colour: str, x: Array | None = None, marked: bool = False) -> None:
        self._add(name, y, colour, x, mode="lines+markers" if marked else "lines")

    def band(self, name: str, lower: Array, upper: Array, colour: str) -> None:
        self._add("", lower, f"{colour}33", None, mode="lines")
        self._add(name, upper, f"{colour}33", None, mode="lines", fill="tonexty", fillcolor=f"{colour}33")

    def stack(self, layers: Mapping[str, Array]) -> None:
        for index, (name, layer) in enumerate(layers.items()):
            colour = COLOURS[(index + 2) % len(COLOURS)]
            self._add(name, layer, colour, None, mode="lines", stackgroup="all", fillcolor=colour)

    def ticks(self, name: str, at: Sequence[float]) -> None:
        if at:
            self._ticks += self._across(np.array(at))
            self.legend.append((name, RED))

    def figure(self) -> dict[str, Any]:
        return {"traces": self._traces, "ticks": self._ticks, "timed": self._axis.timed, "fromZero": self._from_zero}

    def _add(self, name: str, y: Array, colour: str, x: Array | None, **style: str) -> None:
        """Plotly reads tags in a name, so that is escaped."""
        if np.isfinite(y).any():
            places, shown = self._across(self._axis.places if x is None else x), html.escape(name, quote=False)
            self._traces.append({"name": shown, "x": places, "y": rounded(y), "line": {"color": colour}, **style})
            self.legend += [(name, colour)] if name else []

    def _across(self, x: Array) -> list[float | None]:
        return rounded(1000 * x, 13) if self._axis.timed else rounded(x, 10)
