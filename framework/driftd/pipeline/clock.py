"""A partition's event time. It follows the bulk of the records, so a minority of wrong clocks cannot move it.

The median and the quartiles of the latest times say where the bulk is, and how far ahead an ordinary record can be.
The clock follows ordinary records one behind. It follows a leap, or a step back, once that has carried the median.
All of it goes by counts of records, so the size of a batch makes no difference.
"""

import math
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from driftd.contracts.plugin import Array

_WINDOW = 199
"""So a leap takes 100 records to carry the median."""
_REVIEW_EVERY = 32
_REACH = 4.0
"""An ordinary record is at most so many quartile ranges past the median. The newest of an even stream is at two."""
_USUAL_GAPS = 4.0
"""Two records in a row can move the clock by so many gaps between records. A longer step takes three."""
_RUN = 8
"""So many records in a row are believed for their own sake, though they do not yet move the clock."""


class Readings(NamedTuple):
    """What the clock says at each record."""

    now: Array
    believed: Array
    """The record's own time or, if that is too far ahead to be believed, the clock's."""


class Clock(msgspec.Struct):
    """The clock, with all that a checkpoint keeps of it. Its limits are those of the last review."""

    now: float = math.nan
    count: int = 0
    recent: list[float] = []
    median: float = math.nan
    reach: float = math.inf
    stride: float = math.inf
    """How far the median moved when it last did. With many records at each time, only this shows the usual step."""

    def advance(self, times: Array) -> Readings:
        """Take in the times of some records. One whose time is NaN has no say."""
        has_time = ~np.isnan(times)
        parts, given = [np.array([[self.now], [math.nan]])], times[has_time]
        while len(given):
            size = 1 if self.count < _WINDOW else len(given)  # a young clock is reviewed after every record
            parts.append(self._advance(given[:size]))
            given = given[parts[-1].shape[1] :]
        now, believed = np.hstack(parts)[:, has_time.cumsum()]
        return Readings(now, np.where(has_time, believed, times))

    def peek(self, times: Array) -> Readings:
        """What `advance` would say of each record, if that came next."""
        runs = np.column_stack([np.tile(self._latest(_RUN - 1), (len(times), 1)), times])
        proposed, limit = self._judge(runs, self.median, self.reach, self.stride)
        now = np.fmax(self.now, np.where(np.isnan(times), np.nan, proposed))
        return Readings(now, np.where(times > limit, np.fmax(now, runs.min(axis=1)), times))

    def _advance(self, times: Array) -> Array:
        """The two rows of `Readings`. It stops early after a record at which the clock goes back."""
        width = min(self.count + 1, _WINDOW)
        every = _REVIEW_EVERY if self.count >= _WINDOW else 1
        reviews = np.arange(-(self.count + 1) % every, len(times), every)
        past = np.concatenate([self._latest(_WINDOW - 1), times])
        windows = sliding_window_view(past, _WINDOW)[reviews, -width:]
        low, middle, high = np.sort(windows)[:, np.arange(1, 4) * (width - 1) // 4].T
        medians = np.concatenate([[self.median], middle])
        reaches = np.concatenate([[self.reach], _REACH * np.minimum(middle - low, high - middle)])
        strides = np.concatenate([[self.stride], np.abs(np.diff(medians))])
        strides = strides[np.maximum.accumulate(np.arange(len(strides)) * (strides > 0))]

        last_review = np.searchsorted(reviews, np.arange(len(times)))
        runs = sliding_window_view(past[_WINDOW - _RUN :], _RUN)
        proposed, limit = self._judge(runs, medians[last_review], reaches[last_review], strides[last_review])
        now = np.fmax(self.now, np.fmax.accumulate(proposed))
        believed = times.copy()
        if (wild := np.flatnonzero(times > limit)).size:
            believed[wild] = np.fmax(now[wild], runs[wild].min(axis=1))

        newest = np.sort(windows[:, -_REVIEW_EVERY:])[:, (min(width, _REVIEW_EVERY) - 1) // 2]
        gone_back = np.flatnonzero(np.maximum(high, newest) + reaches[1:] < now[reviews])
        done = int(gone_back[0]) + 1 if gone_back.size else len(reviews)
        taken = int(reviews[done - 1]) + 1 if gone_back.size else len(times)
        self.median, self.reach, self.stride = (float(values[done]) for values in (medians, reaches, strides))
        self.now = self.median if gone_back.size else float(now[-1])
        self.count += taken
        self.recent = past[: _WINDOW - 1 + taken][-min(self.count, _WINDOW) :].tolist()
        return np.stack([now[:taken], believed[:taken]])

    def _latest(self, count: int) -> Array:
        """The last times, filled up in front with infinity, which no minimum takes."""
        recent = self.recent[-count:]
        return np.array([math.inf] * (count - len(recent)) + recent)

    def _judge(
        self, runs: Array, median: Array | float, reach: Array | float, stride: Array | float
    ) -> tuple[Array, Array | float]:
        """For records that each end one of ``runs``: the time that it proposes, and how far it can be believed."""
        of_two = np.minimum(runs[:, -1], runs[:, -2])
        of_three = np.minimum(of_two, runs[:, -3])
        gap = reach / max(min(self.count, _WINDOW), 1)
        agreed = np.where(of_two - of_three <= _USUAL_GAPS * gap, of_two, of_three)
        if self.count < _RUN:  # the quartiles say nothing yet
            return of_two, math.inf
        proposed = np.fmax(np.where(agreed <= median + reach, agreed, np.nan), median)
        return proposed, median + np.maximum(reach, _REACH * stride) if self.count >= 4 * _RUN else math.inf
