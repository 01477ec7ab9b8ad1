"""The recent labels of one series: how far apart they come, and in which cycles."""

import math

from driftd import Array, Frame, Given, Scalar, Scratch, Series, State, kernel
from driftd_plugins.stages._levels import sort

DAY, WEEK, YEAR = 86400.0, 7 * 86400.0, 365.2425 * 86400.0
OUT_OF_ORDER = 64.0
"""A label may come so many steps out of order. Further than that, it is time itself that has gone back."""
FEWEST_PAST, _MOST_PAST = 32, 2048
_GAPS, _SETTLED = 9, 32
_FIRST_LABELS, _WILD = 18, 10.0
"""Among so many first labels, one that lies beyond the others by so many times their size is no peak, but a slip."""
_LONGEST = 200
"""Without times, cycles of up to so many records are found by their autocorrelation."""


class Rhythm(Frame):
    times = State("past")
    labels = State("past")
    count = Scalar()
    """How many of those there are, oldest first. When they are full, the older half goes."""
    seen = Scalar()
    step = Scalar()
    misfits = Scalar()
    """How many labels in a row have come at quite another step."""
    covariances = State("lags")
    """Those of the changes between labels."""
    found = Scalar()
    cycles = State(2, 2)
    """The periods, and the bins, under which the forecaster has learned."""
    chosen = State(2, 2)
    changed = Scalar()
    """Those that it is to have once there is room, and whether it has yet to get them."""

    gaps = Scratch(_GAPS)
    periods = Given.floats("periods")
    most_bins = Given.floats("two")
    timed = Given.number(bool)

    @staticmethod
    def lags_for(timed: bool, periods: object) -> int:
        return 0 if timed or periods else _LONGEST + 2

    @kernel
    def series(self) -> Series:
        return Series(self.step, self.cycles[0], self.cycles[1], self.timed)

    @kernel
    def season(self) -> float:
        """That of the seasonal naive rule: the longest period given, or the shortest that has several labels."""
        if len(self.periods) or not self.timed:
            return self.periods[-1] if len(self.periods) else 0.0
        return DAY if self.step < DAY / 2 else WEEK if self.step < WEEK / 2 else YEAR

    @kernel
    def wanted_past(self) -> int:
        steps = self.season() / self.step + 2 if self.step else 0.0
        return int(2 * max(steps if steps <= _MOST_PAST else 0.0, FEWEST_PAST / 2, len(self.covariances) * 1.0))

    @kernel
    def add(self, time: float, label: float) -> bool:
        """False for a label that comes a little late, and is left out."""
        count = int(self.count)
        while count and self.step and self.times[count - 1] - time > OUT_OF_ORDER * self.step:
            count -= 1
        if count and time < self.times[count - 1] and self.step:
            self.count = count
            return False
        if count == len(self.times):
            for i in range(count // 2):
                self.times[i], self.labels[i] = self.times[count - count // 2 + i], self.labels[count - count // 2 + i]
            count //= 2
        self.times[count], self.labels[count], self.count = time, label, count + 1
        self.seen += 1
        if _FIRST_LABELS / 2 <= self.seen <= _FIRST_LABELS:
            self.drop_slip()
        if len(self.covariances):
            self.search()
        if count and time > self.times[count - 1]:
            self.follow_step()
        return True

    @kernel
    def drop_slip(self) -> None:
        """A forecaster cannot tell a wild label before it has seen some, so it must learn again without it."""
        labels = self.labels[: int(self.count)]
        for suspect in range(len(labels) - 1):
            low, high = math.inf, -math.inf
            for other in range(len(labels)):
                low, high = (low, high) if other == suspect else (min(low, labels[other]), max(high, labels[other]))
            size = max(high, -low, high - low)
            if high > low and max(labels[suspect] - high, low - labels[suspect]) > _WILD * size:
                labels[suspect], self.changed = (low + high) / 2, 1.0

    @kernel
    def follow_step(self) -> None:
        """The step is the median of the latest gaps. Once it is settled, it changes only for good reason."""
        count, gaps = int(self.count), 0
        gap = self.times[count - 1] - self.times[count - 2]
        is_usual = self.step / 2 < gap < 2 * self.step
        self.misfits = max(self.misfits - 3, 0.0) if is_usual else self.misfits + 1
        if self.seen > _SETTLED and self.step and self.misfits < _SETTLED:
            return
        for i in range(count - 1, 0, -1):
            if gaps < _GAPS and self.times[i] > self.times[i - 1]:
                self.gaps[gaps] = self.times[i] - self.times[i - 1]
                gaps += 1
        sort(self.gaps[:gaps])
        step, self.misfits = self.gaps[(gaps - 1) // 2], 0.0
        if not 0.8 * self.step < step < 1.25 * self.step:
            self.step = step
            self.choose_cycles()

    @kernel
    def search(self) -> None:
        """Find the lag whose multiples have the surest autocorrelation."""
        last, covariances = int(self.count) - 1, self.covariances
        reach = 4 * math.sqrt(covariances[0]) or math.inf
        change = self.change_at(last, reach) if last >= 3 else 0.0
        for lag in range(min(len(covariances), last - 2)):
            covariances[lag] += (change * self.change_at(last - lag, reach) - covariances[lag]) / min(self.seen, 1000.0)
        if self.seen % (4 if self.seen < 128 else 32) or not covariances[0]:
            return
        best, found = 3 * covariances[0] / math.sqrt(min(self.seen, 1000.0)), 0
        for lag in range(2, min(len(covariances) - 1, int(self.seen / 2) + 1)):
            if covariances[lag] >= max(covariances[lag - 1], covariances[lag + 1]) or lag > 8:
                best, found = (self.comb(lag), lag) if self.comb(lag) > best else (best, found)
        if found and found != self.found and (not self.found or best > 1.05 * self.comb(int(self.found))):
            self.found = found
            self.choose_cycles()

    @kernel
    def change_at(self, place: int, reach: float) -> float:
        """From the mean of the three labels before, which leaves less noise than from the last alone."""
        labels = self.labels
        return float(
            min(max(labels[place] - (labels[place - 1] + labels[place - 2] + labels[place - 3]) / 3, -reach), reach)
        )

    @kernel
    def comb(self, lag: int) -> float:
        total, count = 0.0, 0
        for multiple in range(lag, min(len(self.covariances), int(0.75 * self.seen) + 1), lag):
            total, count = total + self.covariances[multiple], count + 1
        return total / math.sqrt(max(count, 1))

    @kernel
    def choose_cycles(self) -> None:
        """The periods that were given come first. Any room that is left goes to the calendar's, or to one found."""
        short, long = 0.0, 0.0
        natural = (DAY, WEEK, YEAR) if self.timed else (self.found, 7 * self.found, 0.0)
        for n in range(len(self.periods) + 3):
            period = self.periods[n] if n < len(self.periods) else natural[n - len(self.periods)]
            if period >= 1.9 * self.step > 0 and not long and abs(period - short) > 0.01 * period:
                short, long = (min(short, period), max(short, period)) if short else (period, 0.0)
        for c in range(2):
            period = long if c else short
            steps = period / self.step if period else 0.0
            bins = 52 if period == YEAR and steps > 60 else min(math.floor(steps + 0.5), self.most_bins[c])
            is_month = abs(period * 12 - YEAR) < 1 and 25 < steps < 35
            self.chosen[0, c], self.chosen[1, c] = period, 31 if is_month else bins
        self.changed = 1.0

    @kernel
    def is_idle(self, due: float) -> bool:
        """Whether no label has come at this time of the season, as on a weekend, over several seasons."""
        times, season = self.times[: int(self.count)], self.season()
        if not season or len(times) < FEWEST_PAST / 2 or times[-1] - times[0] < 2.5 * season:
            return False
        nearest = math.inf
        for time in times:
            nearest = min(nearest, abs((due - time + season / 2) % season - season / 2))
        return bool(nearest > self.step / 2)

    @kernel
    def seasonal_naive(self, due: float) -> float:
        """The latest label that is a whole number of seasons before a time; failing that, the last label."""
        last, season, tolerance = int(self.count) - 1, self.season(), self.step / 2
        if season:
            wanted = due - season * max(math.ceil((due - self.times[last] - tolerance) / season), 1)
            place = first_from(self.times[: last + 1], wanted - tolerance)
            if place <= last and self.times[place] <= wanted + tolerance:
                return float(self.labels[place])
        return float(self.labels[last])


@kernel
def first_from(times: Array, time: float) -> int:
    """The first place in a sorted array that is not before a time."""
    low, high = 0, len(times)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if times[middle] < time else (low, middle)
    return low
