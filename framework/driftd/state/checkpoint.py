"""A partition with its position in the input, restored from a store and saved to it as one."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from driftd.contracts.formats import Record
from driftd.pipeline.config import Config
from driftd.pipeline.incidents import Incidents
from driftd.pipeline.ledger import Role
from driftd.pipeline.partition import FILE, HORIZON, Partition
from driftd.records.schema import SavedSchema
from driftd.records.values import composed
from driftd.state import codec
from driftd.state.compatibility import check_head, is_false_start
from driftd.state.entries import Entries
from driftd.state.head import AFRESH, HEAD, Head, TrainerCounts, head_entry, prefixes_for, read_head, reading
from driftd.state.store import Changes, Readable, Store, never
from driftd.state.stored_trainer import MAIN_KEYS, StoredTrainer, prefix_of


def check_seed(config: Config, seed: Store) -> bool:
    """Whether a store has models from ``replay``; raises if they cannot be used."""
    saved = read_head(seed, FILE)
    if not saved or is_false_start(saved[0], config, seed.name):
        return False
    check_head(saved[0], config, seed.name, is_history=True)
    return True


class Checkpointed:
    """A partition, and what it takes to bring a store up to date with it."""

    def __init__(
        self,
        config: Config,
        store: Readable,
        number: int,
        *,
        room: int,
        seed: Store | None = None,
        tests: Sequence[Record] = (),
        cancelled: Callable[[], bool] = never,
    ) -> None:
        """Restore a partition with at most ``room`` keys in memory, or start it if it is new."""
        entries = store.scan(number, cancelled)
        first = next(entries, None)  # once a scan has begun, the store can be asked for the head
        head, tables = read_head(store, number) or (None, {})
        self.stored_positions: dict[str, Any] = head.positions if head else {}
        """Those that the store had. They are `positions` too, unless that checkpoint was a false start."""
        abandoned = []
        if head and first and is_false_start(head, config, store.name):
            abandoned = [name for name, _ in chain([first], entries) if name != HEAD]
            head = None
        elif head:
            check_head(head, config, store.name)
        elif first:
            raise codec.CorruptError(f"{store.name} has lost the head of its checkpoint; {AFRESH}")
        history_head, _ = (read_head(seed, FILE) if seed else None) or (None, {})

        self._models = (head.models if head else {}) | {config.compiled.fingerprint: config.model.parts}
        own = Entries(partial(store.get, number), self._models)
        history = Entries(partial(seed.get, FILE), history_head.models) if seed and history_head else None
        stored = {
            name: StoredTrainer(prefix, own, history if not name or name.startswith(HORIZON) else None)
            for name, prefix in prefixes_for(head or history_head, config).items()
        }
        start = head or history_head
        self.partition = Partition(config, number, start.schema if start else SavedSchema(), tests, stored)
        self._trainers = [(stored[name], trainer) for name, trainer in self.partition.trainers.items()]
        self._main = stored[""]
        self.positions: dict[str, Any] = head.positions if head else {}
        """How far the input has been read, in whatever form its source needs."""
        self._saved_positions = msgspec.msgpack.encode(self.positions)
        self._orphans: list[str] = abandoned
        for own_stored, trainer in self._trainers:
            with reading(store, number, f"{own_stored.prefix}shared"):
                own_stored.restore_shared(trainer, is_new=head is None)
        if history_head and config.settings.id:
            issued, most = history_head.trainers[self._main.prefix].issued, history_head.settings.max_waiting
            self._main.follow_history(self.partition.main, issued, history_head.clock.now, most, is_new=not head)
        if head and first:
            self._restore(store, head, tables, chain([first], entries), room)
        self._counts_at_restore = self._label_counts()

    def _label_counts(self) -> Counter[str]:
        return self.partition.counts + Counter(unmatched=len(self.partition.main.join.ledger.queues[Role.EARLY]))

    def labels_since_restore(self) -> Counter[str]:
        """What the counts have gained. A label that still waits for its record counts as unmatched."""
        return self._label_counts() - self._counts_at_restore

    def _restore(
        self, store: Readable, head: Head, tables: codec.Sections, entries: Iterator[tuple[str, bytes]], room: int
    ) -> None:
        partition, by_prefix = self.partition, {stored.prefix: (stored, t) for stored, t in self._trainers}
        partition.clock = head.clock
        if partition.incidents and head.incidents:
            partition.incidents = Incidents(partition.config, partition.number, partition.counts, head.incidents)
        partition.restore_windows(head.windows, tables)
        loose = {}
        for name, data in entries:
            if name.startswith(MAIN_KEYS) and composed(name) != name:
                loose[composed(name)] = name.removeprefix(MAIN_KEYS)
            with reading(store, partition.number, name):
                if (prefix := prefix_of(name)) in by_prefix:
                    stored, trainer = by_prefix[prefix]
                    stored.restore(trainer, name, data, room)
                elif name != HEAD:
                    codec.unpack(name, data)  # or it is the name that is damaged
                    self._orphans.append(name)  # of a validation or horizon that is no longer asked for
        if loose:
            # An old checkpoint may hold a key with loose accents. If it has both spellings, the composed one goes on.
            for name in sorted(loose.keys() - store.get(partition.number, list(loose)).keys()):
                partition.schema.note_spelling(None, loose[name])
        partition.feature_drift.restore(head.feature_drift, tables)
        for stored, trainer in self._trainers:
            stored.finish_restoring(trainer)
            progress = head.trainers.get(stored.prefix, TrainerCounts({}, 0, 0))
            if stored.entries(trainer) != progress.entries:
                problem = f"has {stored.entries(trainer)} of the {progress.entries} entries of its checkpoint"
                raise codec.CorruptError(f"{store.name} {problem}; restore a backup or, {AFRESH}")
            progress.give_to(trainer)
        prefixes = {name: stored.prefix for name, (stored, _) in zip(partition.trainers, self._trainers, strict=True)}
        if head.settings.positive != partition.config.settings.positive:
            partition.config.notices.say("--positive has changed, so the figures start afresh")
            return
        for name, tally in partition.tallies(prefixes).items():
            tally.restore(tables.get(name, {}))

    def key_names(self, store: Store, number: int) -> list[str]:
        """Those in memory, and the cold ones."""
        stored = (name.removeprefix(MAIN_KEYS) for name, _ in store.scan(number, never) if name.startswith(MAIN_KEYS))
        return list(dict.fromkeys([*self.partition.main.engine.names, *stored]))

    @property
    def keys(self) -> int:
        """How many are in memory."""
        return len(self.partition.main.engine.slots)

    @property
    def cold_keys(self) -> int:
        """How many are in the store alone."""
        return self._main.cold

    @property
    def written_keys(self) -> int:
        """How many the last `changes` wrote or deleted."""
        return self._main.written

    def evict(self, room: int) -> None:
        """Leave all but ``room`` keys to the store. Call it only when every change is committed."""
        for stored, trainer in self._trainers:
            stored.evict(trainer, room)

    def changes(self) -> Changes | None:
        """The entries that bring the store up to date; None if the input has not moved."""
        positions = msgspec.msgpack.encode(self.positions)
        if positions == self._saved_positions and not self.partition.main.changed:
            return None
        partition = self.partition
        changes = [stored.changes(trainer, partition.clock.now) for stored, trainer in self._trainers]
        orphans = dict.fromkeys(self._orphans).items()
        self._saved_positions, self._orphans = positions, []
        return chain(orphans, *changes, [head_entry(partition, self._models, self.positions, self._trainers)])
