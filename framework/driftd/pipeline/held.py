"""The records whose labels ``--label-delay`` holds back."""

import heapq
from collections.abc import Iterable, Iterator

from driftd.pipeline.ledger import Entry, Ledger
from driftd.records.calendars import add_months
from driftd.settings import Delay


class _Queue:
    """Those of one key, as a heap in the order in which they fall due."""

    __slots__ = ("heap", "newest", "records")

    def __init__(self, first: Entry) -> None:
        self.heap: list[tuple[float, int, Entry]] = []
        self.newest, self.records = first, 0


class HeldLabels:
    """Says which labels fall due. The caller adds the entries to the ledger, and removes them."""

    def __init__(self, delay: Delay, ledger: Ledger) -> None:
        self._delay, self._ledger = delay, ledger
        self._by_key: dict[str, _Queue] = {}

    def push(self, entry: Entry) -> None:
        if (queue := self._by_key.get(entry.key)) is None:
            queue = self._by_key[entry.key] = _Queue(entry)
        heapq.heappush(queue.heap, (entry.stamp, entry.number, entry))
        queue.newest, queue.records = entry, queue.records + entry.records

    def count_without_entry(self, key: str) -> None:
        """A record that holds no label still counts towards the delay of those before it."""
        if self._delay.records and (queue := self._by_key.get(key)):
            queue.newest.records += 1
            queue.records += 1
            self._ledger.touch(queue.newest)

    def due_by_time(self, key: str, now: float, offset: int) -> list[Entry]:
        """What `take_by_time` would give. Nothing changes."""
        queue = self._by_key.get(key)
        if not queue or not self._is_due(queue.heap[0][2], now, offset):
            return []
        return [entry for *_, entry in sorted(item for item in queue.heap if self._is_due(item[2], now, offset))]

    def take_by_time(self, key: str, now: float, offset: int) -> Iterator[Entry]:
        """Those that are due before a record with this time is predicted. Its local clock is ``offset`` ahead."""
        while (queue := self._by_key.get(key)) and self._is_due(queue.heap[0][2], now, offset):
            yield self._pop(key, queue)

    def take_by_count(self, key: str) -> Iterator[Entry]:
        """Those that are due after the key's latest record."""
        while (queue := self._by_key.get(key)) and queue.records > self._delay.records:
            yield self._pop(key, queue)

    def drop(self, entries: Iterable[Entry]) -> None:
        gone = {entry.number: entry.key for entry in entries}
        for key in dict.fromkeys(gone.values()):
            for *_, entry in sorted(self._by_key.pop(key).heap, key=lambda item: item[1]):
                if entry.number not in gone:
                    self.push(entry)
                    continue
                for _ in range(entry.records):
                    self.count_without_entry(key)

    def _pop(self, key: str, queue: _Queue) -> Entry:
        entry = heapq.heappop(queue.heap)[2]
        queue.records -= entry.records
        if not queue.heap:
            del self._by_key[key]
        return entry

    def _is_due(self, held: Entry, now: float, offset: int) -> bool:
        _, seconds, months = self._delay
        return add_months(held.stamp + held.offset, months) < now + offset if months else held.stamp + seconds < now
