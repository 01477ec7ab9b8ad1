"""Gradient-boosted trees with bounded state, which are grown again and again, one tree every few labels.

There are two forests. One answers while the other grows, and they change places when that is complete.
"""

import math
from typing import Any

import numpy as np

from driftd import Array, Plugin, Scalar, Scratch, State, kernel
from driftd_plugins._checks import require
from driftd_plugins._layers import F, next_seed
from driftd_plugins._splits import (
    BINS,
    BINS_A_SPREAD,
    PENALTY,
    add_up,
    cut_into_bins,
    descend,
    fill_histograms,
    find_splits,
    gather,
)

_DEPTH, _LEAVES = 5, 32
_COLUMNS, _ROWS = 24, 2048
"""A tree looks at so many of the inputs, in a sample of about so many rows."""
MOST_OUTPUTS = 8
_FIRST_LABELS, _GROWTH = 256, 0.4
"""A forest is first grown after so many labels, and again when they have grown by this share, or by ``every``."""
_FEATURE, _THRESHOLD = range(2)
_EXTRA = 3
"""There is room for so many inputs beyond the dimension "features"."""
_LARGEST = 1e30


def _width(_: object, shape: Any) -> int:
    return int(shape.features + _EXTRA)


def _outputs(_: object, shape: Any) -> int:
    return int(min(shape.outputs, MOST_OUTPUTS))


def _sums(_: object, shape: Any) -> int:
    """A count, then the slope and the curvature of each output's loss."""
    return 1 + 2 * _outputs(_, shape)


class Forest(Plugin):
    """The loss is Huber's or, for classes, the log loss. An input that is missing goes to the left."""

    trees: int = 60
    rate: float = 0.2
    memory: int = 16384
    every: float = 16384.0

    nodes = State(2, "trees", _LEAVES, 2, scope="partition", dtype=F)
    """Node 1 is the root, and n has 2n and 2n + 1 below it."""
    leaves = State(2, "trees", _LEAVES, _outputs, scope="partition", dtype=F)
    kept_inputs = State("memory", _width, scope="partition", dtype=F, filled="count")
    kept_targets = State("memory", _outputs, scope="partition", dtype=F, filled="count")
    kept_offsets = State("memory", _outputs, scope="partition", dtype=F, filled="count")
    kept_weights = State("memory", scope="partition", dtype=F, filled="count")
    fitted = State("memory", _outputs, scope="partition", dtype=F, filled="count")
    """What the growing forest says of each row."""
    gains = State(_width, scope="partition")
    count = Scalar(scope="partition")
    forests = Scalar(scope="partition")
    grown = Scalar(scope="partition")
    """How many forests are complete, and how many trees of the next."""
    due = Scalar(_FIRST_LABELS, scope="partition")
    begun = Scalar(scope="partition")
    """The counts at which the next tree is grown, and at which its forest was begun."""
    seed = Scalar(1.0, scope="partition")

    row = Scratch(_width, dtype=F)
    scores = Scratch(_outputs)
    terms = Scratch(2 * _ROWS, _sums)
    sampled = Scratch(2, 2 * _ROWS)
    """Each sampled row's place in the memory, and its node."""
    cells = Scratch(_COLUMNS, 2 * _ROWS, dtype=F)
    columns = Scratch(_COLUMNS, 4)
    """Each chosen input, with the mean, the spread and the shift by which it is binned."""
    histograms = Scratch(_LEAVES // 2, BINS, _sums)
    totals = Scratch(2 * _LEAVES, _sums)
    left = Scratch(_sums)
    best = Scratch(_LEAVES, 3)
    """For each node: the gain, the column and the bin of its best split."""

    def __post_init__(self) -> None:
        require(self.trees >= 1 and 0 < self.rate <= 1, "trees must be at least 1, and rate in (0, 1]")
        require(self.memory >= 64, "memory must be at least 64")

    @kernel
    def read(self, place: int, value: float) -> None:
        self.row[place] = min(max(value, -_LARGEST), _LARGEST) if value == value else -np.inf

    @kernel
    def evaluate(self) -> None:
        """From ``row`` to ``scores``."""
        which = int(self.forests + 1) % 2
        self.scores[:] = 0.0
        for tree in range(self.trees if self.forests else 0):
            leaf = leaf_of(self.nodes[which, tree], self.row)
            for o in range(len(self.scores)):
                self.scores[o] += np.float64(self.leaves[which, tree, leaf, o])

    @kernel
    def keep(self, weight: float) -> int:
        """Put ``row`` in the memory. The caller fills in its targets and offsets, at the place that is returned."""
        place, which = int(self.count) % self.memory, int(self.forests) % 2
        for j in range(len(self.row)):
            self.kept_inputs[place, j] = self.row[j]
        self.kept_weights[place], self.fitted[place, :] = weight, 0.0
        for tree in range(int(self.grown)):
            self.add_tree(which, tree, place)
        self.count += 1
        return place

    @kernel
    def add_tree(self, which: int, tree: int, place: int) -> None:
        leaf = leaf_of(self.nodes[which, tree], self.kept_inputs[place])
        for o in range(self.fitted.shape[1]):
            self.fitted[place, o] += self.leaves[which, tree, leaf, o]

    @kernel
    def grow_if_due(self, classes: bool) -> None:
        """A forest's trees are spread over the first eighth of the labels until the next. Old streams wait longer."""
        if self.count < self.due:
            return
        rows, which, tree = min(int(self.count), self.memory), int(self.forests) % 2, int(self.grown)
        if not tree:
            self.begun, self.fitted[:rows, :] = self.count, 0.0
        self.grow_tree(self.nodes[which, tree], self.leaves[which, tree], self.sample(rows, classes), classes)
        for place in range(rows):
            self.add_tree(which, tree, place)
        interval = min(_GROWTH * self.begun, max(self.every, self.begun / 10), 4.0 * self.memory)
        self.grown, self.due = tree + 1, self.count + interval / 8 / self.trees
        if self.grown == self.trees:
            self.forests, self.grown, self.due = self.forests + 1, 0.0, self.begun + interval

    @kernel
    def random(self) -> float:
        self.seed = next_seed(self.seed)
        return self.seed / 2_147_483_647

    @kernel
    def miss(self, place: int, terms: Array, classes: bool) -> float:
        """Fill in a row's slopes and curvatures. Returns the size of its error."""
        outputs, total, size = len(self.scores), 0.0, 0.0
        for o in range(outputs):
            self.scores[o] = np.float64(self.fitted[place, o]) + np.float64(self.kept_offsets[place, o])
            self.scores[o] = math.exp(min(self.scores[o], 30.0)) if classes else self.scores[o]
            total += self.scores[o]
        for o in range(outputs):
            said = self.scores[o] / (total + 1e-300) if classes else self.scores[o]
            terms[1 + 2 * o] = np.float64(self.kept_targets[place, o]) - said
            terms[2 + 2 * o] = 2 * said * (1 - said) if classes else 1.0
            size += abs(terms[1 + 2 * o]) / outputs
        return size

    @kernel
    def sample(self, rows: int, classes: bool) -> int:
        """Of classes, rows with large errors are likelier to be taken, and count for less. Returns their number."""
        usual, probes, count = 1e-12, min(rows, 512), 0
        for probe in range(probes):
            usual += self.miss(probe * rows // probes, self.left, classes) / probes
        share = min(_ROWS / rows, 0.7)
        for place in range(rows):
            draw = self.random()
            if count == 2 * _ROWS or (draw > share and not classes):
                continue
            terms = self.terms[count]
            size = self.miss(place, terms, classes)
            chance = min(share * (size + usual) / (2 * usual), 1.0) if classes else share
            if draw <= chance:
                weight = np.float64(self.kept_weights[place]) * share / chance
                weight *= 1.0 if classes else min(usual / (size + 1e-300), 1.0)
                for term in range(1, len(terms)):
                    terms[term] *= weight
                terms[0], self.sampled[0, count], self.sampled[1, count] = 1.0, place, 1.0
                count += 1
        return count

    @kernel
    def choose_columns(self, rows: int) -> int:
        """Inputs that have been of use are likelier. Each is binned by its spread, shifted anew for each tree."""
        total, chosen, width = 1e-12, 0, len(self.gains)
        for j in range(width):
            self.gains[j] *= 0.99
            total += math.sqrt(self.gains[j])
        first = int(self.random() * width)
        for n in range(width):
            j = (first + n) % width
            chance = (
                _COLUMNS * (0.35 / width + 0.55 * math.sqrt(self.gains[j]) / total)
                if total > 1e-9
                else _COLUMNS / width
            )
            if chosen < _COLUMNS and (width <= _COLUMNS or self.random() < chance) and self.bin(j, chosen, rows):
                chosen += 1
        return chosen

    @kernel
    def bin(self, j: int, column: int, rows: int) -> bool:
        """False for an input that is constant."""
        cells = self.cells[column, :rows]
        mean, spread = gather(cells, self.kept_inputs, j, self.sampled[0])
        if not spread:
            return False
        shift = BINS / 2 + self.random()
        self.columns[column, 0], self.columns[column, 1], self.columns[column, 2] = j, mean, spread
        self.columns[column, 3] = shift
        cut_into_bins(cells, mean, spread, shift)
        return True

    @kernel
    def threshold_of(self, column: int, last_bin: int) -> float:
        """The reverse of the binning: the lowest value that lies past a bin."""
        u = (last_bin + 1 - self.columns[column, 3]) / BINS_A_SPREAD
        z = math.copysign((u * u + abs(u) * math.sqrt(u * u + 4)) / 2, u)
        return float(self.columns[column, 1] + self.columns[column, 2] * z) if last_bin else -3 * _LARGEST

    @kernel
    def grow_tree(self, nodes: Array, leaves: Array, rows: int, classes: bool) -> None:
        columns, node_of, terms = self.choose_columns(rows), self.sampled[1, :rows], self.terms
        for depth in range(_DEPTH + 1):
            first = 1 << depth
            add_up(self.totals, terms, node_of, first)
            if depth == _DEPTH:
                break
            self.best[first : 2 * first, :] = 0.0
            for column in range(columns):
                fill_histograms(self.histograms[:first], self.cells[column], terms, node_of)
                find_splits(self.best, self.histograms[:first], self.totals, self.left, column)
            for node in range(first, 2 * first):
                gain, column, last_bin = self.best[node, 0], int(self.best[node, 1]), int(self.best[node, 2])
                nodes[node, _FEATURE] = self.columns[column, 0] if gain else 0.0
                nodes[node, _THRESHOLD] = self.threshold_of(column, last_bin) if gain else 3 * _LARGEST
                self.gains[int(nodes[node, _FEATURE])] += gain / (self.totals[1, 2] + PENALTY)
            descend(node_of, self.best, self.cells)
        for leaf in range(_LEAVES):
            for o in range(leaves.shape[1]):
                step = self.totals[_LEAVES + leaf, 1 + 2 * o] / (self.totals[_LEAVES + leaf, 2 + 2 * o] + PENALTY)
                leaves[leaf, o] = self.rate * (min(max(step, -3.0), 3.0) if classes else step)


@kernel
def leaf_of(nodes: Array, row: Array) -> int:
    node = 1
    for _ in range(_DEPTH):
        node = 2 * node + int(row[int(nodes[node, _FEATURE])] >= nodes[node, _THRESHOLD])
    return node - _LEAVES
