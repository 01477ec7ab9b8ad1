"""One copy of a partition's models, with the labels it awaits and the sums it is judged by."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftd.contracts.evaluation import Metric, Scored
from driftd.contracts.plugin import Array
from driftd.engine import timeline, work
from driftd.engine.engine import Engine, Operations, Outputs, Rows
from driftd.engine.model import CompiledModel
from driftd.engine.saved import SavedKey
from driftd.pipeline.classes import positives
from driftd.pipeline.config import Config
from driftd.pipeline.join import Join, Schedule, Terms
from driftd.pipeline.ledger import Entry, Ledger
from driftd.pipeline.tally import Tallies
from driftd.records.batch import Batch
from driftd.records.schema import Schema

_STRANGER = " "
"""In a peek, it stands in for every key that is unknown or has expired. No real key is blank."""


class Alarm(NamedTuple):
    """A monitor's alarm, with the row of the batch that set it off."""

    key: str
    detector: str
    row: int


class Results(NamedTuple):
    """What a trainer did with a batch. The arrays are views of the engine's buffers, good until it next runs."""

    rows: NDArray[np.int64]
    """The rows of the batch that were predicted."""
    answers: Array
    probabilities: Array
    scored: Scored | None
    scored_slots: NDArray[np.int64]
    """The key of each of those labels."""
    alarms: list[Alarm]
    schedule: Schedule
    outputs: Outputs
    forecasts: Sequence[Sequence[object]] = ()
    """For each horizon, one for each record that was predicted."""
    accounts: Array | None = None
    """With ``--explain``, the shares that make up each prediction."""


class Waiting(Protocol):
    """What holds a trainer's records until their labels come."""

    ledger: Ledger
    counts: Counter[str]

    @property
    def waiting(self) -> int: ...

    def restore(self, entries: list[Entry]) -> None: ...


class ColdKeys(Protocol):
    """Where a trainer looks for keys that are not in memory."""

    def load(self, keys: Iterable[str]) -> Iterable[tuple[str, SavedKey, bool]]:
        """Those of the keys that it has, which are then in memory. Each says whether it comes from a history."""


class Trainer:
    """Joins labels to records, has the engine predict and learn, and scores the result."""

    def __init__(
        self,
        config: Config,
        model: CompiledModel,
        schema: Schema,
        window: int,
        cold: ColdKeys | None,
        metrics: Mapping[str, Metric],
    ) -> None:
        """``cold`` is None where nothing is ever saved."""
        self.config, self.schema, self._cold = config, schema, cold
        self.engine = Engine(model, schema, config.expiry, tells_times=bool(config.settings.horizon))
        self.label_join = Join(config, self.engine.tickets, schema.default_label())
        self.use(self.label_join)
        self.tallies = Tallies(metrics, window, config.settings.eval_fading, config.registry.blame)
        self.changed: set[str] = set()
        """The keys touched since the last checkpoint."""

    def use(self, join: Waiting) -> None:
        """Make this the join that is counted and saved. A horizon has its own, whose schedules go to `run`."""
        self.join, self.counts = join, join.counts

    def process(self, batch: Batch, terms: Terms) -> Results:
        return self.run(batch, terms.clock.now, self.label_join.schedule(batch, terms))

    def run(self, batch: Batch, stamps: Array, schedule: Schedule) -> Results:
        """Have the engine carry out a schedule, then count and score its labels."""
        operations = schedule.operations
        if self._cold:
            self.changed.update(operations.keys)
            self.recall(operations.keys)
        outputs = self.engine.run(self._rows(batch, stamps), operations)
        if self.engine.stack:
            self._note_faults()

        kinds = np.asarray(operations.kinds, np.int8)
        labelled = (kinds & work.LEARN != 0) & (outputs.alarms >= 0)
        if self.config.settings.time and (known := outputs.verdicts == timeline.IN_HISTORY).any():
            self.counts["duplicate"] += int(np.count_nonzero(known))
            labelled &= ~known
        self.counts["learned"] += int(np.count_nonzero(labelled & np.asarray(operations.repeats, bool)))
        self.counts["expired"] += int(np.count_nonzero(outputs.alarms < 0))
        scored, scored_slots = None, outputs.slots[:0]
        if self.tallies:
            chosen = labelled & np.asarray(schedule.scored, bool) & ~np.isnan(outputs.answers[:, work.PREDICTION, 0])
            if chosen.any():
                scored, scored_slots = self._score(outputs, chosen, schedule), outputs.slots[_where(chosen)]
        predicted = _where(kinds & work.PREDICT != 0)
        return Results(
            outputs.rows[predicted],
            outputs.answers[predicted],
            outputs.probabilities[predicted],
            scored,
            scored_slots,
            [alarm for i in np.flatnonzero(outputs.alarms > 0).tolist() for alarm in self._alarms(outputs, i)],
            schedule,
            outputs,
            accounts=self.engine.accounts[predicted] if self.engine.explaining else None,
        )

    def peek(self, batch: Batch, stamps: Array) -> Results:
        """Predict each record and keep nothing of it. The answers and probabilities are copies."""
        engine, count, expiry = self.engine, len(stamps), self.config.expiry
        keys = batch.keys or [""] * count
        self.recall(keys)
        keys = [key if key in engine.slots else _STRANGER for key in keys]
        if expiry < math.inf:
            keys = [
                _STRANGER if key == _STRANGER or stamp - engine.last_seen(key) > expiry else key
                for key, stamp in zip(keys, stamps.tolist(), strict=True)
            ]
        rows = np.arange(count)
        operations = Operations([work.PREDICT | work.PEEK] * count, keys, rows, 0, [0] * count, batch.labels)
        outputs = engine.run(self._rows(batch, stamps), operations)
        if _STRANGER in engine.slots:
            engine.remove(_STRANGER)
        answers, probabilities = outputs.answers.copy(), outputs.probabilities.copy()
        accounts = engine.accounts if engine.explaining else None
        schedule = Schedule(operations, (), None)
        return Results(rows, answers, probabilities, None, rows[:0], [], schedule, outputs, accounts=accounts)

    def copy_from(self, source: "Trainer", keys: Collection[str], entries: Sequence[Entry]) -> list[Entry]:
        """Become a copy of some of another trainer's keys. Returns copies of its ``entries``, for a new join."""
        source.recall(keys)
        tickets = iter(self.engine.copy_from(source.engine, keys, [entry.ticket for entry in entries if entry.ticket]))
        return [msgspec.structs.replace(entry, ticket=entry.ticket and next(tickets)) for entry in entries]

    def _rows(self, batch: Batch, stamps: Array) -> Rows:
        values = batch.values
        if lacking := len(self.schema.columns) - values.shape[1]:  # a key from a history has brought fields
            values = np.pad(values, ((0, 0), (0, lacking)), constant_values=np.nan)
        local_times = batch.times if batch.offsets is None else batch.times + batch.offsets
        # A key must not expire early because its record came before the clock had followed a leap.
        is_timed = self.config.settings.time and self.config.expiry < math.inf
        seen = np.fmax(stamps, np.minimum(batch.times, stamps + self.config.expiry)) if is_timed else stamps
        return Rows(values, local_times, stamps, seen)

    def recall(self, keys: Collection[str]) -> None:
        """Bring into memory those of these keys that are only in the store."""
        if self._cold and (absent := set(keys).difference(self.engine.slots)):
            for name, saved, is_history in self._cold.load(sorted(absent)):
                self.engine.import_key(name, saved)
                if is_history and self.config.settings.time:
                    # Ids tell exactly what the history has learned. They time out by the partition's clock,
                    # which is not the key's, so times take over well before that.
                    self.engine.end_history(name, self.config.timeout / 2 if self.config.settings.id else 0.0)

    def _note_faults(self) -> None:
        assert self.engine.stack
        for id_ in self.engine.stack.faults:
            failure = self.engine.stack.failures.get(id_)
            what = f"raised {failure}" if failure else "raised an error or answered with NaN"
            message = f"predictor {id_} {what}; the mix goes on without it whenever that happens"
            self.config.notices.say(message, identity=f"fault of {id_}")

    def leave_store(self) -> None:
        """From now on, the keys in memory are all that there are."""
        self._cold = None

    def _score(self, outputs: Outputs, chosen: NDArray[np.bool_], schedule: Schedule) -> Scored:
        where = _where(chosen)
        answers = outputs.answers[where].transpose(1, 0, 2).copy()
        settings, labels, weights = self.config.settings, outputs.labels[where].copy(), schedule.operations.weights
        scored = Scored(
            label=labels,
            prediction=answers[work.PREDICTION],
            lower=answers[work.LOWER],
            upper=answers[work.UPPER],
            reactive=answers[work.REACTIVE],
            persistent=answers[work.PERSISTENT] if schedule.naive is None else schedule.naive[where],
            likelihood=answers[work.LIKELIHOOD],
            memo=np.full((answers.shape[1], 1), np.nan),
            classes=len(self.schema.classes),
            guess=answers[work.GUESS] if self.engine.stack else None,
            baseline=answers[work.BASELINE] if settings.baseline else None,
            weight=np.array(weights)[where, None] if settings.weight else None,
            positive=positives(settings, self.schema, self.counts, labels) if settings.classify else None,
        )
        self.tallies.add(scored, compress(schedule.memos, chosen) if schedule.memos else [None] * len(scored.label))
        return scored

    def _alarms(self, outputs: Outputs, i: int) -> Iterable[Alarm]:
        for m, monitor in enumerate(self.engine.model.monitors.values()):
            if int(outputs.alarms[i]) >> m & 1:
                self.counts[f"alarm {monitor.name}"] += 1
                yield Alarm(self.engine.names[outputs.slots[i]], monitor.name, int(outputs.rows[i]))


def _where(mask: NDArray[np.bool_]) -> slice | NDArray[np.intp]:
    """An index for a mask. Where it takes every row it is a slice, which spares a copy."""
    return slice(None) if mask.all() else np.flatnonzero(mask)
