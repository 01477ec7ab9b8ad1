"""Gradient-boosted trees with bounded state, which are grown again and again, one tree every few labels.

There are two forests. One answers while the other grows, and they change places when that is complete.
"""

import math
from typing import Any

import numpy as np

from driftd import Array, Plugin, Scalar, Scratch, State, kernel, routine
from driftd_plugins._checks import require
from driftd_plugins._layers import F, clear, next_seed
from driftd_plugins._trees import (
    BLOCK,
    COLUMNS,
    INPUT,
    LARGEST,
    LEAVES,
    MEAN,
    SHIFT,
    SPREAD,
    add_tree,
    add_trees,
    grow_tree,
    measure,
)

_ROWS = 2048
"""A tree is grown from a sample of about so many rows."""
_HUBER = 0.3
"""The loss of a number is linear beyond this share of the usual error."""
MOST_OUTPUTS = 8
_FIRST_LABELS, _GROWTH = 256, 0.4
"""A forest is first grown after so many labels, and again when they have grown by this share, or by ``every``."""
_EXTRA = 3
"""There is room for so many inputs beyond the dimension "features"."""


def width_of_row(_: object, shape: Any) -> int:
    return int(shape.features + _EXTRA)


def _blocks(forest: "Forest", _: object) -> int:
    return math.ceil(forest.memory / BLOCK)


def _outputs(_: object, shape: Any) -> int:
    return int(min(shape.outputs, MOST_OUTPUTS))


def _terms(_: object, shape: Any) -> int:
    return 2 * _outputs(_, shape)


class Forest(Plugin):
    """The loss is Huber's or, for classes, the log loss. An input that is missing goes to the left."""

    trees: int = 60
    rate: float = 0.3
    memory: int = 16384
    every: float = 16384.0

    nodes = State(2, "trees", LEAVES, 2, scope="partition", dtype=F)
    leaves = State(2, "trees", LEAVES, _outputs, scope="partition", dtype=F)
    kept_inputs = State(_blocks, width_of_row, BLOCK, scope="partition", dtype=F, filled="blocks")
    kept_targets = State("memory", _outputs, scope="partition", dtype=F, filled="count")
    kept_offsets = State("memory", _outputs, scope="partition", dtype=F, filled="count")
    kept_weights = State("memory", scope="partition", dtype=F, filled="count")
    fitted = State("memory", _outputs, scope="partition", dtype=F, filled="count")
    """What the growing forest says of each row."""
    gains = State(width_of_row, scope="partition")
    count = Scalar(scope="partition")
    blocks = Scalar(scope="partition")
    """How many rows there have been, and how many blocks they fill."""
    forests = Scalar(scope="partition")
    grown = Scalar(scope="partition")
    """How many forests are complete, and how many trees of the next."""
    due = Scalar(_FIRST_LABELS, scope="partition")
    begun = Scalar(scope="partition")
    """The counts at which the next tree is grown, and at which its forest was begun."""
    seed = Scalar(1.0, scope="partition")

    row = Scratch(width_of_row, dtype=F)
    scores = Scratch(_outputs)
    places = Scratch(2 * _ROWS)
    terms = Scratch(2 * _ROWS, _terms, dtype=F)
    """Each sampled row's place in the memory, and the slope and the curvature of each output's loss."""
    columns = Scratch(COLUMNS, 4)

    def __post_init__(self) -> None:
        require(self.trees >= 1 and 0 < self.rate <= 1, "trees must be at least 1, and rate in (0, 1]")
        require(self.memory >= 64, "memory must be at least 64")

    @kernel
    def read(self, place: int, value: float) -> None:
        self.row[place] = min(max(value, -LARGEST), LARGEST) if value == value else -np.inf

    @kernel
    def evaluate(self) -> None:
        """From ``row`` to ``scores``."""
        self.add_up(int(self.forests + 1) % 2, self.trees if self.forests else 0)

    @kernel
    def add_up(self, forest: int, trees: int) -> None:
        for o in range(len(self.scores)):
            self.scores[o] = 0.0
        if trees:
            add_trees(self.scores, self.nodes[forest, :trees], self.leaves[forest, :trees], self.row)

    @kernel
    def keep(self, weight: float) -> int:
        """Put ``row`` in the memory. The caller fills in its targets and offsets, at the place that is returned."""
        place = int(self.count) % self.memory
        for j in range(len(self.row)):
            self.kept_inputs[place // BLOCK, j, place % BLOCK] = self.row[j]
        self.add_up(int(self.forests) % 2, int(self.grown))
        for o in range(len(self.scores)):
            self.fitted[place, o] = self.scores[o]
        self.kept_weights[place] = weight
        self.count, self.blocks = self.count + 1, self.count // BLOCK + 1
        return place

    @kernel
    def grow_if_due(self, classes: bool) -> None:
        """A forest's trees are spread over the first eighth of the labels until the next. Old streams wait longer."""
        if self.count < self.due:
            return
        rows, which, tree = min(int(self.count), self.memory), int(self.forests) % 2, int(self.grown)
        nodes, leaves, fitted = self.nodes[which, tree], self.leaves[which, tree], self.fitted[:rows]
        if not tree:
            self.begun = self.count
            clear(fitted)
        kept, seed = (self.kept_targets, self.kept_offsets, self.kept_weights), int(self.random() * 1e9) + 1
        places = self.places[: sample(self.places, self.terms, fitted, kept, classes, seed)]
        columns = self.columns[: self.choose_columns(places[:: 1 + len(places) // 400])]
        outputs = 1 if classes and fitted.shape[1] == 2 else fitted.shape[1]  # the second class mirrors the first
        grow_tree(nodes, leaves, self.gains, self.kept_inputs, places, self.terms, columns, outputs)
        for leaf in range(LEAVES):
            for o in range(leaves.shape[1]):
                step = np.float64(leaves[leaf, o])
                leaves[leaf, o] = self.rate * (min(max(step, -3.0), 3.0) if classes else step)
        add_tree(fitted, nodes, leaves, self.kept_inputs)
        interval = min(_GROWTH * self.begun, max(self.every, self.begun / 5), 8.0 * self.memory)
        self.grown, self.due = tree + 1, self.count + interval / 8 / self.trees
        if self.grown == self.trees:
            self.forests, self.grown, self.due = self.forests + 1, 0.0, self.begun + interval

    @kernel
    def random(self) -> float:
        self.seed = next_seed(self.seed)
        return self.seed / 2_147_483_647

    @kernel
    def choose_columns(self, places: Array) -> int:
        """Inputs that have been of use are likelier. Each is binned by its spread, shifted anew for each tree."""
        total, chosen, width = 1e-12, 0, len(self.gains)
        for j in range(width):
            self.gains[j] *= 0.99
            total += math.sqrt(self.gains[j])
        first = int(self.random() * width)
        for n in range(width):
            j = (first + n) % width
            share = 0.35 / width + 0.55 * math.sqrt(self.gains[j]) / total if total > 1e-9 else 1 / width
            if chosen < COLUMNS and (width <= COLUMNS or self.random() < COLUMNS * share):
                column = self.columns[chosen]
                column[MEAN], column[SPREAD] = measure(self.kept_inputs, j, places)
                column[INPUT], column[SHIFT] = j, self.random()
                chosen += int(column[SPREAD] > 0)
        return chosen


@routine
def sample(places: Array, terms: Array, fitted: Array, kept: tuple[Array, ...], classes: bool, seed: int) -> int:
    """Draw the rows for a tree, and return their number. ``kept`` has the targets, the offsets and the weights.

    Of classes, rows with large errors are likelier to be taken, and count for less.
    """
    rows, count, own = len(fitted), 0, np.empty(terms.shape[1])
    usual, probes, share = 1e-12, min(rows, 512), min(_ROWS / rows, 0.7)
    for probe in range(probes):
        usual += miss(own, fitted, kept, probe * rows // probes, classes) / probes
    for draw in range(rows if classes else int(share * rows)):
        seed = seed * 48271 % 2_147_483_647
        luck = seed / 2_147_483_647
        place = draw if classes else min(int((draw + luck) / share), rows - 1)
        size = miss(own, fitted, kept, place, classes)
        chance = min(share * (size + usual) / (2 * usual), 1.0) if classes else 1.0
        if luck <= chance and count < len(places):
            weight = kept[2][place] * (share / chance if classes else min(_HUBER * usual / (size + 1e-300), 1.0))
            for term in range(len(own)):
                terms[count, term] = weight * own[term]
            places[count], count = place, count + 1
    return count


@kernel
def miss(terms: Array, fitted: Array, kept: tuple[Array, ...], place: int, classes: bool) -> float:
    """Fill in a row's slopes and curvatures. Returns the size of its error."""
    (targets, offsets, _), outputs, total, size = kept, fitted.shape[1], 0.0, 0.0
    for o in range(outputs):
        terms[2 * o] = np.float64(fitted[place, o]) + np.float64(offsets[place, o])
    first = terms[0]
    for o in range(outputs if classes else 0):
        terms[2 * o] = math.exp(min(terms[2 * o] - first, 60.0)) if o else 1.0
        total += terms[2 * o]
    for o in range(outputs):
        said = terms[2 * o] / total if classes else terms[2 * o]
        terms[2 * o], terms[2 * o + 1] = targets[place, o] - said, 2 * said * (1 - said) if classes else 1.0
        size += abs(terms[2 * o])
    return float(size / outputs)
