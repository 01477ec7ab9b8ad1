"""A broker inside this process: librdkafka's mock cluster."""

import contextlib
from collections.abc import Iterator

from confluent_kafka import Producer


@contextlib.contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields its loopback address.

    It makes topics of 4 partitions as they are used, keeps only the last 5 MiB of each partition,
    and has no real transactions.
    """
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = owner.list_topics(timeout=10).brokers.values()
    try:
        yield f"{broker.host}:{broker.port}"
    finally:
        owner.close()
