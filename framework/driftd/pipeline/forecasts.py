"""A partition's forecasts: it asks the model's forecaster for them, or a copy of the model for each horizon."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from driftd.contracts.evaluation import Scored
from driftd.contracts.plugin import Array
from driftd.pipeline.config import Config
from driftd.pipeline.forecast_output import LOWER, MEAN, NAIVE, QUANTILES, UPPER, ForecastBatch, Summing
from driftd.pipeline.horizon_copies import HorizonCopy, events_of
from driftd.pipeline.horizons import Due
from driftd.pipeline.tally import Tallies, figures
from driftd.pipeline.trainer import Results, Trainer
from driftd.records.batch import Batch

REVIEW_EVERY = 128
"""A copy that an earlier release stored is compared with the forecaster after every so many records."""
_FEWEST_COMPARED = 100


class Forecasts:
    """Makes and scores a partition's forecasts: with the forecaster, or with a copy of the model for each horizon.

    Where the model has a forecaster, the only copies are stored ones, which answer until it is as good.
    """

    def __init__(self, config: Config, main: Trainer, copies: Sequence[HorizonCopy]) -> None:
        self._config, self._settings, self._main = config, config.settings, main
        self.has_forecaster = config.model.forecaster is not None
        self.copies = {self._settings.horizons.index(copy.horizon): copy for copy in copies}
        """By the position of their horizons."""
        metrics, settings = config.forecast_metrics, config.settings
        self.own_tallies = {
            f"forecasts {horizon.length:.17g} {horizon.is_local}/": Tallies(
                metrics, settings.eval_window, settings.eval_fading, config.registry.blame
            )
            for horizon in (settings.horizons if self.has_forecaster else ())
        }
        """The forecaster's, by the names under which they are saved."""

    def tallies(self, h: int) -> Tallies:
        return self.copies[h].trainer.tallies if h in self.copies else list(self.own_tallies.values())[h]

    def prepare(self, batch: Batch) -> None:
        """Give a batch the values that the forecaster needs, and mark its plans."""
        if not self.has_forecaster:
            return
        settings, count, known = self._settings, len(batch.times), self._config.known
        offsets = np.zeros(count) if batch.offsets is None else batch.offsets
        times = batch.times + offsets if settings.time else np.zeros(count)
        due = Due.of(settings, times, offsets)
        batch.given = {"due": due.times, "offset": offsets, "due_offset": due.offsets}
        if settings.known or settings.holidays:
            columns = [
                known.read(field, batch.cells(field)) if batch.pieces else self._column(batch, field)
                for field in settings.known
            ]
            batch.given |= {
                "known_fields": known.now(columns, times),
                "ahead_known": known.ahead(batch.keys or [""] * count, due),
            }
        if settings.known and settings.label_default is None:
            batch.plans = np.isnan(batch.labels).all(axis=1) & np.array(
                [not id_ for id_ in batch.ids or [None] * count], bool
            )

    def _column(self, batch: Batch, field: str) -> Sequence[float]:
        """That of a batch which was made from arrays."""
        place = self._main.schema.places.get(field, -1)
        return batch.values[:, place].tolist() if 0 <= place < batch.values.shape[1] else [np.nan] * len(batch.times)

    def process(self, batch: Batch, results: Results, stamps: Array) -> ForecastBatch:
        """Score the forecasts whose labels have come, and return those of the records that were predicted."""
        made = self._made(batch, results)
        if self.has_forecaster:
            self._score(results.outputs.values)
            self._main.counts["unplanned"] += int(results.values["unplanned"].sum())
        events = events_of(results, stamps) if self.copies else []
        for h, copy in self.copies.items():
            made.answers[made.given, h] = copy.process(batch, stamps, events)
        return made

    def peek(self, batch: Batch, results: Results, stamps: Array) -> ForecastBatch:
        """The same for records that have only been looked at."""
        made = self._made(batch, results)
        for h, copy in self.copies.items():
            made.answers[:, h] = copy.peek(batch, stamps, made.due.times[:, h])
        return made

    def _made(self, batch: Batch, results: Results) -> ForecastBatch:
        settings, values, count = self._settings, results.values, len(results.rows)
        given = np.ones(count, bool) if batch.plans is None else ~batch.plans[results.rows]
        if self.has_forecaster:
            return ForecastBatch(Due(values["due"], values["due_offset"]), values["forecasts"], given)
        offsets = np.zeros(count) if batch.offsets is None else batch.offsets[results.rows]
        shape = count, len(settings.horizons), len(settings.target), QUANTILES + len(settings.levels)
        return ForecastBatch(Due.of(settings, values["moment"], offsets), np.full(shape, np.nan), given)

    def _score(self, values: Mapping[str, Array]) -> None:
        outcomes, settings = values["outcomes"], self._settings
        is_scored = np.asarray(~np.isnan(outcomes[..., MEAN]).any(axis=2))
        for h, tallies in enumerate(self.own_tallies.values()):
            if len(rows := np.flatnonzero(is_scored[:, h])):
                answers, nothing = outcomes[rows, h], np.full((len(rows), 1), np.nan)
                said = (answers[..., cell] for cell in (MEAN, LOWER, UPPER))
                scored = Scored(values["label"][rows], *said, nothing, answers[..., NAIVE], nothing, nothing, 0)  # type: ignore[call-arg]
                weights = values["given_weight"][rows, None] if settings.weight else None
                scored = scored._replace(quantiles=answers[..., QUANTILES:], levels=settings.levels, weight=weights)
                tallies.add(scored, [None] * len(rows))

    def review(self) -> None:
        """Retire each copy whose latest forecasts the forecaster has matched. Its figures carry over."""
        for h, copy in list(self.copies.items()):
            own = list(self.own_tallies.values())[h]
            tallies = own["forecasts"], copy.trainer.tallies["forecasts"]
            count = min(tallies[0].count, tallies[1].count, self._settings.eval_window)
            if count < min(_FEWEST_COMPARED, self._settings.eval_window):
                continue
            own_error, stored_error = (tally.latest("absolute_error", count).sum() for tally in tallies)
            if own_error <= stored_error:
                for name, tally in own.items():
                    tally.restore(copy.trainer.tallies[name].tables)
                copy.trainer.counts["retired"] = 1
                del self.copies[h]

    def latest(self, keys: Sequence[str]) -> tuple[list[str], ForecastBatch, dict[str, Summing]]:
        """The forecasts from the latest record of each key that has had one, with all that is known now.

        Also, where there is a forecaster, how each key's forecasts add up.
        """
        settings, summing = self._settings, {}
        stored = {h: copy.latest(keys) for h, copy in self.copies.items()}
        origins = {key: (np.nan, 0.0) for latest in stored.values() for key in latest}
        if self.has_forecaster and keys:
            values = self._main.peek(self._blank(keys, np.zeros(len(keys))), np.full(len(keys), -np.inf)).values
            pairs = zip(keys, values["origin"].tolist(), values["origin_offset"].tolist(), strict=True)
            origins |= {key: (time, offset) for key, time, offset in pairs if not np.isnan(time)}
        keys, (times, offsets) = list(origins), np.array(list(origins.values())).reshape(-1, 2).T
        due = Due.of(settings, times, offsets)
        answers = np.full((*due.times.shape, len(settings.target), QUANTILES + len(settings.levels)), np.nan)
        if self.has_forecaster and keys:
            batch = self._blank(keys, np.nan_to_num(times))
            batch.given = {"due": due.times, "ahead_known": self._planned(keys, due)}
            values = self._main.peek(batch, np.full(len(keys), -np.inf)).values
            answers = values["forecasts"]
            summing = dict(zip(keys, map(Summing, values["correlation"].tolist(), values["idle"] == 0), strict=True))
        for h, latest in stored.items():
            for row, key in enumerate(keys):
                if key in latest:
                    due.times[row, h], due.offsets[row, h], answers[row, h] = latest[key]
        return keys, ForecastBatch(due, answers, np.ones(len(keys), bool)), summing

    def _planned(self, keys: Sequence[str], due: Due) -> Array:
        """Text where the history has numbers says nothing that the model can use, so it counts as no plan."""
        schema, known = self._main.schema, self._config.known
        places = (schema.places.get(field, -1) for field in self._settings.known)
        planned = known.ahead(keys, due)
        for field in known.drop_misfits(planned, [place >= 0 and not schema.field(place)[1] for place in places]):
            self._config.notices.say(f"some plans have text for {field!r}, which has been a number, and are not used")
        return planned

    def _blank(self, keys: Sequence[str], times: Array) -> Batch:
        values, labels = (
            np.full((len(keys), n), np.nan) for n in (self._main.schema.width, len(self._settings.target))
        )
        return Batch(values, labels, times, list(keys))


def summarise(config: Config, partitions: Sequence[Forecasts]) -> list[dict[str, Any]]:
    """Each horizon's figures over all the partitions."""
    return [
        {
            "horizon": horizon.name,
            "count": sum(own.tallies(h)["forecasts"].count for own in partitions),
            **figures((own.tallies(h) for own in partitions), "all"),
        }
        for h, horizon in enumerate(config.settings.horizons)
    ]
