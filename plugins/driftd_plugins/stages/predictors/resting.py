"""A predictor that adds nothing to the mix rests, for longer each time, and wakes if the error rises.

It all goes by the count of labels, never by the clock, so that results repeat.
"""

import math

from driftd import Array, kernel
from driftd_plugins.stages.predictors.frames import Rest

EPOCH = 2048
"""The labels between two decisions."""
GROWN_UP = 128
"""From so many labels on, a key goes by its own weights. A younger one always has every predictor."""
_TRIAL = 8
"""No predictor rests before so many epochs."""
_WORTHWHILE = 0.001
"""The share of the loss that a predictor must save."""
_PATIENCE = 4
"""It rests after so many epochs in a row without that, since one epoch can be bad luck."""
_TELLING = 0.3
"""An epoch with a lower mean loss, as with a rare class, has had few labels that tell, and counts for less."""
_SHORTEST, _LONGEST = 4.0, 64.0
_ALARMING = 0.25
"""All wake after an epoch whose error is up by this share, unless it often swings as far, as with a rare class."""
_BLAME = 0.25
"""One that rests is given this share of the worst loss, counted from the mix's."""


@kernel
def is_resting(rest: Rest, expert: int, labels: float) -> bool:
    return bool(rest.asleep[expert] > 0 and labels >= GROWN_UP)


@kernel
def hold_back(rest: Rest, losses: Array, labels: float) -> None:
    """One that rests makes no mistakes, so its weight would grow. It must come back with a small one."""
    worst = 0.0
    for loss in losses:
        worst = max(worst, loss)
    for expert in range(1, len(losses)):
        if is_resting(rest, expert, labels):
            losses[expert] = _BLAME * worst


@kernel
def end_epoch(rest: Rest) -> None:
    """Only the least useful one goes to rest, since two that are alike each seem to be spare."""
    error = rest.loss / max(rest.terms, 1.0) * math.exp(rest.log_units / max(rest.terms, 1.0))
    rise, memory = error - rest.usual_error, min(rest.finished / EPOCH, 8.0)
    worse, idlest = rise > max(_ALARMING * rest.usual_error, 4 * rest.usual_swing), 0
    for expert in range(1, len(rest.worth)):
        if rest.asleep[expert]:
            rest.asleep[expert] = 0.0 if worse else rest.asleep[expert] - 1
            continue
        rest.idle[expert] += min(rest.loss / EPOCH / _TELLING, 1.0)
        if rest.worth[expert] > _WORTHWHILE * rest.loss:
            rest.nap[expert], rest.idle[expert] = max(rest.nap[expert] - 1, 0.0), 0.0
        elif rest.idle[expert] >= _PATIENCE and (not idlest or rest.worth[expert] < rest.worth[idlest]):
            idlest = expert
    if idlest and rest.finished >= _TRIAL * EPOCH and not worse:
        rest.asleep[idlest] = rest.nap[idlest] = min(max(2 * rest.nap[idlest], _SHORTEST), _LONGEST)
        rest.idle[idlest] = 0.0
    rest.usual_swing += (min(abs(rise), rest.usual_error) - rest.usual_swing) / memory
    rest.usual_error += rise / memory
    rest.loss = rest.log_units = rest.terms = 0.0
    for expert in range(len(rest.worth)):
        rest.worth[expert] = 0.0
