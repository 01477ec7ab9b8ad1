"""What `driftd consume` is asked to do: its topics, its store and its guarantee."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from driftd.errors import UsageError
from driftd.kafka.properties import CREATED_TOPICS, read_topic_settings


class Job(NamedTuple):
    """The options of `driftd consume` that are not about the model or the connection."""

    topic: str
    group: str
    labels_topic: str | None = None
    output_topic: str | None = None
    dead_letter_topic: str | None = None
    alerts_topic: str | None = None
    state_dir: Path | None = None
    warm_start: Path | None = None
    exactly_once: bool = False
    until_end: bool = False
    checkpoint_interval: float | None = None
    topic_setting: Sequence[str] = ()
    merge_partitions: bool = False

    def check(self) -> None:
        """Raise `UsageError` for the mistakes that can be seen without a broker."""
        read_topic_settings(self.topic_setting, CREATED_TOPICS)
        if self.exactly_once and self.state_dir:
            raise UsageError("--exactly-once needs the changelog's transactions, so it cannot go with --state-dir")
        topics = [
            t
            for t in (self.topic, self.labels_topic, self.output_topic, self.alerts_topic, self.dead_letter_topic)
            if t
        ]
        if len(set(topics)) < len(topics):
            raise UsageError("the input, labels, output, alerts and dead-letter topics must all differ")
