from collections.abc import Mapping

import numpy as np

from driftd import Array, Metric, Scored
from driftd_plugins.evaluators.regression import absolute_error


class AnticipationGain(Metric):
    """1 − error / the error of the same model's no-drift tracks alone. Above 0, anticipating helps.

    The error is absolute, or the mistakes for classes.
    """

    name = "gain"
    default = True

    def terms(self, scored: Scored) -> Mapping[str, Array]:
        error, reactive = (absolute_error(scored.label, said) for said in (scored.prediction, scored.reactive))
        if scored.classes:
            error, reactive = np.sign(error), np.sign(reactive)
        return {"error": np.where(np.isnan(reactive), 0.0, error), "reactive_error": reactive}

    def figures(self, sums: Mapping[str, Array]) -> Mapping[str, Array]:
        return {"anticipation_gain": 1 - sums["error"] / sums["reactive_error"]}
