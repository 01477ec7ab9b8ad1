"""Mixing the tracks, and scoring them for the weighter. A track that scores NaN has no say."""

import math

from driftd import Array, Feedback, add_scaled, blend, kernel
from driftd_plugins.stages._ensemble import Ensemble
from driftd_plugins.stages.tracks.key import Key

WORST_LOSS = 50.0
_MEMORY = 64.0
_FURTHEST_FROM_MEDIAN = 4.0
"""How many typical errors a track may be from the median."""


@kernel
def fading(count: float) -> float:
    """The weight of the newest value in a running mean."""
    return 1 / _MEMORY if count >= _MEMORY else 1 / count


@kernel
def mix_scores(key: Key, ensemble: Ensemble, mixed: Array) -> None:
    """The weighted mean, in which no track may be far from the weighted median.

    That keeps a track that goes wrong harmless until late labels can tell on it.
    """
    for output in range(len(mixed)):
        mean, variance = mean_within(key, ensemble, output, key.labels.scaler.center[output], math.inf)
        noise = key.labels.noise[output]
        if len(ensemble.weights) > 2 and 0 < noise * noise < variance:
            mean = mean_within(key, ensemble, output, median(key, ensemble, output), _FURTHEST_FROM_MEDIAN * noise)[0]
        mixed[output] = mean


@kernel
def mean_within(key: Key, ensemble: Ensemble, output: int, pivot: float, reach: float) -> tuple[float, float]:
    """The weighted mean and variance of the scores, each cut to within reach of a pivot."""
    total = squares = weight = 0.0
    for member in range(len(ensemble.weights)):
        offset = key.tracks.scores[ensemble.members[member], output] - pivot
        if not math.isnan(offset):
            if abs(offset) > reach:
                offset = math.copysign(reach, offset)
            total += ensemble.weights[member] * offset
            squares += ensemble.weights[member] * offset * offset
            weight += ensemble.weights[member]
    if not weight > 0:
        return 1 / len(key.labels.standardised) if key.classify else pivot, 0.0
    mean = total if abs(weight - 1) < 1e-12 else total / weight
    return pivot + mean, squares / weight - mean * mean


@kernel
def median(key: Key, ensemble: Ensemble, output: int) -> float:
    best, least = 0.0, math.inf
    for member in range(len(ensemble.weights)):
        score, distance = key.tracks.scores[ensemble.members[member], output], 0.0
        # A median's weight is rarely tiny, and a neighbour will do when it is.
        if math.isnan(score) or (ensemble.weights[member] < 0.01 and least < math.inf):
            continue
        for other in range(len(ensemble.weights)):
            gap = abs(key.tracks.scores[ensemble.members[other], output] - score)
            distance += 0.0 if math.isnan(gap) else ensemble.weights[other] * gap
        if distance < least:
            best, least = score, distance
    return best


@kernel
def mix_parameters(key: Key, thetas: Array) -> None:
    """Set the last of ``thetas`` to the weighted mean of the others."""
    weights, mix = key.ensemble.weights, thetas[len(thetas) - 1]
    for output in range(mix.shape[0]):
        last = len(weights) - 1
        first_weight, last_weight = weights[0], weights[last] if last else 0.0
        blend(mix[output], thetas[0, output], first_weight, thetas[last, output], last_weight)
        for track in range(1, last):
            add_scaled(mix[output], thetas[track, output], weights[track])


@kernel
def reweigh(key: Key, scores: Array, outputs: int, lead: int, weight: float) -> None:
    """Update the weights of a group of leads from each track's squared error (for classes, Brier score)."""
    if not key.classify:
        outputs = len(key.labels.y)  # the same number, but the compiler may know this one
    running = key.leads[lead - 1].running_loss if lead > 0 else key.tracks.running_loss
    losses, mix = key.tracks.losses, len(key.tracks.losses) - 1
    rate = fading(key.clock.labels - key.clock.delay) if running[mix] else 1.0
    for track in range(mix + 1):
        total = 0.0
        for output in range(outputs):
            error = (key.labels.y[output] - scores[track, output]) * (key.labels.scaler.inverse[output] or 1.0)
            total += error * error
        losses[track] = total
        if math.isfinite(losses[track]):
            running[track] += rate * (losses[track] - running[track])
    unit = weight * (4.0 if key.classify else 1 / max(running[mix], 1e-300))
    for track in range(mix + 1):
        losses[track] = losses[track] * unit if losses[track] * unit < WORST_LOSS else WORST_LOSS
    for ensemble in (ensemble_for(key, lead), key.reactive):
        if len(ensemble.weights) < 2:
            break
        for member in range(len(ensemble.weights)):
            ensemble.losses[member] = losses[ensemble.members[member]]
        ensemble.weighter.update(ensemble.weights, Feedback(ensemble.losses, losses[mix], key.clock.delay))
        ensemble.normalise()


@kernel
def ensemble_for(key: Key, lead: int) -> Ensemble:
    return key.leads[lead - 1].ensemble if lead > 0 else key.ensemble
