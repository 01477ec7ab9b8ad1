"""Sums of a metric's terms over all labels, a sliding window and a fading factor."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from driftd.contracts.evaluation import Bins, Metric, Scored
from driftd.contracts.plugin import Array
from driftd.errors import DriftdError, first_line
from driftd.jit import routine
from driftd.records.schema import class_identity
from driftd.records.values import as_text

SPANS = ("all", "window", "fading")
"""The labels that a sum can cover. Prometheus has them under the label ``horizon``."""
_TOTAL, _FADED, _RING = 0, 1, 2
"""The rows of a term's table. The ring takes all the rows from `_RING` on."""
_FADED_AT = 2
"""The last row of a table of bins, which has no ring."""
_BULK = 512
"""Labels wait until there are this many, or until a tally is read."""
_BINS = " bins"
"""A term of `Bins` has a ring of places and amounts under its name. Under this ending it has each place's total,
its faded total, and the count at which that last faded."""
_WEIGHT = "weight"

Sums = dict[str, Array]


@routine
def _accumulate(terms: Array, table: Array, position: int, fading: float) -> None:
    """Add terms to a table one row at a time, so that the size of a batch cannot change the last bit."""
    window = len(table) - _RING
    for k in range(table.shape[1]):
        total, faded, slot = table[_TOTAL, k], table[_FADED, k], position
        for i in range(len(terms)):
            term = terms[i, k] if k < terms.shape[1] and not math.isnan(terms[i, k]) else 0.0
            total, faded, table[_RING + slot, k] = total + term, fading * faded + term, term
            slot = slot + 1 if slot + 1 < window else 0
        table[_TOTAL, k], table[_FADED, k] = total, faded


@routine
def _accumulate_bins(terms: Array, table: Array, count: int, fading: float) -> None:
    for i in range(len(terms)):
        if terms[i, 1]:
            place, now = int(terms[i, 0]), count + i + 1
            table[_TOTAL, place] += terms[i, 1]
            table[_FADED, place] = table[_FADED, place] * fading ** (now - table[_FADED_AT, place]) + terms[i, 1]
            table[_FADED_AT, place] = now


class Tally:
    """The sums of one metric.

    The window keeps its terms and adds them up afresh, so a huge term leaves no trace once it has left.
    """

    def __init__(self, metric: Metric, window: int, fading: float) -> None:
        self.metric, self._window, self._fading = metric, window, fading
        self.tables: dict[str, Array] = {}
        """For each term: its total, its faded total, then the window as a ring."""

    @property
    def count(self) -> int:
        return int(self.tables["count"][_TOTAL]) if self.tables else 0

    def add(self, scored: Scored) -> None:
        count, rows, position = self.count, len(scored.label), self.count % self._window
        with np.errstate(all="ignore"):
            terms = {**self.metric.terms(scored), "count": np.ones(rows)}
        weights = scored.weight[:, 0] if self.metric.weighted and scored.weight is not None else None
        if weights is not None:
            terms[_WEIGHT] = np.ones(rows)
            if self.tables and _WEIGHT not in self.tables:  # the earlier labels weighed 1
                self.tables[_WEIGHT] = self.tables["count"].copy()
        elif _WEIGHT in self.tables and self.metric.weighted:
            terms[_WEIGHT] = np.ones(rows)
        for name, term in terms.items():
            if isinstance(term, Bins):
                values = self._add_bins(name, term, weights, count)
            else:
                values = np.ascontiguousarray(term, np.float64)
                if weights is not None and name != "count" and len(values) == rows:
                    values = np.ascontiguousarray((values.T * weights).T)
            if len(values) != rows or values.ndim > 2:
                raise ValueError(f"the term {name!r} has shape {values.shape} for {rows} labels")
            table = self.tables.get(name)
            if table is None or table.shape[1:] < values.shape[1:]:
                grown = self.tables[name] = np.zeros((_RING + self._window, *values.shape[1:]))
                if table is not None:
                    grown[:, : table.shape[1]] = table
                table = grown
            _accumulate(values.reshape(rows, -1), table.reshape(len(table), -1), position, self._fading)

    def _add_bins(self, name: str, term: Bins, weights: Array | None, count: int) -> Array:
        """Add a term to its table of bins. Returns each row's place and amount, for the ring."""
        places = np.asarray(term.places, np.float64)
        if np.any((places < 0) | (places >= term.size)):
            raise ValueError(f"the term {name!r} has a place outside its {term.size} bins")
        values = np.column_stack([np.nan_to_num(places), ~np.isnan(places) * (1.0 if weights is None else weights)])
        table = self.tables.setdefault(name + _BINS, np.zeros((3, term.size)))
        if table.shape[1] != term.size:
            raise ValueError(f"the term {name!r} had {table.shape[1]} bins, and now has {term.size}")
        _accumulate_bins(values, table, count, self._fading)
        return values

    def restore(self, tables: Mapping[str, Array]) -> None:
        """Take over saved tables, keeping the latest terms if the window's length has changed."""
        self.tables = dict(tables)
        count = self.count
        for name, table in tables.items():
            if name.endswith(_BINS):
                self.tables[name] = table.copy()
                continue
            saved = len(table) - _RING
            latest = np.arange(max(count - min(saved, self._window), 0), count)
            self.tables[name] = np.zeros((_RING + self._window, *table.shape[1:]))
            self.tables[name][:_RING] = table[:_RING]
            self.tables[name][_RING + latest % self._window] = table[_RING + latest % saved]

    def sums(self, horizon: str) -> Sums:
        tables = {name: table for name, table in self.tables.items() if not name.endswith(_BINS)}
        if horizon == "window":
            sums = {name: table[_RING:].sum(axis=0) for name, table in tables.items()}
        else:
            sums = {name: table[_TOTAL if horizon == "all" else _FADED] for name, table in tables.items()}
        return sums | self.bins(horizon)

    def latest(self, term: str, count: int) -> Array:
        """The last few that the window has."""
        return np.asarray(self.tables[term][_RING + np.arange(self.count - count, self.count) % self._window])

    def numbers(self, horizon: str) -> dict[str, float]:
        """The sums that are single numbers. As in `Metric.figures`, ``count`` is the sum of any weights."""
        numbers = {name: float(value) for name, value in self.sums(horizon).items() if value.ndim == 0}
        if self.metric.weighted and _WEIGHT in numbers:
            numbers["count"] = numbers.pop(_WEIGHT)
        return numbers

    def bins(self, horizon: str) -> Sums:
        """The sums of the terms that are `Bins`."""
        found = {}
        for name in (name for name in self.tables if name + _BINS in self.tables):
            (places, amounts), (total, faded, then) = self.tables[name][_RING:].T, self.tables[name + _BINS]
            if horizon == "window":
                found[name] = np.bincount(places.astype(np.intp), amounts, len(total)).astype(np.float64)
            else:
                found[name] = total if horizon == "all" else faded * self._fading ** (self.count - then)
        return found


class Tallies(Mapping[str, Tally]):
    """A trainer's tallies, by metric. Summing one label costs as much as hundreds, so labels are summed in bulk."""

    def __init__(
        self,
        metrics: Mapping[str, Metric],
        window: int,
        fading: float,
        blame: Callable[[type], str],
        classes: Sequence[object] = (),
    ) -> None:
        self.classes = classes
        """The partition's own list, which grows."""
        self._tallies = {name: Tally(metric, window, fading) for name, metric in metrics.items()}
        self._blame = blame
        self._waiting: list[Scored] = []
        self._memos: list[Mapping[str, float] | None] = []

    def add(self, scored: Scored, memos: Iterable[Mapping[str, float] | None]) -> None:
        """``memos`` has an entry for each label: what each metric remembered of its record."""
        self._waiting.append(scored)
        self._memos += memos
        if len(self._memos) >= _BULK:
            self._settle()

    def _settle(self) -> None:
        """Add the labels that wait to every tally."""
        *earlier, scored = self._waiting
        memos = self._memos
        self._waiting, self._memos = [], []
        if earlier:
            columns = zip(*earlier, scored, strict=True)
            scored = Scored._make(np.concatenate(c) if isinstance(c[-1], np.ndarray) else c[-1] for c in columns)
        for name, tally in self._tallies.items():
            own = scored
            if tally.metric.reads():
                own = scored._replace(memo=np.array([(memo or {}).get(name, np.nan) for memo in memos])[:, None])
            try:
                tally.add(own)
            except Exception as error:
                raise DriftdError(f"{self._blame(type(tally.metric))} raised {first_line(error)}") from error

    def __getitem__(self, name: str) -> Tally:
        if self._waiting:
            self._settle()
        return self._tallies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tallies)

    def __len__(self) -> int:
        return len(self._tallies)


def figures(tallies: Iterable[Tallies], horizon: str) -> dict[str, float | None]:
    """Every metric's figures over several partitions. An undefined figure is None."""
    merged: dict[str, tuple[Metric, Sums]] = {}
    places: dict[str, int] = {}
    for partition in tallies:
        order = [places.setdefault(class_identity(as_text(label)), len(places)) for label in partition.classes]
        for name, tally in partition.items():
            sums = merged.setdefault(name, (tally.metric, {}))[1]
            for term, value in tally.sums(horizon).items():
                if term in tally.metric.by_class:
                    value = np.asarray(np.bincount(order[: len(value)], value), np.float64)
                sums[term] = _added(sums[term], value) if term in sums else value
    found: dict[str, float | None] = {}
    for metric, sums in merged.values():
        if metric.weighted and _WEIGHT in sums:
            sums["count"] = sums[_WEIGHT]
        with np.errstate(all="ignore"):
            named = metric.figures(_Zeros(sums))
        found |= {name: float(value) if np.isfinite(value) else None for name, value in named.items()}
    return found


class _Zeros(Sums):
    """Sums in which a term that never came is 0."""

    def __missing__(self, term: str) -> Array:
        return np.zeros(())


def _added(first: Array, second: Array) -> Array:
    if first.shape != second.shape:
        first, second = (np.pad(v, (0, max(len(first), len(second)) - len(v))) for v in (first, second))
    return first + second
