"""Records as arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.formats import Record, Table
from driftd.contracts.plugin import Array


@dataclass
class Batch:
    """The accepted records of a batch. A missing value, label or time is NaN."""

    values: Array
    labels: Array
    times: Array
    keys: list[str] | None = None
    ids: list[str | None] | None = None
    pieces: Sequence[Sequence[Record]] = ()
    """The records themselves, flattened."""
    accepted: Sequence[int] = ()
    """Their positions among the records given."""
    rejected: list[tuple[int, str]] = field(default_factory=list)
    label_only: Sequence[bool] = ()
    """Which came on the labels topic; empty if none."""
    runs: NDArray[np.intp] | None = None
    """If given, each of ``keys`` stands for so many rows. Only for labels that are learned at once."""
    skipped: int = 0
    """How many records were deletes."""
    weights: Array | None = None
    """With ``--weight``; NaN where a record has none."""
    offsets: Array | None = None
    """With ``--time``, how far the local clock is ahead of ``times``. The partition fills it in."""
    first: int = 0
    """Where among the records given it begins."""
    unlearned: NDArray[np.bool_] | None = None
    """Which records ``--skip-labels`` covers, if any."""
    entries: Array | None = None
    """Words, tags and the like, if any record has some; see `driftd.records.sparse`."""
    plans: NDArray[np.bool_] | None = None
    """With ``--known``, which records are plans."""
    given: dict[str, Array] = field(default_factory=dict)
    """Other values for the stages, by name."""

    @property
    def count(self) -> int:
        """How many records were read."""
        return len(self.accepted) + len(self.rejected) + self.skipped

    @staticmethod
    def joined(parts: list["Batch"], width: int) -> "Batch":
        """Consecutive batches as one of ``width`` columns. Earlier parts may have fewer."""
        if len(parts) == 1:
            return parts[0]
        values = np.full((sum(len(part.values) for part in parts), width), np.nan)
        start = 0
        for part in parts:
            height, own_width = part.values.shape
            values[start : start + height, :own_width] = part.values
            start += height

        def chained(name: str) -> list[Any]:
            return [*chain.from_iterable(getattr(part, name) or () for part in parts)]

        labels, times = (np.concatenate([getattr(part, name) for part in parts]) for name in ("labels", "times"))
        keys, ids = chained("keys") or None, chained("ids") or None
        pieces, accepted, rejected = map(chained, ("pieces", "accepted", "rejected"))
        skipped = sum(part.skipped for part in parts)
        weights = [part.weights for part in parts if part.weights is not None]
        joined = Batch(values, labels, times, keys, ids, pieces, accepted, rejected, skipped=skipped)
        joined.weights = np.concatenate(weights) if weights else None
        return joined

    def part(self, rows: slice) -> "Batch":
        """A view of some consecutive rows, without the records themselves."""
        keys, ids, label_only = self.keys and self.keys[rows], self.ids and self.ids[rows], self.label_only[rows]
        part = Batch(self.values[rows], self.labels[rows], self.times[rows], keys, ids, label_only=label_only)
        part.weights = None if self.weights is None else self.weights[rows]
        part.offsets = None if self.offsets is None else self.offsets[rows]
        part.unlearned = None if self.unlearned is None else self.unlearned[rows]
        part.plans = None if self.plans is None else self.plans[rows]
        part.entries = None if self.entries is None else self.entries[rows]
        return part

    def picked(self, rows: list[int]) -> "Batch":
        """A copy of some rows, in any order."""
        keys = self.keys and [self.keys[row] for row in rows]
        ids = self.ids and [self.ids[row] for row in rows]
        optional = self.weights, self.offsets, self.entries
        weights, offsets, entries = (None if column is None else column[rows] for column in optional)
        given = {name: cells[rows] for name, cells in self.given.items()}
        values, labels, times = self.values[rows], self.labels[rows], self.times[rows]
        return Batch(values, labels, times, keys, ids, weights=weights, offsets=offsets, entries=entries, given=given)

    def records(self) -> Iterable[Record]:
        return chain.from_iterable(self.pieces)

    def cells(self, name: str) -> list[Any]:
        """One field of each record, as the input spelled it."""
        columns = (
            p.columns.get(name, [None] * len(p)) if isinstance(p, Table) else [record.get(name) for record in p]
            for p in self.pieces
        )
        return [*chain.from_iterable(columns)]
