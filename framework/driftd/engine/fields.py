"""Runs a field monitor over the columns of a batch, with a row of state for each column."""

import logging
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from driftd import jit
from driftd.contracts.evaluation import Change, FieldMonitor, Reading
from driftd.contracts.frames import Given
from driftd.contracts.plugin import Array, Shape, kernel
from driftd.engine.model import method_addresses
from driftd.engine.passes import Views
from driftd.engine.state.layout import Layout
from driftd.errors import DriftdError, first_line
from driftd.jit.frames import PlacedFrame

log = logging.getLogger("driftd")


class FieldWork:
    """A batch, and the monitor of each of its columns."""

    monitors = Given.parts(FieldMonitor)
    values = Given.floats("rows", "columns")
    times = Given.floats("rows")
    categorical = Given.ints("columns")
    begun = Given.ints("columns")
    """1 once a column has had a value."""
    optional = Given.number(int)
    """In so many of the first columns, NaN is no reading at all."""


@kernel
def run(work: FieldWork, start: int, stop: int) -> int:
    """Go through the cells of the batch, column by column. Returns ``stop``, or the first that raises an alarm."""
    rows = len(work.times)
    for column in range(start // rows, stop // rows):
        monitor, categorical = work.monitors[column], work.categorical[column] == 1
        for row in range(max(start - column * rows, 0), rows):
            value = work.values[row, column]
            if not math.isnan(value):
                work.begun[column] = 1
            elif column < work.optional or not work.begun[column]:
                continue
            if monitor.see(Reading(value, work.times[row], categorical)):
                return column * rows + row
    return stop


class CompiledFieldMonitor:
    """A field monitor made ready to run. One in plain Python slows only its own pass."""

    def __init__(self, monitor: FieldMonitor, interpret: bool, blame: Callable[[type], str]) -> None:
        self.monitor, self.culprit = monitor, blame(cls := type(monitor))
        self.loop: Callable[[int, int, int], int] | None = None
        self.addresses: dict[type, tuple[int, ...]] = {}
        if not cls.is_compilable():
            log.warning("%s runs interpreted, which is far slower", self.culprit)
        elif not interpret:
            self.addresses[cls] = method_addresses(cls, (), blame)
            self.loop = jit.compiler().compiled_loop(run, FieldWork)


class FieldRows:
    """What one field monitor knows of each column of one partition."""

    def __init__(self, compiled: CompiledFieldMonitor, optional: int) -> None:
        """See `FieldWork` for ``optional``."""
        self.compiled, layout = compiled, Layout(compiled.addresses)
        self._monitor = layout.place("", compiled.monitor, tracks=1)
        layout.close("")
        self.fresh, self.rows = layout.fresh, np.zeros((0, layout.size))
        self._placed = PlacedFrame(FieldWork(), Shape(1, 1, 1))
        self._placed.give(optional=optional, begun=[], categorical=[])
        self._work: FieldWork = self._placed.frame
        self._address = self._placed.address

    @property
    def begun(self) -> list[int]:
        """The columns that have had a value."""
        return np.flatnonzero(self._work.begun).tolist()

    def grow(self, categorical: list[bool]) -> None:
        """Make room for these columns, of which the first are those that it had."""
        count, fresh = len(categorical), self.fresh
        self.rows = np.concatenate([self.rows, np.tile(fresh, (count - len(self.rows), 1))])
        self._placed.give(
            categorical=categorical, begun=np.append(self._work.begun, [0] * (count - len(self._work.begun)))
        )
        starts = self.rows.ctypes.data + fresh.nbytes * np.arange(count)
        self._placed.point("monitors", np.column_stack([starts, np.full(count, self._monitor.address)]))
        self._work.monitors = Views(lambda column: self._monitor.bind(self.rows[column]))  # type: ignore[assignment]

    def restore(self, column: int, row: Array) -> None:
        self.rows[column], self._work.begun[column] = row, 1

    def run(self, values: Array, times: Array) -> Iterator[tuple[int, int, Change]]:
        """The row and the column of each alarm, with what has changed. The batch has at least one row."""
        self._placed.give(values=values, times=times)
        cell = -1
        while (cell := self._blaming(self._until_alarm, cell + 1, values.size)) < values.size:
            column, row = divmod(cell, len(values))
            yield row, column, self._blaming(self._change, column)

    def monitor(self, column: int) -> FieldMonitor:
        """The monitor as an ordinary object, with the state of one column."""
        return self._work.monitors[column]

    def score(self, column: int) -> float:
        return float(self._blaming(self.monitor(column).score))

    def _change(self, column: int) -> Change:
        kind, *numbers = self.monitor(column).change()
        return Change(str(kind), *map(float, numbers))

    def _until_alarm(self, start: int, stop: int) -> int:
        if self.compiled.loop:
            return self.compiled.loop(self._address, start, stop)
        with np.errstate(all="ignore"):
            return run(self._work, start, stop)

    def _blaming(self, call: Callable[..., Any], *arguments: int) -> Any:
        try:
            return call(*arguments)
        except Exception as error:
            raise DriftdError(f"{self.compiled.culprit} raised {first_line(error)}") from error
