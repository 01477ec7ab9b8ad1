"""A partition's checkpoint, opened to be asked, copied or taken over rather than to be kept up to date."""

import copy
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import msgspec

from driftd.errors import DriftdError
from driftd.pipeline.config import Config
from driftd.pipeline.incidents import Incidents
from driftd.pipeline.partition import FILE, Partition
from driftd.settings import Settings
from driftd.state import codec
from driftd.state.compatibility import check_head
from driftd.state.entries import Entries
from driftd.state.head import Head, head_entry, place_in, prefixes_for, read_head
from driftd.state.store import Changes, Readable, never
from driftd.state.stored_trainer import MAIN_KEYS, StoredTrainer, prefix_for, prefix_of

OWN_OPTIONS = ("plugin", "allow_pickle", "interpret")
"""These are never taken from a checkpoint, since opening one must not cause code to run."""


class Saved(NamedTuple):
    """One whole checkpoint in a store, with the names of its entries."""

    store: Readable
    number: int
    head: Head
    names: Collection[str]

    @staticmethod
    def checked(store: Readable, number: int, names: Collection[str]) -> "Saved":
        """Raises `CorruptError` unless these are all the entries that the head counts."""
        if not (found := read_head(store, number)):
            raise codec.CorruptError(f"{place_in(store, number)} has lost the head of its checkpoint")
        counts = Counter(prefix_of(name) for name in names)
        for prefix, progress in found[0].trainers.items():
            if counts[prefix] != progress.entries:
                problem = f"has {counts[prefix]} of the {progress.entries} entries of its checkpoint"
                raise codec.CorruptError(f"{place_in(store, number)} {problem}")
        return Saved(store, number, found[0], names)

    def entry(self, name: str) -> bytes:
        return self.store.get(self.number, [name])[name]

    def knows(self, key: str) -> bool:
        return MAIN_KEYS + key in self.names

    @property
    def keys(self) -> list[str]:
        return [name.removeprefix(MAIN_KEYS) for name in self.names if name.startswith(MAIN_KEYS)]

    def config(self, own: Settings, *, evaluate: bool) -> Config:
        """The saved settings, with the `OWN_OPTIONS` of ``own``. No validation runs."""
        options = {name: value for name, value in msgspec.structs.asdict(own).items() if name in OWN_OPTIONS}
        settings = msgspec.structs.replace(
            self.head.settings, **options, validation=None, migrate=False, skip_labels=()
        )
        try:
            config = Config(settings, evaluate=evaluate)
        except DriftdError as error:
            if self.head.settings.plugin and not own.plugin:
                files = ", ".join(self.head.settings.plugin)
                hint = f"{self.store.name} was made with plugin files ({files}); if you trust them, give --plugin"
                raise type(error)(f"{error}. {hint}") from None
            raise
        config.validator = None
        config.check_lasting_state()
        check_head(self.head, config, self.store.name)
        return config

    def open(self, config: Config, history: "Saved | None", *, with_ledger: bool) -> Partition:
        """The partition, with no key in memory yet: `Trainer.recall` reads those that are wanted."""
        head, own, past = self.head, self._entries(), history._entries() if history else None
        stored = {name: StoredTrainer(prefix, own, past) for name, prefix in prefixes_for(head, config).items()}
        partition = Partition(config, self.number, head.schema, (), stored)
        partition.clock = copy.deepcopy(head.clock)
        if partition.incidents and head.incidents:
            partition.incidents = Incidents(config, self.number, partition.counts, copy.deepcopy(head.incidents))
        if head.windows and with_ledger:
            partition.restore_windows(
                copy.deepcopy(head.windows), (read_head(self.store, self.number) or (head, {}))[1]
            )
        for name, trainer in partition.trainers.items():
            prefix = stored[name].prefix
            stored[name].cold = len(self.names)
            head.trainers[prefix].give_to(trainer)
            stored[name].restore_shared(trainer, is_new=False)
            if with_ledger:
                for page in self.names:
                    if page.startswith(f"{prefix}page/"):
                        stored[name].restore(trainer, page, self.entry(page), room=0)
            stored[name].finish_restoring(trainer)
        return partition

    def _entries(self) -> Entries:
        return Entries(partial(self.store.get, self.number), self.head.models)


def checkpoints_in(store: Readable) -> dict[int, Saved]:
    """The checkpoint of each partition, after verifying every entry. Raises if there is none."""
    found = {n: Saved.checked(store, n, set(_verified(store, n))) for n in store.partitions()}
    if not found:
        raise DriftdError(f"{store.name} holds no checkpoint yet")
    return found


def without_history(saved: Mapping[int, Saved]) -> tuple[dict[int, Saved], Saved | None]:
    """Beside a topic's partitions, that of a file is the history from which their new keys start."""
    numbered = {number: own for number, own in saved.items() if number != FILE}
    return (numbered, saved.get(FILE)) if numbered else (dict(saved), None)


def whole_checkpoint(partition: Partition, positions: dict[str, Any]) -> Changes:
    """Every entry of a partition that is all in memory, and that no store keeps up to date."""
    config = partition.config
    models = {config.compiled.fingerprint: config.model.parts}
    nothing = Entries(lambda names: {}, models)
    trainers = [
        (StoredTrainer(prefix_for(name), nothing, None), trainer) for name, trainer in partition.trainers.items()
    ]
    for stored, trainer in trainers:
        trainer.changed, trainer.join.ledger.changed = set(trainer.engine.names), set(trainer.join.ledger.pages)
        yield from stored.changes(trainer, -math.inf)
    yield head_entry(partition, models, positions, trainers)


def _verified(store: Readable, number: int) -> Iterator[str]:
    for name, data in store.scan(number, never):
        try:
            codec.unpack(name, data)
        except codec.CorruptError as error:
            raise codec.CorruptError(f"cannot read {name!r} from {place_in(store, number)}: {error}") from None
        yield name
