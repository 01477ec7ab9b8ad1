"""The pluggy hooks. A plugin module implements any of them, marked with ``@driftd.hookimpl``."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pluggy

from driftd.contracts.aggregation import Aggregate
from driftd.contracts.anomalies import Detector
from driftd.contracts.evaluation import Evaluator, Scored
from driftd.contracts.forecasting import Forecaster
from driftd.contracts.formats import Format
from driftd.contracts.learning import DriftFamily, StepRule, Weighter
from driftd.contracts.model import NamedModel
from driftd.contracts.stacking import FeatureMap, Predictor
from driftd.contracts.stages import Stage

hookimpl = pluggy.HookimplMarker("driftd")
hookspec = pluggy.HookspecMarker("driftd")


class Offers:
    """The hooks that offer plugins. A class is found by its ``name``, and a model by the name of its function."""

    @hookspec
    def register_step_rules(self) -> Iterable[type[StepRule]] | None: ...
    @hookspec
    def register_drift_families(self) -> Iterable[type[DriftFamily]] | None: ...
    @hookspec
    def register_weighters(self) -> Iterable[type[Weighter]] | None: ...
    @hookspec
    def register_feature_maps(self) -> Iterable[type[FeatureMap]] | None: ...
    @hookspec
    def register_predictors(self) -> Iterable[type[Predictor]] | None: ...
    @hookspec
    def register_forecasters(self) -> Iterable[type[Forecaster]] | None: ...
    @hookspec
    def register_aggregates(self) -> Iterable[type[Aggregate]] | None: ...
    @hookspec
    def register_detectors(self) -> Iterable[type[Detector]] | None: ...
    @hookspec
    def register_stages(self) -> Iterable[type[Stage]] | None: ...
    @hookspec
    def register_evaluators(self) -> Iterable[type[Evaluator]] | None: ...
    @hookspec
    def register_models(self) -> Iterable[NamedModel] | None: ...
    @hookspec
    def register_formats(self) -> Iterable[type[Format]] | None: ...


class Events:
    """The hooks that hear of events, between batches and at least once each. ``partition`` is None for a file."""

    @hookspec
    def on_scored(self, partition: int | None, scored: Scored) -> None: ...
    @hookspec
    def on_alarm(self, partition: int | None, key: str | None, detector: str, position: int) -> None: ...
    @hookspec
    def on_feature_drift(self, partition: int | None, drift: Mapping[str, Any]) -> None: ...
    @hookspec
    def on_alert(self, partition: int | None, alert: Mapping[str, Any]) -> None: ...
    @hookspec
    def on_rejected(self, where: str, reason: str) -> None: ...
    @hookspec
    def on_checkpoint(self, keys: int, seconds: float) -> None: ...
    @hookspec
    def on_assigned(self, partitions: Sequence[int]) -> None: ...
    @hookspec
    def on_revoked(self, partitions: Sequence[int]) -> None: ...
