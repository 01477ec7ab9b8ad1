"""The head of a checkpoint: the one entry that every checkpoint writes, and that explains the others."""

import contextlib
import copy
import time
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from driftd.engine.parts import Parts
from driftd.errors import DriftdError
from driftd.pipeline.clock import Clock
from driftd.pipeline.config import Config
from driftd.pipeline.feature_drift import SavedDrift
from driftd.pipeline.incidents import SavedIncidents
from driftd.pipeline.partition import FILE, HORIZON, Partition, trainer_names
from driftd.pipeline.sampling import Sample
from driftd.pipeline.trainer import Trainer
from driftd.pipeline.windows.gathering import SavedWindows
from driftd.records.schema import SavedSchema
from driftd.settings import Settings
from driftd.state import codec
from driftd.state.entries import Entries
from driftd.state.store import Change, Readable
from driftd.state.stored_trainer import StoredTrainer, prefix_for

HEAD = "head"
AFRESH = "to start afresh, use another --group or an empty --state-dir"


class TrainerCounts(msgspec.Struct):
    """One trainer's counters, the last number that its ledger gave out, and how many entries it has."""

    counts: dict[str, int]
    issued: int
    entries: int
    samples: dict[str, Sample] = {}

    @staticmethod
    def of(trainer: Trainer, entries: int) -> "TrainerCounts":
        return TrainerCounts(dict(trainer.counts), trainer.join.ledger.issued, entries, trainer.join.ledger.samples)

    def give_to(self, trainer: Trainer) -> None:
        trainer.counts.update(self.counts)
        trainer.join.ledger.issued = self.issued
        trainer.join.ledger.samples |= copy.deepcopy(self.samples)


class Head(msgspec.Struct):
    """The header of that entry. The tables of the metrics and the field monitors go with it, as its arrays."""

    settings: Settings
    model: str
    """The fingerprint of the parts in use."""
    models: dict[str, Parts]
    """The parts of every model that the partition has had, since an entry stays as it is until its key is used."""
    positions: dict[str, Any]
    schema: SavedSchema
    clock: Clock
    trainers: dict[str, TrainerCounts]
    """By the prefix of their entries."""
    feature_drift: SavedDrift = msgspec.field(default_factory=SavedDrift)
    written: float | None = None
    """When the checkpoint was made, in seconds since 1970. An old one may not say."""
    prefixes: dict[str, str] = {}
    """By name, those of the trainers. A horizon keeps its prefix when it is spelled in another way."""
    windows: SavedWindows | None = None
    incidents: SavedIncidents | None = None


def head_entry(
    partition: Partition,
    models: dict[str, Parts],
    positions: dict[str, Any],
    trainers: Sequence[tuple[StoredTrainer, Trainer]],
) -> tuple[str, Change]:
    """The head that goes with the `StoredTrainer.changes` that these trainers gave last."""
    feature_drift, tables = partition.feature_drift.saved()
    windows, window_tables = partition.windows.saved() if partition.windows else (None, {})
    prefixes = {name: stored.prefix for name, (stored, _) in zip(partition.trainers, trainers, strict=True)}
    head = Head(
        partition.config.settings,
        partition.config.compiled.fingerprint,
        models,
        positions,
        partition.schema.saved,
        partition.clock,
        {s.prefix: TrainerCounts.of(t, s.entries(t)) for s, t in trainers},
        feature_drift,
        time.time(),
        prefixes,
        windows,
        partition.incidents.saved if partition.incidents else None,
    )
    tables |= window_tables
    tables |= {name: tally.tables for name, tally in partition.tallies(prefixes).items()}
    return HEAD, codec.encoder(HEAD, msgspec.structs.asdict(head), tables)


def read_head(store: Readable, number: int) -> tuple[Head, codec.Sections] | None:
    if not (data := store.get(number, [HEAD]).get(HEAD)):
        return None
    with reading(store, number, HEAD):
        fields, tables = Entries(lambda names: {}, {}).unpack(HEAD, data).split()
        try:
            return msgspec.convert(fields, Head), tables
        except msgspec.ValidationError as error:
            raise DriftdError(f"it seems to have been written by a later release ({error})") from None


def prefixes_for(head: Head | None, config: Config) -> dict[str, str]:
    """The prefix of each trainer's entries: that which the checkpoint has for it, or else one made of its name."""
    saved = dict(head.prefixes) if head else {}
    for before, now in same_horizons(head.settings, config.settings).items() if head else ():
        saved[HORIZON + now] = saved.get(HORIZON + before) or prefix_for(HORIZON + before)
    progress = head.trainers if head else {}
    active = [
        name for name, prefix in saved.items() if prefix in progress and not progress[prefix].counts.get("retired")
    ]
    return {name: saved.get(name) or prefix_for(name) for name in trainer_names(config, active)}


def same_horizons(before: Settings, now: Settings) -> dict[str, str]:
    """Today's spelling of each saved horizon that is still there."""
    found = {horizon.name: horizon.name for horizon in before.horizons if horizon in now.horizons}
    for old in before.horizons:
        for new in now.horizons:
            if old.name not in found and new.name not in found.values() and old.length == new.length:
                found[old.name] = new.name
    return found


def place_in(store: Readable, number: int) -> str:
    """How an error message names one partition of a store."""
    return store.name if number == FILE else f"{store.name}, partition {number}"


@contextlib.contextmanager
def reading(store: Readable, number: int, name: str) -> Iterator[None]:
    """Say of any error which entry it is about."""
    try:
        yield
    except DriftdError as error:
        place = place_in(store, number)
        raise type(error)(f"cannot restore {name!r} from {place}: {error}. Nothing was changed; {AFRESH}") from None


def settings_to_read(saved: Settings, plugins: Sequence[str]) -> Settings:
    """The stored options, for looking only. They must never cause code to run, through a plugin file or a pickle."""
    return msgspec.structs.replace(saved, plugin=tuple(plugins), allow_pickle=False, validation=None)
