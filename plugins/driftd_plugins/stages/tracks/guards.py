"""What keeps wild features, wild labels and diverging tracks from doing lasting harm.

A raw model runs without any of this.
"""

import math

from driftd import Array, kernel
from driftd_plugins.stages._scaling import REACH
from driftd_plugins.stages.tracks.key import FAMILY_END, FAMILY_START, RULE_END, RULE_START, Key
from driftd_plugins.stages.tracks.mixing import fading

_OUTLIER = 10.0
"""A label further than this many spreads from the prediction is cut back."""
_WILD, _WILD_AT_FIRST, _TAME = 4.0, 30.0, 3.0
"""One that lies so many times further still is wild, and is learned as if it were `_TAME` usual errors away."""
_FEWEST, _FEW = 3, 8
"""Between so many labels a key knows its spread poorly, so a label must be `_WILD_AT_FIRST` times as far out."""
_DIVERGED = 50.0
"""A track that answers further than this many scales from every label so far has diverged."""
_YOUNG = 64


@kernel
def read_features(key: Key, values: Array) -> bool:
    """Fill ``key.features.x``, and say whether all were there and within reach.

    Features that the key has gained since ``values`` was kept are missing.
    """
    usual = True
    if key.raw:
        for j in range(1, len(values)):
            key.features.x[j] = 0.0 if math.isnan(values[j]) else values[j]
    else:
        for j in range(1, len(values)):
            value = key.features.x[j] = values[j]
            if not abs(value - key.features.scaler.center[j]) <= REACH * key.features.scaler.scale[j]:
                key.features.x[j], usual = key.features.scaler.limit(j, value), False
    for j in range(len(values), len(key.features.x)):
        key.features.x[j] = key.features.scaler.center[j]
    return usual


@kernel
def has_diverged(key: Key, scores: Array) -> bool:
    for output in range(len(scores)):
        low, high = key.labels.lowest[output], key.labels.highest[output]
        margin = 1e9 if key.classify else _DIVERGED * key.labels.scaler.scale[output] + high - low + 1e-9 * abs(high)
        if not low - margin <= scores[output] <= high + margin:
            return True
    return False


@kernel
def restart_diverged(key: Key) -> None:
    """Restart from the sound tracks any that has diverged, or is far worse than a constant."""
    if not len(key.labels.y):
        return
    mix, weights = len(key.tracks.wiring), key.ensemble.weights
    hopeless = math.inf if key.classify else max(100 * key.tracks.running_loss[mix], 4.0 * len(key.labels.y))
    for track in range(mix):
        if not math.isnan(key.tracks.scores[track, 0]) and key.tracks.running_loss[track] <= hopeless:
            continue
        best = -1
        for other in range(mix):
            sound = not math.isnan(key.tracks.scores[other, 0]) and key.tracks.running_loss[other] <= hopeless
            if sound and (best < 0 or weights[other] > weights[best]):
                best = other
        restart(key, track, best)
        # A rule's state may be shared with sound tracks, so it goes only if it is itself broken.
        for cell in range(key.tracks.wiring[track, RULE_START], key.tracks.wiring[track, RULE_END]):
            if not abs(key.row[cell]) < 1e300:
                wipe(key, key.tracks.wiring[track, RULE_START], key.tracks.wiring[track, RULE_END])


@kernel
def restart(key: Key, track: int, model: int) -> None:
    """Give a track another's θ, or the labels' center if ``model`` is -1, and no drift."""
    before = key.tracks.before
    for output in range(before.shape[1]):
        for j in range(before.shape[2]):
            flat = key.labels.scaler.center[output] if j == 0 else 0.0
            before[track, output, j] = before[model, output, j] if model >= 0 else flat
            key.tracks.previous[track, output, j] = before[track, output, j]
    key.tracks.running_loss[track] = key.tracks.running_loss[len(key.tracks.wiring)]
    wipe(key, key.tracks.wiring[track, FAMILY_START], key.tracks.wiring[track, FAMILY_END])


@kernel
def wipe(key: Key, start: int, end: int) -> None:
    for cell in range(start, end):
        key.row[cell] = key.fresh_row[cell]


@kernel
def take_in(key: Key, values: Array, usual: bool, tamed: Array) -> None:
    """Update the scales from a labelled record, and tame its features and label. A wild one goes in ``tamed`` too."""
    # Once the scales have settled, one record in eight is sample enough, beside any value out of
    # reach. The choice follows the golden ratio, which no cycle in the data lines up with.
    sampled = key.clock.labels < 1024 or int(key.clock.labels * 8 * 0.6180339887498949) % 8 == 0
    explained = False
    if sampled or not usual:
        explained = take_in_features(key, values, sampled)
    if not key.classify:
        for output in range(len(key.labels.y)):
            tame_label(key, output, explained, tamed)
            take_in_label(key, output)


@kernel
def take_in_features(key: Key, values: Array, sampled: bool) -> bool:
    """True if a feature that had been constant has changed."""
    x, scaler, first_change = key.features.x, key.features.scaler, False
    for j in range(1, len(values)):
        if (sampled or x[j] != values[j]) and key.category[j] < 0 and not math.isnan(values[j]):
            first_change = first_change or (scaler.epoch[j] > 0 and not scaler.scale[j] and x[j] != values[j])
            growth = scaler.see(j, values[j])
            if growth > 100:  # what was learned on so narrow a range says little about the new one
                for output in range(len(key.labels.y)):
                    adjust(key, output, j, 1 / growth, 0.0)
            x[j] = scaler.limit(j, values[j])
    return first_change


@kernel
def take_in_label(key: Key, output: int) -> None:
    labels, tracks = key.labels, key.tracks
    label = labels.y[output]
    labels.lowest[output], labels.highest[output] = (
        min(labels.lowest[output], label),
        max(labels.highest[output], label),
    )
    growth = labels.scaler.see(output, label)
    if growth != 1:
        for track in range(len(tracks.running_loss)):
            tracks.running_loss[track] /= growth ** (2 / len(labels.y))
    if not key.clock.labels or (growth < 1e-2 and key.clock.labels < _YOUNG):
        # Either nothing is known yet, or all of it was learned around an early wild label.
        labels.noise[output] = tracks.running_loss[len(tracks.wiring)] = 0.0
        labels.last_jump, labels.lowest[output], labels.highest[output] = key.clock.labels, label, label
        for track in range(len(tracks.wiring)):
            restart(key, track, -1)
            wipe(key, tracks.wiring[track, RULE_START], tracks.wiring[track, RULE_END])


@kernel
def tame_label(key: Key, output: int, explained: bool, tamed: Array) -> None:
    """Cut back an outlier. The third in a row is a new level, and every track jumps to it.

    A label like those seen before is none, nor is one ``explained`` by a feature's first change.
    """
    labels, expected = key.labels, key.tracks.scores[len(key.tracks.wiring), output]
    error, limit = labels.y[output] - expected, _OUTLIER * (labels.scaler.scale[output] + labels.noise[output])
    limit *= _WILD_AT_FIRST if key.clock.labels < _FEW else 1.0
    familiar = labels.lowest[output] - limit <= labels.y[output] <= labels.highest[output] + limit
    if abs(error) <= limit or familiar or explained or not labels.scaler.scale[output] or key.clock.labels < _FEWEST:
        labels.streak[output] = 0.0
    elif labels.streak[output] < 2:
        labels.streak[output] += 1
        labels.last_excess[output] = error
        is_wild = abs(error) > _WILD * limit or key.clock.labels < _FEW
        error = math.copysign(limit, error)
        if is_wild:  # the range grows all the same, so that such labels become familiar if they recur
            labels.lowest[output] = min(labels.lowest[output], expected + error)
            labels.highest[output] = max(labels.highest[output], expected + error)
            error = math.copysign(min(_TAME * labels.noise[output], limit), error)
            tamed[output] = expected + error
        labels.y[output] = expected + error
    else:
        labels.streak[output], labels.last_jump = 0.0, key.clock.labels
        labels.scaler.center[output] += error
        adjust(key, output, 0, 1.0, error)
        labels.noise[output] = max(labels.noise[output], abs(error - labels.last_excess[output]))
        return
    if key.clock.labels:
        labels.noise[output] += (abs(error) - labels.noise[output]) * fading(key.clock.labels)


@kernel
def adjust(key: Key, output: int, j: int, factor: float, shift: float) -> None:
    """Scale one coefficient about its feature's center, and shift the level, unseen as drift."""
    for thetas in (key.tracks.previous, key.tracks.before):
        for track in range(len(thetas)):
            thetas[track, output, 0] += shift + (1 - factor) * thetas[track, output, j] * key.features.scaler.center[j]
            thetas[track, output, j] *= factor
