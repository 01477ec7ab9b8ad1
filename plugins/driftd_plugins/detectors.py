"""The built-in detectors. Most look for novelty rather than size, since spikes that recur are no news."""

import math

from driftd import Array, Detector, Sample, Scalar, State, kernel
from driftd_plugins._checks import require

_LOW, _HIGH, _SEEN = range(3)
_QUIETEST, _UNFORESEEN = 2.5, 1.5
_NOISE_MARGIN = 6.0
"""So many usual errors are added to a range, since noise alone sets a new record now and then."""
_STEPS, _STEP = 32, 0.25
_GROSS, _SOON = 14, 400.0
"""An error of so many steps, which is some 16 times the usual, is at first remembered for only so many labels."""
_RECURRING, _APART = 3.0, 30.0


class _Novelty(Detector):
    """Remembers where some statistic has been over the last ``memory`` labels, as at most ``size`` stretches.

    A score of 1 is a distance of ``gap`` from all of them.
    """

    default = True
    gap: float = 0.11
    size: int = 24
    memory: float = 8192.0

    stretches = State(lambda plugin, _: plugin.size + 1, 3)
    """In order. Each has its two ends, and when it was last met."""
    used = Scalar()

    def __post_init__(self) -> None:
        require(self.gap > 0 and self.size >= 2 and self.memory >= 1, "gap must be positive, and size at least 2")

    @kernel
    def place_of(self, value: float) -> int:
        place = 0
        while place < self.used and self.stretches[place, _HIGH] < value:
            place += 1
        return place

    @kernel
    def distance(self, value: float) -> float:
        place = self.place_of(value)
        above = self.stretches[place, _LOW] - value if place < self.used else math.inf
        below = value - self.stretches[place - 1, _HIGH] if place else math.inf
        return max(min(above, below), 0.0) / self.gap if self.used else 0.0

    @kernel
    def share_of_range(self, value: float, noise: float) -> float:
        """The distance in units of the whole range, the value included. A range of mere noise counts as wider."""
        distance = self.distance(value)
        if not distance:
            return 0.0
        extent = max(self.stretches[int(self.used) - 1, _HIGH], value) - min(self.stretches[0, _LOW], value)
        return float(distance / (extent + _NOISE_MARGIN * noise))

    @kernel
    def remember(self, value: float, now: float) -> None:
        """Past the limit, the two stretches that are nearest become one."""
        stretches, used = self.stretches, 0
        for i in range(int(self.used) if now % 32 == 31 else 0):
            if now - stretches[i, _SEEN] < self.memory:
                move(stretches, used, i)
                used += 1
        self.used = used if now % 32 == 31 else self.used
        place, used = self.place_of(value), int(self.used)
        if place == used or stretches[place, _LOW] > value:
            for i in range(used, place, -1):
                move(stretches, i, i - 1)
            stretches[place, _LOW], stretches[place, _HIGH], used = value, value, used + 1
        stretches[place, _SEEN], self.used = now, min(used, self.size)
        if used > self.size:
            first = 0
            for i in range(1, used - 1):
                if stretches[i + 1, _LOW] - stretches[i, _HIGH] < stretches[first + 1, _LOW] - stretches[first, _HIGH]:
                    first = i
            stretches[first, _HIGH] = stretches[first + 1, _HIGH]
            stretches[first, _SEEN] = max(stretches[first, _SEEN], stretches[first + 1, _SEEN])
            for i in range(first + 1, used - 1):
                move(stretches, i, i + 1)


@kernel
def move(stretches: Array, target: int, source: int) -> None:
    for cell in range(3):
        stretches[target, cell] = stretches[source, cell]


class NewValue(_Novelty):
    """A label that is far from every earlier one, by the share of their range."""

    name = "new-value"
    reason = "no value like it has been seen"
    gap: float = 0.055
    size: int = 54

    @kernel
    def score(self, sample: Sample) -> float:
        return self.share_of_range(sample.label, sample.scale)

    @kernel
    def learn(self, sample: Sample) -> None:
        self.remember(sample.label, sample.labels)


class NewError(_Novelty):
    """An error that is far from every earlier one, by the share of their range."""

    name = "new-error"
    reason = "that is unlike any value for this time and these fields"

    @kernel
    def score(self, sample: Sample) -> float:
        return self.share_of_range(sample.label - sample.expected, sample.scale)

    @kernel
    def learn(self, sample: Sample) -> None:
        if sample.labels >= 32:
            self.remember(sample.label - sample.expected, sample.labels)


class OddError(Detector):
    """The same on a logarithmic scale, where one huge error in the past does not hide those of middling size.

    It forgets the first half of a key's life, in which the model has erred for lack of labels. A gross error is soon
    forgotten too, until it has come several times, so that one outage does not hide the next.
    """

    name = "odd-error"
    reason = NewError.reason
    default = True
    gap: float = 1.2
    memory: float = 8192.0

    met = State(2 * _STEPS + 1)
    """When an error of each size last came."""
    outbreaks = State(2, 2)
    """Of gross errors below and above: a fading count of the times that they have broken out, and the last of them."""

    @kernel
    def cell_of(self, sample: Sample) -> int:
        steps = math.asinh((sample.label - sample.expected) / sample.scale) / _STEP
        return int(min(max(steps, -_STEPS), _STEPS) + _STEPS + 0.5)

    @kernel
    def score(self, sample: Sample) -> float:
        if not sample.scale:
            return 0.0
        cell, since, distance = self.cell_of(sample), max(sample.labels - self.memory, sample.labels / 2), 2 * _STEPS
        for other in range(len(self.met)):
            is_rare = abs(other - _STEPS) >= _GROSS and self.outbreaks[int(other > _STEPS), 0] < _RECURRING
            if self.met[other] > (max(since, sample.labels - _SOON) if is_rare else since):
                distance = min(distance, abs(other - cell))
        return max(distance - 1, 0) * _STEP / self.gap if distance < 2 * _STEPS else 0.0

    @kernel
    def learn(self, sample: Sample) -> None:
        if sample.scale:
            cell = self.cell_of(sample)
            self.met[cell], side = sample.labels, self.outbreaks[int(cell > _STEPS)]
            if abs(cell - _STEPS) >= _GROSS:
                quiet = sample.labels - side[1]
                side[0], side[1] = side[0] * math.exp(-quiet / self.memory) + (quiet > _APART), sample.labels


class _Blocks(_Novelty):
    """Its statistic is the mean over each ``block`` labels."""

    block: int = 32
    total = Scalar()

    @kernel
    def ends_block(self, sample: Sample) -> bool:
        return bool(sample.labels % self.block == self.block - 1)


class NewLevel(_Blocks):
    """A mean of the latest labels that is far from every earlier one.

    A cycle passes through the means between those, so there it counts only if the model has erred more than usual.
    """

    name = "new-level"
    reason = "its level has shifted"

    errors = Scalar()

    @kernel
    def score(self, sample: Sample) -> float:
        if not self.ends_block(sample) or self.used < 10:
            return 0.0
        mean, noise = (self.total + sample.label) / self.block, sample.scale / math.sqrt(self.block)
        is_foreseen = self.errors < _UNFORESEEN * self.block * sample.scale and 0 < self.place_of(mean) < self.used
        return 0.0 if is_foreseen else self.share_of_range(mean, noise)

    @kernel
    def learn(self, sample: Sample) -> None:
        self.total, self.errors = self.total + sample.label, self.errors + abs(sample.label - sample.expected)
        if self.ends_block(sample):
            self.remember(self.total / self.block, sample.labels)
            self.total = self.errors = 0.0


class NewNoise(_Blocks):
    """Errors that have lately been far larger or smaller than ever, by the logarithm of their mean."""

    name = "new-noise"
    reason = "its noise has changed"
    gap: float = 0.9
    size: int = 8

    @kernel
    def level(self, total: float) -> float:
        """All that is far below the usual is alike, or errors that die away would be news again and again."""
        floor = self.stretches[int(self.used) - 1, _HIGH] - _QUIETEST if self.used else -700.0
        return float(max(math.log(total + 1e-300), floor))

    @kernel
    def score(self, sample: Sample) -> float:
        is_due = self.ends_block(sample) and self.used >= 6
        return self.distance(self.level(self.total + abs(sample.label - sample.expected))) if is_due else 0.0

    @kernel
    def learn(self, sample: Sample) -> None:
        self.total += abs(sample.label - sample.expected)
        if self.ends_block(sample):
            self.remember(self.level(self.total), sample.labels)
            self.total = 0.0


class Frozen(Detector):
    """A label that has stayed the same for far longer than it ever did, as that of a stuck sensor or a silent key."""

    name = "frozen"
    reason = "it has not changed for far longer than ever before"
    default = True
    patience: float = 10.0

    last = Scalar()
    run = Scalar()
    longest = Scalar()

    @kernel
    def score(self, sample: Sample) -> float:
        limit = math.ceil(2 * self.longest + self.patience)
        return 2.0 if sample.label == self.last and self.run + 1 == limit and sample.labels > 2 * limit else 0.0

    @kernel
    def learn(self, sample: Sample) -> None:
        if sample.label != self.last:
            self.longest, self.run = max(self.longest * (1 - 1 / 8192), self.run), 0.0
        self.last, self.run = sample.label, self.run + 1
