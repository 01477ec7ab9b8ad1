"""The engine's one door: run operations, and take state in and out."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from struct import Struct
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array, Plugin
from driftd.contracts.stacking import ObjectPredictor
from driftd.contracts.stages import AWAITED, LEARN, PEEK, PREDICT, Stage, Vocabulary
from driftd.engine.model import CompiledModel
from driftd.engine.runner import Chunk, Runner
from driftd.engine.state.description import Description, SavedKey, SavedRecords, SavedShared
from driftd.engine.state.migration import changed_axes
from driftd.engine.state.objects import Holder
from driftd.engine.state.stage_state import StageState
from driftd.engine.state.values import Columns, Values
from driftd.errors import DriftdError, first_line
from driftd.jit.frames import RAISED

_T = TypeVar("_T")
Integers = Sequence[int] | NDArray[np.int64]


class Operations(NamedTuple):
    """What to do, in order. A single key or kept row stands for the same in every operation."""

    kinds: Integers
    """Sums of the flags PREDICT, LEARN, PEEK and MUTE."""
    keys: Sequence[str]
    rows: Integers
    """The record that set each one off."""
    kept_rows: Integers | int
    repeats: Integers
    labels: Sequence[Sequence[float]] | Array
    runs: NDArray[np.intp] | None = None
    """If given, each of ``keys`` stands for so many operations in a row."""
    weights: Sequence[float] | Array | None = None


class Outputs(NamedTuple):
    """A row for each operation."""

    slots: NDArray[np.int64]
    rows: NDArray[np.int64]
    values: Columns


class Engine:
    """The keys of one partition. After a `DriftdError` from running, their state is unusable."""

    def __init__(self, model: CompiledModel, vocabulary: Vocabulary) -> None:
        self.model, self.vocabulary = model, vocabulary
        self.slots: dict[str, int] = {}
        self.names: list[str] = []
        """The keys in memory, by name and by slot. Only the engine changes these."""
        self.explained = 0
        """For how many outputs the stages say why a prediction is what it is."""
        self._lent: set[str] = set()
        """The keys whose rows an export has yet to read. Each is copied before it next changes."""
        self.values, self._chunk = Values(model.stages, model.setup), Chunk()
        objects = (part for part in model.setup.predictors if isinstance(part.plugin, ObjectPredictor))
        self._holders = {part.id: Holder(part.plugin, model.setup) for part in objects}
        self._states = [StageState(stage, model, vocabulary, self.values, self._holders) for stage in model.stages]
        self._runners = [Runner(state, model, self.values, self._chunk) for state in self._states]
        self._sizes = (vocabulary.width, len(vocabulary.classes), vocabulary.most_entries, -1)
        self._single_version = 0

    def run(self, records: Mapping[str, Array], operations: Operations) -> Outputs:
        """Carry out operations. ``records`` has values, by name, for the rows that the operations point to."""
        count, values, chunk = len(operations.kinds), self.values, self._chunk
        slots = self._slots_of(operations.keys)
        slots = np.broadcast_to(slots if operations.runs is None else slots.repeat(operations.runs), count)
        kinds, rows = np.asarray(operations.kinds, np.int64), np.asarray(operations.rows, np.int64)
        kept_rows = np.broadcast_to(np.asarray(operations.kept_rows, np.int64), count)
        given = {
            "flags": kinds + AWAITED * ((kinds & LEARN | kept_rows) > 0),
            "repeats": np.asarray(operations.repeats),
            "label": np.asarray(operations.labels, np.float64),
            **({} if operations.weights is None else {"weight": np.asarray(operations.weights)}),
        }
        self._follow_vocabulary()
        is_each_row = count == len(records["fields"]) and bool((np.diff(rows) == 1).all())
        results, start = np.empty((count, values.result_width)), 0
        while start < count:
            size = values.start_chunk(count - start)
            chunk.reserve(len(values.operations.table))
            part, columns = slice(start, start + size), values.operations.rows(slice(size))
            chunk.slots[:size], chunk.kept_rows[:size] = slots[part], kept_rows[part]
            for name, cells in given.items():
                columns[name][...] = cells[part]
            for name, cells in records.items():
                columns[name][...] = cells[part if is_each_row else rows[part]]
            self._execute(size)
            results[part], start = values.operations.table[:size, : values.result_width], start + size
        return Outputs(slots, rows, values.results(results))

    def run_one(self, kind: int, key: str, fields: Sequence[float], time: float, label: Sequence[float]) -> Columns:
        """`run` for one record that does not wait, without the cost of a batch. Its values are the first row.

        They are good until the engine next runs. A peek leaves no new key behind.
        """
        slot, values = self.slots.get(key), self.values
        is_stranger = slot is None and kind & PEEK
        if slot is None or self._lent:
            slot = self._slots_of([key])[0]
        self._follow_vocabulary()
        if self._single_version != values.version:
            self._single_version, self._first_row = values.version, values.operations.table[0]
            self._pack_front = Struct(f"{5 + len(label)}d").pack_into
            self._pack_fields = partial(Struct(f"{len(fields)}d").pack_into, self._first_row.data)
        self._first_row[:] = values.fresh
        self._pack_front(self._first_row.data, 0, kind + AWAITED if kind & LEARN else kind, 1, 0, 1, time, *label)
        self._pack_fields(8 * values.places["fields"].offset, *fields)
        self._chunk.slots[0], self._chunk.kept_rows[0] = slot, 0
        self._execute(1)
        if is_stranger:
            self.remove(key)
        return values.operations

    def _follow_vocabulary(self) -> None:
        sizes = self.vocabulary.width, len(self.vocabulary.classes), self.vocabulary.most_entries, self.explained
        if sizes != self._sizes:
            for state in self._states if sizes[:3] != self._sizes[:3] else ():
                state.refresh(state.form.shape)
            self.values.categorical = [self.vocabulary.field(column)[1] for column in range(sizes[0])]
            named = dict(zip(("columns", "classes", "entries", "explained"), sizes, strict=True))
            self.values.resize(named | {"explained entries": sizes[2] * bool(self.explained)})
            self._sizes = sizes

    def _execute(self, count: int) -> None:
        try:
            self.run_stages(0, 0, count)
        except Exception as error:
            culprit = self._culprit(error)
            if culprit is None or isinstance(error, DriftdError):
                raise
            raise DriftdError(f"{self.model.setup.blame(culprit)} raised {first_line(error)}") from error

    def run_stages(self, first: int, start: int, stop: int) -> None:
        """Take some operations through the stages from one on. Before a stage grows, the later ones catch up."""
        for position in range(first, len(self._runners)):
            runner, begun = self._runners[position], start
            while (done := runner.run(begun, stop)) < stop:
                if done > start:
                    self.run_stages(position + 1, start, done)
                growth = _Growth(self, runner.state, position, done, int(self._chunk.slots[done]))
                runner.state.view(growth.slot).grow(runner.operation(done), growth)
                start = begun = done

    def _culprit(self, error: Exception) -> type | None:
        """The plugin that raised. A stage that only called it is not to blame."""
        frames = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
        frames += [placed.frame for state in self._states for placed in state.all_frames() if placed.table[RAISED]]
        plugins = sorted((f for f in frames if isinstance(f, Plugin)), key=lambda frame: isinstance(frame, Stage))
        return type(plugins[0]) if plugins else None

    def views(self, name: str) -> list[Any]:
        """Each stage as an ordinary object, with the state of one key."""
        self._follow_vocabulary()
        return [state.view(self.slots[name]) for state in self._states]

    def describe(self, name: str) -> dict[str, Any]:
        """What the stages say of a key."""
        return {subject: value for stage in self.views(name) for subject, value in stage.describe().items()}

    @property
    def faults(self) -> dict[str, int]:
        return {id_: n for state in self._states for id_, n in state.view_of_partition().faults().items() if n}

    @property
    def shares_state(self) -> bool:
        return any(state.export_shared() for state in self._states)

    def plugin_state(self, name: str) -> Iterator[tuple[Plugin, Mapping[str, Array]]]:
        """Each plugin other than a default stage, with the arrays that it has for a key or for the partition."""
        for state in self._states[1:]:
            for frame, arrays in state.frames(self.slots[name]):
                if isinstance(frame, Plugin) and not (isinstance(frame, Stage) and frame.default):
                    yield frame, arrays

    def last_seen(self, name: str) -> float:
        """When a key had its latest record, on the clock that expiry uses."""
        activity = self._states[0]
        return float(activity.rows[self.slots[name]][activity.form.root.places["seen"].offset])

    def export_keys(
        self, names: set[str], write: Callable[[str, Sequence[Description], Sequence[Array]], _T]
    ) -> Iterator[tuple[str, Callable[[], _T]]]:
        """For each key, a call that passes it to ``write`` as it is now: later, and on any thread.

        Nothing is copied unless the key changes first. The engine takes over the set ``names``.
        """
        self._lent = names
        # In the order of their slots, which is that of memory, many keys cost no more each than few.
        slots = sorted(map(self.slots.__getitem__, names))
        ordered = list(map(self.names.__getitem__, slots))
        descriptions = zip(*[list(map(state.descriptions.__getitem__, slots)) for state in self._states], strict=True)
        rows = zip(*[list(map(state.rows.__getitem__, slots)) for state in self._states], strict=True)

        def export(name: str, described: Sequence[Description], cells: Sequence[Array]) -> _T:
            written = write(name, described, cells)
            names.discard(name)
            return written

        return zip(ordered, map(partial, repeat(export), ordered, descriptions, rows), strict=True)

    def import_key(self, name: str, saved: SavedKey) -> None:
        """Take in a key that this or an earlier model exported. The engine takes over its cells."""
        self._follow_vocabulary()
        for state in self._states:
            state.add(saved.rows.get(state.stage.name), saved.parts)
        self.slots[name] = len(self.names)
        self.names.append(name)

    def remove(self, name: str) -> None:
        """Drop a key. The last key takes over its slot."""
        slot, last = self.slots.pop(name), self.names.pop()
        for state in self._states:
            state.remove(slot)
        if last != name:
            self.slots[last], self.names[slot] = slot, last

    def forget(self, slot: int) -> None:
        for state in self._states:
            state.reset(slot)

    def export_shared(self) -> SavedShared:
        stages = {state.stage.name: shared for state in self._states if (shared := state.export_shared())}
        objects = {id_: saved for id_, holder in self._holders.items() if (saved := holder.dump()) is not None}
        return SavedShared(self.model.parts, stages, objects)

    def import_shared(self, saved: SavedShared) -> None:
        """It must come before any key or waiting record."""
        former = self.model.parts.former_ids(saved.parts)
        for id_, holder in self._holders.items():
            holder.saved = saved.objects.get(former.get(id_, ""))
        for state in self._states:
            if state.stage.name in saved.stages:
                state.import_shared(saved.stages[state.stage.name], saved.parts)

    def export_records(self, kept_rows: Sequence[int]) -> SavedRecords:
        marks = {state.stage.name: state.marks[-1] for state in self._states}
        return SavedRecords(self.model.parts, marks, self.values.members, self.values.export(kept_rows))

    def import_records(self, count: int, saved: SavedRecords) -> list[int]:
        """Take in waiting records, and return their kept rows. Values from another line of shapes are left out."""
        marks = {state.stage.name: state.marks for state in self._states}
        values = {
            stage: kept for stage, kept in saved.values.items() if saved.marks.get(stage, 0) in marks.get(stage, ())
        }
        axes = changed_axes(saved.members, self.values.members, self.model.parts.origins(saved.parts))
        return self.values.restore(count, values, axes)

    def copy_shared(self, source: "Engine") -> None:
        """Drop everything, and copy what the keys of another engine with the same model share."""
        for name in self.names[::-1]:
            self.remove(name)
        self.values.give_all_back()
        for engine in self, source:
            engine._follow_vocabulary()
        for state, theirs in zip(self._states, source._states, strict=True):
            state.copy_shared(theirs)
        for id_, holder in self._holders.items():
            holder.copy_from(source._holders[id_])

    def copy_from(self, source: "Engine", names: Iterable[str], kept_rows: Sequence[int]) -> list[int]:
        """After `copy_shared`, copy some records, and those of some keys that it lacks. Returns the new kept rows."""
        for name in names:
            if name in source.slots and name not in self.slots:
                self.import_key(name, source.copy_of(name))
        return self.import_records(len(kept_rows), source.export_records(kept_rows)) if kept_rows else []

    def copy_of(self, name: str) -> SavedKey:
        slot = self.slots[name]
        rows = {state.stage.name: (state.descriptions[slot], state.rows[slot].copy()) for state in self._states}
        return SavedKey(self.model.parts, rows)

    def _slots_of(self, keys: Sequence[str]) -> NDArray[np.int64]:
        """The slots of keys that are about to change. One that the engine does not have starts from nothing."""
        slots = self.slots
        for name in self._lent.intersection(keys) if self._lent else ():
            self._lent.discard(name)
            for state in self._states if name in slots else ():
                state.detach(slots[name])
        try:
            return np.fromiter(map(slots.__getitem__, keys), np.int64, len(keys))
        except KeyError:
            for name in keys:
                if name not in slots:
                    self.import_key(name, SavedKey(self.model.parts, {}))
            return self._slots_of(keys)


class _Growth:
    """What `Stage.grow` is given."""

    def __init__(self, engine: Engine, state: StageState, stage: int, operation: int, slot: int) -> None:
        self._engine, self._state, self._stage, self._operation = engine, state, stage, operation
        self.slot, self.vocabulary, self.shape = slot, engine.vocabulary, state.form_at(slot).shape

    def reshape(self, shape: Any) -> Any:
        self._state.reshape(self.slot, shape)
        return self._state.view(self.slot)

    def predict_first(self) -> None:
        values, i = self._engine.values, self._operation
        flags = int(values.operations["flags"][i])
        values.operations["flags"][i] = flags & ~LEARN
        self._engine.run_stages(self._stage, i, i + 1)
        values.operations["flags"][i] = flags & ~PREDICT

    def forget_key(self) -> None:
        self._engine.forget(self.slot)
