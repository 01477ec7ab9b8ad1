"""Turns records into arrays.

`Reader.row` defines what a record means. `Reader._plain` reads many records at once, column by
column, when they hold nothing new and nothing odd.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from driftd.contracts.formats import Record
from driftd.contracts.plugin import Array
from driftd.errors import BadRecordError, UsageError
from driftd.records.schema import MAX_CLASSES, Schema
from driftd.records.times import looks_like_compact_date, read_time
from driftd.records.values import LARGEST, MAX_TEXT, flatten, show
from driftd.settings import Settings

_CHUNK = 256
_SCALARS = frozenset((float, int, str, bool, type(None)))


class MismatchError(UsageError):
    """The stream's first label or time shows that the options do not fit it."""

    position = 0


class Row(NamedTuple):
    values: list[float]
    label: list[float]
    time: float
    key: str
    id: str | None


@dataclass
class Batch:
    """The accepted records of a batch. A missing value, label or time is NaN."""

    values: Array
    labels: Array
    times: Array
    keys: list[str] | None = None
    ids: list[str | None] | None = None
    records: Sequence[Record] = ()
    """Flattened."""
    accepted: Sequence[int] = ()
    """Their positions among the records given."""
    rejected: list[tuple[int, str]] = field(default_factory=list)
    label_only: Sequence[bool] = ()
    """Which came on the labels topic; empty if none."""

    def part(self, rows: slice) -> "Batch":
        keys, ids = self.keys and self.keys[rows], self.ids and self.ids[rows]
        return Batch(
            self.values[rows],
            self.labels[rows],
            self.times[rows],
            keys,
            ids,
            label_only=self.label_only[rows],
        )


class Reader:
    def __init__(self, settings: Settings, schema: Schema) -> None:
        self._settings, self._schema, self._values = settings, schema, schema.values
        self._nested = False

    def read(self, records: Sequence[Record | BadRecordError], label_only: Sequence[bool] = ()) -> Batch:
        parts: list[Batch] = []
        start = 0
        while start < len(records):
            # A stream's first record teaches its fields, so that the next are already plain.
            end = start + (_CHUNK if self._schema.places else 1)
            chunk, flags = records[start:end], label_only[start:end]
            part = None if any(flags) else self._plain(chunk, start)
            parts.append(part or self._by_row(chunk, flags, start))
            start = end
        self._schema.report()
        batch = self._joined(parts)
        batch.label_only = [label_only[i] for i in batch.accepted] if any(label_only) else ()
        return batch

    def row(self, record: Record, *, label_only: bool = False, admit: bool = True) -> Row:
        """Read one flat record, or raise `BadRecordError` and leave the schema as it was."""
        settings, schema = self._settings, self._schema
        numbers = [math.nan] * len(schema.columns)
        later: list[tuple[str, Any]] = []
        name: str | None = None
        try:
            for name, value in () if label_only else record.items():
                place = schema.places.get(name)
                if place is None or (place >= 0 and schema.columns[place].categories is not None):
                    later.append((name, value))
                elif place >= 0:
                    plain = type(value) is float and -LARGEST <= value <= LARGEST and not self._values.sentinels
                    numbers[place] = value if plain else self._values.number(value)
            label, new_class = [], None
            for name in settings.target:
                label.append(self._label(record.get(name)))
                new_class = record[name] if settings.classify and label[0] < 0 else None
            name = settings.id
            identity = self._identity(record.get(name)) if name else None
            if label_only and (identity is None or math.isnan(sum(label))):
                raise BadRecordError(f"a label needs the fields {show(name)} and {show(settings.target[0])}")
            # A late label need not repeat its record's key and time.
            optional = identity is not None and not math.isnan(sum(label))
            name = settings.key
            key = self._identity(record.get(name)) if name else ""
            if key is None and not optional:
                raise ValueError("the key is missing")
            name = settings.time
            time = self._time(record.get(name), optional) if name else math.nan
            for name, value in later:
                if name not in schema.places and schema.must_be_number(name, value):
                    self._values.number(value)
        except ValueError as error:
            raise BadRecordError(f"field {show(name)}: {error}") from None

        if new_class is not None and admit:
            label[0] = schema.add_class(self._values.text(new_class) or "", new_class)
        for name, value in later:
            self._late_feature(numbers, name, value, admit)
        if admit:
            schema.found.has_label |= not math.isnan(label[0])
            schema.found.has_time |= not math.isnan(time)
        return Row(numbers, label, time, key or "", identity)

    def _late_feature(self, numbers: list[float], name: str, value: object, admit: bool) -> None:
        """Read a category or a new field, either of which may add to the schema."""
        schema = self._schema
        place = schema.places.get(name)
        if place is None:
            if not schema.is_feature(name):
                return schema.skip(name)
            place = schema.admit(name, value) if admit and not self._values.is_blank(value) else -1
            if place < 0:
                return
            numbers.append(math.nan)
        column = schema.columns[place]
        if column.categories is None:
            numbers[place] = self._values.number(value)
        elif (text := self._values.text(value)) is not None:
            numbers[place] = schema.category(column, text) if admit else column.categories.get(text, math.nan)

    def _label(self, value: object) -> float:
        """A number, a class's code, -1 for a new class, or NaN."""
        schema = self._schema
        if not self._settings.classify:
            try:
                return self._values.number(value)
            except ValueError as error:
                if isinstance(value, str) and not schema.found.has_label:
                    raise MismatchError(f"the label {error}; for classes, give --task classification") from None
                raise
        text = self._identity(value)
        if text is not None and text not in schema.class_codes and len(schema.classes) >= MAX_CLASSES:
            raise ValueError(f"{show(value)} would be class number {MAX_CLASSES + 1}, which is past the limit")
        return math.nan if text is None else schema.class_codes.get(text, -1)

    def _identity(self, value: object) -> str | None:
        text = self._values.text(value)
        if text and len(text) > MAX_TEXT:
            raise ValueError(f"{show(value)} is longer than {MAX_TEXT} characters")
        return text

    def _time(self, value: object, optional: bool) -> float:
        pattern, first = self._settings.time_pattern, not self._schema.found.has_time
        if self._values.text(value) is None:
            if optional:
                return math.nan
            raise ValueError("the time is missing")
        if first and not pattern and looks_like_compact_date(value):
            raise MismatchError(f"the time {show(value)} may be a date; give --time-format %Y%m%d or epoch-s")
        try:
            return read_time(value, pattern)
        except ValueError as error:
            if first and not self._values.is_blank(value):
                raise MismatchError(f"the time {error}") from None
            raise

    def flat(self, record: Record) -> Record:
        if _SCALARS.issuperset(map(type, record.values())) and len(record) < 1000:
            return record
        self._nested = True
        return flatten(record)

    def _by_row(self, records: Sequence[Record | BadRecordError], flags: Sequence[bool], start: int) -> Batch:
        rows, flats, accepted, rejected = [], [], [], []
        for i, record in enumerate(records):
            try:
                if isinstance(record, BadRecordError):
                    raise record.with_traceback(None)
                flat = self.flat(record)
                rows.append(self.row(flat, label_only=bool(flags) and flags[i]))
            except BadRecordError as error:
                rejected.append((start + i, str(error)))
            except MismatchError as error:
                error.position = start + i
                raise
            else:
                flats.append(flat)
                accepted.append(start + i)
        values = np.full((len(rows), len(self._schema.columns)), np.nan)
        for i, row in enumerate(rows):
            values[i, : len(row.values)] = row.values
        labels = np.array([row.label for row in rows], np.float64).reshape(len(rows), len(self._settings.target))
        times = np.array([row.time for row in rows], np.float64)
        keys, ids = [row.key for row in rows], [row.id for row in rows]
        return Batch(values, labels, times, keys, ids, flats, accepted, rejected)

    def _plain(self, given: Sequence[Any], start: int) -> Batch | None:
        """None if any record needs `row`. Changes nothing."""
        settings, schema = self._settings, self._schema
        if not (schema.found.has_label or settings.id) or (settings.time and not schema.found.has_time):
            return None
        try:
            records = list(map(self.flat, map(dict, given))) if self._nested else given
            names = list(records[0])
            if any(schema.places.get(name) is None for name in names):
                return None
            if sum(map(len, records)) != len(names) * len(records):
                names = list(set().union(*records))
                if len(names) > 4 * len(records[0]) + 16:
                    return None
                records = [{**dict.fromkeys(names), **record} for record in records]
            return self._columns(records, names, start)
        except (KeyError, TypeError, ValueError, OverflowError, BadRecordError):
            return None

    def _columns(self, records: Sequence[Record], names: list[str], start: int) -> Batch:
        settings, schema, count = self._settings, self._schema, len(records)
        values = np.full((count, len(schema.columns)), np.nan)
        labels = np.full((count, len(settings.target)), np.nan)
        times = np.full(count, np.nan)
        numeric, others = [], {}
        for name in names:
            place = schema.places[name]
            if place >= 0 and schema.columns[place].categories is None:
                numeric.append(name)
            else:
                others[name] = list(map(itemgetter(name), records))
                _require(_SCALARS.issuperset(map(type, others[name])))
        values[:, [schema.places[name] for name in numeric]] = self._numbers(records, numeric)
        for name, cells in others.items():
            if (place := schema.places[name]) >= 0:
                _require(schema.columns[place].repeated)
                values[:, place] = self._codes(cells, schema.columns[place].categories or {})
        if settings.target[0] in others and settings.classify:
            labels[:, 0] = self._codes(others[settings.target[0]], schema.class_codes)
        elif any(name in others for name in settings.target):
            labels[:] = self._numbers(records, settings.target)
            _require(schema.found.has_label or bool(np.isnan(labels).all()))
        if settings.time:
            times[:] = _each(others[settings.time], lambda cell: self._time(cell, optional=False))
        keys = _each(others[settings.key], self._identity) if settings.key else [""] * count
        ids = _each(others[settings.id], self._identity) if settings.id else [None] * count
        _require(None not in keys)
        return Batch(values, labels, times, keys, ids, records, range(start, start + count))

    def _numbers(self, records: Sequence[Record], names: Sequence[str]) -> Array:
        def cells() -> Iterable[Any]:
            picked = map(itemgetter(*names), records) if names else ()
            return chain.from_iterable(picked) if len(names) > 1 else picked

        try:
            numbers = np.fromiter(cells(), np.float64, len(records) * len(names))
        except ValueError:
            numbers = np.fromiter(map(self._values.number, cells()), np.float64)
        if self._values.sentinels:
            numbers[np.isin(numbers, list(self._values.sentinels))] = np.nan
        _require(not (np.abs(numbers) > LARGEST).any())
        return numbers.reshape(len(records), len(names))

    def _codes(self, cells: list[Any], codes: dict[str, int]) -> list[float]:
        return _each(cells, lambda cell: math.nan if (text := self._values.text(cell)) is None else codes[text])

    def _joined(self, parts: list[Batch]) -> Batch:
        width, targets = len(self._schema.columns), len(self._settings.target)
        values = np.full((sum(len(part.values) for part in parts), width), np.nan)
        batch = Batch(values, np.empty((len(values), targets)), np.empty(len(values)))
        start = 0
        for part in parts:
            rows = slice(start, start := start + len(part.values))
            values[rows, : part.values.shape[1]] = part.values
            batch.labels[rows], batch.times[rows] = part.labels, part.times
            batch.rejected += part.rejected
        batch.records = [*chain.from_iterable(part.records for part in parts)]
        batch.accepted = [*chain.from_iterable(part.accepted for part in parts)]
        if self._settings.key:
            batch.keys = [*chain.from_iterable(part.keys or () for part in parts)]
        if self._settings.id:
            batch.ids = [*chain.from_iterable(part.ids or () for part in parts)]
        return batch


def _require(plain: bool) -> None:
    if not plain:
        raise ValueError


def _each(cells: list[Any], read: Callable[[Any], Any]) -> list[Any]:
    """Read each distinct cell once. Cells of mixed types may be equal (1, 1.0, True) yet differ."""
    if len(set(map(type, cells)) - {type(None)}) > 1:
        return list(map(read, cells))
    return list(map({cell: read(cell) for cell in set(cells)}.__getitem__, cells))
