import math

import numpy as np

from driftd import Array, Predictor, Query, Scalar, Scratch, State, kernel
from driftd_plugins._checks import require
from driftd_plugins.predictors._targets import target_of, to_prediction

_BLOCK = 128
_SCALE_MEMORY = 4096.0
F = np.float32


class Neighbours(Predictor):
    """The ``count`` nearest of the last ``memory`` labelled records, of all keys. Nearer ones count for more.

    For classes they vote, and for numbers their errors correct the first guess. Each input is measured in its own
    standard deviations. The search is by brute force, so it covers only as many records as make ``effort`` cells.
    """

    name = "neighbours"
    inputs: str = "record/*"
    width: int = 32
    memory: int = 2048
    count: int = 5
    effort: int = 65536

    points = State("features", "memory", scope="partition", dtype=F)
    """Measured from ``origin``, which float32 can hold closely enough."""
    targets = State("memory", "outputs", scope="partition", dtype=F, filled="stored")
    weights = State("memory", scope="partition", dtype=F, filled="stored")
    origin = State("features", scope="partition")
    mean = State("features", scope="partition")
    variance = State("features", scope="partition")
    values = State("features", scope="partition")
    """How many values each input has had."""
    stored = Scalar(scope="partition")

    point = Scratch("features", dtype=F)
    inverse = Scratch("features", dtype=F)
    distances = Scratch(_BLOCK, dtype=F)
    best = Scratch("count", dtype=F)
    best_slots = Scratch("count")

    def __post_init__(self) -> None:
        require(0 < self.count <= min(self.memory, self.effort), "count must be positive, and within memory and effort")

    @kernel
    def predict(self, prediction: Array, query: Query) -> None:
        if self.stored < self.count or not len(query.inputs) or not (query.ready or query.classes):
            return
        for j in range(len(query.inputs)):
            self.point[j] = self.placed(j, query.inputs[j])
            self.inverse[j] = min(1 / math.sqrt(self.variance[j]), 1e15) if self.variance[j] > 0 else 0.0
        for k in range(self.count):
            self.best[k], self.best_slots[k] = math.inf, 0.0
        left = min(int(self.stored), self.memory, max(self.effort // len(query.inputs), self.count))
        end = (int(self.stored) - 1) % self.memory + 1
        while left:  # from the newest back, since near ones are likeliest there
            size = min(left, end, _BLOCK)
            self.search(end - size, end)
            left, end = left - size, end - size or self.memory
        self.vote(prediction, query)

    @kernel
    def placed(self, j: int, value: float) -> float:
        return min(max((self.mean[j] if math.isnan(value) else value) - self.origin[j], -1e18), 1e18)

    @kernel
    def search(self, start: int, end: int) -> None:
        distances = self.distances[: end - start]
        for i in range(len(distances)):
            distances[i] = 0.0
        for j in range(len(self.point)):
            points, point, inverse = self.points[j, start:end], self.point[j], self.inverse[j]
            for i in range(len(distances)):
                gap = (points[i] - point) * inverse
                distances[i] += gap * gap
        worst, nearer = self.best[self.count - 1], np.int32(0)
        for i in range(len(distances)):
            nearer = np.int32(nearer + (distances[i] < worst))
        for i in range(len(distances) - 1 if nearer else -1, -1, -1):
            if distances[i] < self.best[self.count - 1]:
                self.admit(distances[i], start + i)

    @kernel
    def admit(self, distance: float, slot: int) -> None:
        k = self.count - 1
        while k and self.best[k - 1] > distance:
            self.best[k], self.best_slots[k] = self.best[k - 1], self.best_slots[k - 1]
            k -= 1
        self.best[k], self.best_slots[k] = distance, slot

    @kernel
    def vote(self, prediction: Array, query: Query) -> None:
        """The first guess has a small say too, so that no class is ruled out."""
        floor, total = 0.1 * np.float64(self.best[self.count - 1]) + 1e-30, 0.0
        if floor == math.inf:  # the record is beyond measure
            return
        for o in range(len(prediction)):
            prediction[o] = 0.0
        for k in range(self.count):
            weight = np.float64(self.weights[int(self.best_slots[k])]) / (np.float64(self.best[k]) + floor)
            total += weight
            for o in range(len(prediction)):
                prediction[o] += weight * np.float64(self.targets[int(self.best_slots[k]), o])
        for o in range(len(prediction)):
            mean = prediction[o] / total
            prediction[o] = 0.95 * mean + 0.05 * query.guess[o] if query.classes else mean
        if not query.classes:
            to_prediction(prediction, query, False)

    @kernel
    def learn(self, query: Query, label: Array) -> None:
        if not (query.ready or query.classes):
            return
        slot = int(self.stored) % self.memory
        for j in range(len(query.inputs)):
            if not math.isnan(query.inputs[j]):
                self.measure(j, query.inputs[j])
            self.points[j, slot] = self.placed(j, query.inputs[j])
        for o in range(len(label)):
            self.targets[slot, o] = label[o] if query.classes else target_of(label[o], query, o, False)
        self.weights[slot] = query.weight
        self.stored += 1

    @kernel
    def measure(self, j: int, value: float) -> None:
        """Once there is a scale, a wild value moves it no more than one that is ten deviations out."""
        if not self.values[j]:
            self.origin[j] = self.mean[j] = value
        self.values[j] += 1
        gap, rate = value - self.mean[j], 1 / min(self.values[j], _SCALE_MEMORY)
        if self.values[j] > 32 and self.variance[j] > 0:
            gap = math.copysign(min(abs(gap), 10 * math.sqrt(self.variance[j])), gap)
        self.mean[j] += rate * gap
        self.variance[j] = (1 - rate) * (self.variance[j] + rate * gap * gap)
