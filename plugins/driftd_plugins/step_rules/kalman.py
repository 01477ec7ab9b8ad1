import math
from typing import Any

from driftd import Array, Example, State, StepRule, add_scaled, dot, kernel
from driftd_plugins._checks import require
from driftd_plugins.step_rules.losses import Loss, add_outer, to_residuals

_WIDEST = 1e7
_STEEPEST = 100.0
"""The most by which a class's score may rise over one spread of the features."""


def _block(rule: Any, shape: Any) -> int:
    return int(min(shape.features, rule.width))


class Kalman(StepRule):
    """A Kalman filter for a θ that walks at random: P ← P + Q, K = Px / (1 + xᵀPx), θ ← θ + K·residual.

    Q is ``noise`` on every parameter plus ``level`` on the intercept, for each typical gap between
    labels, as shares of the label's noise variance. Q takes no coefficient's variance past ``prior``. The first
    ``width`` parameters have a full covariance and the others a diagonal one, so ``width=0`` is the
    diagonal form. K depends on the features alone, so outputs and tracks share it. For classes the
    residual is multiplied by ``boost``, which stands in for the inverse curvature of the loss. A record's
    weight divides its noise.
    """

    name = "kalman"
    shared = True
    noise: float = 1e-4
    level: float = 0.0
    prior: float = 4.0
    width: int = 32
    boost: float = 2.0
    loss: Loss = "auto"

    covariance = State(_block, _block)
    """P off the diagonal."""
    variance = State("features")
    gain = State("features")
    center = State("features")
    scale = State("features", fill=-1.0)
    """The standard units that P is in."""

    def __post_init__(self) -> None:
        require(min(self.noise, self.level, self.width) >= 0, "noise, level and width cannot be negative")
        require(0 < self.prior <= 1e6 and self.boost > 0, "prior must be in (0, 1e6] and boost positive")

    @kernel
    def prepare(self, example: Example) -> None:
        x, gain, variance, block = example.x, self.gain, self.variance, self.covariance
        for j in range(len(x)):
            if example.scale[j] != self.scale[j] or example.center[j] != self.center[j]:
                self.change_units(j, example.center[j], example.scale[j])
        variance[0] += (self.noise + self.level) * example.gap  # every label holds this one down
        for j in range(1, len(x)):
            variance[j] += min(self.noise * example.gap, max(self.prior - variance[j], 0.0))
        full = len(block)
        for i in range(len(x)):
            gain[i] = variance[i] * x[i] + (dot(block[i], x[:full]) if i < full else 0.0)
        # P ← P − ggᵀ with g = Px / √(1 + xᵀPx), which keeps P symmetric to the last bit.
        root = 1 / math.sqrt(1 / example.weight + max(dot(gain, x), 0.0))
        for j in range(len(x)):
            gain[j] *= root
        for i in range(full):
            add_scaled(block[i], gain[:full], -gain[i])
            block[i, i] = 0.0
        for j in range(len(x)):
            variance[j] = max(variance[j] - gain[j] * gain[j], 0.0)
            gain[j] *= root

    @kernel
    def change_units(self, j: int, center: float, scale: float) -> None:
        """Carry P over to a feature's new center and scale. Without this it is sure of early mistakes."""
        block, variance = self.covariance, self.variance
        if j and scale > self.scale[j] / 8 > 0:
            shift = (center - self.center[j]) / self.scale[j]  # so much of θ[j] moves into the intercept
            if j < len(block):
                variance[0] += shift * (2 * block[0, j] + shift * variance[j])
                for i in range(1, len(block)):
                    block[0, i] = block[i, 0] = block[0, i] + shift * (variance[j] if i == j else block[j, i])
                self.stretch(0, 1.0)
            self.stretch(j, scale / self.scale[j])
        else:  # a new feature, or one that was too narrow to learn anything from
            self.stretch(j, 0.0)
            variance[j] = self.prior
        self.center[j], self.scale[j] = center, scale

    @kernel
    def stretch(self, j: int, factor: float) -> None:
        """Scale one parameter, but keep its variance within what floats can work with."""
        if self.variance[j] * factor * factor > _WIDEST:
            factor = math.sqrt(_WIDEST / self.variance[j])
        self.variance[j] *= factor * factor
        if j < len(self.covariance):
            for i in range(len(self.covariance)):
                self.covariance[i, j] = self.covariance[j, i] = self.covariance[i, j] * factor

    @kernel
    def step(self, theta: Array, scores: Array, example: Example) -> None:
        to_residuals(self.loss, scores, example)
        add_outer(theta, self.boost if example.classes else 1.0, scores, self.gain)
        if example.classes:
            flatten(theta)


@kernel
def flatten(theta: Array) -> None:
    """Where classes separate, ever steeper is ever better. Scale θ back, which leaves the boundaries where they are."""
    steepest = 0.0
    for output in range(len(theta)):
        slopes = theta[output, 1:]
        steepest = max(steepest, dot(slopes, slopes))
    for output in range(len(theta) if steepest > _STEEPEST**2 else 0):
        for j in range(theta.shape[1]):
            theta[output, j] *= _STEEPEST / math.sqrt(steepest)
