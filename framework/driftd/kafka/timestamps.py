"""Keeps `produce` from writing messages that the broker would delete at once, or refuse, for their timestamps."""

import logging
import math
import time
from functools import cached_property

from driftd.kafka.cluster import Cluster

log = logging.getLogger("driftd")

_AFTER = "message.timestamp.after.max.ms"
ANY_TIME = {"retention.ms": "-1", _AFTER: str(2**63 - 1)}
"""For a new topic whose messages bring their own timestamps. Retention counts from those, and since Kafka 4.0 a
topic refuses by default any that is over an hour ahead (KIP-1030)."""
_DAY_MS, _HOUR_MS = 86_400_000, 3_600_000


class TimestampLimits:
    """The timestamps that one topic takes and keeps."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic

    @cached_property
    def _limits(self) -> tuple[float, float]:
        """How many ms a timestamp may be behind, and ahead."""
        settings = self._cluster.settings(self._topic)
        if settings is None and not self._cluster.is_embedded:
            log.warning(
                "without DescribeConfigs on topic %s, its retention is unknown: it may delete old records at once",
                self._topic,
            )
        if settings is None or settings.get("message.timestamp.type") == "LogAppendTime":
            return math.inf, math.inf
        retention = int(settings.get("retention.ms", -1))
        is_by_age = "delete" in settings.get("cleanup.policy", "delete") and retention >= 0
        return retention if is_by_age else math.inf, float(settings.get(_AFTER, math.inf))

    def problem(self, timestamp: int) -> str | None:
        """What is wrong with a timestamp, and what to do. One of 0 or less stands for the time of sending."""
        if timestamp <= 0:
            return None
        age, (behind, ahead) = 1000 * time.time() - timestamp, self._limits
        if age > behind:
            return (
                f"is older than the {behind / _DAY_MS:.3g} days for which topic {self._topic} keeps records, so the "
                "broker would delete it at once. Set the topic's retention.ms to -1, or name a new topic"
            )
        if -age > ahead:
            return (
                f"is more than {ahead / _HOUR_MS:.3g} hours ahead, which topic {self._topic} refuses. "
                f"Raise the topic's {_AFTER}, or name a new topic"
            )
        return None
