"""Growing a tree from histograms, and reading trees.

Node 1 is the root, and n has 2n and 2n + 1 below it. A row's terms are the slope and the curvature of each output's
loss. Indexes in the inner loops are unsigned, which saves numba a test for each.

The inputs of many rows lie in blocks, input by input within each, so that a tree reads only the inputs that it uses.
"""

from typing import Any

import numpy as np

from driftd import Array, kernel, routine
from driftd_plugins._layers import F

DEPTH, LEAVES = 5, 32
BLOCK = 64
COLUMNS = 24
"""A tree looks at so many of the inputs."""
INPUT, MEAN, SPREAD, SHIFT = range(4)
"""What is known of a column: the input that it holds, and how that is cut into bins."""
LARGEST = 1e30
_BINS, _HALFWAY = 64, 2.3
"""Half of the bins lie within so many spreads of the mean. Further out they are ever wider."""
_CELLS = _BINS * COLUMNS
"""A histogram has each column's first bin, then each one's second, so that loops over it run as vectors."""
_PENALTY, _FEWEST_ROWS = 2.0, 12.0
_FEATURE, _THRESHOLD = range(2)
_U = np.uint32


@routine
def add_trees(scores: Array, nodes: Array, leaves: Array, row: Array) -> None:
    """What some trees say of one row. They all descend together, so that no step waits for the one before."""
    at = np.ones(len(nodes), _U)
    for _ in range(DEPTH):
        for tree in range(len(nodes)):
            node = at[tree]
            at[tree] = node + node + _U(row[_U(nodes[tree, node, _FEATURE])] >= nodes[tree, node, _THRESHOLD])
    for o in range(len(scores)):
        total = scores[o]
        for tree in range(len(nodes)):
            total += leaves[tree, _U(at[tree] - LEAVES), o]
        scores[o] = total


@routine
def add_tree(scores: Array, nodes: Array, leaves: Array, inputs: Array) -> None:
    """What one tree says of the first rows, one for each row of ``scores``."""
    at, features = np.empty(BLOCK, _U), np.empty(LEAVES, _U)
    for node in range(LEAVES):
        features[node] = nodes[node, _FEATURE]
    for start in range(0, len(scores), BLOCK):
        block, block_scores = inputs[start // BLOCK], scores[start : start + BLOCK]
        at[:] = 1
        for _ in range(DEPTH):
            for i in range(BLOCK):
                node = at[i]
                at[i] = node + node + _U(block[features[node], i] >= nodes[node, _THRESHOLD])
        for o in range(scores.shape[1]):
            for i in range(len(block_scores)):
                block_scores[i, o] += leaves[_U(at[i] - LEAVES), o]


@kernel
def _input(inputs: Array, place: float, column: Any) -> Any:
    return inputs[_U(_U(place) // BLOCK), column, _U(_U(place) % BLOCK)]


@routine
def measure(inputs: Array, column: int, places: Array) -> tuple[float, float]:
    """The mean and the spread of an input in some rows. The spread is 0 if it is constant."""
    count, mean, spread = 1e-9, 0.0, 0.0
    for place in places:
        value = _input(inputs, place, column)
        if value > -np.inf:
            count, mean = count + 1, mean + value
    mean /= count
    for place in places:
        value = _input(inputs, place, column)
        if value > -np.inf:
            spread += abs(value - mean)
    spread /= count
    is_constant = spread <= 1e-7 * abs(mean) and not 0.5 < count < len(places)
    return mean, 0.0 if is_constant else spread + 1e-6 * abs(mean) + 1e-30


@routine
def grow_tree(
    nodes: Array, steps: Array, gains: Array, inputs: Array, places: Array, terms: Array, columns: Array, outputs: int
) -> None:
    """Choose the splits by the first ``outputs``, find each leaf's Newton step, and add to each input's ``gains``."""
    cells = _cut_into_bins(inputs, places, columns)
    order: Any = np.empty(len(places), _U)
    for i in range(len(order)):
        order[i] = i
    bounds = np.zeros((2 * LEAVES, 2), np.int64)  # each node's part of `order`
    histograms = np.empty((LEAVES, 1 + 2 * outputs, _CELLS), F)
    worth: Any = np.empty(_CELLS, F)
    bounds[1, 1] = len(order)
    _fill(histograms[1], cells, terms, order)
    for node in range(1, LEAVES):
        start, end = bounds[node, 0], bounds[node, 1]
        cell, middle = _best_split(histograms[node], worth), end
        nodes[node, _FEATURE], nodes[node, _THRESHOLD] = 0.0, 3 * LARGEST
        if cell >= 0:
            column = columns[cell % COLUMNS]
            nodes[node, _FEATURE], nodes[node, _THRESHOLD] = column[INPUT], _threshold(column, cell // COLUMNS)
            gains[int(column[INPUT])] += worth[cell] / (histograms[1, 2, _CELLS - 1] + _PENALTY)
            middle = start + _part(order[start:end], cells, cell)
        bounds[2 * node, 0], bounds[2 * node, 1] = start, middle
        bounds[2 * node + 1, 0], bounds[2 * node + 1, 1] = middle, end
        if 2 * node < LEAVES:  # the larger child has what the smaller leaves of their parent
            smaller = 2 * node + int(end - middle < middle - start)
            _fill(histograms[smaller], cells, terms, order[bounds[smaller, 0] : bounds[smaller, 1]])
            _subtract(histograms[smaller ^ 1], histograms[node], histograms[smaller])
    for leaf in range(LEAVES):
        for o in range(steps.shape[1]):
            slope, curvature = 0.0, _PENALTY
            for i in order[bounds[LEAVES + leaf, 0] : bounds[LEAVES + leaf, 1]]:
                slope, curvature = slope + terms[i, 2 * o], curvature + terms[i, 2 * o + 1]
            steps[leaf, o] = slope / curvature


@routine
def _cut_into_bins(inputs: Array, places: Array, columns: Array) -> Any:
    """Each row's cell of the histogram, for each column. What is missing has the first bin, as has a spare column."""
    features, numbers = np.zeros(COLUMNS, _U), np.zeros((4, COLUMNS), F)
    for c in range(len(columns)):
        features[c], numbers[MEAN, c] = columns[c, INPUT], columns[c, MEAN]
        numbers[SPREAD, c], numbers[SHIFT, c] = 1 / columns[c, SPREAD], _BINS / 2 + columns[c, SHIFT]
    cells, values = np.empty((len(places), COLUMNS), _U), np.full(COLUMNS, -np.inf, F)
    for i in range(len(places)):
        for c in range(len(columns)):
            values[c] = _input(inputs, places[i], features[c])
        for c in range(COLUMNS):
            z = min(max((values[c] - numbers[MEAN, c]) * numbers[SPREAD, c], F(-1e4)), F(1e4))
            bin_ = min(max(numbers[SHIFT, c] + F(_BINS / 2 - 1) * z / (F(_HALFWAY) + abs(z)), F(1)), F(_BINS - 1))
            cells[i, c] = np.int32(bin_ if values[c] > -np.inf else F(0)) * COLUMNS + c
    return cells


@routine
def _threshold(column: Array, last_bin: int) -> float:
    """The reverse of the binning: the lowest value that lies past a bin."""
    u = (last_bin + 1 - _BINS / 2 - column[SHIFT]) / (_BINS / 2 - 1)
    z = _HALFWAY * u / max(1 - abs(u), 1e-9)
    return float(column[MEAN] + column[SPREAD] * z) if last_bin else -3 * LARGEST


@routine
def _fill(histogram: Array, cells: Array, terms: Array, rows: Array) -> None:
    """The count and the terms of the rows that lie in each bin or before it."""
    for term in range(len(histogram)):
        for cell in range(_CELLS):
            histogram[term, cell] = 0.0
    counts = histogram[0]
    for o in range(len(histogram) // 2):
        slopes, curvatures, one = histogram[1 + 2 * o], histogram[2 + 2 * o], F(o == 0)
        for i in rows:
            slope, curvature = terms[i, 2 * o], terms[i, 2 * o + 1]
            for c in range(COLUMNS):
                cell = cells[i, c]
                counts[cell] += one
                slopes[cell] += slope
                curvatures[cell] += curvature
    for term in range(len(histogram)):
        sums = histogram[term]
        for cell in range(_CELLS - COLUMNS):
            sums[cell + COLUMNS] += sums[cell]


@routine
def _subtract(rest: Array, whole: Array, part: Array) -> None:
    for term in range(len(rest)):
        for cell in range(_CELLS):
            rest[term, cell] = whole[term, cell] - part[term, cell]


@routine
def _best_split(histogram: Array, worth: Array) -> int:
    """The cell after which a split gains most, or -1. Each cell's gain is left in ``worth``."""
    counts, penalty = histogram[0], F(_PENALTY)
    most = counts[_CELLS - 1] - F(_FEWEST_ROWS)
    if most < _FEWEST_ROWS:
        return -1
    for cell in range(_CELLS):
        worth[cell] = F(0) if (counts[cell] >= F(_FEWEST_ROWS)) & (counts[cell] <= most) else F(-LARGEST)
    for o in range(len(histogram) // 2):
        slopes, curvatures = histogram[1 + 2 * o], histogram[2 + 2 * o]
        slope, curvature = slopes[_CELLS - 1], curvatures[_CELLS - 1] + penalty
        unsplit = slope * slope / curvature
        for cell in range(_CELLS):
            left, left_curvature = slopes[cell], curvatures[cell] + penalty
            right, right_curvature = slope - left, curvature - curvatures[cell]
            worth[cell] += left * left / left_curvature + right * right / right_curvature - unsplit
    best, gain = -1, F(0)
    for cell in range(_CELLS):
        if worth[cell] > gain:
            best, gain = cell, worth[cell]
    return best


@routine
def _part(rows: Array, cells: Array, last_cell: int) -> int:
    """Put first the rows that go to the left, and return their number."""
    left, column = 0, _U(last_cell % COLUMNS)
    for i in range(len(rows)):
        row = rows[i]
        rows[i], rows[_U(left)] = rows[_U(left)], row
        left += int(cells[row, column] <= last_cell)
    return left
