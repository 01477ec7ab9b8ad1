"""Everything that one partition, or one file, has learned."""

import sys
from collections.abc import Collection, Mapping, Sequence

import msgspec
import numpy as np

from driftd.contracts.formats import Record
from driftd.contracts.options import spell
from driftd.contracts.plugin import Array
from driftd.errors import DriftdError, first_line
from driftd.pipeline.clock import Clock, Readings
from driftd.pipeline.config import Config
from driftd.pipeline.feature_drift import FeatureDrift
from driftd.pipeline.forecasts import REVIEW_EVERY, Forecasts
from driftd.pipeline.horizon_copies import HorizonCopy
from driftd.pipeline.incidents import Incidents, SavedIncidents
from driftd.pipeline.join import Memos, Terms
from driftd.pipeline.setup_warnings import SetupWarnings
from driftd.pipeline.tally import Tally
from driftd.pipeline.trainer import ColdKeys, Results, Trainer
from driftd.pipeline.validation import Validation
from driftd.pipeline.windows.gathering import LABEL, PARTIAL, SavedWindows, Windows
from driftd.records import calendars, sparse
from driftd.records.batch import Batch
from driftd.records.reader import Reader
from driftd.records.schema import SavedSchema, Schema

HORIZON = "horizon "
"""What the name of a horizon's trainer begins with."""
FILE = -1
"""The number of the one partition that a file has."""

_ONE_CLASS = 100
"""After so many labels of one class, the user hears of it."""


class Partition:
    """A schema, a reader, and the trainers that learn from what it reads."""

    def __init__(
        self,
        config: Config,
        number: int = FILE,
        saved: SavedSchema | None = None,
        tests: Sequence[Record] = (),
        cold: Mapping[str, ColdKeys] | None = None,
    ) -> None:
        """``tests`` are the records of the validator's test file. ``cold`` goes by `trainer_names`."""
        settings = config.settings
        self.config, self.number = config, number
        self._reading_metrics = {name: metric for name, metric in config.metrics.items() if metric.reads()}
        reserved = [metric.reads() or "" for metric in self._reading_metrics.values()]
        has_entries = any(part.plugin.reads_entries for part in config.model.predictors)
        reserved += [LABEL, PARTIAL] if settings.every else []
        # Sentinels are gone from the events, and a window's count of 0 is none.
        reading = msgspec.structs.replace(settings, missing=()) if settings.every else settings
        self.schema = Schema(
            reading, reserved, saved or SavedSchema(), config.notices, config.model.categories, has_entries
        )
        self.reader = Reader(settings, self.schema)
        stores: Mapping[str, ColdKeys | None] = cold or dict.fromkeys(trainer_names(config))
        self.main = Trainer(config, config.compiled, self.schema, settings.eval_window, stores[""], config.metrics)
        self.explain(bool(settings.explain))
        self.counts = self.main.counts
        horizons = {HORIZON + horizon.name: horizon for horizon in settings.horizons}
        copies = {
            name: HorizonCopy(config, h, self.schema, stores[name]) for name, h in horizons.items() if name in stores
        }
        self.forecasts = Forecasts(config, self.main, list(copies.values())) if horizons else None
        self.trainers = {"": self.main, **{name: copy.trainer for name, copy in copies.items()}}
        """By the names under which they are saved."""
        self.validation = None
        if config.validator:
            others = {name: keys for name, keys in stores.items() if name not in self.trainers}
            self.validation = Validation(config, config.validator, self.schema, tests, list(others.values()))
            self.trainers |= zip(others, self.validation.copies, strict=True)
        self.windows = Windows(config, self.counts, SavedWindows(), {}) if settings.every else None
        self.incidents = Incidents(config, number, self.counts, SavedIncidents()) if settings.anomalies else None
        self.setup_warnings = SetupWarnings(self.schema)
        self._zone = settings.zone
        self.feature_drift = FeatureDrift(config, self.schema, None if number == FILE else number)
        self.clock = Clock()
        """Without ``--time``, it counts the records."""

    def process(self, batch: Batch) -> Results:
        """Predict a batch, learn the labels that are due, and return what the main model and the horizons did."""
        count, first = len(batch.values), self.counts["accepted"]
        read, room = self._read, self.room
        if (field := self.config.settings.time) and batch.offsets is None:
            batch.offsets = calendars.offsets(batch.times, batch.cells(field), self._zone)
        if self.schema.has_entries and (entries := sparse.hashed(batch, self.schema)) is not None:
            batch.entries, width = entries, 1 << (entries.shape[1] - 1).bit_length()
            self.schema.saved.most_entries = max(self.schema.most_entries, width)
        self.setup_warnings.observe(batch)
        if self.forecasts:
            self.forecasts.prepare(batch)
        terms = Terms.of(batch, self._read_clock(batch), self._memos(batch))
        results = self.main.process(batch, terms)
        self.feature_drift.process(batch, results, terms.clock.now, read)
        if self.forecasts:
            results = results._replace(forecasts=self.forecasts.process(batch, results, terms.clock.now))
        if self.incidents:
            results = results._replace(alerts=self.incidents.process(results, self.main.engine.names, first))
        if self.config.settings.classify and len(self.schema.classes) == 1 and self.counts["learned"] >= _ONE_CLASS:
            self.config.notices.say(
                "every label so far has been of one class; if the other is never sent, see --label-default"
            )
        if self.validation:
            self.validation.process(batch, terms, first)
        over_limit, self.schema.categories.over_limit = self.schema.categories.over_limit, 0
        self.counts.update(
            accepted=count, rejected=len(batch.rejected), predicted=len(results.rows), over_limit=over_limit
        )
        self.counts["skipped"] += batch.skipped
        if self.forecasts and self._read - read >= room:
            self.forecasts.review()
        return results

    def restore_windows(self, saved: SavedWindows | None, tables: dict[str, dict[str, Array]]) -> None:
        if saved:
            self.windows = Windows(self.config, self.counts, saved, tables)

    def explain(self, wanted: bool) -> None:
        """Have the stages say why a prediction is what it is: for each target, or for the three likeliest classes."""
        settings = self.config.settings
        self.main.engine.explained = wanted * (3 if settings.classify else len(settings.target))

    @property
    def room(self) -> int:
        """How many records the next batch may have. One ends wherever stored copies are reviewed."""
        is_reviewed = self.forecasts and self.forecasts.has_forecaster and self.forecasts.copies
        return REVIEW_EVERY - self._read % REVIEW_EVERY if is_reviewed else sys.maxsize

    @property
    def _read(self) -> int:
        return self.counts["accepted"] + self.counts["rejected"] + self.counts["skipped"]

    def lost(self, how: str) -> int:
        """How many records, or events of its windows, were "rejected" or "skipped"."""
        return self.counts[how] + self.counts[f"events {how}"]

    def tallies(self, prefixes: Mapping[str, str]) -> dict[str, Tally]:
        """All of them, by the names under which they are saved. ``prefixes`` are those of the trainers."""
        owners = {prefixes[name]: trainer.tallies for name, trainer in self.trainers.items()}
        owners |= self.forecasts.own_tallies if self.forecasts else {}
        return {prefix + name: tally for prefix, tallies in owners.items() for name, tally in tallies.items()}

    def _read_clock(self, batch: Batch) -> Readings:
        """Advance the clock. A plan has no say, nor has a late label, which may carry the time of its record."""
        if not self.config.settings.time:
            counts = self.counts["accepted"] + np.arange(len(batch.times), dtype=np.float64)
            self.clock.now = float(counts[-1]) if len(counts) else self.clock.now
            return Readings(counts, counts)
        times = batch.times if batch.plans is None else np.where(batch.plans, np.nan, batch.times)
        if not batch.ids:
            return self.clock.advance(times)
        is_label = self.main.label_join.is_no_record(batch) & ~np.isnan(batch.labels).any(axis=1)
        return self.clock.advance(np.where(is_label, np.nan, times))

    def _memos(self, batch: Batch) -> list[Memos] | None:
        """What the metrics want to remember of each record; None if no metric reads records."""
        if not self._reading_metrics:
            return None
        memos: list[dict[str, float]] = [{} for _ in batch.values]
        for name, metric in self._reading_metrics.items():
            try:
                for memo, record in zip(memos, batch.records(), strict=True):
                    memo[name] = metric.remember(record)
            except Exception as error:
                raise DriftdError(f"{self.config.registry.blame(type(metric))} raised {first_line(error)}") from error
        return list(memos)


def trainer_names(config: Config, stored: Collection[str] = ()) -> list[str]:
    """The main trainer's, which is empty, then those of the horizons and of the validator's copies.

    With a forecaster, the only horizons that have a trainer are those among the ``stored``.
    """
    horizons = (HORIZON + horizon.name for horizon in config.settings.horizons)
    validator = config.validator
    copies = [f"{spell(validator)} #{c}" for c in range(validator.copies())] if validator else []
    return ["", *(name for name in horizons if name in stored or not config.model.forecaster), *copies]
