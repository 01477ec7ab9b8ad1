from typing import Any

from driftd import Array, Example, State, StepRule, kernel
from driftd_plugins._checks import require
from driftd_plugins.step_rules.losses import Loss, add_outer, to_residuals


def _block(rule: Any, shape: Any) -> int:
    return int(min(shape.features, rule.width))


class Kalman(StepRule):
    """A Kalman filter for a θ that walks at random: P ← P + Q, K = Px / (1 + xᵀPx), θ ← θ + K·residual.

    Q is ``noise`` on every parameter plus ``level`` on the intercept, for each typical gap between
    labels, as shares of the label's noise variance. No variance grows past ``prior``. The first
    ``width`` parameters have a full covariance and the others a diagonal one, so ``width=0`` is the
    diagonal form. K depends on the features alone, so outputs and tracks share it. For classes the
    residual is multiplied by ``boost``, which stands in for the inverse curvature of the loss.
    """

    name = "kalman"
    shared = True
    noise: float = 1e-4
    level: float = 0.0
    prior: float = 100.0
    width: int = 32
    boost: float = 2.0
    loss: Loss = "auto"

    covariance = State(_block, _block)
    """Off the diagonal only."""
    used = State("features")
    """The diagonal, as its distance below the prior, so that a new feature starts there."""
    gain = State("features")

    def __post_init__(self) -> None:
        require(min(self.noise, self.level, self.width) >= 0, "noise, level and width cannot be negative")
        require(0 < self.prior <= 1e6 and self.boost > 0, "prior must be in (0, 1e6] and boost positive")

    @kernel
    def prepare(self, example: Example) -> None:
        x, gain, used, block = example.x, self.gain, self.used, self.covariance
        used[0] -= self.level * example.gap
        for j in range(len(x)):
            used[j] = max(used[j] - self.noise * example.gap, 0.0)
            gain[j] = (self.prior - used[j]) * x[j]
        for i in range(len(block)):
            for j in range(len(block)):
                gain[j] += block[i, j] * x[i]
        variance = 0.0
        for j in range(len(x)):
            variance += gain[j] * x[j]
        inverse = 1 / (1 + max(variance, 0.0))
        for i in range(len(block)):
            for j in range(len(block)):
                block[i, j] -= gain[i] * gain[j] * inverse
            block[i, i] = 0.0
        for j in range(len(x)):
            used[j] += gain[j] * gain[j] * inverse
            gain[j] *= inverse

    @kernel
    def step(self, theta: Array, scores: Array, example: Example) -> None:
        to_residuals(self.loss, scores, example)
        add_outer(theta, self.boost if example.classes else 1.0, scores, self.gain)
