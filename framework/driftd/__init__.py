"""driftd learns online and anticipates concept drift.

These names and those of `driftd.testing` are the public API. They load on first use, which keeps
the command line quick to start.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from driftd.contracts.aggregation import Aggregate
    from driftd.contracts.anomalies import Detector, Sample
    from driftd.contracts.evaluation import (
        Bins,
        Change,
        FieldMonitor,
        Metric,
        Monitor,
        Outcome,
        Reading,
        Scored,
        Validator,
    )
    from driftd.contracts.forecasting import KNOWN_FIELDS, LEVELS, Forecaster, Observation, Question, Series
    from driftd.contracts.formats import Format, Messages, Table
    from driftd.contracts.frames import Frame, Given
    from driftd.contracts.hooks import hookimpl
    from driftd.contracts.learning import DriftFamily, Example, Feedback, Proxy, Span, StepRule, Weighter
    from driftd.contracts.model import Model, Request, Track
    from driftd.contracts.plugin import Array, Duration, Plugin, Scalar, Scratch, State, kernel
    from driftd.contracts.stacking import Context, FeatureMap, ObjectPredictor, Predictor, Queries, Query, Stream
    from driftd.contracts.stages import (
        Growth,
        Layout,
        Operation,
        Operations,
        Placed,
        Reads,
        Setup,
        Stage,
        Value,
        Verdict,
        Vocabulary,
    )
    from driftd.contracts.vectors import add_product, add_scaled, assign, blend, copy_cells, dot, rescale, standardise
    from driftd.errors import BadRecordError, DriftdError
    from driftd.jit import routine
    from driftd.runtime.learner import Learner
    from driftd.streams.frames import Backtest, replay

__all__ = [
    "KNOWN_FIELDS",
    "LEVELS",
    "Aggregate",
    "Array",
    "Backtest",
    "BadRecordError",
    "Bins",
    "Change",
    "Context",
    "Detector",
    "DriftFamily",
    "DriftdError",
    "Duration",
    "Example",
    "FeatureMap",
    "Feedback",
    "FieldMonitor",
    "Forecaster",
    "Format",
    "Frame",
    "Given",
    "Growth",
    "Layout",
    "Learner",
    "Messages",
    "Metric",
    "Model",
    "Monitor",
    "ObjectPredictor",
    "Observation",
    "Operation",
    "Operations",
    "Outcome",
    "Placed",
    "Plugin",
    "Predictor",
    "Proxy",
    "Queries",
    "Query",
    "Question",
    "Reading",
    "Reads",
    "Request",
    "Sample",
    "Scalar",
    "Scored",
    "Scratch",
    "Series",
    "Setup",
    "Span",
    "Stage",
    "State",
    "StepRule",
    "Stream",
    "Table",
    "Track",
    "Validator",
    "Value",
    "Verdict",
    "Vocabulary",
    "Weighter",
    "add_product",
    "add_scaled",
    "assign",
    "blend",
    "copy_cells",
    "dot",
    "hookimpl",
    "kernel",
    "replay",
    "rescale",
    "routine",
    "standardise",
]

if not TYPE_CHECKING:
    from driftd._lazy import exporter

    _CONTRACTS = (
        "plugin",
        "learning",
        "stacking",
        "evaluation",
        "formats",
        "model",
        "hooks",
        "vectors",
        "frames",
        "anomalies",
        "aggregation",
        "forecasting",
        "stages",
    )
    __getattr__ = exporter(
        __all__, ["errors", *(f"contracts.{name}" for name in _CONTRACTS), "jit", "runtime.learner", "streams.frames"]
    )
