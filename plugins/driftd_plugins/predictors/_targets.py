"""What the built-in predictors aim at: the label's distance from an anchor, or the log odds beyond it.

The anchor is the first guess, or else the center, which leaves a predictor free of a guess that is poor.
"""

import math

from driftd import Array, Query, kernel
from driftd_plugins._softmax import softmax
from driftd_plugins._squash import squash, unsquash


@kernel
def target_of(label: float, query: Query, o: int, free: bool) -> float:
    if free:
        return squash((label - query.center[o]) / query.spread[o])
    return squash((label - query.guess[o]) / query.error[o])


@kernel
def offset_of(query: Query, o: int, free: bool) -> float:
    """What is added to a class's score."""
    return math.log(query.center[o] if free else query.guess[o])


@kernel
def to_prediction(scores: Array, query: Query, free: bool) -> None:
    """Turn a predictor's own scores, in place, into numbers or probabilities."""
    for o in range(len(scores)):
        if query.classes:
            scores[o] += offset_of(query, o, free)
        elif free:
            scores[o] = query.center[o] + query.spread[o] * unsquash(scores[o])
        else:
            scores[o] = query.guess[o] + query.error[o] * unsquash(scores[o])
    if query.classes:
        softmax(scores)


@kernel
def usable(value: float) -> float:
    """An input, which may be raw, as a model that wants standard units can take it."""
    return min(max(value, -100.0), 100.0) if value == value else 0.0
