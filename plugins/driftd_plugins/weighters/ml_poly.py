from driftd import Array, Feedback, State, Weighter, kernel


class MlPoly(Weighter):
    """ML-Poly (Gaillard, Stoltz & van Erven, 2014), which needs no rate: w ∝ max(R, 0) / (1 + Σr²).

    r is the mean loss under w less a track's own, and R is its sum so far.
    """

    name = "ml-poly"

    regret = State("tracks")
    squares = State("tracks", fill=1.0)

    @kernel
    def update(self, weights: Array, feedback: Feedback) -> None:
        mean = 0.0
        for i in range(len(weights)):
            mean += weights[i] * feedback.losses[i]
        for i in range(len(weights)):
            regret = mean - feedback.losses[i]
            self.regret[i] += regret
            self.squares[i] += regret * regret
            weights[i] = max(self.regret[i], 0.0) / self.squares[i]
