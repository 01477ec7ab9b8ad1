"""One copy of a partition's models, with the labels it awaits and the sums it is judged by."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftd.contracts.evaluation import Metric, Scored
from driftd.contracts.plugin import Array
from driftd.contracts.stages import LEARN, PEEK, PREDICT, Verdict
from driftd.engine.engine import Engine, Operations, Outputs
from driftd.engine.model import CompiledModel
from driftd.engine.state.description import SavedKey
from driftd.engine.state.values import Columns
from driftd.pipeline.classes import positives
from driftd.pipeline.config import Config
from driftd.pipeline.forecast_output import ForecastBatch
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
    """What a trainer did with a batch."""

    rows: NDArray[np.int64]
    """The rows of the batch that were predicted."""
    values: Columns
    """What the stages wrote for each of those."""
    scored: Scored | None
    scored_slots: NDArray[np.int64]
    """The key of each of those labels."""
    alarms: list[Alarm]
    schedule: Schedule
    outputs: Outputs
    forecasts: ForecastBatch | None = None
    alerts: Sequence[tuple[int, dict[str, Any]]] = ()
    """Each with the row of the batch that set it off."""
    scored_operations: slice | NDArray[np.intp] = slice(0)

    @property
    def scored_times(self) -> Array:
        """The time of each scored label's record, on the local clock."""
        return self.outputs.values["moment"][self.scored_operations]

    @property
    def late_scores(self) -> NDArray[np.intp]:
        """With ``--anomalies``, the operations whose label has come after their record. Each has a line of output."""
        if "anomaly_score" not in self.outputs.values:
            return np.zeros(0, np.intp)
        is_late = np.asarray(self.schedule.operations.kinds, np.int8) & PREDICT == 0
        return np.flatnonzero(is_late & ~np.isnan(self.outputs.values["anomaly_score"]))

    @property
    def output_rows(self) -> NDArray[np.int64]:
        """For each line of output, the row of the batch that set it off."""
        if not len(late := self.late_scores):
            return self.rows
        return self.outputs.rows[np.union1d(late, np.flatnonzero(np.asarray(self.schedule.operations.kinds) & PREDICT))]


class Waiting(Protocol):
    """What holds a trainer's records until their labels come."""

    ledger: Ledger
    counts: Counter[str]

    @property
    def waiting(self) -> int: ...

    def restore(self, entries: list[Entry]) -> None: ...


class ColdKeys(Protocol):
    """Where a trainer looks for keys that are not in memory."""

    def load(self, keys: Iterable[str]) -> Iterable[tuple[str, SavedKey, float | None]]:
        """Those of the keys that it has, which are then in memory.

        One that comes from a history has the time for `Stage.follow_history`, and any other has None.
        """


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
        self.engine = Engine(model, schema)
        self.label_join = Join(config, self.engine.values, schema.default_label())
        self.use(self.label_join)
        self.tallies = Tallies(metrics, window, config.settings.eval_fading, config.registry.blame, schema.classes)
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
        outputs = self.engine.run(self._records(batch, stamps), operations)
        for id_ in self.engine.faults:
            message = f"predictor {id_} raised an error or answered with NaN"
            self.config.notices.say(
                f"{message}; the mix goes on without it whenever that happens", identity=f"fault of {id_}"
            )

        kinds, values = np.asarray(operations.kinds, np.int8), outputs.values
        labelled = (kinds & LEARN != 0) & (values["dropped"] == 0)
        self.counts["expired"] += int(np.count_nonzero(values["dropped"]))
        if self.config.settings.time and (known := values["verdict"] == Verdict.IN_HISTORY).any():
            self.counts["duplicate"] += int(np.count_nonzero(known))
            labelled &= ~known
        self.counts["learned"] += int(np.count_nonzero(labelled & np.asarray(operations.repeats, bool)))
        scored, where = None, _where(np.zeros(1, bool))
        if self.tallies:
            chosen = labelled & np.asarray(schedule.scored, bool) & ~np.isnan(values["prediction"][:, 0])
            if len(self.config.settings.target) > 1:
                chosen &= ~values["lacking"].any(axis=1)
            if chosen.any():
                scored, where = self._score(outputs, chosen, schedule), _where(chosen)
        predicted, alarms = _where(kinds & PREDICT != 0), list(self._alarms(outputs))
        rows, slots = outputs.rows[predicted], outputs.slots[where]
        return Results(rows, values.rows(predicted), scored, slots, alarms, schedule, outputs, scored_operations=where)

    def peek(self, batch: Batch, stamps: Array) -> Results:
        """Predict each record and keep nothing of it."""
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
        is_scored = (
            ~np.isnan(batch.labels).any(axis=1) if self.config.detectors and len(batch.labels) == count else False
        )
        operations = Operations(
            np.zeros(count, np.int64) + (PREDICT | PEEK) + LEARN * is_scored, keys, rows, 0, [0] * count, batch.labels
        )
        outputs = engine.run(self._records(batch, stamps), operations)
        if _STRANGER in engine.slots:
            engine.remove(_STRANGER)
        return Results(rows, outputs.values, None, rows[:0], [], Schedule(operations, (), None), outputs)

    def copy_from(self, source: "Trainer", keys: Collection[str], entries: Sequence[Entry]) -> list[Entry]:
        """Copy some of another trainer's keys; see `Engine.copy_from`. Returns copies of its ``entries``."""
        source.recall(keys)
        kept_rows = iter(
            self.engine.copy_from(source.engine, keys, [entry.kept_row for entry in entries if entry.kept_row])
        )
        return [msgspec.structs.replace(entry, kept_row=entry.kept_row and next(kept_rows)) for entry in entries]

    def _records(self, batch: Batch, stamps: Array) -> dict[str, Array]:
        values = batch.values
        if lacking := len(self.schema.columns) - values.shape[1]:  # a key from a history has brought fields
            values = np.pad(values, ((0, 0), (0, lacking)), constant_values=np.nan)
        local_times = batch.times if batch.offsets is None else batch.times + batch.offsets
        # A key must not expire early because its record came before the clock had followed a leap.
        is_timed = self.config.settings.time and self.config.expiry < math.inf
        seen = np.fmax(stamps, np.minimum(batch.times, stamps + self.config.expiry)) if is_timed else stamps
        entries = np.zeros((len(values), self.schema.most_entries, 2))
        if batch.entries is not None:
            entries[:, : batch.entries.shape[1]] = batch.entries[:, : self.schema.most_entries]
        return {"fields": values, "entries": entries, "time": local_times, "now": stamps, "seen": seen} | batch.given

    def recall(self, keys: Collection[str]) -> None:
        """Bring into memory those of these keys that are only in the store."""
        if self._cold and (absent := set(keys).difference(self.engine.slots)):
            for name, saved, ids_since in self._cold.load(sorted(absent)):
                self.engine.import_key(name, saved)
                if ids_since is not None:
                    for stage in self.engine.views(name):
                        stage.follow_history(ids_since)

    def leave_store(self) -> None:
        """From now on, the keys in memory are all that there are."""
        self._cold = None

    def _score(self, outputs: Outputs, chosen: NDArray[np.bool_], schedule: Schedule) -> Scored:
        where = _where(chosen)
        values, settings = outputs.values.rows(where), self.config.settings
        labels, weights = values["label"].copy(), schedule.operations.weights

        def column(name: str) -> Array:
            return values[name].copy() if name in values else np.full(labels.shape, np.nan)

        scored = Scored(
            label=labels,
            **{name: column(name) for name in ("prediction", "lower", "upper", "reactive", "likelihood")},
            persistent=column("persistent") if schedule.naive is None else schedule.naive[where],
            memo=np.full((len(labels), 1), np.nan),
            classes=len(self.schema.classes),
            guess=column("guess") if "guess" in values else None,
            baseline=column("baseline") if settings.baseline else None,
            weight=np.array(weights)[where, None] if settings.weight else None,
            quantiles=column("quantiles") if settings.levels else None,
            levels=settings.levels,
            positive=positives(settings, self.schema, self.counts, labels) if settings.classify else None,
        )
        self.tallies.add(scored, compress(schedule.memos, chosen) if schedule.memos else [None] * len(scored.label))
        return scored

    def _alarms(self, outputs: Outputs) -> Iterable[Alarm]:
        bits: Any = outputs.values.get("alarms", ())
        for i in np.flatnonzero(bits).tolist():
            for m, monitor in enumerate(self.engine.model.setup.monitors):
                if int(bits[i]) >> m & 1:
                    self.counts[f"alarm {monitor.name}"] += 1
                    yield Alarm(self.engine.names[outputs.slots[i]], monitor.name, int(outputs.rows[i]))


def _where(mask: NDArray[np.bool_]) -> slice | NDArray[np.intp]:
    """An index for a mask. Where it takes every row it is a slice, which spares a copy."""
    return slice(None) if mask.all() else np.flatnonzero(mask)
