"""Fetches the partitions that are being worked on, from one topic or from several side by side."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from driftd.errors import DriftdError
from driftd.kafka.cluster import Cluster, reason
from driftd.kafka.merge import Merge
from driftd.streams.messages import Topic

log = logging.getLogger("driftd")

BATCH = 4096
_WAIT = 0.005
_BACKLOG = 4 * BATCH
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
    """The end when reading began."""
    at_end: bool = False
    paused: bool = False


class Intake:
    """Each topic has a consumer of its own, so that all follow the first one's partitions."""

    def __init__(self, cluster: Cluster, topics: Sequence[Topic], consumers: Sequence[Consumer], bounded: bool) -> None:
        """``bounded`` reads fixed ranges, outside any group."""
        self._cluster, self.topics, self.consumers, self._bounded = cluster, topics, consumers, bounded
        self.cursors: dict[int, list[Cursor]] = {}
        self._merges: dict[int, Merge] = {}
        self._idle = True
        self.missed = 0
        """Offsets that the broker deleted before they were read."""

    def start(self, number: int, cursors: list[Cursor]) -> None:
        """Begin on a partition. If the first consumer is in a group, it holds the partition paused."""
        self.cursors[number], self._merges[number] = cursors, Merge(len(cursors))
        for side, cursor in enumerate(cursors):
            place = TopicPartition(self.topics[side].name, number, cursor.next)
            if self._bounded and cursor.next >= cursor.end:
                self._reach_end(side, number)
                cursor.paused = True
                continue
            if side or self._bounded:
                self.consumers[side].incremental_assign([place])
            else:
                self.consumers[0].seek(place)
            self.consumers[side].resume([place])

    def stop(self, number: int) -> None:
        if self.cursors.pop(number, None):
            del self._merges[number]
            for topic, consumer in zip(self.topics[1:], self.consumers[1:], strict=True):
                consumer.incremental_unassign([TopicPartition(topic.name, number)])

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
            consumer.get_watermark_offsets(TopicPartition(topic.name, number), cached=True)[1]
            for topic, consumer in zip(self.topics, self.consumers, strict=True)
        )
        return sum(max(end - self.handed_over(number, side), 0) for side, end in enumerate(ends))

    def poll(self) -> Iterator[tuple[int, list[Message], Sequence[int]]]:
        """Messages by partition, each with the position of its topic if there are several.

        Rebalance callbacks run in here, before anything is given.
        """
        fetched = self.consumers[0].consume(BATCH, _WAIT if self._idle else 0)
        self._idle = len(fetched) < BATCH
        if len(self.topics) == 1:
            for number, messages in self._sorted(0, fetched):
                yield number, messages, ()
            return
        for side, consumer in enumerate(self.consumers):
            for number, messages in self._sorted(side, consumer.consume(BATCH, 0) if side else fetched):
                self._merges[number].add(side, messages)
        for number, merge in self._merges.items():
            while taken := merge.take(BATCH):
                self._idle = False
                yield number, [message for _, message in taken], [side for side, _ in taken]
            for side, queue in enumerate(merge.queues):
                self._pause(
                    side,
                    number,
                    len(queue) > _BACKLOG or (self._bounded and self.cursors[number][side].at_end),
                )

    def _sorted(self, side: int, fetched: list[Message]) -> Iterator[tuple[int, list[Message]]]:
        """Group messages by partition, and act on the events among them."""
        groups: dict[Any, list[Message]] = {}
        for partition, run in groupby(fetched, Message.partition):
            groups.setdefault(partition, []).extend(run)
        for number, group in groups.items():
            events = list(filter(Message.error, group))
            messages = [message for message in group if not message.error()] if events else group
            if number in self.cursors and (messages := self._unread(self.cursors[number][side], messages)):
                yield number, messages
            for event in events:
                self._on_event(side, number, event, is_last=event is group[-1])
            if (
                self._bounded
                and number in self.cursors
                and self.cursors[number][side].next >= self.cursors[number][side].end
            ):
                self._reach_end(side, number)

    def _unread(self, cursor: Cursor, messages: list[Any]) -> list[Message]:
        if messages and messages[0].offset() < cursor.next:
            messages = [message for message in messages if message.offset() >= cursor.next]
        if messages and self._bounded and messages[-1].offset() >= cursor.end:
            messages, cursor.next = (
                [message for message in messages if message.offset() < cursor.end],
                cursor.end,
            )
        elif messages:
            cursor.next = messages[-1].offset() + 1
        return messages

    def _on_event(self, side: int, number: int, event: Any, is_last: bool) -> None:
        error, topic = event.error(), self.topics[side].name
        if error.fatal() or error.code() in _FATAL:
            raise DriftdError(f"cannot read topic {topic}: {reason(error)}")
        if error.code() == KafkaError._PARTITION_EOF:
            if number in self.cursors and is_last and event.offset() >= self.cursors[number][side].next:
                self.cursors[number][side].next = event.offset()  # past any transaction markers
                self._reach_end(side, number)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            if number in self.cursors:
                cursor = self.cursors[number][side]
                cursor.next = self.within_range(topic, number, cursor.next)
                self.consumers[side].seek(TopicPartition(topic, number, cursor.next))
        else:
            log.warning("topic %s: %s", topic, reason(error))

    def within_range(self, topic: str, number: int, offset: int) -> int:
        """Where to go on from ``offset``, which the broker may no longer have."""
        low, high = (self._cluster.offset(topic, number, which) for which in ("earliest", "latest"))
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
            (consumer.pause if paused else consumer.resume)([TopicPartition(self.topics[side].name, number)])
