import math
from typing import Any, Literal

import numpy as np

from driftd import Array, Predictor, Query, Scalar, Scratch, State, kernel
from driftd_plugins._checks import require
from driftd_plugins._layers import AVERAGE, WEIGHTS, F, adam, copy_row, gate, layer, next_seed, product, transpose
from driftd_plugins._softmax import softmax
from driftd_plugins.predictors._targets import offset_of, target_of, to_prediction, usable

_BATCH, _NEWEST, _RECENT, _RECENT_SPAN = 24, 4, 4, 512
"""A batch has the newest labels, some of the last few hundred, and for the rest any that are kept."""
_FIRST_LABELS = 16


def _size(_: object, shape: Any) -> int:
    """A constant 1, then the inputs."""
    return int(shape.features + 1)


class Net(Predictor):
    """A small neural net that all keys share: two layers of ``hidden`` ReLUs, beside a linear path.

    It corrects the first guess or, with ``anchor=center``, predicts without it. Every few labels it takes a step of
    Adam on a batch from the last ``memory`` labels, under Huber's loss or softmax's. Once past ``eager`` labels it
    trains ever less often, until its error rises. When new labels contradict old ones, it drops the old.
    """

    name = "net"
    inputs: str = "*"
    width: int = 192
    anchor: Literal["guess", "center"] = "guess"
    hidden: int = 48
    memory: int = 16384
    rate: float = 3e-3
    decay: float = 0.15
    every: float = 4.0
    eager: float = 8000.0
    huber: float = 0.3
    average: float = 25.0

    first = State(4, _size, "hidden", scope="partition", dtype=F)
    second = State(4, "hidden", "hidden", scope="partition", dtype=F)
    head = State(4, "outputs", "hidden", scope="partition", dtype=F)
    linear = State(4, "outputs", _size, scope="partition", dtype=F)
    kept_inputs = State("memory", _size, scope="partition", dtype=F, filled="count")
    kept_targets = State("memory", "outputs", scope="partition", dtype=F, filled="count")
    kept_offsets = State("memory", "outputs", scope="partition", dtype=F, filled="count")
    kept_weights = State("memory", scope="partition", dtype=F, filled="count")
    count = Scalar(scope="partition")
    steps = Scalar(scope="partition")
    credit = Scalar(scope="partition")
    """A step is due when this reaches 1."""
    age = Scalar(scope="partition")
    """The labels since the error last rose."""
    losses = State(2, scope="partition")
    """A fast and a slow mean of the loss on new labels."""
    old_losses = State(2, scope="partition")
    """The same on the labels that are drawn from the whole memory."""
    units = State(2, scope="partition")
    """A fast and a slow mean of the logarithm of the first guess's error, in which the loss is measured."""
    stale = Scalar(scope="partition")
    """So many labels came before the relation last changed, and are no longer trained on."""
    seed = Scalar(1.0, scope="partition")

    x = Scratch(_BATCH, _size, dtype=F)
    inner = Scratch(2, _BATCH, "hidden", dtype=F)
    blame = Scratch(2, _BATCH, "hidden", dtype=F)
    errors = Scratch(_BATCH, "outputs", dtype=F)
    turned = Scratch("hidden", "hidden", dtype=F)
    first_slope = Scratch(_size, "hidden", dtype=F)
    second_slope = Scratch("hidden", "hidden", dtype=F)
    head_slope = Scratch("outputs", "hidden", dtype=F)
    linear_slope = Scratch("outputs", _size, dtype=F)
    scores = Scratch("outputs")
    picks = Scratch(_BATCH)

    def __post_init__(self) -> None:
        require(self.hidden >= 2 and self.memory >= _BATCH, f"hidden must be at least 2, and memory {_BATCH}")
        require(min(self.rate, self.eager, self.huber) > 0, "rate, eager and huber must be positive")
        require(min(self.every, self.average) >= 1 and self.decay >= 0, "every and average must be at least 1")

    @kernel
    def predict(self, prediction: Array, query: Query) -> None:
        if query.ready and self.steps:
            _take(self.x[0], query.inputs)
            self.forward(1, AVERAGE)
            for o in range(len(prediction)):
                prediction[o] = self.errors[0, o]
            to_prediction(prediction, query, self.anchor == "center")

    @kernel
    def learn(self, query: Query, label: Array) -> None:
        if not query.ready:
            return
        slot, free = int(self.count) % self.memory, self.anchor == "center"
        _take(self.kept_inputs[slot], query.inputs)
        for o in range(len(label)):
            self.kept_targets[slot, o] = label[o] if query.classes else target_of(label[o], query, o, free)
            if query.classes:
                self.kept_offsets[slot, o] = offset_of(query, o, free)
        self.kept_weights[slot] = query.weight
        self.count += 1
        self.age += 1
        self.follow_unit(query.error[0])
        if self.count >= _FIRST_LABELS and not query.resting:
            self.credit += max(min(self.eager / self.age, 1.0), 1 / 16) / self.every
        if self.credit >= 1:
            self.credit -= 1
            self.train(query.classes)

    @kernel
    def random(self, below: int) -> int:
        self.seed = next_seed(self.seed)
        return int(self.seed) % below

    @kernel
    def forward(self, rows: int, which: int) -> None:
        """From the first rows of ``x`` to those of ``errors``. The first unit of each layer is a constant 1."""
        x, one, two, scores = self.x[:rows], self.inner[0, :rows], self.inner[1, :rows], self.errors[:rows]
        layer(one, x, self.first[which])
        layer(two, one, self.second[which])
        for r in range(rows):
            for o in range(scores.shape[1]):
                scores[r, o] = _sum_of_products(two[r], self.head[which, o]) + _sum_of_products(
                    x[r], self.linear[which, o]
                )

    @kernel
    def train(self, classes: bool) -> None:
        if not self.steps:
            self.scatter(self.first)
            self.scatter(self.second)
        kept = min(int(self.count - self.stale), self.memory)
        for r in range(_BATCH):
            back = r if r < _NEWEST else self.random(min(kept, _RECENT_SPAN) if r < _NEWEST + _RECENT else kept)
            slot = (int(self.count) - 1 - back) % self.memory
            self.picks[r] = slot
            copy_row(self.x[r], self.kept_inputs[slot])
        self.forward(_BATCH, WEIGHTS)
        newest = older = 0.0
        for r in range(_BATCH):
            loss = self.judge(r, int(self.picks[r]), classes)
            newest += loss if r == 0 else 0.0
            older += loss if r >= _NEWEST + _RECENT else 0.0
        self.follow(newest, older)
        self.backward()
        self.steps += 1
        rate = self.rate * math.sqrt(1 - 0.99**self.steps) / (1 - 0.9**self.steps)
        shrink, share = 1 - self.rate * self.decay, max(1 / self.average, 4 / (self.steps + 3))
        adam(self.first, self.first_slope, 0, len(self.first_slope), rate, shrink, share)
        adam(self.second, self.second_slope, 0, len(self.second_slope), rate, shrink, share)
        adam(self.head, self.head_slope, 0, len(self.head_slope), rate, shrink, share)
        adam(self.linear, self.linear_slope, 0, len(self.linear_slope), rate, shrink, share)

    @kernel
    def scatter(self, planes: Array) -> None:
        """Random first weights, as He et al. (2015) size them."""
        reach = math.sqrt(3 / planes.shape[1])
        for i in range(planes.shape[1]):
            for j in range(planes.shape[2]):
                planes[WEIGHTS, i, j] = reach * (self.random(20001) / 10000 - 1)

    @kernel
    def judge(self, r: int, slot: int, classes: bool) -> float:
        """Turn a row of scores into the slope of its loss, and return the size of its error."""
        scores, errors, size = self.scores, self.errors[r], 0.0
        for o in range(len(scores)):
            scores[o] = np.float64(errors[o]) + np.float64(self.kept_offsets[slot, o] if classes else F(0))
        if classes:
            softmax(scores)
        for o in range(len(scores)):
            error = scores[o] - np.float64(self.kept_targets[slot, o])
            slope = error if classes else min(max(error, -self.huber), self.huber)
            errors[o], size = slope * np.float64(self.kept_weights[slot]), size + abs(error)
        return size

    @kernel
    def follow(self, newest: float, older: float) -> None:
        """When the loss on new labels is well above its usual size, train as at the start.

        If that on old ones rises with it, the two contradict each other, and the old ones are given up.
        """
        _fade_in(self.losses, newest, self.steps + 1, 128.0)
        _fade_in(self.old_losses, older, self.steps + 1, 128.0)
        if self.losses[0] > 1.5 * self.losses[1]:
            self.age = min(self.age, self.eager)
        if self.losses[0] > 1.25 * self.losses[1] and self.old_losses[0] > 1.15 * self.old_losses[1]:
            self.stale, self.age = max(self.count - _RECENT_SPAN, 0.0), 0.0
            self.losses[1], self.old_losses[1] = self.losses[0], self.old_losses[0]

    @kernel
    def follow_unit(self, unit: float) -> None:
        """The same when the first guess's error rises, which the loss does not show."""
        _fade_in(self.units, math.log(unit), self.count, 512.0)
        if self.units[0] > self.units[1] + math.log(1.5):
            self.age = min(self.age, self.eager)

    @kernel
    def backward(self) -> None:
        one, two, blame_one, blame_two = self.inner[0], self.inner[1], self.blame[0], self.blame[1]
        product(self.head_slope, self.errors.T, two)
        product(self.linear_slope, self.errors.T, self.x)
        product(blame_two, self.errors, self.head[WEIGHTS])
        gate(blame_two, two)
        product(self.second_slope, one.T, blame_two)
        transpose(self.turned, self.second[WEIGHTS])
        product(blame_one, blame_two, self.turned)
        gate(blame_one, one)
        product(self.first_slope, self.x.T, blame_one)


@kernel
def _fade_in(means: Array, value: float, count: float, span: float) -> None:
    """Update a mean over about ``span`` values, and one over sixteen times as many."""
    means[0] += (value - means[0]) / min(count, span)
    means[1] += (value - means[1]) / min(count, 16 * span)


@kernel
def _take(row: Array, inputs: Array) -> None:
    row[0], rest = 1.0, row[1:]
    for j in range(len(inputs)):
        rest[j] = usable(inputs[j])


@kernel
def _sum_of_products(a: Array, b: Array) -> np.float32:
    total = F(0)
    for j in range(len(a)):
        total += a[j] * b[j]
    return total
