"""The losses that step rules descend."""

import math
from typing import Literal

from driftd import Array, Example, add_scaled, kernel
from driftd_plugins._softmax import softmax

Loss = Literal["auto", "squared", "huber", "logistic", "softmax"]
"""``auto`` is squared for regression and softmax for classes; ``logistic`` is one against the rest."""

_HUBER = 1.345 * math.sqrt(math.pi / 2)  # 1.345 σ, in mean absolute errors


@kernel
def to_residuals(loss: Loss, scores: Array, example: Example) -> None:
    """Replace each score by −∂loss/∂score."""
    if loss == "softmax" or (loss == "auto" and example.classes):
        softmax(scores)
    for o in range(len(scores)):
        if loss == "logistic":
            scores[o] = 0.5 + 0.5 * math.tanh(scores[o] / 2)
        scores[o] = example.y[o] - scores[o]
        if loss == "huber":
            corner = _HUBER * example.noise or 1.0
            scores[o] = min(max(scores[o], -corner), corner)


@kernel
def add_outer(theta: Array, rate: float, residuals: Array, direction: Array) -> None:
    """θ += rate · residuals ⊗ direction."""
    for o in range(len(residuals)):
        add_scaled(theta[o], direction, rate * residuals[o])
