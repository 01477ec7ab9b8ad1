"""The built-in aggregates."""

import numpy as np
from numpy.typing import NDArray

from driftd import Aggregate, Array
from driftd_plugins._checks import require

Rows = NDArray[np.intp]


class Count(Aggregate):
    """The number of events."""

    name = "count"
    empty = 0.0
    needs_values = False

    def add(self, table: Array, rows: Rows, times: Array, values: Array) -> None:
        np.add.at(table[:, 0], rows, 1.0)


class Sum(Aggregate):
    """The sum of the values."""

    name = "sum"
    empty = 0.0

    def add(self, table: Array, rows: Rows, times: Array, values: Array) -> None:
        np.add.at(table[:, 0], rows, values)


class _Counted(Aggregate):
    """Its first cell counts the events."""

    def width(self) -> int:
        return 2

    def labels(self, table: Array, carried: Array) -> Array:
        return table[:, 1]


class Mean(_Counted):
    """The mean of the values."""

    name = "mean"

    def add(self, table: Array, rows: Rows, times: Array, values: Array) -> None:
        np.add.at(table[:, 0], rows, 1.0)
        np.add.at(table[:, 1], rows, values)

    def labels(self, table: Array, carried: Array) -> Array:
        return table[:, 1] / table[:, 0]


class Min(_Counted):
    """The lowest value."""

    name = "min"

    def add(self, table: Array, rows: Rows, times: Array, values: Array) -> None:
        table[rows[table[rows, 0] == 0]] = 1.0, np.inf
        np.minimum.at(table[:, 1], rows, values)


class Max(_Counted):
    """The highest value."""

    name = "max"

    def add(self, table: Array, rows: Rows, times: Array, values: Array) -> None:
        table[rows[table[rows, 0] == 0]] = 1.0, -np.inf
        np.maximum.at(table[:, 1], rows, values)


class Last(_Counted):
    """The value with the latest time. Of equals, the one that came last."""

    name = "last"

    def width(self) -> int:
        return 3

    def add(self, table: Array, rows: Rows, times: Array, values: Array) -> None:
        newest_first = np.argsort(times, kind="stable")[::-1]
        events = newest_first[np.unique(rows[newest_first], return_index=True)[1]]
        events = events[(table[rows[events], 0] == 0) | (times[events] >= table[rows[events], 2])]
        table[rows[events]] = np.column_stack([np.ones(len(events)), values[events], times[events]])


class Increase(Aggregate):
    """How far a counter has risen since its last reading before the window. After a fall it counts from 0.

    A reading that comes out of order, between two of its window, is left out.
    """

    name = "increase"

    def width(self) -> int:
        return 6

    def add(self, table: Array, rows: Rows, times: Array, values: Array) -> None:
        touched = {row: table[row].tolist() for row in set(rows.tolist())}
        for row, time, value in zip(rows.tolist(), times.tolist(), values.tolist(), strict=True):
            has_begun, rise, first_time, first, last_time, last = cells = touched[row]
            if not has_begun:
                cells[:] = 1.0, 0.0, time, value, time, value
            elif time >= last_time:
                cells[1], cells[4:] = rise + (value - last if value >= last else value), (time, value)
            elif time < first_time:
                cells[1:4] = rise + (first - value if first >= value else first), time, value
        table[list(touched)] = list(touched.values())

    def labels(self, table: Array, carried: Array) -> Array:
        first = table[:, 3]
        labels = table[:, 1] + np.nan_to_num(np.where(first < carried, first, first - carried))
        carried[:] = table[:, 5]
        return np.asarray(labels)


class Percentile(Aggregate):
    """A percentile as NumPy has it, for which ``p95`` is short. Past ``size`` events it is that of a fair sample."""

    name = "percentile"
    percent: float = 50.0
    size: int = 1024

    def __post_init__(self) -> None:
        require(0 <= self.percent <= 100 and self.size >= 1, "percent must be from 0 to 100, and size at least 1")

    def width(self) -> int:
        return 1 + self.size

    def add(self, table: Array, rows: Rows, times: Array, values: Array) -> None:
        """Reservoir sampling, in which each event's draw comes from its number in the window."""
        order = np.argsort(rows, kind="stable")
        rows, values = rows[order], values[order]
        before = table[rows, 0].astype(np.int64) + np.arange(len(rows)) - np.searchsorted(rows, rows)
        draws = (before * before % 1_000_003 * 0.6180339887498949 % 1 * (before + 1)).astype(np.int64)
        places = np.where(before < self.size, before, draws)
        kept = np.flatnonzero(places < self.size)[::-1]
        kept = kept[np.unique(rows[kept] * self.size + places[kept], return_index=True)[1]]
        table[rows[kept], 1 + places[kept]] = values[kept]
        np.add.at(table[:, 0], rows, 1.0)

    def labels(self, table: Array, carried: Array) -> Array:
        return np.array([np.percentile(row[1 : 1 + int(row[0])], self.percent) for row in table])
