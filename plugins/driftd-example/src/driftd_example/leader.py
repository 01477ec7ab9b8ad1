import statistics

from driftd import Array, Feedback, Scalar, State, Weighter


class Leader(Weighter):
    """All the weight goes to the track with the least median loss over a window.

    It is ordinary Python, free to call any library, so the loop runs interpreted with it.
    """

    name = "leader"
    window: int = 25

    losses = State("tracks", "window")
    count = Scalar()

    def update(self, weights: Array, feedback: Feedback) -> None:
        self.losses[:, int(self.count) % self.window] = feedback.losses
        self.count += 1
        medians = [statistics.median(row[: int(self.count)]) for row in self.losses]
        weights[:] = [median == min(medians) for median in medians]
