"""Everything that waits: records for labels, labels for records. Kept in pages, for checkpoints."""

import enum
import math
from collections import OrderedDict

import msgspec

from driftd.pipeline.sampling import Sample

PAGE = 256
"""A page holds the entries of this many consecutive numbers."""


class Role(enum.IntEnum):
    """Why an entry waits."""

    HELD = 0
    """A record whose label is held back by ``--label-delay``."""
    WAITING = 1
    """A record that awaits the label with its id."""
    EARLY = 2
    """A label that awaits its record."""
    LEARNED = 3
    """An id whose label has been taken, kept to recognise duplicates."""


class Entry(msgspec.Struct, array_like=True, gc=False, eq=False):
    """A record, label or id that waits."""

    role: Role
    id: str | None
    stamp: float
    """The time by which it falls due or times out."""
    key: str = ""
    label: list[float] | None = None
    kept_row: int = 0
    """Where the engine keeps the record; 0 if it keeps nothing."""
    repeats: int = 1
    scored: bool = True
    memos: dict[str, float] | None = None
    arrived: float = 0.0
    """The partition's clock when the record came."""
    number: int = 0
    """Its place in the order of arrival, which the ledger gives it."""
    weight: float = 1.0
    offset: int = 0
    """How many seconds the record's local clock is ahead of UTC."""
    time: float = math.nan
    """The record's own time."""
    draw: float = 0.0
    """What decides whether it stays when room is short; see `Sample`."""
    records: int = 1
    """How many of its key's records it stands for, where a delay counts those: itself, and the next with no entry."""


class Ledger:
    """The entries, by role and by page, and the pages that have changed since the last checkpoint."""

    def __init__(self) -> None:
        self.queues: list[OrderedDict[int, Entry]] = [OrderedDict() for _ in Role]
        """For each role, by number, oldest first."""
        self._by_id: list[dict[str, dict[str, Entry]]] = [{} for _ in Role]
        """For each role, by id and then by key, since an id need only be unique within its key."""
        self.samples = {"by id": Sample(), "held": Sample()}
        self.pages: dict[int, dict[int, Entry]] = {}
        self.changed: set[int] = set()
        self.issued = 0

    def add(self, entry: Entry) -> Entry:
        """Give a new entry the next number, and file it."""
        self.issued += 1
        entry.number = self.issued
        self.enter(entry)
        self.changed.add(entry.number // PAGE)
        return entry

    def enter(self, entry: Entry) -> None:
        """File an entry that already has its number. Entries must come in the order of their numbers."""
        self.queues[entry.role][entry.number] = entry
        if entry.id is not None:
            self._by_id[entry.role].setdefault(entry.id, {})[entry.key] = entry
        self.pages.setdefault(entry.number // PAGE, {})[entry.number] = entry

    def remove(self, entry: Entry) -> None:
        page = entry.number // PAGE
        del self.queues[entry.role][entry.number], self.pages[page][entry.number]
        if entry.id is not None:
            del (by_key := self._by_id[entry.role][entry.id])[entry.key]
            if not by_key:
                del self._by_id[entry.role][entry.id]
        if not self.pages[page]:
            del self.pages[page]
        self.changed.add(page)

    def find(self, role: Role, id_: str, key: str) -> Entry | None:
        """The entry of an id within a key. A label may name no key, and then fits any, as long as only one has it."""
        if (by_key := self._by_id[role].get(id_)) is None:
            return None
        if not key and len(by_key) == 1:
            return next(iter(by_key.values()))
        return by_key.get(key) or by_key.get("")

    def keys_with(self, role: Role, id_: str) -> int:
        return len(self._by_id[role].get(id_, ()))

    def restamp(self, entry: Entry, stamp: float) -> None:
        entry.stamp = stamp
        self.touch(entry)

    def touch(self, entry: Entry) -> None:
        """Note that an entry has been changed."""
        self.changed.add(entry.number // PAGE)
