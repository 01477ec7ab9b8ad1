"""Turns records into arrays."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from driftd.contracts.formats import Record, Records
from driftd.errors import BadRecordError, DriftdError, UsageError
from driftd.records.batch import Batch
from driftd.records.columns import ColumnReader
from driftd.records.envelopes import DeletedError, Envelopes
from driftd.records.joining import with_joined
from driftd.records.plain import PlainNumbers
from driftd.records.schema import MAX_CLASSES, Schema
from driftd.records.sentinels import SentinelWatch
from driftd.records.times import PatternError, looks_like_days, offer, possible_date_format, read_time
from driftd.records.values import LARGEST, MAX_TEXT, Tags, as_text, show
from driftd.settings import Settings

_CHUNK = 256
_MOST_CELLS = 1 << 20
"""A batch ends early rather than hold more values than this."""
_MOST_MISFITS = 24
"""The run stops if so many labels, or times, cannot be read before one can."""


class MismatchError(UsageError):
    """The stream's first labels or times show that the options do not fit it."""

    position = 0
    """That of the record which showed it, among the records given."""


class Row(NamedTuple):
    """One record as numbers."""

    values: list[float]
    label: list[float]
    time: float
    key: str
    id: str | None
    weight: float


class Reader:
    """Reads a partition's records, and adds what is new in them to its schema."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self._settings, self._schema, self._values = settings, schema, schema.values
        self.envelopes = Envelopes(settings, schema.saved.closed or (), schema.has_entries)
        self._columns, self._sentinels = ColumnReader(settings, schema, self.envelopes), SentinelWatch()
        self._numbers = PlainNumbers(settings, schema)
        self._joins, self._zone = bool(settings.joined), settings.zone
        self._records = self._unmatched = 0
        """How many records have been read, and how many times did not match ``--time-format``."""
        self._last_unmatched = ""

    def read(self, records: Records, label_only: Sequence[bool] = (), first: int = 0, most: int = _MOST_CELLS) -> Batch:
        """Read from position ``first`` on: to the end, or else as far as `Batch.count` says."""
        end = min(len(records), first + most, first + max(_MOST_CELLS // (len(self._schema.columns) + 1), 1))
        whole = records if end - first == len(records) else records[first:end]
        quick = None if any(label_only) else self._columns.read(whole, first)
        parts = [quick] if quick else self._by_chunk(records, label_only, first, end)
        self._schema.report()
        batch = Batch.joined(parts, len(self._schema.columns))
        batch.label_only = [label_only[i] for i in batch.accepted] if any(label_only) else ()
        batch.first = first
        self._records += batch.count
        self._hint_at_sentinels(batch)
        return batch

    def _by_chunk(self, records: Records, label_only: Sequence[bool], first: int, end: int) -> list[Batch]:
        """Read each chunk by column if that works, and else by row, so that an odd record slows only its own."""
        parts = []
        for start in range(first, end or 1, _CHUNK):
            rows = slice(start, min(start + _CHUNK, end))
            chunk, flags = records[rows], label_only[rows]
            if start > first and (rows.stop - first) * len(self._schema.columns) > _MOST_CELLS:
                break
            part = None if any(flags) or end - first <= _CHUNK else self._columns.read(chunk, start)
            parts.append(part or self._by_row(chunk, flags, start, first))
            if parts[-1].count < len(chunk):
                break
        return parts

    def familiar(self, records: Records) -> Batch | None:
        """The records as `read` gives them, if they hold nothing new and nothing odd. The schema does not grow."""
        return self._columns.read(records, 0)

    def check_pattern(self, file: str) -> None:
        """At the end of a file, stop if ``--time-format`` has rejected most of it: the rest is misread too."""
        if 2 * self._unmatched > self._records and self._settings.max_rejected != 1:
            counts = f"{self._unmatched} of the {self._records} times in {file}"
            raise DriftdError(f"{counts} could not be read: {self._last_unmatched}")

    def _hint_at_sentinels(self, batch: Batch) -> None:
        settings, schema, targets = self._settings, self._schema, len(self._settings.target)
        for column, sentinel in self._sentinels.observe(batch.labels, batch.values):
            if column < targets:
                name, has_codes = settings.target[column], settings.classify
            else:
                name, has_codes = schema.field(column - targets)
            if not has_codes:
                hint = f"far from its other values; if that means missing, give --missing {as_text(sentinel)}"
                schema.notices.say(f"field {show(name)} is often {as_text(sentinel)}, {hint}")

    def row(self, record: Record, *, label_only: bool = False, admit: bool = True) -> Row:
        """Read one flat record, or raise `BadRecordError` and add nothing to the schema."""
        settings, schema, columns = self._settings, self._schema, self._schema.columns
        numbers = [math.nan] * len(columns)
        deferred: list[tuple[str, Any]] = []
        name: str | None = None
        try:
            for name, value in () if label_only else record.items():
                place = schema.places.get(name)
                if place == -1 or type(value) is Tags or (place is None and schema.is_sparse(name)):
                    continue
                if place is None or (column := columns[place]).votes:
                    deferred.append((name, value))
                elif column.categories is not None:
                    if (code := schema.categories.known_code(column, value)) < 0:
                        deferred.append((name, value))
                    numbers[place] = math.nan if code < 0 else code
                else:
                    plain = type(value) is float and -LARGEST <= value <= LARGEST and not self._values.sentinels
                    numbers[place] = value if plain else self._values.number(value)
            label, new_class = [], None
            for name in settings.target:
                label.append(self._label(record.get(name), admit))
                new_class = record[name] if settings.classify and label[0] < 0 else None
            name = settings.id
            identity = self._identity(record.get(name)) if name else None
            if label_only and (identity is None or math.isnan(sum(label))):
                lacking = (
                    f"{show(name)} (see --id)" if identity is None else f"{show(settings.target[0])} (see --target)"
                )
                raise BadRecordError(f"this label has no {lacking}")
            # A late label need not repeat its record's key and time.
            optional = identity is not None and not math.isnan(sum(label))
            name = settings.key
            key = self._identity(record.get(name)) if name else ""
            if key is None and not optional:
                raise ValueError("the key is missing")
            name = settings.time
            time = self._time(record.get(name), optional, admit) if name else math.nan
            name = settings.weight
            weight = self._values.number(record.get(name)) if name else math.nan
            if weight < 0:
                raise ValueError(f"a weight cannot be negative, as {weight:g} is")
            if (name := settings.baseline) and not label_only:
                self._check_baseline(self._values.number(record.get(name)))
            for name, value in deferred:
                schema.check(name, value, admit)
        except ValueError as error:
            raise BadRecordError(f"field {show(name)}: {error}") from None

        if new_class is not None and admit:
            label[0] = schema.add_class(self._values.text(new_class) or "", new_class)
        for holder in schema.turning_sparse(record) if admit and deferred else ():
            schema.make_sparse(holder)
        for name, value in deferred:
            if name in schema.places or not schema.is_sparse(name):
                self._deferred_feature(numbers, name, value, admit)
        if admit:
            schema.saved.has_label |= not all(map(math.isnan, label))
            schema.saved.has_time |= not math.isnan(time)
        return Row(numbers, label, time, schema.spelling(None, key) if key else "", identity, weight)

    def plain_row(self, record: Record, label: object) -> tuple[Sequence[float], float, float, str] | None:
        """The values, label, time and key that `row` would give, if it would add nothing to the schema."""
        values, settings, saved = self._numbers.read(record), self._settings, self._schema.saved
        if values is None or not saved.has_label:
            return None
        time, key = math.nan, ""
        try:
            number = math.nan if label is None else self._label(label, admit=False)
            if settings.key:
                key = self._schema.spelling(None, self._identity(record[settings.key]) or "")
            if settings.time and saved.has_time:
                time = self._time(record[settings.time], optional=False, admit=False)
        except ValueError:
            return None
        if (settings.key and not key) or (settings.time and not saved.has_time) or (settings.classify and number < 0):
            return None
        return values, number, time, key

    def _check_baseline(self, value: float) -> None:
        if self._settings.classify and (value < 0 or value > 1):
            raise ValueError(f"a baseline for classes is a probability, which {value:g} is not")

    def _deferred_feature(self, numbers: list[float], name: str, value: object, admit: bool) -> None:
        """Read a category, or a field that is new or whose kind is open. Any of them may add to the schema."""
        schema = self._schema
        place = schema.places.get(name)
        if place is None:
            if not schema.is_feature(name):
                return schema.skip(name)
            place = schema.admit(name, value) if admit and not self._values.is_blank(value) else -1
            if place < 0:
                return
        if admit:
            place = schema.vote(place, value)
        numbers += [math.nan] * (len(schema.columns) - len(numbers))
        column = schema.columns[place]
        if column.categories is None:
            numbers[place] = self._values.number(value)
        elif (text := self._values.text(value)) is not None:
            text = schema.spelling(name, text)
            numbers[place] = schema.categories.encode(column, text) if admit else schema.categories.peek(column, text)

    def _label(self, value: object, admit: bool) -> float:
        """A number, a class's code, -1 for a new class, or NaN."""
        schema = self._schema
        if not self._settings.classify:
            try:
                return self._values.number(value)
            except ValueError as error:
                if not isinstance(value, str) or schema.saved.has_label:
                    raise
                raise self._misfit("label", f"{error}; for classes, give --task classification", admit) from None
        if (text := self._identity(value)) is None:
            return math.nan
        if (code := schema.find_class(text)) is not None:
            return code
        if len(schema.classes) >= MAX_CLASSES:
            raise ValueError(f"{show(value)} would be class number {MAX_CLASSES + 1}, which is past the limit")
        return -1

    def _misfit(self, role: str, problem: str, admit: bool) -> Exception:
        """The error for a label or time that cannot be read, where none has been yet."""
        misfits = self._schema.saved.misfits
        misfits[role] = misfits.get(role, 0) + admit
        return MismatchError(f"the {role} {problem}") if misfits[role] >= _MOST_MISFITS else ValueError(problem)

    def _identity(self, value: object) -> str | None:
        text = self._values.text(value)
        if text and len(text) > MAX_TEXT:
            raise ValueError(f"{show(value)} is longer than {MAX_TEXT} characters")
        return text

    def _time(self, value: object, optional: bool, admit: bool) -> float:
        first = not self._schema.saved.has_time
        if self._values.text(value) is None:
            if optional:
                return math.nan
            raise ValueError("the time is missing")
        pattern = self._schema.time_pattern(value)
        if first and not pattern and (other := possible_date_format(value)):
            raise MismatchError(f"the time {show(value)} may be a date; give --time-format {other} or epoch-s")
        if first and not pattern and looks_like_days(value):
            hint = "is taken as seconds; if it counts days since 1970, give --time-format epoch-days"
            self._schema.notices.say(f"the time {show(value)} {hint}", identity="epoch-days")
        try:
            return read_time(value, pattern, self._zone)
        except ValueError as error:
            if isinstance(error, PatternError):
                self._unmatched += 1
                if error.has_offer or not self._last_unmatched:
                    self._last_unmatched = str(error)
            if not first or self._values.is_blank(value):
                raise
            if not pattern and offer(value):
                raise MismatchError(f"the time {error}") from None
            raise self._misfit("time", str(error), admit) from None

    def flat(self, record: Record) -> Record:
        """A record as `row` takes it."""
        flat = self.envelopes.flat(record)
        return with_joined(flat, self._settings) if self._joins else flat

    def key_of(self, flat: Record) -> str | None:
        key = self._identity(flat.get(self._settings.key)) if self._settings.key else ""
        return key and self._schema.spelling(None, key)

    def time_of(self, record: Record | BadRecordError) -> float:
        """NaN if a record has no time that can be read. The first that can decides whether times count years."""
        try:
            cell = None if isinstance(record, BadRecordError) else self.flat(record).get(self._settings.time or "")
            if self._values.text(cell) is None:
                return math.nan
            return read_time(cell, self._schema.time_pattern(cell), self._zone)
        except (BadRecordError, ValueError):
            return math.nan

    def _by_row(self, records: Records, flags: Sequence[bool], start: int, first: int) -> Batch:
        """Read one record at a time. It stops before one that the batch from ``first`` cannot take."""
        rows, flats, accepted, rejected, skipped = [], [], [], [], 0
        for i, record in enumerate(records):
            try:
                if isinstance(record, BadRecordError):
                    raise record.with_traceback(None)
                flat = self.flat(record)
                if (start + i - first) * max(len(flat), len(self._schema.columns)) > _MOST_CELLS:
                    break
                if start + i > first and self._schema.turning_sparse(flat):  # the earlier records have no entries
                    break
                rows.append(self.row(flat, label_only=bool(flags) and flags[i]))
            except DeletedError:
                skipped += 1
            except BadRecordError as error:
                rejected.append((start + i, str(error)))
            except MismatchError as error:
                error.position = start + i
                raise
            else:
                flats.append(flat)
                accepted.append(start + i)
        batch = self.batch_of(rows, flats)
        batch.accepted, batch.rejected, batch.skipped = accepted, rejected, skipped
        return batch

    def batch_of(self, rows: Sequence[Row], flats: Sequence[Record]) -> Batch:
        """Put rows together, with the flat records that they were read from."""
        values = np.full((len(rows), len(self._schema.columns)), np.nan)
        for i, row in enumerate(rows):
            values[i, : len(row.values)] = row.values
        labels = np.array([row.label for row in rows], np.float64).reshape(len(rows), len(self._settings.target))
        times = np.array([row.time for row in rows], np.float64)
        keys = [row.key for row in rows] if self._settings.key else None
        ids = [row.id for row in rows] if self._settings.id else None
        weights = np.array([row.weight for row in rows], np.float64) if self._settings.weight else None
        return Batch(values, labels, times, keys, ids, [flats], weights=weights)
