import math

from driftd import Array, kernel


@kernel
def softmax(scores: Array) -> None:
    """Turn scores, in place, into probabilities."""
    top, total = -math.inf, 0.0
    for o in range(len(scores)):
        top = max(top, scores[o])
    for o in range(len(scores)):
        scores[o] = math.exp(scores[o] - top) if scores[o] != top else 1.0
        total += scores[o]
    for o in range(len(scores)):
        scores[o] /= total
