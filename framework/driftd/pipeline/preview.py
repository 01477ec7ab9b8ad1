"""What a partition would write for a record if that came next. A preview changes nothing."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from driftd.contracts.formats import Record
from driftd.errors import BadRecordError
from driftd.pipeline.clock import Readings
from driftd.pipeline.dry_run import DryRun
from driftd.pipeline.ledger import Entry
from driftd.pipeline.partition import Partition
from driftd.pipeline.trainer import Results
from driftd.records import calendars, sparse
from driftd.records.batch import Batch
from driftd.records.reader import MismatchError, Row
from driftd.records.values import show

_FEW = 8
"""Up to this many records, it is quicker to read them one by one."""


class UnanswerableError(BadRecordError):
    """A record that a worker would not predict, with its position among those asked about."""

    def __init__(self, position: int, reason: object) -> None:
        super().__init__(str(reason))
        self.position = position


class Previewer:
    """Answers each record as if it alone came next.

    Most records need only a look at the models. One whose coming would first teach them something goes to a
    `DryRun`: it makes labels fall due, or it brings the label that its own forecasts start from.
    """

    def __init__(self, partition: Partition, *, is_served: bool) -> None:
        """Only a record that ``is_served`` gets forecasts, and is refused if all its features are unknown."""
        self._is_served = is_served
        self.partition = partition
        self._forecasts = partition.forecasts if is_served else None

    def read(self, records: Sequence[Record]) -> Batch:
        """Read records without adding to the schema. Raises `UnanswerableError`."""
        settings = self.partition.config.settings
        batch = (len(records) > _FEW and self.partition.reader.familiar(records)) or self._read_each(records)
        if batch.ids:
            is_label = self.partition.main.label_join.is_no_record(batch) & ~np.isnan(batch.labels).any(axis=1)
            for row in np.flatnonzero(is_label).tolist():
                if batch.ids[row] is not None:
                    raise UnanswerableError(row, "it is a late label, without the features, key or time of a record")
        is_strict = self._is_served and not self.partition.schema.most_entries
        for row in np.flatnonzero(np.isnan(batch.values).all(axis=1)).tolist() if is_strict else ():
            self._check_spelling(row, self.partition.reader.flat(records[row]))
        if self.partition.schema.most_entries:
            batch.entries = sparse.hashed(batch, self.partition.schema)
        if settings.time:
            batch.offsets = calendars.offsets(batch.times, batch.cells(settings.time), settings.zone)
        if self._forecasts:
            self._forecasts.prepare(batch)
            batch.plans = None  # a question is no plan, and gets its forecasts
        elif not settings.anomalies:
            batch.labels[:] = np.nan
        return batch

    def _check_spelling(self, row: int, record: Record) -> None:
        """Refuse a record that has features, but none that the model knows."""
        schema = self.partition.schema
        known = [name for name, place in schema.places.items() if place >= 0]
        given = [name for name, value in record.items() if schema.is_feature(name) and value is not None]
        if known and given and set(known).isdisjoint(record):
            have, want = (", ".join(map(show, names[:10])) for names in (given, known))
            raise UnanswerableError(row, f"the model knows none of its fields ({have}); it has learned from {want}")

    def _read_each(self, records: Sequence[Record]) -> Batch:
        reader = self.partition.reader
        flats: list[Record] = []
        rows: list[Row] = []
        try:
            for record in records:
                flats.append(reader.flat(record))
                rows.append(reader.row(flats[-1], admit=False))
        except (BadRecordError, MismatchError) as error:
            raise UnanswerableError(len(rows), error) from None
        return reader.batch_of(rows, flats)

    def predict(self, batch: Batch) -> Results:
        """Predict each record, and forecast from it. The batch must come from `read`."""
        partition, count = self.partition, len(batch.values)
        if partition.config.settings.time:
            clock = partition.clock.peek(batch.times)
        else:
            clock = Readings(*np.full((2, count), float(partition.counts["accepted"])))
        stamps = clock.now
        results = partition.main.peek(batch, stamps)
        forecasts = self._forecasts.peek(batch, results, stamps) if self._forecasts else None
        for rows, entries in self._dry_runs(batch, clock):
            later = self._dry_run.run(batch.picked(rows), Readings(stamps[rows], clock.believed[rows]), entries)
            for name, cells in results.values.items():
                cells[rows] = later.values[name]
            if forecasts and later.forecasts:
                forecasts.answers[rows] = later.forecasts.answers
        return results._replace(forecasts=forecasts)

    @cached_property
    def _dry_run(self) -> DryRun:
        return DryRun(self.partition, is_served=self._is_served)

    def _dry_runs(self, batch: Batch, clock: Readings) -> list[tuple[list[int], list[Entry]]]:
        """The rows of each dry run, with the entries of the ledger that it needs."""
        config, join, count = self.partition.config, self.partition.main.label_join, len(batch.values)
        if not (config.has_due_labels or self._forecasts):
            return []
        has_label = np.asarray(~np.isnan(batch.labels).any(axis=1)) | (config.settings.label_default is not None)
        columns = (batch.keys or [""] * count, batch.ids or [None] * count, clock.believed.tolist(), clock.now.tolist())
        offsets = [0] * count if batch.offsets is None else batch.offsets.astype(int).tolist()
        found: dict[object, tuple[list[int], list[Entry]]] = {}
        for row, (key, id_, time, stamp, offset) in enumerate(zip(*columns, offsets, strict=True)):
            entries = join.due(key, id_, time, offset, stamp)
            if self._forecasts:
                entries += join.remembered(id_, key)
                if entries or has_label[row]:
                    found[row] = [row], entries
            elif entries:  # rows that teach the same labels share a dry run
                lessons = (*(entry.number for entry in entries), stamp if id_ or config.expiry < math.inf else None)
                found.setdefault(lessons, ([], entries))[0].append(row)
        return list(found.values())
