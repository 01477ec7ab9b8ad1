"""What the known fields do to a series. The rules forecast the series without that, and it is put back afterwards.

An effect is a factor's logarithm or, for a series that can be negative, a number of its spreads. It is linear in the
numbers, with one coefficient for all keys and a smaller one for each; a category has an effect of its own. Kalman
filters learn these from what the rules leave over.
"""

import math

from driftd import KNOWN_FIELDS, LEVELS, Array, Forecaster, Scalar, Scratch, State, kernel
from driftd_plugins.stages._levels import sort

_CATEGORY, _SLOTS = -(2.0**40), 1021
_SHARED_PRIOR, _OWN_PRIOR, _CATEGORY_PRIOR = 0.1, 0.01, 0.03
_REMEMBERED, _REVIEW_EVERY = 512, 32
_MEDIAN, _MEAN = LEVELS.index(0.5), len(LEVELS)
_LEVELS = len(LEVELS)
_EFFECT, _CERTAINTY, _SEEN = range(3)


class Effects(Forecaster):
    """A number that has always been positive, such as a price, counts by its logarithm."""

    lowest = Scalar(math.inf)
    spread = Scalar()
    """Those of the labels."""
    usual = State(3, KNOWN_FIELDS)
    """For each number: how often the key has had it, its mean, and that of its logarithm."""
    own_slopes = State(KNOWN_FIELDS)
    own_explained = State(KNOWN_FIELDS, KNOWN_FIELDS)
    """By how much the slopes' covariance has fallen below the prior's."""
    residuals = State(3)
    """Their count, mean and variance."""

    swings = State(3, KNOWN_FIELDS, scope="partition")
    """For each number: its count, its mean square about each key's mean, and 1 if it has been 0 or less."""
    shared_slopes = State(KNOWN_FIELDS, scope="partition")
    shared_explained = State(KNOWN_FIELDS, KNOWN_FIELDS, scope="partition")
    categories = State(_SLOTS, 3, scope="partition")
    lessons = Scalar(scope="partition")
    past_effects = State(KNOWN_FIELDS, _REMEMBERED, scope="partition")
    effect_quantiles = State(KNOWN_FIELDS, _LEVELS + 1, scope="partition")
    """Each field's latest effects; and their quantiles, followed by the effect that gives the mean."""
    blanks = State(KNOWN_FIELDS, scope="partition")
    """The share of the labelled records that lack each field. Where that is common, lacking is a value like any."""

    plan = Scratch(KNOWN_FIELDS)
    """The numbers in standard units."""
    effects = Scratch(KNOWN_FIELDS)
    doubt = Scratch(_LEVELS + 1)
    """What the fields that have no plan may add, as ``effect_quantiles`` has it."""
    ordered = Scratch(_REMEMBERED)
    gains = Scratch(2, KNOWN_FIELDS)

    @kernel
    def effect_of(self, known: Array) -> float:
        """It fills in ``plan`` and ``effects``. What is missing is taken to be as usual."""
        effect = 0.0
        for j in range(len(known)):
            self.plan[j] = self.effects[j] = 0.0
            if known[j] <= _CATEGORY:
                self.effects[j] = self.categories[slot_of(j, known[j]), _EFFECT]
            elif not math.isnan(known[j]) and self.usual[0, j] and self.swings[1, j]:
                self.plan[j] = min(max(self.deviation(j, known[j]) / math.sqrt(self.swings[1, j]), -6.0), 6.0)
                self.effects[j] = (self.shared_slopes[j] + self.own_slopes[j]) * self.plan[j]
            effect += self.effects[j]
        return min(max(effect, -5.0), 5.0)

    @kernel
    def is_unplanned(self, known: Array) -> bool:
        """It fills in ``doubt``. The fields are taken to be independent."""
        found = False
        self.doubt[:] = 0.0
        for j in range(len(known)):
            if math.isnan(known[j]) and self.blanks[j] < 0.05:
                own, found, middle = self.effect_quantiles[j], True, self.doubt[_MEDIAN]
                for q in range(_LEVELS):
                    self.doubt[q] = middle + own[_MEDIAN] + together(self.doubt[q] - middle, own[q] - own[_MEDIAN])
                self.doubt[_MEAN] += own[_MEAN]
        return found

    @kernel
    def remember_effects(self, known: Array) -> None:
        count = min(int(self.lessons), _REMEMBERED)
        for j in range(len(known)):
            self.past_effects[j, int(self.lessons - 1) % _REMEMBERED] = min(max(self.effects[j], -5.0), 5.0)
            self.blanks[j] += (math.isnan(known[j]) - self.blanks[j]) / count
            if self.lessons % (_REVIEW_EVERY if count < _REMEMBERED else _REMEMBERED) == 0:
                ordered, mean = self.ordered[:count], 0.0
                for i in range(count):
                    ordered[i], mean = self.past_effects[j, i], mean + math.exp(self.past_effects[j, i]) / count
                sort(ordered)
                for q in range(_LEVELS):
                    self.effect_quantiles[j, q] = ordered[int(LEVELS[q] * count)]
                self.effect_quantiles[j, _MEAN] = math.log(mean)

    @kernel
    def deviation(self, j: int, value: float) -> float:
        return float(value - self.usual[1, j] if self.swings[2, j] else math.log(max(value, 1e-300)) - self.usual[2, j])

    @kernel
    def factor(self, effect: float) -> float:
        return math.exp(effect) if effect and self.lowest >= 0 else 1.0

    @kernel
    def shift(self, effect: float) -> float:
        return 0.0 if self.lowest >= 0 else effect * self.spread

    @kernel
    def follow_known(self, known: Array) -> None:
        for j in range(len(known)):
            if not known[j] > _CATEGORY:
                continue
            if known[j] <= 0 and not self.swings[2, j]:
                self.swings[0, j], self.swings[1, j], self.swings[2, j] = 0.0, 0.0, 1.0
            if self.usual[0, j]:
                self.swings[0, j] += 1
                square = min(self.deviation(j, known[j]) ** 2, 1e4 * self.swings[1, j] or math.inf)
                self.swings[1, j] += (square - self.swings[1, j]) / min(self.swings[0, j], 20_000.0)
            self.usual[0, j] = min(self.usual[0, j] + 1, 500.0)
            self.usual[1, j] += (known[j] - self.usual[1, j]) / self.usual[0, j]
            self.usual[2, j] += (math.log(max(known[j], 1e-300)) - self.usual[2, j]) / self.usual[0, j]

    @kernel
    def learn_effects(self, known: Array, label: float, expected: float, level: float) -> None:
        """``expected`` has the effect in it, for which `effect_of` has just been called."""
        if self.lowest >= 0:
            cushion = 0.2 * level + 1e-300
            expected = max(expected, 0.0)
            residual, slope = math.log((label + cushion) / (expected + cushion)), expected / (expected + cushion)
        else:
            residual, slope = (label - expected) / (self.spread + 1e-300), 1.0
        count = self.residuals[0] = min(self.residuals[0] + 1, 100.0)
        residual = min(max(residual - self.residuals[1], -3.0), 3.0)
        self.residuals[1] += residual / (count + 20)
        self.residuals[2] += (residual * residual - self.residuals[2]) / count
        self.lessons += 1
        self.remember_effects(known)
        fields, shared, own = len(known), self.gains[0], self.gains[1]
        variance = self.residuals[2] + 0.3 / count + 1e-6
        variance += slope**2 * gain(shared, self.shared_explained, self.plan[:fields], _SHARED_PRIOR)
        variance += slope**2 * gain(own, self.own_explained, self.plan[:fields], _OWN_PRIOR)
        for j in range(fields):
            if known[j] <= _CATEGORY:
                category = self.categories[slot_of(j, known[j])]
                category[_SEEN] += 1
                if category[_SEEN] < self.lessons / 2:  # the commonest is what the others are measured from
                    category[_CERTAINTY] = 0.99 * category[_CERTAINTY] + slope**2 / variance
                    category[_EFFECT] += slope * residual / variance / (1 / _CATEGORY_PRIOR + category[_CERTAINTY])
        correct(self.shared_slopes, self.shared_explained, shared[:fields], slope, residual, variance, 1e-6)
        correct(self.own_slopes, self.own_explained, own[:fields], slope, residual, variance, 1e-4)


@kernel
def together(a: float, b: float) -> float:
    """How far a quantile of a sum lies from its median, given that of two independent terms."""
    square = a * abs(a) + b * abs(b)
    return math.copysign(math.sqrt(abs(square)), square)


@kernel
def slot_of(field: int, category: float) -> int:
    return (int(_CATEGORY - category) + 331 * field) % _SLOTS


@kernel
def gain(gains: Array, explained: Array, x: Array, prior: float) -> float:
    """Fill in the covariance times x, and return the variance of the effect."""
    variance = 0.0
    for i in range(len(x)):
        gains[i] = prior * x[i]
        for j in range(len(x)):
            gains[i] -= explained[i, j] * x[j]
        variance += gains[i] * x[i]
    return max(variance, 0.0)


@kernel
def correct(
    slopes: Array, explained: Array, gains: Array, slope: float, residual: float, variance: float, forgetting: float
) -> None:
    for i in range(len(gains)):
        slopes[i] += gains[i] * slope * residual / variance
        for j in range(len(gains)):
            explained[i, j] += slope**2 * gains[i] * gains[j] / variance - forgetting * explained[i, j]
