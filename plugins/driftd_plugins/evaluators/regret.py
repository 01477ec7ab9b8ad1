import math
from collections.abc import Mapping

import numpy as np

from driftd import Array, Metric, Scored


class Regret(Metric):
    """The paper's regret Σ f(θ̂) − Σ f(θ) under f = ½ error², on a stream that carries the true θ.

    θ is the object in ``field``: a coefficient for each feature by name, and an ``intercept``.
    It takes one target.
    """

    name = "regret"
    tasks = ("regression",)
    field: str = "theta"

    def reads(self) -> str:
        return self.field

    def remember(self, record: Mapping[str, object]) -> float:
        """What the comparator predicts; NaN, which is not scored, if the record cannot say."""
        prefix, known = f"{self.field}.", {"intercept": 1.0, **record}
        try:
            terms = [
                float(value) * float(known[name.removeprefix(prefix)])  # type: ignore[arg-type]
                for name, value in record.items()
                if name.startswith(prefix)
            ]
        except (KeyError, TypeError, ValueError):
            return math.nan
        return sum(terms) if terms else math.nan

    def terms(self, scored: Scored) -> Mapping[str, Array]:
        regret = ((scored.label - scored.prediction) ** 2 - (scored.label - scored.memo) ** 2)[:, 0] / 2
        return {"regret": regret, "compared": 1.0 - np.isnan(regret)}

    def figures(self, sums: Mapping[str, Array]) -> Mapping[str, Array]:
        return {"regret": np.where(sums["compared"] > 0, sums["regret"], np.nan)}
