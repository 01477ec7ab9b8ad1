"""The times that forecasts are for."""

from typing import NamedTuple

import numpy as np

from driftd.contracts.plugin import Array
from driftd.records import calendars
from driftd.settings import Settings


class Due(NamedTuple):
    """Each array has a row for each record, and a column for each horizon."""

    times: Array
    """On the local clock. Without ``--time`` they count the key's records."""
    offsets: Array
    """How far that clock is then ahead of UTC."""

    @staticmethod
    def of(settings: Settings, times: Array, offsets: Array) -> "Due":
        """From the records' times on their local clocks."""
        horizons, zone = settings.horizons, settings.zone
        due = times[:, None] + [horizon.length for horizon in horizons]
        ahead = np.repeat(offsets[:, None], len(horizons), axis=1)
        for h, horizon in enumerate(horizons):
            if horizon.months:
                distinct, places = np.unique(times, return_inverse=True)
                due[:, h] = np.array([calendars.add_months(time, horizon.months) for time in distinct.tolist()])[places]
            if zone:
                ahead[:, h] = calendars.offsets(due[:, h] - offsets, (), zone)
                due[:, h] += 0.0 if horizon.is_local else ahead[:, h] - offsets
        return Due(due, ahead)

    def spelled(self, settings: Settings, h: int) -> list[str] | list[int]:
        if not settings.time:
            return list(map(int, self.times[:, h].tolist()))
        zone = settings.zone if settings.horizons[h].is_local else None
        pairs = list(zip(self.times[:, h].tolist(), self.offsets[:, h].tolist(), strict=True))
        texts = {pair: calendars.iso_time(pair[0], int(pair[1]), zone) for pair in set(pairs)}
        return list(map(texts.__getitem__, pairs))
