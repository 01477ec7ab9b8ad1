"""Forecasts: a copy of the model for each horizon, which learns to go from a record to the label that far ahead.

So each has its own weights and intervals, and nothing is assumed of a feature's future value.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from driftd.contracts.evaluation import Metric, Scored
from driftd.contracts.plugin import Array
from driftd.contracts.stages import LEARN, PREDICT, Verdict
from driftd.pipeline.config import Config
from driftd.pipeline.forecast_join import Event, ForecastJoin
from driftd.pipeline.ledger import Entry
from driftd.pipeline.tally import figures
from driftd.pipeline.trainer import ColdKeys, Results, Trainer
from driftd.records.batch import Batch
from driftd.records.calendars import iso_time
from driftd.records.schema import Schema
from driftd.settings import Horizon


class ForecastErrors(Metric):
    """The error and coverage of forecasts, beside that of the seasonal naive rule, which is in ``persistent``."""

    name = "forecasts"
    weighted = True

    def terms(self, scored: Scored) -> Mapping[str, Array]:
        return {
            "absolute_error": np.abs(scored.label - scored.prediction).mean(axis=1),
            "naive_error": np.abs(scored.label - scored.persistent).mean(axis=1),
            "covered": ((scored.lower <= scored.label) & (scored.label <= scored.upper)).mean(axis=1),
            "intervals": 1.0 - np.isnan(scored.lower[:, 0]),
        }

    def figures(self, sums: Mapping[str, Array]) -> Mapping[str, Array]:
        return {
            "mae": sums["absolute_error"] / sums["count"],
            "coverage": sums["covered"] / sums["intervals"],
            "seasonal_naive_mae": sums["naive_error"] / sums["count"],
        }


class Forecaster:
    """The model of one horizon."""

    def __init__(self, config: Config, horizon: Horizon, schema: Schema, cold: ColdKeys | None) -> None:
        self.horizon, self._settings = horizon, config.settings
        metrics = {"forecasts": ForecastErrors()}
        self.trainer = Trainer(config, config.compiled_forecast, schema, config.settings.eval_window, cold, metrics)
        self._zone = config.settings.zone
        self._join = ForecastJoin(config, self.trainer.engine.values, horizon)
        self.trainer.use(self._join)

    def process(self, batch: Batch, stamps: Array, events: list[Event]) -> list[dict[str, Any]]:
        """A forecast for each record that was predicted."""
        if not events:
            return []
        plan = self._join.plan(events)
        kinds, values = np.array(plan.schedule.operations.kinds), batch.values[plan.sources]
        values[kinds != PREDICT] = np.nan  # what was known a horizon before such a label is lost
        results = self.trainer.run(Batch(values, batch.labels[:0], plan.times), stamps[plan.sources], plan.schedule)
        return self._as_outputs(plan.forecasts, results.values.rows(np.flatnonzero(kinds[results.rows] == PREDICT)))

    def peek(self, batch: Batch, stamps: Array, times: Array) -> list[dict[str, Any]]:
        """A forecast for each record, of which nothing is kept. ``times`` are on the clocks of their keys."""
        offsets = [0] * len(times) if batch.offsets is None else batch.offsets.astype(int).tolist()
        targets = list(map(self._join.target, times.tolist(), offsets))
        due = np.array(list(map(self._join.local_time, targets)))
        values = self.trainer.peek(Batch(batch.values, batch.labels, due, batch.keys), stamps).values
        return self._as_outputs(targets, values)

    def copy_from(self, source: "Forecaster", keys: Collection[str]) -> None:
        """Become a copy of some of another's keys, as far as their next forecasts go."""
        self._join = ForecastJoin(self.trainer.config, self.trainer.engine.values, self.horizon)
        self._join.restore(self.trainer.copy_from(source.trainer, keys, source._join.needed_for(keys)))
        self._join.ledger.issued = source._join.ledger.issued
        self.trainer.use(self._join)

    def latest(self, keys: Sequence[str] | None = None) -> dict[str, dict[str, Any]]:
        """By key, the forecast from its latest record."""
        latest = self._join.latest(keys)
        values = self.trainer.engine.values.kept_values([made.ticket for made in latest.values()])
        return dict(zip(latest, self._as_outputs(list(latest.values()), values), strict=True))

    def _as_outputs(self, made: Sequence[Entry], values: Mapping[str, Array]) -> list[dict[str, Any]]:
        missing = np.full(values["prediction"].shape, np.nan)
        answers = np.stack([values.get(name, missing) for name in ("prediction", "lower", "upper")], axis=1)
        return list(map(self._as_output, made, answers.tolist()))

    def _as_output(self, made: Entry, answer: list[list[float]]) -> dict[str, Any]:
        time = self._join.local_time(made)
        zone = self._zone if self.horizon.is_local else None
        when = iso_time(time, made.offset, zone) if self._settings.time else int(time)
        prediction, *bounds = answer
        intervals = list(map(list, zip(*bounds, strict=True)))
        several = slice(None) if len(prediction) > 1 else 0
        return {
            "horizon": self.horizon.name,
            "time": when,
            "prediction": None if math.isnan(prediction[0]) else prediction[several],
            "interval": None if math.isnan(intervals[0][0]) else intervals[several],
        }


def events_of(results: Results, stamps: Array) -> list[Event]:
    """What the main model has just done."""
    operations, outputs = results.schedule.operations, results.outputs
    kinds = np.asarray(operations.kinds, np.int8)
    is_news = (kinds & LEARN != 0) & (outputs.values["dropped"] == 0) & (outputs.values["verdict"] == Verdict.NEWS)
    is_news &= np.asarray(operations.repeats, bool)
    offsets = results.schedule.offsets
    columns = (
        operations.keys if len(operations.keys) == len(kinds) else [""] * len(kinds),
        outputs.values["moment"].tolist(),
        [0] * len(kinds) if offsets is None else map(int, offsets),
        outputs.rows.tolist(),
        stamps[outputs.rows].tolist(),
        (kinds & PREDICT != 0).tolist(),
        [
            label if news else None
            for label, news in zip(outputs.values["label"].tolist(), is_news.tolist(), strict=True)
        ],
        [1.0] * len(kinds) if operations.weights is None else list(operations.weights),
    )
    return [event for event in map(Event, *columns) if event.is_predicted or event.label]


def summarise(forecasters: Sequence[Sequence[Forecaster]]) -> list[dict[str, Any]]:
    """Each horizon's figures over all the partitions."""
    return [
        {
            "horizon": same[0].horizon.name,
            "count": sum(forecaster.trainer.tallies["forecasts"].count for forecaster in same),
            **figures((forecaster.trainer.tallies for forecaster in same), "all"),
        }
        for same in zip(*forecasters, strict=True)
    ]
