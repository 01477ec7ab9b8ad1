"""Mixing the tracks, and scoring them for the weighter. A track that scores NaN has no say."""

import math

from driftd.contracts.learning import Feedback
from driftd.contracts.plugin import Array, kernel
from driftd.engine.structures import Ensemble, Key

WORST_LOSS = 50.0
_MEMORY = 64.0


@kernel
def mix_scores(key: Key, ensemble: Ensemble, mixed: Array) -> None:
    for output in range(len(mixed)):
        total = weight = 0.0
        for member in range(len(ensemble.weights)):
            score = key.scores[ensemble.members[member], output]
            if not math.isnan(score):
                total += ensemble.weights[member] * score
                weight += ensemble.weights[member]
        if weight > 0:
            mixed[output] = total / weight
        else:
            mixed[output] = 1 / len(mixed) if key.classify else key.labels.center[output]


@kernel
def mix_parameters(key: Key, thetas: Array) -> None:
    """Set the last of ``thetas`` to the weighted mean of the others."""
    weights, mix = key.ensemble.weights, thetas[len(thetas) - 1]
    for output in range(mix.shape[0]):
        last = len(weights) - 1
        first_weight, last_weight = weights[0], weights[last] if last else 0.0
        for j in range(mix.shape[1]):
            mix[output, j] = first_weight * thetas[0, output, j] + last_weight * thetas[last, output, j]
        for track in range(1, last):
            for j in range(mix.shape[1]):
                mix[output, j] += weights[track] * thetas[track, output, j]


@kernel
def reweigh(key: Key, scores: Array, outputs: int) -> None:
    """Turn what each track predicted into a squared error (for classes, the Brier score) on a steady scale, and update the weights."""
    losses, running, mix = key.losses, key.running_loss, len(key.losses) - 1
    rate = 1 / min(key.clock.labels - key.clock.delay, _MEMORY) if running[mix] else 1.0
    for track in range(mix + 1):
        total = 0.0
        for output in range(outputs):
            error = (key.target[output] - scores[track, output]) * (key.labels.inverse[output] or 1.0)
            total += error * error
        losses[track] = total
        if math.isfinite(losses[track]):
            running[track] += rate * (losses[track] - running[track])
    unit = 4.0 if key.classify else 1 / max(running[mix], 1e-300)
    for track in range(mix + 1):
        losses[track] = losses[track] * unit if losses[track] * unit < WORST_LOSS else WORST_LOSS
    for ensemble in (key.ensemble, key.reactive):
        weights, total = ensemble.weights, 0.0
        if len(weights) < 2:
            continue
        for member in range(len(weights)):
            ensemble.losses[member] = losses[ensemble.members[member]]
        ensemble.weighter.update(weights, Feedback(ensemble.losses, losses[mix], key.clock.delay))
        for member in range(len(weights)):
            total += weights[member]
        for member in range(len(weights)):
            weights[member] = weights[member] / total if 0 < total < math.inf else 1 / len(weights)
