"""Decides when each label is learned, and turns a batch into operations for the engine."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array
from driftd.contracts.stages import LEARN, PEEK, PLAN, PREDICT
from driftd.engine.engine import Operations
from driftd.engine.state.values import Values
from driftd.errors import UsageError
from driftd.pipeline.clock import Readings
from driftd.pipeline.config import Config
from driftd.pipeline.held import HeldLabels
from driftd.pipeline.ledger import Entry, Ledger, Role
from driftd.pipeline.sampling import draw_of
from driftd.records.batch import Batch
from driftd.records.values import show

MOST_HELD, MOST_BY_ID = 1_000_000, 100_000
"""The defaults of ``--max-waiting``: for held records and early labels, and for records that wait for their id."""

_NOT_REACHED = math.inf
"""The stamp of an early label until a later one has met its record. The labels may be far ahead of the records."""

Memos = dict[str, float] | None
"""By metric, what `Metric.remember` returned for one record."""


class Terms(NamedTuple):
    """For each record of a batch: how it is to be learned and scored."""

    clock: Readings
    repeats: NDArray[np.int64]
    scored: NDArray[np.bool_]
    memos: Sequence[Memos] | None
    weights: Array | None = None

    @staticmethod
    def of(batch: Batch, clock: Readings, memos: Sequence[Memos] | None = None) -> "Terms":
        """Every label is scored, and is learned once unless its weight is 0."""
        weights = None if batch.weights is None else np.nan_to_num(batch.weights, nan=1.0)
        repeats = np.ones(len(clock.now), np.int64) if weights is None else (weights > 0).astype(np.int64)
        return Terms(clock, repeats, np.ones(len(clock.now), bool), memos, weights)


class Schedule(NamedTuple):
    """Operations, with whether each one's label is scored, and what the metrics remembered of its record."""

    operations: Operations
    scored: Sequence[bool] | NDArray[np.bool_]
    memos: Sequence[Memos] | None
    naive: Array | None = None
    """What to compare each label with, if not the last known label."""
    offsets: Sequence[int] | Array | None = None
    """How far the local clock of each one's record is ahead of UTC."""
    ids: Sequence[str | None] = ()


class Join:
    """Holds records until their labels come or fall due."""

    def __init__(self, config: Config, values: Values, default: list[float] | None) -> None:
        """``default`` is the label of a record that gets none."""
        self._default = default
        self.ledger = Ledger()
        self.counts: Counter[str] = Counter()
        self.history_end = -math.inf
        """That of a warm start. Its ids keep their room until the topic has caught up with them."""
        self._settings, self._values = config.settings, values
        self._delay, self._timeout, self._notices = config.delay, config.timeout, config.notices
        self._held, self._waiting, self._early, self._learned = self.ledger.queues
        self._most_by_id = self._settings.max_waiting or MOST_BY_ID
        self._most_held = self._settings.max_waiting or MOST_HELD
        self._no_label = [float("nan")] * len(self._settings.target)
        self._held_labels = HeldLabels(self._delay, self.ledger)
        self._not_reached: deque[Entry] = deque()
        self._operations: list[tuple[object, ...]] = []
        """The operations of the batch that is being scheduled; see `_operate`."""
        self._spent: list[int] = []
        """Kept rows that the last schedule still needs. The next one gives them back."""
        self._now = 0.0

    @property
    def waiting(self) -> int:
        return len(self._held) + len(self._waiting)

    def due(self, key: str, id_: str | None, time: float, offset: int, now: float) -> list[Entry]:
        """The records that would be learned before this one is predicted, if it came next. Nothing changes."""
        found: list[Entry] = []
        if self._default and id_ is not None:
            found += takewhile(lambda entry: self._has_timed_out(entry, now), self._waiting.values())
        if self._delay.seconds:
            found += self._held_labels.due_by_time(key, time, offset)
        return found

    def remembered(self, id_: str | None, key: str) -> list[Entry]:
        """What decides whether a record with this id has a label to learn: one that came early, or a duplicate."""
        found = (self.ledger.find(role, id_, key) for role in (Role.EARLY, Role.LEARNED) if id_ is not None)
        return [entry for entry in found if entry]

    def restore(self, entries: list[Entry]) -> None:
        """Take over the entries of a checkpoint, or copies of those of another join."""
        for entry in sorted(entries, key=lambda entry: entry.number):
            self.ledger.enter(entry)
            if entry.role == Role.HELD:
                entry.stamp *= bool(self._delay.seconds)  # the delay may have been a duration before
                self._held_labels.push(entry)
            elif entry.stamp == _NOT_REACHED:
                self._not_reached.append(entry)

    def schedule(self, batch: Batch, terms: Terms) -> Schedule:
        """Turn a batch into operations. The engine must run them before the next call."""
        labelled = np.asarray(~np.isnan(batch.labels).all(axis=1))
        if self._default and batch.ids is None:  # no label can come later
            batch.labels[~labelled], labelled = self._default, np.ones(len(labelled), bool)
        if batch.unlearned is not None and batch.ids is None:  # with ids, a row may be the label of another record
            labelled = labelled & ~batch.unlearned
        if batch.ids is None and not any(self._delay) and not self._held:
            # Nothing waits, so each record is one operation.
            kinds, rows = PREDICT + LEARN * labelled, np.arange(len(labelled))
            kinds += 0 if batch.plans is None else (PEEK | PLAN) * batch.plans
            keys = batch.keys if batch.keys is not None else [""] * min(len(rows), 1)
            operations = Operations(kinds, keys, rows, 0, terms.repeats, batch.labels, batch.runs, terms.weights)
            return Schedule(operations, terms.scored, terms.memos, offsets=batch.offsets)

        while self._spent:
            self._values.give_back(self._spent.pop())
        self._operations = []
        count = len(labelled)
        labels = [label if has else None for label, has in zip(batch.labels.tolist(), labelled.tolist(), strict=True)]
        columns = (
            batch.keys or [""] * count,
            batch.ids or [None] * count,
            labels,
            self.is_no_record(batch).tolist(),
            batch.times.tolist(),
            *(column.tolist() for column in (*terms.clock, terms.repeats, terms.scored)),
            terms.memos or [None] * count,
            [1.0] * count if terms.weights is None else terms.weights.tolist(),
            [0] * count if batch.offsets is None else batch.offsets.astype(int).tolist(),
            [False] * count if batch.unlearned is None else batch.unlearned.tolist(),
        )
        for row, cells in enumerate(zip(*columns, strict=True)):
            key, id_, label, bare, time, now, believed, repeats, scored, memos, weight, offset, unlearned = cells
            self._now = now
            if batch.plans is not None and batch.plans[row]:
                self._operate(PREDICT | PEEK | PLAN, row, Entry(Role.WAITING, None, now, key, offset=offset))
                continue
            awaited_id, is_known = None, False
            if id_ is not None:
                self._expire(row, now)
                if label and (bare or self.ledger.find(Role.WAITING, id_, key)):
                    self._late_label(row, id_, key, label)
                    continue
                is_known = self.ledger.find(Role.LEARNED, id_, key) is not None
                label, awaited_id = self._label_by_id(id_, key, label)
            if self._default and not (label or awaited_id or is_known):  # it has no id
                label = self._default
            record = Entry(
                Role.WAITING, awaited_id, now, key, label, 0, repeats, scored, memos, now, 0, weight, offset, time
            )
            self._record(row, record, believed, unlearned)
        if not self.counts["features"] and not np.isnan(batch.values).all():
            self.counts["features"] = 1
        fields: list[Any] = list(zip(*self._operations, strict=True)) or [()] * 11
        kinds, keys, rows, kept_rows, repeats, labels, weights, scored, memos, offsets, ids = fields
        operations = Operations(kinds, keys, rows, kept_rows, repeats, labels, None, weights)
        return Schedule(operations, scored, memos, offsets=offsets, ids=ids)

    def is_no_record(self, batch: Batch) -> NDArray[np.bool_]:
        """Which rows cannot be predicted, and so can only be labels."""
        bare = np.asarray(np.isnan(batch.values).all(axis=1))
        if batch.entries is not None:
            bare &= batch.entries[:, 0, 1] == 0
        if self._settings.time:
            # A time and a label are a whole record to a forecast, and in a series that has had no feature.
            has_features = np.logical_or.accumulate(~bare) | bool(self.counts["features"])
            bare = np.isnan(batch.times) | (bare & has_features & (not self._settings.horizon))
        if batch.keys:
            bare |= np.array([not key for key in batch.keys])
        return np.asarray(bare | np.array(batch.label_only or False))

    def _record(self, row: int, record: Entry, believed: float, unlearned: bool) -> None:
        """Predict a record, and let it wait if it must. Learn the labels that its coming makes due."""
        records, seconds, _ = self._delay
        if seconds:
            self._release_held(row, self._held_labels.take_by_time(record.key, believed, record.offset))
        if unlearned:  # without a kept row it still takes its label, which teaches nothing
            record.label = None
        waits = bool(record.id or (record.label and (records or seconds)))
        if waits and not self._is_sampled(record):
            self._count_expired(is_for_room=True)
            waits, record.label = False, None
        elif waits and not unlearned:
            record.kept_row = self._values.take_kept_row()
        self._operate(PREDICT | (LEARN if record.label and not record.kept_row else 0), row, record)

        if waits and not record.id:
            record.role, record.stamp = Role.HELD, record.time if seconds else 0.0
            self._held_labels.push(self.ledger.add(record))
        else:
            self._held_labels.count_without_entry(record.key)
            if waits:
                self.ledger.add(record)
        if self._held and not seconds:  # the saved models may have had a delay
            self._release_held(row, self._held_labels.take_by_count(record.key))
        if len(self._waiting) > self._most_by_id:
            self._thin(Role.WAITING, self._most_by_id)
        if len(self._held) > self._most_held:
            self._held_labels.drop(self._thin(Role.HELD, self._most_held))

    def _is_sampled(self, record: Entry) -> bool:
        """Give a record its draw, and say whether there is room for it to wait."""
        if record.id is None:
            sample = self.ledger.samples["held"]
            record.draw = sample.draw()
            sample.relax(len(self._held), self._most_held)
        else:
            sample, record.draw = self.ledger.samples["by id"], draw_of(record.id)
            if not self._not_reached:  # or a record could be taken whose label has come and been dropped
                sample.relax(len(self._waiting), self._most_by_id)
        return record.draw <= sample.share

    def _thin(self, role: Role, room: int) -> list[Entry]:
        """Drop all but a fair sample of a queue that is full."""
        sample = self.ledger.samples["held" if role == Role.HELD else "by id"]
        share = sample.share
        surplus = sample.surplus(self.ledger.queues[role].values(), room, self.ledger.issued)
        if self._default and role != Role.HELD:  # a record that stayed without its label would be learned as a miss
            sample.share = min(sample.share, share)
            others = self._waiting if role == Role.EARLY else self._early
            surplus += [entry for entry in others.values() if entry.draw > sample.share]
        for entry in surplus:
            self._drop(entry, is_for_room=True)
        self._not_reached = deque(entry for entry in self._not_reached if entry.number in self._early)
        return surplus

    def _label_by_id(self, id_: str, key: str, label: list[float] | None) -> tuple[list[float] | None, str | None]:
        """A record's label, if it has one to learn; and its id, if it must wait for one."""
        if early := self.ledger.find(Role.EARLY, id_, key):
            self._note_match(early, early.number)
            self.ledger.remove(early)
            self.counts["duplicate"] += bool(label)
            label = label or early.label
        if self.ledger.find(Role.LEARNED, id_, key):
            self.counts["duplicate"] += 1
            return None, None
        if label and not self._default:
            self._remember_id(id_, key)
            return label, None
        if replaced := self.ledger.find(Role.WAITING, id_, key):
            self._drop(replaced)
        return label, id_

    def _late_label(self, row: int, id_: str, key: str, label: list[float]) -> None:
        """Give a label to the record that waits for it. If none does, count the label or keep it."""
        record = self.ledger.find(Role.WAITING, id_, key)
        if record and not record.label:
            record.label = label
            self._note_match(record, self.ledger.issued)
            if self._default:  # learned now, the labels that are sent would run ahead of those that are not
                self.ledger.touch(record)
            else:
                self._release(row, record)
                self._remember_id(id_, record.key)
        elif not key and self.ledger.keys_with(Role.WAITING, id_) > 1:
            raise UsageError(
                f"the label with the id {show(id_)} names no key, and records of several keys wait with that id; "
                f"add the field {show(self._settings.key)} to the labels, or give --id a field that is unique"
            )
        elif (learned := self.ledger.find(Role.LEARNED, id_, key)) and learned.label and learned.label != label:
            self.counts["late"] += 1
        elif record or learned or self.ledger.find(Role.EARLY, id_, key):
            self.counts["duplicate"] += 1
        elif (draw := draw_of(id_)) <= self.ledger.samples["by id"].share:
            self._not_reached.append(self.ledger.add(Entry(Role.EARLY, id_, _NOT_REACHED, key, label, draw=draw)))
            if len(self._early) > self._most_held:
                self._thin(Role.EARLY, self._most_held)

    def _note_match(self, waited: Entry, label_number: int) -> None:
        """A label has met its record, so the records of the labels before it are due too, and their timeouts begin."""
        self.counts["matched"] += 1
        if not self._default:  # with a default, every record waits for the whole timeout
            self.ledger.samples["by id"].note_wait(self.ledger.issued - waited.number, self._most_by_id)
        while self._not_reached and self._not_reached[0].number <= label_number:
            self.ledger.restamp(self._not_reached.popleft(), self._now)

    def _remember_id(self, id_: str, key: str, assumed: list[float] | None = None) -> None:
        if earlier := self.ledger.find(Role.LEARNED, id_, key):
            self.ledger.remove(earlier)
        self.ledger.add(Entry(Role.LEARNED, id_, self._now, key, assumed))
        while len(self._learned) > self._most_by_id:
            self.ledger.remove(oldest := next(iter(self._learned.values())))
            if not self._now < oldest.stamp <= self.history_end:
                break
            self.ledger.add(oldest)

    def _has_timed_out(self, entry: Entry, now: float) -> bool:
        """The first records after a leap came before the clock had followed it, so their own time counts too."""
        return now - entry.stamp > self._timeout and not abs(now - entry.time) <= self._timeout

    def _expire(self, row: int, now: float) -> None:
        """End the wait of the records, labels and ids that are older than ``--label-timeout``."""
        for queue in (self._waiting, self._early, self._learned):
            while queue and not abs(now - (oldest := next(iter(queue.values()))).stamp) <= self._timeout:
                if not self._has_timed_out(oldest, now):
                    self._follow_clock_back(oldest, now)
                    break
                if self._default and oldest.role == Role.WAITING:
                    self._time_out(row, oldest)
                else:
                    self._drop(oldest)

    def _follow_clock_back(self, oldest: Entry, now: float) -> None:
        """Entries that came before the clock was set, or while it was far ahead, begin their wait now."""
        is_ahead_of_clock = now < oldest.stamp < _NOT_REACHED
        # The ids of a history stay ahead, for a topic that begins before the history ends.
        if (is_ahead_of_clock and oldest.role != Role.LEARNED) or (math.isnan(oldest.stamp) and not math.isnan(now)):
            for entry in self.ledger.queues[oldest.role].values():
                if entry.stamp != _NOT_REACHED and not entry.stamp <= now:
                    self.ledger.restamp(entry, now)

    def _time_out(self, row: int, record: Entry) -> None:
        """Learn a record with the label that has come, or else the default, which its id then remembers."""
        assert record.id is not None
        assumed = self._default if record.kept_row and not record.label else None
        self.counts["defaulted"] += assumed is not None
        record.label = record.label or assumed
        self._release(row, record)
        self._remember_id(record.id, record.key, assumed)

    def _release_held(self, row: int, records: Iterable[Entry]) -> None:
        for record in records:
            self.ledger.samples["held"].note_wait(self.ledger.issued - record.number, self._most_held)
            self._release(row, record)

    def _release(self, row: int, record: Entry) -> None:
        """End a record's wait, and learn its label if the engine has kept the record."""
        self.ledger.remove(record)
        if record.kept_row:
            self._operate(LEARN, row, record)
            self.counts["waited_ms"] += round(1000 * max(0.0, self._now - record.arrived))
            self._spent.append(record.kept_row)

    def _drop(self, entry: Entry, is_for_room: bool = False) -> None:
        """End an entry's wait without learning anything."""
        self.ledger.remove(entry)
        self.counts["unmatched"] += entry.role == Role.EARLY
        if entry.kept_row:
            self._spent.append(entry.kept_row)
            self._count_expired(is_for_room)

    def _count_expired(self, is_for_room: bool) -> None:
        self.counts["expired"] += 1
        if is_for_room:
            message = "more records wait for labels than --max-waiting allows, so only a fair sample of them is learned"
        else:
            message = "records are expiring unlearned; see --label-timeout"
        self._notices.say(message, identity=message)

    def _operate(self, kind: int, row: int, record: Entry) -> None:
        """Add an operation, in the order of fields in which `schedule` unpacks it."""
        label = record.label if kind & LEARN else self._no_label
        terms = record.weight, record.scored, record.memos, record.offset, record.id
        self._operations.append((kind, record.key, row, record.kept_row, record.repeats, label, *terms))
