import numpy as np

from driftd import Array, Predictor, Query, Scalar, Scratch, State, kernel
from driftd_plugins._checks import require
from driftd_plugins._layers import F
from driftd_plugins._softmax import softmax
from driftd_plugins.predictors._targets import offset_of

_OF_NUMBERS, _OF_CLASSES = (200.0, 30.0), (2000.0, 200.0)
"""A weight, and the intercept, are never surer than so many telling labels make them. So they can follow drift, and
undo what they learned while the others were wrong."""


class Sparse(Predictor):
    """A linear model over a record's words, tags and other entries, hashed into ``slots`` weights that all keys share.

    It corrects the first guess, and abstains from a record that has no entry. It is a Kalman filter with a diagonal
    covariance, whose weights start with the variance ``prior``. Most words mean nothing, so a weight counts for less
    while it may be chance.
    """

    name = "sparse"
    reads_entries = True
    inputs: str = "-*"
    slots: int = 1 << 20
    prior: float = 0.5

    weights = State(lambda plugin, _: plugin.slots * vars(plugin)["has_entries"], 2, scope="partition", dtype=F)
    """Each with the precision that the labels have added."""
    intercepts = State("outputs", 2, scope="partition", dtype=F)
    noise = State("outputs", scope="partition")
    """For numbers, the mean squared error."""
    count = Scalar(scope="partition")

    scores = Scratch("outputs")

    def __post_init__(self) -> None:
        require(self.slots >= 1 and self.prior > 0, "slots and prior must be positive")

    @kernel
    def slot_of(self, entry: Array, o: int) -> int:
        return (int(entry[0]) + 7919 * o) % self.slots

    @kernel
    def precision_of(self, cells: Array, query: Query) -> float:
        """Classes start surer, since the weights of two of them move apart."""
        return float(np.float64(cells[1]) + (4 if query.classes else 1) / self.prior)

    @kernel
    def effect_of(self, query: Query, e: int, o: int) -> float:
        entry = query.entries[e]
        cells = self.weights[self.slot_of(entry, o)]
        weight = np.float64(cells[0])
        evidence = weight * weight * self.precision_of(cells, query)
        return float(weight * entry[1] * (evidence + 0.3) / (evidence + 1))

    @kernel
    def score(self, query: Query) -> None:
        """In units of the labels' spread, or as log odds."""
        for o in range(len(self.scores)):
            self.scores[o] = np.float64(self.intercepts[o, 0])
            for e in range(len(query.entries)):
                self.scores[o] += self.effect_of(query, e, o)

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
            query.shares[e] = self.effect_of(query, e, o)
            total += query.shares[e]
        for e in range(len(query.entries)):
            query.shares[e] *= abs((prediction[o] - query.guess[o]) / total) if total else 0.0

    @kernel
    def learn(self, query: Query, label: Array) -> None:
        if not len(query.entries) or not query.ready:
            return
        self.score(query)
        self.count, scores = self.count + 1, self.scores
        for o in range(len(label) if query.classes else 0):
            scores[o] += offset_of(query, o, False)
        if query.classes:
            softmax(scores)
        for o in range(len(label)):
            if query.classes:
                self.correct(query, o, label[o] - scores[o], 2 * scores[o] * (1 - scores[o]))
                continue
            miss = min(max((label[o] - query.guess[o]) / query.spread[o] - scores[o], -3.0), 3.0)
            self.noise[o] += (miss * miss - self.noise[o]) / min(self.count, 256.0)
            precision = 1 / (self.noise[o] + 1 / self.count + 1e-4)
            self.correct(query, o, miss * precision, precision)

    @kernel
    def correct(self, query: Query, o: int, slope: float, curvature: float) -> None:
        """The entries share the step by how unsure each is."""
        most, most_for_intercept = _OF_CLASSES if query.classes else _OF_NUMBERS
        unit = 1.0 if query.classes else curvature
        variance = 1 / self.precision_of(self.intercepts[o], query)
        for e in range(len(query.entries)):
            cells = self.weights[self.slot_of(query.entries[e], o)]
            variance += query.entries[e, 1] ** 2 / self.precision_of(cells, query)
        share = query.weight / (1 + query.weight * curvature * variance)
        self.step(self.intercepts[o], query, share * slope, share * curvature, most_for_intercept * unit)
        for e in range(len(query.entries)):
            cells, value = self.weights[self.slot_of(query.entries[e], o)], query.entries[e, 1]
            self.step(cells, query, share * slope * value, share * curvature * value**2, most * unit)

    @kernel
    def step(self, cells: Array, query: Query, slope: float, curvature: float, most: float) -> None:
        cells[0] = np.float64(cells[0]) + slope / self.precision_of(cells, query)
        cells[1] = min(np.float64(cells[1]) + curvature, most)
