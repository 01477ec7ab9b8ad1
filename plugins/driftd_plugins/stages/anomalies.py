"""Scores each label by the detectors, and flags the first strange one of each event."""

import math
from collections.abc import Sequence

import numpy as np

from driftd import (
    Detector,
    Frame,
    Given,
    Layout,
    Operation,
    Placed,
    Plugin,
    Reads,
    Sample,
    Scalar,
    Stage,
    State,
    Value,
    Vocabulary,
    kernel,
)
from driftd_plugins.stages._shared import NEWS

_USUAL_RATE = 1 / 5000
_YOUNG, _GROWN = 40.0, 400.0
"""Nearly all is new to a young key, so its scores count for nothing at first, and then for more and more."""
_HOURS, _LARGEST = 168, 1e30
_CALM = 30
"""An event is over after so many ordinary labels in a row."""
_WORSE = 3.0
"""Within an event, a score so many times its highest is a new one."""
_STIR, _HABIT_SPAN = 0.3, 1000.0
"""A score above this starts a stir, and a key's habit counts its stirs over about so many labels."""
_AT_EASE, _PER_STIR = 0.7, 0.13
"""A key's scores are divided by the first, plus the second for each stir. Where much is new, news means less."""
_RESTLESS = 3.0
"""A key with a habit of more stirs than this is restless."""
_STEP, _ALLOWANCE = 0.1, 10
"""Each flag raises the threshold's logarithm by so much, once so many more have come than the rate allows."""


class AnomalyValues(Operation):
    prediction = Reads("targets")
    pace = Reads()
    lacking = Reads("targets")
    expected = Value("targets", kept=True)
    hour = Value(kept=True)
    """Of the week. NaN without ``--time``."""
    anomaly_score = Value()
    anomaly_flag = Value(fill=0.0)
    anomaly_over = Value(fill=0.0)
    """1 for the label with which an event has ended."""
    anomaly_target = Value(fill=0.0)
    anomaly_detector = Value(fill=0.0)
    """Those with the highest score."""


class Watched(Frame):
    """One target."""

    scale = Scalar()
    routine = State(_HOURS, fill=2 * _LARGEST, dtype=np.float32)
    """The usual label at each hour of the week, which one wild label hardly moves. It starts out of reach."""
    routine_scale = Scalar()
    detectors = Given.parts(Detector)


class Anomalies(Stage):
    """A partition has one threshold, which rises while it flags more often than the user can bear."""

    name = "anomalies"
    default = True
    operation = AnomalyValues

    labels = Scalar()
    calm_due = Scalar()
    """While an event lasts: how many more ordinary labels end it."""
    peak = Scalar()
    habit = Scalar()
    stir_due = Scalar()
    """A fading count of the stirs, and how many more ordinary labels end the one that lasts."""
    excess = Scalar(scope="partition")
    """By how many the flags have outrun the rate."""

    watched = Given.parts(Watched)
    rate = Given.number(float)

    def is_needed(self) -> bool:
        return bool(self.setup.detectors)

    def hosted(self) -> Sequence[Plugin]:
        return self.setup.detectors

    def lay_out(self, layout: Layout, shape: None, vocabulary: Vocabulary) -> Placed:
        placed, targets = layout.place("", self), []
        for t in range(self.setup.targets):
            targets.append(layout.place(f"target {t}", Watched()))
            targets[-1].give(detectors=[layout.place(f"{t} {own.name}", own) for own in self.setup.detectors])
        placed.give(watched=targets, rate=self.setup.anomaly_rate or _USUAL_RATE)
        return placed

    @kernel
    def run(self, operation: AnomalyValues) -> None:
        for t in range(len(self.watched) if operation.predicts() else 0):
            operation.expected[t], operation.hour = operation.prediction[t], operation.time // 3600 % _HOURS
        if not operation.has_label():
            return
        operation.anomaly_score = 0.0
        if math.isnan(operation.expected[0]) or operation.verdict != NEWS:
            return
        novelty, maturity = self.score(operation), min(max(self.labels - _YOUNG, 0.0) / (_GROWN - _YOUNG), 1.0)
        score = operation.anomaly_score = novelty * maturity / (_AT_EASE + _PER_STIR * self.habit)
        is_strange = score >= self.threshold()
        operation.anomaly_flag = is_strange and (not self.calm_due or score > _WORSE * self.peak)
        if operation.peeks():
            return
        self.learn(operation)
        self.follow_habit(novelty if maturity else 0.0)
        # A higher rate than the usual can lower the threshold. The usual one is only a limit.
        least = -1000.0 if self.rate > _USUAL_RATE else 0.0
        self.excess = max(self.excess + operation.anomaly_flag - self.rate, least)
        operation.anomaly_over = self.calm_due == 1 and not is_strange
        self.peak = max(self.peak, score) if self.calm_due else score
        self.calm_due = _CALM if is_strange else max(self.calm_due - 1, 0.0)

    @kernel
    def follow_habit(self, novelty: float) -> None:
        is_stirred = novelty > _STIR
        self.habit += (min(novelty, 1.0) if is_stirred and not self.stir_due else 0.0) - self.habit / _HABIT_SPAN
        self.stir_due = _CALM if is_stirred else max(self.stir_due - 1, 0.0)

    @kernel
    def threshold(self) -> float:
        """It rises faster for a restless key, which then takes fewer flags from the calm ones."""
        steps = max(self.excess - _ALLOWANCE, 0.0) * max(self.habit / _RESTLESS, 1.0) + min(self.excess, 0.0)
        return float((_USUAL_RATE / self.rate) ** 0.4 * math.exp(_STEP * steps))

    @kernel
    def sample(self, operation: AnomalyValues, t: int) -> Sample:
        """A model echoes an anomaly a day or a week later. A label that keeps to a good routine is not to blame."""
        target, label, expected = self.watched[t], operation.label[t], operation.expected[t]
        if not math.isnan(operation.hour) and target.routine_scale < 2 * target.scale:
            usual = np.float64(target.routine[int(operation.hour)])
            expected = usual if abs(label - usual) < abs(label - expected) - 3 * target.scale else expected
        return Sample(label, expected, target.scale, self.labels)

    @kernel
    def follow_routine(self, target: Watched, hour: int, label: float) -> None:
        usual, reach = np.float64(target.routine[hour]), 3 * target.routine_scale or math.inf
        if usual > 1.5 * _LARGEST:
            target.routine[hour] = min(max(label, -_LARGEST), _LARGEST)
            return
        step = min(max(label - usual, -reach), reach)
        target.routine[hour] = min(max(usual + step / 3, -_LARGEST), _LARGEST)
        target.routine_scale += (abs(step) - target.routine_scale) / (64 if target.routine_scale else 1)

    @kernel
    def score(self, operation: AnomalyValues) -> float:
        """The size of the error has a small say too, which ranks the labels that are no novelty."""
        best = 0.0
        for t in range(len(self.watched)):
            sample, detectors = self.sample(operation, t), self.watched[t].detectors
            size = 0.02 * math.asinh(abs(sample.label - sample.expected) / sample.scale) if sample.scale else 0.0
            for d in range(0 if operation.lacking[t] else len(detectors)):
                score = max(detectors[d].score(sample), size if d == 0 else 0.0)
                if best < score < math.inf:
                    best, operation.anomaly_target, operation.anomaly_detector = score, t, d
        return best

    @kernel
    def learn(self, operation: AnomalyValues) -> None:
        for t in range(len(self.watched)):
            sample, target = self.sample(operation, t), self.watched[t]
            for d in range(0 if operation.lacking[t] else len(target.detectors)):
                target.detectors[d].learn(sample)
            error = min(abs(sample.label - sample.expected), 10 * sample.scale or math.inf)
            target.scale += (error - target.scale) / min(self.labels / 4 + 1, 256.0)
            if not (math.isnan(operation.hour) or operation.lacking[t]):
                self.follow_routine(target, int(operation.hour), sample.label)
        self.labels += 1
