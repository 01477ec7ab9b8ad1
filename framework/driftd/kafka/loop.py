"""The consumer's loop, and the life of a partition in it: assigned, restored, worked on, revoked."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from confluent_kafka import Consumer, Message, TopicPartition

from driftd.errors import DriftdError
from driftd.kafka.changelog import Changelog
from driftd.kafka.cluster import Cluster
from driftd.kafka.committer import Committer
from driftd.kafka.group import Group
from driftd.kafka.intake import Intake, headers_of
from driftd.kafka.job import Job
from driftd.kafka.outputs import Outputs
from driftd.kafka.partitioners import PartitionerCheck
from driftd.kafka.restorer import Restorer
from driftd.kafka.silence import Silence
from driftd.kafka.transactions import AbortedError
from driftd.monitoring.status import Status
from driftd.pipeline import output
from driftd.pipeline.trainer import Results
from driftd.records.batch import Batch
from driftd.runtime.worker import Input, Worker
from driftd.state.head import AFRESH
from driftd.state.positions import by_partition
from driftd.streams.messages import Decoder, Run
from driftd.streams.topics import ROLES, save_offset, topic_change

log = logging.getLogger("driftd")

_QUIET_SECONDS = 8
"""A worker that has only some of the partitions waits so long after a rebalance before it ends."""
_PARTITIONER_CHECK_SECONDS = 5


class Loop:
    """Polls, processes and checkpoints, and answers the group's rebalances."""

    def __init__(
        self,
        worker: Worker,
        cluster: Cluster,
        job: Job,
        group: Group,
        intake: Intake,
        decoder: Decoder,
        outputs: Outputs,
        status: Status,
    ) -> None:
        self._worker, self._cluster, self._job, self._intake = worker, cluster, job, intake
        self._decoder, self._outputs, self._status = decoder, outputs, status
        self._consumer, self._topics = intake.member, intake.topics
        interval = job.checkpoint_interval or (1.0 if job.exactly_once else 10.0)
        self._committer = Committer(worker, group, self._consumer, outputs, status, self._check_topics, interval)
        self._restorer = Restorer(worker, cluster, group, intake, status, job.until_end)
        self._changelog = worker.store if isinstance(worker.store, Changelog) else None
        self._partitioners = PartitionerCheck([topic.name for topic in self._topics], self._topics[0].partitions)
        self._silence = Silence(worker, cluster, intake)
        self._partitioners_due = 0.0
        self._rebalanced: float | None = None
        self._closing = False

    def run(self, stop: Callable[[], bool]) -> dict[str, Any]:
        self._consumer.subscribe(
            [self._job.topic], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost
        )
        try:
            while True:
                ending = stop() or (self._job.until_end and self._is_at_end())
                try:
                    if ending:
                        self._check_partitioners()
                        self._committer.checkpoint()
                        self._worker.check_labels()
                        if not stop():
                            self._worker.check_ending(keeps_rejected=bool(self._job.dead_letter_topic))
                        return self._worker.summary()
                    self._turn()
                except AbortedError as error:
                    self._rewind(error)
        finally:
            self._closing = True  # from here on, a revocation saves nothing
            self._committer.close()
            self._restorer.close()

    def _turn(self) -> None:
        for number, messages, sides in self._intake.poll():
            self._process(number, messages, sides)
        for number, held in self._worker.owned.items():
            for source, positions in by_partition(held.positions, number).items():
                for side, topic in enumerate(self._topics):
                    save_offset(positions, ROLES[side], topic, self._intake.handed_over(source, side))
        for number, held, cursors in self._restorer.finished():
            self._worker.owned[number] = held
            self._silence.note_messages(number)
            for source, own in cursors.items():
                self._intake.start(source, own)
        if self._worker.config.settings.every and not self._job.until_end:
            self._close_silent_windows()
        if self._worker.crowded:
            self._make_room()
        elif self._committer.is_due():
            self._committer.begin()
            if self._job.exactly_once:
                self._committer.finish()
        if time.monotonic() >= self._partitioners_due:
            self._check_partitioners()
        self._publish()

    def _make_room(self) -> None:
        """Checkpoint now, so that the coldest keys can leave memory."""
        if self._changelog:
            self._committer.finish()  # a checkpoint under way must not have only some of its entries copied
            for number in self._worker.owned:
                self._changelog.use_scratch(number)
        self._committer.checkpoint()
        self._worker.evict()

    def _process(self, number: int, messages: list[Any], sides: Sequence[int]) -> None:
        decoder, headers = self._decoder, headers_of(messages)
        if not self._job.merge_partitions:
            self._partitioners.observe(number, messages, sides)
        run = Run(
            values=list(map(Message.value, messages)),
            offsets=list(map(Message.offset, messages)),  # type: ignore[arg-type]
            keys=list(map(Message.key, messages)),
            timestamps=[message.timestamp()[1] for message in messages] if decoder.needs_timestamps else (),
            headers=headers if decoder.format.headers else (),
            from_labels=list(map(bool, sides)),
            partitions=[message.partition() for message in messages] if self._job.merge_partitions else (),
        )
        self._silence.note_messages(number)

        def rejected(index: int, why: str) -> None:
            self._outputs.rejected(number, messages[index], headers[index], why)

        for given in self._worker.records_of(number, decoder.decode(run, number, self._topics), rejected):
            if given.are_windows:
                self._process_windows(number, given)
                continue
            for batch, results in self._batches(number, given):
                for index, why in batch.rejected:
                    rejected(index, why)
                self._outputs.alerts(number, results.alerts)
                if self._outputs.output and len(results.output_rows):
                    offsets = output.predicted(run.offsets, batch, results)
                    keys = output.of_each_line(run.keys, batch, results)
                    passed_on = output.of_each_line(headers, batch, results)
                    sources = run.partitions and output.predicted(run.partitions, batch, results)
                    lines = output.encode(self._worker.owned[number].partition, batch, results, offsets, sources)
                    sources = run.partitions and output.of_each_line(run.partitions, batch, results)
                    self._outputs.predictions(number, lines, keys, passed_on, sources)
                last_key = next(filter(None, reversed(batch.keys or ())), "")
                self._status.note_batch(number, last_key, messages[0].timestamp()[1])

    def _batches(self, number: int, given: Input) -> Iterator[tuple[Batch, Results]]:
        for batch, results in self._worker.batches(number, given):
            yield batch, results
            if self._status.page:
                self._status.page.history.observe(self._worker.owned[number].partition, batch, results)

    def _process_windows(self, number: int, given: Input) -> None:
        for batch, results in self._batches(number, given):
            self._outputs.alerts(number, results.alerts)
            if self._outputs.output:
                names = [batch.keys[row] if batch.keys else "" for row in results.output_rows.tolist()]
                keys = [key.encode(errors="replace") or None for key in names]
                lines = output.encode(self._worker.owned[number].partition, batch, results)
                self._outputs.predictions(number, lines, keys, [None] * len(keys), ())
            self._status.note_batch(number, batch.keys[-1] if batch.keys else "", round(1000 * time.time()))

    def _close_silent_windows(self) -> None:
        """The decision is stored before its outputs go out, so that a restart repeats it."""
        if self._silence.decide():
            self._committer.checkpoint()
        for number in self._worker.owned:
            for given in self._worker.silent_windows(number):
                self._process_windows(number, given)

    def _publish(self) -> None:
        restoring = len(self._restorer.pending)
        self._status.ready = self._rebalanced is not None and not restoring
        self._status.publish(self._worker, self._intake.lag, restoring, self._intake.missed)

    def _check_partitioners(self) -> None:
        self._partitioners_due = time.monotonic() + _PARTITIONER_CHECK_SECONDS
        mismatch = self._partitioners.mismatch() if self._worker.has_stray_labels else None
        self._status.note_partitioners(differ=bool(mismatch))
        if mismatch and self._worker.config.settings.label_default is not None:
            raise DriftdError(f"{mismatch}. Until then, their records would be learned with --label-default")
        if mismatch:
            self._worker.config.notices.say(mismatch)

    def _is_at_end(self) -> bool:
        if self._rebalanced is None or self._restorer.pending or not all(map(self._intake.is_done, self._worker.owned)):
            return False
        return (
            len(self._worker.owned) == len(self._intake.worked_on(range(self._topics[0].partitions)))
            or time.monotonic() - self._rebalanced > _QUIET_SECONDS
        )

    def _check_topics(self) -> None:
        for topic in self._topics:
            now = self._cluster.find_again(topic.name)
            change = topic_change(topic, now) if now else f"topic {topic.name} has been deleted"
            if change:
                raise DriftdError(f"{change}; {AFRESH}")
        if self._changelog:
            self._changelog.topic.check_unchanged()

    def _on_assign(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        if self._closing:
            return
        self._rebalanced = time.monotonic()
        numbers = sorted(place.partition for place in places)
        if numbers and numbers[-1] >= self._topics[0].partitions:
            self._check_topics()
        self._intake.accept(numbers)
        self._status.note_rebalance("assigned", numbers)
        if numbers:
            log.info("assigned partitions %s", numbers)
        if self._job.merge_partitions and not (0 in numbers or self._worker.owned or self._restorer.pending):
            log.info("standing by: the worker that has partition 0 learns from all of them")
        if numbers := self._intake.worked_on(numbers):
            self._restorer.claim(numbers)
            self._restorer.begin(numbers)
            self._worker.config.registry.announce("on_assigned", partitions=numbers)

    def _on_revoke(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        aborted = None
        try:
            if not self._closing:
                self._committer.checkpoint()
        except AbortedError as error:
            aborted = error
        self._let_go("revoked", places)
        if aborted:
            self._rewind(aborted)

    def _on_lost(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        """Another worker may have them already, so nothing is saved."""
        if not self._closing:
            self._committer.abandon()
        self._let_go("lost", places)

    def _let_go(self, how: str, places: list[TopicPartition]) -> None:
        numbers = sorted(place.partition for place in places)
        self._rebalanced = None if how == "lost" else time.monotonic()
        if not self._closing:
            log.info("%s partitions %s", how, numbers)
            self._drop(numbers)
            self._restorer.give_up_claims(numbers)
            self._status.note_rebalance(how, numbers)
        self._worker.config.registry.announce("on_revoked", partitions=numbers)

    def _rewind(self, error: AbortedError) -> None:
        """Restore every partition from its last checkpoint. Outputs that were sent outside the transaction repeat."""
        self._committer.tolerate(error)
        log.warning("%s; going back to the last checkpoint", error)
        self._committer.abandon()
        numbers = sorted({*self._worker.owned, *self._restorer.pending})
        self._drop(numbers)
        self._restorer.begin(numbers)

    def _drop(self, numbers: list[int]) -> None:
        self._restorer.cancel(numbers)
        for number in numbers:
            self._intake.stop(number)
            self._worker.owned.pop(number, None)
            self._worker.store.release(number)
