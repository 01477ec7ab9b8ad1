"""From a series to the inputs of the net. They are free of scale: each is (value − base) / unit, or a ratio."""

import math

from driftd import Array, Observation, Question, Scalar, Scratch, Series, State, kernel
from driftd_plugins.forecasters import _rules as r
from driftd_plugins.forecasters._rules import BANDS, BASE, LEADS, RULES, Rules

PRETRAINED, INPUTS = 184, 232
"""The first inputs mean the same for every stream. The weights of the others start at 0."""
_CALENDAR, _FEATURES, _PLANS = PRETRAINED, PRETRAINED + 17, PRETRAINED + 37
_DAY = 86400.0
_UNGUARDED = 16
"""So many first labels are always believed. The stage has them learned again if one was a slip."""
_WILD_RUN = 3
"""So many wild labels in a row are believed."""
_FAR, _FAR_AT_FIRST = 16.0, 0.5
"""A label is wild so many ranges beyond all earlier ones. Less will do for the first in a row, if it is a surprise."""
_SURPRISE, _TAME = 12.0, 4.0
"""In usual errors: what is a surprise, and how far from what was expected a wild label is taken to be."""
_SHAKEN = 4.0
"""For so many labels after a wild one, the tracks have no say."""
_FALL, _FACTOR, _ERRORS = 1 / 10, 1.6, 5.0
"""A run of labels that are off by this factor is a jump if it falls to that share, or lies so many errors away."""


class Inputs(Rules):
    """It also guards the rules from wild labels, and notes what kind of numbers the labels are."""

    believed = State(3)
    """The lowest and the highest label that have been believed, and how many in a row have lain far outside."""
    shaken = Scalar()
    jump = State(4)
    """Of the labels in a row that have jumped one way: their number, their sum, what was usual, and the usual error."""
    highest_ratio = Scalar()
    """Among those, of a label to what was usual."""
    zeros = State(2)
    whole = Scalar()
    """Fading shares of the labels that are 0, and of those that are whole numbers."""
    reading = Scalar()
    rises = Scalar()
    """The last label as it came, and how many in a row have not fallen."""
    surprise = Scalar()
    misses = State(3)
    """A fading mean of the size of the errors one step ahead, and the last few of them."""
    last_effect = Scalar()
    contest = State(BANDS, 3)
    """How many forecasts have been settled, and the errors in them of the rules' mix and of the tracks."""

    frame = Scratch(4)
    """Of the latest inputs: the base, the unit, and what the rules' mix and the tracks said."""

    @kernel
    def observe(self, series: Series, observation: Observation) -> None:
        time, given, known = observation.time, observation.label, observation.known
        if not self.labels:
            self.first_time = time
        phases = self.phase_of(series, 0, time), self.phase_of(series, 1, time)
        effect, expected = self.effect_of(known), given
        if self.labels:
            self.consult(series, self.summary, time, phases)
            expected = self.base_of(0)
        label, cut = self.tamed(given, expected, effect)
        self.lowest = min(self.lowest, label)
        factor, shift = self.factor(effect), self.shift(effect)
        cut = max(cut, 0.0) if self.lowest >= 0 else cut
        plain, plain_cut = (label - shift) / factor, (cut - shift) / factor
        if self.labels:
            self.surprise += (abs(plain - expected) - self.surprise) / 2
            self.misses[0], self.misses[1], self.misses[2] = plain - expected, self.misses[0], self.misses[1]
            if len(known) and self.labels > 3 and not observation.repeated:
                self.learn_effects(known, cut, expected * factor + shift, self.summary[r.SLOW])
            self.follow_jump(series, plain_cut, phases[0])
            self.judge(series, time, plain, phases)
        self.follow_known(known)
        self.take_in(series, time, plain, plain_cut, phases)
        self.zeros[0] += ((given == 0) - self.zeros[0]) / min(self.labels, 8.0)
        self.zeros[1] += ((given == 0) - self.zeros[1]) / min(self.labels, 128.0)
        self.whole += ((given % 1 == 0) - self.whole) / min(self.labels, 32.0)
        self.rises = self.rises + (given > self.reading) if given >= self.reading else 0.0
        self.reading, self.last_effect = given, effect

    @kernel
    def tamed(self, label: float, plain_expected: float, effect: float) -> tuple[float, float]:
        """The label as the levels take it, and as the cycles and known fields do, which may come to explain it."""
        believed, factor = self.believed, self.factor(effect)
        expected, error = plain_expected * factor + self.shift(effect), self.errors[0, 1, BASE] * factor
        low, high = (believed[0], believed[1]) if self.labels else (label, label)
        extent = high - low if self.labels > _UNGUARDED and believed[2] < _WILD_RUN - 1 else 0.0
        cut = min(max(label, low - _FAR * extent), high + _FAR * extent) if extent else label
        is_novel = max(label - high, low - label) > _FAR_AT_FIRST * extent > 0 and not believed[2]
        is_wild = cut != label or (is_novel and abs(label - expected) > _SURPRISE * error)
        believed[2] = believed[2] + 1 if is_wild else 0.0
        self.shaken = _SHAKEN if is_wild else max(self.shaken - 1, 0.0)
        if cut == label:
            believed[0], believed[1] = min(low, label), max(high, label)
        if not is_wild:
            return label, label
        tame = min(max(cut, expected - _TAME * error), expected + _TAME * error)
        return max(tame, 0.0) if self.lowest >= 0 else tame, cut

    @kernel
    def follow_jump(self, series: Series, label: float, row: int) -> None:
        """After a lasting jump, such as a change of unit, all that was learned is converted. Zeros are no jump."""
        far_error = self.errors[self.band_for(LEADS[-1]), 1, BASE]  # a series that wanders has large ones
        jump, error = self.jump, self.jump[3] if self.jump[0] else far_error
        usual = self.profiles[row, r.TYPICAL] if row >= 0 and self.profiles[row, r.VISITS] else self.summary[r.SLOW]
        has_jumped = label <= usual / _FACTOR or label > usual * _FACTOR > 0
        if not has_jumped or self.lowest < 0 or (jump[0] and (label > usual) != (jump[1] > jump[2])):
            jump[:] = 0.0
        elif label > 0:
            self.highest_ratio = max(label / usual, self.highest_ratio if jump[0] else 0.0)
            jump[0], jump[1], jump[2], jump[3] = jump[0] + 1, jump[1] + label, jump[2] + usual, error
        if jump[0] < min(max(series.bins[0], 7.0), 24.0):
            return
        factor, is_sure = jump[1] / jump[2], abs(jump[1] - jump[2]) > _ERRORS * error * jump[0] and self.labels > 32
        is_sure = is_sure and _ERRORS * error * jump[0] < jump[2]  # a series that wanders widely will come back
        if self.highest_ratio <= _FALL or is_sure:
            self.rescale(factor, jump[1] / jump[0], min(error / (far_error + 1e-300), 1.0))
            self.believed[0], self.believed[1], self.surprise = 0.0, self.believed[1] * min(factor, 1.0), 0.0
            self.recent[:], self.contest[:], self.misses[:], jump[:] = label, 0.0, 0.0, 0.0

    @kernel
    def floor(self) -> float:
        """A running total does not fall, and what has never been negative stays so."""
        return self.reading if self.rises >= 24 else 0.0 if self.lowest >= 0 else -math.inf

    @kernel
    def lead_of(self, series: Series, due: float) -> float:
        return float(min(max((due - self.summary[r.TIME]) / series.step, 0.25), 1e4)) if series.step else 1.0

    @kernel
    def band_for(self, lead: float) -> int:
        """The nearest that has been judged often enough."""
        band = 0
        while band + 1 < BANDS and lead * lead > LEADS[band] * LEADS[band + 1] and self.is_judged(band + 1):
            band += 1
        return band

    @kernel
    def is_judged(self, band: int) -> bool:
        return bool(self.judged[band, 0] >= 6 + LEADS[band])

    @kernel
    def read(self, x: Array, series: Series, question: Question, h: int) -> int:
        """Fill in the inputs of one horizon, and ``frame``. Returns its band."""
        due, summary = question.due[h], self.summary
        lead = self.lead_of(series, due)
        band, phases = self.band_for(lead), (self.phase_of(series, 0, due), self.phase_of(series, 1, due))
        fast, slow, contest, tracks = self.errors[band, 0], self.errors[band, 1], self.contest[band], question.tracks[h]
        self.consult(series, summary, due, phases)
        mix = base = self.base_of(band)
        unit = error = (fast[BASE] + slow[BASE]) / 2 if self.labels > 1 else 0.3 * abs(base)
        tracks, tracks_now = (math.nan, math.nan) if self.shaken else (tracks, question.tracks_now)
        tracks, odds = tracks if math.isfinite(tracks) else mix, 1.0
        if contest[0] >= 8 and contest[1] > 0:
            odds = min(contest[2] / contest[1], 10.0)
            share = 1 / (1 + (odds**4) ** 2)
            base, unit = mix + share * (tracks - mix), unit * max(1 - share + share * odds, 0.1)
        unit = max(unit, 1e-9 * abs(base))
        effect = self.effect_of(question.known[h])
        factor, shift = self.factor(effect), self.shift(effect)
        self.frame[0], self.frame[1] = base * factor + shift, unit * factor
        self.frame[2], self.frame[3] = mix * factor + shift, tracks * factor + shift
        x[:] = 0.0
        if not unit > 1e-290:
            return band
        inverse = 1 / unit
        x[0] = 1.0
        for rule in range(RULES):
            if not math.isnan(self.said[rule]):
                x[1 + rule] = squash((self.said[rule] - base) * inverse)
                if self.judged[band, rule // r.GROUP]:
                    x[1 + RULES + rule] = contrast(fast[rule], fast[BASE])
                    x[1 + 2 * RULES + rule] = contrast(slow[rule], slow[BASE])
        own = x[1 + 3 * RULES :]
        own[0], own[1] = squash((tracks - base) * inverse), squash((mix - base) * inverse)
        own[2] = squash((tracks - tracks_now) * inverse) if math.isfinite(tracks_now) else 0.0
        own[3], own[4] = contrast(odds, 1.0), contest[0] >= 8
        for lag in range(1, r.RECENT):
            own[4 + lag] = squash((self.recent[lag] - base) * inverse)
        own[10], own[11], own[12], own[13] = 2 * self.zeros[0], 2 * self.zeros[1], self.whole, self.rises >= 24
        own[14], own[15] = self.lowest >= 0, 2 * unit / (abs(base) + unit)
        own[16], own[17] = math.log(lead) / 3, math.log(lead / LEADS[band]) / 2
        own[18], own[19] = 4 / math.sqrt(self.labels + 1), contrast(fast[BASE], slow[BASE])
        near = self.errors[0]
        own[20], own[21] = contrast(near[0, BASE], near[1, BASE]), contrast(self.surprise, near[1, BASE])
        own[22], own[23] = contrast(near[1, BASE], slow[BASE]), contrast(slow[r.SQUARE], slow[BASE])
        own[24], own[25] = squash(fast[r.BIAS] * inverse), squash(slow[r.BIAS] * inverse)
        own[26], own[27] = contrast(base - self.believed[0], 4 * unit), contrast(self.believed[1] - base, 4 * unit)
        own[28], own[29] = contrast(self.spread, error), contrast(abs(base), abs(summary[r.SLOW]))
        for cycle in range(2):
            if phases[cycle] >= 0 and self.profiles[phases[cycle], r.VISITS]:
                self.read_cycle(own[30 + 8 * cycle :], series, cycle, phases[cycle], due, base, inverse)
        for lag in range(3):
            own[46 + lag] = squash(self.misses[lag] * inverse)
        for q in range(len(r.CLIMATE)):
            own[49 + q] = squash((self.climate[q] - base) * inverse)
        own[54], own[55] = (
            contrast(self.long_errors[band], error),
            contrast(self.climate[4] - self.climate[0], 4 * error),
        )
        if series.timed:
            read_calendar(x[_CALENDAR:], series.step, question.time, due)
        for j in range(len(question.features)):
            x[_FEATURES + j] = question.features[j] / (2 + lead / 12)
        if question.known.shape[1]:
            x[_PLANS], x[_PLANS + 1] = 2 * effect, 2 * self.last_effect
            for j in range(min(question.known.shape[1], INPUTS - _PLANS - 2)):
                x[_PLANS + 2 + j] = self.plan[j] / 2
        return band

    @kernel
    def read_cycle(
        self, x: Array, series: Series, cycle: int, row: int, due: float, base: float, inverse: float
    ) -> None:
        phase, bins = self.profiles[row], int(series.bins[cycle])
        first = cycle * int(series.bins[0])
        before, after = self.profiles[first + (row - first - 1) % bins], self.profiles[first + (row - first + 1) % bins]
        x[0], x[1] = squash((phase[r.SECOND] - base) * inverse), squash((phase[r.THIRD] - base) * inverse)
        x[2] = squash((before[r.TYPICAL] - base) * inverse) if before[r.VISITS] else 0.0
        x[3] = squash((after[r.TYPICAL] - base) * inverse) if after[r.VISITS] else 0.0
        x[4] = contrast(phase[r.SPREAD], self.cycle_spreads[cycle]) if phase[r.VISITS] > 1 else 0.0
        x[5], x[6] = 2 / math.sqrt(phase[r.VISITS]), contrast(due - self.summary[r.TIME], series.cycles[cycle])
        x[7] = phase[r.TYPICAL] == 0


@kernel
def read_calendar(x: Array, step: float, time: float, due: float) -> None:
    """Each cycle of the calendar that the labels are dense enough to show."""
    if step < _DAY / 2:
        angle, origin = 2 * math.pi * (due / _DAY % 1), 2 * math.pi * (time / _DAY % 1)
        sine, cosine = math.sin(angle), math.cos(angle)
        x[0], x[1], x[2], x[3] = sine, cosine, 2 * sine * cosine, cosine * cosine - sine * sine
        x[4], x[5] = math.sin(origin), math.cos(origin)
    if step < 3 * _DAY:
        x[6 + min(int(due / _DAY % 7), 6)] = 1.0
    angle = 2 * math.pi * (due / (365.2425 * _DAY) % 1)
    x[13], x[14] = math.sin(angle) / 4, math.cos(angle) / 4


@kernel
def squash(value: float) -> float:
    """Nearly the value itself up to 1, and its square root from there on."""
    size = min(abs(value), 100.0)
    return math.copysign(size / math.sqrt(1 + size), value)


@kernel
def contrast(a: float, b: float) -> float:
    """Nearly log(a / b) where they are alike, and never beyond ±2."""
    return 2 * (a - b) / (abs(a) + abs(b) + 1e-300)
