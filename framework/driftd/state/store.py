"""What a store of checkpoints must do."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol

Change = bytes | Callable[[], bytes] | None
"""An entry, or what makes it when its turn comes to be written. None deletes it."""
Changes = Iterable[tuple[str, Change]]
"""By name, each name once. They can be read only once, since they may be made as they are read."""
Writes = Mapping[int, Changes]


def never() -> bool:
    """For a wait that nothing cancels."""
    return False


def entries_of(writes: Writes) -> Iterator[tuple[int, str, bytes | None]]:
    for partition, changes in writes.items():
        for name, change in changes:
            yield partition, name, change() if callable(change) else change


class InterruptedRestoreError(Exception):
    """The partition was taken away while it was being read."""


class Readable(Protocol):
    """Named entries for each partition. Failures are raised as `DriftdError`."""

    name: str
    """Where it is, for messages."""

    def partitions(self) -> Iterable[int]:
        """The numbers of those that may have entries."""

    def scan(self, partition: int, cancelled: Callable[[], bool]) -> Iterator[tuple[str, bytes]]:
        """Every committed entry, once each, in no order. Blocks; may run beside the other calls."""

    def get(self, partition: int, names: Iterable[str]) -> dict[str, bytes]:
        """Those of the entries that exist, in a partition that has been scanned."""


class Store(Readable, Protocol):
    """Entries that can also be written."""

    def commit(self, writes: Writes, beside_loop: Callable[[], bool] = never) -> None:
        """Make all of the writes or none. Blocks until they are durable.

        While ``beside_loop``, records are being predicted meanwhile, and matter more than speed.
        """

    def release(self, partition: int) -> None:
        """Free what is held in memory for a partition."""

    def close(self) -> None: ...
