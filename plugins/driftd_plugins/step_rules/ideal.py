from driftd import Array, Example, StepRule, kernel
from driftd_plugins._checks import require


class Ideal(StepRule):
    """The paper's step α(θ − θ̂), for a moving point: the label is θ and the intercepts are θ̂."""

    name = "ideal"
    tasks = ("regression",)
    shared = True
    alpha: float = 0.1

    def __post_init__(self) -> None:
        require(0 < self.alpha <= 1, "alpha must be in (0, 1]")

    @kernel
    def step(self, theta: Array, scores: Array, example: Example) -> None:
        for o in range(len(scores)):
            theta[o, 0] += self.alpha * (example.y[o] - scores[o])
