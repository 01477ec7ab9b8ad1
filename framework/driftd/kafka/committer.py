"""The commit order, and what a crash at each step costs.

1. Deliver the outputs so far. A crash before step 3 ends repeats them, with the same values.
2. Freeze what has changed, with the offsets that it covers. Nothing is stored yet.
3. Store both as one: a Kafka transaction, which also commits the group's offsets and so fences a
   zombie, or a SQLite transaction. A crash leaves the last checkpoint or this one, never a mixture.
4. With SQLite, commit the group's offsets. Only lag tools read them, so a failure costs nothing.

Step 3 runs on another thread while records go on flowing. It takes its time before the transaction
opens, not after, since a crash within one holds up the partitions' next owner. With exactly-once the
outputs belong to the transaction of step 3, so there is no step 1, and the loop waits.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from confluent_kafka import Consumer, KafkaException, TopicPartition

from driftd.kafka.changelog import Changelog
from driftd.kafka.group import Group
from driftd.kafka.outputs import Outputs
from driftd.kafka.transactions import AbortedError
from driftd.monitoring.status import Status
from driftd.runtime.pacing import prepared
from driftd.runtime.worker import Worker
from driftd.state.positions import by_partition
from driftd.state.store import Writes
from driftd.streams.topics import ROLES

_MOST_ABORTS = 5
"""One more aborted transaction than this, in a row, stops the worker."""
_LONGEST_PREPARATION = 5.0
"""The most seconds over which a checkpoint spreads the compression of its entries."""


class Committer:
    """Decides when a worker checkpoints, and takes each checkpoint through the steps above."""

    def __init__(
        self,
        worker: Worker,
        group: Group,
        consumer: Consumer,
        outputs: Outputs,
        status: Status,
        check: Callable[[], None],
        interval: float,
    ) -> None:
        """``check`` raises if the topics are no longer those that the offsets belong to."""
        self._worker, self._consumer, self._outputs, self._status = worker, consumer, outputs, status
        self._group, self._check, self._interval = group, check, interval
        self._transactions = worker.store.transactions if isinstance(worker.store, Changelog) else None
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._hurry = threading.Event()
        """Set while the loop waits for that thread."""
        self._pending: tuple[Future[tuple[float, float]], Writes, list[TopicPartition]] | None = None
        self._due, self._aborts = time.monotonic() + interval, 0
        self._costs: deque[float] = deque(maxlen=3)
        """The seconds of work of the last checkpoints. The least counts, since one may have waited for a broker."""

    def is_due(self) -> bool:
        """Whether to `begin`. Call it on every turn, since it also finishes a checkpoint that has been stored."""
        if self._pending and self._pending[0].done():
            self.finish()
        elif self._pending:
            self._refresh_group_metadata()
        return not self._pending and time.monotonic() >= self._due

    def begin(self) -> None:
        """Take steps 1 and 2, and hand step 3 to the other thread. It first waits for any checkpoint under way."""
        self._refresh_group_metadata()
        self.finish()
        started = time.monotonic()
        self._outputs.flush()
        writes = self._worker.changes()
        marks = {n: self._group.mark(self._worker.owned[n].partition.schema.saved.has_label) for n in writes}
        offsets = [
            TopicPartition(position["topic"]["name"], source, position["offset"], marks[number])
            for number in writes
            for source, positions in by_partition(self._worker.owned[number].positions, number).items()
            for role in ROLES
            if (position := positions.get(role))
        ]
        if self._transactions:
            self._transactions.offsets = offsets
        self._refresh_group_metadata()
        self._hurry.clear()
        self._pending = self._thread.submit(self._store, writes, started), writes, offsets

    def _refresh_group_metadata(self) -> None:
        """A rebalance elsewhere in the group must not abort our transaction. Only this thread may ask."""
        if self._transactions:
            self._transactions.group_metadata = self._consumer.consumer_group_metadata()

    def _store(self, writes: Writes, started: float) -> tuple[float, float]:
        """Returns how long the checkpoint took, and how much of that was rest."""
        writes, rested = prepared(writes, self._hurry, min(self._interval / 2, _LONGEST_PREPARATION))
        self._check()
        if writes:
            self._worker.store.commit(writes, lambda: not self._hurry.is_set())
        return time.monotonic() - started, rested

    def finish(self) -> None:
        """Wait for the checkpoint that is under way, if any."""
        if not self._pending:
            return
        (future, writes, offsets), self._pending = self._pending, None
        self._hurry.set()
        seconds, rested = future.result()
        self._costs.append(seconds - rested)
        self._due = time.monotonic() + max(self._interval - seconds, 2 * min(self._costs) - rested)
        self._status.note_checkpoint(seconds if writes else None)
        if writes:
            self._aborts = 0
            self._worker.committed(writes, seconds)
            if not self._transactions:
                with contextlib.suppress(KafkaException):
                    self._consumer.commit(offsets=offsets, asynchronous=True)

    def checkpoint(self) -> None:
        self.begin()
        self.finish()

    def tolerate(self, error: AbortedError) -> None:
        """Count an aborted transaction, and raise it if too many have come in a row."""
        self._aborts += 1
        if self._aborts > _MOST_ABORTS:
            raise error

    def abandon(self) -> None:
        """Stop waiting for the checkpoint under way, which may or may not be stored, and abort all else."""
        if self._transactions:
            self._transactions.given_up.set()
        with contextlib.suppress(AbortedError):
            self.finish()
        if self._transactions:
            self._transactions.given_up.clear()
            self._transactions.abort()

    def close(self) -> None:
        self._hurry.set()
        self._thread.shutdown()
