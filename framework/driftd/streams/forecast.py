"""What `driftd forecast` prints: the latest forecasts after a file or in a store, under a file of plans."""

import logging
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from driftd.contracts.forecasting import LEVELS
from driftd.errors import DriftdError, UsageError
from driftd.pipeline.config import Config
from driftd.pipeline.latest import latest_forecasts
from driftd.records.values import show
from driftd.settings import Settings
from driftd.state.forecasts import stored_forecasts
from driftd.state.head import Head, settings_to_read
from driftd.state.store import Store
from driftd.streams.fields import check_plan_fields
from driftd.streams.files import open_file
from driftd.streams.lookahead import look_ahead
from driftd.streams.replay import open_source, open_worker, replay

log = logging.getLogger("driftd")

Found = dict[str, Any]
"""By key, what `latest_forecasts` gives."""


class Plans:
    """The file of ``--plans``, if there is one."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._spans: dict[str, tuple[float, float]] = {}

    def give_to(self, config: Config) -> None:
        if not self._path:
            return
        if not config.settings.known:
            raise UsageError("--plans needs a model that has learned with --known")
        with open_file(self._path) as file:
            chunks = file.chunks(file.choose_format(config.registry, None))
            self._spans = look_ahead(config, check_plan_fields(chunks, config.settings, file.name))
            if not self._spans:
                raise DriftdError(f"{file.name} has no row with a key and a time that can be read")

    def warn_of_unused(self, found: Found) -> None:
        """A plan may reach further than the horizons, so only a key with no plan in their range is a mistake."""
        strangers, amiss = [], []
        for key, (first, last) in self._spans.items():
            times = [
                datetime.fromisoformat(made["time"]).timestamp() for made in found.get(key, {}).get("forecasts", ())
            ]
            if not times:
                strangers.append(key)
            elif last < min(times) or first > max(times):
                amiss.append(key)
        for keys, why in (strangers, "the model knows no such key"), (amiss, "they are for none of the times forecast"):
            if keys:
                whose = f" of {', '.join(map(show, keys[:5]))}{' and others' * (len(keys) > 5)}" * any(keys)
                log.warning("%s: the plans%s are not used, since %s", self._path, whose, why)


def after_file(path: str, settings: Settings, plans: Plans, totals: tuple[float, ...], *, sort: bool) -> Found:
    config, found = _configured(settings, totals, evaluate=True), Found()
    if not settings.horizon:
        raise UsageError("say how far ahead, as in --horizon 1d..30d")
    with open_file(path) as file, open_worker(config, None) as worker:
        source = open_source(worker, file, labels_topic=None, properties={}, resumable=False, sort=sort)
        plans.give_to(config)
        replay(worker, source)
        plans.give_to(config)  # they replace the file's own
        for number, held in worker.owned.items():
            found |= latest_forecasts(held.partition, held.key_names(worker.store, number), totals)
    return found


def in_store(store: Store, own: Settings, asked: Mapping[str, Any], plans: Plans, totals: tuple[float, ...]) -> Found:
    """``asked`` are horizons or quantiles in place of the stored ones, which a forecaster can give."""

    def configure(head: Head) -> Config:
        changes = asked if head.settings.horizon else {}
        settings = replace(settings_to_read(head.settings, own.plugin), allow_pickle=own.allow_pickle, **changes)
        config = _configured(settings, totals, evaluate=False)
        if changes and not config.model.forecaster:
            raise UsageError(f"this state has no forecaster, and only what it was made with; leave out --{min(asked)}")
        plans.give_to(config)
        return config

    # Once a topic has gained partitions, a key may be in several. The one that has gone on comes last.
    found = dict(sorted(stored_forecasts(store, configure, totals), key=lambda pair: pair[1]["forecasts"][0]["time"]))
    if not found:
        raise DriftdError(f"{store.name} holds no forecasts; they are made with --horizon")
    return found


def _configured(settings: Settings, totals: tuple[float, ...], *, evaluate: bool) -> Config:
    config = Config(replace(settings, quantiles=(*LEVELS, *totals)) if totals else settings, evaluate=evaluate)
    if totals and settings.horizon and not config.model.forecaster:
        raise UsageError("--total needs a model with a forecaster, such as auto")
    return config
