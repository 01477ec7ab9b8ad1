"""The last of the usual stages: it puts an interval around the prediction, and shows the monitors each label."""

import math
from collections.abc import Sequence

from driftd import (
    Frame,
    Given,
    Layout,
    Monitor,
    Operation,
    Outcome,
    Placed,
    Plugin,
    Reads,
    Stage,
    Value,
    Vocabulary,
    kernel,
)
from driftd_plugins.stages._shared import IN_HISTORY, NEWS, OLD, check_state_is_by_key, lead_groups


class MonitorValues(Operation):
    group = Reads()
    delay = Reads()
    prediction = Value("targets", kept=True)
    lower = Value("targets", kept=True)
    upper = Value("targets", kept=True)
    quantiles = Value("targets", "levels", kept=True)
    floor = Value("targets", fill=-math.inf)
    """What an earlier stage knows that the target never falls below."""
    alarms = Value(fill=0.0)
    """One bit for each monitor."""


class Group(Frame):
    """The monitors of one group of leads. Only the first group has those that raise alarms."""

    monitors = Given.parts(Monitor)


class Monitors(Stage):
    """Gives intervals and alarms, and keeps each number within ``--bounds``."""

    name = "monitors"
    default = True
    operation = MonitorValues

    groups = Given.parts(Group)
    alarming = Given.ints("monitors")
    """1 for a monitor that raises alarms."""
    classify = Given.number(bool)
    low = Given.number(float)
    high = Given.number(float)

    def is_needed(self) -> bool:
        return bool(self.setup.monitors or self.setup.keeps_sign or self.setup.bounds != (-math.inf, math.inf))

    def hosted(self) -> Sequence[Plugin]:
        check_state_is_by_key(list(self.setup.monitors), self.setup)
        return self.setup.monitors

    def lay_out(self, layout: Layout, shape: None, vocabulary: Vocabulary) -> Placed:
        setup, placed, groups = self.setup, layout.place("", self), []
        for group in range(lead_groups(setup)):
            own = [monitor for monitor in setup.monitors if not (group and monitor.alarms)]
            prefix = f"lead {group} " if group else ""
            groups.append(layout.place(f"{prefix}group", Group()))
            groups[-1].give(monitors=[layout.place(f"{prefix}monitor {monitor.name}", monitor) for monitor in own])
        placed.give(groups=groups, alarming=[monitor.alarms for monitor in setup.monitors], classify=setup.classify)
        placed.give(low=setup.bounds[0], high=setup.bounds[1])
        return placed

    @kernel
    def run(self, operation: MonitorValues) -> None:
        if math.isnan(operation.prediction[0]):
            return
        if operation.predicts():
            if math.isnan(operation.lower[0]):
                self.bound(operation)
            self.confine(operation)
        is_shown = operation.verdict != OLD and operation.verdict != IN_HISTORY and not operation.is_muted()
        if operation.has_label() and is_shown and not operation.peeks():
            self.watch(operation)

    @kernel
    def bound(self, operation: MonitorValues) -> None:
        """A group of leads that has no interval yet takes that of a further one."""
        for group in range(int(operation.group), -1, -1):
            monitors = self.groups[group].monitors
            for m in range(len(monitors)):
                monitors[m].bound(operation.lower, operation.upper, operation.prediction)
            if not math.isnan(operation.lower[0]):
                return

    @kernel
    def confine(self, operation: MonitorValues) -> None:
        for target in range(0 if self.classify else len(operation.prediction)):
            low = max(self.low, operation.floor[target]) if self.high > operation.floor[target] else self.low
            for numbers in (operation.prediction, operation.lower, operation.upper):
                if numbers[target] < low or numbers[target] > self.high:
                    numbers[target] = low if numbers[target] < low else self.high
            for q in range(operation.quantiles.shape[1]):
                if operation.quantiles[target, q] < low or operation.quantiles[target, q] > self.high:
                    operation.quantiles[target, q] = low if operation.quantiles[target, q] < low else self.high

    @kernel
    def watch(self, operation: MonitorValues) -> None:
        """Show the monitors a label beside its prediction. Those that raise alarms see each outcome once."""
        label, prediction, group, loss = operation.label, operation.prediction, int(operation.group), 0.0
        if self.classify:
            loss = 0.0 if prediction[0] == label[0] else 1.0
        else:
            for target in range(len(label)):
                loss += abs(label[target] - prediction[target]) / len(label)
        outcome = Outcome(label, prediction, operation.lower, operation.upper, loss, operation.delay)
        monitors = self.groups[0].monitors
        for m in range(len(monitors)):
            if (operation.verdict == NEWS if self.alarming[m] else group == 0) and monitors[m].observe(outcome):
                operation.alarms += 1 << m
        for m in range(len(self.groups[group].monitors) if group else 0):
            self.groups[group].monitors[m].observe(outcome)
