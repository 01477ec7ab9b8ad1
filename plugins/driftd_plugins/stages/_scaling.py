"""A robust center and scale for each column of a stream.

θ stays in the user's units, and the scale only shapes each step, so a change of scale is never
mistaken for drift. The estimate moves at the end of each epoch, and epochs double up to a limit:
that costs no division for most records, and soon forgets a wild first value.
"""

import math

from driftd import Frame, State, kernel

REACH = 12.0
"""A value further than this many scales from the center is cut back."""
_LONGEST_EPOCH = 256.0
_NEGLIGIBLE = 1e-100


class Scaler(Frame):
    """The center and scale of each column, and the sums of the epoch under way."""

    center = State("features")
    scale = State("features")
    """0 while the column has been constant."""
    inverse = State("features")
    epoch = State("features")
    """The length of the current epoch; 0 before the column's first value."""
    count = State("features")
    total = State("features")
    squares = State("features")
    widest = State("features")
    outliers = State("features")
    """How many values in a row were out of reach."""

    @kernel
    def limit(self, j: int, value: float) -> float:
        """The value as the model sees it: the center if it is missing, and never out of reach."""
        center, reach = self.center[j], REACH * self.scale[j]
        if abs(value - center) <= reach:
            return value
        return float(center if math.isnan(value) else center + math.copysign(reach, value - center))

    @kernel
    def see(self, j: int, value: float) -> float:
        """Take in one value. Returns the factor by which the scale has just changed."""
        deviation, scale = value - self.center[j], self.scale[j]
        if self.epoch[j] == 0:
            self.center[j], self.epoch[j] = value, 2.0
            return 1.0
        if abs(deviation) > REACH * scale + _NEGLIGIBLE:
            self.outliers[j] += 1
            if scale == 0 or self.epoch[j] < 16 or self.outliers[j] >= 3:
                self.begin_epoch(j, abs(deviation), min(self.epoch[j], 8.0))
                return abs(deviation) / scale if scale else 1.0
            deviation = math.copysign(REACH * scale, deviation)
        else:
            self.outliers[j] = 0.0
        self.count[j] += 1
        self.total[j] += deviation
        self.squares[j] += deviation * deviation
        self.widest[j] = max(self.widest[j], abs(deviation))
        if self.count[j] < self.epoch[j]:
            return 1.0
        self.end_epoch(j)
        return self.scale[j] / scale if scale else 1.0

    @kernel
    def end_epoch(self, j: int) -> None:
        old, shift = self.scale[j], self.total[j] / self.count[j]
        variance = max(self.squares[j] / self.count[j] - shift * shift, 0.0)
        # The second term keeps a rare flag within reach.
        scale = max(math.sqrt(variance), (self.widest[j] - abs(shift)) / 4)
        if scale <= max(_NEGLIGIBLE, 1e-6 * abs(shift)):
            scale, weight = old, 1.0 if abs(shift) > old / 2 else 0.5
        elif 32 * scale < old and self.epoch[j] >= 8:
            weight = 1.0
        else:
            weight = 0.5 if self.epoch[j] < _LONGEST_EPOCH else 0.125
            scale = math.sqrt((1 - weight) * (old * old + weight * shift * shift) + weight * scale * scale)
        self.center[j] += weight * shift
        self.begin_epoch(j, scale, min(2 * self.epoch[j], _LONGEST_EPOCH))

    @kernel
    def begin_epoch(self, j: int, scale: float, length: float) -> None:
        self.scale[j], self.inverse[j], self.epoch[j] = scale, 1 / scale if scale else 0.0, length
        self.count[j] = self.total[j] = self.squares[j] = self.widest[j] = self.outliers[j] = 0.0
