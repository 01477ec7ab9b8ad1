"""A replay whose outputs are gathered in memory."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from driftd.contracts.hooks import hookimpl
from driftd.monitoring.history import History
from driftd.pipeline.challengers import with_challengers
from driftd.runtime.worker import Worker
from driftd.settings import Settings
from driftd.streams import replay as replaying
from driftd.streams.files import Chunk, open_file
from driftd.streams.sources import RecordInput, RecordSource


@dataclass
class Replayed:
    """What a replay has produced."""

    predictions: list[dict[str, Any]] = field(default_factory=list)
    """The objects that would go to the output topic."""
    summary: dict[str, Any] = field(default_factory=dict)
    """What ``--json`` would print."""
    alarms: list[dict[str, Any]] = field(default_factory=list)
    """Each with its partition, key, detector and position: a line, an offset or a place in the list, from 1."""
    alerts: list[dict[str, Any]] = field(default_factory=list)
    """The objects that would go to the alerts topic."""
    rejected: list[str] = field(default_factory=list)
    """The place of each rejected record, and the reason."""

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """The figures under "all", "window" and "fading"."""
        return dict(self.summary["metrics"])


@dataclass(eq=False)
class _Listener:
    """Collects the events of a replay."""

    result: Replayed

    @hookimpl
    def on_alarm(self, partition: int | None, key: str | None, detector: str, position: int) -> None:
        self.result.alarms.append({"partition": partition, "key": key, "detector": detector, "position": position})

    @hookimpl
    def on_alert(self, alert: Mapping[str, Any]) -> None:
        self.result.alerts.append(dict(alert))

    @hookimpl
    def on_rejected(self, where: str, reason: str) -> None:
        self.result.rejected.append(f"{where}: {reason}")


@contextlib.contextmanager
def run(
    source: str | os.PathLike[str] | Iterable[Mapping[str, Any]],
    options: dict[str, Any],
    labels_topic: str | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    sort: bool = False,
    batch_size: int = replaying.BATCH,
    history: History | None = None,
) -> Iterator[tuple[Replayed, Worker]]:
    """Replay it all. The worker is open within the block."""
    config, result = with_challengers(Settings.of(options)), Replayed()
    config.registry.listen(_Listener(result))
    durable = state_dir is not None
    with contextlib.ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "predictions.jsonl")
        worker = stack.enter_context(replaying.open_worker(config, None if state_dir is None else Path(state_dir)))
        if isinstance(source, str | os.PathLike):
            records = replaying.open_source(
                worker, stack.enter_context(open_file(os.fspath(source))), labels_topic, {}, durable, sort
            )
        else:
            given = RecordInput("the input", lambda: _chunks(iter(source)), isinstance(source, Sequence))
            records = RecordSource(worker, given, durable, sort)
        with contextlib.closing(replaying.Predictions(path)) as sink:
            replaying.replay(worker, records, sink, durable=durable, batch_size=batch_size, history=history)
        result.predictions = msgspec.json.Decoder().decode_lines(path.read_bytes())
        result.summary = worker.summary()
        yield result, worker


def _chunks(records: Iterator[Mapping[str, Any]]) -> Iterator[Chunk]:
    first = 1
    while chunk := list(itertools.islice(records, 10_000)):
        yield range(first, first + len(chunk)), [dict(record) for record in chunk]
        first += len(chunk)
