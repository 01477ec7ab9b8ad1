"""From settings to the plugins and compiled models that every partition shares."""

import itertools
import re
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from driftd.contracts.aggregation import Aggregate
from driftd.contracts.anomalies import Detector
from driftd.contracts.evaluation import Evaluator, FieldMonitor, Metric, Monitor, Validator
from driftd.contracts.options import identify, spell
from driftd.contracts.plugin import overridden
from driftd.contracts.stacking import ObjectPredictor
from driftd.contracts.stages import Setup, Stage
from driftd.engine.fields import CompiledFieldMonitor
from driftd.engine.model import CompiledModel
from driftd.errors import UsageError
from driftd.notices import Notices
from driftd.pipeline.classes import is_positive
from driftd.pipeline.forecast_errors import ForecastErrors
from driftd.pipeline.known import Known
from driftd.pipeline.skipping import SkippedPeriods
from driftd.pipeline.wiring import make_plugin, wire_model
from driftd.registry import Registry
from driftd.settings import Settings

_HOLIDAY_FIELDS = ("@holiday", "@which holiday", "@beside a holiday")
_MAX_MONITORS = 32
"""Each monitor has one bit in the number that holds a label's alarms."""


class Config:
    """Settings that have been checked, with the plugins that they name."""

    def __init__(self, settings: Settings, registry: Registry | None = None, *, evaluate: bool = True) -> None:
        """Without ``evaluate``, no evaluator runs."""
        settings.check()
        self.settings, self.registry = settings, registry or Registry(settings.plugin)
        self.delay, self.timeout, self.expiry = settings.delay, settings.timeout, settings.expiry
        self.has_due_labels = bool(self.delay.seconds or (settings.id and settings.label_default is not None))
        """Whether the coming of a record can have labels learned before it is predicted."""
        extras = (settings.key_expiry, settings.horizon, settings.weight, settings.label_default is not None)
        self.is_plain = not any((*self.delay, *extras))
        """Whether a record that brings its label needs nothing but the engine."""
        self.unlearned = SkippedPeriods(settings)
        self.notices = Notices()
        self.challengers: dict[str, Config] = {}
        self.model = wire_model(settings, self.registry)
        self.known = Known(settings)
        self.detectors = self._detectors() if settings.anomalies else []
        spelling = re.sub(r"^p(\d[\d.]*)$", r"percentile:percent=\1", settings.aggregate or "")
        self.aggregate: Aggregate | None = self.registry.make("aggregate", spelling) if spelling else None
        evaluators = self._evaluators() if evaluate or settings.horizon or settings.quantiles else []
        self._interval_monitors = [e for _, e in evaluators if isinstance(e, Monitor) and not e.alarms]
        judging = {spell(e): e for _, e in evaluators if isinstance(e, Metric) and e.judges_forecasts}
        self.forecast_metrics: dict[str, Metric] = {"forecasts": ForecastErrors(), **judging}
        evaluators = [(id_, e) for id_, e in evaluators if evaluate or e in self._interval_monitors]
        self.metrics = {spell(e): e for _, e in evaluators if isinstance(e, Metric)}
        self.monitors = [e for _, e in evaluators if isinstance(e, Monitor)]
        self._field_monitors = {id_: e for id_, e in evaluators if isinstance(e, FieldMonitor)}
        validators = [e for _, e in evaluators if isinstance(e, Validator)]
        if len(validators) > 1 or len(self.monitors) > _MAX_MONITORS:
            raise UsageError(f"at most one validation and {_MAX_MONITORS} monitors can run at once")
        self.validator = validators[0] if validators else None

    @cached_property
    def compiled(self) -> CompiledModel:
        """Compiled on first use, so that every mistake in the options is reported before that wait."""
        return self._compile(self.monitors, self.model.stages, compare=bool(self.metrics), is_main=True)

    @cached_property
    def compiled_copy(self) -> CompiledModel:
        """The model as a validator trains it."""
        return self._compile([], [], compare=False)

    @cached_property
    def compiled_field_monitors(self) -> dict[str, CompiledFieldMonitor]:
        """The field monitors, by id."""
        interpret, blame = self.settings.interpret, self.registry.blame
        return {id_: CompiledFieldMonitor(monitor, interpret, blame) for id_, monitor in self._field_monitors.items()}

    @cached_property
    def compiled_forecast(self) -> CompiledModel:
        """The model as a horizon trains it. It has intervals even where nothing is evaluated."""
        return self._compile(self._interval_monitors, [], compare=False, is_forecast=True)

    def check_lasting_state(self) -> None:
        """Call it before any state is stored that outlives the process, and before any is read."""
        for challenger in self.challengers.values():
            challenger.check_lasting_state()
        pickled = [p for *_, p in self.model.predictors if isinstance(p, ObjectPredictor) and p.pickles]
        if pickled and not self.settings.allow_pickle:
            raise UsageError(
                f"{self.registry.blame(type(pickled[0]))} saves its state as a pickle, and reading that back runs "
                "whatever code it holds. If you trust all who can write to the store, give --allow-pickle"
            )

    def compile(self) -> None:
        """Do now what would otherwise hold up the first record."""
        _ = self.compiled, self.compiled_field_monitors
        for challenger in self.challengers.values():
            challenger.compile()
        if self.validator:
            _ = self.compiled_copy
        if self.settings.horizon and not self.model.forecaster:
            _ = self.compiled_forecast

    def _detectors(self) -> list[Detector]:
        """One that is named replaces its default."""
        offers = sorted(self.registry.offers, key=lambda offer: offer.package != "driftd")
        defaults = [offer.plugin() for offer in offers if offer.kind == "detector" and offer.plugin.default]
        named = [self.registry.make("detector", name) for name in self.settings.detector if name != "default"]
        has_defaults = not named or "default" in self.settings.detector
        return list({detector.name: detector for detector in (*(defaults if has_defaults else ()), *named)}.values())

    def _evaluators(self) -> list[tuple[str, Evaluator]]:
        """The evaluators with their ids. One that is named replaces its default. ``-NAME`` leaves one out."""
        spellings: list[str] = []
        given = self.settings.evaluator
        unwanted = {self.registry.find("evaluator", name[1:]).plugin for name in given if name.startswith("-")}
        for spelling in [name for name in given if not name.startswith("-")] or ["default"]:
            if spelling == "default":
                spellings += [
                    f"{offer.package}/{offer.name}"
                    for offer in self.registry.offers
                    if offer.kind == "evaluator" and offer.plugin.default and self.settings.task in offer.plugin.tasks
                ]
            else:
                spellings.append(spelling)
        if self.settings.validation:
            spellings.append(self.settings.validation)
        made: list[Any] = [make_plugin(self.settings, self.registry, "evaluator", spelling) for spelling in spellings]
        if self.settings.validation and not isinstance(made[-1], Validator):
            raise UsageError(f"{made[-1].name} is no kind of validation; give it as --evaluator")
        _check_distinct([plugin for plugin, spelling in zip(made, spellings, strict=True) if spelling in given])
        # The named ones come last, so that they replace the defaults wherever `default` stands.
        pairs = sorted(zip(made, spellings, strict=True), key=lambda pair: pair[1] in given)
        by_class: dict[type, Any] = dict.fromkeys(cls for cls in map(type, made) if cls not in unwanted)
        by_class |= {type(plugin): (identify(plugin), plugin) for plugin, _ in pairs if type(plugin) not in unwanted}
        return list(by_class.values())

    def _compile(
        self,
        monitors: Sequence[Monitor],
        stages: Sequence[Stage],
        compare: bool,
        is_forecast: bool = False,
        is_main: bool = False,
    ) -> CompiledModel:
        settings, model = self.settings, self.model if is_main else self.model._replace(forecaster=None)
        setup = Setup(
            **{name: getattr(model, name) for name in model._fields if name in Setup._fields},
            detectors=self.detectors if is_main else (),
            anomaly_rate=settings.anomaly_rate,
            levels=settings.levels,
            horizons=tuple(horizon.length for horizon in settings.horizons) if model.forecaster else (),
            known=(*settings.known, *_HOLIDAY_FIELDS * bool(settings.holidays)) if model.forecaster else (),
            periods=settings.periods,
            keyed=bool(settings.key),
            monitors=monitors,
            targets=len(settings.target),
            classify=settings.classify,
            raw=settings.raw,
            timed=bool(settings.time),
            weighted=bool(settings.weight),
            mixed_leads=bool(settings.time and settings.id) and not is_forecast,
            compares=compare,
            expiry=self.expiry,
            may_unpickle=settings.allow_pickle,
            bounds=settings.limits,
            baseline=None if is_forecast else settings.baseline,
            is_positive=partial(is_positive, settings),
            blame=self.registry.blame,
            warn=lambda message, identity: self.notices.say(message, identity=identity),
        )
        offers = sorted(self.registry.offers, key=lambda offer: offer.package != "driftd")
        defaults = [offer.plugin() for offer in offers if offer.kind == "stage" and offer.plugin.default]
        return CompiledModel([*defaults, *stages], setup, model.parts, interpret=settings.interpret)


def _check_distinct(named: list[Evaluator]) -> None:
    """Two of one class would give figures of the same name, and a prediction has only one interval."""
    for first, second in itertools.combinations(named, 2):
        give_intervals = all(isinstance(e, Monitor) and "bound" in overridden(type(e)) for e in (first, second))
        if first != second and (type(first) is type(second) or give_intervals):
            raise UsageError(f"--evaluator {spell(first)} and --evaluator {spell(second)} do the same job; keep one")
