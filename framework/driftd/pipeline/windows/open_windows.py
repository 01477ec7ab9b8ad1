"""What the open windows hold, and what is remembered of each key between them."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from driftd.contracts.aggregation import Aggregate
from driftd.contracts.plugin import Array


class Window:
    """One window of all keys. Each array has a row for each key that has had an event in it, and spare ones."""

    def __init__(self, aggregate: Aggregate, keys: Sequence[str] = (), arrays: dict[str, Array] | None = None) -> None:
        self._aggregate, self.rows = aggregate, {key: row for row, key in enumerate(keys)}
        self.arrays = arrays or {
            "cells": np.zeros((0, aggregate.width())),
            "sums": np.zeros((0, 0)),
            "counts": np.zeros((0, 0)),
        }
        """The aggregate's cells; and for the target and then each field, the sum and the count of its values."""

    def add(self, keys: Sequence[str], times: Array, numbers: Array) -> None:
        """The first column of ``numbers`` is the target."""
        for key in dict.fromkeys(keys):
            self.rows.setdefault(key, len(self.rows))
        rows = np.fromiter(map(self.rows.__getitem__, keys), np.intp, len(keys))
        for name, array in self.arrays.items():
            height = len(array) if len(array) >= len(self.rows) else len(self.rows) + len(array)
            width = array.shape[1] if name == "cells" else max(array.shape[1], numbers.shape[1])
            if (height, width) != array.shape:
                self.arrays[name] = np.zeros((height, width))
                self.arrays[name][: len(array), : array.shape[1]] = array
        is_there = ~np.isnan(numbers)
        for column in np.flatnonzero(is_there.any(axis=0)).tolist():
            own = is_there[:, column]
            np.add.at(self.arrays["sums"][:, column], rows[own], numbers[own, column])
            np.add.at(self.arrays["counts"][:, column], rows[own], 1.0)
        if (counted := is_there[:, 0]).any():
            self._aggregate.add(self.arrays["cells"], rows[counted], times[counted], numbers[counted, 0])

    def results(self, carried: Array) -> tuple[list[float], list[list[float]]]:
        """Each key's label, and the means of its fields. It changes ``carried``; see `Aggregate.labels`."""
        cells, sums, counts = (array[: len(self.rows)] for array in self.arrays.values())
        labels, has_values = np.full(len(cells), self._aggregate.empty), counts[:, 0] > 0
        own = carried[has_values]
        labels[has_values] = self._aggregate.labels(cells[has_values], own)
        carried[has_values] = own
        with np.errstate(invalid="ignore"):
            return labels.tolist(), (sums / counts)[:, 1:].tolist()

    def saved(self) -> dict[str, Array]:
        return {name: array[: len(self.rows)] for name, array in self.arrays.items()}


class Key(msgspec.Struct, array_like=True, gc=False):
    """What lasts from one of a key's windows to the next."""

    last: int
    """The last window in which it had an event."""
    carried: float = math.nan
    fields: dict[str, Any] = {}
    """Their means in that window. An empty window repeats them, or their absence would give its label away."""
