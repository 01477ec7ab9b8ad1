"""The inner loops of growing a tree. They are always compiled, since a forest would take minutes in Python.

A row's terms are a count, then the slope and the curvature of each output's loss.
"""

import math
from typing import TypeVar, cast

import numba
import numpy as np

from driftd import Array

BINS, BINS_A_SPREAD = 64, 14
"""The second holds near the mean. Further out they are wider."""
PENALTY = 2.0
_FEWEST_ROWS = 12.0

_Function = TypeVar("_Function")


def _compiled(function: _Function) -> _Function:
    return cast(_Function, numba.njit(function, error_model="numpy", no_cfunc_wrapper=True))


@_compiled
def gather(cells: Array, inputs: Array, column: int, places: Array) -> tuple[float, float]:
    """Copy an input of the sampled rows. Returns its mean and its spread, which is 0 if it is constant."""
    count, mean, spread = 1e-9, 0.0, 0.0
    for i in range(len(cells)):
        cells[i] = inputs[int(places[i]), column]
        if cells[i] > -np.inf:
            count, mean = count + 1, mean + cells[i]
    mean /= count
    for cell in cells:
        spread += abs(cell - mean) / count if cell > -np.inf else 0.0
    is_constant = spread <= 1e-7 * abs(mean) and not 0.5 < count < len(cells)
    return mean, 0.0 if is_constant else spread + 1e-6 * abs(mean) + 1e-30


@_compiled
def cut_into_bins(cells: Array, mean: float, spread: float, shift: float) -> None:
    """The first bin is for what is missing."""
    for i in range(len(cells)):
        z = (cells[i] - mean) / spread
        cells[i] = min(max(int(shift + BINS_A_SPREAD * z / math.sqrt(1 + abs(z))), 1), BINS - 1) if z > -np.inf else 0


@_compiled
def add_up(totals: Array, terms: Array, node_of: Array, first: int) -> None:
    """For the nodes of one depth."""
    totals[first : 2 * first] = 0.0
    for i in range(len(node_of)):
        for term in range(terms.shape[1]):
            totals[int(node_of[i]), term] += terms[i, term]


@_compiled
def fill_histograms(histograms: Array, bins: Array, terms: Array, node_of: Array) -> None:
    """There is one for each node of a depth, and so as many as the number of the first."""
    histograms[:] = 0.0
    for i in range(len(node_of)):
        node, bin_ = int(node_of[i]) - len(histograms), int(bins[i])
        for term in range(3):  # a fixed count is unrolled, and there is often just one output
            histograms[node, bin_, term] += terms[i, term]
        for term in range(3, terms.shape[1]):
            histograms[node, bin_, term] += terms[i, term]


@_compiled
def find_splits(best: Array, histograms: Array, totals: Array, left: Array, column: int) -> None:
    """See whether a column gives any of those nodes a better split."""
    first = len(histograms)
    for node in range(first, 2 * first):
        total = totals[node]
        left[:] = 0.0
        for bin_ in range(BINS - 1 if total[0] >= 2 * _FEWEST_ROWS else 0):
            if not histograms[node - first, bin_, 0]:
                continue
            for term in range(len(left)):
                left[term] += histograms[node - first, bin_, term]
            if min(left[0], total[0] - left[0]) < _FEWEST_ROWS:
                continue
            gain = 0.0
            for o in range(1, len(left), 2):
                gain += left[o] ** 2 / (left[o + 1] + PENALTY) - total[o] ** 2 / (total[o + 1] + PENALTY)
                gain += (total[o] - left[o]) ** 2 / (total[o + 1] - left[o + 1] + PENALTY)
            if gain > best[node, 0]:
                best[node, 0], best[node, 1], best[node, 2] = gain, column, bin_


@_compiled
def descend(node_of: Array, best: Array, bins: Array) -> None:
    for i in range(len(node_of)):
        node = int(node_of[i])
        node_of[i] = 2 * node + (best[node, 0] > 0 and bins[int(best[node, 1]), i] > best[node, 2])
