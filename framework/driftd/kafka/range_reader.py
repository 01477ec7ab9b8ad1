"""Reads a range of one partition, outside any group."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from driftd.kafka.cluster import Cluster
from driftd.kafka.retry import ATTEMPT_SECONDS, failing_as, retrying, timed_out, waiting_to
from driftd.state.store import InterruptedRestoreError, never

_BATCH = 1000


class RangeReader:
    """Reads the committed messages of one topic, for one thread."""

    def __init__(self, cluster: Cluster, group: str, topic: str, *, reads_ahead: bool) -> None:
        """A reader that fetches single messages should not read far ahead."""
        small: dict[str, Any] = {} if reads_ahead else {"max_partition_fetch_bytes": 1 << 16, "queued_min_messages": 1}
        self._consumer = cluster.clients.consumer(group, isolation_level="read_committed", fetch_wait_max_ms=5, **small)
        self._topic = topic

    def read(self, partition: int, start: int, end: int, cancelled: Callable[[], bool] = never) -> Iterator[Message]:
        """The messages before ``end``. The last offsets may be markers that never arrive.

        A transaction that is open before ``end`` is waited for, as long as the broker answers.
        """
        action, position, is_held_up = f"read topic {self._topic}, partition {partition}", start, False

        def assign() -> None:
            self._consumer.assign([TopicPartition(self._topic, partition, position)])

        def refresh() -> None:
            assign()
            self._consumer.list_topics(self._topic, ATTEMPT_SECONDS)

        def fetch() -> list[Message]:
            return retrying(action, lambda: self._poll(cancelled), refresh=refresh, cancelled=cancelled)

        with failing_as(action):
            assign()
            try:
                while position < end:
                    if is_held_up:
                        with waiting_to(f"{action}, where a transaction is still open"):
                            while (batch := fetch())[-1].error() and batch[-1].offset() == position:
                                pass
                    else:
                        batch = fetch()
                    is_held_up = bool(batch[-1].error())
                    position = (batch[-1].offset() or 0) + (0 if is_held_up else 1)
                    yield from (message for message in batch if not message.error() and (message.offset() or 0) < end)
            finally:
                self._consumer.unassign()

    def _poll(self, cancelled: Callable[[], bool]) -> list[Message]:
        """At least one message, or the event that there is none for now."""
        deadline = time.monotonic() + ATTEMPT_SECONDS
        while (first := self._consumer.poll(0.1)) is None:
            if cancelled():
                raise InterruptedRestoreError
            if time.monotonic() > deadline:
                raise timed_out("the broker sent nothing")
        batch = [first, *self._consumer.consume(_BATCH, 0)]
        for error in filter(None, map(Message.error, batch)):
            if error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
        return batch

    def close(self) -> None:
        self._consumer.close()
