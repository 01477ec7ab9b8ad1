"""Where predictions and rejected records go."""

import contextlib
from collections.abc import Iterator, Sequence

from confluent_kafka import Message

from driftd.kafka.cluster import Cluster, failing_as
from driftd.kafka.sender import LARGEST_MESSAGE, Sender
from driftd.kafka.transactions import Transactions
from driftd.streams.messages import Topic

_ROOMY = {"max.message.bytes": str(64 << 20)}
"""A message may have been rejected for its very size."""


class Outputs:
    def __init__(
        self,
        cluster: Cluster,
        source: Topic,
        output: str | None,
        dead_letters: str | None,
        within: Transactions | None,
    ) -> None:
        """With ``within``, everything is sent in those transactions. Missing topics are created."""
        self.output = cluster.ensure(output, source.partitions) if output else None
        self._dead_letters = cluster.ensure(dead_letters, source.partitions, _ROOMY) if dead_letters else None
        self._source, self._within = source, within
        self._sender = (
            None if within else Sender(cluster, delivery_report_only_error=True, message_max_bytes=LARGEST_MESSAGE)
        )

    @contextlib.contextmanager
    def _sending(self) -> Iterator[Sender]:
        if self._within:
            with self._within.sending() as sender:
                yield sender
        elif self._sender:
            with failing_as(
                f"write to {' or '.join(f'topic {t.name}' for t in (self.output, self._dead_letters) if t)}"
            ):
                yield self._sender

    def predictions(self, number: int, lines: bytes, keys: Sequence[bytes | None]) -> None:
        """Each keeps its record's key and, where it can, its partition, and so its order."""
        assert self.output
        partitions = [number % self.output.partitions] * len(keys)
        if self.output.partitions != self._source.partitions:
            partitions = [own if key is None else -1 for own, key in zip(partitions, keys, strict=True)]
        with self._sending() as sender:
            sender.send_many(self.output.name, lines.split(b"\n")[:-1], keys, partitions)

    def rejected(self, message: Message, why: str) -> None:
        if self._dead_letters:
            origin = {
                "reason": why,
                "topic": message.topic(),
                "partition": message.partition(),
                "offset": message.offset(),
            }
            headers = [
                *(message.headers() or ()),
                *((f"driftd.{name}", str(value)) for name, value in origin.items()),
            ]
            with self._sending() as sender:
                sender.send(self._dead_letters.name, message.value(), message.key(), headers=headers)

    def flush(self) -> None:
        if self._sender:
            with self._sending() as sender:
                sender.flush()
