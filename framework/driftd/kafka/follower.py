"""Follows a group's changelog from outside the group, and gives only whole checkpoints.

A reader of committed messages is told that a partition has ended at the first transaction that is still
open. A partition has one writer at a time, so what has been read by then ends with a whole checkpoint.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, TopicPartition

from driftd.errors import DriftdError
from driftd.kafka.changelog import Changelog
from driftd.kafka.cluster import Cluster
from driftd.kafka.retry import DEADLINE_SECONDS, failing_as, may_pass, reason, waiting_to
from driftd.state.head import HEAD
from driftd.state.saved import Saved
from driftd.state.sqlite import SqliteStore

log = logging.getLogger("driftd")

_BATCH = 100
"""The local copy cannot be read while so many messages are written to it."""


@dataclass
class _Progress:
    """What has been read of one partition. A chunk is known by its offset."""

    entries: dict[str, tuple[int, ...]] = field(default_factory=dict)
    last_name: str | None = None
    """That of the last message, if any has come since the last whole checkpoint."""
    whole_until: int = -1
    """The offset at which that checkpoint ended; -1 before the first."""
    replaced: list[int] = field(default_factory=list)
    """Its chunks that have been replaced since. They are still needed until the next one is taken."""


@dataclass
class _Checkpoint:
    """One partition of the local copy, as it was at the end of a checkpoint. It is `Readable`."""

    name: str
    number: int
    entries: dict[str, tuple[int, ...]]
    chunks: SqliteStore
    join: Callable[[str, list[bytes]], bytes]

    def partitions(self) -> list[int]:
        return [self.number]

    def scan(self, partition: int, cancelled: Callable[[], bool]) -> Iterator[tuple[str, bytes]]:
        return ((name, self._entry(name)) for name in self.entries)

    def get(self, partition: int, names: Iterable[str]) -> dict[str, bytes]:
        return {name: self._entry(name) for name in names if name in self.entries}

    def _entry(self, name: str) -> bytes:
        return self.join(name, list(self.chunks.get(self.number, map(str, self.entries[name])).values()))


class Follower:
    """Keeps a copy of the changelog in a temporary file, and an index of it in memory."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self._changelog = Changelog(cluster, group)
        self.name = self._changelog.name
        self._progress = {number: _Progress() for number in self._changelog.partitions()}
        self._chunks = SqliteStore(None)
        self._consumer = cluster.clients.consumer(group, isolation_level="read_committed")
        self._whole: dict[int, Saved | None] = {}
        self._last_heard = time.monotonic()
        self._unneeded: list[tuple[int, int]] = []
        """The partition and offset of each chunk that none of those checkpoints has."""

    def checkpoints(self, stop: Callable[[], bool]) -> Iterator[dict[int, Saved | None]]:
        """First that of every partition, then those that are new. None stands for a partition that is empty.

        A checkpoint can be read until the caller asks for more after being given a later one.
        """
        with failing_as(f"read {self.name}"):
            self._consumer.assign(
                [TopicPartition(self._changelog.topic.name, number, OFFSET_BEGINNING) for number in self._progress]
            )
            while not stop():
                if (first := self._consumer.poll(0.1)) is not None:
                    self._take([first, *self._consumer.consume(_BATCH, 0)])
                if self._whole and all(progress.whole_until >= 0 for progress in self._progress.values()):
                    yield self._whole
                    for number in self._whole:
                        self._chunks.commit({number: [(str(at), None) for n, at in self._unneeded if n == number]})
                    self._whole, self._unneeded = {}, []

    def first_checkpoints(self) -> dict[int, Saved | None]:
        """That of every partition. Raises if the brokers send nothing for as long as any other call would wait."""
        with waiting_to(f"read {self.name}"):
            for found in self.checkpoints(lambda: time.monotonic() > self._last_heard + DEADLINE_SECONDS):
                return found
        raise DriftdError(f"cannot read {self.name}: the brokers have sent nothing for {DEADLINE_SECONDS:.0f} s")

    def _take(self, messages: list[Any]) -> None:
        writes: dict[int, dict[str, bytes | None]] = {}
        ended: dict[int, dict[str, tuple[int, ...]]] = {}
        for message in messages:
            number, error = message.partition(), message.error()
            if not error:
                self._last_heard = time.monotonic()
                self._add(message, writes.setdefault(number, {}))
            elif error.code() != KafkaError._PARTITION_EOF:
                self._on_error(error)
            elif self._end(number, message.offset()):
                ended[number] = dict(self._progress[number].entries)
        self._chunks.commit({number: chunks.items() for number, chunks in writes.items()})
        for number, entries in ended.items():
            copy = _Checkpoint(self.name, number, entries, self._chunks, self._changelog.join)
            self._whole[number] = Saved.checked(copy, number, entries) if entries else None

    def _add(self, message: Any, writes: dict[str, bytes | None]) -> None:
        progress = self._progress[message.partition()]
        index, name, value = self._changelog.parse(message)
        progress.last_name = name
        old_chunks = progress.entries.pop(name, ()) if index == 0 else ()
        for offset in old_chunks:
            if offset < progress.whole_until:
                progress.replaced.append(offset)
            else:
                writes[str(offset)] = None
        if value is not None and len(chunks := progress.entries.get(name, ())) == index:
            progress.entries[name] = (*chunks, message.offset())
            writes[str(message.offset())] = value

    def _end(self, number: int, offset: int) -> bool:
        """Whether the end of a partition brings a new checkpoint. Only without transactions can it cut one short."""
        progress = self._progress[number]
        is_new = progress.last_name is not None or progress.whole_until < 0
        if not is_new or (progress.entries and progress.last_name != HEAD):
            return False
        self._unneeded += [(number, replaced) for replaced in progress.replaced]
        progress.last_name, progress.whole_until, progress.replaced = None, offset, []
        return True

    def _on_error(self, error: KafkaError) -> None:
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._UNKNOWN_PARTITION):
            raise DriftdError(f"{self.name} has been deleted, emptied or created again")
        if error.fatal() or not may_pass(error):
            raise DriftdError(f"cannot read {self.name}: {reason(error)}")
        log.warning("%s: %s", self.name, reason(error))

    def close(self) -> None:
        self._consumer.close()
        self._chunks.close()
