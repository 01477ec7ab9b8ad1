"""Aggregates, which make one label of the events in a window."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array, Plugin


class Aggregate(Plugin):
    """It is ordinary NumPy over a table that has a row for each key. The rows start as zeros, and are saved."""

    tasks = ("regression",)
    empty: ClassVar[float] = math.nan
    """The label of a window that has no event."""
    needs_values: ClassVar[bool] = True
    """False if it counts every event, whatever its target holds."""

    def width(self) -> int:
        """The cells in a row."""
        return 1

    def add(self, table: Array, rows: NDArray[np.intp], times: Array, values: Array) -> None:
        """Take in some events, in the order in which they came. Rows repeat, so use such as ``np.add.at``.

        The result must not depend on how the events are cut into calls.
        """
        raise NotImplementedError

    def labels(self, table: Array, carried: Array) -> Array:
        """One for each row. ``carried`` has a number for each, NaN at first, to be changed for its next window."""
        return table[:, 0]
