"""Spreads a snapshot over a topic that has gained partitions.

A producer sends a key to its hash modulo their number. So where that has grown from n to a multiple of n, all the keys
of partition p come from partition p modulo n, whatever the hash. It starts as a copy of that one.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from driftd.errors import DriftdError
from driftd.state import codec
from driftd.state.head import HEAD, read_head
from driftd.state.positions import MERGED
from driftd.state.saved import Saved
from driftd.state.stored_trainer import prefix_of
from driftd.streams.topics import ROLES


def grown(saved: Mapping[int, Saved], before: int, now: int) -> dict[int, Saved]:
    if MERGED in (positions := (first := next(iter(saved.values()))).head.positions):
        each = [_moved(positions[MERGED][n % before], now, is_new=n >= before) for n in range(now)]
        return {0: _copy(first, positions | {MERGED: each}, drops_waiting=False)}
    if now % before:
        raise DriftdError(f"the models of {before} partitions cannot be spread over {now}; use a multiple of {before}")
    if first.head.settings.every:
        raise DriftdError("the open windows of --every with --key @key cannot be spread over more partitions")
    # A record's label goes to only one of the copies, and the others would learn the default.
    drops_waiting = first.head.settings.label_default is not None
    parents = {n: saved[n % before] for n in range(now) if n % before in saved}
    return {n: _copy(own, _moved(own.head.positions, now, n >= before), drops_waiting) for n, own in parents.items()}


def _moved(positions: dict[str, Any], partitions: int, is_new: bool) -> dict[str, Any]:
    positions = copy.deepcopy(positions)
    for role in positions.keys() & ROLES:
        positions[role]["topic"]["partitions"] = partitions
        positions[role]["offset"] = 0 if is_new else positions[role]["offset"]
    return positions


def _copy(parent: Saved, positions: dict[str, Any], drops_waiting: bool) -> Saved:
    head, tables = read_head(parent.store, parent.number) or (parent.head, {})
    dropped = {name for name in parent.names if drops_waiting and name.startswith(f"{prefix_of(name)}page/")}
    for name in dropped:
        head.trainers[prefix_of(name)].entries -= 1
    head.positions = positions
    store = _WithHead(parent, codec.encoder(HEAD, msgspec.structs.asdict(head), tables)())
    return Saved(store, parent.number, head, set(parent.names) - dropped)


class _WithHead:
    """A checkpoint's entries, with another head."""

    def __init__(self, parent: Saved, head: bytes) -> None:
        self._store, self._head = parent.store, head
        self.name, self.partitions = parent.store.name, parent.store.partitions

    def scan(self, partition: int, cancelled: Callable[[], bool]) -> Iterator[tuple[str, bytes]]:
        return ((name, self._head if name == HEAD else data) for name, data in self._store.scan(partition, cancelled))

    def get(self, partition: int, names: Iterable[str]) -> dict[str, bytes]:
        return {name: self._head if name == HEAD else data for name, data in self._store.get(partition, names).items()}
