"""The forecasts of one series that wait for their labels, and the plans of a key."""

import math

import numpy as np

from driftd import KNOWN_FIELDS, Array, Frame, Scalar, State, kernel
from driftd_plugins.stages.forecasts.rhythm import first_from

MEMO = 4
_LENGTH, PROBE, FIRST_MEMO, _FIRST_ANSWER = 0, 1, 2, 2 + MEMO
_LARGEST = 3e38


class Waiting(Frame):
    """They lie in no order."""

    due = State("waiting")
    means = State("waiting")
    cells = State("waiting", "width", dtype=np.float32)
    """The horizon's length; whether it is a probe; the forecaster's memo; and the rest of the answer, less the mean."""
    count = Scalar()

    @staticmethod
    def cells_for(answer: int) -> int:
        return _FIRST_ANSWER + answer - 1

    @kernel
    def add(self, due: float, length: float, is_probe: bool, memo: Array, answer: Array) -> None:
        place, cells = int(self.count), self.cells[int(self.count)]
        self.due[place], self.means[place], self.count = due, answer[0], place + 1
        cells[_LENGTH], cells[PROBE] = length, is_probe
        for m in range(MEMO):
            cells[FIRST_MEMO + m] = min(max(memo[m], -_LARGEST), _LARGEST)
        for a in range(1, len(answer)):
            cells[_FIRST_ANSWER + a - 1] = min(max(answer[a] - answer[0], -_LARGEST), _LARGEST)

    @kernel
    def find(self, places: Array, lengths: Array, time: float, step: float, passed: float) -> None:
        """For each horizon, the forecast nearest to a time, or -1. Those for times before ``passed`` are dropped."""
        places[:] = -1.0
        place = 0
        while place < self.count:
            if self.due[place] < passed:
                self.remove(place)
            else:
                if abs(self.due[place] - time) <= step / 2:
                    self.propose(places, lengths, place, time)
                place += 1

    @kernel
    def propose(self, places: Array, lengths: Array, place: int, time: float) -> None:
        distance = abs(self.due[place] - time)
        for h in range(len(lengths)):
            if self.cells[place, _LENGTH] == np.float32(lengths[h]) and 2 * distance < lengths[h]:
                rival = int(places[h])
                if rival < 0 or distance < abs(self.due[rival] - time):
                    places[h] = place

    @kernel
    def read(self, place: int, label: float, memo: Array, answer: Array) -> None:
        """A bound that equals the label, as is common with counts, comes back exactly."""
        answer[0] = self.means[place]
        for m in range(MEMO):
            memo[m] = self.cells[place, FIRST_MEMO + m]
        for a in range(1, len(answer)):
            offset = self.cells[place, _FIRST_ANSWER + a - 1]
            is_label = offset == np.float32(min(max(label - answer[0], -_LARGEST), _LARGEST))
            answer[a] = label if is_label else answer[0] + np.float64(offset)

    @kernel
    def remove(self, place: int) -> None:
        """The last takes its place."""
        self.count -= 1
        last = int(self.count)
        self.due[place], self.means[place] = self.due[last], self.means[last]
        for cell in range(self.cells.shape[1]):
            self.cells[place, cell] = self.cells[last, cell]


class Plans(Frame):
    """They lie in order of time."""

    times = State("plans")
    values = State("plans", KNOWN_FIELDS)
    count = Scalar()

    @kernel
    def add(self, time: float, values: Array) -> None:
        """It replaces a plan for the same time. If there is no room, the furthest plan goes."""
        count = int(self.count)
        place = first_from(self.times[:count], time)
        if place == len(self.times):
            return
        if place == count or self.times[place] != time:
            self.count = count = min(count + 1, len(self.times))
            for later in range(count - 1, place, -1):
                self.move(later, later - 1)
        self.times[place] = time
        for j in range(len(values)):
            self.values[place, j] = values[j]

    @kernel
    def drop_until(self, time: float) -> None:
        passed = first_from(self.times[: int(self.count)], time)
        self.count -= passed
        for place in range(int(self.count) if passed else 0):
            self.move(place, place + passed)

    @kernel
    def move(self, target: int, source: int) -> None:
        self.times[target] = self.times[source]
        for j in range(KNOWN_FIELDS):
            self.values[target, j] = self.values[source, j]

    @kernel
    def fill(self, values: Array, time: float, tolerance: float) -> None:
        """Put the plan for a time in the place of values that are NaN."""
        place = first_from(self.times[: int(self.count)], time - tolerance)
        if place + 1 < self.count and abs(self.times[place + 1] - time) < abs(self.times[place] - time):
            place += 1
        for j in range(len(values) if place < self.count and self.times[place] <= time + tolerance else 0):
            values[j] = self.values[place, j] if math.isnan(values[j]) else values[j]
