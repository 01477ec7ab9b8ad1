"""Checkpoints in a compacted topic, written in transactions. Partition n holds the state of partition n.

An entry is cut into chunks. A chunk's key is "<index>/<name>", and its value is the number of chunks
(u32, little-endian) followed by its bytes.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice

from confluent_kafka import OFFSET_BEGINNING, Message

from driftd.kafka.changelog_topic import ChangelogTopic
from driftd.kafka.cluster import Cluster
from driftd.kafka.range_reader import RangeReader
from driftd.kafka.scratch import Scratch
from driftd.kafka.sender import Sender
from driftd.kafka.transactions import Transactions
from driftd.state.codec import CorruptError
from driftd.state.head import AFRESH
from driftd.state.store import Changes, InterruptedRestoreError, Writes, entries_of, never

_CHUNK = 900_000
_BURST = 256 << 10
"""A checkpoint waits for the broker after so many bytes, or it would crowd out the predictions.

That grows with each second that it has taken, so that a slow link cannot make the transaction time out.
"""
_CACHED_BYTES = 2 << 30
"""A restore keeps so much in memory, and fetches the other entries one by one."""
_COPIED_AT_ONCE = 256
"""Entries go to the scratch file in groups of so many."""


def default_group(topic: str) -> str:
    return f"driftd-{topic}"


class Changelog:
    """The `Store` that is a group's changelog topic."""

    def __init__(self, cluster: Cluster, group: str, room: float = math.inf) -> None:
        """A partition that is restored with more than ``room`` entries gets a scratch file."""
        self.topic = ChangelogTopic(cluster, group)
        self.name = f"topic {self.topic.name}"
        self._cluster, self._group, self._room = cluster, group, room
        self._offsets: dict[int, dict[str, list[int]]] = {}
        """Where the chunks of each entry lie."""
        self._cached: dict[int, dict[str, list[bytes]]] = {}
        """The chunks that a scan has read, and not yet handed over."""
        self._scratch: dict[int, Scratch] = {}
        self._readers: dict[tuple[int, bool], RangeReader] = {}
        self.transactions = Transactions(cluster, group)

    def partitions(self) -> range:
        return range(self._cluster.topic(self.topic.name).partitions)

    def scan(self, partition: int, cancelled: Callable[[], bool]) -> Iterator[tuple[str, bytes]]:
        self._load(partition, cancelled)
        offsets, cached = self._offsets[partition], self._cached[partition]
        if len(offsets) > self._room:
            self._scratch.setdefault(partition, Scratch())
        names = iter(list(offsets))
        while group := list(islice(names, _COPIED_AT_ONCE)):
            if cancelled():
                raise InterruptedRestoreError
            entries = {n: self.join(n, cached.pop(n, []) or self._fetch(partition, n, cancelled)) for n in group}
            self._copy(partition, entries)
            yield from entries.items()

    def _load(self, partition: int, cancelled: Callable[[], bool]) -> None:
        """Read a partition through, and note the latest chunks of each entry."""
        # Reading up to the end of open transactions waits for a crashed owner's to be settled.
        end = self._cluster.offset(self.topic.name, partition, "latest", cancelled)
        offsets: dict[str, list[int]] = {}
        cached: dict[str, list[bytes]] = {}
        size = 0
        messages = self._reader(reads_ahead=True).read(partition, OFFSET_BEGINNING, end, cancelled) if end else ()
        for message in messages:
            index, name, value = self.parse(message)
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

    def use_scratch(self, partition: int) -> None:
        """From now on, keep a copy on local disk of each entry. Blocks while it reads those that are there."""
        if partition not in self._scratch:
            self._scratch[partition] = Scratch()
            entries = self._read_again(partition)
            while group := dict(islice(entries, _COPIED_AT_ONCE)):
                self._copy(partition, group)

    def _read_again(self, partition: int) -> Iterator[tuple[str, bytes]]:
        """Every entry of a partition that has been scanned, in one pass: to fetch each takes far longer."""
        offsets = self._offsets[partition]
        if not (wanted := set(chain.from_iterable(offsets.values()))):
            return
        chunks: dict[str, list[bytes]] = {}
        for message in self._reader(reads_ahead=True).read(partition, min(wanted), max(wanted) + 1):
            if message.offset() in wanted:
                _, name, value = self.parse(message)
                chunks.setdefault(name, []).append(value or b"")
                if len(chunks[name]) == len(offsets[name]):
                    yield name, self.join(name, chunks.pop(name))

    def _copy(self, partition: int, entries: Mapping[str, bytes | None]) -> None:
        if entries and partition in self._scratch:
            self._scratch[partition].put(entries)

    def get(self, partition: int, names: Iterable[str]) -> dict[str, bytes]:
        known, cached = [name for name in names if name in self._offsets[partition]], self._cached[partition]
        found = self._scratch[partition].get(known) if partition in self._scratch else {}
        return found | {n: self.join(n, cached.get(n) or self._fetch(partition, n)) for n in known if n not in found}

    def _fetch(self, partition: int, name: str, cancelled: Callable[[], bool] = never) -> list[bytes]:
        offsets = self._offsets[partition][name]
        messages = self._reader(reads_ahead=False).read(partition, offsets[0], offsets[-1] + 1, cancelled)
        return [self.parse(message)[2] or b"" for message in messages if message.offset() in offsets]

    def _reader(self, *, reads_ahead: bool) -> RangeReader:
        role = threading.get_ident(), reads_ahead
        if role not in self._readers:
            self._readers[role] = RangeReader(self._cluster, self._group, self.topic.name, reads_ahead=reads_ahead)
        return self._readers[role]

    def parse(self, message: Message) -> tuple[int, str, bytes | None]:
        """A chunk's index, the name of its entry, and its value, which is None if the chunk has been deleted."""
        index, _, name = (message.key() or b"").decode(errors="replace").partition("/")
        if not (index.isdecimal() and name):
            place = f"partition {message.partition()}, offset {message.offset()}"
            raise CorruptError(f"{self.name} holds a message that driftd did not write, at {place}")
        return int(index), name, message.value()

    def join(self, name: str, chunks: list[bytes]) -> bytes:
        """The entry that these chunks make. Raises `CorruptError` unless they are all there."""
        if not chunks or int.from_bytes(chunks[0][:4], "little") != len(chunks):
            raise CorruptError(f"{self.name} holds only part of the entry {name!r}; {AFRESH}")
        return b"".join(memoryview(chunk)[4:] for chunk in chunks)

    def commit(self, writes: Writes, beside_loop: Callable[[], bool] = never) -> None:
        arrived: dict[tuple[int, str], list[int]] = {}
        unflushed, started = 0, time.monotonic()
        try:
            with self.transactions.sending(min(writes)) as sender:
                for partition, name, data in entries_of({p: self._copied(p, writes[p]) for p in writes}):
                    self._send(sender, partition, name, data or b"", arrived.setdefault((partition, name), []))
                    unflushed += len(data or b"")
                    if unflushed > _BURST * max(time.monotonic() - started, 1) and beside_loop():
                        sender.flush()
                        unflushed = 0
            self.transactions.commit(min(writes))
        except BaseException:
            for partition in set(writes).intersection(self._scratch):  # their copies are ahead of the topic
                self._scratch[partition].clear()
            raise
        for (partition, name), offsets in arrived.items():
            self._offsets[partition][name] = offsets
            if not offsets:
                del self._offsets[partition][name]

    def _copied(self, partition: int, changes: Changes) -> Changes:
        """The same changes, which go to the partition's scratch file as they are read, if it has one."""
        if partition not in self._scratch:
            yield from changes
            return
        entries = entries_of({partition: changes})
        while group := {name: data for _, name, data in islice(entries, _COPIED_AT_ONCE)}:
            self._copy(partition, group)
            yield from group.items()

    def _send(self, sender: Sender, partition: int, name: str, data: bytes, offsets: list[int]) -> None:
        count = -(-len(data) // _CHUNK)
        for index in range(count):
            value = count.to_bytes(4, "little") + data[index * _CHUNK : (index + 1) * _CHUNK]
            sender.send(
                self.topic.name,
                value,
                f"{index}/{name}".encode(),
                lambda m: offsets.append(m.offset() or 0),
                partition=partition,
            )
        for index in range(count, len(self._offsets[partition].get(name, ()))):
            sender.send(self.topic.name, None, f"{index}/{name}".encode(), partition=partition)

    def release(self, partition: int) -> None:
        self.transactions.release(partition)
        self._offsets.pop(partition, None)
        self._cached.pop(partition, None)
        if scratch := self._scratch.pop(partition, None):
            scratch.clear()

    def close(self) -> None:
        self.transactions.try_to_abort()
        for partition in list(self._offsets):
            self.release(partition)
        for reader in self._readers.values():
            reader.close()
