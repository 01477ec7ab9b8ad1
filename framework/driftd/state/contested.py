"""A partition with challengers. Each has a whole checkpoint of its own among the partition's entries.

The main model's entries are where they always are, so nothing that reads a store need know of the others. A promotion
exchanges the entries of two models, in its first checkpoint.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from driftd.errors import UsageError, first_line
from driftd.pipeline.challengers import FORMER
from driftd.pipeline.comparison import Comparison
from driftd.pipeline.config import Config
from driftd.pipeline.incidents import Incidents, SavedIncidents
from driftd.pipeline.windows.gathering import SavedWindows
from driftd.state import codec
from driftd.state.checkpoint import Checkpointed
from driftd.state.head import HEAD, read_head
from driftd.state.store import Change, Changes, Readable

log = logging.getLogger("driftd")

_OF_THE_OUTPUTS = ("events", "events skipped", "events rejected", "flags", "incidents")


class _Share:
    """The entries of one model, under the names that they would have alone."""

    def __init__(self, store: Readable, prefix: str, others: Collection[str] = ()) -> None:
        self.name = f"{store.name}, challenger {prefix[1:-1]}" if prefix else store.name
        self.partitions = store.partitions
        self._store, self._prefix, self._others = store, prefix, tuple(others)
        self.moved: dict[str, bytes] | None = None
        """Entries that have come from another share. They answer until the store is sure to have them here."""
        self._unwritten: dict[str, Change] = {}

    def receive(self, entries: dict[str, bytes], displaced: Iterable[str]) -> None:
        self.moved, self._unwritten = entries, {**dict.fromkeys(displaced), **entries}

    def scan(self, partition: int, cancelled: Callable[[], bool]) -> Iterator[tuple[str, bytes]]:
        if self.moved is not None:
            return iter(self.moved.items())
        entries = self._store.scan(partition, cancelled)
        return self._inside(e for e in entries if e[0].startswith(self._prefix) and not e[0].startswith(self._others))

    def get(self, partition: int, names: Iterable[str]) -> dict[str, bytes]:
        if self.moved is not None:
            return {name: self.moved[name] for name in names if name in self.moved}
        return dict(self._inside(self._store.get(partition, [self._prefix + name for name in names]).items()))

    def _inside(self, entries: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
        for name, data in entries:
            yield (own := name.removeprefix(self._prefix)), codec.renamed(data, name, own)

    def stored(self, changes: Changes) -> Changes:
        """The same changes as the store names them. Those before them must have been committed."""
        if self._unwritten:
            merged, self._unwritten = self._unwritten | dict(changes), {}
            changes = sorted(merged.items(), key=lambda entry: entry[0] == HEAD)
        else:
            self.moved = None
        return ((self._prefix + name, change and partial(self._outside, name, change)) for name, change in changes)

    def _outside(self, name: str, change: bytes | Callable[[], bytes]) -> bytes:
        return codec.renamed(change() if callable(change) else change, name, self._prefix + name)


class Contested(Checkpointed):
    """The main model, whose checkpoints take in those of its challengers."""

    def __init__(self, config: Config, store: Readable, number: int, **options: Any) -> None:
        prefixes, wanted = {name: f"@{name}/" for name in config.challengers}, config.settings.promote or FORMER
        self._share = _Share(store, "", [*prefixes.values(), f"@{wanted}/"])
        self._shares = {name: _Share(store, prefix) for name, prefix in prefixes.items()}
        replaced = self._promote(store, number, wanted, options["cancelled"])
        super().__init__(config, self._share, number, **options)
        options["seed"] = None
        self.challengers = {
            name: Checkpointed(own, self._shares[name], number, **options) for name, own in config.challengers.items()
        }
        if replaced:
            self._take_over(self.challengers[replaced])
        self.comparisons: dict[str, Comparison] = {}
        for name, held in self.challengers.items():
            saved = msgspec.convert(held.positions.get("comparison"), Comparison | None)
            self.comparisons[name] = saved if saved and saved.against == wanted else Comparison(wanted)
            held.positions = {"comparison": self.comparisons[name]}

    def _promote(self, store: Readable, number: int, wanted: str, cancelled: Callable[[], bool]) -> str | None:
        """Returns the name of the model that has been the main one so far, if that is now a challenger."""
        self._vacated: list[str] = []
        next(store.scan(number, cancelled), None)
        found = read_head(store, number)
        if not found or (replaced := found[0].settings.promote or FORMER) not in self._shares:
            return None
        source = _Share(store, f"@{wanted}/")
        if not (promoted := dict(source.scan(number, cancelled))):
            raise UsageError(f"{store.name} has no challenger {wanted} to promote; run it as a --challenger first")
        former = dict(self._share.scan(number, cancelled))
        self._shares[replaced].receive(former, ())
        self._share.receive(promoted, former)
        self._vacated = [f"@{wanted}/{name}" for name in promoted]
        log.info("%s is now the main model, and %s a challenger", wanted, replaced)
        return replaced

    def _take_over(self, former: Checkpointed) -> None:
        """Where the input stands, and what has been said of it, stay with the main model."""
        self.positions, self.stored_positions = former.positions, former.stored_positions
        own, others = self.partition, former.partition
        for name in _OF_THE_OUTPUTS:
            own.counts[name] = others.counts[name]
        if others.windows:
            own.restore_windows(*others.windows.saved())
            others.restore_windows(SavedWindows(), {})
        if others.incidents:
            own.incidents = Incidents(own.config, own.number, own.counts, others.incidents.saved)
            others.incidents = Incidents(others.config, own.number, others.counts, SavedIncidents())

    def fail(self, name: str, error: Exception) -> None:
        log.error("challenger %s has stopped at its last checkpoint, since it raised %s", name, first_line(error))
        del self.challengers[name]

    def evict(self, room: int) -> None:
        for share in self._share, *self._shares.values():
            share.moved = None
        super().evict(room)
        for held in self.challengers.values():
            held.evict(room)

    def changes(self) -> Changes | None:
        if (own := super().changes()) is None:
            return None
        others = [
            share.stored((self.challengers[name].changes() if name in self.challengers else None) or ())
            for name, share in self._shares.items()
        ]
        vacated, self._vacated = dict.fromkeys(self._vacated).items(), []
        return chain(vacated, *others, self._share.stored(own))
