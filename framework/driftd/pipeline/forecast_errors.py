"""The metric that judges every horizon."""

from collections.abc import Mapping

import numpy as np

from driftd.contracts.evaluation import Metric, Scored
from driftd.contracts.plugin import Array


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
