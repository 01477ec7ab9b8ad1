"""Pairs the forecasts of one horizon with their outcomes, and turns what the main model did into operations."""

import bisect
import math
from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from driftd.contracts.plugin import Array
from driftd.contracts.stages import LEARN, MUTE, PREDICT
from driftd.engine.engine import Operations
from driftd.engine.state.values import Values
from driftd.pipeline import past_labels
from driftd.pipeline.config import Config
from driftd.pipeline.join import MOST_HELD, Schedule
from driftd.pipeline.ledger import Entry, Ledger, Role
from driftd.pipeline.past_labels import stamp_of
from driftd.records.calendars import add_months, zone_offset
from driftd.settings import Horizon

_MOST_PAST = 2048
"""The most labels of a key that are kept for the seasonal naive rule."""
_OUT_OF_ORDER = 64.0
"""A label may come so many of its key's usual gaps out of order."""
_IN_VAIN = 50
"""When so many forecasts have expired and none has been scored, the user hears of it."""


class Event(NamedTuple):
    """What the main model did with one record. It may have predicted it, learned a label, or both."""

    key: str
    time: float
    """On the key's clock, which keeps local hours."""
    offset: int
    """How far that clock is ahead of UTC."""
    row: int
    stamp: float
    """The partition's clock."""
    is_predicted: bool
    label: list[float] | None
    weight: float


class Step(NamedTuple):
    """One operation for the model of a horizon."""

    kind: int
    event: Event
    time: float
    """On the key's clock."""
    kept_row: int
    naive: list[float] | None
    """What the seasonal naive rule forecast for the label."""


class HorizonSchedule(NamedTuple):
    """A schedule whose every operation has a row of its own."""

    schedule: Schedule
    sources: list[int]
    """The row of the batch that set each one off."""
    times: Array


class ForecastJoin:
    """Holds the forecasts of one horizon until their labels come.

    Each key has its waiting forecasts, as `Role.HELD`, and its past labels, as `Role.LEARNED`, both in time order.
    A forecast's stamp is the time that it is for: on the local clock if the horizon counts days or months, and else
    in UTC. Its label is that of the seasonal naive rule.
    """

    def __init__(self, config: Config, values: Values, horizon: Horizon) -> None:
        self.ledger = Ledger()
        self.counts: Counter[str] = Counter()
        self._config, self._values, self._horizon = config, values, horizon
        self._timed, self._zone = bool(config.settings.time), config.settings.zone
        self._period = max(config.settings.periods, default=0.0)
        self._most = max((config.settings.max_waiting or MOST_HELD) // 2, 1)
        """For the forecasts, and again for the past labels."""
        self._no_label = [math.nan] * len(config.settings.target)
        self._by_key: dict[Role, dict[str, list[Entry]]] = {Role.HELD: {}, Role.LEARNED: {}}
        self._seen: OrderedDict[str, float] = OrderedDict()
        """When each key last had a record, the idlest first; kept only if keys expire."""
        self._spent: list[int] = []

    @property
    def waiting(self) -> int:
        return len(self.ledger.queues[Role.HELD])

    def latest(self, keys: Sequence[str]) -> dict[str, Entry]:
        """For each of some keys, the forecast from its latest record."""
        queues = self._by_key[Role.HELD]
        return {key: self._latest(key) for key in keys if key in queues}

    def _latest(self, key: str) -> Entry:
        """A record that came late does not count, nor does a wild date that other records have followed."""
        queue, past = self._by_key[Role.HELD][key], self._by_key[Role.LEARNED].get(key)
        ahead = [made for made in queue if not past or made.stamp > self._due(past[-1].stamp, past[-1].offset)]
        last = max(ahead or queue, key=attrgetter("number"))
        reach = max(self._horizon.length, _OUT_OF_ORDER * past_labels.usual_gap(past or ()))
        return queue[bisect.bisect_right(queue, last.stamp + reach, key=stamp_of) - 1]

    def needed_for(self, keys: Iterable[str]) -> list[Entry]:
        """What decides which forecast a key's next label is the outcome of."""
        held, past = self._by_key[Role.HELD], self._by_key[Role.LEARNED]
        return [entry for key in keys for entry in (*held.get(key, ()), *past.get(key, [])[-past_labels.FEWEST :])]

    def target(self, time: float, offset: int) -> Entry:
        """A blank forecast from a record that has this time on a local clock."""
        horizon, now = self._horizon, self._due(time, offset)
        due = add_months(now, horizon.months) if horizon.months else now + horizon.length
        if self._zone and not horizon.is_local:
            offset = int(zone_offset(due, self._zone))
        return Entry(Role.HELD, None, due, offset=offset)

    def restore(self, entries: list[Entry]) -> None:
        for entry in sorted(entries, key=attrgetter("number")):
            self.ledger.enter(entry)
            self._file(entry)

    def plan(self, events: list[Event]) -> HorizonSchedule:
        """Turn events into operations. The engine must run them before the next call."""
        while self._spent:
            self._values.give_back(self._spent.pop())
        steps = []
        for event in events:
            if self._seen:
                self._forget_idle_keys(event.stamp)
            if event.label:
                steps.append(self._learn(event))
            if event.is_predicted:
                made = self._forecast(event)
                steps.append(Step(PREDICT, event, self.local_time(made), made.kept_row, None))
        kinds, causes, times, kept_rows, naive = zip(*steps, strict=True)
        keys, _, _, rows, _, _, labels, weights = zip(*causes, strict=True)
        known = [label or self._no_label for label in labels]
        operations = Operations(kinds, keys, range(len(steps)), kept_rows, [1] * len(steps), known, None, weights)
        compared = np.array([label or self._no_label for label in naive])
        schedule = Schedule(operations, [kind == LEARN for kind in kinds], None, compared)
        return HorizonSchedule(schedule, list(rows), np.array(times))

    def local_time(self, made: Entry) -> float:
        """The time that a forecast is for, on the key's clock."""
        return made.stamp if self._horizon.is_local else made.stamp + made.offset

    def _due(self, local_time: float, offset: int) -> float:
        """A time as forecasts are stamped."""
        return local_time if self._horizon.is_local else local_time - offset

    def _forecast(self, event: Event) -> Entry:
        made = self.target(event.time, event.offset)
        made.draw = self.ledger.samples["held"].draw()
        made.key, made.kept_row, made.arrived = event.key, self._values.take_kept_row(), event.stamp
        if past := self._by_key[Role.LEARNED].get(event.key):
            gap = past_labels.usual_gap(past)
            made.label = past_labels.seasonal_naive(past, self.local_time(made), self._season(gap), gap).label
        self._keep(made)
        return made

    def _learn(self, event: Event) -> Step:
        """A label that nothing forecast is still learned, so that the model's lags have no hole."""
        past, gap = self._remember(event)
        due, made = self._due(event.time, event.offset), None
        if queue := self._by_key[Role.HELD].get(event.key):
            made = _nearest(queue, due, min(gap, self._horizon.length) / 2)
        if made:
            self._remove(made)
            self.counts["matched"] += 1
            self.ledger.samples["held"].note_wait(self.ledger.issued - made.number, self._most)
        # Labels may be out of order, so a forecast outlasts its time. A wrong clock does not end it.
        passed = min(due, event.stamp) - _OUT_OF_ORDER * gap if len(past) > 1 else -math.inf
        while queue and queue[0].stamp < passed:
            self._expire(queue[0])
        if made:
            return Step(LEARN, event, event.time, made.kept_row, made.label)
        return Step(PREDICT | LEARN | MUTE, event, event.time, 0, None)

    def _remember(self, event: Event) -> tuple[list[Entry], float]:
        """Add a label to its key's past, of which a season is kept. Returns that, and the usual gap in it."""
        label = Entry(Role.LEARNED, None, event.time, event.key, event.label, arrived=event.stamp, offset=event.offset)
        past = self._keep(label)
        gap = past_labels.usual_gap(past)
        while gap and past[-1].stamp - event.time > _OUT_OF_ORDER * gap:  # a wild date, or time has gone back for good
            self._remove(past[-1])
        while len(past) > past_labels.FEWEST and past[0] is not label:
            if len(past) <= _MOST_PAST and past[-2].stamp - past[1].stamp <= self._season(gap):
                break
            self._remove(past[0])
        return past, gap

    def _season(self, gap: float) -> float:
        return self._period or (past_labels.natural_season(gap) if self._timed and gap else 0.0)

    def _forget_idle_keys(self, now: float) -> None:
        while self._seen and now - next(iter(self._seen.values())) > self._config.expiry:
            key = next(iter(self._seen))
            for entry in [entry for queues in self._by_key.values() for entry in queues.get(key, ())]:
                self._remove(entry)

    def _keep(self, entry: Entry) -> list[Entry]:
        """Add an entry, and make room if there are too many. Returns its key's entries of the same role."""
        own, queue = self._file(self.ledger.add(entry)), self.ledger.queues[entry.role]
        if len(queue) > self._most and entry.role == Role.LEARNED:
            self._remove(next(iter(queue.values())))
        elif len(queue) > self._most:
            self._thin()
        return own

    def _thin(self) -> None:
        """Keep a fair sample of the forecasts and, while that leaves room, each key's last, which users ask for."""
        by_key, waiting = self._by_key[Role.HELD], self.ledger.queues[Role.HELD].values()
        last = {queue[-1].number for queue in by_key.values()} if 2 * len(by_key) <= self._most else set()
        others = [made for made in waiting if made.number not in last]
        for made in self.ledger.samples["held"].surplus(others, self._most - len(last), self.ledger.issued):
            self._remove(made)
            self.counts["expired"] += 1
        message = f"more forecasts of horizon {self._horizon.name} wait than --max-waiting allows"
        self._config.notices.say(f"{message}, so only a fair sample of them is learned")

    def _file(self, entry: Entry) -> list[Entry]:
        queue = self._by_key[entry.role].setdefault(entry.key, [])
        bisect.insort(queue, entry, key=stamp_of)
        if self._config.expiry < math.inf:
            self._seen[entry.key] = entry.arrived
            self._seen.move_to_end(entry.key)
        return queue

    def _expire(self, made: Entry) -> None:
        self._remove(made)
        self.counts["expired"] += 1
        if not self.counts["matched"] and self.counts["expired"] >= _IN_VAIN:
            self._config.notices.say(
                f"no forecast of horizon {self._horizon.name} has met its label, so it cannot learn; "
                "give a horizon that is a whole number of steps between records"
            )

    def _remove(self, entry: Entry) -> None:
        queue = self._by_key[entry.role][entry.key]
        del queue[queue.index(entry, bisect.bisect_left(queue, entry.stamp, key=stamp_of))]
        if not queue:
            del self._by_key[entry.role][entry.key]
            if not any(entry.key in queues for queues in self._by_key.values()):
                self._seen.pop(entry.key, None)
        self.ledger.remove(entry)
        if entry.kept_row:
            self._spent.append(entry.kept_row)


def _nearest(queue: list[Entry], time: float, reach: float) -> Entry | None:
    """The forecast for a time, or else the nearest that is less than ``reach`` away. Of equals, the earliest."""
    first = bisect.bisect_left(queue, time, key=stamp_of)
    nearest = min(queue[max(first - 1, 0) : first + 1], key=lambda made: abs(made.stamp - time))
    return nearest if nearest.stamp == time or abs(nearest.stamp - time) < reach else None
