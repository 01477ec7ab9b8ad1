import numpy as np

from driftd import Array, Predictor, Query, Scalar, Scratch, State, kernel
from driftd_plugins._checks import require
from driftd_plugins._layers import F
from driftd_plugins._softmax import softmax
from driftd_plugins.predictors._targets import offset_of

_MOST_LABELS = 4000.0
"""A weight is never surer than so many labels make it, so that it can follow drift."""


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
    prior: float = 0.125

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
    def effect_of(self, entry: Array, o: int) -> float:
        cells = self.weights[self.slot_of(entry, o)]
        weight = np.float64(cells[0])
        evidence = weight * weight * (np.float64(cells[1]) + 1 / self.prior)
        return float(weight * entry[1] * (evidence + 0.3) / (evidence + 1))

    @kernel
    def score(self, query: Query) -> None:
        """In units of the labels' spread, or as log odds."""
        for o in range(len(self.scores)):
            self.scores[o] = np.float64(self.intercepts[o, 0])
            for e in range(len(query.entries)):
                self.scores[o] += self.effect_of(query.entries[e], o)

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
            query.shares[e] = self.effect_of(query.entries[e], o)
            total += query.shares[e]
        for e in range(len(query.entries)):
            query.shares[e] *= abs((prediction[o] - query.guess[o]) / total) if total else 0.0

    @kernel
    def learn(self, query: Query, label: Array) -> None:
        if not len(query.entries) or not query.ready or not query.weight:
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
        slope, curvature, variance = query.weight * slope, query.weight * curvature, 0.0
        most = _MOST_LABELS * (0.5 if query.classes else curvature / query.weight)
        for e in range(len(query.entries)):
            precision = np.float64(self.weights[self.slot_of(query.entries[e], o), 1]) + 1 / self.prior
            variance += query.entries[e, 1] ** 2 / precision
        variance += 1 / (np.float64(self.intercepts[o, 1]) + 1 / self.prior)
        slope, curvature = slope / (1 + curvature * variance), curvature / (1 + curvature * variance)
        self.step(self.intercepts[o], slope, curvature, most / 10)
        for e in range(len(query.entries)):
            value = query.entries[e, 1]
            self.step(self.weights[self.slot_of(query.entries[e], o)], slope * value, curvature * value**2, most)

    @kernel
    def step(self, cells: Array, slope: float, curvature: float, most: float) -> None:
        precision = np.float64(cells[1])
        cells[0], cells[1] = (
            np.float64(cells[0]) + slope / (precision + 1 / self.prior),
            min(precision + curvature, most),
        )
