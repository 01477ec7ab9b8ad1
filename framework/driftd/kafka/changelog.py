"""Checkpoints in a compacted topic, written in transactions. Partition n holds the state of partition n.

An entry is cut into chunks. A chunk's key is "<index>/<name>", and its value is the number of chunks
(u32, little-endian) followed by its bytes.
"""

import contextlib
import logging
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from driftd.errors import DriftdError
from driftd.kafka.cluster import Cluster, failing_as, reason
from driftd.kafka.sender import Sender
from driftd.state.checkpoint import AFRESH
from driftd.state.codec import CorruptError
from driftd.state.store import InterruptedRestoreError, Writes

log = logging.getLogger("driftd")

_CHUNK = 900_000
_SECONDS = 60
_CACHED_BYTES = 2 << 30
"""A restore keeps so much in memory, and fetches the other entries one by one."""
_TOPIC = {"cleanup.policy": "compact", "segment.bytes": str(128 << 20), "max.message.bytes": str(2 << 20)}


def default_group(topic: str) -> str:
    return f"driftd-{topic}"


class AbortedError(DriftdError):
    """A transaction failed. What is in memory is ahead of the store, and must be restored."""


class Changelog:
    def __init__(self, cluster: Cluster, group: str) -> None:
        self.topic = f"{group}-changelog"
        self.name = f"topic {self.topic}"
        self._cluster, self._group = cluster, group
        self._transactional_id = f"{group}-{uuid.uuid4()}"
        self._offsets: dict[int, dict[str, list[int]]] = {}
        """Where the chunks of each entry lie."""
        self._cached: dict[int, dict[str, list[bytes]]] = {}
        self._readers: dict[str, Consumer] = {}
        self._sender: Sender | None = None
        self._open = False
        self.covering: tuple[list[TopicPartition], Any] | None = None
        """The group offsets, and group metadata, to commit with the next writes. They fence zombies."""

    def create(self, partitions: int) -> None:
        found = self._cluster.ensure(self.topic, partitions, _TOPIC)
        if found.partitions != partitions:
            raise DriftdError(
                f"{self.name} has {found.partitions} partitions but the input now has {partitions}, which parts keys from their models; {AFRESH}"
            )
        if self._cluster.is_embedded:
            log.warning("the embedded broker has no real transactions or compaction: state is not safe on it")
        elif (policy := self._cluster.setting(self.topic, "cleanup.policy")) != "compact":
            raise DriftdError(
                f"{self.name} has cleanup.policy={policy}, which would delete models; set it to compact"
            )

    def partitions(self) -> range:
        return range(self._cluster.topic(self.topic).partitions)

    def scan(self, partition: int, cancelled: Callable[[], bool]) -> Iterator[tuple[str, bytes]]:
        # Reading up to the end of open transactions waits for a crashed owner's to be settled.
        end = self._cluster.offset(self.topic, partition, "latest")
        offsets: dict[str, list[int]] = {}
        cached: dict[str, list[bytes]] = {}
        size = 0
        for message in self._read("scan", partition, OFFSET_BEGINNING, end, cancelled) if end else ():
            index, name, value = self._parse(message)
            if index == 0:
                offsets.pop(name, None)
                size -= sum(map(len, cached.pop(name, ())))
                if value is not None:
                    offsets[name] = []
                    if size < _CACHED_BYTES:
                        cached[name] = []
            if value is not None and len(offsets.get(name, ())) == index and name in offsets:
                offsets[name].append(message.offset() or 0)
                if name in cached:
                    cached[name].append(value)
                    size += len(value)
        self._offsets[partition], self._cached[partition] = offsets, cached
        for name in list(offsets):
            if cancelled():
                raise InterruptedRestoreError
            yield name, self._join(name, cached.pop(name, None) or self._fetch("scan", partition, name))

    def get(self, partition: int, names: Iterable[str]) -> dict[str, bytes]:
        known, cached = self._offsets[partition], self._cached[partition]
        return {
            n: self._join(n, cached.get(n) or self._fetch("get", partition, n)) for n in names if n in known
        }

    def _fetch(self, reader: str, partition: int, name: str) -> list[bytes]:
        offsets, deadline = self._offsets[partition][name], time.monotonic() + _SECONDS
        try:
            messages = self._read(
                reader, partition, offsets[0], offsets[-1] + 1, lambda: time.monotonic() > deadline
            )
            chunks = [self._parse(message)[2] or b"" for message in messages if message.offset() in offsets]
        except InterruptedRestoreError:
            raise DriftdError(f"cannot read {name!r} back from {self.name} within {_SECONDS} s") from None
        return chunks

    def _read(
        self, name: str, partition: int, start: int, end: int, cancelled: Callable[[], bool]
    ) -> Iterator[Message]:
        """Committed messages before ``end``. The last offsets may be markers that never arrive."""
        if name not in self._readers:
            small = {"max_partition_fetch_bytes": 1 << 16, "queued_min_messages": 1} if name == "get" else {}
            self._readers[name] = self._cluster.consumer(
                self._group, isolation_level="read_committed", fetch_wait_max_ms=5, **small
            )
        reader = self._readers[name]
        with failing_as(f"read {self.name}"):
            reader.assign([TopicPartition(self.topic, partition, start)])
            try:
                while not cancelled():
                    if (message := reader.poll(0.1)) is None:
                        continue
                    error, offset = message.error(), message.offset() or 0
                    if error and error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    if not error and offset < end:
                        yield message
                    if offset + (not error) >= end:
                        return
                raise InterruptedRestoreError
            finally:
                reader.unassign()

    def _parse(self, message: Message) -> tuple[int, str, bytes | None]:
        index, _, name = (message.key() or b"").decode(errors="replace").partition("/")
        if not (index.isdecimal() and name):
            place = f"partition {message.partition()}, offset {message.offset()}"
            raise CorruptError(f"{self.name} holds a message that driftd did not write, at {place}")
        return int(index), name, message.value()

    def _join(self, name: str, chunks: list[bytes]) -> bytes:
        if not chunks or int.from_bytes(chunks[0][:4], "little") != len(chunks):
            raise CorruptError(f"{self.name} holds only part of the entry {name!r}; {AFRESH}")
        return b"".join(memoryview(chunk)[4:] for chunk in chunks)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Sender]:
        """Send within the transaction that the next `commit` ends."""
        if self._sender is None:
            sender = Sender(self._cluster, transactional_id=self._transactional_id)
            with failing_as("start transactions (without them, use --state-dir)"):
                _retry(sender.producer.init_transactions)
            self._sender = sender
        try:
            if not self._open:
                self._sender.producer.begin_transaction()
                self._open = True
            yield self._sender
        except KafkaException as error:
            self.abort()
            raise AbortedError(f"the transaction on {self.name} failed: {reason(error)}") from None

    def commit(self, writes: Writes) -> None:
        arrived: dict[tuple[int, str], list[int]] = {}
        with self.transaction() as sender:
            for partition, entries in writes.items():
                for name, data in entries.items():
                    offsets = arrived[partition, name] = []
                    self._send(sender, partition, name, data or b"", offsets)
            # Flushing first means that a new owner finds this transaction open, and waits for it.
            sender.flush()
            if covering := self.covering:
                _retry(lambda seconds: sender.producer.send_offsets_to_transaction(*covering, seconds))
            _retry(sender.producer.commit_transaction)
        self._open = False
        for (partition, name), offsets in arrived.items():
            self._offsets[partition][name] = offsets
            if not offsets:
                del self._offsets[partition][name]

    def _send(self, sender: Sender, partition: int, name: str, data: bytes, offsets: list[int]) -> None:
        count = -(-len(data) // _CHUNK)
        for index in range(count):
            value = count.to_bytes(4, "little") + data[index * _CHUNK : (index + 1) * _CHUNK]
            sender.send(
                self.topic,
                value,
                f"{index}/{name}".encode(),
                lambda m: offsets.append(m.offset() or 0),
                partition=partition,
            )
        for index in range(count, len(self._offsets[partition].get(name, ()))):
            sender.send(self.topic, None, f"{index}/{name}".encode(), partition=partition)

    def abort(self) -> None:
        """The next producer has the same transactional id, so its start settles whatever this one cannot."""
        sender, self._sender, was_open, self._open = self._sender, None, self._open, False
        if sender and was_open:
            with contextlib.suppress(KafkaException):
                sender.producer.abort_transaction(10)

    def release(self, partition: int) -> None:
        self._offsets.pop(partition, None)
        self._cached.pop(partition, None)

    def close(self) -> None:
        self.abort()
        for reader in self._readers.values():
            reader.close()


def _retry(call: Callable[[float], object]) -> None:
    deadline = time.monotonic() + _SECONDS
    while True:
        try:
            call(10.0)
            return
        except KafkaException as error:
            if not error.args[0].retriable() or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
