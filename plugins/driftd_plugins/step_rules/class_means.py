import math
from typing import Any

from driftd import Array, Example, Scratch, State, StepRule, add_scaled, blend, dot, kernel
from driftd_plugins._checks import require


def _block(rule: Any, shape: Any) -> int:
    return int(min(shape.features, rule.width))


class ClassMeans(StepRule):
    """Streaming linear discriminant analysis (Hayes & Kanan, 2020): w = Σ⁻¹μ, b = log π − ½ w·μ.

    Each mean μ fades over ``memory`` labels of its class, and the class frequencies π over
    ``recency`` labels. Σ is the spread within classes, shrunk towards the features' variances, and
    is diagonal beyond the first ``width`` features. ``temper`` softens the evidence against π.
    """

    name = "class-means"
    tasks = ("classification",)
    shared = True
    memory: float = 200.0
    recency: float = 1000.0
    shrinkage: float = 0.05
    temper: float = 1.0
    width: int = 32

    # In the user's units, which stay put when the standard ones change.
    means = State("outputs", "features")
    counts = State("outputs")
    frequency = State("outputs")
    scatter = State(_block, _block)
    variance = State("features")
    factor = State(_block, _block)
    diagonal = State("features")
    """Σ = LDLᵀ: L below the diagonal, and 1/D. Renewed every few labels, with every class's w."""
    origin = State("features")
    """The features' center at that renewal. Measuring means from it avoids cancellation."""
    weights = State("outputs", "features")
    deviation = State("features")
    unscaled = Scratch(_block)
    """A row of LD."""

    def __post_init__(self) -> None:
        require(self.memory >= 1 and self.recency >= 1, "memory and recency must be at least 1")
        require(0 < self.shrinkage <= 1, "shrinkage must be in (0, 1]")
        require(self.temper > 0 and self.width >= 0, "temper must be positive and width not negative")

    @kernel
    def prepare(self, example: Example) -> None:
        label, span = 0, max(min(example.labels + 1, self.recency) / example.weight, 1.0)
        for o in range(len(example.y)):
            self.frequency[o] += (example.y[o] - self.frequency[o]) / span
            label = o if example.y[o] else label
        self.counts[label] += 1
        count, deviation = min(self.counts[label], self.memory), self.deviation
        for j in range(1, len(deviation)):
            deviation[j] = example.center[j] + example.scale[j] * example.x[j] - self.means[label, j]
            mean = self.means[label, j] + deviation[j] / count
            self.means[label, j] = mean if abs(mean) > 1e-100 else 0.0  # or products would be denormal, and slow
        if self.counts[label] > 1:
            rate = 1 / min(example.labels + 1, 1000.0)
            for i in range(1, len(deviation)):
                self.variance[i] += rate * (deviation[i] * deviation[i] - self.variance[i])
                if i < len(self.scatter):
                    row = self.scatter[i, 1:i]
                    blend(row, row, 1 - rate, deviation[1:i], rate * deviation[i])
        renew = example.labels < 32 or example.labels % 32 == 0
        if renew:
            self.factorise(example.center, example.scale)
        for o in range(len(example.y)):
            if renew or o == label:
                self.solve(self.weights[o], self.means[o])

    @kernel
    def factorise(self, center: Array, scale: Array) -> None:
        factor, inverse, unscaled = self.factor, self.diagonal, self.unscaled
        for i in range(1, len(inverse)):
            self.origin[i] = center[i]
            floor = self.shrinkage * scale[i] * scale[i]
            pivot = self.variance[i] + floor
            if i < len(factor):
                for j in range(1, i):
                    total = self.scatter[i, j] - dot(unscaled[1:j], factor[j, 1:j])
                    factor[i, j], unscaled[j] = total * inverse[j], total if inverse[j] else 0.0
                    pivot -= total * factor[i, j]
            inverse[i] = 1 / max(pivot, floor) if floor else 0.0

    @kernel
    def solve(self, weights: Array, mean: Array) -> None:
        """Set ``weights`` to Σ⁻¹(mean − origin), with the intercept that goes with them."""
        factor, bias = self.factor, 0.0
        for i in range(1, len(weights)):
            weights[i] = mean[i] - self.origin[i]
            if i < len(factor):
                weights[i] -= dot(factor[i, 1:i], weights[1:i])
        for i in range(1, len(weights)):
            weights[i] *= self.diagonal[i]
        for i in range(len(weights) - 1, 0, -1):
            if i < len(factor):
                add_scaled(weights[1:i], factor[i, 1:i], -weights[i])
            bias -= weights[i] * (mean[i] + self.origin[i]) / 2
        weights[0] = bias

    @kernel
    def step(self, theta: Array, scores: Array, example: Example) -> None:
        for o in range(len(scores)):
            level = self.weights[o, 0]
            for j in range(1, len(example.x)):
                theta[o, j] = self.weights[o, j] * example.scale[j] / self.temper
                level += self.weights[o, j] * example.center[j]
            theta[o, 0] = level / self.temper + math.log(self.frequency[o] + 0.1 / self.recency / len(scores))
