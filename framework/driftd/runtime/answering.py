"""Answers records from whole checkpoints, which another thread may replace with later ones."""

import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from driftd.contracts.formats import Record
from driftd.errors import BadRecordError
from driftd.pipeline import output
from driftd.pipeline.config import Config
from driftd.pipeline.preview import Previewer, UnanswerableError
from driftd.runtime.routing import Router
from driftd.settings import Settings
from driftd.state.positions import partition_count
from driftd.state.saved import Saved, without_history


class Answers(NamedTuple):
    """For each record: a line of JSON, and when the checkpoint behind it was made, if that is known."""

    lines: list[bytes]
    written: list[float | None]


class Answerer:
    """Reads a key from its checkpoint when it is first asked about, and keeps at most ``max_keys`` in memory."""

    def __init__(self, own: Settings) -> None:
        """``own`` gives ``max_keys``, and the options that are never taken from a checkpoint."""
        self._own, self._lock = own, threading.Lock()
        self.saved: dict[int, Saved] = {}
        """It is replaced as a whole, so any thread may read it. Nothing can be asked while it is empty."""
        self._configured_by = b""
        self._history: Saved | None = None
        self._previewers: dict[int, Previewer] = {}
        self._in_memory: dict[int, int] = {}

    def take(self, checkpoints: Mapping[int, Saved | None]) -> None:
        """Answer from these from now on; None takes a partition away. Those that they replace are not read again."""
        taken, self._history = without_history({number: saved for number, saved in checkpoints.items() if saved})
        gone, opened = [number for number, saved in checkpoints.items() if not saved], {}
        for number, saved in taken.items():
            if (options := msgspec.msgpack.encode([saved.head.settings, saved.head.model])) != self._configured_by:
                self._config, self._configured_by = saved.config(self._own, evaluate=True), options
            opened[number] = self._open(saved, self._config)
        with self._lock:
            self.saved = {number: saved for number, saved in (self.saved | taken).items() if number not in gone}
            self._previewers = {number: opened.get(number) or self._previewers[number] for number in self.saved}
            self._in_memory = {number: len(own.partition.main.engine.slots) for number, own in self._previewers.items()}
            if self.saved:
                number = next(iter(taken or self.saved))
                count = partition_count(self.saved[number].head.positions)
                self._router = Router(self._previewers[number].partition, self.saved, count)

    @property
    def output_fields(self) -> tuple[str, ...]:
        """Those that an answer may have."""
        paths = (path for own in self._previewers.values() for path in own.partition.main.engine.model.outputs)
        return tuple(dict.fromkeys([*output.FIELDS, *(path.partition(".")[0] for path in paths)]))

    def _open(self, saved: Saved, config: Config) -> Previewer:
        with_ledger = config.has_due_labels or bool(config.settings.horizon)  # or no answer depends on what waits
        return Previewer(saved.open(config, self._history, with_ledger=with_ledger), is_served=True)

    def answer(self, records: Sequence[Record]) -> Answers:
        """Raises `UnanswerableError` for a record that a worker would reject."""
        with self._lock:
            answers = Answers([b""] * len(records), [None] * len(records))
            for number, (places, keys) in self._routed(records).items():
                try:
                    found = self._answer(number, [self._router.value(records[place]) for place in places], keys)
                except UnanswerableError as error:
                    raise UnanswerableError(places[error.position], error) from None
                for place, line in zip(places, found, strict=True):
                    answers.lines[place], answers.written[place] = line, self.saved[number].head.written
            return answers

    def _routed(self, records: Sequence[Record]) -> dict[int, tuple[list[int], list[str]]]:
        """The places and keys of each partition's records."""
        found: dict[int, tuple[list[int], list[str]]] = {}
        for place, record in enumerate(records):
            try:
                key = self._router.key(record)
                number = self._router.number(record, key, self._knows)
            except BadRecordError as error:
                raise UnanswerableError(place, error) from None
            if number not in found:
                found[number] = [], []
            found[number][0].append(place)
            found[number][1].append(key)
        return found

    def _knows(self, number: int, key: str) -> bool:
        return self.saved[number].knows(key)

    def _answer(self, number: int, records: Sequence[Record], keys: Sequence[str]) -> list[bytes]:
        if sum(self._in_memory.values()) > self._own.max_keys:
            fullest = max(self._in_memory, key=self._in_memory.__getitem__)
            self._previewers[fullest] = self._open(self.saved[fullest], self._previewers[fullest].partition.config)
            self._in_memory[fullest] = 0
        previewer = self._previewers[number]
        partition = previewer.partition
        try:
            partition.main.recall(keys)  # a key from a history may bring fields, so this comes before reading
            batch = previewer.read(records)
            return output.encode(partition, batch, previewer.predict(batch)).split(b"\n")[:-1]
        finally:
            self._in_memory[number] = len(partition.main.engine.slots)
