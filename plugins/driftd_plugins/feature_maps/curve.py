import math
from collections.abc import Sequence

from driftd import Array, Context, FeatureMap, Scalar, Scratch, State, Stream, kernel
from driftd_plugins._forest import MOST_OUTPUTS, Forest, width_of_row
from driftd_plugins._layers import F, copy_row
from driftd_plugins.feature_maps._outputs import followed, for_outputs, from_guess

_RATES = (1.0, 0.2, 0.02)
_OWN = ("alone", "last", "fast", "slow", "ahead", "last-gain", "fast-gain")
_DAY = 86400.0
_MOST_FIELDS = 64
_TRIAL, _USELESS = 32_768, 1.1
"""A curve rests after so many labels on which it had so many times the first guess's error, however it was offset."""


class Curve(Forest, FeatureMap):
    """Trees first: a curve over the record's own fields and the calendar, then the drift of what that leaves.

    A machine often has a fixed curve and an offset that wanders. The inputs are the curve alone, the curve plus three
    fading means of its errors, the curve plus the slowest of them moved on by its trend, and the curve times two fading
    gains. Keys share the trees.
    """

    name = "curve"
    tasks = ("regression",)
    calendar: bool = False
    every: float = 2048.0

    labels = Scalar()
    units = State(2, followed)
    """The mean and the spread of all the key's labels. Unlike the stage's, they hardly move."""
    errors = State(len(_RATES), followed)
    trend = State(followed)
    levels = State(2, followed)
    """The first two of those means, of the curve itself."""
    last_time = Scalar()

    losses = State(2 + len(_RATES), scope="partition")
    """In this trial: those of the first guess, of the curve alone, and of the curve with each offset."""
    asleep = Scalar(scope="partition")
    """For how many more labels it rests."""

    last_row = Scratch(width_of_row, dtype=F)
    last_count = Scratch(1)
    """What ``scores`` are of. A record that brings its label need not go down the trees twice."""

    def names(self, stream: Stream) -> Sequence[str]:
        return list(for_outputs(_OWN, stream)) if self.is_of_use(len(stream.fields), stream.outputs) else []

    def is_of_use(self, fields: int, outputs: int) -> bool:
        return 0 < fields <= _MOST_FIELDS and outputs <= MOST_OUTPUTS

    @kernel
    def extract(self, inputs: Array, context: Context) -> None:
        if not len(inputs) or not self.forests or not self.labels or self.asleep:
            return
        self.read_record(context)
        self.evaluate()
        copy_row(self.last_row, self.row)
        self.last_count[0] = self.count
        lead = min(max(context.time - self.last_time, 0.0) / context.pace, 200.0)
        for o in range(len(self.scores)):
            own, curve = inputs[o * len(_OWN) :], self.units[0, o] + self.units[1, o] * self.scores[o]
            own[0] = from_guess(curve, context, o)
            for k in range(len(_RATES)):
                own[1 + k] = from_guess(curve + self.errors[k, o], context, o)
            own[4] = from_guess(curve + self.errors[2, o] + self.trend[o] * (lead + 1 / _RATES[2]), context, o)
            for k in range(2):
                level, cushion = self.levels[k, o], 0.05 * self.units[1, o] + 1e-300
                growth = min(max((curve * level + cushion**2) / (level**2 + cushion**2), 0.0), 4.0)
                own[5 + k] = from_guess(curve + growth * self.errors[k, o], context, o)

    @kernel
    def learn(self, context: Context, label: Array) -> None:
        if not 0 < len(context.values) <= _MOST_FIELDS or len(label) > MOST_OUTPUTS:
            return
        if self.asleep:
            self.asleep -= 1
            return
        self.read_record(context)
        if not self.is_evaluated():
            self.evaluate()
        self.labels, self.last_time, is_wild = self.labels + 1, context.time, False
        for o in range(len(label)):
            reach = 30 * self.units[1, o] if self.labels > 16 and self.units[1, o] else math.inf
            deviation = min(max(label[o] - self.units[0, o], -reach), reach)
            is_wild |= abs(deviation) == reach
            error, slow = deviation - self.units[1, o] * self.scores[o], self.errors[2, o]
            self.judge(o, error, label[o] - context.guess[o], context.error[o])
            for k in range(len(_RATES)):
                self.errors[k, o] += _RATES[k] * (error - self.errors[k, o])
            for k in range(2):
                curve = self.units[0, o] + self.units[1, o] * self.scores[o]
                self.levels[k, o] += _RATES[k] * (curve - self.levels[k, o])
            self.trend[o] += (self.errors[2, o] - slow - self.trend[o]) / 500
            if self.labels <= 256 or not self.units[1, o]:
                self.units[0, o] += deviation / self.labels
                self.units[1, o] += (abs(label[o] - self.units[0, o]) - self.units[1, o]) / self.labels
        if self.labels > 16 and not is_wild:
            place = self.keep(context.weight)
            for o in range(len(label)):
                target = (label[o] - self.units[0, o]) / self.units[1, o] if self.units[1, o] else 0.0
                self.kept_targets[place, o] = min(max(target, -1000.0), 1000.0)
            self.grow_if_due(False)
            if self.count % _TRIAL == 0:
                self.end_trial()

    @kernel
    def is_evaluated(self) -> bool:
        is_same = self.last_count[0] == self.count > 0
        for j in range(len(self.row)):
            is_same &= self.row[j] == self.last_row[j]
        return bool(is_same)

    @kernel
    def judge(self, o: int, error: float, guess_error: float, unit: float) -> None:
        for k in range(len(self.losses)):
            miss = guess_error if k == 0 else error if k == 1 else error - self.errors[k - 2, o]
            self.losses[k] += min(abs(miss) / unit, 10.0)

    @kernel
    def end_trial(self) -> None:
        """Each rest is longer than the last, up to a limit."""
        best = math.inf
        for k in range(1, len(self.losses)):
            best, self.losses[k] = min(best, self.losses[k]), 0.0
        self.asleep = min(4 * self.count, 16.0 * _TRIAL) if best > _USELESS * self.losses[0] else 0.0
        self.losses[0] = 0.0

    @kernel
    def read_record(self, context: Context) -> None:
        """A category is its code. Those that have none are all alike."""
        self.row[:] = 0.0
        if self.calendar:
            self.read(0, context.time % _DAY)
            self.read(1, (context.time // _DAY + 3) % 7)
        for j in range(len(context.values)):
            value = context.values[j]
            self.read(3 + j, -1.0 if context.categorical[j] and value < 0 else value)
