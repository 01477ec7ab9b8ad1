"""Replays a source through a worker, with checkpoints if its store lasts."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

from driftd.errors import DriftdError, UsageError
from driftd.monitoring.history import History
from driftd.pipeline import output
from driftd.pipeline.config import Config
from driftd.runtime.worker import Input, Worker
from driftd.state.checkpoint import check_seed
from driftd.state.sqlite import SqliteStore
from driftd.streams.files import File, read_whole
from driftd.streams.progress import note_progress
from driftd.streams.recording import is_recording
from driftd.streams.sources import RecordingSource, RecordInput, RecordSource
from driftd.streams.split import SplitSource

Source = RecordSource | RecordingSource | SplitSource

BATCH = 8192
_CHECKPOINT_SECONDS = 10.0


def holdout_records(config: Config) -> list[dict[str, Any]]:
    """The records of the validator's test file, if it has one."""
    test_file = config.validator and config.validator.test_file()
    return read_whole(test_file[0], config.registry, config.settings) if test_file else []


@contextlib.contextmanager
def open_worker(config: Config, state_dir: Path | None) -> Iterator[Worker]:
    if state_dir:
        config.check_lasting_state()
    with contextlib.closing(SqliteStore(state_dir)) as store:
        if not config.challengers:  # one of those may have been the main model
            check_seed(config, store)
        yield Worker(config, store, None, holdout_records(config))


def open_source(
    worker: Worker,
    file: File,
    labels_topic: str | None,
    properties: Mapping[str, str],
    resumable: bool,
    sort: bool = False,
) -> Source:
    if is_recording(file.bytes):
        if sort:
            raise UsageError(f"--sort is for files of records; {file.name} is a recording, which keeps its order")
        return RecordingSource(worker, file, labels_topic, properties)
    if labels_topic:
        raise UsageError(f"--labels-topic needs a recording, which {file.name} is not")
    reader = file.choose_format(worker.config.registry, worker.config.settings.format)
    records = RecordInput(file.name, partial(file.chunks, reader), bool(file.size), file.is_cut)
    return RecordSource(worker, records, resumable, sort)


class Predictions:
    """The predictions file. A resumed replay cuts it back to its checkpoint and goes on."""

    def __init__(self, path: Path) -> None:
        self._path, self._name = path, str(path.resolve())
        with self._writing():
            self._file: IO[bytes] = sys.stdout.buffer if str(path) == "-" else path.open("ab")
        self._is_file, self._started = str(path) != "-" and path.is_file(), False

    def start(self, worker: Worker, resumed: bool) -> None:
        """On the first call, empty the file or, if the replay has resumed, cut it to its size at the checkpoint."""
        if self._is_file and not self._started:
            sizes = [held.positions.get("predictions", {}).get(self._name, 0) for held in worker.owned.values()]
            kept = max(sizes, default=0) if resumed else 0
            with self._writing():
                self._file.seek(self._file.truncate(min(kept, self._file.tell())))
        self._started = True

    def write(self, lines: bytes, positions: dict[str, Any]) -> None:
        with self._writing():
            self._file.write(lines)
            self._file.flush()
        if self._is_file:
            note_progress(positions.setdefault("predictions", {}), self._name, self._file.tell())

    def sync(self) -> None:
        if self._is_file:
            with self._writing():
                os.fsync(self._file)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # only after a write that has failed and been reported
            self._file.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DriftdError(f"cannot write {self._path}: {error.strerror}") from None


def replay(
    worker: Worker,
    source: Source,
    predictions: Predictions | None = None,
    *,
    durable: bool = False,
    batch_size: int = BATCH,
    history: History | None = None,
    after_batch: Callable[[], None] = lambda: None,
) -> None:
    """Read a source to its end. If anything raises, the store stays at its last checkpoint."""

    def checkpoint() -> float:
        """Returns when the next one is due."""
        started = time.monotonic()
        if predictions:
            predictions.sync()
        if writes := worker.changes():
            worker.store.commit(writes)
            worker.committed(writes, time.monotonic() - started)
        return time.monotonic() + max(_CHECKPOINT_SECONDS, 4 * (time.monotonic() - started))

    def process(number: int, given: Input) -> None:
        held, start = worker.owned[number], 0
        while start < len(given.records):
            size = min(batch_size, history.room()) if history else batch_size
            piece = given.part(slice(start, start + size))
            start += size
            for batch, results in worker.batches(number, piece):
                if history:
                    history.observe(held.partition, batch, results)
                if predictions:
                    predictions.start(worker, source.resumed)
                    has_offsets = source.has_offsets and not piece.are_windows
                    offsets = output.predicted(piece.positions, batch, results) if has_offsets else None
                    predictions.write(output.encode(held.partition, batch, results, offsets), held.positions)

    due = time.monotonic() + _CHECKPOINT_SECONDS
    for number, given in source:
        size = batch_size if worker.config.settings.every else max(len(given.records), 1)
        for start in range(0, len(given.records), size):
            for records in worker.records_of(number, given.part(slice(start, start + size))):
                process(number, records)
        after_batch()
        if worker.crowded:
            due = checkpoint()
            worker.evict()
        elif durable and time.monotonic() > due:
            due = checkpoint()
    for number in () if durable else worker.owned:
        for records in worker.last_windows(number):
            process(number, records)
    for number, held in () if durable else worker.owned.items():
        worker.announce_alerts(number, held.partition.incidents.release() if held.partition.incidents else ())
    if predictions:
        predictions.start(worker, source.resumed)
    if history:
        history.finish()
    worker.check_ending()
    if durable:
        checkpoint()
