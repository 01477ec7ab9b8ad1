import math

from driftd import Change, Duration, FieldMonitor, Reading, Scalar, Scratch, State, kernel
from driftd_plugins._checks import require

# The statistics of a block of records. The last are the shares of the buckets into which categories fall.
_LEVEL, _SPREAD, _LOWEST, _HIGHEST, _RESTING_RUN, _OTHER_RUN, _MISSING, _SHARES = range(8)
_BUCKETS = 24
_STATISTICS = _SHARES + _BUCKETS

_WINDOW = 9
"""Blocks in a window. The latest window is judged, and the one before it joins what is usual."""
_PATIENCE = 3
"""For how many blocks in a row a field must be unusual."""
_SETTLED, _MATURE = 40, 80
"""The blocks before levels, spreads and mixes are judged, and before the margins have their final size."""
_ERAS, _ERA_BLOCKS, _ERAS_TO_FORGET = 8, 40, 3
_STRAYS = 10
"""How many values of a window must be far out of range."""
_SHORTEST_RUN = 4
"""In blocks."""
_FEWEST_CHANGES = 32
"""A field that has changed less often, as a flag for holidays, has not shown how long its values last."""
# The least margins: in standard deviations, in their logarithm, and in the arcsine of a share's root.
_LEAST_SHIFT, _LEAST_SPREAD, _LEAST_MISSING, _LEAST_MIX = 0.5, 0.3, 0.25, 0.12


class FeatureDrift(FieldMonitor):
    """Raises an alarm when a field leaves the range in which it has lately moved.

    Records come in blocks of ``block``. For the level, the spread, the missing share and each category's share,
    a window of nine blocks is compared with the lowest and the highest that earlier windows had. It must be
    beyond those by ``margin`` times the distance between them. Nothing is assumed to be independent, so a
    cycle or a slow wander only widens the range. Two more tests look for values far outside all earlier ones,
    and for a run of one value that is ``patience`` times as long as any before.

    The ranges cover the last eight eras, each at least 40 blocks and, with times, at least ``era`` long.
    Three eras after an alarm, what came before it is forgotten.
    """

    name = "feature-drift"
    default = True
    margin: float = 0.75
    patience: float = 2.5
    block: int = 50
    era: Duration = 86400.0

    # The block under way. Its sums are measured from its first value, which keeps large numbers exact.
    count = Scalar()
    present = Scalar()
    origin = Scalar()
    total = Scalar()
    squares = Scalar()
    current = State(_STATISTICS)
    members = State(_BUCKETS)
    votes = State(_BUCKETS)
    """Each bucket's commonest category of late, by Boyer and Moore's majority vote."""

    last = Scalar()
    run = Scalar()
    resting = Scalar()
    """The value with the longest run. It may stay put for long, as rainfall does at 0, while no other does."""
    varied = Scalar()
    """How often the value has changed."""
    second_last = Scalar()
    has_third = Scalar()
    """1 once it has had three values, and so is no flag."""
    stuck = Scalar()

    blocks = Scalar()
    recent = State(2 * _WINDOW, _STATISTICS)
    known = State(2 * _WINDOW, _STATISTICS)
    """The last two windows as a ring, and 1 for each statistic that a block has."""
    strays = State(_WINDOW)

    lows = State(_ERAS + 1, _STATISTICS, fill=1e300)
    highs = State(_ERAS + 1, _STATISTICS, fill=-1e300)
    """The range of each statistic in each era, the present one first; then in all of them."""
    era_blocks = Scalar()
    era_start = Scalar()
    eras_to_forget = Scalar()
    born = Scalar()
    first_day = Scalar()

    unusual = Scalar()
    streak = Scalar()
    finding = State(4)
    """The statistic behind the last alarm, its values before and after, and whether the field holds categories."""
    ordered = Scratch(_WINDOW)

    def __post_init__(self) -> None:
        require(self.margin > 0 and self.patience >= 1, "margin must be positive and patience at least 1")
        require(self.block >= 2 and self.era >= 0, "block must be at least 2 and era not negative")

    @kernel
    def see(self, reading: Reading) -> bool:
        if not math.isnan(reading.value):
            self.follow_run(reading.value)
            if reading.categorical:
                self.add_category(reading.value)
            else:
                self.add_number(reading.value)
            self.present += 1
        self.count += 1
        if self.count < self.block:
            return False
        self.end_block(reading.categorical)
        alarm = self.is_stuck(reading.categorical) or self.has_moved(reading.categorical)
        self.age(reading.time, alarm)
        return alarm

    def score(self) -> float:
        return float(self.unusual)

    def change(self) -> Change:
        statistic, (before, after, categorical) = int(self.finding[0]), self.finding[1:].tolist()
        if statistic >= _MISSING:
            shares, bucket = (math.sin(before) ** 2, math.sin(after) ** 2), statistic - _SHARES
            if statistic == _MISSING:
                return Change("missing", *shares)
            return Change("mix", *shares, self.members[bucket] if self.votes[bucket] >= _STRAYS else math.nan)
        if statistic == _OTHER_RUN:
            return Change("stuck", math.nan, math.nan, after) if categorical else Change("stuck", before, after)
        if statistic == _SPREAD:
            return Change("spread", math.exp(before), math.exp(after))
        return Change("shift" if statistic == _LEVEL else "range", before, after)

    @kernel
    def follow_run(self, value: float) -> None:
        if value == self.last:
            self.run += 1
            return
        if self.run:
            # A run that was reported teaches only a little patience, so that the next fault is seen too.
            length = min(self.run, self.longest_run()) if self.varied else self.run
            if not self.stuck and self.last != self.resting and length > self.highs[_ERAS, _RESTING_RUN]:
                self.resting = self.last
            self.widen(_RESTING_RUN if self.last == self.resting else _OTHER_RUN, length)
            self.has_third = 1.0 if self.varied and value != self.second_last else self.has_third
            self.varied, self.second_last = self.varied + 1, self.last
        self.last, self.run, self.stuck = value, 1.0, 0.0

    @kernel
    def add_number(self, value: float) -> None:
        if not self.present:
            self.origin = self.current[_LOWEST] = self.current[_HIGHEST] = value
        deviation = value - self.origin
        self.total += deviation
        self.squares += deviation * deviation
        self.current[_LOWEST] = min(self.current[_LOWEST], value)
        self.current[_HIGHEST] = max(self.current[_HIGHEST], value)
        low, high = self.lows[_ERAS, _LOWEST], self.highs[_ERAS, _HIGHEST]
        if not low <= value <= high and low <= high:
            reach = (high - low) * 2 * self.caution() * self.youth()
            self.strays[int(self.blocks) % _WINDOW] += 0.0 if low - reach <= value <= high + reach else 1.0

    @kernel
    def add_category(self, value: float) -> None:
        bucket = int(value) % _BUCKETS
        self.current[_SHARES + bucket] += 1
        if self.members[bucket] == value or not self.votes[bucket]:
            self.members[bucket], self.votes[bucket] = value, min(self.votes[bucket] + 1, 2.0 * _STRAYS)
        else:
            self.votes[bucket] -= 1

    @kernel
    def end_block(self, categorical: bool) -> None:
        """Put the block in the ring, and let the window before the latest join what is usual."""
        slot, present = int(self.blocks) % (2 * _WINDOW), self.present
        for statistic in range(_STATISTICS if categorical else _SHARES):
            self.known[slot, statistic] = 0.0
        self.note(slot, _MISSING, 1 - present / self.count)
        if present and not self.stuck and categorical:
            for statistic in range(_SHARES, _STATISTICS):
                self.note(slot, statistic, self.current[statistic] / present)
        elif present and not self.stuck:
            mean = self.total / present
            variance = self.squares / present - mean * mean
            self.note(slot, _LOWEST, self.current[_LOWEST])
            self.note(slot, _HIGHEST, self.current[_HIGHEST])
            if 5 * present >= self.count:
                self.note(slot, _LEVEL, self.origin + mean)
                if variance > 0:
                    self.note(slot, _SPREAD, 0.5 * math.log(variance))
        for statistic in range(_SHARES, _STATISTICS if categorical else _SHARES):
            self.current[statistic] = 0.0
        self.count = self.present = self.total = self.squares = 0.0
        self.blocks += 1
        for statistic in range(_STATISTICS if categorical else _SHARES):
            extreme = _LOWEST <= statistic <= _HIGHEST
            self.widen(statistic, self.over(statistic, _WINDOW, 1 if extreme else _WINDOW))

    @kernel
    def note(self, slot: int, statistic: int, value: float) -> None:
        self.recent[slot, statistic], self.known[slot, statistic] = value, 1.0

    @kernel
    def over(self, statistic: int, back: int, length: int) -> float:
        """A statistic over ``length`` blocks that end ``back`` blocks ago; NaN unless most of them have it.

        Shares are averaged, and put on the scale where their noise is constant. The others take the median.
        """
        count, total = 0, 0.0
        for age in range(back, back + length):
            slot = (int(self.blocks) - 1 - age) % (2 * _WINDOW)
            if self.known[slot, statistic]:
                value, place = self.recent[slot, statistic], count
                while statistic < _MISSING and place and self.ordered[place - 1] > value:
                    self.ordered[place] = self.ordered[place - 1]
                    place -= 1
                self.ordered[place] = value
                count, total = count + 1, total + value
        if 2 * count <= length:
            return math.nan
        return float(self.ordered[count // 2]) if statistic < _MISSING else math.asin(math.sqrt(total / count))

    @kernel
    def widen(self, statistic: int, value: float) -> None:
        if not math.isnan(value):
            for era in (0, _ERAS):
                self.lows[era, statistic] = min(self.lows[era, statistic], value)
                self.highs[era, statistic] = max(self.highs[era, statistic], value)

    @kernel
    def youth(self) -> float:
        """The factor on the margins of a field that has not yet shown all that it does."""
        return max(_MATURE / max(self.blocks, 1.0), 1.0)

    @kernel
    def caution(self) -> float:
        """``margin``, doubled until a field with times has been seen for a whole ``era``, and so a whole cycle."""
        return float(self.margin * (1 + self.first_day))

    @kernel
    def longest_run(self) -> float:
        """How long the present value may last."""
        longest = self.highs[_ERAS, _OTHER_RUN]
        if self.last == self.resting:
            longest = max(longest, self.highs[_ERAS, _RESTING_RUN])
        return float(max(self.patience * longest, _SHORTEST_RUN * self.block) * self.youth())

    @kernel
    def is_stuck(self, categorical: bool) -> bool:
        """Whether the field has just become stuck. It starts the score of the block.

        A flag or a category that has rested at a value for whole blocks before is never stuck at that value.
        """
        is_at_rest = self.last == self.resting and self.highs[_ERAS, _RESTING_RUN] >= self.block
        is_at_rest &= categorical or not self.has_third
        self.unusual = self.run / self.longest_run() if self.varied >= _FEWEST_CHANGES and not is_at_rest else 0.0
        if self.stuck or self.unusual <= 1:
            return False
        self.stuck = 1.0
        self.report(_OTHER_RUN, self.over(_LEVEL, _WINDOW, _WINDOW), self.last, categorical)
        self.restart_windows(0)
        return True

    @kernel
    def has_moved(self, categorical: bool) -> bool:
        worst, most = _LOWEST, 0.0
        if self.blocks >= 2 * _WINDOW:
            for block in range(_WINDOW):
                most += self.strays[block] / _STRAYS
            for statistic in range(_STATISTICS if categorical else _SHARES):
                excess = self.excess(statistic)
                if excess > most or (excess > 1 and worst == _LOWEST):
                    worst, most = statistic, excess
        self.strays[int(self.blocks) % _WINDOW] = 0.0
        self.unusual = max(self.unusual, most)
        self.streak = self.streak + 1 if most > 1 else 0.0
        if self.streak < _PATIENCE:
            return False
        if worst == _LOWEST:
            self.report_range()
        else:
            before = self.over(worst, _WINDOW, _WINDOW)
            before = (self.lows[_ERAS, worst] + self.highs[_ERAS, worst]) / 2 if math.isnan(before) else before
            latest, window = self.over(worst, 0, _PATIENCE), self.over(worst, 0, _WINDOW)
            has_passed = math.isnan(latest) or abs(latest - before) < abs(window - before)
            self.report(worst, before, window if has_passed else latest, categorical)
        self.restart_windows(_PATIENCE)
        return True

    @kernel
    def excess(self, statistic: int) -> float:
        """How far the latest window is outside the usual range, in margins."""
        low, high = self.lows[_ERAS, statistic], self.highs[_ERAS, statistic]
        if _LOWEST <= statistic <= _OTHER_RUN or low > high or (self.blocks < _SETTLED and statistic != _MISSING):
            return 0.0
        if statistic == _LEVEL:
            least = _LEAST_SHIFT * math.exp(self.highs[_ERAS, _SPREAD])
        elif statistic == _SPREAD:
            # The spread of a field that mostly rests hangs on a handful of values.
            least = _LEAST_SPREAD * (4 if self.highs[_ERAS, _RESTING_RUN] >= self.block else 1)
        else:
            least = _LEAST_MISSING if statistic == _MISSING else _LEAST_MIX
        value, margin = self.over(statistic, 0, _WINDOW), max(self.caution() * (high - low), least) * self.youth()
        return float(max(low - value, value - high, 0.0) / margin) if margin and not math.isnan(value) else 0.0

    @kernel
    def report(self, statistic: int, before: float, after: float, categorical: bool) -> None:
        self.finding[0], self.finding[1] = statistic, after if math.isnan(before) else before
        self.finding[2], self.finding[3] = after, 1.0 if categorical else 0.0

    @kernel
    def report_range(self) -> None:
        """Report the end of the range that was passed further, which then belongs to the range."""
        low, high = self.lows[_ERAS, _LOWEST], self.highs[_ERAS, _HIGHEST]
        for age in range(_WINDOW):
            self.widen(_LOWEST, self.over(_LOWEST, age, 1))
            self.widen(_HIGHEST, self.over(_HIGHEST, age, 1))
        if low - self.lows[_ERAS, _LOWEST] > self.highs[_ERAS, _HIGHEST] - high:
            self.report(_LOWEST, low, self.lows[_ERAS, _LOWEST], False)
        else:
            self.report(_HIGHEST, high, self.highs[_ERAS, _HIGHEST], False)

    @kernel
    def restart_windows(self, kept: int) -> None:
        """Take the last blocks as usual and drop the windows, so that one change raises one alarm."""
        for statistic in range(_STATISTICS):
            for age in range(kept):
                self.widen(statistic, self.over(statistic, age, 1))
            for slot in range(2 * _WINDOW):
                self.known[slot, statistic] = 0.0
        for block in range(_WINDOW):
            self.strays[block] = 0.0
        self.streak = 0.0

    @kernel
    def age(self, time: float, alarm: bool) -> None:
        """Begin an era when it is due, and at an alarm. The eras stand still while a field is stuck."""
        if not self.era_blocks and not math.isnan(time):
            self.era_start, self.born = time, self.born if self.blocks > 1 else time
        self.first_day = 1.0 if abs(time - self.born) < self.era else 0.0
        self.era_blocks += 1
        if not alarm and (self.stuck or self.era_blocks < _ERA_BLOCKS or abs(time - self.era_start) < self.era):
            return
        kept = _ERAS_TO_FORGET if self.eras_to_forget == 1 and not alarm else _ERAS - 1
        self.eras_to_forget = _ERAS_TO_FORGET if alarm and not self.stuck else max(self.eras_to_forget - 1, 0.0)
        self.era_blocks = 0.0
        for statistic in range(_STATISTICS):
            low, high = 1e300, -1e300
            for era in range(_ERAS - 1, -1, -1):
                self.lows[era, statistic] = self.lows[era - 1, statistic] if 0 < era <= kept else 1e300
                self.highs[era, statistic] = self.highs[era - 1, statistic] if 0 < era <= kept else -1e300
                low, high = min(low, self.lows[era, statistic]), max(high, self.highs[era, statistic])
            self.lows[_ERAS, statistic], self.highs[_ERAS, statistic] = low, high
