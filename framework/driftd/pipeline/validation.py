"""The copies of a partition's models that a validator trains and tests."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from driftd.contracts.evaluation import Validator
from driftd.contracts.formats import Record
from driftd.contracts.stages import LEARN, PEEK, PREDICT
from driftd.engine.engine import Operations
from driftd.errors import BadRecordError
from driftd.pipeline.clock import Readings
from driftd.pipeline.config import Config
from driftd.pipeline.join import Schedule, Terms
from driftd.pipeline.tally import figures
from driftd.pipeline.trainer import ColdKeys, Trainer
from driftd.records import sparse
from driftd.records.batch import Batch
from driftd.records.reader import Reader
from driftd.records.schema import Schema


class Validation:
    """Feeds each copy its share of the records, and scores it."""

    def __init__(
        self,
        config: Config,
        validator: Validator,
        schema: Schema,
        tests: Sequence[Record],
        cold: Sequence[ColdKeys | None],
    ) -> None:
        self.validator, self._schema, self._tests = validator, schema, tests
        window = validator.window() or len(tests)
        self.horizon = "window" if window else "all"
        self.copies = [
            Trainer(config, config.compiled_copy, schema, window or 1, keys, config.metrics) for keys in cold
        ]
        self._reader = Reader(msgspec.structs.replace(config.settings, time=None, id=None), schema)

    def process(self, batch: Batch, terms: Terms, first: int) -> None:
        """``first`` is the number of records that the partition accepted before this batch."""
        count, test_file = len(batch.values), self.validator.test_file()
        repeats, scored = self.validator.plan(np.arange(first, first + count))
        every = test_file[1] if test_file else first + count + 1  # without a file, no test falls in this batch
        start = 0
        while start < count:
            end = min(start + every - (first + start) % every, count)
            rows = slice(start, end)
            weights = None if terms.weights is None else terms.weights[rows]
            for c, copy in enumerate(self.copies):
                own = Terms(
                    Readings(terms.clock.now[rows], terms.clock.believed[rows]),
                    repeats[rows, c] * terms.repeats[rows],
                    scored[rows, c],
                    terms.memos and terms.memos[rows],
                    weights,
                )
                copy.process(batch.part(rows), own)
                if (first + end) % every == 0:
                    self._test(copy)
            start = end

    def _test(self, copy: Trainer) -> None:
        """Score the test file on a copy as it stands, teaching it nothing."""
        read = []
        for record in self._tests:
            try:
                read.append((self._reader.row(flat := self._reader.flat(record), admit=False), flat))
            except BadRecordError as error:
                self._schema.notices.say(f"records of the test file are left out: {error}", identity="test file")
        copy.recall([row.key for row, _ in read])
        read = [(row, flat) for row, flat in read if row.key in copy.engine.slots and not math.isnan(sum(row.label))]
        for tally in copy.tallies.values():
            tally.restore({})
        if count := len(read):
            rows, flats = zip(*read, strict=True)
            batch, zeros = self._reader.batch_of(rows, flats), np.zeros(count, np.int64)
            batch.times[:] = math.inf
            batch.entries = sparse.hashed(batch, self._schema) if self._schema.most_entries else None
            keys, kinds = [row.key for row in rows], zeros + (PREDICT | LEARN | PEEK)
            operations = Operations(kinds, keys, np.arange(count), 0, zeros, batch.labels, None, [1.0] * count)
            copy.run(batch, np.zeros(count), Schedule(operations, scored=np.ones(count, bool), memos=None))


def summarise(validations: Sequence[Validation]) -> dict[str, Any]:
    """Each figure's mean and standard deviation over the copies, each merged over the partitions."""
    first = validations[0]
    copies = [figures((v.copies[c].tallies for v in validations), first.horizon) for c in range(len(first.copies))]
    found = {}
    for name in copies[0]:
        if values := [value for copy in copies if (value := copy.get(name)) is not None]:
            spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
            found[name] = {"mean": float(np.mean(values)), "spread": spread}
    return {"kind": first.validator.name, "copies": len(copies), "metrics": found}
