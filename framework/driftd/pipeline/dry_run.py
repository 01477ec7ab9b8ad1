"""Lets a copy of a partition's models learn what a record's coming would teach them, and then predict it."""

import numpy as np

from driftd.contracts.stages import PEEK
from driftd.pipeline.clock import Readings
from driftd.pipeline.forecasts import Forecasts
from driftd.pipeline.horizon_copies import HorizonCopy
from driftd.pipeline.join import Join, Terms
from driftd.pipeline.ledger import Entry
from driftd.pipeline.partition import Partition
from driftd.pipeline.trainer import Results, Trainer
from driftd.records.batch import Batch


class DryRun:
    """Spare trainers into which keys are copied. They are reused, since making one takes longer than filling it."""

    def __init__(self, partition: Partition, with_forecasts: bool) -> None:
        config, schema = partition.config, partition.schema
        self._partition = partition
        self._main = Trainer(config, config.compiled, schema, 1, None, {})
        self._sources = partition.forecasts.copies if partition.forecasts else {}
        copies = [HorizonCopy(config, own.horizon, schema, None) for own in self._sources.values()]
        self._forecasts = Forecasts(config, self._main, copies) if with_forecasts else None

    def run(self, batch: Batch, clock: Readings, entries: list[Entry]) -> Results:
        """Answer records that each teach the same labels, out of ``entries``. With forecasts, give only one."""
        partition, main, stamps = self._partition, self._main, clock.now
        main.engine.explained = partition.main.engine.explained
        keys = {*(batch.keys or [""]), *(entry.key for entry in entries if entry.kept_row)}
        join = Join(partition.config, main.engine.values, partition.schema.default_label())
        join.restore(main.copy_from(partition.main, keys, entries))
        join.counts.update(partition.counts)
        join.ledger.issued = partition.main.join.ledger.issued

        first = batch.picked([0])
        schedule = join.schedule(first, Terms.of(first, Readings(stamps[:1], clock.believed[:1])))
        if self._forecasts:
            results = main.run(first, stamps[:1], schedule)
            for h, copy in self._forecasts.copies.items():
                copy.copy_from(self._sources[h], keys)
            return results._replace(forecasts=self._forecasts.process(first, results, stamps))
        kinds = np.array(schedule.operations.kinds)
        kinds[-1] |= PEEK  # the record itself comes last, and must leave no trace in the answers to the others
        main.run(first, stamps[:1], schedule._replace(operations=schedule.operations._replace(kinds=kinds)))
        return main.peek(batch, stamps)
