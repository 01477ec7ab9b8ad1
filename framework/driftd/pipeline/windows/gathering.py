"""Gathers a partition's events into windows, and closes those by its clock."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftd.contracts.formats import Record, Records
from driftd.contracts.plugin import Array
from driftd.pipeline.clock import Clock
from driftd.pipeline.config import Config
from driftd.pipeline.windows.grid import Grid
from driftd.pipeline.windows.open_windows import Key, Window
from driftd.records.batch import Batch
from driftd.records.reader import Reader
from driftd.records.schema import SavedSchema, Schema

LABEL, PARTIAL = "@label", "@partial"
"""The fields of a window's record that go into its output."""
_MOST_SILENT, _MOST_ZEROS = 1000, 10_000_000
"""A silent key gives at most so many empty windows in a row, and all keys together at most so many."""
_MOST_OPEN = 10_000
_FIRST_EVENTS = 6
"""These close no window, since one wrong time among them would still set the clock."""
_FAR = 10
"""Times that lie so many windows past the latest events, and past the clock's reach, are taken to be wrong."""
_MANY_LATE, _LATE_SHARE = 20, 0.005
_NONE = -(2**62)


class SavedWindows(msgspec.Struct):
    """All that a checkpoint keeps of the windows, but for their arrays."""

    schema: SavedSchema = msgspec.field(default_factory=SavedSchema)
    clock: Clock = msgspec.field(default_factory=Clock)
    due: int = _NONE
    closed: int = _NONE
    """The windows before the first take no more events, and those before the second have gone out."""
    partial: int | None = None
    """The window in which the first event came, unless that was at its very start."""
    keys: dict[str, Key] = {}
    """The idlest first."""
    open: dict[int, list[str]] = {}
    known: dict[int, dict[str, dict[str, Any]]] = {}
    """By window and key, the last value of each field of ``--known``."""


class Windows:
    """A partition's open windows. It takes events, and gives a record for each key when a window closes."""

    def __init__(
        self, config: Config, counts: Counter[str], saved: SavedWindows, tables: dict[str, dict[str, Array]]
    ) -> None:
        assert config.aggregate
        self._config, self._settings, self._aggregate, self._counts = config, config.settings, config.aggregate, counts
        self._state, self._grid, self._grace = saved, Grid(config.settings), config.settings.grace_seconds
        target = self._settings.target if self._aggregate.needs_values else (LABEL,)
        ignored = (*self._settings.ignore, *self._settings.known, *self._settings.target)
        settings = msgspec.structs.replace(self._settings, target=target, ignore=ignored)
        self._schema = Schema(settings, (), saved.schema, config.notices, 0)
        self.reader = Reader(settings, self._schema)
        self._open = {n: Window(self._aggregate, keys, dict(tables[f"window {n}"])) for n, keys in saved.open.items()}
        self._latest_lateness = 0.0

    def saved(self) -> tuple[SavedWindows, dict[str, dict[str, Array]]]:
        self._state.open = {number: list(window.rows) for number, window in self._open.items()}
        return self._state, {f"window {number}": window.saved() for number, window in self._open.items()}

    def gather(self, events: Batch) -> Iterator[Records]:
        """The records of the windows that close, and any plans, in order. Late events join the batch's rejected."""
        self._counts.update({"events": events.count, "events skipped": events.skipped})
        records, runs, start = list[Record](), [(False, len(events.times))], 0
        if self._settings.known:
            records, are_blank = (
                list(events.records()),
                map(self._schema.values.is_blank, events.cells(self._settings.target[0])),
            )
            runs = [(is_plan, len(list(run))) for is_plan, run in groupby(are_blank)]
        for are_plans, length in runs:
            rows, start = np.arange(start, start + length), start + length
            if are_plans:
                yield [self._plan(records[row], events.times[row]) for row in rows.tolist()]
            elif len(rows):
                self._add(events, rows, records)
                yield from self.close()
        self._counts["events rejected"] += len(events.rejected)

    def _plan(self, event: Record, time: float) -> Record:
        settings, start = self._settings, self._grid.start(self._number(time))
        return {name: self._schema.values.text(event.get(name)) for name in (settings.key, *settings.known) if name} | {
            str(settings.time): start
        }

    def _add(self, events: Batch, rows: NDArray[np.intp], records: list[Record]) -> None:
        state, times = self._state, events.times[rows]
        numbers, now = self._grid.numbers(times), state.clock.advance(times).now
        if state.clock.count == len(rows) and self._grid.start(int(numbers[0])).timestamp() != times[0]:
            state.partial = int(numbers[0])
        is_young = state.clock.count - len(rows) + np.arange(len(rows)) < _FIRST_EVENTS
        due = np.where(is_young, _NONE, self._grid.numbers(now - self._grace))
        due = np.maximum.accumulate(np.concatenate([[state.due], due]))
        is_late, state.due = numbers < due[:-1], int(due[-1])
        self._reject_late(events, rows[is_late], (now - times)[is_late])
        targets = events.labels[rows, 0] if self._aggregate.needs_values else np.ones(len(rows))
        is_number = [column.categories is None for column in self._schema.columns[: events.values.shape[1]]]
        values = np.column_stack([targets, np.where(is_number, events.values[rows], np.nan)])
        keys = np.array(events.keys or [""] * len(events.times), object)[rows]
        order = np.flatnonzero(~is_late)[np.argsort(numbers[~is_late], kind="stable")]
        for own in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else ():
            number = int(numbers[own[0]])
            if number not in self._open and len(self._open) >= _MOST_OPEN + len(rows):
                why = f"more than {_MOST_OPEN} windows are open; its time is far ahead of the others"
                events.rejected += [(events.accepted[row], why) for row in rows[own].tolist()]
                continue
            if number not in self._open:
                self._open[number] = Window(self._aggregate)
            self._open[number].add(keys[own].tolist(), times[own], values[own])
            for key, row in zip(keys[own], rows[own].tolist(), strict=True) if records else ():
                given = {name: cell for name in self._settings.known if (cell := records[row].get(name)) is not None}
                state.known.setdefault(number, {}).setdefault(key, {}).update(
                    {n: self._schema.values.text(c) for n, c in given.items()}
                )

    def _reject_late(self, events: Batch, rows: NDArray[np.intp], lateness: Array) -> None:
        if not len(rows):
            return
        events.rejected += [
            (events.accepted[row], "it came after its window had closed; see --grace") for row in rows.tolist()
        ]
        self._counts["late"] += len(rows)
        self._latest_lateness = max(self._latest_lateness, float(np.quantile(lateness, 0.99)))
        if self._counts["late"] >= max(_MANY_LATE, _LATE_SHARE * self._state.clock.count):
            minutes = math.ceil(max(self._latest_lateness, 2 * self._grace) / 60)
            advice = f"--grace {minutes}m would take nearly all of them; for a file, so would --sort"
            self._config.notices.say(
                f"many events come after their window has closed: {advice}", identity="late events"
            )

    def due_after_silence(self, seconds: float) -> int | None:
        """The window that is due after so long with no event, if that closes any."""
        state = self._state
        if not state.clock.count or not (state.keys or self._open):
            return None
        latest = max(time for time in (*state.clock.recent[-2:], state.clock.now) if time <= self._furthest_believed())
        due = self._number(latest + seconds - self._grace)
        return due if due > state.due else None

    def _furthest_believed(self) -> float:
        clock = self._state.clock
        if clock.count < _FIRST_EVENTS:
            return math.inf
        bulk = max(clock.now, float(np.median(clock.recent[-3:])))
        return bulk + max(clock.reach, 4 * clock.stride, _FAR * self._grid.length)

    def _number(self, time: float) -> int:
        return int(self._grid.numbers(np.array([time]))[0])

    def close(self, due: int = _NONE) -> Iterator[Records]:
        """The records of every window that is due, or that comes before ``due``."""
        state, records = self._state, list[Record]()
        state.due = max(state.due, due)
        while (number := state.closed if state.keys else min(self._open, default=state.due)) < state.due:
            records += self._close(number, is_partial=number == state.partial)
            if len(records) >= 4096:
                yield records
                records = []
        yield records

    def finish(self) -> Iterator[Records]:
        """At the end of a file that nothing will follow: all that is open. The last window may be partial."""
        furthest = self._furthest_believed()
        for start, number in sorted((self._grid.start(number), number) for number in self._open):
            if start.timestamp() > furthest:
                message = f"events of {start.isoformat()} lie far after all the others, and are left out"
                self._config.notices.say(message, identity="stray events")
                del self._open[number]
        for number in sorted(self._open):
            yield from self.close(number)
            self._state.due = number + 1
            yield self._close(number, is_partial=len(self._open) == 1 or number == self._state.partial)

    def _close(self, number: int, is_partial: bool) -> list[Record]:
        state, settings, labels = self._state, self._settings, {}
        state.closed, known = number + 1, state.known.pop(number, {})
        if window := self._open.pop(number, None):
            carried = np.array([state.keys[key].carried if key in state.keys else np.nan for key in window.rows])
            found, means = window.results(carried)
            names = [column.name for column in self._schema.columns]
            for key, label, own, kept in zip(window.rows, found, means, carried.tolist(), strict=True):
                fields = {name: mean for name, mean in zip(names, own, strict=False) if not math.isnan(mean)}
                state.keys.pop(key, None)
                state.keys[key], labels[key] = Key(number, kept, fields | known.get(key, {})), label
        self._forget_silent_keys(number, len(labels))
        start, records = self._grid.start(number), []
        for key in sorted(state.keys):
            label = labels.get(key, self._aggregate.empty)
            shown = None if math.isnan(label) else int(label) if label.is_integer() and abs(label) < 2**53 else label
            record = {str(settings.time): start, settings.target[0]: None if is_partial else shown, LABEL: shown}
            records.append(
                state.keys[key].fields | record | {PARTIAL: is_partial} | ({settings.key: key} if settings.key else {})
            )
        return records

    def _forget_silent_keys(self, number: int, active: int) -> None:
        """Past ``--max-keys`` silent ones, the idlest go too."""
        keys = self._state.keys
        most = min(_MOST_SILENT, max(_MOST_ZEROS // max(len(keys), 1), 2), self._config.expiry / self._grid.length)
        surplus = len(keys) - active - self._settings.max_keys
        gone = 0
        for own in keys.values():
            if gone >= surplus and number - own.last <= most:
                break
            gone += 1
        for key in list(islice(keys, gone)):
            del keys[key]
