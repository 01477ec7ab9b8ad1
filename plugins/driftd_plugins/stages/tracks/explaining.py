"""Splits the first guess among a record's fields, at the moment when it is made."""

import math

from driftd import Array, dot, kernel
from driftd_plugins._softmax import softmax
from driftd_plugins.stages.tracks.key import Key
from driftd_plugins.stages.tracks.values import TrackValues


@kernel
def explain(key: Key, weights: Array, mixed: Array, operation: TrackValues) -> None:
    """Fill the accounts of a record that the tracks have just answered. With these weights they said ``mixed``."""
    output = -1
    for place in range(min(len(operation.explained), len(mixed))):
        shares, output = operation.shares[place], next_likeliest(mixed, output) if key.classify else place
        if output < 0:
            return
        operation.explained[place] = key.classes[output] if key.classify else output
        total = 0.0
        for track in range(len(key.tracks.wiring)):
            total += 0.0 if math.isnan(key.tracks.scores[track, 0]) else weights[track]
        for track in range(len(key.tracks.wiring)):
            if weights[track] > 0 and not math.isnan(key.tracks.scores[track, 0]):
                if key.classify:
                    operation.typical[place] += add_chance(key, track, output, weights[track] / total, shares)
                else:
                    theta, share = key.tracks.before[track, output], weights[track] / total
                    operation.typical[place] += share * dot(theta, key.features.scaler.center)
                    add_terms(key, theta, share, shares)


@kernel
def next_likeliest(chances: Array, last: int) -> int:
    """The output that follows ``last`` in order of falling chance; the first if that is -1."""
    best = -1
    for o in range(len(chances)):
        follows = last < 0 or chances[o] < chances[last] or (chances[o] == chances[last] and o > last)
        if follows and (best < 0 or chances[o] > chances[best]):
            best = o
    return best


@kernel
def add_terms(key: Key, theta: Array, factor: float, shares: Array) -> None:
    """Each coefficient times its feature's distance from the typical value. A field's categories add up."""
    x, center = key.features.x, key.features.scaler.center
    for j in range(1, len(x)):
        shares[key.column[j]] += factor * theta[j] * (x[j] - center[j])


@kernel
def add_chance(key: Key, track: int, output: int, share: float, shares: Array) -> float:
    """Share out a track's change in a class's probability as the fields share the change in its log odds.

    Each rival class counts by its mean probability at the two ends, so with two classes this is exact.
    Returns what the track adds to the chance of a typical record.
    """
    theta, chances, typical = key.tracks.before[track], key.tracks.scores[track], key.tracks.step_scores[track]
    for o in range(len(chances)):
        typical[o] = dot(theta[o], key.features.scaler.center)
    softmax(typical)
    moved = 0.0
    for o in range(len(chances)):
        moved += (chances[o] + typical[o]) * (lift(key, theta[output]) - lift(key, theta[o]))
    slope = share * (chances[output] - typical[output]) / moved if abs(moved) > 1e-12 else 0.0
    for o in range(len(chances)):
        if o != output:
            add_terms(key, theta[output], slope * (chances[o] + typical[o]), shares)
            add_terms(key, theta[o], -slope * (chances[o] + typical[o]), shares)
    return float(share * typical[output])


@kernel
def lift(key: Key, theta: Array) -> float:
    return dot(theta, key.features.x) - dot(theta, key.features.scaler.center)
