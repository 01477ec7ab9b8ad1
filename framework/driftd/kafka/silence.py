"""Notices that a topic has fallen silent, so that its windows close all the same."""

import time

from driftd.kafka.cluster import Cluster
from driftd.kafka.intake import Intake
from driftd.runtime.worker import Worker
from driftd.state.positions import SILENCE, by_partition

_CHECK_SECONDS = 1.0


class Silence:
    """Event time is taken to pass as the wall clock does while no message comes."""

    def __init__(self, worker: Worker, cluster: Cluster, intake: Intake) -> None:
        self._worker, self._cluster, self._intake = worker, cluster, intake
        self._seconds: dict[int, float] = {}
        """For each partition: how long it has been silent. It is negative until the first check after a message."""
        self._checked = 0.0

    def note_messages(self, number: int) -> None:
        self._seconds[number] = -_CHECK_SECONDS

    def decide(self) -> bool:
        """Note in each partition's positions which windows a silence has closed. True if there are any.

        Time counts only while the broker keeps confirming, promptly, that all has been read.
        """
        now, has_decided = time.monotonic(), False
        if now < self._checked + _CHECK_SECONDS:
            return False
        passed, self._checked, topic = min(now - self._checked, 2 * _CHECK_SECONDS), now, self._intake.topics[0].name
        for number, held in self._worker.owned.items():
            assert held.partition.windows
            if self._seconds[number] < 0:
                self._seconds[number] = 0.0
                continue
            sources = by_partition(held.positions, number)
            if all(self._intake.handed_over(n, 0) >= self._cluster.offset(topic, n, "latest") for n in sources):
                self._seconds[number] += passed
                if (due := held.partition.windows.due_after_silence(self._seconds[number])) is not None:
                    held.positions[SILENCE], has_decided = due, True
        return has_decided
