"""Lets a copy of a partition's models learn what a record's coming would teach them, and then predict it."""

import math

import numpy as np

from driftd.contracts.stages import PEEK
from driftd.pipeline.clock import Readings
from driftd.pipeline.forecasts import Forecasts
from driftd.pipeline.horizon_copies import HorizonCopy
from driftd.pipeline.join import Join, Schedule, Terms
from driftd.pipeline.ledger import Entry
from driftd.pipeline.partition import Partition
from driftd.pipeline.trainer import Results, Trainer
from driftd.records.batch import Batch


class DryRun:
    """Spare trainers into which keys are copied. They are reused, since making one takes longer than filling it."""

    def __init__(self, partition: Partition, *, is_served: bool) -> None:
        """A partition that ``is_served`` never changes, so what the copy has learned may do for the next record too."""
        config, schema = partition.config, partition.schema
        self._partition = partition
        self._main = Trainer(config, config.compiled, schema, 1, None, {})
        self._sources = partition.forecasts.copies if partition.forecasts else {}
        copies = [HorizonCopy(config, own.horizon, schema, None) for own in self._sources.values()]
        self._forecasts = Forecasts(config, self._main, copies) if is_served and partition.forecasts else None
        # Whether a key has expired depends on the record's time, and a record that is forecast from teaches its label.
        self._remembers = is_served and config.expiry == math.inf and not self._forecasts
        self._learned: list[Entry] = []
        self._taught_keys: set[str] = set()

    def run(self, batch: Batch, clock: Readings, entries: list[Entry]) -> Results:
        """Answer records that each teach the same labels, out of ``entries``. With forecasts, give only one."""
        source, main, stamps = self._partition.main, self._main, clock.now
        main.engine.explained = source.engine.explained
        learned, self._learned = self._learned, []
        if not learned or entries[: len(learned)] != learned:
            learned, self._taught_keys = [], set()
            main.engine.copy_shared(source.engine)
        lessons, asked = entries[len(learned) :], set(batch.keys or [""])
        taught = {entry.key for entry in lessons if entry.kept_row}
        copies, first = main.copy_from(source, asked | taught, lessons), batch.picked([0])
        if self._forecasts:
            results = main.run(first, stamps[:1], self._schedule(first, clock, copies))
            for h, copy in self._forecasts.copies.items():
                copy.copy_from(self._sources[h], asked | taught)
            return results._replace(forecasts=self._forecasts.process(first, results, stamps))
        if lessons:
            schedule = self._schedule(first, clock, copies)
            kinds = np.array(schedule.operations.kinds)
            kinds[-1] |= PEEK  # the record itself comes last, and must leave no trace in the answers to the others
            main.run(first, stamps[:1], schedule._replace(operations=schedule.operations._replace(kinds=kinds)))
        results = main.peek(batch, stamps)
        if self._remembers:
            self._learned = entries
            self._taught_keys |= taught
            for key in filter(main.engine.slots.__contains__, asked - self._taught_keys):
                main.engine.remove(key)
        return results

    def _schedule(self, record: Batch, clock: Readings, entries: list[Entry]) -> Schedule:
        partition = self._partition
        join = Join(partition.config, self._main.engine.values, partition.schema.default_label())
        join.restore(entries)
        join.counts.update(partition.counts)
        join.ledger.issued = partition.main.join.ledger.issued
        return join.schedule(record, Terms.of(record, Readings(clock.now[:1], clock.believed[:1])))
