"""Forecasts without a forecaster: a copy of the model for each horizon learns the label that far ahead."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from driftd.contracts.plugin import Array
from driftd.contracts.stages import LEARN, PLAN, PREDICT, Verdict
from driftd.pipeline.config import Config
from driftd.pipeline.forecast_join import Event, ForecastJoin
from driftd.pipeline.forecast_output import LOWER, MEAN, QUANTILES, UPPER
from driftd.pipeline.trainer import ColdKeys, Results, Trainer
from driftd.records.batch import Batch
from driftd.records.schema import Schema
from driftd.settings import Horizon


class HorizonCopy:
    """The model of one horizon. Its answers are by record and target; see `Made`."""

    def __init__(self, config: Config, horizon: Horizon, schema: Schema, cold: ColdKeys | None) -> None:
        self.horizon, self._settings = horizon, config.settings
        window = config.settings.eval_window
        self.trainer = Trainer(config, config.compiled_forecast, schema, window, cold, config.forecast_metrics)
        self._join = ForecastJoin(config, self.trainer.engine.values, horizon)
        self.trainer.use(self._join)

    def process(self, batch: Batch, stamps: Array, events: list[Event]) -> Array:
        """An answer for each record that was predicted."""
        if not events:
            return self._answers({"prediction": batch.labels[:0]})
        plan = self._join.plan(events)
        kinds, values = np.array(plan.schedule.operations.kinds), batch.values[plan.sources]
        values[kinds != PREDICT] = np.nan  # what was known a horizon before such a label is lost
        results = self.trainer.run(Batch(values, batch.labels[:0], plan.times), stamps[plan.sources], plan.schedule)
        return self._answers(results.values.rows(np.flatnonzero(kinds[results.rows] == PREDICT)))

    def peek(self, batch: Batch, stamps: Array, due: Array) -> Array:
        """An answer for each record, of which nothing is kept."""
        return self._answers(self.trainer.peek(Batch(batch.values, batch.labels, due, batch.keys), stamps).values)

    def copy_from(self, source: "HorizonCopy", keys: Collection[str]) -> None:
        """Become a copy of some of another's keys, as far as their next forecasts go."""
        self.trainer.engine.copy_shared(source.trainer.engine)
        self._join = ForecastJoin(self.trainer.config, self.trainer.engine.values, self.horizon)
        self._join.restore(self.trainer.copy_from(source.trainer, keys, source._join.needed_for(keys)))
        self._join.ledger.issued = source._join.ledger.issued
        self.trainer.use(self._join)

    def latest(self, keys: Sequence[str]) -> dict[str, tuple[float, int, Array]]:
        """By key, the forecast from its latest record: its local time, that clock's offset, and its answer."""
        latest = self._join.latest(keys)
        answers = self._answers(self.trainer.engine.values.kept_values([made.kept_row for made in latest.values()]))
        pairs = zip(latest.items(), answers, strict=True)
        return {key: (self._join.local_time(made), made.offset, answer) for (key, made), answer in pairs}

    def _answers(self, values: Mapping[str, Array]) -> Array:
        answers = np.full((*values["prediction"].shape, QUANTILES + len(self._settings.levels)), np.nan)
        for cells, name in (
            (MEAN, "prediction"),
            (LOWER, "lower"),
            (UPPER, "upper"),
            (slice(QUANTILES, None), "quantiles"),
        ):
            answers[..., cells] = values.get(name, np.nan)
        return answers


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
        (kinds & (PREDICT | PLAN) == PREDICT).tolist(),
        [
            label if news else None
            for label, news in zip(outputs.values["label"].tolist(), is_news.tolist(), strict=True)
        ],
        [1.0] * len(kinds) if operations.weights is None else list(operations.weights),
    )
    return [event for event in map(Event, *columns) if event.is_predicted or event.label]
