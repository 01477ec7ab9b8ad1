"""The conformance kit's rules for a plugin that runs inside a model.

Each takes a model that holds the plugin, and returns why the rule is broken, or None.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from driftd.testing._trial import LENGTH, Trial, stream

_LONGEST = 20_000
"""The most labels that are spent on filling a plugin's buffers."""
_FOLLOWING = 8
"""So many records go in one batch with a label that has been changed."""

NOT_DETERMINISTIC = "two runs on the same records differ; use no clock, global or random number"
DOES_NOT_RESUME = "stopping and resuming changes the result; keep all that changes in declared state"


class Host:
    """A model that holds the plugin. Interpreted runs are slow, so the rules share those that they only look at."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options

    @cached_property
    def steady(self) -> Trial:
        return Trial(self.options).feed(stream(self.options))

    @cached_property
    def growing(self) -> Trial:
        return Trial(self.options).feed(stream(self.options, growing=True))

    @cached_property
    def again(self) -> Trial:
        """`steady` once more. Its rules come in this order: determinism, then pure prediction, which feeds it."""
        return Trial(self.options).feed(stream(self.options))


def indexes_within_bounds(host: Host) -> str | None:
    """Long enough to fill the plugin's longest array twice over, up to a limit, at one cell for each label."""
    options, longest = host.options, host.steady.longest_axis()
    if options["model"] in ("gd", "ttnd"):  # a named model's plugins are each checked on their own
        Trial(options).feed(stream(options, length=min(2 * longest, _LONGEST) + LENGTH))
    return None


def grows(host: Host) -> str | None:
    host.growing.outcome()
    return None


def _is_deterministic(host: Host) -> str | None:
    return None if host.steady.outcome() == host.again.outcome() else NOT_DETERMINISTIC


def _predicts_purely(host: Host) -> str | None:
    before = host.again.state()
    after = host.again.feed([{"t": 1000.0 + step, "a": 1.0} for step in range(3)]).state()
    changed = [name for name, array in after.items() if not np.array_equal(array, before[name], equal_nan=True)]
    return f"predicting changed {', '.join(changed)}" if changed else None


def _ignores_its_own_label(host: Host) -> str | None:
    records, honest = stream(host.options), host.steady.predictions()
    for place in (LENGTH // 10, LENGTH // 2, LENGTH - 1):
        label = records[place]["y"]
        other = {"up": "down", "down": "up"}[label] if isinstance(label, str) else label + 5
        changed = [*records[:place], {**records[place], "y": other}, *records[place + 1 : place + _FOLLOWING]]
        if Trial(host.options).feed(changed).predictions()[: place + 1] != honest[: place + 1]:
            return f"the label of record {place + 1} changes what was predicted before it came"
    return None


def _stays_finite(host: Host) -> str | None:
    trial = Trial(host.options)
    for number, record in enumerate(stream(host.options, growing=True), 1):
        trial.feed([record])
        if bad := dict.fromkeys(name for name, array in trial.arrays() if not np.isfinite(array).all()):
            return f"{', '.join(bad)} is not finite after record {number}; times may repeat, go back or jump"
    return None if np.isfinite(trial.numbers()).all() else "a prediction is not finite"


def _stays_bounded(host: Host) -> str | None:
    trial, records = Trial(host.options), stream(host.options)
    attributes = trial.attributes()
    early = trial.feed(records[: LENGTH // 2]).state()
    late = trial.feed(records[LENGTH // 2 :]).state()
    if changed := [name for name, value in trial.attributes().items() if attributes.get(name) != value]:
        return f"{', '.join(changed)} changes, but is not declared as State or Scalar"
    sizes = ((name, np.abs(early[name]).max(initial=1.0), np.abs(late[name]).max(initial=1.0)) for name in late)
    grown = [name for name, before, after in sizes if math.inf > after > 1e6 * before]
    return f"{', '.join(grown)} grew a millionfold on a steady stream" if grown else None


def _resumes(host: Host) -> str | None:
    records, pieces = stream(host.options, growing=True), Trial(host.options)
    for start in range(0, LENGTH, 23):
        pieces.feed(records[start : start + 23]).restart()
    same = host.growing.outcome() == pieces.outcome()
    return None if same else DOES_NOT_RESUME


def _compiles_alike(host: Host) -> str | None:
    interpreted, compiled = host.growing.numbers(), Host(host.options | {"interpret": False}).growing.numbers()
    same = interpreted.shape == compiled.shape and np.allclose(interpreted, compiled, 1e-9, 1e-9, equal_nan=True)
    if same:
        return None
    return (
        "compiled and interpreted runs differ; once compiled, integers wrap around, globals are frozen, "
        "and arrays that partly overlap or differ in length give other results"
    )


RULES = {
    "determinism": _is_deterministic,
    "pure prediction": _predicts_purely,
    "no leak": _ignores_its_own_label,
    "finite state": _stays_finite,
    "bounded state": _stays_bounded,
    "resuming": _resumes,
    "compiled": _compiles_alike,
}
