"""Makes Kafka clients, and asks the cluster about topics and offsets."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, ResourceType  # type: ignore[attr-defined]

from driftd.errors import DriftdError, UsageError
from driftd.kafka.properties import split_properties
from driftd.streams.messages import Topic

log = logging.getLogger("driftd")

_SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)  # its errors reach us through callbacks
_T = TypeVar("_T")
_CONNECT_SECONDS = 8
PATIENCE_SECONDS = 120
_OURS = ("group.id", "transactional.id", "enable.auto.commit", "enable.partition.eof")


def reason(error: KafkaException | KafkaError) -> str:
    cause = error.args[0] if isinstance(error, KafkaException) else error
    return str(cause.str() if isinstance(cause, KafkaError) else cause).splitlines()[0]


def is_final(error: KafkaException) -> bool:
    """Whether trying again is pointless. A restarting broker has too many errors to list the others."""
    return any(word in error.args[0].name() for word in ("AUTH", "UNSUPPORTED", "INVALID"))


@contextlib.contextmanager
def failing_as(action: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise DriftdError(f"cannot {action}: {reason(error)}") from None


class Cluster:
    def __init__(self, brokers: str | None, properties: dict[str, str]) -> None:
        """Connects, or raises within ten seconds."""
        self.properties, self.registry_properties = split_properties(properties)
        if ours := [name for name in _OURS if name in properties]:
            raise UsageError(f"driftd sets {ours[0]} itself{'; give --group' * (ours[0] == 'group.id')}")
        self.brokers = brokers or self.properties.get("bootstrap.servers", "localhost:9092")
        self._trouble: KafkaError | None = None
        self._connected, self._warned = False, -60.0
        self._asker: Consumer | None = None
        self._asking = threading.Lock()
        self._admin = self._client(AdminClient, {}, {})
        self.is_embedded = self._connect().startswith("mockCluster")
        """librdkafka's mock cluster makes topics as they are used, and has no admin calls."""

    def _connect(self) -> str:
        deadline = time.monotonic() + _CONNECT_SECONDS
        while True:
            try:
                cluster_id = self._admin.list_topics(timeout=2).cluster_id
            except KafkaException as error:
                self._admin.poll(0)
                cause = self._trouble or error.args[0]
                if cause.code() == KafkaError._AUTHENTICATION:
                    raise DriftdError(f"{self.brokers} refused the login: {reason(cause)}") from None
                if time.monotonic() > deadline:
                    raise DriftdError(
                        f"cannot reach Kafka at {self.brokers} (see --brokers): {reason(cause)}"
                    ) from None
            else:
                self._connected = True
                return str(cluster_id)

    def _client(self, kind: Callable[..., _T], defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> _T:
        quiet = {} if "debug" in self.properties else {"log_level": 0, "logger": _SILENT}
        given = {
            "client.id": "driftd",
            **quiet,
            **defaults,
            **self.properties,
            "bootstrap.servers": self.brokers,
            **fixed,
        }
        try:
            return kind({**given, "error_cb": self._on_error})
        except KafkaException as error:
            raise UsageError(f"Kafka client properties: {reason(error)}") from None

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._trouble = error
            if self._connected and time.monotonic() - self._warned > 30:
                self._warned = time.monotonic()
                log.warning("Kafka: %s", reason(error))

    def producer(self, **fixed: Any) -> Producer:
        """Keys go to the partitions that Java's clients would choose."""
        defaults = {"partitioner": "murmur2_random", "enable.idempotence": True, "linger.ms": 2}
        return self._client(
            Producer,
            defaults,
            {name.replace("_", ".") if name != "on_delivery" else name: v for name, v in fixed.items()},
        )

    def consumer(self, group: str, **fixed: Any) -> Consumer:
        """It joins ``group`` only if it subscribes."""
        defaults = {"fetch.queue.backoff.ms": 10, "session.timeout.ms": 10_000, "fetch.wait.max.ms": 100}
        ours = {
            "group.id": group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "partition.assignment.strategy": "cooperative-sticky",
        }
        return self._client(Consumer, defaults, ours | {name.replace("_", "."): v for name, v in fixed.items()})

    def find(self, name: str) -> Topic | None:
        """Looking never creates a topic, except on the embedded broker."""
        if self.is_embedded:
            with failing_as(f"describe topic {name}"):
                return Topic(name, "", len(self._admin.list_topics(name, timeout=10).topics[name].partitions))

        def describe() -> Topic | None:
            try:
                found = self._admin.describe_topics(TopicCollection([name]), request_timeout=10)[name].result()
            except KafkaException as error:
                if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    return None
                raise
            return Topic(name, str(found.topic_id), len(found.partitions))

        return self._patiently(f"describe topic {name}", describe)

    def topic(self, name: str) -> Topic:
        if found := self.find(name):
            return found
        raise DriftdError(f"topic {name} does not exist on {self.brokers}")

    def ensure(self, name: str, partitions: int, config: dict[str, str] | None = None) -> Topic:
        """Create a topic unless it exists, with the cluster's own replication factor."""
        if found := self.find(name):
            return found
        with failing_as(f"create topic {name}"):
            try:
                self._admin.create_topics([NewTopic(name, partitions, config=config or {})], request_timeout=20)[
                    name
                ].result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
        for _ in range(100):
            if found := self.find(name):
                return found
            time.sleep(0.1)
        return self.topic(name)

    def setting(self, topic: str, name: str) -> str:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        action = f"describe the configuration of topic {topic}"
        return self._patiently(
            action, lambda: str(self._admin.describe_configs([resource])[resource].result()[name].value)
        )

    def offset(self, topic: str, partition: int, which: str | int) -> int:
        """The "earliest", the "latest" with open transactions included, or the first from a time in ms on."""

        def ask() -> int:
            # Not the admin client's list_offsets: it is refused for good once a partition's leader has changed.
            with self._asking:
                self._asker = self._asker or self.consumer("driftd", isolation_level="read_uncommitted")
                if isinstance(which, int):
                    return self._asker.offsets_for_times([TopicPartition(topic, partition, which)], 10)[0].offset
                return self._asker.get_watermark_offsets(TopicPartition(topic, partition), 10)[which == "latest"]

        found = self._patiently(f"find the offsets of topic {topic}, partition {partition}", ask)
        return found if found >= 0 else self.offset(topic, partition, "latest")

    def _patiently(self, action: str, call: Callable[[], _T]) -> _T:
        """Try again while a broker restarts or a leader is chosen."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        with failing_as(action):
            while True:
                try:
                    return call()
                except KafkaException as error:
                    if is_final(error) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.2)
