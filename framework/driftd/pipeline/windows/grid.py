"""Where the windows of ``--every`` begin. They are numbered from 1970."""

from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array
from driftd.records import calendars
from driftd.settings import Settings

_WEEK, _FIRST_MONDAY = 7 * 86400.0, 4 * 86400.0
_SOME_WINTER = 1_600_000_000.0


class Grid:
    """Days, weeks and months follow the local clock. Shorter windows all have the same length."""

    def __init__(self, settings: Settings) -> None:
        assert settings.window
        (_, self.length, self._months, self._is_local), self._zone = settings.window, settings.zone
        self._first = _FIRST_MONDAY if self._is_local and self.length % _WEEK == 0 else 0.0
        if self._zone and not self._is_local:
            local = calendars.moment(_SOME_WINTER).astimezone(self._zone)
            self._first = -((local.utcoffset() - local.dst()).total_seconds() % self.length)  # type: ignore[operator]

    def numbers(self, times: Array) -> NDArray[np.int64]:
        """That of the window which holds each time."""
        local = times + calendars.offsets(times, (), self._zone) if self._zone and self._is_local else times
        if self._months:
            return np.floor(local).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) // self._months
        return np.asarray((local - self._first) // self.length, np.int64)

    def start(self, number: int) -> datetime:
        time = calendars.add_months(0.0, number * self._months) if self._months else self._first + number * self.length
        moment, zone = calendars.moment(time), self._zone or UTC
        return moment.replace(tzinfo=zone) if self._is_local else moment.astimezone(zone)
