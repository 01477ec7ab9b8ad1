"""From the quantiles at `LEVELS` to those that the user wants."""

from statistics import NormalDist

import numpy as np

from driftd import LEVELS, Array, Monitor, Setup, kernel
from driftd_plugins.evaluators.conformal import Conformal

GRID = len(LEVELS)
MEDIAN = LEVELS.index(0.5)


def coverage_of(setup: Setup) -> float | None:
    """That which the evaluator `conformal` is asked for, if it is the one that gives intervals."""
    giving = [monitor for monitor in setup.monitors if type(monitor).bound is not Monitor.bound]
    return giving[-1].coverage if giving and type(giving[-1]) is Conformal else None


def positions(setup: Setup) -> Array:
    """Where the interval's ends and the wanted levels lie among `LEVELS`, on the scale of normal scores."""
    tail, score = (1 - (coverage_of(setup) or 0.9)) / 2, NormalDist().inv_cdf
    grid, wanted = np.array(list(map(score, LEVELS))), np.array(list(map(score, (tail, 1 - tail, *setup.levels))))
    below = np.clip(np.searchsorted(grid, wanted) - 1, 0, GRID - 2)
    return np.asarray(below + (wanted - grid[below]) / (grid[below + 1] - grid[below]))


@kernel
def quantile_at(quantiles: Array, position: float) -> float:
    below = min(max(int(position), 0), GRID - 2)
    return float(quantiles[below] + (position - below) * (quantiles[below + 1] - quantiles[below]))


@kernel
def sort(values: Array) -> None:
    for i in range(1, len(values)):
        value, place = values[i], i
        while place and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value
