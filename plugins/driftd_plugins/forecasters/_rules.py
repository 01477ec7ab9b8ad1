"""Simple rules that forecast one series, and their errors at several leads.

A rule needs only the profiles of the cycles and a summary of the recent past. So old summaries show, at every label,
how well each rule does so far ahead, whichever horizons are asked for.
"""

import math

from driftd import Array, Scalar, Scratch, Series, State, copy_cells, kernel
from driftd_plugins.feature_maps.calendar import day_of_month
from driftd_plugins.forecasters._effects import Effects

# The cells of a summary. Each cycle adds its own after these.
TIME, LAST, FAST, MIDDLE, SLOW, SLOWEST, MEDIAN, SLOPE, SLOW_SLOPE, GROWTH, _LAST_STEP, _PLAIN_CELLS = range(12)
_OFF, _FADING_OFF, _OFF_STEP, _CHANGE, _LAST_CHANGE, _MEDIAN_OFF, _FAST_OFF, _LAST_FAST_OFF = range(8)
_LABELS, _USUAL, _MEAN, _SLOW_OFF, _SLOW_LABELS, _SLOW_USUAL, _SLOW_TYPICAL, _CYCLE_CELLS = range(8, 16)
_CELLS = _PLAIN_CELLS + 2 * _CYCLE_CELLS
_SPANS = (1.0, 3.0, 10.0, 40.0, 256.0)
"""Those of the fading means, from `LAST` to `SLOWEST`."""

# The cells of a phase: its last three values, a slow and a fast mean, the last value without any shock, and its error.
LATEST, SECOND, THIRD, TYPICAL, _LATELY, _TAME, SPREAD, VISITS = range(8)

GROUP = 14
RULES = 3 * GROUP
"""A group of plain rules, and one for each cycle."""
BASE, BIAS, SQUARE = RULES, RULES + 1, RULES + 2
"""After the rules' errors come that of their mix, which is the base, its mean and its root mean square."""
BANDS = 5
LEADS = (1.0, 3.0, 12.0, 48.0, 192.0)
"""The mean lead, in labels, at which each band's errors are measured."""
RECENT = 6
_SLOW_SPAN = 20.0
_SHOCK = 5.0
"""A value so many spreads from its phase's median is not repeated a cycle later, unless it has come twice."""
CLIMATE = (0.05, 0.25, 0.5, 0.75, 0.95)


class Rules(Effects):
    """Its labels are without the known fields' effects."""

    labels = Scalar()
    first_time = Scalar()
    summary = State(_CELLS)
    summaries = State(BANDS, 2, _CELLS)
    """For each band: a newer summary, and the older one that is being judged."""
    profiles = State("phases", 8)
    visit = State(2, 3)
    """For each cycle: the phase that is under way, and the sum and number of its labels."""
    cycle_spreads = State(2)
    cycle_drifts = State(2)
    """How far a label usually lies from what its phase has said, and above that phase's median."""
    errors = State(BANDS, 2, RULES + 3)
    """A fast and a slow mean of each."""
    judged = State(BANDS, 3)
    """How often the plain rules, and those of each cycle, have been."""
    shares = State(BANDS, RULES)
    recent = State(RECENT)
    climate = State(len(CLIMATE))
    """Quantiles of the labels over a long time, which are all that is known of the far future."""
    long_errors = State(BANDS)

    said = Scratch(RULES)
    """NaN for a rule that has nothing to go by."""

    @kernel
    def phase_of(self, series: Series, cycle: int, time: float) -> int:
        """A row of the profiles, or -1 if there is no such cycle."""
        bins, period = int(series.bins[cycle]), series.cycles[cycle]
        if not bins:
            return -1
        turns = (time - self.first_time) / period
        phase = int((turns - math.floor(turns)) * bins + 0.5) % bins
        if bins == 31 and series.timed and 30 < period / 86400 < 31 and abs(time) < 1e13:
            day = math.floor(time / 86400)
            phase = day_of_month(day) if day_of_month(day + 1) else 30
        return phase + cycle * int(series.bins[0])

    @kernel
    def consult(self, series: Series, summary: Array, time: float, phases: tuple[int, int]) -> None:
        """Fill in what each rule says of a time."""
        said, elapsed = self.said, max(time - summary[TIME], 0.0)
        lead = min(elapsed / series.step, 1e4) if series.step else 0.0
        for rule in range(MEDIAN):
            said[rule] = summary[LAST + rule]
        said[6] = summary[FAST] + summary[SLOPE] * (2 + lead / (1 + lead / 12))
        said[7] = summary[MIDDLE] + summary[SLOW_SLOPE] * (9 + lead / (1 + lead / 1000))
        said[8] = summary[LAST] * math.exp(min(max(summary[GROWTH] * lead / (1 + lead / 12), -2.0), 2.0))
        said[9], momentum = (
            summary[SLOWEST] + (summary[FAST] - summary[SLOWEST]) / (1 + lead / 48),
            lead / (1 + lead / 3),
        )
        said[10] = summary[SLOW] + (summary[LAST] - summary[SLOW]) / (1 + lead / 4)
        said[11] = summary[LAST] + summary[_LAST_STEP] * momentum
        for cycle in range(2):
            own, cells = said[(1 + cycle) * GROUP :], _PLAIN_CELLS + cycle * _CYCLE_CELLS
            if phases[cycle] < 0 or not self.profiles[phases[cycle], VISITS]:
                own[:GROUP] = math.nan
                continue
            phase, then, turns = self.profiles[phases[cycle]], summary[cells:], elapsed / series.cycles[cycle]
            # More than a cycle on, the profile has seen what the summary had not. Its level is taken back.
            since = then[_MEAN] - self.summary[cells + _MEAN] if turns > 1.001 else 0.0
            latest, typical, middle = phase[_TAME] + since, phase[TYPICAL], median_of(phase) + since
            own[0], own[1], own[2] = latest, typical, middle
            own[3], own[4] = typical + then[_OFF], typical + then[_FADING_OFF]
            own[5] = typical * min(then[_LABELS] / then[_USUAL], 10.0) if then[_USUAL] > 0 else typical
            own[6], own[7] = latest + then[_CHANGE], middle + then[_MEDIAN_OFF]
            own[8], own[9] = phase[_LATELY] + since + then[_FAST_OFF], phase[_LATELY] + since + then[_LAST_FAST_OFF]
            own[10], own[11] = latest + then[_LAST_CHANGE], own[3] + then[_OFF_STEP] * momentum
            own[12] = typical + then[_SLOW_OFF]
            own[13] = typical * min(then[_SLOW_LABELS] / then[_SLOW_USUAL], 10.0) if then[_SLOW_USUAL] > 0 else typical
        self.consult_both_cycles(series, summary, time, phases)

    @kernel
    def consult_both_cycles(self, series: Series, summary: Array, time: float, phases: tuple[int, int]) -> None:
        """The short cycle's rules, plus the change in the long cycle since the labels that they go by."""
        said, short, long = self.said, self.said[GROUP:], self.said[2 * GROUP :]
        said[12] = said[13] = said[2] if math.isnan(short[0]) else short[12]
        if math.isnan(short[0]) or math.isnan(long[0]):
            return
        said[12] += long[1] - summary[_PLAIN_CELLS + _CYCLE_CELLS + _SLOW_TYPICAL]
        cycles = max(math.ceil((time - self.summary[TIME]) / series.cycles[0] - 0.001), 1)
        then = self.profiles[self.phase_of(series, 1, time - cycles * series.cycles[0])]
        if then[VISITS] and time - summary[TIME] < 1.001 * series.cycles[0]:
            said[13] = short[0] + long[1] - then[TYPICAL]

    @kernel
    def base_of(self, band: int) -> float:
        total, weight = 0.0, 0.0
        for rule in range(RULES):
            if self.shares[band, rule] and not math.isnan(self.said[rule]):
                total, weight = total + self.shares[band, rule] * self.said[rule], weight + self.shares[band, rule]
        base = total / weight if weight else self.said[1]
        return max(base, 0.0) if self.lowest >= 0 else base

    @kernel
    def judge(self, series: Series, time: float, label: float, phases: tuple[int, int]) -> None:
        for band in range(BANDS):
            every = 2 * 4 ** (band - 1) if band else 0
            if self.labels > every:
                self.consult(series, self.summaries[band, 1] if band else self.summary, time, phases)
                self.judge_band(band, label)

    @kernel
    def judge_band(self, band: int, label: float) -> None:
        """The weights go by the errors to the power -8. Early errors fade soon, since young rules are poor."""
        fast, slow, judged, miss = (
            self.errors[band, 0],
            self.errors[band, 1],
            self.judged[band],
            label - self.base_of(band),
        )
        best, fast_span = math.inf, 12 + LEADS[band] / 2
        for group in range(3):
            first = group * GROUP
            is_said = not math.isnan(self.said[first])
            judged[group] += is_said
            soon, late = 1 / min(judged[group] / 2 + 0.5, fast_span), 1 / min(judged[group] / 2 + 0.5, 400.0)
            for rule in range(first, first + GROUP if is_said else first):
                error = abs(label - self.said[rule])
                fast[rule] += soon * (error - fast[rule])
                slow[rule] += late * (error - slow[rule])
            for rule in range(first, first + GROUP if judged[group] else first):
                best = min(best, self.score_of(band, rule))
        for rule in range(RULES):
            ratio = (best + 1e-300) / (self.score_of(band, rule) + 1e-300) if judged[rule // GROUP] else 0.0
            self.shares[band, rule] = ((ratio * ratio) ** 2) ** 2
        self.long_errors[band] += (abs(miss) - self.long_errors[band]) / min(judged[0] / 2 + 0.5, 4000.0)
        for means, span in (fast, fast_span), (slow, 400.0):
            share = 1 / min(judged[0] / 2 + 0.5, span)
            means[BASE] += share * (abs(miss) - means[BASE])
            means[BIAS] += share * (miss - means[BIAS])
            means[SQUARE] = math.sqrt((1 - share) * means[SQUARE] ** 2 + share * miss**2)

    @kernel
    def score_of(self, band: int, rule: int) -> float:
        """A rule that has been judged only a few times is given the worse of the doubt."""
        doubt = 1 + 0.5 / self.judged[band, rule // GROUP]
        return float((self.errors[band, 0, rule] + 2 * self.errors[band, 1, rule]) * doubt)

    @kernel
    def take_in(self, series: Series, time: float, label: float, untamed: float, phases: tuple[int, int]) -> None:
        """The phases get the ``untamed`` label, since a shock may come again a cycle later."""
        summary, count = self.summary, self.labels + 1
        steps = min(max((time - summary[TIME]) / series.step, 1.0), 1e4) if series.step else 1.0
        fast, middle = summary[FAST], summary[MIDDLE]
        summary[_LAST_STEP] = (label - summary[LAST]) / steps if self.labels else 0.0
        for span in range(len(_SPANS)):
            summary[LAST + span] += (label - summary[LAST + span]) / min(count, _SPANS[span])
        if self.labels:
            summary[SLOPE] += ((summary[FAST] - fast) / steps - summary[SLOPE]) / min(count, 4.0)
            summary[SLOW_SLOPE] += ((summary[MIDDLE] - middle) / steps - summary[SLOW_SLOPE]) / min(count, 200.0)
            growth = math.log(summary[FAST] / fast) / steps if fast > 0 and summary[FAST] > 0 else 0.0
            summary[GROWTH] += (min(max(growth, -1.0), 1.0) - summary[GROWTH]) / min(count, 3.0)
        self.spread += (abs(label - summary[SLOW]) - self.spread) / min(count, 100.0)
        reach = self.spread / 2 if count > 3 else math.inf
        summary[MEDIAN] += min(max(label - summary[MEDIAN], -reach), reach) / min(count, 12.0)
        stride = 6 * self.spread / min(count / 2 + 1, 400.0)
        for q in range(len(CLIMATE)):
            self.climate[q] += stride * (CLIMATE[q] - (label <= self.climate[q])) if self.labels else label
        summary[TIME], self.labels = time, count
        for lag in range(RECENT - 1, -1, -1):
            self.recent[lag] = self.recent[lag - 1] if lag and count > 1 else label
        for cycle in range(2):
            if phases[cycle] >= 0:
                self.follow_cycle(series, cycle, phases[cycle], label, untamed)
        for band in range(1, BANDS):
            if (count - 1) % (2 * 4 ** (band - 1)) == 0:
                copy_cells(self.summaries[band, 1], self.summaries[band, 0] if count > 1 else summary)
                copy_cells(self.summaries[band, 0], summary)

    @kernel
    def follow_cycle(self, series: Series, cycle: int, row: int, label: float, untamed: float) -> None:
        """Where a phase has several labels, it takes their mean once the next phase has begun."""
        own, phase, visit = self.summary[_PLAIN_CELLS + cycle * _CYCLE_CELLS :], self.profiles[row], self.visit[cycle]
        steps = series.cycles[cycle] / series.step
        own[_MEAN] += (label - own[_MEAN]) / min(self.labels, steps)
        if phase[VISITS]:
            share, off = 1 / max(steps / 2, 4.0), label - phase[TYPICAL]
            size = abs(off - own[_FADING_OFF])
            usual = self.cycle_spreads[cycle]
            phase[SPREAD] += (size - phase[SPREAD]) / min(phase[VISITS], 12.0)
            self.cycle_spreads[cycle] += (min(size, 4 * usual or size) - usual) / min(
                max(self.labels - steps, 1.0), 4 * steps
            )
            own[_OFF], own[_OFF_STEP] = off, off - own[_OFF]
            own[_LAST_CHANGE], own[_LAST_FAST_OFF] = label - phase[_TAME], label - phase[_LATELY]
            own[_FADING_OFF] += (off - own[_FADING_OFF]) / 6
            own[_CHANGE] += (label - phase[_TAME] - own[_CHANGE]) / 4
            own[_MEDIAN_OFF] += share * (label - median_of(phase) - own[_MEDIAN_OFF])
            own[_FAST_OFF] += share * (label - phase[_LATELY] - own[_FAST_OFF])
            own[_LABELS] += (abs(label) - own[_LABELS]) / 4
            own[_USUAL] += (abs(phase[TYPICAL]) - own[_USUAL]) / 4
            slowly = 1 / min(max(self.labels - steps, 1.0), _SLOW_SPAN)
            own[_SLOW_OFF] += slowly * (off - own[_SLOW_OFF])
            own[_SLOW_LABELS] += slowly * (abs(label) - own[_SLOW_LABELS])
            own[_SLOW_USUAL] += slowly * (abs(phase[TYPICAL]) - own[_SLOW_USUAL])
            own[_SLOW_TYPICAL] += slowly * (phase[TYPICAL] - own[_SLOW_TYPICAL])
        if visit[2] and visit[0] != row:
            self.end_visit(cycle, series.bins[cycle])
        visit[0], visit[1], visit[2] = row, visit[1] + untamed, visit[2] + 1
        if steps < 1.2 * series.bins[cycle]:
            self.end_visit(cycle, series.bins[cycle])

    @kernel
    def end_visit(self, cycle: int, bins: float) -> None:
        visit = self.visit[cycle]
        phase, value = self.profiles[int(visit[0])], visit[1] / visit[2]
        visits, tame = phase[VISITS] + 1, value
        if visits > 3:
            center, reach = median_of(phase) + self.cycle_drifts[cycle], _SHOCK * self.cycle_spreads[cycle]
            tame = min(max(value, center - reach), center + reach)
            self.cycle_drifts[cycle] += (tame - center) / max(2 * bins, 12.0)
        phase[VISITS], phase[_TAME] = visits, tame
        phase[THIRD] = phase[SECOND] if visits > 2 else (value + phase[LATEST]) / 2 if visits > 1 else value
        phase[SECOND], phase[LATEST] = phase[LATEST] if visits > 1 else value, value
        phase[TYPICAL] += (tame - phase[TYPICAL]) / min(visits, 12.0)
        phase[_LATELY] += (tame - phase[_LATELY]) / min(visits, 3.5)
        visit[1], visit[2] = 0.0, 0.0

    @kernel
    def rescale(self, factor: float, level: float, calm: float) -> None:
        """Take all to have always been so many times as large, which makes ``level``.

        The errors since the jump say nothing, so only the share ``calm`` of the slow ones is kept.
        """
        summary = self.summary
        summary[LAST:] = 0.0
        summary[LAST:SLOPE] = level
        for cycle in range(2):
            own = summary[_PLAIN_CELLS + cycle * _CYCLE_CELLS :]
            own[_LABELS], own[_USUAL], own[_MEAN] = level, level, level
            own[_SLOW_LABELS], own[_SLOW_USUAL], own[_SLOW_TYPICAL] = level, level, level
            self.cycle_spreads[cycle] *= factor
            self.cycle_drifts[cycle], self.visit[cycle, 1], self.visit[cycle, 2] = 0.0, 0.0, 0.0
        for band in range(BANDS):
            copy_cells(self.summaries[band, 0], summary)
            copy_cells(self.summaries[band, 1], summary)
            for rule in range(RULES + 3):
                self.errors[band, 0, rule] = self.errors[band, 1, rule] = factor * calm * self.errors[band, 1, rule]
        for row in range(len(self.profiles)):
            self.profiles[row, :SPREAD] = factor * self.profiles[row, TYPICAL]
            self.profiles[row, SPREAD] *= factor * calm
        for scaled in self.climate, self.long_errors:
            for cell in range(len(scaled)):
                scaled[cell] *= factor
        self.spread *= factor


@kernel
def median_of(phase: Array) -> float:
    return float(max(min(phase[LATEST], phase[SECOND]), min(max(phase[LATEST], phase[SECOND]), phase[THIRD])))
