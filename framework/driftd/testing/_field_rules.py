"""The conformance kit's rules for a field monitor, which sees no labels and belongs to no key."""

import functools
import math
from collections.abc import Callable

import numpy as np

from driftd.contracts.plugin import Array
from driftd.engine.fields import CompiledFieldMonitor, FieldRows
from driftd.registry import Registry
from driftd.testing._model_rules import DOES_NOT_RESUME, NOT_DETERMINISTIC

_LENGTH, _CHANGE, _PIECE = 3000, 2400, 230
_CATEGORICAL = [False, False, True]

Subject = tuple[Registry, str]
"""Where to find the monitor, and its spelling."""


@functools.cache
def _stream() -> tuple[Array, Array]:
    """Noise that shifts, a constant that turns huge, and categories that change. All have gaps, and time is untidy."""
    rng, late = np.random.default_rng(0), np.arange(_LENGTH) >= _CHANGE
    numbers, constant = rng.normal(size=_LENGTH) + 20 * late, np.where(late, 1e100 * rng.random(_LENGTH), 7.0)
    categories = np.where(late, -1.0 - rng.integers(2**32, size=_LENGTH), rng.integers(3, size=_LENGTH))
    values = np.column_stack([numbers, constant, categories])
    values[rng.random(values.shape) < 0.05] = np.nan
    values[1000:1200, 0] = np.nan
    times = np.cumsum(rng.choice([60.0, 60.0, 0.0, -60.0, 1e5], _LENGTH))
    times[:100] = np.nan
    return values, times


class _Run:
    """The monitor after the stream. With ``restarting``, a new instance takes over its state after each piece."""

    def __init__(self, subject: Subject, interpret: bool = True, restarting: bool = False) -> None:
        self._subject, self._interpret = subject, interpret
        self.fields = self._start()
        self.attributes = self.undeclared()
        self.alarms: list[tuple[int, int, str]] = []
        self.is_finite = True
        values, times = _stream()
        for first in range(0, _LENGTH, _PIECE):
            found = self.fields.run(values[first : first + _PIECE], times[first : first + _PIECE])
            self.alarms += [(first + row, column, change.kind) for row, column, change in found]
            self.is_finite &= bool(np.isfinite(self.fields.rows).all())
            if restarting:
                old, self.fields = self.fields, self._start()
                for column in old.begun:
                    self.fields.restore(column, old.rows[column])

    def _start(self) -> FieldRows:
        registry, spelling = self._subject
        monitor = CompiledFieldMonitor(registry.make("evaluator", spelling), self._interpret, registry.blame)
        fields = FieldRows(monitor, 0)
        fields.grow(_CATEGORICAL)
        return fields

    def undeclared(self) -> dict[str, str]:
        monitor = self.fields.compiled.monitor
        found = vars(type(monitor)) | vars(monitor) | vars(self.fields.monitor(0))
        return {name: repr(value) for name, value in found.items() if not name.startswith("__") and name != "_arrays"}

    def is_like(self, other: "_Run", tolerance: float = 0.0) -> bool:
        same_state = np.allclose(self.fields.rows, other.fields.rows, tolerance, tolerance, equal_nan=True)
        return same_state and self.alarms == other.alarms


def indexes_within_bounds(subject: Subject) -> str | None:
    """Interpreted, it raises where it indexes outside an array."""
    _Run(subject)
    return None


def _is_deterministic(subject: Subject) -> str | None:
    same = _Run(subject).is_like(_Run(subject))
    return None if same else NOT_DETERMINISTIC


def _keeps_sound_state(subject: Subject) -> str | None:
    run = _Run(subject)
    if changed := [name for name, value in run.undeclared().items() if run.attributes.get(name) != value]:
        return f"{', '.join(changed)} changes, but is not declared as State or Scalar"
    return None if run.is_finite else "the state is not finite; values and times may be NaN"


def _scores_purely(subject: Subject) -> str | None:
    fields = _Run(subject).fields
    before = fields.rows.copy()
    scores = [fields.score(column) for column in fields.begun]
    if not np.array_equal(before, fields.rows, equal_nan=True):
        return "score() changed the state, so results would depend on when metrics are scraped"
    return None if all(0 <= score < math.inf for score in scores) else "a score is negative or not finite"


def _resumes(subject: Subject) -> str | None:
    same = _Run(subject).is_like(_Run(subject, restarting=True))
    return None if same else DOES_NOT_RESUME


def _compiles_alike(subject: Subject) -> str | None:
    same = _Run(subject).is_like(_Run(subject, interpret=False), 1e-9)
    return None if same else "compiled and interpreted runs differ"


RULES: dict[str, Callable[[Subject], str | None]] = {
    "determinism": _is_deterministic,
    "sound state": _keeps_sound_state,
    "pure score": _scores_purely,
    "resuming": _resumes,
    "compiled": _compiles_alike,
}
