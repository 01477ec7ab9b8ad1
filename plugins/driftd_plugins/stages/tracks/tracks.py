"""What happens to each track: it is moved to a record's time, corrected, and observed."""

import math

from driftd import Example, Proxy, Span, assign, copy_cells, dot, kernel, rescale, standardise
from driftd_plugins._softmax import softmax
from driftd_plugins.stages.tracks import guards, mixing
from driftd_plugins.stages.tracks.key import END_FAMILY, FIRST_FAMILY, PROXY, RULE, Key


@kernel
def project(key: Key, span: Span) -> None:
    """Fill ``key.tracks.before`` with each θ at the record's time, and ``key.tracks.scores`` with its answer."""
    x, mix = key.features.x, len(key.tracks.wiring)
    if not key.tracks.before_only:
        copy_cells(key.tracks.previous, key.tracks.theta)
    for track in range(mix):
        moved, scores = key.tracks.before[track], key.tracks.scores[track]
        for output in range(len(scores)):
            assign(moved[output], key.tracks.theta[track, output])
        for family in range(key.tracks.wiring[track, FIRST_FAMILY], key.tracks.wiring[track, END_FAMILY]):
            key.tracks.families[family].move(moved, span)
        for output in range(len(scores)):
            scores[output] = dot(moved[output], x)
        if not key.raw and guards.has_diverged(key, scores):
            for output in range(len(scores)):
                scores[output] = math.nan
        elif key.classify:
            softmax(scores)
    mixing.mix_scores(key, key.ensemble, key.tracks.scores[mix])


@kernel
def step(key: Key, span: Span, weight: float) -> None:
    """Set each θ to ``key.tracks.before``, corrected by its rule, which works in standard units."""
    x, z, y, scores = key.features.x, key.features.standardised, key.labels.standardised, key.tracks.step_scores
    center, scale, inverse = key.features.scaler.center, key.features.scaler.scale, key.features.scaler.inverse
    standardise(z, x, center, inverse)
    z[0] = 1.0
    noise = 0.0
    for output in range(len(y)):
        unit = key.labels.scaler.inverse[output] or 1.0
        y[output] = (key.labels.y[output] - key.labels.scaler.center[output]) * unit
        noise += key.labels.noise[output] * unit / len(y)
    gap = abs(span.elapsed) / span.pace if key.clock.pace else 1.0
    example = Example(z, y, key.classify, key.clock.labels, gap, noise, center, scale, weight)
    for rule in range(len(key.tracks.rules)):
        key.tracks.rules[rule].prepare(example)
    # Each phase covers every track, so that the processor has independent work while a result is pending.
    # A dot product with `center`, which is 1 for the intercept, gives the answer for typical features.
    before, theta, tracks = key.tracks.before, key.tracks.theta, len(key.tracks.wiring)
    for output in range(len(y)):
        unit, zero = key.labels.scaler.inverse[output] or 1.0, key.labels.scaler.center[output]
        for track in range(tracks):
            scores[track, output] = (dot(before[track, output], x) - zero) * unit
            rescale(theta[track, output], before[track, output], scale, unit)
            theta[track, output, 0] = (dot(before[track, output], center) - zero) * unit
    for track in range(tracks):
        key.tracks.rules[key.tracks.wiring[track, RULE]].step(theta[track], scores[track], example)
    for output in range(len(y)):
        unit, zero = key.labels.scaler.scale[output] or 1.0, key.labels.scaler.center[output]
        for track in range(tracks):
            scores[track, output] = theta[track, output, 0] * unit + zero
            theta[track, output, 0] = 0.0
            rescale(theta[track, output], theta[track, output], inverse, unit)
        for track in range(tracks):
            theta[track, output, 0] = scores[track, output] - dot(theta[track, output], center)


@kernel
def observe(key: Key, span: Span) -> None:
    """Show each drift family the step that its proxy has just made."""
    tracks, scaler = key.tracks, key.features.scaler
    previous, before, after, surprise = tracks.previous, tracks.before, tracks.theta, tracks.surprise
    for track in range(len(tracks.wiring)):
        first, end, p = (
            tracks.wiring[track, FIRST_FAMILY],
            tracks.wiring[track, END_FAMILY],
            tracks.wiring[track, PROXY],
        )
        if first == end:
            continue
        if tracks.before_only:
            # A surprise that is never filled stays NaN, which gives away a family that reads more than it said.
            start, finish = surprise, surprise
        else:
            start, finish = previous[p], after[p]
            for o in range(surprise.shape[0]):
                for j in range(surprise.shape[1]):
                    surprise[o, j] = (finish[o, j] - before[track, o, j]) - (start[o, j] - previous[track, o, j])
        proxy = Proxy(start, before[p], finish, surprise, key.clock.labels, scaler.center, scaler.scale)
        for family in range(first, end):
            tracks.families[family].observe(proxy, span)
