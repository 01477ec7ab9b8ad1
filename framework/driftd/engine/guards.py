"""What keeps wild features, wild labels and diverging tracks from doing lasting harm.

A raw model runs without any of this.
"""

import math

from driftd.contracts.plugin import Array, kernel
from driftd.engine.mixing import fading
from driftd.engine.scaling import REACH
from driftd.engine.structures import FAMILY_END, FAMILY_START, RULE_END, RULE_START, Key

_OUTLIER = 10.0
"""A label further than this many spreads from the prediction is cut back."""
_DIVERGED = 50.0
"""A track that answers further than this many scales from every label so far has diverged."""
_YOUNG = 64


@kernel
def read_features(key: Key, values: Array) -> bool:
    """Fill ``key.x``, and say whether all were there and within reach.

    Features that the key has gained since ``values`` was kept are missing.
    """
    usual = True
    if key.raw:
        for j in range(1, len(values)):
            key.x[j] = 0.0 if math.isnan(values[j]) else values[j]
    else:
        for j in range(1, len(values)):
            value = key.x[j] = values[j]
            if not abs(value - key.inputs.center[j]) <= REACH * key.inputs.scale[j]:
                key.x[j], usual = key.inputs.limit(j, value), False
    for j in range(len(values), len(key.x)):
        key.x[j] = key.inputs.center[j]
    return usual


@kernel
def has_diverged(key: Key, scores: Array) -> bool:
    for output in range(len(scores)):
        low, high = key.lowest[output], key.highest[output]
        margin = 1e9 if key.classify else _DIVERGED * key.labels.scale[output] + high - low + 1e-9 * abs(high)
        if not low - margin <= scores[output] <= high + margin:
            return True
    return False


@kernel
def restart_diverged(key: Key) -> None:
    """Restart from the sound tracks any that has diverged, or is far worse than a constant."""
    if not len(key.target):
        return
    mix, weights = len(key.wiring), key.ensemble.weights
    hopeless = math.inf if key.classify else max(100 * key.running_loss[mix], 4.0 * len(key.target))
    for track in range(mix):
        if not math.isnan(key.scores[track, 0]) and key.running_loss[track] <= hopeless:
            continue
        best = -1
        for other in range(mix):
            sound = not math.isnan(key.scores[other, 0]) and key.running_loss[other] <= hopeless
            if sound and (best < 0 or weights[other] > weights[best]):
                best = other
        restart(key, track, best)
        # A rule's state may be shared with sound tracks, so it goes only if it is itself broken.
        for cell in range(key.wiring[track, RULE_START], key.wiring[track, RULE_END]):
            if not abs(key.row[cell]) < 1e300:
                wipe(key, key.wiring[track, RULE_START], key.wiring[track, RULE_END])


@kernel
def restart(key: Key, track: int, model: int) -> None:
    """Give a track another's θ, or the labels' center if ``model`` is -1, and no drift."""
    before = key.before
    for output in range(before.shape[1]):
        for j in range(before.shape[2]):
            flat = key.labels.center[output] if j == 0 else 0.0
            before[track, output, j] = before[model, output, j] if model >= 0 else flat
            key.previous[track, output, j] = before[track, output, j]
    key.running_loss[track] = key.running_loss[len(key.wiring)]
    wipe(key, key.wiring[track, FAMILY_START], key.wiring[track, FAMILY_END])


@kernel
def wipe(key: Key, start: int, end: int) -> None:
    for cell in range(start, end):
        key.row[cell] = key.fresh[cell]


@kernel
def take_in(key: Key, values: Array, usual: bool) -> None:
    """Update the scales from a labelled record, and tame its features and label."""
    # Once the scales have settled, one record in eight is sample enough, beside any value out of
    # reach. The choice follows the golden ratio, which no cycle in the data lines up with.
    sampled = key.clock.labels < 1024 or int(key.clock.labels * 8 * 0.6180339887498949) % 8 == 0
    explained = False
    for j in range(1, 0 if usual and not sampled else len(values)):
        if (sampled or key.x[j] != values[j]) and key.category[j] < 0 and not math.isnan(values[j]):
            explained = explained or (key.inputs.epoch[j] > 0 and not key.inputs.scale[j] and key.x[j] != values[j])
            growth = key.inputs.see(j, values[j])
            if growth > 100:  # what was learned on so narrow a range says little about the new one
                for output in range(len(key.target)):
                    adjust(key, output, j, 1 / growth, 0.0)
            key.x[j] = key.inputs.limit(j, values[j])
    if key.classify:
        return
    for output in range(len(key.target)):
        tame_label(key, output, explained)
        label = key.target[output]
        key.lowest[output], key.highest[output] = min(key.lowest[output], label), max(key.highest[output], label)
        growth = key.labels.see(output, label)
        for track in range(len(key.running_loss) if growth != 1 else 0):
            key.running_loss[track] /= growth ** (2 / len(key.target))
        if not key.clock.labels or (growth < 1e-2 and key.clock.labels < _YOUNG):
            # Either nothing is known yet, or all of it was learned around an early wild label.
            key.noise[output] = key.running_loss[len(key.wiring)] = 0.0
            key.upheaval, key.lowest[output], key.highest[output] = key.clock.labels, label, label
            for track in range(len(key.wiring)):
                restart(key, track, -1)
                wipe(key, key.wiring[track, RULE_START], key.wiring[track, RULE_END])


@kernel
def tame_label(key: Key, output: int, explained: bool) -> None:
    """Cut back an outlier. The third in a row is a new level, and every track jumps to it.

    A label like those seen before is none, nor is one ``explained`` by a feature's first change.
    """
    expected = key.scores[len(key.wiring), output]
    error, limit = key.target[output] - expected, _OUTLIER * (key.labels.scale[output] + key.noise[output])
    familiar = key.lowest[output] - limit <= key.target[output] <= key.highest[output] + limit
    if abs(error) <= limit or familiar or explained or not key.labels.scale[output] or key.clock.labels < 8:
        key.streak[output] = 0.0
    elif key.streak[output] < 2:
        key.streak[output] += 1
        key.last_excess[output] = error
        error = math.copysign(limit, error)
        key.target[output] = expected + error
    else:
        key.streak[output], key.upheaval = 0.0, key.clock.labels
        key.labels.center[output] += error
        adjust(key, output, 0, 1.0, error)
        key.noise[output] = max(key.noise[output], abs(error - key.last_excess[output]))
        return
    if key.clock.labels:
        key.noise[output] += (abs(error) - key.noise[output]) * fading(key.clock.labels)


@kernel
def adjust(key: Key, output: int, j: int, factor: float, shift: float) -> None:
    """Scale one coefficient about its feature's center, and shift the level, unseen as drift."""
    for thetas in (key.previous, key.before):
        for track in range(len(thetas)):
            thetas[track, output, 0] += shift + (1 - factor) * thetas[track, output, j] * key.inputs.center[j]
            thetas[track, output, j] *= factor
