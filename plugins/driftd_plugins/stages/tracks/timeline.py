"""Where a record stands in its key's time: how far ahead it is, and whether its label is news."""

import math

from driftd import Array, Frame, Scalar, State, kernel
from driftd_plugins.stages._shared import IN_HISTORY, LEADS, NEWS, OLD
from driftd_plugins.stages.tracks.clock import Clock

LATE = -1
"""In place of a group, for a record that was already old when it came."""

_OLD_PACES, _OLD_SECONDS = 64.0, 3600.0
"""An old record lies at least so far behind the key's last label."""
_SLOW_PACES, _WEEK = 8.0, 7 * 86400.0
"""Where labels come slowly, so many paces are enough if they make a week."""
_MOST_STANDING = 20_000.0

OUTCOMES = 128
"""So many of a key's last outcomes are recognised when they come again."""
_CREDIT, _MOST_CREDIT, _FAR_REQUEST = 64.0, 2048.0, 8.0
"""Each request in the furthest group earns credit. One `_FAR_REQUEST` times further than any other starts anew."""
_OVERLAP, _MOST_OVERLAP = 8.0, 8192.0
"""A request that lies well before the furthest outweighs so many that do not."""
_SHORTEST_SWEEP, _RUNS = 4.0, 8.0
"""Records that alternate with labels by chance come in runs of about two. The usual run is a mean over so many."""


class Timeline(Frame):
    """Tells news from labels that are old. It is used only with ``--time``."""

    standing = Scalar()
    """The labels since time last leapt ahead, less the old ones. A wild date so costs no more labels than it had."""
    backfill = Scalar(math.inf)
    """Where the current run of old labels began."""
    history_end = Scalar(-math.inf)

    @kernel
    def verdict(self, clock: Clock, time: float, lead: int) -> int:
        if time <= self.history_end:
            return IN_HISTORY
        if lead == LATE and self.standing and is_far(clock, clock.time - time):
            self.backfill = min(self.backfill, time)
            # A run that goes on until it has half caught up is no backfill: time has gone back.
            if time - self.backfill < clock.time - time:
                self.standing -= 1
                return OLD
        leaps = clock.labels > 0 and is_far(clock, abs(time - clock.time))
        self.standing, self.backfill = 1.0 if leaps else min(self.standing + 1, _MOST_STANDING), math.inf
        return NEWS


class Requests(Frame):
    """How far ahead a key is asked to predict, and the outcomes that may come again. It needs ids and times."""

    furthest = Scalar(-math.inf)
    """The latest time that has been predicted."""
    in_a_row = Scalar()
    """How many predictions there have been since the last label."""
    usual_run = Scalar()
    sweep = Scalar()
    """The longest lead that a run of predictions has reached step by step, as through the hours of tomorrow."""
    credit = Scalar()
    """For how many more labels those two hold, unless the furthest group is asked for. So a wild date passes."""
    overlap = Scalar()
    """Positive while requests often go back over times that have been asked for."""
    times = State("outcomes", fill=math.nan)
    checksums = State("outcomes")
    count = Scalar()
    """A ring of the last outcomes. A checksum covers the label and the features."""

    @kernel
    def group_of(self, clock: Clock, time: float, peek: bool) -> int:
        if not clock.labels:
            if not peek:
                self.overlap = min(self.overlap + _OVERLAP * (time < self.furthest), _MOST_OVERLAP)
                self.furthest, self.credit = max(self.furthest, time), _CREDIT
            return 0
        lead = max(time - clock.time, clock.pace / 2)
        if not lead > 0:
            return 0
        reached = max(self.furthest - clock.time, clock.pace / 2)
        longest = max(reached, self.sweep) or lead
        group = halvings(longest, lead)
        if not peek:
            self.in_a_row += 1
            if not group:
                self.credit = min(self.credit + _CREDIT, _MOST_CREDIT) if lead < _FAR_REQUEST * longest else _CREDIT
            believed = min(lead, 2 * longest)  # so that one wild date shifts the groups by only one
            self.furthest = max(self.furthest, min(time, clock.time + believed))
            swept = min(believed, self.in_a_row * clock.pace)
            self.sweep = max(self.sweep, swept) if self.usual_run >= _SHORTEST_SWEEP else 0.0
            self.overlap = min(max(self.overlap + (_OVERLAP if halvings(reached, lead) else -1), 0.0), _MOST_OVERLAP)
        return group

    @kernel
    def is_echo(self, time: float, values: Array, label: Array) -> bool:
        """Take in a label. Records that look alike are separate outcomes, unless the requests overlap."""
        if self.in_a_row:
            self.usual_run += (self.in_a_row - self.usual_run) / _RUNS
        self.in_a_row = 0.0
        if self.overlap:
            checksum = checksum_of(label, checksum_of(values[1:], 0.0))
            for slot in range(len(self.times)):
                if self.times[slot] == time and self.checksums[slot] == checksum:
                    return True
            slot = int(self.count) % len(self.times)
            self.times[slot], self.checksums[slot], self.count = time, checksum, self.count + 1
        self.credit = max(self.credit - 1, 0.0)
        if not self.credit:
            self.furthest, self.sweep, self.overlap = -math.inf, 0.0, 0.0
        return False


@kernel
def lead_of(requests: Requests, clock: Clock, time: float, peek: bool) -> int:
    """The group of a record's lead, or `LATE`."""
    if clock.labels and is_far(clock, clock.time - time):
        return LATE
    return requests.group_of(clock, time, peek) if len(requests.times) else 0


@kernel
def halvings(longest: float, lead: float) -> int:
    return min(int(math.log2(max(longest / lead, 1.0)) + 0.5), LEADS - 1)


@kernel
def is_far(clock: Clock, gap: float) -> bool:
    usual = min(_OLD_PACES * clock.pace, max(_SLOW_PACES * clock.pace, _WEEK))
    return bool(clock.pace > 0 and gap > max(usual, _OLD_SECONDS))


@kernel
def checksum_of(values: Array, start: float) -> float:
    for j in range(len(values)):
        start += (0.7 if math.isnan(values[j]) else values[j]) * math.sqrt(2.0 + j + len(values))
    return start
