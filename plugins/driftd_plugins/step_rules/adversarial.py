import math

from driftd import Array, Example, StepRule, kernel
from driftd_plugins._checks import require


class Adversarial(StepRule):
    """The paper's adversary: as far off course as a step can be and still close in by the share α.

    That is the tangent point on the circle of radius (1 − α)·distance around the label, in the
    plane of the first two targets. It changes side every ``flip`` steps.
    """

    name = "adversarial"
    tasks = ("regression",)
    shared = True
    alpha: float = 0.1
    flip: int = 30

    def __post_init__(self) -> None:
        require(0 < self.alpha <= 1 and self.flip >= 1, "alpha must be in (0, 1] and flip at least 1")

    @kernel
    def step(self, theta: Array, scores: Array, example: Example) -> None:
        cosine = 1 - self.alpha
        sine = math.sqrt(1 - cosine * cosine) * (-1 if example.labels // self.flip % 2 else 1)
        for o in range(len(scores)):
            away = turned = scores[o] - example.y[o]
            if o < 2 <= len(scores):
                turned = cosine * away + (sine if o else -sine) * (scores[1 - o] - example.y[1 - o])
            theta[o, 0] += cosine * turned - away
