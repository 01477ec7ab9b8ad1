"""What the report shows, gathered in bounded memory as the records go by."""

import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

import numpy as np

from driftd.contracts.evaluation import Scored
from driftd.contracts.plugin import Array
from driftd.monitoring.keys import Keys
from driftd.monitoring.stretches import Stretch, stretches_of
from driftd.pipeline.classes import is_positive
from driftd.pipeline.describe import Description, describe, weights_by_family
from driftd.pipeline.partition import Partition
from driftd.pipeline.trainer import Results
from driftd.records.batch import Batch

_POINTS = 120
"""There are at most twice as many; then neighbours merge."""
_MOST_PARAMETERS = 200
_MOST_ALARMS = 50


@dataclass
class Point:
    """A stretch of the stream."""

    records: int
    """How many had been read by its end."""
    time: float = math.nan
    """The stream's time by then."""
    errors: Array = field(default_factory=lambda: np.zeros((2, 4)))
    """A row of counts and one of summed errors: of the model, its no-drift tracks, the last label and any baseline."""
    alarms: int = 0
    parameters: dict[str, float] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)
    final_mix: dict[str, float] = field(default_factory=dict)
    fields: defaultdict[str, Stretch] = field(default_factory=lambda: defaultdict(Stretch))
    drifted: set[str] = field(default_factory=set)


class History:
    """The course of a replay, kept for its report."""

    def __init__(self, key: str | None) -> None:
        """``key`` is the one whose predictions and parameters are followed; by default the first."""
        self.key = key
        self._partition: Partition | None = None
        self.points: list[Point] = []
        self.description: Description | None = None
        self.keys, self.classes = Keys(), Counter[tuple[int, float]]()
        """The second counts the labels, by partition and class."""
        self.alarms: deque[tuple[int, float, str, str]] = deque(maxlen=_MOST_ALARMS)
        """The record, its time, the detector and the key."""
        self.scales: dict[str, float] = {}
        """For each parameter, how much its feature varies."""
        self.watched = True
        """False if the replay has turned out to have no field monitor."""
        self.records, self._end, self._stride = 0, 0, 8

    def room(self) -> int:
        """How many records the next batch may have, if the points are to be evenly spaced."""
        return self._end - self.records if self.records < self._end else self._stride

    def observe(self, partition: Partition, batch: Batch, results: Results) -> None:
        if self.records >= self._end:
            self._end = self.records + self._stride
            self.points.append(Point(self.records))
        first, point, engine = self.records, self.points[-1], partition.main.engine
        point.records = self.records = first + batch.count
        point.alarms += len(results.alarms)
        for key, detector, row in results.alarms:
            self.alarms.append((first + batch.accepted[row] - batch.first + 1, float(batch.times[row]), detector, key))
        for alert in (alert for _, alert in results.alerts if alert["status"] == "open"):
            point.alarms += 1
            self.alarms.append(
                (
                    self.records,
                    partition.clock.now if batch.offsets is not None else math.nan,
                    alert["detector"],
                    alert["key"] or "",
                )
            )
        point.time = min(partition.clock.recent[-2:], default=math.nan)
        self.watched = bool(partition.feature_drift.monitors)
        point.drifted.update(drift["field"] for _, drift in partition.feature_drift.found)
        for name, stretch in stretches_of(partition.feature_drift):
            point.fields[name].add(stretch)
        if self.key is None and engine.names:
            self.key = engine.names[0]
        if self.key in engine.slots and (not self._partition or self._partition.number == partition.number):
            self._partition = partition
        if results.scored:
            self._note_errors(point, partition, results.scored, results)
        if self.records >= self._end:
            self.finish()
            if len(self.points) == 2 * _POINTS:
                self._merge()

    def finish(self) -> None:
        """Note the followed key's parameters and weights in the last point."""
        if self._partition and self.key in self._partition.main.engine.slots:
            found = self.description = describe(self._partition.main, self.key)
            settings, outputs, parameters = self._partition.config.settings, found.outputs, found.parameters
            if settings.classify and len(outputs) == 2:  # only the difference matters, which is the log odds
                one = int(is_positive(settings, outputs[1]) or not is_positive(settings, outputs[0]))
                outputs, parameters = [f"log odds of {outputs[one]}"], parameters[one] - parameters[1 - one]
            several = len(found.outputs) > 1
            names = [f"{o}: {f}" if several else f for o in outputs for f in found.features][:_MOST_PARAMETERS]
            self.scales = dict(zip(names, found.scales.tolist() * len(found.outputs), strict=False))
            self.points[-1].parameters = dict(zip(names, parameters.ravel().tolist(), strict=False))
            self.points[-1].weights = weights_by_family(self._partition.main, found.weights)
            self.points[-1].final_mix = found.final_mix

    def _note_errors(self, point: Point, partition: Partition, scored: Scored, results: Results) -> None:
        errors = _errors(scored)
        weights = ~np.isnan(errors) * (1.0 if scored.weight is None else scored.weight[:, 0])
        point.errors += [weights.sum(axis=1), np.nansum(weights * errors, axis=1)]
        self.keys.add(partition.main.engine.names, results.scored_slots, results.scored_times, scored)
        if scored.classes:
            for code, count in zip(*np.unique(scored.label, return_counts=True), strict=True):
                self.classes[partition.number, code] += count

    def scored(self) -> int:
        return round(sum(point.errors[0, 0] for point in self.points))

    def gain_over_constant(self) -> float | None:
        """1 less the error over that of each key's mean or, for classes, of always naming the commonest."""
        if not self.classes:
            return self.keys.gain_over_means()
        commonest = {number: count for (number, _), count in reversed(self.classes.most_common())}
        weight, mistakes = np.sum([point.errors[:, 0] for point in self.points], axis=0)
        others = 1 - sum(commonest.values()) / self.classes.total()
        return float(1 - mistakes / weight / others) if others and weight else None

    def _merge(self) -> None:
        for earlier, later in zip(self.points[::2], self.points[1::2], strict=True):
            later.errors += earlier.errors
            later.alarms += earlier.alarms
            later.drifted |= earlier.drifted
            for name, stretch in earlier.fields.items():
                later.fields[name].add(stretch)
        self.points, self._stride = self.points[1::2], 2 * self._stride


def _errors(scored: Scored) -> Array:
    """A row for each of `Point.errors`, with NaN where that had nothing to say."""
    baseline = np.full(scored.label.shape, np.nan) if scored.baseline is None else scored.baseline
    said = np.stack([scored.prediction, scored.reactive, scored.persistent, baseline])
    errors: Array = np.abs(said - scored.label).mean(axis=2)
    if scored.classes:
        errors = np.sign(errors)
        errors[-1] = np.heaviside(0.5 - baseline[:, 0], 0.5)  # it is the probability given to the true class
    return errors
