"""Where predictions, alerts and rejected records go."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from confluent_kafka import Message

from driftd.kafka.cluster import Cluster
from driftd.kafka.dead_letters import DEFAULT_LIMIT, dead_letter
from driftd.kafka.retry import failing_as
from driftd.kafka.sender import LARGEST_MESSAGE, Sender
from driftd.kafka.transactions import Transactions
from driftd.streams.topics import Topic

_ROOMY = {"max.message.bytes": str(64 << 20)}
"""Preferred for dead letters, since a message may have been rejected for its very size."""
_ABOUT_THE_VALUE = frozenset(("__value_schema_id", "content-type", "content-encoding"))
"""Headers that would be untrue of a prediction."""
_MOST_HEADER_BYTES = 64 << 10
"""Past this, a prediction goes without its record's headers, so that its topic cannot refuse it for them."""


class Outputs:
    """The output, alerts and dead-letter topics, any of which may be absent."""

    def __init__(
        self,
        cluster: Cluster,
        source: Topic,
        output: str | None,
        dead_letters: str | None,
        alerts: str | None,
        settings: Mapping[str, Mapping[str, str]],
        within: Transactions | None,
    ) -> None:
        """With ``within``, everything is sent in those transactions. Missing topics are created with ``settings``."""
        self.output = cluster.ensure(output, source.partitions, settings["output"]) if output else None
        self._alerts = cluster.ensure(alerts, 1, settings["output"]) if alerts else None
        self._dead_letters = None
        self._letter_limit, self._unflushed_letters = DEFAULT_LIMIT, 0
        if dead_letters:
            self._dead_letters = cluster.ensure(dead_letters, source.partitions, settings["dead-letter"], _ROOMY)
            limit = (cluster.settings(dead_letters) or {}).get("max.message.bytes", DEFAULT_LIMIT)
            self._letter_limit = min(int(limit), LARGEST_MESSAGE // 2)
        self._source, self._within = source, within
        self._sender = (
            None if within else Sender(cluster, delivery_report_only_error=True, message_max_bytes=LARGEST_MESSAGE)
        )

    @contextlib.contextmanager
    def _sending(self, number: int) -> Iterator[Sender]:
        if self._within:
            with self._within.sending(number) as sender:
                yield sender
        elif self._sender:
            with self._failing():
                yield self._sender

    def _failing(self) -> contextlib.AbstractContextManager[None]:
        return failing_as(
            f"write to {' or '.join(f'topic {t.name}' for t in (self.output, self._alerts, self._dead_letters) if t)}"
        )

    def predictions(
        self, number: int, lines: bytes, keys: Sequence[bytes | None], headers: Sequence[Any], sources: Sequence[int]
    ) -> None:
        """Each keeps its record's key and headers and, where it can, its partition, and so its order.

        ``sources`` are the records' partitions where several are merged, and otherwise empty.
        """
        assert self.output
        count = self.output.partitions
        partitions = [source % count for source in sources] or [number % count] * len(keys)
        if self.output.partitions != self._source.partitions:
            partitions = [own if key is None else -1 for own, key in zip(partitions, keys, strict=True)]
        if any(headers):
            headers = [own and _passed_on(own) for own in headers]
        with self._sending(number) as sender:
            sender.send_many(self.output.name, lines.split(b"\n")[:-1], keys, partitions, headers)

    def alerts(self, number: int, alerts: Sequence[tuple[int, Mapping[str, Any]]]) -> None:
        """The key of each is its id, so that an incident closes after it has opened."""
        for _, alert in alerts if self._alerts else ():
            assert self._alerts
            with self._sending(number) as sender:
                sender.send(self._alerts.name, msgspec.json.encode(alert), alert["id"].encode())

    def rejected(self, number: int, message: Message, headers: Any, why: str) -> None:
        if not self._dead_letters:
            return
        letter = dead_letter(message, headers, why, self._letter_limit)
        with self._sending(number) as sender:
            # The topic's limit holds for a whole batch, and the producer would put these letters in one.
            if self._unflushed_letters + letter.size > self._letter_limit:
                sender.flush()
                self._unflushed_letters = 0
            self._unflushed_letters += letter.size
            sender.send(self._dead_letters.name, letter.value, letter.key, headers=letter.headers)

    def flush(self) -> None:
        if self._sender:
            with self._failing():
                self._sender.flush()


def _passed_on(headers: list[tuple[str, bytes | None]]) -> list[tuple[str, bytes | None]]:
    kept = [header for header in headers if header[0].lower() not in _ABOUT_THE_VALUE]
    return kept if sum(len(name) + len(value or b"") for name, value in kept) <= _MOST_HEADER_BYTES else []
