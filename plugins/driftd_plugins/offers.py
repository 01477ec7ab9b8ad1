"""The built-in plugins, offered through the same hooks as anyone else's."""

from collections.abc import Callable

from driftd import (
    Aggregate,
    Detector,
    DriftFamily,
    FeatureMap,
    FieldMonitor,
    Forecaster,
    Format,
    Metric,
    Model,
    Monitor,
    Predictor,
    Request,
    Stage,
    StepRule,
    Validator,
    Weighter,
    hookimpl,
)
from driftd_plugins.aggregates import Count, Increase, Last, Max, Mean, Min, Percentile, Sum
from driftd_plugins.detectors import Frozen, NewError, NewLevel, NewNoise, NewValue, OddError
from driftd_plugins.drift_families.acceleration import Acceleration
from driftd_plugins.drift_families.dynamics import Dynamics
from driftd_plugins.drift_families.fixed import Fixed
from driftd_plugins.drift_families.linear import Linear
from driftd_plugins.drift_families.none import NoDrift
from driftd_plugins.drift_families.profile import Profile
from driftd_plugins.drift_families.reversion import Reversion
from driftd_plugins.drift_families.seasonal import Seasonal
from driftd_plugins.drift_families.trend import Trend
from driftd_plugins.evaluators.adwin import Adwin
from driftd_plugins.evaluators.classification import Accuracy, Kappa, KappaTemporal, LogLoss
from driftd_plugins.evaluators.conformal import Conformal
from driftd_plugins.evaluators.feature_drift import FeatureDrift
from driftd_plugins.evaluators.folds import Bootstrap, Cross, Split
from driftd_plugins.evaluators.gain import AnticipationGain
from driftd_plugins.evaluators.holdout import Holdout
from driftd_plugins.evaluators.page_hinkley import PageHinkley
from driftd_plugins.evaluators.probabilities import Brier, Calibration, Ranking
from driftd_plugins.evaluators.regression import R2, Coverage, Mae, RelativeMae, Rmse
from driftd_plugins.evaluators.regret import Regret
from driftd_plugins.evaluators.totals import Pinball, Totals
from driftd_plugins.feature_maps.calendar import Calendar
from driftd_plugins.feature_maps.categories import Categories
from driftd_plugins.feature_maps.changes import Changes
from driftd_plugins.feature_maps.curve import Curve
from driftd_plugins.feature_maps.cycle import Cycle
from driftd_plugins.feature_maps.entities import Entities
from driftd_plugins.feature_maps.found_cycles import FoundCycles
from driftd_plugins.feature_maps.lags import Lags
from driftd_plugins.feature_maps.pca import Pca
from driftd_plugins.feature_maps.tracks import Tracks
from driftd_plugins.forecasters.pretrained import Pretrained
from driftd_plugins.formats.arff import Arff
from driftd_plugins.formats.csv import Csv
from driftd_plugins.formats.json import Json
from driftd_plugins.formats.libsvm import Libsvm
from driftd_plugins.formats.parquet import Parquet
from driftd_plugins.formats.registered import Avro, JsonSchema, Protobuf
from driftd_plugins.models.auto import auto, empty, thorough
from driftd_plugins.models.light import light, reactive
from driftd_plugins.models.paper import amgd, gd, ttmp, ttnd
from driftd_plugins.predictors.boosted import Boosted
from driftd_plugins.predictors.gaussian_nb import GaussianNb
from driftd_plugins.predictors.lightgbm import LightGbm
from driftd_plugins.predictors.naive import Naive
from driftd_plugins.predictors.neighbours import Neighbours
from driftd_plugins.predictors.net import Net
from driftd_plugins.predictors.ridge import Ridge
from driftd_plugins.predictors.river import River
from driftd_plugins.predictors.sparse import Sparse
from driftd_plugins.stages.anomalies import Anomalies
from driftd_plugins.stages.forecasts.stage import Forecasts
from driftd_plugins.stages.monitors import Monitors
from driftd_plugins.stages.predictors.stage import PredictorStage
from driftd_plugins.stages.quantiles import Quantiles
from driftd_plugins.stages.tracks.stage import TrackStage
from driftd_plugins.step_rules.adam import Adam
from driftd_plugins.step_rules.adversarial import Adversarial
from driftd_plugins.step_rules.class_means import ClassMeans
from driftd_plugins.step_rules.gradient import Gradient
from driftd_plugins.step_rules.ideal import Ideal
from driftd_plugins.step_rules.jump_kalman import JumpKalman
from driftd_plugins.step_rules.kalman import Kalman
from driftd_plugins.step_rules.mirror import Mirror
from driftd_plugins.step_rules.nlms import Nlms
from driftd_plugins.step_rules.spsa import Spsa
from driftd_plugins.weighters.approximate_leader import ApproximateLeader
from driftd_plugins.weighters.fixed_share import FixedShare
from driftd_plugins.weighters.hedge import Hedge
from driftd_plugins.weighters.ml_poly import MlPoly
from driftd_plugins.weighters.settling_share import SettlingShare


@hookimpl
def register_step_rules() -> list[type[StepRule]]:
    return [Gradient, Nlms, Adam, Mirror, Kalman, JumpKalman, ClassMeans, Spsa, Ideal, Adversarial]


@hookimpl
def register_drift_families() -> list[type[DriftFamily]]:
    return [NoDrift, Linear, Trend, Acceleration, Seasonal, Profile, Reversion, Dynamics, Fixed]


@hookimpl
def register_weighters() -> list[type[Weighter]]:
    return [FixedShare, SettlingShare, Hedge, MlPoly, ApproximateLeader]


@hookimpl
def register_feature_maps() -> list[type[FeatureMap]]:
    return [Lags, Cycle, FoundCycles, Calendar, Changes, Categories, Entities, Curve, Tracks, Pca]


@hookimpl
def register_predictors() -> list[type[Predictor]]:
    return [Ridge, Net, Boosted, Sparse, Neighbours, Naive, GaussianNb, LightGbm, River]


@hookimpl
def register_forecasters() -> list[type[Forecaster]]:
    return [Pretrained]


@hookimpl
def register_aggregates() -> list[type[Aggregate]]:
    return [Count, Sum, Mean, Min, Max, Last, Increase, Percentile]


@hookimpl
def register_detectors() -> list[type[Detector]]:
    return [NewError, NewValue, OddError, NewLevel, NewNoise, Frozen]


@hookimpl
def register_stages() -> list[type[Stage]]:
    return [TrackStage, PredictorStage, Quantiles, Monitors, Forecasts, Anomalies]


@hookimpl
def register_evaluators() -> list[type[Metric | Monitor | FieldMonitor | Validator]]:
    return [
        *(
            Mae,
            Rmse,
            R2,
            RelativeMae,
            Coverage,
            Totals,
            Pinball,
            Accuracy,
            Kappa,
            KappaTemporal,
            LogLoss,
            Ranking,
            Brier,
            Calibration,
            AnticipationGain,
            Regret,
        ),
        *(Conformal, Adwin, PageHinkley, FeatureDrift),
        *(Holdout, Cross, Split, Bootstrap),
    ]


@hookimpl
def register_models() -> list[Callable[[Request], Model]]:
    return [auto, light, thorough, empty, reactive, gd, amgd, ttnd, ttmp]


@hookimpl
def register_formats() -> list[type[Format]]:
    return [Json, Csv, Parquet, Arff, Libsvm, Avro, JsonSchema, Protobuf]
