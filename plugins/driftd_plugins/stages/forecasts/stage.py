"""The stage itself."""

import math
import zlib
from collections.abc import Sequence

import msgspec

from driftd import (
    Forecaster,
    Frame,
    Given,
    Growth,
    Layout,
    Observation,
    Operation,
    Placed,
    Plugin,
    Question,
    Reads,
    Scalar,
    Scratch,
    Stage,
    State,
    Value,
    Vocabulary,
    copy_cells,
    kernel,
)
from driftd_plugins.stages._levels import GRID, positions, quantile_at, sort
from driftd_plugins.stages._shared import NEWS
from driftd_plugins.stages.forecasts.rhythm import FEWEST_PAST, OUT_OF_ORDER, Rhythm
from driftd_plugins.stages.forecasts.waiting import MEMO, PROBE, Plans, Waiting

_FEATURES = 10
"""A forecaster sees the first so many numbers of a record."""
_MEAN, _LOWER, _UPPER, _NAIVE, _FIRST_LEVEL = range(5)
_MOST_PLANS = 2048
_LARGE, _SMALL = (8192, (288, 1008)), (1024, (96, 168))
"""The most forecasts that wait, and phases of each cycle: for a lone series, and for each of many keys."""
_STRAY_SECONDS, _STRAY_STEPS = 360 * 86400.0, 8.0
"""A lone record that lies further ahead than both is taken to have a mistyped year."""
_LATELY, _USUAL_ERROR = 6.0, 0.3
"""The span of a key's recent errors, in labels, and their usual size, in widths of the interval."""


class ForecastValues(Operation):
    now = Reads()
    moment = Reads()
    due = Reads("horizons")
    ahead = Reads("targets", "horizons")
    typical_now = Reads("targets")
    lacking = Reads("targets")
    offset = Value(fill=0.0)
    due_offset = Value("horizons", fill=0.0)
    """How far the local clock is ahead of UTC at the record's time, and at the horizons'."""
    ahead_known = Value("horizons", "known")
    known_fields = Value("known", kept=True)
    """The known fields at the horizons' times, as far as the input can see ahead, and those of the record itself."""

    forecasts = Value("horizons", "targets", "answer")
    outcomes = Value("horizons", "targets", "answer")
    """What was forecast for the label. An answer is the mean, the interval, the naive rule's, and the quantiles."""
    unplanned = Value(fill=0.0)
    origin = Value()
    origin_offset = Value()
    correlation = Value()
    """For a peek: the key's latest record, and the correlation of the errors at two horizons."""
    idle = Value("horizons", fill=0.0)
    """For a peek: 1 for a time of the season at which the key has no records."""


class Room(msgspec.Struct, frozen=True, array_like=True):
    """How much a key holds."""

    waiting: int = 0
    past: int = FEWEST_PAST
    phases: int = 0
    plans: int = 0


class Line(Frame):
    """The series of one target."""

    rhythm = Given.part(Rhythm)
    waiting = Given.part(Waiting)
    forecaster = Given.part(Forecaster)
    span = Given.ints("ends")
    """Where the forecaster's state lies in the key's row."""


class Forecasts(Stage):
    """Has the forecaster answer for every horizon, and shows it how each forecast has turned out."""

    name = "forecasts"
    default = True
    operation = ForecastValues
    shape_type = Room
    shape_per_key = True

    origin = Scalar(math.nan)
    origin_offset = Scalar()
    """The time of the key's latest record."""
    stray = Scalar(math.nan)
    """The time of a record that has come since, and lies too far ahead to be believed alone."""
    records = Scalar()
    scales = State(3, _FEATURES)
    """The count, mean and spread of each number."""
    latest = State(2 * _FEATURES)
    known_mark = Scalar()
    probe = State(4)
    """The forecasts of one record at a time show how errors go together: their last due, number, sum and squares."""
    together = State(2, scope="partition")
    """Fading sums of the products of two such errors, and of as many squares."""
    lately = State(2)
    """Fading means of the key's errors at the nearest horizon, and of their squares."""

    lines = Given.parts(Line)
    plans = Given.part(Plans)
    lengths = Given.floats("horizons")
    nearest = Given.number(int)
    positions = Given.floats("positions")
    bounds = Given.floats("ends")
    phases = Given.number(int)
    most_waiting = Given.number(int)
    planned_fields = Given.number(int)
    mark = Given.number(float)
    """A checksum of the names of the known fields."""

    features = Scratch(2 * _FEATURES)
    said = Scratch("horizons", 1 + GRID + MEMO)
    tracks_ahead = Scratch("horizons")
    awaited = Scratch("horizons")
    places = Scratch("horizons")
    memo = Scratch(MEMO)
    unknown = Scratch("known")

    def is_needed(self) -> bool:
        return self.setup.forecaster is not None

    def hosted(self) -> Sequence[Plugin]:
        assert self.setup.forecaster
        return [self.setup.forecaster.plugin]

    def sizes_of(self, shape: Room) -> Room:
        return shape

    def lay_out(self, layout: Layout, shape: Room, vocabulary: Vocabulary) -> Placed:
        setup, (most_waiting, most_bins) = self.setup, _SMALL if self.setup.keyed else _LARGE
        assert setup.forecaster
        horizons, lines = len(setup.horizons), []
        placed = layout.place("", self, horizons=horizons, known=len(setup.known))
        for target in range(setup.targets):
            lags, cells = Rhythm.lags_for(setup.timed, setup.periods), Waiting.cells_for(4 + len(setup.levels))
            rhythm = layout.place(f"rhythm {target}", Rhythm(), past=shape.past, lags=lags)
            rhythm.give(periods=sorted(setup.periods), most_bins=most_bins, timed=setup.timed)
            waiting = layout.place(f"waiting {target} {setup.levels}", Waiting(), waiting=shape.waiting, width=cells)
            owners, sizes = [setup.forecaster.number], {"horizons": horizons, "phases": shape.phases}
            forecaster = layout.place(f"forecaster {target}", setup.forecaster.plugin, owners=owners, **sizes)  # type: ignore[arg-type]
            lines.append(layout.place("line", Line()))
            lines[-1].give(
                rhythm=rhythm, waiting=waiting, forecaster=forecaster, span=[forecaster.start, forecaster.end]
            )
        placed.give(lines=lines, plans=layout.place("plans", Plans(), plans=shape.plans), lengths=setup.horizons)
        placed.give(positions=positions(setup), bounds=setup.bounds, most_waiting=most_waiting)
        placed.give(nearest=min(range(horizons), key=setup.horizons.__getitem__, default=0))
        mark = zlib.crc32(repr((setup.known, setup.periods, setup.forecaster.id)).encode())
        placed.give(
            phases=shape.phases, mark=mark, planned_fields=sum(not name.startswith("@") for name in setup.known)
        )
        return placed

    @kernel
    def must_grow(self, operation: ForecastValues) -> bool:
        if operation.is_plan():
            return len(self.plans.times) == self.plans.count < _MOST_PLANS
        for t in range(0 if operation.peeks() else len(self.lines)):
            line, rhythm = self.lines[t], self.lines[t].rhythm
            is_full = line.waiting.count + len(self.lengths) > len(line.waiting.due) < self.most_waiting
            lacks_past = rhythm.count == len(rhythm.times) < rhythm.wanted_past()
            if is_full or lacks_past or rhythm.chosen[1, 0] + rhythm.chosen[1, 1] > self.phases:
                return True
        return False

    def grow(self, operation: ForecastValues, growth: Growth) -> None:
        room = growth.shape
        if operation.is_plan():
            growth.reshape(msgspec.structs.replace(room, plans=max(2 * room.plans, 32)))
            return
        rhythms, horizons = [line.rhythm for line in self.lines], len(self.lengths)
        needed = self.lengths.sum() / rhythms[0].step if rhythms[0].step else 2 * horizons
        waiting = max(needed, *(line.waiting.count for line in self.lines)) + horizons
        sizes = (
            min(_rounded_up(waiting), self.most_waiting),
            _rounded_up(max(rhythm.wanted_past() for rhythm in rhythms)),
            int(max(rhythm.chosen[1].sum() for rhythm in rhythms)),
        )
        growth.reshape(Room(*map(max, (*sizes, 0), msgspec.structs.astuple(room))))

    @kernel
    def run(self, operation: ForecastValues) -> None:
        if self.known_mark != self.mark and (operation.is_plan() or not operation.peeks()):
            self.known_mark, self.plans.count = self.mark, 0.0
            for t in range(len(self.lines)):
                self.lines[t].rhythm.choose_cycles()
        if operation.is_plan():
            self.plans.add(operation.moment, operation.known_fields[: self.planned_fields])
            return
        is_stray, follows_stray = self.is_stray(operation), not math.isnan(self.stray)
        for t in range(0 if operation.peeks() else len(self.lines)):
            rhythm = self.lines[t].rhythm
            if rhythm.changed and rhythm.chosen[1, 0] + rhythm.chosen[1, 1] <= self.phases:
                self.start_over(self.lines[t])
            if operation.learns() and operation.verdict == NEWS and not operation.lacking[t] and not is_stray:
                self.settle(operation, t)
                self.learn(operation, t)
        if operation.peeks():
            operation.origin, operation.origin_offset = self.origin, self.origin_offset
            operation.correlation = self.correlation()
            for h in range(len(operation.due)):
                operation.idle[h] = not math.isnan(operation.due[h]) and self.lines[0].rhythm.is_idle(operation.due[h])
        if operation.predicts() and not math.isnan(operation.due[0]):
            self.note_record(operation)
            if not operation.peeks():
                self.move_origin(operation, is_stray)
            for t in range(len(self.lines)):
                if self.lines[t].rhythm.count:
                    self.forecast(operation, t, follows_stray)

    @kernel
    def is_stray(self, operation: ForecastValues) -> bool:
        """A second record soon after the first shows that time has really leapt, as the partition's clock can."""
        rhythm = self.lines[0].rhythm
        reach = max(_STRAY_SECONDS, _STRAY_STEPS * rhythm.step)
        is_far = operation.moment - self.origin > reach and operation.moment - operation.now > reach
        return bool(rhythm.timed and rhythm.step and is_far and not 0 < operation.moment - self.stray <= reach)

    @kernel
    def start_over(self, line: Line) -> None:
        """Have the forecaster learn the recent past again, under new cycles."""
        rhythm, start, end = line.rhythm, line.span[0], line.span[1]
        copy_cells(self.row[start:end], self.fresh_row[start:end])
        copy_cells(rhythm.cycles, rhythm.chosen)
        self.unknown[:], rhythm.changed = math.nan, 0.0
        for i in range(int(rhythm.count)):
            line.forecaster.learn(rhythm.series(), Observation(rhythm.times[i], rhythm.labels[i], self.unknown, True))

    @kernel
    def learn(self, operation: ForecastValues, t: int) -> None:
        line, rhythm, time, label = self.lines[t], self.lines[t].rhythm, operation.moment, operation.label[t]
        if rhythm.add(time, label):
            line.forecaster.learn(rhythm.series(), Observation(time, label, operation.known_fields, False))
            self.plans.drop_until(min(time, operation.now))

    @kernel
    def settle(self, operation: ForecastValues, t: int) -> None:
        """Labels may be out of order, so a forecast outlasts its time. A wrong date does not end it."""
        line, waiting, step = self.lines[t], self.lines[t].waiting, self.lines[t].rhythm.step
        passed = min(operation.moment, operation.now) - OUT_OF_ORDER * step if step else -math.inf
        waiting.find(self.places, self.lengths, operation.moment, step, passed)
        for h in range(len(self.lengths)):
            place = int(self.places[h])
            if place >= 0:
                answer = operation.outcomes[h, t]
                waiting.read(place, operation.label[t], self.memo, answer)
                line.forecaster.settle(self.memo, operation.label[t] - answer[_MEAN])
                width = answer[_UPPER] - answer[_LOWER]
                error = min(max((operation.label[t] - answer[_MEAN]) / width, -1.5), 1.5) if width > 0 else 0.0
                if waiting.cells[place, PROBE] and width > 0:
                    probe = self.probe
                    probe[1], probe[2], probe[3] = probe[1] + 1, probe[2] + error, probe[3] + error * error
                if t == 0 and h == self.nearest:
                    self.lately[0] += (error - self.lately[0]) / _LATELY
                    self.lately[1] += (error * error - self.lately[1]) / _LATELY
        sort(self.places)
        for h in range(len(self.lengths) - 1, -1, -1):
            if self.places[h] >= 0:
                waiting.remove(int(self.places[h]))

    @kernel
    def note_record(self, operation: ForecastValues) -> None:
        """Fill in the features and the plans. A number that is missing keeps its last value."""
        copy_cells(self.features, self.latest)
        j, counts, means, spreads = 0, self.scales[0], self.scales[1], self.scales[2]
        for column in range(len(operation.fields)):
            if operation.categorical[column] or j == _FEATURES:
                continue
            deviation = operation.fields[column] - means[j]
            if not math.isnan(deviation):
                z = min(max(deviation / spreads[j], -4.0), 4.0) if spreads[j] else 0.0
                self.features[j], self.features[_FEATURES + j] = z, z - self.latest[j]
                if not operation.peeks():
                    counts[j] = min(counts[j] + 1, 2000.0)
                    deviation = min(max(deviation, -30 * spreads[j]), 30 * spreads[j]) if spreads[j] else deviation
                    means[j] += deviation / counts[j]
                    spreads[j] += (1.25 * abs(deviation) - spreads[j]) / (counts[j] - 1) if counts[j] > 1 else 0.0
            j += 1
        step, fields = self.lines[0].rhythm.step, self.planned_fields
        for h in range(len(self.lengths) if fields else 0):
            self.plans.fill(operation.ahead_known[h, :fields], operation.due[h], min(step, self.lengths[h]) / 2.001)
            is_planned = False
            for value in operation.ahead_known[h, :fields]:
                is_planned = is_planned or not math.isnan(value)
            operation.unplanned += not is_planned

    @kernel
    def move_origin(self, operation: ForecastValues, is_stray: bool) -> None:
        is_late = 0 < self.origin - operation.moment <= OUT_OF_ORDER * self.lines[0].rhythm.step
        if is_stray:
            self.stray = operation.moment
        elif operation.verdict == NEWS and not is_late:
            self.origin, self.origin_offset, self.stray = operation.moment, operation.offset, math.nan
            copy_cells(self.latest, self.features)

    @kernel
    def forecast(self, operation: ForecastValues, t: int, follows_stray: bool) -> None:
        """The tracks go with any date, so they have no say just after a stray one."""
        line, rhythm, said = self.lines[t], self.lines[t].rhythm, self.said
        self.choose_awaited(operation, line)
        said[:] = math.nan
        tracks, tracks_now = self.tracks_ahead, math.nan if follows_stray else operation.typical_now[t]
        for h in range(len(tracks)):
            tracks[h] = math.nan if follows_stray else operation.ahead[t, h]
        question = Question(
            operation.moment, operation.due, operation.ahead_known, tracks, tracks_now, self.features, self.awaited
        )
        line.forecaster.forecast(said, rhythm.series(), question)
        is_probe = t == 0 and not operation.peeks() and self.renew_probe(operation)
        for h in range(len(said)):
            if not math.isfinite(said[h, 0]):
                continue
            answer, quantiles = operation.forecasts[h, t], said[h, 1 : 1 + GRID]
            sort(quantiles)
            answer[_MEAN], answer[_NAIVE] = self.confined(said[h, 0]), rhythm.seasonal_naive(operation.due[h])
            for q in range(len(self.positions)):
                answer[_LOWER + q + (q > 1)] = self.confined(quantile_at(quantiles, self.positions[q]))
            if self.awaited[h]:
                line.waiting.add(operation.due[h], self.lengths[h], is_probe, said[h, 1 + GRID :], answer)

    @kernel
    def choose_awaited(self, operation: ForecastValues, line: Line) -> None:
        """Where not all have room, the forecasts of an even sample of the records wait."""
        needed, room = 0.0, len(line.waiting.due) - line.waiting.count
        for length in self.lengths:
            needed += length / line.rhythm.step if line.rhythm.step else 0.0
        self.records += not operation.peeks()
        is_sampled = self.records * 0.6180339887498949 % 1 * needed < 0.9 * self.most_waiting
        for h in range(len(self.lengths)):
            self.awaited[h] = is_sampled and h < room and not operation.peeks()

    @kernel
    def renew_probe(self, operation: ForecastValues) -> bool:
        """Once the last probe's time has come, count it in and make this record's forecasts the next."""
        probe, longest = self.probe, 0.0
        for length in self.lengths:
            longest = max(longest, length)
        if 0 < probe[0] - operation.moment <= 2 * longest:
            return False
        if probe[1] > 1:
            self.together[0] += (probe[2] ** 2 - probe[3]) / (probe[1] - 1) / probe[1] - self.together[0] / 1000
            self.together[1] += probe[3] / probe[1] - self.together[1] / 1000
        probe[:] = 0.0
        probe[0] = operation.moment + longest
        return True

    @kernel
    def correlation(self) -> float:
        """That of all keys, raised where this key's errors have lately been on one side, as when its sales stop."""
        shared = (self.together[0] + 0.3 * 0.3) / (self.together[1] + 0.3)  # as if a few probes had shown 0.3
        shared, mean, square = min(max(shared, 0.0), 1.0), self.lately[0], self.lately[1]
        luck = 3 / (2 * _LATELY - 1)  # three times the share of the square that independent errors leave in the mean
        lasting = max(mean * mean - luck * square, 0.0) / (1 - luck) / max(square, _USUAL_ERROR**2)
        return float(shared + (1 - shared) * lasting)

    @kernel
    def confined(self, value: float) -> float:
        return float(min(max(value, self.bounds[0]), self.bounds[1]))


def _rounded_up(size: float) -> int:
    """To one of four sizes in each doubling, so that keys share few layouts."""
    grain = 1 << max(int(size).bit_length() - 3, 2)
    return (int(size) // grain + 1) * grain
