"""What a store of checkpoints must do."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol

Writes = Mapping[int, Mapping[str, bytes | None]]
"""Entries by partition and name. None deletes one."""


class InterruptedRestoreError(Exception):
    """The partition was taken away while it was being read."""


class Store(Protocol):
    """Named entries for each partition. Failures are raised as `DriftdError`."""

    name: str
    """Where it is, for messages."""

    def partitions(self) -> Iterable[int]:
        """The numbers of those that may have entries."""

    def scan(self, partition: int, cancelled: Callable[[], bool]) -> Iterator[tuple[str, bytes]]:
        """Every committed entry, once each, in no order. Blocks; may run beside the other calls."""

    def get(self, partition: int, names: Iterable[str]) -> dict[str, bytes]:
        """Those of the entries that exist, in a partition that has been scanned."""

    def commit(self, writes: Writes) -> None:
        """Make all of the writes or none. Blocks until they are durable."""

    def release(self, partition: int) -> None:
        """Free what is held in memory for a partition."""

    def close(self) -> None: ...
