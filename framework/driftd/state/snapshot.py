"""A snapshot: whole checkpoints in a SQLite file of their own. This writes one, and puts one back into a store."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from driftd.errors import DriftdError
from driftd.state import codec
from driftd.state.head import HEAD, read_head
from driftd.state.positions import furthest, partition_count
from driftd.state.saved import Saved, checkpoints_in
from driftd.state.sqlite import SqliteStore, write_file
from driftd.state.store import Changes, never


@contextlib.contextmanager
def opened(path: Path) -> Iterator[dict[int, Saved]]:
    """The checkpoints in a snapshot or in a ``--state-dir``, as they are now, whatever a worker goes on to write."""
    if not path.exists():
        raise DriftdError(f"cannot read {path}: there is no such file or folder")
    with contextlib.closing(SqliteStore(path, read_only=True)) as store:
        yield checkpoints_in(store)


def save(checkpoints: Mapping[int, Saved], path: Path) -> None:
    """The file appears whole or not at all."""
    write_file(path, {number: _entries(saved, saved.names) for number, saved in checkpoints.items()})


def replacing(names: Iterable[str], saved: Saved | None, positions: dict[str, Any] | None) -> Changes:
    """The changes that turn a partition with these entries into ``saved``, at other ``positions`` if given.

    As in any checkpoint, the head comes last.
    """
    yield from ((name, None) for name in names if not saved or name not in saved.names)
    if saved:
        yield from _entries(saved, (name for name in saved.names if name != HEAD))
        head, tables = read_head(saved.store, saved.number) or (saved.head, {})
        head.positions = head.positions if positions is None else positions
        yield HEAD, codec.encoder(HEAD, msgspec.structs.asdict(head), tables)


def restore_folder(snapshot: Mapping[int, Saved], folder: Path, *, rewind: bool) -> bool:
    """Replace all that a ``--state-dir`` holds, in one transaction. Returns whether it kept positions of its own."""
    with contextlib.closing(SqliteStore(folder)) as store:
        numbers = store.partitions()
        own = {} if rewind else {n: found[0].positions for n in numbers if (found := read_head(store, n))}
        for number, positions in own.items():
            if number not in snapshot or partition_count(positions) != partition_count(snapshot[number].head.positions):
                raise DriftdError(
                    f"{folder} has other partitions than the snapshot, so it cannot keep its offsets; "
                    "give --rewind to replace them too"
                )
        own = {number: furthest(positions, snapshot[number].head.positions) for number, positions in own.items()}
        names = {number: [name for name, _ in store.scan(number, never)] for number in numbers}
        store.commit({n: replacing(names.get(n, ()), snapshot.get(n), own.get(n)) for n in {*numbers, *snapshot}})
    return bool(own)


def _entries(saved: Saved, names: Iterable[str]) -> Changes:
    return ((name, partial(saved.entry, name)) for name in sorted(names))
