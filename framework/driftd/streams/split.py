"""Splits a file into partitions as Kafka would, so that a backtest shows what each worker will learn alone."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator

from driftd.contracts.formats import Record
from driftd.errors import BadRecordError
from driftd.pipeline.partition import FILE
from driftd.records.murmur import murmur2
from driftd.runtime.worker import Input, Worker
from driftd.streams.sources import RecordSource

_MOST_IDS = 1_000_000


class SplitSource:
    """A record goes by its key or else its id, as with Java's producer. Those with neither take turns."""

    has_offsets, resumed = True, False

    def __init__(self, worker: Worker, whole: RecordSource, count: int) -> None:
        self._worker, self._whole, self._count, self._turns = worker, whole, count, 0
        self._by_id: OrderedDict[str, int] = OrderedDict()
        """Where the latest records went. A late label may lack the key."""

    def __iter__(self) -> Iterator[tuple[int, Input]]:
        for number in range(self._count):
            self._worker.owned[number] = self._worker.restore(number, self._count)
        for _, given in self._whole:
            records, rows = list(given.records), defaultdict(list)
            for row, record in enumerate(records):
                rows[self._partition_of(record)].append(row)
            for number, own in sorted(rows.items()):
                yield number, Input([records[row] for row in own], [given.positions[row] for row in own], given.places)

    def _partition_of(self, record: Record | BadRecordError) -> int:
        settings, partition = self._worker.config.settings, self._worker.owned[FILE].partition
        try:
            flat = partition.reader.flat(record) if isinstance(record, dict) else {}
            key, id_ = (partition.schema.values.text(flat.get(name or "")) for name in (settings.key, settings.id))
        except BadRecordError:
            return 0  # which rejects it
        self._turns += 1
        if not key and id_ and id_ in self._by_id:
            return self._by_id[id_]
        number = (murmur2(text.encode(errors="replace")) if (text := key or id_) else self._turns) % self._count
        if key and id_:
            self._by_id[id_] = number
            if len(self._by_id) > _MOST_IDS:
                self._by_id.popitem(last=False)
        return number
