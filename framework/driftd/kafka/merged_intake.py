"""Fetches all the partitions of a topic for one model, and hands their messages over in order of time.

The worker to which the group gives partition 0 does all the work, and keeps its state there. It reads
with consumers that are in no group. Every other worker stands by, until it is given partition 0.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message

from driftd.kafka.cluster import Cluster
from driftd.kafka.intake import BACKLOG, BATCH, Cursor, Intake, headers_of
from driftd.pipeline.config import Config
from driftd.records.reader import Reader
from driftd.records.schema import SavedSchema, Schema
from driftd.settings import MESSAGE_TIME
from driftd.streams.messages import Decoder
from driftd.streams.topics import Topic

_WILD_MS = 86_400_000
"""A time so far past its message's timestamp gives way to that, or it would hold back its whole partition."""

Times = Callable[[list[Message]], Sequence[float]]
"""The time of each message's record in seconds, or NaN."""
_Queued = tuple[float, int, int, int, Any]
"""Of a message: its time in ms, its timestamp, its partition, the position of its topic, and itself."""


def times_of(config: Config, decoder: Decoder) -> Times:
    """By the field ``--time`` if there is one, and otherwise by the messages' timestamps."""
    settings = config.settings
    if settings.time in (None, MESSAGE_TIME):
        return lambda messages: [message.timestamp()[1] / 1000 for message in messages]
    reader = Reader(settings, Schema(settings, (), SavedSchema(), config.notices, 0))

    def times(messages: list[Message]) -> list[float]:
        headers = headers_of(messages) if decoder.format.headers else ()
        return list(map(reader.time_of, decoder.records(list(map(Message.value, messages)), headers)))

    return times


class MergedIntake(Intake):
    """Lets a message through only when every other partition has a later one, or has been read to its end."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Sequence[Topic],
        consumers: Sequence[Consumer],
        member: Consumer,
        times: Times,
        has_default: bool,
    ) -> None:
        super().__init__(cluster, topics, consumers, bounded=False, has_default=has_default)
        self.member, self._times, self._all = member, times, range(topics[0].partitions)
        self._queues: dict[int, deque[_Queued]] = {}
        self._full: set[int] = set()
        """The partitions that are paused because their queues are long."""

    def worked_on(self, numbers: Sequence[int]) -> list[int]:
        return [0] if 0 in numbers else []

    def accept(self, numbers: Sequence[int]) -> None:
        """The group's consumer never reads. It only holds the partitions."""
        self.member.incremental_assign([self._place(0, number, OFFSET_BEGINNING) for number in numbers])
        self.member.pause([self._place(0, number) for number in numbers])

    def hold(self, numbers: Sequence[int]) -> None:
        """Nothing is fetched before `start`."""

    def start(self, number: int, cursors: list[Cursor]) -> None:
        self.consumers[0].incremental_assign([self._place(0, number, OFFSET_BEGINNING)])
        super().hold([number])
        super().start(number, cursors)
        self._queues[number] = deque()

    def stop(self, number: int) -> None:
        if number != 0:
            return
        for source in list(self._queues):
            super().stop(source)
            self.consumers[0].incremental_unassign([self._place(0, source)])
            del self._queues[source]
            self._full.discard(source)

    def is_done(self, number: int) -> bool:
        return all(Intake.is_done(self, source) and not self._queues[source] for source in self._all)

    def handed_over(self, number: int, side: int) -> int:
        waiting = (message.offset() for *_, own_side, message in self._queues[number] if own_side == side)
        return first if (first := next(waiting, None)) is not None else super().handed_over(number, side)

    def lag(self, number: int) -> int:
        return sum(Intake.lag(self, source) for source in self._all)

    def poll(self) -> Iterator[tuple[int, list[Message], Sequence[int]]]:
        """All messages come as those of partition 0."""
        for event in self.member.consume(BATCH, 0):
            if event.error():
                self._on_event(0, -1, event, is_last=False)
        for number, messages, sides in super().poll():
            if len(self.topics) == 1:
                self._merges[number].caught_up[0] = False
            self._add(number, messages, sides or [0] * len(messages))
        if taken := self._take():
            self._idle = False
            yield 0, [entry[-1] for entry in taken], [entry[-2] for entry in taken] if len(self.topics) > 1 else ()
        self._full = {
            number for number, q in self._queues.items() if len(q) > (BATCH if number in self._full else BACKLOG)
        }
        if len(self.topics) == 1:  # with several, `Intake.poll` pauses and resumes
            for number in self._queues:
                self._pause(0, number, False)

    def _add(self, number: int, messages: list[Message], sides: Sequence[int]) -> None:
        """A message without a time, such as a late label, goes as soon as it is first in its partition."""
        for message, side, seconds in zip(messages, sides, self._times(messages), strict=True):
            timestamp = message.timestamp()[1]
            time = -math.inf if math.isnan(seconds) else 1000 * seconds
            is_wild = time - _WILD_MS > timestamp > 0
            self._queues[number].append((timestamp if is_wild else time, timestamp, number, side, message))

    def _take(self) -> list[_Queued]:
        taken: list[_Queued] = []
        if not all(queue or self._is_idle(number) for number, queue in self._queues.items()):
            return taken
        firsts = sorted(queue[0] for queue in self._queues.values() if queue)
        while firsts and len(taken) < BATCH:
            number = heapq.heappop(firsts)[2]
            taken.append(self._queues[number].popleft())
            if self._queues[number]:
                heapq.heappush(firsts, self._queues[number][0])
            elif not self._is_idle(number):
                break
        return taken

    def _is_idle(self, number: int) -> bool:
        return all(self._merges[number].caught_up)

    def _pause(self, side: int, number: int, paused: bool) -> None:
        """A partition that is far ahead of the others is paused too."""
        super()._pause(side, number, paused or number in self._full)
