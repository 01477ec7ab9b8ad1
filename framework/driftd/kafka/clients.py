"""Makes Kafka clients from driftd's defaults, the user's properties, and what driftd must set itself."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from driftd.errors import UsageError
from driftd.kafka.oauth import TOKEN_HOOK, token_hook
from driftd.kafka.retry import DEADLINE_SECONDS, reason

log = logging.getLogger("driftd")

_SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)  # its errors reach us through callbacks
_T = TypeVar("_T")
_RESERVED = ("group.id", "transactional.id", "enable.auto.commit", "enable.partition.eof")
_SECONDS_BETWEEN_WARNINGS = 30
_SESSION_MS = 20_000
"""A killed broker is replaced as coordinator after 9 s and an election. A shorter session would lose the partitions."""
_BROKERS_SESSION_MS = 45_000


class Clients:
    """Makes the clients of one cluster, and hears of their connection errors."""

    def __init__(self, brokers: str, properties: Mapping[str, str]) -> None:
        if reserved := [name for name in _RESERVED if name in properties]:
            hint = "; give --group" if reserved[0] == "group.id" else ""
            raise UsageError(f"driftd sets {reserved[0]} itself{hint}")
        self._properties: dict[str, Any] = {"client.id": "driftd", **properties, "bootstrap.servers": brokers}
        if TOKEN_HOOK in properties:
            self._properties[TOKEN_HOOK] = token_hook(properties)
        self.last_error: KafkaError | None = None
        self.logs_errors = False
        self._next_warning = 0.0

    @property
    def session_seconds(self) -> float:
        """For how long a worker that was killed stays in its group."""
        usual = _BROKERS_SESSION_MS if self._properties.get("group.protocol") == "consumer" else _SESSION_MS
        given = str(self._properties.get("session.timeout.ms", ""))
        return (int(given) if given.isdecimal() else usual) / 1000

    def admin(self) -> AdminClient:
        return self._make(AdminClient, {}, {})

    def producer(self, **fixed: Any) -> Producer:
        """Keys go to the partitions that Java's clients would choose."""
        defaults = {"partitioner": "murmur2_random", "enable.idempotence": True, "linger.ms": 2}
        if "transactional_id" not in fixed:  # or it follows the transaction's timeout
            defaults["message.timeout.ms"] = int(1000 * DEADLINE_SECONDS)
        return self._make(Producer, defaults, fixed)

    def consumer(self, group: str, suffix: str = "", **fixed: Any) -> Consumer:
        """It joins ``group`` only if it subscribes. Its client id ends with ``suffix``."""
        defaults: dict[str, Any] = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100}
        always = {
            "group.id": group,
            "client.id": self._properties["client.id"] + suffix,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
        }
        if self._properties.get("group.protocol") != "consumer":  # under KIP-848 the broker decides these
            defaults |= {"session.timeout.ms": _SESSION_MS, "heartbeat.interval.ms": 1000}
            always["partition.assignment.strategy"] = "cooperative-sticky"
        return self._make(Consumer, defaults, always | fixed)

    def _make(self, kind: Callable[..., _T], defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> _T:
        """In ``fixed``, an underscore stands for a dot."""
        quiet = {} if "debug" in self._properties else {"log_level": 0, "logger": _SILENT}
        given = {
            "reconnect.backoff.max.ms": max(2000, self._first_backoff()),
            # After a broker has died, a client can go on waiting for it until it next asks who leads.
            "topic.metadata.refresh.interval.ms": 3000,
            "metadata.max.age.ms": 900_000,  # the default, which would otherwise shrink with that
            **quiet,
            **defaults,
            **self._properties,
            **{name.replace("_", "."): value for name, value in fixed.items()},
        }
        try:
            return kind({**given, "error_cb": self._on_error})
        except KafkaException as error:
            raise UsageError(f"Kafka client properties: {reason(error)}") from None

    def _first_backoff(self) -> int:
        """The client refuses a longest backoff that is shorter than the first."""
        given = str(self._properties.get("reconnect.backoff.ms", ""))
        return int(given) if given.isdecimal() else 0

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.last_error = error
            if self.logs_errors and time.monotonic() >= self._next_warning:
                self._next_warning = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
                log.warning("Kafka: %s", reason(error))
