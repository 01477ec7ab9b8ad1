"""Restores partitions on other threads, while the loop goes on polling and works on those it has."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

from driftd.errors import DriftdError
from driftd.kafka.changelog import Changelog
from driftd.kafka.cluster import Cluster
from driftd.kafka.group import Group
from driftd.kafka.intake import Cursor, Intake
from driftd.kafka.merged_intake import MergedIntake
from driftd.monitoring.status import Status
from driftd.runtime.worker import Worker
from driftd.state.checkpoint import Checkpointed
from driftd.state.head import AFRESH
from driftd.state.positions import MERGED, by_partition
from driftd.state.store import InterruptedRestoreError
from driftd.streams.topics import ROLES, check_labels_kept, save_offset, saved_offset

log = logging.getLogger("driftd")

_CLAIMS_AT_ONCE = 8


class _Task(NamedTuple):
    """Work on another thread, and the event that asks it to stop."""

    future: Future[Any]
    cancel: threading.Event


class Restorer:
    """Takes partitions from being assigned to being ready for work. Only the loop's thread calls it."""

    def __init__(
        self, worker: Worker, cluster: Cluster, group: Group, intake: Intake, status: Status, until_end: bool
    ) -> None:
        self._worker, self._cluster, self._intake, self._status = worker, cluster, intake, status
        self._group, self._until_end = group, until_end
        self._changelog = worker.store if isinstance(worker.store, Changelog) else None
        # Claims do not queue behind restores, since a restore may be waiting for the transaction that one ends.
        self._claiming = ThreadPoolExecutor(_CLAIMS_AT_ONCE, "claim")
        self._restoring = ThreadPoolExecutor(1, "restore")
        self._claims: dict[int, _Task] = {}
        self._restores: dict[int, _Task] = {}

    @property
    def pending(self) -> set[int]:
        """The partitions that are being restored."""
        return set(self._restores)

    def claim(self, numbers: Sequence[int]) -> None:
        """End any transaction that the last owners of these partitions left open."""
        if not self._changelog:
            return
        for number in numbers:
            cancel = threading.Event()
            self._claims[number] = _Task(self._claiming.submit(self._claim, number, cancel.is_set), cancel)

    def _claim(self, number: int, cancelled: Callable[[], bool]) -> None:
        assert self._changelog
        self._changelog.transactions.claim(number, cancelled)

    def begin(self, numbers: Sequence[int]) -> None:
        """Start restoring these partitions, one after another. `finished` gives them when they are ready."""
        self._intake.hold(numbers)
        among = len({*numbers, *self._worker.owned, *self._restores})
        for number in numbers:
            cancel = threading.Event()
            future = self._restoring.submit(self._restore, number, among, self._claims.get(number), cancel.is_set)
            self._restores[number] = _Task(future, cancel)

    def finished(self) -> Iterator[tuple[int, Checkpointed, dict[int, list[Cursor]]]]:
        """Each restored partition once, with cursors for each that it reads. Raises what a restore has raised."""
        for number in [number for number, task in self._restores.items() if task.future.done()]:
            held, cursors = self._restores.pop(number).future.result()
            yield number, held, cursors

    def cancel(self, numbers: Sequence[int]) -> None:
        """Stop restoring these partitions. It blocks for one attempt at a call to the broker, at most."""
        tasks = [self._restores.pop(number) for number in numbers if number in self._restores]
        for task in tasks:
            task.cancel.set()
        wait([task.future for task in tasks if not task.future.cancel()])

    def give_up_claims(self, numbers: Sequence[int]) -> None:
        for task in [self._claims.pop(number) for number in numbers if number in self._claims]:
            task.cancel.set()
            task.future.cancel()

    def close(self) -> None:
        self.cancel(list(self._restores))
        self.give_up_claims(list(self._claims))
        self._restoring.shutdown()
        self._claiming.shutdown()

    def _restore(
        self, number: int, among: int, claim: _Task | None, cancelled: Callable[[], bool]
    ) -> tuple[Checkpointed, dict[int, list[Cursor]]]:
        started, topics = time.monotonic(), self._intake.topics
        # Asked before the changelog is read, so that it cannot be ahead of an intact one.
        committed = self._changelog.topic.committed_offset(topics[0].name, number, cancelled) if self._changelog else 0
        if claim:
            while not wait([claim.future], 0.1).done:
                if cancelled():
                    raise InterruptedRestoreError
            claim.future.result()
        held = self._worker.restore(number, among, cancelled)
        sources = self._sources(held.positions, number)
        if self._changelog:
            stored = by_partition(held.stored_positions, number)[number]
            self._changelog.topic.check_reaches(number, committed, saved_offset(stored, ROLES[0], topics[0]) or 0)
        if not held.stored_positions:
            self._group.check_new(topics[0].name, number, self._worker.store.name)
        for positions in sources.values():
            check_labels_kept(positions, topics, self._worker.config.settings)
        cursors = {
            source: [self._cursor(positions, source, side, cancelled) for side in range(len(topics))]
            for source, positions in sources.items()
        }
        keys = held.keys + held.cold_keys
        log.info("partition %d starts at offset %d with %d saved keys", number, cursors[number][0].next, keys)
        self._status.note_restore(time.monotonic() - started)
        return held, cursors

    def _sources(self, positions: dict[str, Any], number: int) -> dict[int, dict[str, Any]]:
        """The positions in each partition that a checkpoint is to read."""
        if not isinstance(self._intake, MergedIntake):
            return {number: positions}
        if ROLES[0] in positions:
            raise DriftdError(f"the saved state was learned without --merge-partitions. Leave that out or, {AFRESH}")
        positions.setdefault(MERGED, [{} for _ in range(self._intake.topics[0].partitions)])
        return by_partition(positions, number)

    def _cursor(self, positions: dict[str, Any], number: int, side: int, cancelled: Callable[[], bool]) -> Cursor:
        role, topic = ROLES[side], self._intake.topics[side]
        offset = saved_offset(positions, role, topic)
        if offset is None:
            from_end = self._cluster.properties.get("auto.offset.reset") in ("latest", "largest", "end")
            offset = self._cluster.offset(topic.name, number, "latest" if from_end else "earliest", cancelled)
        offset = self._intake.within_range(topic.name, number, offset, cancelled)
        save_offset(positions, role, topic, offset)
        end = self._cluster.offset(topic.name, number, "latest", cancelled) if self._until_end else offset
        return Cursor(offset, end)
