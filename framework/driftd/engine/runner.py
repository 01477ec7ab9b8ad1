"""Takes one stage through the operations of a chunk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array, Shape, overridden
from driftd.contracts.stages import Stage
from driftd.engine.model import CompiledModel
from driftd.engine.passes import Pass, Views, run_pass
from driftd.engine.state.stage_state import StageState
from driftd.engine.state.values import Values
from driftd.jit.frames import PlacedFrame


class Chunk:
    """The key and the kept row of each operation under way. The arrays are replaced when they are too short."""

    def __init__(self) -> None:
        self.slots: NDArray[np.int64] = np.zeros(1, np.int64)
        self.kept_rows: NDArray[np.int64] = np.zeros(1, np.int64)

    def reserve(self, count: int) -> None:
        if count > len(self.slots):
            self.slots, self.kept_rows = np.zeros((2, count), np.int64)


class Runner:
    """Calls the stage's `run`, then `run_batch` and `finish` if it has them."""

    def __init__(self, state: StageState, model: CompiledModel, values: Values, chunk: Chunk) -> None:
        self.state, self._values, self._chunk = state, values, chunk
        cls = type(state.stage)
        self._loop = model.loop if cls in model.addresses[state.stage.name] else None
        self._has_batches = cls.run_batch is not Stage.run_batch
        self._passes = [PlacedFrame(Pass(), Shape(0, 0, 0)) for _ in range(1 + ("finish" in overridden(cls)))]
        self._tables = [placed.address for placed in self._passes]
        self._version, self._addresses = 0, state.addresses

    def run(self, start: int, stop: int) -> int:
        """Returns ``stop``, or the first operation for which the stage must grow."""
        state = self.state
        if state.outdated:
            state.bring_up_to_date(self._chunk.slots[start:stop])
        if self._version != self._values.version or self._addresses is not state.addresses:
            self._point()
        done = self._loop(self._tables[0], start, stop) if self._loop else self._interpret(0, start, stop)
        if self._has_batches and done > start:
            with np.errstate(all="ignore"):
                state.view_of_partition().run_batch(_Operations(self, slice(start, done)))
        if len(self._tables) == 1:
            return done
        return self._loop(self._tables[1], start, done) if self._loop else self._interpret(1, start, done)

    def operation(self, i: int) -> Any:
        return self._operations[i]

    def _interpret(self, which: int, start: int, stop: int) -> int:
        work = self._passes[which].frame
        work.keys, work.operations = Views(self.state.view), self._operations
        with np.errstate(all="ignore"):
            return run_pass(work, start, stop)

    def _point(self) -> None:
        """Follow the arrays that have been replaced."""
        values, name = self._values, self.state.stage.name
        self._version, self._addresses = values.version, self.state.addresses
        rows, frame = values.operations.table, values.frames[name]
        self._operations = Views(lambda i: frame.bind(rows[i]))
        starts = rows.ctypes.data + rows.strides[0] * np.arange(len(rows))
        for which, placed in enumerate(self._passes):
            placed.point("keys", self._addresses)
            placed.point("operations", np.column_stack([starts, np.full(len(rows), frame.address)]))
            placed.give(rows=rows, slots=self._chunk.slots, kept_rows=self._chunk.kept_rows, finishing=bool(which))
            placed.give(kept=values.kept[name].table, spans=np.reshape(values.spans(name), (-1, 2)))
        self._frame = frame  # the tables point to it


class _Operations:
    """What `Stage.run_batch` is given."""

    def __init__(self, runner: Runner, rows: slice) -> None:
        self._runner, self._rows = runner, rows
        self._keys = Views(runner.state.view)

    def __len__(self) -> int:
        return int(self._rows.stop - self._rows.start)

    def __getitem__(self, name: str) -> Array:
        return self._runner._values.operations[name][self._rows]

    def stage(self, position: int) -> Any:
        return self._keys[int(self._runner._chunk.slots[self._rows.start + position])]
