"""Merges the same partition of several topics by timestamp."""

from collections import deque
from collections.abc import Iterable

from confluent_kafka import Message

from driftd.streams.topics import LOADED_APART


class Merge:
    """Lets a message through only when no other topic can still have an earlier one in its backlog.

    On equal timestamps the earlier topic goes first, so a record precedes its label.

    With ``has_default``, a label that is behind the records would be too late, and one that is ahead does no harm.
    So a label also goes first if it is later than all the records in the backlog, or than the next `LOADED_APART`.
    """

    def __init__(self, sides: int, has_default: bool) -> None:
        self._has_default = has_default
        self.queues: list[deque[Message]] = [deque() for _ in range(sides)]
        self.caught_up = [False] * sides
        """Whether the last news from each topic was that it had no more."""

    def add(self, side: int, messages: Iterable[Message]) -> None:
        self.queues[side].extend(messages)
        self.caught_up[side] = False

    def take(self, most: int) -> list[tuple[int, Message]]:
        taken: list[tuple[int, Message]] = []
        while len(taken) < most and all(queue or done for queue, done in zip(self.queues, self.caught_up, strict=True)):
            heads = [(queue[0].timestamp()[1], side) for side, queue in enumerate(self.queues) if queue]
            if not heads:
                break
            side = min(heads)[1]
            if self._has_default and len(heads) == 2 and side == 0:
                records = self.queues[0]
                if records[min(len(records), LOADED_APART) - 1].timestamp()[1] <= heads[1][0]:
                    if len(records) < LOADED_APART and not self.caught_up[0]:
                        break
                    side = 1
            taken.append((side, self.queues[side].popleft()))
        return taken
