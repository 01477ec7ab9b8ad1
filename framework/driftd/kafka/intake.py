"""Fetches the partitions that are being worked on, from one topic or from several side by side."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_INVALID,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from driftd.errors import DriftdError
from driftd.kafka.cluster import Cluster
from driftd.kafka.merge import Merge
from driftd.kafka.retry import reason
from driftd.state.store import never
from driftd.streams.topics import Topic

log = logging.getLogger("driftd")

BATCH = 4096
_WAIT = 0.002
"""Seconds for a batch to fill. Every record of a trickle waits half of it; less costs more processor time."""
BACKLOG = 4 * BATCH
"""A topic that is so far ahead of the others is paused."""
_FATAL = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
)


@dataclass
class Cursor:
    """How far one partition of one topic has been fetched."""

    next: int
    end: int
    """The offset that must be reached before the partition `is_done`. Open transactions count towards it."""
    at_end: bool = False
    held_up: bool = False
    """Whether an open transaction has stood in the way of ``end``."""
    paused: bool = False
    begun: bool = False


class Intake:
    """Hands over messages in order. Each topic has a consumer of its own, which follows the first one's partitions.

    A ``number`` is a partition's. A ``side`` is a topic's position in `topics`: for a worker, 0 is the input and
    1 is the labels topic.
    """

    def __init__(
        self,
        cluster: Cluster,
        topics: Sequence[Topic],
        consumers: Sequence[Consumer],
        bounded: bool,
        has_default: bool = False,
    ) -> None:
        """``bounded`` reads fixed ranges, outside any group. See `Merge` for ``has_default``."""
        self._has_default = has_default
        self._cluster, self.topics, self.consumers, self._bounded = cluster, topics, consumers, bounded
        self.member = consumers[0]
        """The consumer that joins the group."""
        self.cursors: dict[int, list[Cursor]] = {}
        self._merges: dict[int, Merge] = {}
        self._idle = True
        self.missed = 0
        """Offsets that the broker deleted before they were read."""

    def worked_on(self, numbers: Sequence[int]) -> list[int]:
        """Those of a worker's partitions for which it keeps a model."""
        return list(numbers)

    def accept(self, numbers: Sequence[int]) -> None:
        """Take partitions from the group before it is known where to `start` them.

        If the client is still looking this offset up at the time of a seek, it asks again and jumps there.
        From the beginning there is a way back; a jump to the end would lose records unnoticed.
        """
        self.consumers[0].incremental_assign([self._place(0, number, OFFSET_BEGINNING) for number in numbers])

    def hold(self, numbers: Sequence[int]) -> None:
        """Fetch nothing from these partitions until `start`."""
        self.consumers[0].pause([self._place(0, number) for number in numbers])

    def start(self, number: int, cursors: list[Cursor]) -> None:
        """Begin on a partition. If the first consumer is in a group, the partition is on `hold`."""
        self.cursors[number], self._merges[number] = cursors, Merge(len(cursors), self._has_default)
        for side, cursor in enumerate(cursors):
            place = self._place(side, number, cursor.next)
            if self._bounded and cursor.next >= cursor.end:
                self._reach_end(side, number)
                cursor.paused = True
                continue
            if side or self._bounded:
                self.consumers[side].incremental_assign([place])
            else:
                self._seek(0, number)
            self.consumers[side].resume([place])

    def stop(self, number: int) -> None:
        if self.cursors.pop(number, None):
            del self._merges[number]
            for side in range(1, len(self.topics)):
                self.consumers[side].incremental_unassign([self._place(side, number)])

    def is_done(self, number: int) -> bool:
        """Whether all that was there at the start has been handed over."""
        reached = all(cursor.at_end or cursor.next >= cursor.end for cursor in self.cursors[number])
        return reached and not any(self._merges[number].queues)

    def handed_over(self, number: int, side: int) -> int:
        """The offset of the first message that `poll` has not yet given."""
        queue = self._merges[number].queues[side]
        return queue[0].offset() or 0 if queue else self.cursors[number][side].next

    def lag(self, number: int) -> int:
        ends = (
            consumer.get_watermark_offsets(self._place(side, number), cached=True)[1]
            for side, consumer in enumerate(self.consumers)
        )
        return sum(max(end - self.handed_over(number, side), 0) for side, end in enumerate(ends))

    def poll(self) -> Iterator[tuple[int, list[Message], Sequence[int]]]:
        """Messages by partition, each with the position of its topic if there are several.

        Rebalance callbacks run in here, before anything is given.
        """
        fetched = self.consumers[0].consume(BATCH, _WAIT if self._idle else 0)
        self._idle = len(fetched) < BATCH
        if len(self.topics) == 1:
            for number, messages in self._grouped(0, fetched):
                yield number, messages, ()
            return
        for side, consumer in enumerate(self.consumers):
            for number, messages in self._grouped(side, consumer.consume(BATCH, 0) if side else fetched):
                self._merges[number].add(side, messages)
        for number, merge in self._merges.items():
            while taken := merge.take(BATCH):
                self._idle = False
                yield number, [message for _, message in taken], [side for side, _ in taken]
            for side, queue in enumerate(merge.queues):
                is_finished = self._bounded and self.cursors[number][side].at_end
                self._pause(side, number, len(queue) > BACKLOG or is_finished)

    def _grouped(self, side: int, fetched: list[Message]) -> Iterator[tuple[int, list[Message]]]:
        """Group messages by partition, and act on the events among them."""
        groups: dict[Any, list[Message]] = {}
        for partition, run in groupby(fetched, Message.partition):
            groups.setdefault(partition, []).extend(run)
        for number, group in groups.items():
            events = list(filter(Message.error, group))
            messages = [message for message in group if not message.error()] if events else group
            if number in self.cursors and (messages := self._unread(side, number, messages)):
                yield number, messages
            for event in events:
                self._on_event(side, number, event, is_last=event is group[-1])
            if (
                self._bounded
                and number in self.cursors
                and self.cursors[number][side].next >= self.cursors[number][side].end
            ):
                self._reach_end(side, number)

    def _unread(self, side: int, number: int, messages: list[Any]) -> list[Message]:
        """The messages that have not been fetched before. It moves the cursor past them."""
        cursor = self.cursors[number][side]
        if not messages:
            return messages
        if not cursor.begun and messages[0].offset() > cursor.next:
            # The client may have jumped to the beginning, over offsets that have aged out: see `accept`.
            cursor.next = self.within_range(self.topics[side].name, number, cursor.next)
        cursor.begun, last = True, messages[-1].offset()
        if messages[0].offset() != cursor.next or last != cursor.next + len(messages) - 1:
            messages = list(_ascending(messages, cursor.next))
        if messages:
            cursor.next = messages[-1].offset() + 1
        if last + 1 < cursor.next:  # the client jumped back: see `accept`
            self._seek(side, number)
        if self._bounded and cursor.next > cursor.end:
            messages, cursor.next = [message for message in messages if message.offset() < cursor.end], cursor.end
        return messages

    def _place(self, side: int, number: int, offset: int = OFFSET_INVALID) -> TopicPartition:
        return TopicPartition(self.topics[side].name, number, offset)

    def _seek(self, side: int, number: int) -> None:
        consumer, place = self.consumers[side], self._place(side, number, self.cursors[number][side].next)
        try:
            consumer.seek(place)
        except KafkaException as error:
            if error.args[0].code() != KafkaError._STATE:
                raise
            # The client has stopped on an offset that is out of range, and only starts again like this.
            consumer.incremental_unassign([place])
            consumer.incremental_assign([place])

    def _on_event(self, side: int, number: int, event: Any, is_last: bool) -> None:
        error, topic = event.error(), self.topics[side].name
        if error.fatal() or error.code() in _FATAL:
            raise DriftdError(f"cannot read topic {topic}: {reason(error)}")
        if error.code() == KafkaError._PARTITION_EOF:
            if number in self.cursors and is_last and event.offset() >= self.cursors[number][side].next:
                self.cursors[number][side].next = event.offset()  # past any transaction markers
                self._on_nothing_more(side, number)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            if number in self.cursors:
                cursor = self.cursors[number][side]
                cursor.next = self.within_range(topic, number, cursor.next)
                self._seek(side, number)
        else:
            log.warning("topic %s: %s", topic, reason(error))

    def _on_nothing_more(self, side: int, number: int) -> None:
        """The broker says the same at the first message of an open transaction as at the end."""
        cursor = self.cursors[number][side]
        if cursor.next >= cursor.end:
            self._reach_end(side, number)
        elif not cursor.held_up:
            cursor.held_up = True
            place = f"topic {self.topics[side].name}, partition {number}, offset {cursor.next}"
            log.info("waiting for the transaction that is open at %s to end", place)

    def within_range(self, topic: str, number: int, offset: int, cancelled: Callable[[], bool] = never) -> int:
        """Where to go on from ``offset``, which the broker may no longer have."""
        low, high = (self._cluster.offset(topic, number, which, cancelled) for which in ("earliest", "latest"))
        if offset > high:
            raise DriftdError(
                f"topic {topic}, partition {number} ends at offset {high}, "
                f"before the {offset} already read: it was truncated or created again"
            )
        if offset < low:
            self.missed += low - offset
            log.warning(
                "missed %d records of topic %s, partition %d: they aged out before they were read",
                low - offset,
                topic,
                number,
            )
        return max(offset, low)

    def _reach_end(self, side: int, number: int) -> None:
        self.cursors[number][side].at_end = self._merges[number].caught_up[side] = True

    def _pause(self, side: int, number: int, paused: bool) -> None:
        cursor, consumer = self.cursors[number][side], self.consumers[side]
        if paused != cursor.paused:
            cursor.paused = paused
            (consumer.pause if paused else consumer.resume)([self._place(side, number)])


def headers_of(messages: Sequence[Message]) -> list[Any]:
    """Each message's list of names and values, or None."""
    return list(map(Message.headers, messages))


def _ascending(messages: list[Any], start: int) -> Iterator[Message]:
    for message in messages:
        if message.offset() >= start:
            start = message.offset() + 1
            yield message
