import functools
import math
from importlib.resources import files

import numpy as np

from driftd import LEVELS, Array, Observation, Question, Scalar, Scratch, Series, State, add_product, kernel
from driftd_plugins._checks import require
from driftd_plugins._layers import AVERAGE, WEIGHTS, F, adam, copy_row, gate, layer, next_seed, product, transpose
from driftd_plugins.forecasters._effects import together
from driftd_plugins.forecasters._inputs import INPUTS, PRETRAINED, Inputs
from driftd_plugins.forecasters._rules import BANDS, LEADS

HIDDEN, OUTPUTS = 128, 16
"""The outputs are the mean, the quantiles, and spare ones that fill the processor's vectors."""
LAYERS = ("first", "second", "head", "linear")
WEIGHTS_FILE = files("driftd_plugins.forecasters") / "weights.npz"
MEAN_WEIGHT, MEAN_REACH = 0.15, 20.0
"""The mean's squared loss counts for so much beside each quantile's, and is linear beyond so many units."""
_QUANTILES = len(LEVELS)
_LOW, _MEDIAN, _HIGH = (1 + LEVELS.index(level) for level in (0.05, 0.5, 0.95))
_BATCH = 32
_MEDIAN_WEIGHT = 3.0
"""Online, the median counts for so many quantiles. Otherwise the tails would take most of what the net can learn."""
_FIRST_PACE, _OUTPUT_PACE, _OWN_PACE = 1.5, 0.6, 3.0
"""Factors of the rate: for the first layer, for the weights of the outputs, and for inputs that were not pretrained."""
_RECENCY = 3.5
"""A sample's age is a uniform share of all outcomes to this power, so half of a batch comes from the latest tenth."""
_MOST_STAKE = 1.5
"""The logarithm of the most by which a sample's weight may differ from the usual, so that no series rules the net."""
_TARGET, _SERIAL, _UNIT, _SHIFT, _LOWER, _UPPER, _LEAD, _WEIGHT = range(8)
_LEAD_GROUPS = 20
"""Each covers half a doubling of the lead."""
_DOUBT = 0.025
"""With each group, so much less of the net's correction is kept. Far ahead it has had few outcomes to learn from."""
_REPETITION = 0.3
"""Forecasts that wait together err together, so each group of leads counts for less in training."""
_SERIALS = 1 << 23
"""A memo holds whole numbers exactly up to here."""


def _rows(plugin: "Pretrained", _: object) -> int:
    return max(_BATCH, vars(plugin)["horizons"])


_AWAITED = 1e6
"""In the place of a target whose label has yet to come."""


class Pretrained(Inputs):
    """One small net for all keys and horizons, which corrects a mix of simple rules and the tracks.

    It starts from weights that were trained on synthetic series. Every few labels it takes a step of Adam on a batch
    from the last ``memory`` forecasts that it kept, the latest most often, under the pinball loss and, for the mean,
    the squared loss.
    """

    name = "pretrained"
    memory: int = 32768
    rate: float = 3e-4
    every: float = 4.5
    eager: float = 30_000.0
    average: float = 120.0

    first = State(4, INPUTS, HIDDEN, scope="partition", dtype=F)
    second = State(4, HIDDEN, HIDDEN, scope="partition", dtype=F)
    head = State(4, HIDDEN, OUTPUTS, scope="partition", dtype=F)
    linear = State(4, INPUTS, OUTPUTS, scope="partition", dtype=F)
    samples = State("memory", INPUTS, scope="partition", dtype=F)
    notes = State("memory", 8, scope="partition")
    """Of each sample: its target once known, number, unit, mean less the base, interval, group of leads and weight."""
    settled = State("memory", scope="partition", dtype=F)
    """The samples in the order in which their labels came."""
    widening = State(BANDS, scope="partition")
    """The logarithm of the factor that makes the central 90% hold as many. A net is too sure of what it has learned."""
    lead_widening = State(_LEAD_GROUPS, scope="partition")
    """What each group of leads needs beyond that of its band."""
    usual_units = State(2, _LEAD_GROUPS, scope="partition")
    """For each group of leads: the number of samples, and a fading mean of the logarithms of their units."""
    kept = Scalar(scope="partition")
    outcomes = Scalar(scope="partition")
    asked = Scalar(scope="partition")
    """How many forecasts have been kept, settled and made."""
    lessons_had = Scalar(scope="partition")
    steps = Scalar(scope="partition")
    credit = Scalar(scope="partition")
    """A step is due when this reaches 1."""
    seed = Scalar(1.0, scope="partition")
    turn = State(2)
    """The partition's count of forecasts at the key's last record, and how many it makes between two of those."""

    x = Scratch(_rows, INPUTS, dtype=F)
    inner = Scratch(2, _rows, HIDDEN, dtype=F)
    outputs = Scratch(_rows, OUTPUTS, dtype=F)
    frames = Scratch(_rows, 4)
    blame = Scratch(2, _BATCH, HIDDEN, dtype=F)
    turned = Scratch(HIDDEN, HIDDEN, dtype=F)
    turned_head = Scratch(OUTPUTS, HIDDEN, dtype=F)
    wide_slope = Scratch(INPUTS, HIDDEN, dtype=F)
    narrow_slope = Scratch(INPUTS, OUTPUTS, dtype=F)

    def __post_init__(self) -> None:
        require(_BATCH <= self.memory <= _SERIALS, f"memory must be from {_BATCH} to {_SERIALS}")
        require(self.rate >= 0 and min(self.every, self.eager, self.average) >= 1, "rate or another option is too low")

    def set_first_shared(self) -> None:
        for name, weights in shipped_weights().items():
            getattr(self, name)[[WEIGHTS, AVERAGE], : len(weights)] = weights

    @kernel
    def learn(self, series: Series, observation: Observation) -> None:
        self.observe(series, observation)
        if not observation.repeated and self.outcomes >= _BATCH and self.rate:
            self.lessons_had += 1
            self.credit += max(min(self.eager / self.lessons_had, 1.0), 1 / 8) / self.every
            if self.credit >= 1:
                self.credit -= 1
                self.train()

    @kernel
    def forecast(self, said: Array, series: Series, question: Question) -> None:
        for h in range(len(said)):
            said[h, _QUANTILES + 2] = self.read(self.x[h], series, question, h)
            copy_row(self.frames[h], self.frame)
        self.forward(len(said), AVERAGE)
        floor, share = self.floor(), self.share_to_keep(series, question)
        for h in range(len(said)):
            base, unit, memo = self.frames[h, 0], self.frames[h, 1], said[h, _QUANTILES + 1 :]
            group = min(int(2 * math.log2(max(self.lead_of(series, question.due[h]), 1.0)) + 0.5), _LEAD_GROUPS - 1)
            middle = np.float64(self.outputs[h, _MEDIAN])
            widening = math.exp(self.widening[int(memo[1])] + self.lead_widening[group])
            mean = np.float64(self.outputs[h, 0])  # what moves both it and the median is a correction, and not skew
            base -= unit * (max(min(mean, middle), 0.0) + min(max(mean, middle), 0.0)) * _DOUBT * group
            said[h, 0] = base + unit * mean
            for o in range(1, _QUANTILES + 1):
                said[h, o] = base + unit * (middle + widening * (np.float64(self.outputs[h, o]) - middle))
            is_unplanned = self.is_unplanned(question.known[h])
            if is_unplanned:
                self.add_doubt(said[h])
            for o in range(_QUANTILES + 1):
                said[h, o] = (
                    np.floor(max(said[h, o], floor) + 0.5) if o and self.whole > 0.99 else max(said[h, o], floor)
                )
            memo[0], memo[2], memo[3] = -1.0, self.frames[h, 2] - said[h, 0], self.frames[h, 3] - said[h, 0]
            is_telling = question.awaited[h] and self.x[h, 0] and not is_unplanned  # or it would learn the doubt too
            if is_telling and self.uniform() < share:
                slot, memo[0] = int(self.kept) % self.memory, self.kept % (_SERIALS // self.memory * self.memory)
                copy_row(self.samples[slot], self.x[h])
                note = self.notes[slot]
                note[_TARGET], note[_SERIAL], note[_UNIT], note[_SHIFT] = (
                    _AWAITED,
                    memo[0],
                    unit,
                    said[h, 0] - self.frames[h, 0],
                )
                note[_LOWER], note[_UPPER] = said[h, _LOW] - said[h, 0], said[h, _HIGH] - said[h, 0]
                note[_LEAD], note[_WEIGHT] = group, self.weigh(group, unit)
                if self.whole > 0.99 and unit < 1.5:  # a few whole numbers cannot hold just 90%
                    note[_LOWER] = note[_UPPER]
                self.kept += 1

    @kernel
    def weigh(self, group: int, unit: float) -> float:
        """The net's errors are in a sample's own unit, so one with a large unit has more at stake."""
        counts, means = self.usual_units[0], self.usual_units[1]
        counts[group] = min(counts[group] + 1, 4000.0)
        means[group] += (math.log(unit) - means[group]) / counts[group]
        stake = min(max(math.log(unit) - means[group], -_MOST_STAKE), _MOST_STAKE)
        return math.exp(stake) / (1 + _REPETITION * group)

    @kernel
    def add_doubt(self, said: Array) -> None:
        """Allow for all that the fields with no plan may do."""
        middle, doubt = said[_MEDIAN], self.doubt
        center = middle * self.factor(doubt[_MEDIAN - 1]) + self.shift(doubt[_MEDIAN - 1])
        said[0] = said[0] * self.factor(doubt[_QUANTILES]) + self.shift(doubt[_QUANTILES])
        for q in range(_QUANTILES):
            planned, factor = middle * self.factor(doubt[q]) + self.shift(doubt[q]), self.factor(doubt[q])
            noise = (said[1 + q] - middle) * factor
            # Where the plan matters far more than the noise, that is added at least in part.
            reach = together(planned - center, noise)
            said[1 + q] = center + max(abs(reach), abs(planned - center) + abs(noise) / 2) * np.sign(reach)

    @kernel
    def share_to_keep(self, series: Series, question: Question) -> float:
        """So few that a sample stays four times as long as it waits for its label."""
        awaited, longest = 0.0, 0.0
        for h in range(len(question.due)):
            awaited, longest = awaited + question.awaited[h], max(longest, question.due[h] - self.summary[0])
        if awaited:
            self.turn[1] += (self.asked - self.turn[0] - self.turn[1]) / min(self.labels, 4.0) if self.turn[0] else 0.0
            self.turn[0], self.asked = self.asked + 1e-9, self.asked + awaited
        return self.memory / (4 * self.turn[1] * longest / series.step + 1) if series.step else 1.0

    @kernel
    def settle(self, memo: Array, error: float) -> None:
        contest = self.contest[int(memo[1])]
        contest[0] += 1
        reach, share = 20 * max(contest[1], contest[2]) or math.inf, 1 / min(contest[0] / 2 + 0.5, 200.0)
        contest[1] += share * (min(abs(error - memo[2]), reach) - contest[1])
        contest[2] += share * (min(abs(error - memo[3]), reach) - contest[2])
        slot = int(max(memo[0], 0.0)) % self.memory
        note = self.notes[slot]
        if note[_SERIAL] == memo[0] and note[_UNIT]:
            note[_TARGET] = min(max((error + note[_SHIFT]) / note[_UNIT], -1e4), 1e4)
            self.settled[int(self.outcomes) % self.memory] = slot
            self.outcomes += 1
            if note[_LOWER] < note[_UPPER]:
                band, miss = int(memo[1]), not note[_LOWER] <= error <= note[_UPPER]
                patience = 100 + 100 * LEADS[band] + self.turn[1]  # forecasts that wait together miss together
                for widening, place in (self.widening, band), (self.lead_widening, int(note[_LEAD])):
                    widening[place] = min(max(widening[place] + (miss - 0.1) / patience, -0.4), 0.5)

    @kernel
    def uniform(self) -> float:
        self.seed = next_seed(self.seed)
        return int(self.seed) % (1 << 20) / (1 << 20)

    @kernel
    def forward(self, rows: int, which: int) -> None:
        x, one, two = self.x[:rows], self.inner[0, :rows], self.inner[1, :rows]
        layer(one, x, self.first[which])
        layer(two, one, self.second[which])
        product(self.outputs[:rows], two, self.head[which])
        add_product(self.outputs[:rows], x, self.linear[which])

    @kernel
    def train(self) -> None:
        kept, targets, weights = min(int(self.outcomes), self.memory), self.frames[:, 0], self.frames[:, 1]
        for row in range(_BATCH):
            back = int(kept * self.uniform() ** _RECENCY)
            slot = int(self.settled[(int(self.outcomes) - 1 - back) % self.memory])
            copy_row(self.x[row], self.samples[slot])
            targets[row], weights[row] = self.notes[slot, _TARGET], self.notes[slot, _WEIGHT]
        self.forward(_BATCH, WEIGHTS)
        for row in range(_BATCH):
            slopes, target = self.outputs[row], targets[row]
            slopes[0] = MEAN_WEIGHT * min(max(np.float64(slopes[0]) - target, -MEAN_REACH), MEAN_REACH)
            for q in range(_QUANTILES):
                slopes[1 + q] = (np.float64(slopes[1 + q]) > target) - LEVELS[q]
            slopes[_MEDIAN] *= _MEDIAN_WEIGHT
            for o in range(OUTPUTS):
                slopes[o] *= weights[row]
            slopes[0 if target == _AWAITED else 1 + _QUANTILES :] = 0.0  # a newer sample may have taken the slot
        self.backward()

    @kernel
    def backward(self) -> None:
        x, one, two, slopes = self.x[:_BATCH], self.inner[0, :_BATCH], self.inner[1, :_BATCH], self.outputs[:_BATCH]
        self.steps += 1
        rate = self.rate * math.sqrt(1 - 0.99**self.steps) / (1 - 0.9**self.steps)
        share = 1 / self.average
        transpose(self.turned_head, self.head[WEIGHTS])
        product(self.blame[1], slopes, self.turned_head)
        gate(self.blame[1], two)
        transpose(self.turned, self.second[WEIGHTS])
        product(self.blame[0], self.blame[1], self.turned)
        gate(self.blame[0], one)
        product(self.narrow_slope[:HIDDEN], two.T, slopes)
        adam(self.head, self.narrow_slope, 0, HIDDEN, rate * _OUTPUT_PACE, 1.0, share)
        product(self.turned, one.T, self.blame[1])
        adam(self.second, self.turned, 0, HIDDEN, rate, 1.0, share)
        product(self.wide_slope, x.T, self.blame[0])
        product(self.narrow_slope, x.T, slopes)
        for planes, slope, pace in (
            (self.first, self.wide_slope, _FIRST_PACE),
            (self.linear, self.narrow_slope, _OUTPUT_PACE),
        ):
            adam(planes, slope, 0, PRETRAINED, rate * pace, 1.0, share)
            adam(planes, slope, PRETRAINED, INPUTS, rate * _OWN_PACE, 1 - rate, share)


@functools.cache
def shipped_weights() -> dict[str, Array]:
    """``make weights`` makes them again."""
    with WEIGHTS_FILE.open("rb") as file, np.load(file) as arrays:
        return {name: arrays[name] for name in LAYERS}
