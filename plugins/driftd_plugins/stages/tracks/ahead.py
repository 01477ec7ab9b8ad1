"""The tracks moved on to the times that are forecast."""

import math

from driftd import assign, dot, kernel
from driftd_plugins.stages.tracks.key import END_FAMILY, FIRST_FAMILY, Key
from driftd_plugins.stages.tracks.values import TrackValues

_LEAST = 0.1
"""A track with less than this share of the greatest weight is not worth moving."""


@kernel
def look_ahead(key: Key, operation: TrackValues) -> None:
    """Say what the mix would predict for a record whose features are all typical: now, and at each horizon."""
    for h in range(len(operation.due) if math.isnan(operation.time) else 0):
        operation.due[h] += operation.moment
    if not key.clock.labels:
        return
    weights, center, total = key.ensemble.weights, key.features.scaler.center, 0.0
    least = 0.0
    for weight in weights:
        least = max(least, _LEAST * weight)
    operation.ahead[:], operation.typical_now[:] = 0.0, 0.0
    for track in range(len(weights)):
        if weights[track] < least:
            continue
        total += weights[track]
        moved, theta, wiring = key.tracks.before[track], key.tracks.theta[track], key.tracks.wiring[track]
        for output in range(len(theta)):
            operation.typical_now[output] += weights[track] * dot(theta[output], center)
        for h in range(len(operation.due)):
            for output in range(len(theta)):
                assign(moved[output], theta[output])
            for family in range(wiring[FIRST_FAMILY], wiring[END_FAMILY]):
                key.tracks.families[family].move(moved, key.clock.span(operation.due[h]))
            for output in range(len(theta)):
                operation.ahead[output, h] += weights[track] * dot(moved[output], center)
    for output in range(len(operation.typical_now)):
        operation.typical_now[output] /= total or math.nan
        for h in range(len(operation.due)):
            operation.ahead[output, h] /= total or math.nan
