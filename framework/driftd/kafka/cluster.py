"""Asks the cluster about topics and offsets, and creates topics."""

import logging
import re
import threading
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType  # type: ignore[attr-defined]

from driftd.errors import DriftdError, UsageError
from driftd.kafka.clients import Clients
from driftd.kafka.properties import REPLICATION, split_properties
from driftd.kafka.retry import ATTEMPT_SECONDS, failing_as, reason, retrying, timed_out
from driftd.state.store import never
from driftd.streams.topics import Topic

log = logging.getLogger("driftd")

_T = TypeVar("_T")
_CONNECT_SECONDS = 8
_TOPIC_NAME = re.compile(r"[a-zA-Z0-9._-]{1,249}")
_REFUSED_SETTINGS = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)


class Cluster:
    """A connection to the brokers. Its calls block, follow `retrying`, and raise `DriftdError`."""

    def __init__(self, brokers: str | None, properties: dict[str, str]) -> None:
        """Connects, or raises within ten seconds."""
        self.properties, self.registry_properties = split_properties(properties)
        self.brokers = brokers or self.properties.get("bootstrap.servers", "localhost:9092")
        self.clients = Clients(self.brokers, self.properties)
        self._offset_clients: dict[str, Consumer] = {}
        self._offset_lock = threading.Lock()
        self._admin = self.clients.admin()
        self.is_embedded = self._connect().startswith("mockCluster")
        """librdkafka's mock cluster makes topics as they are used, and has no admin calls."""
        self.clients.logs_errors = True

    def _connect(self) -> str:
        deadline = time.monotonic() + _CONNECT_SECONDS
        while True:
            try:
                return str(self._admin.list_topics(timeout=2).cluster_id)
            except KafkaException as error:
                self._admin.poll(0)
                cause = self.clients.last_error or error.args[0]
                if cause.code() == KafkaError._AUTHENTICATION:
                    raise DriftdError(f"{self.brokers} refused the login: {reason(cause)}") from None
                if time.monotonic() > deadline:
                    raise DriftdError(
                        f"cannot reach Kafka at {self.brokers} (see --brokers): {reason(cause)}"
                    ) from None

    def find(self, name: str) -> Topic | None:
        """Looking never creates a topic, except on the embedded broker."""
        if not _TOPIC_NAME.fullmatch(name) or name in (".", ".."):
            raise UsageError(f"{name!r} cannot name a topic: Kafka allows up to 249 of a-z, A-Z, 0-9, '.', '_' and '-'")

        def describe() -> Topic | None:
            if self.is_embedded:
                return Topic(name, "", len(self._admin.list_topics(name, ATTEMPT_SECONDS).topics[name].partitions))
            try:
                answers = self._admin.describe_topics(TopicCollection([name]), request_timeout=ATTEMPT_SECONDS)
                found = answers[name].result()
            except KafkaException as error:
                if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    return None
                raise
            return Topic(name, str(found.topic_id), len(found.partitions))

        with failing_as(action := f"describe topic {name}"):
            return self._ask_admin(action, describe)

    def find_again(self, name: str) -> Topic | None:
        """`find` for a topic that has been seen. A broker may be a moment late to hear of a new one."""
        for _ in range(10):
            if found := self.find(name):
                return found
            time.sleep(0.3)
        return None

    def topic(self, name: str) -> Topic:
        if found := self.find(name):
            return found
        raise DriftdError(f"topic {name} does not exist on {self.brokers}")

    def ensure(
        self,
        name: str,
        partitions: int,
        settings: Mapping[str, str] | None = None,
        preferred: Mapping[str, str] | None = None,
    ) -> Topic:
        """Create a topic unless it exists. It does without the ``preferred`` settings if the cluster refuses them.

        A setting whose value is empty is left to the cluster.
        """
        if found := self.find(name):
            return found
        settings, preferred = settings or {}, preferred or {}
        with failing_as(f"create topic {name} (make it beforehand, or see --topic-setting)"):
            try:
                self._create(name, partitions, {**preferred, **settings})
            except KafkaException as error:
                optional = [setting for setting in preferred if setting not in settings]
                if not optional or error.args[0].code() not in _REFUSED_SETTINGS:
                    raise
                # A broker names a setting that it is too old to know, and then it need not lose the others.
                refused = [setting for setting in optional if setting in reason(error)] or optional
                log.info("creating topic %s without %s: %s", name, " and ".join(refused), reason(error))
                return self.ensure(name, partitions, settings, {n: v for n, v in preferred.items() if n not in refused})

        def appeared() -> Topic:
            if found := self.find(name):
                return found
            raise timed_out("the brokers do not list it")

        with failing_as(action := f"find the new topic {name}"):
            return retrying(action, appeared)

    def _create(self, name: str, partitions: int, settings: Mapping[str, str]) -> None:
        config = {setting: value for setting, value in settings.items() if value}
        topic = NewTopic(name, partitions, replication_factor=int(config.pop(REPLICATION, -1)), config=config)

        def create() -> None:
            try:
                self._admin.create_topics([topic], request_timeout=ATTEMPT_SECONDS)[name].result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise

        self._ask_admin(f"create topic {name}", create)

    def settings(self, topic: str) -> dict[str, str] | None:
        """A topic's configuration; None without the DescribeConfigs permission, and on the embedded broker."""
        resource = ConfigResource(ResourceType.TOPIC, topic)

        def describe() -> dict[str, str] | None:
            try:
                found = self._admin.describe_configs([resource], request_timeout=ATTEMPT_SECONDS)[resource].result()
            except KafkaException as error:
                if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    return None
                raise
            return {name: str(entry.value) for name, entry in found.items()}

        with failing_as(action := f"describe the configuration of topic {topic}"):
            return None if self.is_embedded else self._ask_admin(action, describe)

    def members(self, group: str) -> list[str]:
        """The client id of each consumer in a group."""

        def describe() -> list[str]:
            try:
                found = self._admin.describe_consumer_groups([group], request_timeout=ATTEMPT_SECONDS)[group].result()
            except KafkaException as error:
                if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                    return []
                raise
            return [member.client_id for member in found.members]

        with failing_as(action := f"describe group {group}"):
            return self._ask_admin(action, describe)

    def _ask_admin(self, action: str, attempt: Callable[[], _T]) -> _T:
        # Metadata of all topics, since naming one that is missing could create it.
        return retrying(action, attempt, refresh=lambda: self._admin.list_topics(timeout=ATTEMPT_SECONDS))

    def offset(self, topic: str, partition: int, which: str | int, cancelled: Callable[[], bool] = never) -> int:
        """The "earliest", the "latest" with open transactions included, or the first from a time in ms on."""

        def ask(client: Consumer) -> int:
            # Not the admin client's list_offsets: it is refused for good once a partition's leader has changed.
            if isinstance(which, int):
                return client.offsets_for_times([TopicPartition(topic, partition, which)], ATTEMPT_SECONDS)[0].offset
            earliest, latest = client.get_watermark_offsets(TopicPartition(topic, partition), ATTEMPT_SECONDS)
            return latest if which == "latest" else earliest

        action = f"find the offsets of topic {topic}, partition {partition}"
        found = self._ask_consumer(action, "driftd", topic, ask, cancelled)
        return found if found >= 0 else self.offset(topic, partition, "latest", cancelled)

    def committed(self, group: str, topic: str, partition: int, cancelled: Callable[[], bool]) -> TopicPartition:
        """A group's offset, with its metadata. An open transaction's is not waited for."""

        def ask(client: Consumer) -> TopicPartition:
            (place,) = client.committed([TopicPartition(topic, partition)], ATTEMPT_SECONDS)
            if place.error:
                raise KafkaException(place.error)
            return place

        return self._ask_consumer(f"fetch the offsets of group {group}", group, topic, ask, cancelled)

    def _ask_consumer(
        self, action: str, group: str, topic: str, ask: Callable[[Consumer], _T], cancelled: Callable[[], bool]
    ) -> _T:
        def attempt() -> _T:
            with self._offset_lock:
                if group not in self._offset_clients:
                    self._offset_clients[group] = self.clients.consumer(group, isolation_level="read_uncommitted")
                return ask(self._offset_clients[group])

        def refresh() -> None:
            with self._offset_lock:
                self._offset_clients[group].list_topics(topic, ATTEMPT_SECONDS)

        with failing_as(action):
            return retrying(action, attempt, refresh=refresh, cancelled=cancelled)
