"""Turns a prediction, which is in effect a median, into a mean and quantiles.

The label is taken to be the prediction plus a scale times a standard error. The scale's logarithm is linear in the
record's inputs. The standard errors of all keys are counted in histograms, one for each kind of record.
"""

import math

from driftd import (
    LEVELS,
    Array,
    Given,
    Layout,
    Operation,
    Placed,
    Reads,
    Scalar,
    Scratch,
    Stage,
    State,
    Value,
    Vocabulary,
    add_scaled,
    dot,
    kernel,
)
from driftd_plugins.stages._levels import GRID, MEDIAN, coverage_of, positions, quantile_at, sort
from driftd_plugins.stages._shared import lead_groups

_OWN, _WIDTH = 6, 192
"""The scale depends on so many inputs of this stage's own, and on the first so many of the predictors'."""
_KINDS, _YOUNG, _FAR_FROM_ZERO = 8, 7, 6
"""The other kinds go by how many scales a target that is never negative lies above 0, where its errors are skewed."""
_FEW, _SETTLED = 10, 32
_CELLS, _PER_UNIT = 128, 8.0
"""A histogram has so many cells, and so many for each unit of asinh(8 × the standard error)."""
_MEMORY, _REFRESH, _PRIOR = 4000.0, 16, 6.0
_COUNT, _TOTAL, _SQUARES, _REACH, _SEEN, _SHARES = range(6)
_FAST, _SLOW, _LATEST, _ERRORS, _WIDENING, _BIAS = range(6)
_SURE = 4.0
"""A shift counts by half when its square is so many times its variance."""


class QuantileValues(Operation):
    group = Reads()
    delay = Reads()
    persistent = Reads("targets")
    lacking = Reads("targets")
    inputs = Value("all inputs", fill=0.0)

    prediction = Value("targets", kept=True)
    quantiles = Value("targets", "levels", kept=True)
    lower = Value("targets")
    upper = Value("targets")
    added = Value("explained", fill=0.0)

    middle = Value("targets", kept=True)
    """The prediction as it came to this stage."""
    scale = Value("targets", fill=0.0, kept=True)
    unit = Value("targets", fill=0.0, kept=True)
    kind = Value("targets", fill=0.0, kept=True)
    own_inputs = Value("targets", _OWN, fill=0.0, kept=True)


class Quantiles(Stage):
    """Makes the prediction a mean, if the model asks for that, and gives the quantiles and the interval."""

    name = "quantiles"
    default = True
    operation = QuantileValues

    errors = State("groups", "outputs", 6)
    level = State("outputs")
    """A fading mean of the label's size."""
    lowest = State("outputs")
    labels = Scalar()

    weights = State("outputs", _OWN + _WIDTH, scope="partition")
    energy = State("outputs", scope="partition")
    """The mean squared length of the inputs."""
    steps = Scalar(scope="partition")
    histograms = State("outputs", _KINDS, _CELLS, scope="partition")
    moments = State("outputs", _KINDS, 6, scope="partition")
    standard = State("outputs", _KINDS, GRID + 1, scope="partition")
    """The quantiles of the standard errors, and their mean."""

    x = Scratch(_OWN + _WIDTH)
    grid = Scratch(GRID)
    positions = Given.floats("positions")
    gives_means = Given.number(bool)
    gives_intervals = Given.number(bool)

    def is_needed(self) -> bool:
        return not self.setup.classify and bool(self.setup.means or self.setup.levels)

    def lay_out(self, layout: Layout, shape: None, vocabulary: Vocabulary) -> Placed:
        placed = layout.place("", self, groups=lead_groups(self.setup))
        placed.give(positions=positions(self.setup), gives_means=self.setup.means)
        placed.give(gives_intervals=coverage_of(self.setup) is not None)
        return placed

    @kernel
    def run(self, operation: QuantileValues) -> None:
        if math.isnan(operation.prediction[0]):
            return
        for o in range(len(operation.prediction)):
            errors = self.errors[int(operation.group), o]
            if operation.predicts():
                self.measure(operation, o, errors)
                self.answer(operation, o, errors)
            is_known = not operation.lacking[o] and not math.isnan(operation.middle[o])
            if operation.learns() and not operation.is_muted() and is_known:
                self.learn(operation, o, errors)
        self.labels += operation.learns()

    @kernel
    def read_inputs(self, operation: QuantileValues, o: int) -> Array:
        x = self.x[: _OWN + min(len(operation.inputs), _WIDTH)]
        for j in range(_OWN):
            x[j] = operation.own_inputs[o, j]
        for j in range(_OWN, len(x)):
            value = operation.inputs[j - _OWN]
            x[j] = min(max(value, -3.0), 3.0) if abs(value) < 100 else 0.0
        return x

    @kernel
    def scale_of(self, operation: QuantileValues, o: int, x: Array) -> float:
        exponent = 0.5 * operation.own_inputs[o, 1] + dot(x, self.weights[o, : len(x)])
        return float(operation.unit[o] * math.exp(min(max(exponent, -5.0), 4.0)))

    @kernel
    def measure(self, operation: QuantileValues, o: int, errors: Array) -> None:
        """Find the record's scale and its kind."""
        middle, own, unit = operation.prediction[o], operation.own_inputs[o], errors[_SLOW]
        operation.middle[o] = middle
        if not unit:
            return
        has_floor, step = self.lowest[o] >= 0 and self.level[o] > 0, abs(middle - operation.persistent[o]) / unit
        own[0], own[1] = 1.0, math.log(errors[_FAST] / unit + 0.02)
        own[2], own[3] = math.log(errors[_LATEST] / unit + 0.2), math.log(step + 0.3) if step < 1e6 else 0.0
        own[4] = min(math.log((max(middle, 0.0) / self.level[o] + 0.05) / 1.05), 3.0) if has_floor else 0.0
        own[5] = 2 / errors[_ERRORS]
        operation.unit[o] = unit
        operation.scale[o] = scale = self.scale_of(operation, o, self.read_inputs(operation, o))
        kind = min(int(math.log2(min(max(8 * middle / scale, 1.0), 1e6))), _FAR_FROM_ZERO)
        operation.kind[o] = _YOUNG if errors[_ERRORS] < _FEW else kind if has_floor else _FAR_FROM_ZERO

    @kernel
    def answer(self, operation: QuantileValues, o: int, errors: Array) -> None:
        middle, scale, kind, grid = operation.middle[o], operation.scale[o], int(operation.kind[o]), self.grid
        standard, widening = self.standard[o, kind], math.exp(errors[_WIDENING])
        for q in range(GRID):
            spread = standard[q] - standard[MEDIAN] if self.moments[o, kind, _SEEN] else laplace(LEVELS[q])
            grid[q] = middle + scale * (standard[MEDIAN] + widening * spread)
        for q in range(len(self.positions) - 2):
            operation.quantiles[o, q] = quantile_at(grid, self.positions[q + 2])
        if self.gives_intervals and errors[_ERRORS] >= _FEW:
            operation.lower[o] = quantile_at(grid, self.positions[0])
            operation.upper[o] = quantile_at(grid, self.positions[1])
        if self.gives_means:
            counted = min(max(errors[_ERRORS] - _SETTLED, 1.0), 2000.0) / (1 + operation.delay / 4)
            own = sure(errors[_BIAS], 2 * max(self.moments[o, kind, _SQUARES], 2.0, 2 * errors[_BIAS] ** 2) / counted)
            operation.prediction[o] += scale * (standard[GRID] + own)
            if len(operation.added):
                operation.added[o] += operation.prediction[o] - middle

    @kernel
    def learn(self, operation: QuantileValues, o: int, errors: Array) -> None:
        """Labels that wait together err together, so each of them counts for less."""
        label, scale, kind = operation.label[o], operation.scale[o], int(operation.kind[o])
        error, worth = label - operation.middle[o], 1 / (1 + operation.delay / 4)
        moments, standard = self.moments[o, kind], self.standard[o, kind]
        reach = max(moments[_REACH], 12.0)
        if scale:
            # One wild label counts for little. Where such labels recur, they come to count in full.
            z = min(max(error / scale, -reach), reach)
            share = min(scale / errors[_SLOW], 10.0) if errors[_SLOW] else 1.0
            if errors[_ERRORS] > _SETTLED:
                moments[_REACH] = min(2 * reach, 1000.0) if abs(z) == reach else reach * (1 - 1 / _MEMORY)
                errors[_BIAS] += (share * (z - standard[GRID]) - errors[_BIAS]) / min(
                    errors[_ERRORS] - _SETTLED, 1000.0
                )
            self.fit_scale(operation, o, abs(error))
            if errors[_ERRORS] >= _FEW:
                inside = (z - standard[MEDIAN]) / math.exp(errors[_WIDENING]) + standard[MEDIAN]
                miss = int(not standard[1] - 1e-9 <= inside <= standard[GRID - 2] + 1e-9)
                errors[_WIDENING] = min(max(errors[_WIDENING] + 0.02 * math.sqrt(worth) * (miss - 0.1), -1.0), 2.0)
            self.count_in(o, kind, z, worth, share)
        size = min(abs(error), reach * max(errors[_FAST], errors[_SLOW], scale)) if scale else abs(error)
        errors[_ERRORS] += 1
        errors[_LATEST] += (size - errors[_LATEST]) / min(errors[_ERRORS], 2.0)
        errors[_FAST] += (size - errors[_FAST]) / min(errors[_ERRORS], 16.0)
        errors[_SLOW] += (size - errors[_SLOW]) / min((errors[_ERRORS] + 1) / 2, 256.0)
        errors[_SLOW] = min(errors[_SLOW], 100 * errors[_FAST])
        usual = abs(operation.middle[o]) + size
        self.level[o] += (min(abs(label), usual) - self.level[o]) / min(self.labels + 1, 256.0)
        self.lowest[o] = min(self.lowest[o], label)

    @kernel
    def fit_scale(self, operation: QuantileValues, o: int, size: float) -> None:
        """A step down the likelihood of a Laplace distribution.

        It starts from the scale that today's weights give. That of the prediction would overshoot when labels are late.
        """
        is_read = operation.predicts()  # by `measure`, just before
        x = self.x[: _OWN + min(len(operation.inputs), _WIDTH)] if is_read else self.read_inputs(operation, o)
        slope = min(size / self.scale_of(operation, o, x), 6.0) - 1
        self.steps += 1
        energy, eagerness = dot(x, x), 1 + 4 / (1 + self.steps / 1000)
        self.energy[o] += (energy - self.energy[o]) / min(self.steps, 1000.0)
        add_scaled(self.weights[o, : len(x)], x, 0.015 * eagerness * slope / (max(energy, self.energy[o]) + 10))
        add_scaled(self.weights[o, :_OWN], x[:_OWN], 0.0005 * eagerness * slope)

    @kernel
    def count_in(self, o: int, kind: int, z: float, worth: float, share: float) -> None:
        """The mean is weighted by the scale, so that predictions add up even where that is misjudged."""
        histogram, moments = self.histograms[o, kind], self.moments[o, kind]
        if not moments[_SEEN]:
            for cell in range(_CELLS):
                low, high = edge(cell), edge(cell + 1)
                histogram[cell] = _PRIOR / 2 * abs(math.exp(-abs(low)) - math.exp(-abs(high)))
        histogram[min(max(math.floor(_PER_UNIT * math.asinh(8 * z)) + _CELLS // 2, 0), _CELLS - 1)] += 1
        moments[_SEEN] += 1
        moments[_COUNT] += worth
        rate = 1 / min((moments[_SEEN] + 1) / 2, _MEMORY)
        moments[_SHARES] += rate * (share - moments[_SHARES])
        pull = share / moments[_SHARES]
        moments[_TOTAL] += rate * pull * (z - moments[_TOTAL])
        moments[_SQUARES] += rate * ((pull * z) ** 2 - moments[_SQUARES])
        if moments[_SEEN] < 4 * _REFRESH or moments[_SEEN] % _REFRESH == 0:
            self.refresh(histogram, moments, self.standard[o, kind])

    @kernel
    def refresh(self, histogram: Array, moments: Array, standard: Array) -> None:
        total, below, q = 0.0, 0.0, 0
        for cell in range(_CELLS):
            histogram[cell] *= 1 - _REFRESH / _MEMORY
            total += histogram[cell]
        for cell in range(_CELLS):
            while q < GRID and below + histogram[cell] >= LEVELS[q] * total:
                standard[q] = edge(cell + (LEVELS[q] * total - below) / histogram[cell])
                q += 1
            below += histogram[cell]
        moments[_COUNT] *= 1 - _REFRESH / _MEMORY / 2
        standard[MEDIAN] = sure(standard[MEDIAN], 2 / moments[_COUNT])
        standard[GRID] = sure(moments[_TOTAL], (moments[_SQUARES] + 30 / moments[_SEEN]) / moments[_COUNT])
        sort(standard[:GRID])


@kernel
def edge(cell: float) -> float:
    return math.sinh((cell - _CELLS // 2) / _PER_UNIT) / 8


@kernel
def laplace(level: float) -> float:
    return math.log(2 * level) if level < 0.5 else -math.log(2 - 2 * level)


@kernel
def sure(shift: float, variance: float) -> float:
    """A shift, shrunk towards 0 as far as it may be chance."""
    return shift * shift**4 / (shift**4 + (_SURE * variance) ** 2 + 1e-300)
