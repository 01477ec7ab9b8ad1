"""The loop of a pass. One source runs every stage, compiled or interpreted."""

from collections.abc import Callable
from typing import Any

from driftd.contracts.frames import Given
from driftd.contracts.plugin import kernel
from driftd.contracts.stages import PREDICT, Operation, Stage
from driftd.contracts.vectors import copy_cells
from driftd.jit.frames import prefetch

_PREFETCHED = 768
"""With many keys, waiting for memory takes longer than learning. So many cells load an operation ahead."""


class Pass:
    """One stage's keys, and the operations of a chunk. A row of ``rows`` begins with the operation's flags."""

    keys = Given.parts(Stage)
    operations = Given.parts(Operation)
    rows = Given.floats("operations", "cells")
    slots = Given.ints("operations")
    kept_rows = Given.ints("operations")
    kept = Given.floats("waiting records", "kept cells")
    spans = Given.ints("spans", "ends")
    """Where the kept values lie in a row."""
    finishing = Given.number(bool)


@kernel
def run_pass(work: Pass, start: int, stop: int) -> int:
    """Returns ``stop``, or the first operation for which the stage must grow."""
    for i in range(start, stop):
        flags, kept_row = int(work.rows[i, 0]), work.kept_rows[i]
        if not flags:
            continue
        if i + 1 < stop and work.slots[i + 1] != work.slots[i]:
            upcoming = work.keys[work.slots[i + 1]].row
            for cell in range(0, min(len(upcoming), _PREFETCHED), 8):
                prefetch(upcoming, cell)
        if kept_row and not flags & PREDICT:
            exchange(work, i, kept_row, False)
        stage, operation = work.keys[work.slots[i]], work.operations[i]
        if work.finishing:
            stage.finish(operation)
        elif stage.must_grow(operation):
            return i
        else:
            stage.run(operation)
        if kept_row and flags & PREDICT:
            exchange(work, i, kept_row, True)
    return stop


@kernel
def exchange(work: Pass, i: int, kept_row: int, keeps: bool) -> None:
    """Copy the kept values from an operation to its kept row, or back."""
    at = 0
    for span in range(len(work.spans)):
        own = work.rows[i, work.spans[span, 0] : work.spans[span, 1]]
        kept = work.kept[kept_row, at : at + len(own)]
        if keeps:
            copy_cells(kept, own)
        else:
            copy_cells(own, kept)
        at += len(own)


class Views(dict[int, Any]):
    """Frames as interpreted code sees them, by their numbers. Each is made when it is first asked for."""

    def __init__(self, make: Callable[[int], Any]) -> None:
        self._make = make

    def __missing__(self, number: int) -> Any:
        self[number] = self._make(number)
        return self[number]
