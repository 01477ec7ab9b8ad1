"""Reads many records at once, column by column, when they hold nothing new and nothing odd.

`Reader.row` defines what a record means; this gives the same result or none. It adds nothing to the schema,
and only counts the categories that are past the limit.
"""

import math
import struct
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from driftd.contracts.formats import Records, Table
from driftd.contracts.plugin import Array
from driftd.errors import BadRecordError
from driftd.records.batch import Batch
from driftd.records.envelopes import Envelopes
from driftd.records.joining import lacks_joined, with_joined
from driftd.records.kinds import Column
from driftd.records.schema import Schema
from driftd.records.times import read_time
from driftd.records.values import LARGEST, MAX_TEXT, SCALARS
from driftd.settings import Settings


class ColumnReader:
    """Reads a batch column by column, or gives up so that `Reader` reads it row by row."""

    def __init__(self, settings: Settings, schema: Schema, envelopes: Envelopes) -> None:
        self._envelopes, self._zone = envelopes, settings.zone
        self._settings, self._schema, self._values = settings, schema, schema.values

    def read(self, records: Records, start: int) -> Batch | None:
        """``start`` is the position of the first record."""
        try:
            return self._batch(self._table(records), start)
        except (KeyError, TypeError, ValueError, OverflowError, BadRecordError):
            return None

    def _table(self, records: Any) -> Table:
        settings, first = self._settings, dict(records[0])
        if lacks_joined(first, settings):
            records = [with_joined(self._envelopes.flat(dict(record)), settings) for record in records]
        elif not self._envelopes.is_flat(first):
            records = [self._envelopes.flattened(dict(record)) for record in records]
        elif isinstance(records, Table):
            return records
        names = list(records[0])
        _require(len(names) <= len(self._schema.places))
        if sum(map(len, records)) == len(names) * len(records):
            return Table({name: list(map(itemgetter(name), records)) for name in names})
        every = set().union(*records)
        _require(len(every) < 4 * len(names) + 16)
        return Table({name: [record.get(name) for record in records] for name in every})

    def _batch(self, table: Table, start: int) -> Batch:
        settings, schema, count = self._settings, self._schema, len(table)
        _require(count > 0 and (schema.saved.has_time or not settings.time))
        batch = Batch(
            values=np.full((count, len(schema.columns)), np.nan),
            labels=np.full((count, len(settings.target)), np.nan),
            times=np.full(count, np.nan),
            pieces=[table],
            accepted=range(start, start + count),
        )
        past_limit: list[tuple[Column, int]] = []
        for name, cells in table.columns.items():
            place = schema.places[name]
            if name in settings.target:
                read = _each(cells, self._class) if settings.classify else self._numbers(cells)
                batch.labels[:, settings.target.index(name)] = read
            elif place < 0:
                _require(name in (settings.key, settings.id, settings.time) or self._are_flat(name, cells))
            elif schema.columns[place].votes is not None:
                _require(all(self._values.text(cell) is None for cell in cells))
            elif schema.columns[place].categories is None:
                batch.values[:, place] = self._numbers(cells)
            else:
                batch.values[:, place] = self._categories(cells, schema.columns[place], past_limit)
        _require(not any(np.count_nonzero(np.abs(numbers) > LARGEST) for numbers in (batch.values, batch.labels)))
        _require(schema.saved.has_label or bool(np.isnan(batch.labels).all()))
        if settings.time:
            batch.times[:] = _each(table.columns[settings.time], self._time)
        if settings.weight:
            batch.weights = self._numbers(table.columns[settings.weight])
            _require(not np.count_nonzero((batch.weights < 0) | (batch.weights > LARGEST)))
        if settings.baseline in table.columns:
            scores = self._numbers(table.columns[str(settings.baseline)])
            _require(not settings.classify or not np.count_nonzero((scores < 0) | (scores > 1)))
        if settings.key:
            batch.keys = self._identities(table.columns[settings.key], are_keys=True)
        if settings.id:
            batch.ids = list(self._identities(table.columns[settings.id]))
        for column, values in past_limit:
            if values:
                schema.categories.count_past_limit(column, values)
        return batch

    def _numbers(self, cells: Sequence[Any]) -> Array:
        try:
            quick = cells if isinstance(cells, array) else np.frombuffer(struct.pack(f"{len(cells)}d", *cells))
            numbers = np.asarray(quick, np.float64)
        except struct.error:
            try:
                numbers = np.fromiter(map(float, cells) if type(cells[0]) is str else cells, np.float64, len(cells))
            except (TypeError, ValueError):
                numbers = np.fromiter(map(self._values.number, cells), np.float64)
        if self._values.sentinels:
            numbers = np.where(np.isin(numbers, list(self._values.sentinels)), np.nan, numbers)
        return numbers

    def _are_flat(self, name: str, cells: Sequence[Any]) -> bool:
        kinds = set(map(type, cells))
        if str in kinds and self._envelopes.may_open(name):
            texts = cells if len(kinds) == 1 else [cell for cell in cells if type(cell) is str]
            _require("\0{" not in "\0" + "\0".join(texts))
        return SCALARS.issuperset(kinds)

    def _class(self, cell: object) -> float:
        if (text := self._values.text(cell)) is None:
            return math.nan
        code = self._schema.find_class(text)
        if code is None:
            raise ValueError
        return code

    def _categories(self, cells: Sequence[Any], column: Column, past_limit: list[tuple[Column, int]]) -> Array:
        schema, categories = self._schema, self._schema.categories
        unnamed: list[int] = []
        if categories.is_full(column) and self._are_plain_texts(distinct := list(set(cells))):
            values = np.fromiter(map(categories.peek_many(column, distinct).__getitem__, cells), np.float64)
            past_limit.append((column, len(cells) - sum(map((column.categories or {}).__contains__, cells))))
            return values

        def read(cell: object) -> float:
            if (text := self._values.text(cell)) is None:
                return math.nan
            text = schema.spelling(column.name, text)
            _require(categories.is_settled(column, text))
            _require(text[0] != "{" or not self._envelopes.may_open(column.name))
            value = categories.peek(column, text)
            if categories.is_past_limit(column, text):
                unnamed.append(value)
            return value

        values = np.array(_each(cells, read), np.float64)
        if unnamed:
            past_limit.append((column, int(np.isin(values, unnamed).sum())))
        return values

    def _are_plain_texts(self, cells: list[Any]) -> bool:
        """Whether each cell stands for itself: it needs no trimming or composing, and is neither missing nor JSON."""
        if set(map(type, cells)) != {str} or list(map(str.strip, cells)) != cells:
            return False
        joined = "".join(cells)
        return joined.isascii() and "{" not in joined and self._values.sentinel_texts.isdisjoint(cells)

    def _time(self, cell: object) -> float:
        if len(self._values.sentinel_texts) > 1:  # other missing times cannot be read anyway
            _require(self._values.text(cell) is not None)
        return read_time(cell, self._schema.time_pattern(cell), self._zone)

    def _identities(self, cells: Sequence[Any], are_keys: bool = False) -> list[str]:
        distinct = list(set(cells))  # keys repeat
        try:
            texts = list(map(str.strip, distinct))
            found = list(cells) if texts == distinct else list(map(str.strip, cells))
        except TypeError:
            found = list(map(str, cells)) if set(map(type, cells)) == {int} else _each(cells, self._values.text)
            texts = found
        _require(self._values.sentinel_texts.isdisjoint(texts) and max(map(len, texts)) <= MAX_TEXT)
        if are_keys and not "".join(texts).isascii():
            return _each(found, partial(self._schema.spelling, None))
        return found


def _require(plain: bool) -> None:
    """Give up on reading by column unless a condition holds. `ColumnReader.read` then returns None."""
    if not plain:
        raise ValueError


def _each(cells: Sequence[Any], read: Callable[[Any], Any]) -> list[Any]:
    """Read each distinct cell once. Cells of mixed types may be equal (1, 1.0, True) yet differ."""
    kinds = set(map(type, cells))
    _require(SCALARS.issuperset(kinds))
    if len(kinds - {type(None)}) > 1:
        return list(map(read, cells))
    return list(map({cell: read(cell) for cell in set(cells)}.__getitem__, cells))
