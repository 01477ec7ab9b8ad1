from driftd import Array, DriftFamily, Duration, Span, kernel


class Decay(DriftFamily):
    """The features' effects wear off, by half in each ``half_life``."""

    name = "decay"
    half_life: Duration = 1000.0

    def __post_init__(self) -> None:
        if self.half_life <= 0:
            raise ValueError("half_life must be positive")

    @kernel
    def move(self, theta: Array, span: Span) -> None:
        left = 0.5 ** (max(span.elapsed, 0.0) / self.half_life)
        for o in range(theta.shape[0]):
            for j in range(1, theta.shape[1]):
                theta[o, j] *= left
