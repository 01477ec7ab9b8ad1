import math

from driftd import Array, Predictor, Query, State, kernel
from driftd_plugins._checks import require
from driftd_plugins._softmax import softmax

_LEAST_DENSITY = 1e-9
"""It is added to each density, so that no one input can rule a class out."""


class GaussianNb(Predictor):
    """Gaussian naive Bayes, one model for each key: P(c | x) ∝ P(c) · Π N(xⱼ; μⱼ꜀, σ²ⱼ꜀).

    With ``memory``, the class rates fade over so many labels, and each class's means and variances over so many
    of its own. A missing input is left out of the product, as are categories.
    """

    name = "gaussian-nb"
    tasks = ("classification",)
    inputs: str = "-category/*"
    memory: float = math.inf

    labels = State("outputs")
    counts = State("outputs", "features")
    means = State("outputs", "features")
    squares = State("outputs", "features")
    """The sum of squared distances from the mean."""

    def __post_init__(self) -> None:
        require(self.memory > 2, "memory must be more than 2")

    @kernel
    def predict(self, prediction: Array, query: Query) -> None:
        total = 0.0
        for c in range(len(prediction)):
            total += self.labels[c]
        if not total:
            return
        for c in range(len(prediction)):
            prediction[c] = math.log(max(self.labels[c] / total, 1e-300))
            for j in range(len(query.inputs)):
                if not math.isnan(query.inputs[j]):
                    prediction[c] += math.log(_LEAST_DENSITY + self.density(c, j, query.inputs[j]))
        softmax(prediction)

    @kernel
    def density(self, c: int, j: int, value: float) -> float:
        if self.squares[c, j] <= 0:
            return 0.0
        variance, gap = self.squares[c, j] / self.counts[c, j], value - self.means[c, j]
        return math.exp(-gap * gap / (2 * variance)) / math.sqrt(2 * math.pi * variance)

    @kernel
    def learn(self, query: Query, label: Array) -> None:
        keep = 1 - 1 / self.memory
        for c in range(len(label)):
            self.labels[c] = keep * self.labels[c] + query.weight * label[c]
            for j in range(len(query.inputs) if label[c] else 0):
                if not math.isnan(query.inputs[j]):  # Welford's update
                    gap = query.inputs[j] - self.means[c, j]
                    self.counts[c, j] = keep * self.counts[c, j] + query.weight
                    self.means[c, j] += gap * query.weight / self.counts[c, j]
                    spread = query.weight * gap * (query.inputs[j] - self.means[c, j])
                    self.squares[c, j] = keep * self.squares[c, j] + spread
