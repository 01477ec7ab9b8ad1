"""A key's sense of time: where its θ stands, how fast labels come, and how far to extrapolate."""

from driftd import Frame, Scalar, Span, State, kernel

_SAMPLES = 5


class Clock(Frame):
    """The time of a key's θ, and the pace and delay of its labels."""

    time = Scalar()
    """The time of the last label. It follows every label, backwards too, so no date can jam it."""
    labels = Scalar()
    delay = Scalar()
    """How many labels were learned while the last one was awaited."""
    pace = Scalar()
    """The median of the mean gaps in the last few blocks of labels; 0 until time has passed."""
    paces = State(_SAMPLES)
    blocks = Scalar()
    block_time = Scalar()
    block_labels = Scalar()

    @kernel
    def span(self, end: float) -> Span:
        start = self.time if self.labels else end
        pace = self.pace or abs(end - start) or 1.0
        horizon = pace * max(min(max(self.labels, 64.0), 1000.0), 2 * self.delay)
        return Span(start, end, min(max(end - start, -horizon), horizon), pace)

    @kernel
    def advance(self, time: float) -> None:
        if not self.labels:
            self.block_time = time
        elif self.labels - self.block_labels >= min(self.labels / 8, 64.0) and time != self.block_time:
            sample = abs(time - self.block_time) / (self.labels - self.block_labels)
            self.paces[int(self.blocks) % _SAMPLES] = sample
            self.blocks += 1
            self.block_time, self.block_labels = time, self.labels
            self.pace = self.median(min(int(self.blocks), _SAMPLES))
        self.time = time
        self.labels += 1

    @kernel
    def median(self, count: int) -> float:
        best = 0.0
        for i in range(count):
            below = 0
            for j in range(count):
                below += int(self.paces[j] < self.paces[i])
            if 2 * below < count:
                best = max(best, self.paces[i])
        return best
