"""Forecasts as the user gets them, and the total over several horizons."""

import math
from itertools import repeat
from statistics import NormalDist
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array
from driftd.pipeline.horizons import Due
from driftd.settings import Settings

MEAN, LOWER, UPPER, NAIVE, QUANTILES = range(5)
"""The cells of an answer. The quantiles take all from theirs on."""
_DRAWS = 4096


class Forecast(msgspec.Struct, gc=False):
    """One horizon. With several targets, the last three fields hold a list with an entry for each."""

    horizon: str
    time: str | int
    prediction: Any
    interval: Any
    quantiles: Any = msgspec.UNSET


class ForecastBatch(NamedTuple):
    """The forecasts from some records."""

    due: Due
    answers: Array
    """By record, horizon and target."""
    given: NDArray[np.bool_]
    """False for a record that gets none, as a plan does."""

    def output(self, settings: Settings) -> list[Any]:
        """For each record, a `Forecast` for each horizon."""
        columns = [self._of_horizon(settings, h) for h in range(len(settings.horizons))]
        rows = zip(zip(*columns, strict=True), self.given.tolist(), strict=True)
        return [forecasts if given else msgspec.UNSET for forecasts, given in rows]

    def _of_horizon(self, settings: Settings, h: int) -> list[Forecast]:
        answers = self.answers[:, h, slice(None) if len(settings.target) > 1 else 0]
        fields = [_or_null(answers[..., MEAN]), _or_null(answers[..., LOWER : UPPER + 1])]
        if settings.levels:
            fields.append(named_quantiles(settings.levels, answers[..., QUANTILES:], None))
        return list(map(Forecast, repeat(settings.horizons[h].name), self.due.spelled(settings, h), *fields))


def _or_null(numbers: Array) -> list[Any]:
    found: list[Any] = numbers.tolist()
    for row in np.flatnonzero(np.isnan(numbers).all(axis=tuple(range(1, numbers.ndim)))):
        found[row] = None
    return found


def named_quantiles(levels: tuple[float, ...], quantiles: Array, absent: object) -> list[Any]:
    """For each record, an object with the levels as its names, or a list of them for several targets."""
    names = list(map(str, levels))
    if quantiles.ndim == 2:
        return [absent if math.isnan(row[0]) else dict(zip(names, row, strict=True)) for row in quantiles.tolist()]
    return [absent if np.isnan(row).any() else named_quantiles(levels, row, absent) for row in quantiles]


class Summing(NamedTuple):
    """How one key's forecasts add up."""

    correlation: float
    """That of its errors at two horizons."""
    counted: NDArray[np.bool_]
    """False for a horizon at whose time of the season the key has no records, as on a day that a shop is closed."""


def total_quantiles(
    quantiles: Array, levels: tuple[float, ...], correlation: float, wanted: tuple[float, ...]
) -> Array:
    """Those of the sum over the horizons, whose own quantiles are the rows given.

    The errors are joined by a Gaussian copula with one correlation for all pairs. The draws are always the same.
    """
    draws = np.random.default_rng(0).normal(size=(len(quantiles) + 1, _DRAWS // 2))
    draws = np.hstack([draws, -draws])
    scores = math.sqrt(correlation) * draws[0] + math.sqrt(1 - correlation) * draws[1:]
    grid = list(map(NormalDist().inv_cdf, levels))
    totals = sum((np.interp(score, grid, own) for score, own in zip(scores, quantiles, strict=True)), np.zeros(_DRAWS))
    return np.asarray(np.quantile(totals, wanted))
