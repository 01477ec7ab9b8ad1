import math

import numpy as np

from driftd import Array, Predictor, Query, Scalar, Scratch, State, kernel
from driftd_plugins._checks import require
from driftd_plugins._layers import F
from driftd_plugins._softmax import softmax
from driftd_plugins.predictors._targets import offset_of


class Sparse(Predictor):
    """A linear model over a record's words, tags and other entries, hashed into ``slots`` weights that all keys share.

    It corrects the first guess, by AdaGrad steps. It abstains from a record that has no entry.
    """

    name = "sparse"
    reads_entries = True
    inputs: str = "-*"
    slots: int = 1 << 20
    rate: float = 0.5

    weights = State(lambda plugin, _: plugin.slots * vars(plugin)["has_entries"], 2, scope="partition", dtype=F)
    """Each with the sum of its squared slopes."""
    intercepts = State("outputs", 2, scope="partition", dtype=F)
    count = Scalar(scope="partition")

    scores = Scratch("outputs")

    def __post_init__(self) -> None:
        require(self.slots >= 1 and self.rate > 0, "slots and rate must be positive")

    @kernel
    def slot_of(self, entry: Array, o: int) -> int:
        return (int(entry[0]) + 7919 * o) % self.slots

    @kernel
    def score(self, query: Query) -> None:
        """In units of the labels' spread, or as log odds."""
        for o in range(len(self.scores)):
            self.scores[o] = np.float64(self.intercepts[o, 0])
            for e in range(len(query.entries)):
                self.scores[o] += np.float64(self.weights[self.slot_of(query.entries[e], o), 0]) * query.entries[e, 1]

    @kernel
    def predict(self, prediction: Array, query: Query) -> None:
        if not len(query.entries) or not query.ready or not self.count:
            return
        self.score(query)
        for o in range(len(prediction)):
            prediction[o] = (
                self.scores[o] + offset_of(query, o, False)
                if query.classes
                else query.guess[o] + self.scores[o] * query.spread[o]
            )
        if query.classes:
            softmax(prediction)
        if len(query.shares):
            self.explain(prediction, query)

    @kernel
    def explain(self, prediction: Array, query: Query) -> None:
        """The entries share, by their weights, how far the likeliest class or the first target is from the guess."""
        o, total = int(np.argmax(prediction)) if query.classes else 0, 0.0
        for e in range(len(query.entries)):
            query.shares[e] = np.float64(self.weights[self.slot_of(query.entries[e], o), 0]) * query.entries[e, 1]
            total += query.shares[e]
        for e in range(len(query.entries)):
            query.shares[e] *= abs((prediction[o] - query.guess[o]) / total) if total else 0.0

    @kernel
    def learn(self, query: Query, label: Array) -> None:
        if not len(query.entries) or not query.ready:
            return
        self.score(query)
        self.count, scores, size = self.count + 1, self.scores, 1e-12
        for e in range(len(query.entries)):
            size += query.entries[e, 1] ** 2
        for o in range(len(label) if query.classes else 0):
            scores[o] += offset_of(query, o, False)
        if query.classes:
            softmax(scores)
        for o in range(len(label)):
            miss = label[o] - scores[o] if query.classes else (label[o] - query.guess[o]) / query.spread[o] - scores[o]
            miss = query.weight * min(max(miss, -3.0), 3.0)
            rate = self.rate * (2 / size**0.25 if query.classes else 0.5 / math.sqrt(size))
            step(self.intercepts[o], miss, rate)
            for e in range(len(query.entries) if abs(miss) > 1e-4 else 0):
                step(self.weights[self.slot_of(query.entries[e], o)], miss * query.entries[e, 1], rate)


@kernel
def step(cells: Array, slope: float, rate: float) -> None:
    squares = np.float64(cells[1]) + slope * slope
    cells[0], cells[1] = np.float64(cells[0]) + rate * slope / math.sqrt(squares + 0.1), squares
