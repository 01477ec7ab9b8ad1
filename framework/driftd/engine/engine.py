"""The engine's one door: run operations, export a key, import a key."""

import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array, Plugin, Shape
from driftd.engine import loop
from driftd.engine.explaining import blank_accounts
from driftd.engine.key import Key
from driftd.engine.layout import Feature, KeySchema
from driftd.engine.migration import KeyMigration
from driftd.engine.model import CompiledModel
from driftd.engine.saved import KeyDescription, RowDescription, SavedKey, Vocabulary
from driftd.engine.single import SingleOperation
from driftd.engine.stack.stack import Stack
from driftd.engine.tickets import Tickets, padded
from driftd.engine.timeline import NEWS
from driftd.engine.views import Views
from driftd.engine.work import (
    ANSWER_SIZE,
    HANDOVER_SIZE,
    KIND,
    MOMENT,
    OPERATION_SIZE,
    PEEK,
    PREDICT,
    ROW,
    SLOT,
    VERDICT,
    Work,
)
from driftd.errors import DriftdError, first_line
from driftd.jit.frames import RAISED, PlacedFrame

_T = TypeVar("_T")
Integers = Sequence[int] | NDArray[np.int64]


class Rows(NamedTuple):
    """Records as numbers; see `Work`."""

    values: Array
    times: Array
    stamps: Array
    seen: Array


class Operations(NamedTuple):
    """What to do, in order. A single key or ticket stands for the same in every operation."""

    kinds: Integers
    """Sums of the flags PREDICT, LEARN and PEEK."""
    keys: Sequence[str]
    rows: Integers
    """The record that set each one off."""
    tickets: Integers | int
    repeats: Integers
    """How many times the label is learned."""
    labels: Sequence[Sequence[float]] | Array
    runs: NDArray[np.intp] | None = None
    """If given, each of ``keys`` stands for so many operations in a row."""
    weights: Sequence[float] | Array | None = None


class Outputs(NamedTuple):
    """A row for each operation; see `Work`. They are views, good until the engine next runs."""

    slots: NDArray[np.int64]
    rows: NDArray[np.int64]
    labels: Array
    answers: Array
    probabilities: Array
    alarms: NDArray[np.int64]
    verdicts: NDArray[np.int64]
    """See `timeline`."""
    times: Array
    """Each record's time on its key's clock, if the engine was asked for those."""


class Engine:
    """The keys of one partition. After a `DriftdError` from running, their state is unusable."""

    def __init__(self, model: CompiledModel, vocabulary: Vocabulary, expiry: float, tells_times: bool = False) -> None:
        self.model, self._vocabulary = model, vocabulary
        self.slots: dict[str, int] = {}
        self.names: list[str] = []
        """The keys in memory, by name and by slot. Only the engine changes these."""
        self._schemas: list[KeySchema] = []
        self._rows: list[Array] = []
        self._addresses = np.zeros((0, 2), np.int64)
        self._lent: set[str] = set()
        """The keys whose rows an export has yet to read. Each is copied before it next changes."""
        self._known_schemas: weakref.WeakValueDictionary[object, KeySchema] = weakref.WeakValueDictionary()
        self._descriptions: weakref.WeakKeyDictionary[KeySchema, dict[int, KeyDescription]]
        self._descriptions = weakref.WeakKeyDictionary()
        self._migrations: weakref.WeakKeyDictionary[KeyDescription, KeyMigration] = weakref.WeakKeyDictionary()
        self._placed = PlacedFrame(Work(), Shape(0, 0, 0))
        stacked, (low, high) = bool(model.predictors), model.job.bounds
        self._placed.give(expiry=expiry, low=low, high=high, stacked=stacked, hands_over=stacked or tells_times)
        self._placed.give(categorical=[], weighted=model.job.weighted, accounts=np.zeros((0, 0, 0)))
        self.explaining = False
        """Whether a run fills `accounts`."""
        self._address = self._placed.address
        self._work: Work = self._placed.frame
        self.stack = Stack(model, vocabulary, self._placed) if model.predictors else None
        self.tickets = Tickets(model, self._placed, self.stack.notes if self.stack else None)
        self._room = (-1, -1, -1)
        self._single: SingleOperation | None = None
        self._reserve(np.zeros((0, 0)), 0)
        self._empty = self._schema((), ())

    def run(self, rows: Rows, operations: Operations) -> Outputs:
        """Carry out operations. A key that the engine does not have starts from nothing."""
        slots, count, work = self._slots_of(operations.keys), len(operations.kinds), self._work
        self._reserve(rows.values, count)
        work.times[: len(rows.times)], work.stamps[: len(rows.stamps)] = rows.times, rows.stamps
        work.seen[: len(rows.seen)] = rows.seen
        table = work.operations[:count]
        if count:
            work.labels[:count] = operations.labels
            work.weights[:count] = 1.0 if operations.weights is None else operations.weights
            slots = slots if operations.runs is None else slots.repeat(operations.runs)
            columns = (operations.kinds, slots, operations.rows, operations.tickets, operations.repeats, NEWS)
            for column, cells in enumerate(columns):
                table[:, column] = cells
        work.alarms[:count] = 0
        self._execute(count)
        labels, answers, probabilities = work.labels[:count], work.answers[:count], work.probabilities[:count]
        return Outputs(
            table[:, SLOT],
            table[:, ROW],
            labels,
            answers,
            probabilities,
            work.alarms[:count],
            table[:, VERDICT],
            work.handover[:count, MOMENT],
        )

    def run_one(
        self, kind: int, key: str, values: Sequence[float], time: float, label: Sequence[float]
    ) -> tuple[Array, Array, Array]:
        """`run` for one record that does not wait, without the cost of a batch.

        The first rows of the arrays are its answer, probabilities and any accounts. A peek leaves no new key behind.
        """
        slot, work = self.slots.get(key), self._work
        is_stranger = slot is None and kind & PEEK
        if slot is None or self._lent:
            slot = self._slots_of([key])[0]
        if not self._single or self._single.width != len(values) or self._room[2] != len(self._vocabulary.classes):
            self._reserve(np.empty((1, len(values))), 1)
            self._single = SingleOperation(work)
        self._single.write(kind, slot, values, time, label)
        self._execute(1)
        if is_stranger:
            self.remove(key)
        return work.answers, work.probabilities, work.accounts

    @property
    def accounts(self) -> Array:
        """Those of each operation of the last run; see `explaining`."""
        return self._work.accounts

    def export_keys(
        self, names: set[str], write: Callable[[str, KeyDescription, Sequence[Array]], _T]
    ) -> Iterator[tuple[str, Callable[[], _T]]]:
        """For each key, a call that passes it to ``write`` as it is now: later, and on any thread.

        Nothing is copied unless the key changes first. The engine takes over the set ``names``.
        """
        self._lent = names
        # In the order of their slots, which is that of memory, many keys cost no more each than few.
        slots = sorted(map(self.slots.__getitem__, names))
        ordered, schemas = [self.names[slot] for slot in slots], [self._schemas[slot] for slot in slots]
        rows = [[self._rows[slot] for slot in slots]]
        seconds: Iterable[RowDescription | None] = repeat(None)
        if self.stack:
            rows.append([self.stack.rows.cells[slot] for slot in slots])
            seconds = [self.stack.rows.descriptions[slot] for slot in slots]
        descriptions = list(map(self._description, schemas, seconds))

        def export(name: str, description: KeyDescription, *cells: Array) -> _T:
            written = write(name, description, cells)
            names.discard(name)
            return written

        return zip(ordered, map(partial, repeat(export), ordered, descriptions, *rows), strict=True)

    def import_key(self, name: str, saved: SavedKey) -> None:
        """Take in a key that this or an earlier model exported. The engine takes over its cells."""
        description, vocabulary = saved.description, self._vocabulary
        if (migration := self._migrations.get(description)) is None:
            features = tuple(vocabulary.feature(field, category) for field, category in description.features)
            schema = self._schema(features, tuple(map(vocabulary.class_code, description.classes)))
            migration = self._migrations[description] = KeyMigration(description, saved.parts, schema)
        self._add(name, migration.schema, migration.row(saved.cells[: migration.size]))
        if self.stack and description.second:
            self.stack.rows.restore(self.slots[name], description.second, saved.parts, saved.cells[migration.size :])

    def copy_from(self, source: "Engine", names: Iterable[str], tickets: Sequence[int]) -> list[int]:
        """Drop everything, and copy some keys and tickets of an engine with the same model and vocabulary.

        What its keys share is copied too. Returns the new numbers of the tickets.
        """
        for name in self.names[::-1]:
            self.remove(name)
        self.tickets.give_all_back()
        if self.stack and source.stack:
            self.stack.copy_shared(source.stack)
        for name in filter(source.slots.__contains__, names):
            slot = source.slots[name]
            schema = self._schema(source._schemas[slot].features, source._schemas[slot].classes)
            self._add(name, schema, source._rows[slot].copy())
            if self.stack and source.stack:
                description, cells = source.stack.rows.descriptions[slot], source.stack.rows.cells[slot]
                self.stack.rows.restore(self.slots[name], description, self.model.parts, cells.copy())
        return self.tickets.restore(source.tickets.export(tickets), self.model.parts) if tickets else []

    def remove(self, name: str) -> None:
        """Drop a key. The last key takes over its slot."""
        slot = self.slots.pop(name)
        last, schema, row = self.names.pop(), self._schemas.pop(), self._rows.pop()
        if self.stack:
            self.stack.rows.remove(slot)
        if last != name:
            self.slots[last], self.names[slot] = slot, last
            self._put(slot, schema, row)

    def last_seen(self, name: str) -> float:
        """When a key had its latest record, on the clock that expiry uses."""
        return self._activity(self.slots[name], "seen")

    def end_history(self, name: str, margin: float) -> None:
        """From now on, a key learns no label that is ``margin`` or more before its last."""
        key = self.view(name)[1]
        key.timeline.history_end = key.clock.time - margin

    def view(self, name: str) -> tuple[KeySchema, Key]:
        """A key's state as an ordinary object, to be read."""
        slot = self.slots[name]
        return self._schemas[slot], self._schemas[slot].key.bind(self._rows[slot])

    def plugin_state(self, name: str) -> Iterator[tuple[Plugin, Mapping[str, Array]]]:
        """Each plugin, with the arrays that it has for a key."""
        slot = self.slots[name]
        for placed in self._schemas[slot].layout.sections.values():
            if isinstance(placed.frame, Plugin):
                yield placed.frame, placed.arrays(self._rows[slot])
        if self.stack:
            yield from self.stack.plugin_state(slot)

    def _slots_of(self, keys: Sequence[str]) -> NDArray[np.int64]:
        """The slots of keys that are about to change."""
        slots = self.slots
        if self._lent:
            for name in self._lent.intersection(keys):
                self._lent.discard(name)
                if (slot := slots.get(name)) is not None:
                    self._put(slot, self._schemas[slot], self._rows[slot].copy())
                    if self.stack:
                        self.stack.rows.copy(slot)
        try:
            return np.fromiter(map(slots.__getitem__, keys), np.int64, len(keys))
        except KeyError:
            for name in keys:
                if name not in slots:
                    self._add(name, self._empty, self._empty.new_row())
            return self._slots_of(keys)

    def _add(self, name: str, schema: KeySchema, row: Array) -> None:
        slot = self.slots[name] = len(self.names)
        self.names.append(name)
        self._schemas.append(schema)
        self._rows.append(row)
        if self.stack:
            self.stack.rows.add()
        if slot == len(self._addresses):
            self._addresses = padded(self._addresses, (2 * slot + 1, 2))
            self._placed.point("keys", self._addresses)
        self._put(slot, schema, row)

    def _put(self, slot: int, schema: KeySchema, row: Array) -> None:
        self._schemas[slot], self._rows[slot] = schema, row
        self._addresses[slot] = row.ctypes.data, schema.address

    def _activity(self, slot: int, name: str) -> float:
        return float(self._rows[slot][self._schemas[slot].layout.sections["activity"].places[name].offset])

    def _schema(self, features: tuple[Feature, ...], classes: tuple[int, ...]) -> KeySchema:
        schema = self._known_schemas.get((features, classes))
        if schema is None:
            schema = self._known_schemas[features, classes] = KeySchema(self.model, features, classes)
            self.tickets.widen(x=schema.layout.shape.features, scores=schema.layout.shape.outputs)
        return schema

    def _description(self, schema: KeySchema, second: RowDescription | None) -> KeyDescription:
        by_mark, mark = self._descriptions.setdefault(schema, {}), second.mark if second else 0
        if mark not in by_mark:
            by_mark[mark] = KeyDescription.of(schema, self._vocabulary, second)
        return by_mark[mark]

    def _reserve(self, values: Array, operations: int) -> None:
        """Take a batch's values, which are read in place, and make room for the rest of it."""
        self._single = None
        if values is not self._work.values:
            self._placed.give(values=values)
            if values.shape[1] != len(self._work.categorical):
                self._placed.give(categorical=[self._vocabulary.field(c)[1] for c in range(values.shape[1])])
        rows, targets, classes = len(values), self.model.targets, len(self._vocabulary.classes)
        if rows > self._room[0] or operations > self._room[1] or classes != self._room[2]:
            self._room = (rows, operations, classes)
            self._placed.give(
                times=np.empty(rows),
                stamps=np.zeros(rows),
                seen=np.zeros(rows),
                operations=np.empty((operations, OPERATION_SIZE), np.int64),
                labels=np.empty((operations, targets)),
                weights=np.empty(operations),
                answers=np.empty((operations, ANSWER_SIZE, targets)),
                probabilities=np.empty((operations, classes)),
                alarms=np.empty(operations, np.int64),
                handover=np.empty((operations if self._work.hands_over else 0, HANDOVER_SIZE)),
            )

    def _execute(self, count: int) -> None:
        if self.explaining or len(self._work.accounts):
            sizes = self.model.targets, self.model.classify, self._work.values.shape[1]
            self._placed.give(accounts=blank_accounts(count * self.explaining, *sizes))
        if self.model.classify:
            self._work.probabilities[:count] = np.nan
        try:
            if not self.model.loop or self.model.python_predictors:
                with np.errstate(all="ignore"):
                    self._passes(count)
            else:
                self._passes(count)
        except Exception as error:
            culprit = self._culprit(error)
            if culprit is None or isinstance(error, DriftdError):
                raise
            raise DriftdError(f"{self.model.blame(culprit)} raised {first_line(error)}") from error

    def _passes(self, count: int) -> None:
        """The tracks go through all the operations first, and stop only where a key must grow or be forgotten."""
        if self._work.hands_over:
            self._work.handover[:count].fill(0)
        finished, done = 0, self._track(0, count)
        while done < count:
            if self._has_expired(done):
                if self.stack:
                    self.stack.run(finished, done)
                self._forget(self._work.operations[done, SLOT])
                finished = done
            else:
                self._grow(done)
            done = self._track(done, count)
        if self.stack:
            self.stack.run(finished, count)

    def _track(self, start: int, stop: int) -> int:
        if self.model.loop:
            return self.model.loop(self._address, start, stop)
        self._work.keys = Views(lambda slot: self.view(self.names[slot])[1])  # type: ignore[assignment]
        return loop.run(self._work, start, stop)

    def _culprit(self, error: Exception) -> type | None:
        frames = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
        sections = [schema.layout.sections for schema in self._known_schemas.values()]
        if self.stack:
            sections += [self.stack.layout.own.sections, self.stack.layout.common.sections]
        frames += [placed.frame for named in sections for placed in named.values() if placed.table[RAISED]]
        return next((type(frame) for frame in frames if isinstance(frame, Plugin)), None)

    def _has_expired(self, i: int) -> bool:
        kind, slot, row = self._work.operations[i, [KIND, SLOT, ROW]].tolist()
        idle = self._work.stamps[row] - self._activity(slot, "seen")
        return bool(kind & PREDICT and self._activity(slot, "records") and idle > self._work.expiry)

    def _forget(self, slot: int) -> None:
        self._put(slot, self._empty, self._empty.new_row())
        if self.stack:
            self.stack.rows.reset(slot)

    def _grow(self, i: int) -> None:
        """Give a key the features or the class that an operation brings."""
        operation, work = self._work.operations[i].tolist(), self._work
        slot = operation[SLOT]
        old, has_records = self._schemas[slot], self._activity(slot, "records")
        features, classes = old.features, old.classes
        if operation[KIND] & PREDICT:
            known = set(features)
            features += tuple(f for f in self._vocabulary.present(work.values[operation[ROW]]) if f not in known)
        else:
            classes += (int(work.labels[i, 0]),)
        schema = self._schema(features, classes)
        self._put(slot, schema, schema.new_row((old, self._rows[slot]) if has_records else None))
