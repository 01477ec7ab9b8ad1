"""The stretches of time whose labels ``--skip-labels`` leaves unlearned."""

import contextlib

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array
from driftd.errors import UsageError
from driftd.records.times import read_time
from driftd.settings import Settings


class SkippedPeriods:
    """Stretches of time, each with its start and without its end. The object is false if there are none."""

    def __init__(self, settings: Settings) -> None:
        self._bounds = [_bounds(text, settings) for text in settings.skip_labels]

    def __bool__(self) -> bool:
        return bool(self._bounds)

    def contain(self, times: Array) -> NDArray[np.bool_]:
        """Which of these times, in seconds, lie in a stretch."""
        return np.asarray(np.any([(start <= times) & (times < end) for start, end in self._bounds], axis=0))


def _bounds(text: str, settings: Settings) -> tuple[float, float]:
    for spelling in dict.fromkeys((settings.time_format, None)):
        with contextlib.suppress(ValueError):
            start, end = (read_time(part.strip(), spelling, settings.zone) for part in text.split(","))
            if start >= end:
                raise UsageError(f"--skip-labels {text}: FROM must come before TO")
            return start, end
    raise UsageError(f"--skip-labels {text}: give two times, as in 2026-01-05T10:00Z,2026-01-05T11:00Z")
