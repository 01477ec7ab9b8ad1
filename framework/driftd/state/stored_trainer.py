"""The entries of one trainer in a store: its keys, hot or cold, and the pages of its ledger."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from unicodedata import normalize

import msgspec

from driftd.contracts.plugin import Array
from driftd.engine.state.description import Description, SavedKey, SavedRecords
from driftd.pipeline.join import MOST_BY_ID
from driftd.pipeline.ledger import PAGE, Entry, Role
from driftd.pipeline.trainer import Trainer
from driftd.state import codec
from driftd.state.entries import Entries
from driftd.state.shared import StoredShared
from driftd.state.store import Change, Changes

_MAIN = "main/"
MAIN_KEYS = f"{_MAIN}key/"


def prefix_for(trainer: str) -> str:
    """What the entries of a new trainer with this name begin with."""
    return f"{zlib.crc32(trainer.encode()):08x}/" if trainer else _MAIN


def prefix_of(name: str) -> str:
    """The `StoredTrainer.prefix` of the trainer that an entry belongs to. It is empty for the head."""
    return name[: name.find("/") + 1]


class StoredTrainer:
    """Knows which of a trainer's keys the store has, brings cold ones back, and writes what has changed."""

    def __init__(self, prefix: str, own: Entries, history: Entries | None) -> None:
        """A key that the store lacks starts from ``history``, if that has it."""
        self.prefix = prefix
        self._key, self._page = f"{self.prefix}key/", f"{self.prefix}page/"
        self._own, self._history = own, history
        self._shared = StoredShared(self.prefix)
        self.cold = 0
        """How many keys are in the store alone."""
        self.written = 0
        """How many keys the last `changes` wrote or deleted."""
        self._checkpoints = 0
        self._saved: dict[str, int] = {}
        """The keys in memory that the store has too, each with the checkpoint that last wrote it."""
        self._cold_since: dict[str, float] = {}
        """When each cold key was last seen; kept only if keys expire."""
        self._forgotten: set[str] = set()
        self._restored: list[Entry] = []
        self._ids_since = math.inf

    def entries(self, trainer: Trainer) -> int:
        """How many the store must have, once the last `changes` are committed."""
        return len(self._saved) + self.cold + len(trainer.join.ledger.pages) + self._shared.entries

    def restore_shared(self, trainer: Trainer, is_new: bool) -> None:
        """Call it before `restore`. A new partition takes what the keys of its history shared."""
        found = None
        if not is_new:
            found = self._shared.read(self._own)
        elif self._history:
            found = StoredShared(self.prefix).read(self._history)
        if found:
            trainer.engine.import_shared(found)

    def follow_history(self, trainer: Trainer, issued: int, end: float, most: int | None, is_new: bool) -> None:
        """With ``--id``, a new partition gets the ids that its history learned last. Before those, times decide.

        Ids time out, and give way to newer ones, so only the later half is relied on. The history's ledger gave
        out ``issued`` numbers, its clock stood at ``end``, and its ``--max-waiting`` was ``most``.
        """
        assert self._history
        pages = self._history.fetch([f"{self._page}{page}" for page in range(issued // PAGE + 1)])
        entries = (
            msgspec.convert(self._history.unpack(*page).fields()["entries"], list[Entry]) for page in pages.items()
        )
        learned = sorted((e for e in chain.from_iterable(entries) if e.role == Role.LEARNED), key=lambda e: e.number)
        half = min(limit or MOST_BY_ID for limit in (trainer.config.settings.max_waiting, most)) // 2
        self._ids_since = end - trainer.config.timeout / 2
        if trainer.config.settings.time:
            trainer.label_join.history_end = end
            if len(learned) > half:
                # A stamp lags behind its record's time, so the two ways overlap.
                self._ids_since = max(self._ids_since, learned[-1 - half // 2].stamp)
                learned = learned[len(learned) - half :]
        for entry in learned if is_new else ():
            trainer.join.ledger.add(entry)

    def restore(self, trainer: Trainer, name: str, data: bytes, room: int) -> None:
        """Take in one entry. Keys past ``room`` stay in the store."""
        if name.startswith(self._shared.prefix):
            return
        if name.startswith(self._page):
            self._restore_page(trainer, self._own.unpack(name, data))
            return
        key = name.removeprefix(self._key)
        trainer.engine.import_key(key, self._own.decode_key(name, data))
        self._saved[key] = 0
        if len(self._saved) > room:
            self._cool(trainer, key)

    def finish_restoring(self, trainer: Trainer) -> None:
        trainer.join.restore(self._restored)
        self._restored = []

    def _restore_page(self, trainer: Trainer, page: codec.Unpacked) -> None:
        fields, sections = page.split()
        entries = msgspec.convert(fields["entries"], list[Entry])
        records = [entry for entry in entries if entry.kept_row]
        saved = SavedRecords(self._own.parts(fields["model"]), fields["marks"], fields["members"], sections)
        for entry, kept_row in zip(records, trainer.engine.import_records(len(records), saved), strict=True):
            entry.kept_row = kept_row
        self._restored += entries

    def load(self, keys: Iterable[str]) -> Iterator[tuple[str, SavedKey, float | None]]:
        """See `ColdKeys`."""
        names = {self._key + key: key for key in keys if key not in self._forgotten}
        if self.cold:
            for name, data in self._own.fetch(list(names)).items():
                key = names.pop(name)
                self._saved[key] = 0
                self._cold_since.pop(key, None)
                self.cold -= 1
                yield key, self._own.decode_key(name, data), None
        if self._history:
            found = self._history.fetch(list(names))
            # An earlier release may have saved a key with loose accents.
            names |= {normalize("NFD", name): key for name, key in names.items() if name not in found}
            found |= self._history.fetch([name for name in names if not name.isascii() and name not in found])
            for name, data in found.items():
                yield names[name], self._history.decode_key(name, data), self._ids_since

    def changes(self, trainer: Trainer, clock: float) -> Changes:
        """What has changed since the last call, which must have been committed by now.

        The loop waits for this call, so all that can is left to whoever reads the result.
        """
        ledger, model = trainer.join.ledger, trainer.engine.model.fingerprint
        gone, changed, trainer.changed = self._expire(trainer, clock), trainer.changed, set()
        changed -= gone
        self.written, self._checkpoints = len(gone) + len(changed), self._checkpoints + 1
        self._saved |= dict.fromkeys(changed, self._checkpoints)
        keys: Changes = chain(
            dict.fromkeys(gone).items(), trainer.engine.export_keys(changed, partial(self._encode_key, model))
        )
        pages = [(f"{self._page}{page}", self._page_change(trainer, page)) for page in ledger.changed]
        ledger.changed.clear()
        shared = self._shared.changes(trainer.engine.export_shared(), model)
        return chain(((self._key + key, change) for key, change in keys), pages, shared)

    def _encode_key(self, model: str, key: str, descriptions: Sequence[Description], rows: Sequence[Array]) -> bytes:
        return self._own.encode_key(self._key + key, model, descriptions, rows)

    def _page_change(self, trainer: Trainer, page: int) -> Change:
        if page not in trainer.join.ledger.pages:
            return None
        entries = list(trainer.join.ledger.pages[page].values())
        saved = trainer.engine.export_records([entry.kept_row for entry in entries if entry.kept_row])
        fields = {"model": trainer.engine.model.fingerprint, "marks": saved.marks, "members": saved.members}
        return codec.encoder(f"{self._page}{page}", {**fields, "entries": entries}, saved.values)

    def _expire(self, trainer: Trainer, clock: float) -> set[str]:
        engine, oldest = trainer.engine, clock - trainer.config.expiry
        self._forgotten = set()
        if oldest > -math.inf:
            self._forgotten = {key for key, seen in self._cold_since.items() if seen < oldest}
            self.cold -= len(self._forgotten)
            for key in self._forgotten:
                del self._cold_since[key]
            for key in [key for key in engine.names if engine.last_seen(key) < oldest]:
                engine.remove(key)
                self._saved.pop(key, None)
                self._forgotten.add(key)
            trainer.counts["forgotten"] += len(self._forgotten)
        return self._forgotten

    def evict(self, trainer: Trainer, room: int) -> None:
        """Leave the coldest keys to the store. Call it only when every change is committed."""
        for key in sorted(self._saved, key=self._saved.__getitem__)[: max(len(self._saved) - room, 0)]:
            self._cool(trainer, key)
            trainer.counts["evicted"] += 1

    def _cool(self, trainer: Trainer, key: str) -> None:
        if trainer.config.expiry < math.inf:
            self._cold_since[key] = trainer.engine.last_seen(key)
        trainer.engine.remove(key)
        del self._saved[key]
        self.cold += 1
