"""Shows a partition's features and predictions to the field monitors, and keeps what they find."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from driftd.contracts.evaluation import Change
from driftd.contracts.plugin import Array
from driftd.engine.fields import CompiledFieldMonitor, FieldRows
from driftd.pipeline.config import Config
from driftd.pipeline.trainer import Results
from driftd.records.batch import Batch
from driftd.records.schema import Schema
from driftd.records.values import as_text

MOST_FIELDS = 1000
MOST_KEPT = 100
PREDICTIONS = "@prediction"
CONFIDENCE = "@confidence"
"""The probability of the predicted class. It moves even where a rare class is never predicted."""
_NOTHING = np.zeros((0, 0))

Drift = dict[str, Any]
"""An entry of the summary's ``feature_drift``."""


class SavedDrift(msgspec.Struct):
    """What a checkpoint's head holds beside the monitors' tables."""

    latest: list[Drift] = []
    counts: dict[str, int] = {}
    """The alarms of each field."""


class FeatureDrift:
    """The field monitors of one partition. Their columns are the predictions, then those of a batch."""

    def __init__(self, config: Config, schema: Schema, partition: int | None) -> None:
        self._config, self._schema, self._partition = config, schema, partition
        targets = config.settings.target
        self._outputs = [f"{PREDICTIONS}.{target}" for target in targets] if len(targets) > 1 else [PREDICTIONS]
        self._outputs += [CONFIDENCE] * config.settings.classify
        self.fields: list[tuple[str, bool]] = []
        """The name of each column, and whether it holds categories."""
        compiled = config.compiled_field_monitors.items()
        self.monitors = {id_: FieldRows(monitor, len(self._outputs)) for id_, monitor in compiled}
        self.latest: list[Drift] = []
        self.counts: Counter[str] = Counter()
        self.found: list[tuple[int, Drift]] = []
        """What the last batch brought, each with its row."""
        self.seen: Array = _NOTHING
        """What the monitors were shown of that batch."""

    def process(self, batch: Batch, results: Results, stamps: Array, first: int) -> None:
        """See the records that were predicted. ``first`` records of the partition came before the batch."""
        self.found, self.seen, rows = [], _NOTHING, results.rows
        if not self.monitors:
            return
        known = len(self.fields)
        self._grow(batch.values.shape[1])
        if not len(rows):
            return
        outputs, chosen = len(self._outputs), rows if len(rows) < len(batch.values) else slice(None)
        given = batch.values[chosen, :MOST_FIELDS]
        values = self.seen = np.full((len(rows), len(self.fields)), np.nan)
        values[:, :outputs], values[:, outputs : outputs + given.shape[1]] = results.values["prediction"], given
        if self._config.settings.classify:
            values[:, 1] = np.fmax.reduce(results.values["probabilities"], axis=1, initial=np.nan)
        times = stamps[chosen] if self._config.settings.time else np.full(len(rows), np.nan)
        for monitor in self.monitors.values():
            for at, column, change in monitor.run(values, times):
                if column < outputs and change.kind == "stuck":  # a model may rightly say the same for long
                    continue
                if self.is_used(column) or at < self._retired_at(column, known):
                    row = int(rows[at])
                    position = first + batch.accepted[row] - batch.first
                    drift = self._drift(column, position, float(times[at]), change)
                    self.found.append((row, drift | {"detector": monitor.compiled.monitor.name}))
        if self.found:
            self.found.sort(key=lambda pair: (pair[0], pair[1]["field"]))
            self.latest = [*self.latest, *(drift for _, drift in self.found)][-MOST_KEPT:]
            self.counts.update(drift["field"] for _, drift in self.found)

    def scores(self) -> dict[str, float]:
        """For each field that is followed, in the order in which they came: the highest score of any monitor."""
        found: dict[str, float] = {}
        for monitor in self.monitors.values():
            for column in filter(self.is_used, monitor.begun):
                name = self.fields[column][0]
                found[name] = max(found.get(name, 0.0), monitor.score(column))
        return found

    def saved(self) -> tuple[SavedDrift, dict[str, dict[str, Array]]]:
        """The findings, and for each monitor a table with its rows by column. The rows are no copies."""
        tables = {
            _table(id_, monitor.compiled): {str(column): monitor.rows[column] for column in monitor.begun}
            for id_, monitor in self.monitors.items()
        }
        return SavedDrift(self.latest, dict(self.counts)), tables

    def restore(self, saved: SavedDrift, tables: Mapping[str, Mapping[str, Array]]) -> None:
        """A monitor starts afresh if its spelling, its version or the size of its state has changed."""
        self.latest, self.counts = saved.latest, Counter(saved.counts)
        self._grow(len(self._schema.columns))
        for id_, monitor in self.monitors.items():
            for column, row in tables.get(_table(id_, monitor.compiled), {}).items():
                if row.shape == monitor.fresh.shape:
                    monitor.restore(int(column), row)

    def _grow(self, width: int) -> None:
        if len(self._outputs) + min(width, MOST_FIELDS) <= len(self.fields):
            return
        if self.monitors and width > MOST_FIELDS:
            self._config.notices.say(f"only the first {MOST_FIELDS} fields are watched for drift")
        self.fields = [(name, self._config.settings.classify and name == PREDICTIONS) for name in self._outputs]
        self.fields += map(self._schema.field, range(min(width, MOST_FIELDS)))
        for monitor in self.monitors.values():
            monitor.grow([categorical for _, categorical in self.fields])

    def is_used(self, column: int) -> bool:
        """A field that the options now leave out has not gone missing."""
        place = column - len(self._outputs)
        return place < 0 or self._schema.places[self.fields[column][0]] == place

    def _retired_at(self, column: int, known: int) -> int:
        """The row of `seen` at which a column's field changed its kind; 0 unless that made one of the new columns."""
        successor = len(self._outputs) + self._schema.places[self.fields[column][0]]
        is_new = max(known, len(self._outputs)) <= successor < len(self.fields)
        return int(np.argmax(~np.isnan(self.seen[:, successor]))) if is_new else 0

    def _drift(self, column: int, position: int, time: float, change: Change) -> Drift:
        return {
            "field": self.fields[column][0],
            "position": position,
            "change": change.kind,
            "before": _finite(change.before),
            "after": _finite(change.after),
            "category": self.category(column, change.category),
            "time": _finite(time),
            "partition": self._partition,
        }

    def category(self, column: int, value: float) -> str | None:
        """The name of a category or a class, if it has one."""
        place = column - len(self._outputs)
        if place < 0:
            classes = self._schema.classes
            return as_text(classes[int(value)]) if 0 <= value < len(classes) else None
        return self._schema.category_name(place, value)


def _table(id_: str, compiled: CompiledFieldMonitor) -> str:
    return f"fields/{id_} v{compiled.monitor.version}"


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
