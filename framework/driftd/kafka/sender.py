"""Producing messages, and finding out for certain that they arrived."""

from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from driftd.kafka.cluster import Cluster

LARGEST_MESSAGE = 1 << 27
"""For messages that are passed on: whatever could be consumed must fit, and the broker decides."""


class Sender:
    """Every method raises KafkaException for a message that has failed."""

    def __init__(self, cluster: Cluster, **properties: Any) -> None:
        self._failure: KafkaError | None = None
        self.producer: Producer = cluster.producer(**properties)

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None,
        delivered: Callable[[Message], None] | None = None,
        **more: Any,
    ) -> None:
        def report(error: KafkaError | None, message: Message) -> None:
            self._report(error, message)
            if delivered and error is None:
                delivered(message)

        while True:
            try:
                self.producer.produce(topic, value, key, on_delivery=report, **more)
                return
            except BufferError:
                _serve(self.producer.poll, 0.05)

    def send_many(self, topic: str, values: list[bytes], keys: Sequence[bytes | None], partitions: list[int]) -> None:
        """Partition -1 is chosen by each key."""
        produce, report = self.producer.produce, self._report
        for value, key, partition in zip(values, keys, partitions, strict=True):
            try:
                produce(topic, value, key, partition, report)
            except BufferError:
                self.send(topic, value, key, partition=partition)
        _serve(self.producer.poll, 0)

    def _report(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._failure = self._failure or error

    def flush(self) -> None:
        """Block until every message has arrived. The producer's own flush does not report failures."""
        while _serve(self.producer.flush, 1):
            pass
        failure, self._failure = self._failure, None
        if failure:
            raise KafkaException(failure)


def _serve(call: Callable[[float], int], seconds: float) -> int:
    try:
        return call(seconds)
    except SystemError:  # confluent-kafka loses a fatal error's exception if a delivery report follows it
        raise KafkaException(KafkaError(KafkaError._FATAL, "the producer has had a fatal error")) from None
