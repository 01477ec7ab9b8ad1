"""One operation of the tracks: a prediction, a label, or both."""

import math

from driftd import Array, Span, kernel
from driftd_plugins.stages._shared import ECHO, NEWS
from driftd_plugins.stages.tracks import explaining, guards, mixing, tracks
from driftd_plugins.stages.tracks.key import Key
from driftd_plugins.stages.tracks.timeline import lead_of
from driftd_plugins.stages.tracks.values import TrackValues


@kernel
def carry_out(key: Key, operation: TrackValues) -> None:
    """`brings_feature` and `read_label` have been called."""
    if operation.predicts():
        note_record(key, operation)
    values, repeat = operation.x[: int(operation.feature_count)], 0
    while not repeat or repeat < operation.repeats:
        span = key.clock.span(operation.moment)
        usual = guards.read_features(key, values)
        tracks.project(key, span)
        if not repeat:
            answer(key, operation, values, span)
        if not operation.learns():
            return
        if key.weighted and not repeat:
            operation.weight = key.weights.relative(operation.weight)
        learn(key, operation, values, usual, span, not repeat)
        repeat += 1


@kernel
def brings_feature(key: Key, operation: TrackValues) -> bool:
    """Pick the key's features out of a record's fields. True if the record has one that the key lacks."""
    fields, values = operation.fields, operation.x
    if key.numeric and len(fields) == len(key.column) - 1:  # it has every column
        for j in range(1, len(key.column)):
            values[j] = fields[key.column[j]]
        return False
    unused = len(fields)
    for j in range(1, len(key.column)):
        value = fields[key.column[j]]
        if key.category[j] >= 0:
            value = 1.0 if value == key.category[j] else 0.0
            unused -= int(value)
        else:
            unused -= int(not math.isnan(value))
        values[j] = value
    for column in range(len(fields) if unused else 0):
        unused -= int(math.isnan(fields[column]) or (fields[column] < 0 and operation.categorical[column] == 1))
    return unused > 0


@kernel
def read_label(key: Key, label: Array) -> bool:
    """Put the label in ``key.labels.y``. False if it is a class that the key lacks."""
    found = not key.classify
    for output in range(len(key.labels.y)):
        if key.classify:
            key.labels.y[output] = 1.0 if key.classes[output] == label[0] else 0.0
            found = found or key.classes[output] == label[0]
        else:
            key.labels.y[output] = label[output]
    return found


@kernel
def note_record(key: Key, operation: TrackValues) -> None:
    """Keep a record's time, and what its key is like now."""
    time = operation.position if math.isnan(operation.time) else operation.time
    operation.moment = key.clock.time if time == math.inf else time
    operation.known_then = 0.0 if operation.is_muted() else key.clock.labels
    operation.feature_count, operation.output_count = len(key.features.x), len(key.labels.y)
    if key.timed:
        operation.lead = lead_of(key.requests, key.clock, operation.moment, operation.peeks())


@kernel
def answer(key: Key, operation: TrackValues, values: Array, span: Span) -> None:
    """Write all that later stages read."""
    operation.pace, operation.known, operation.group = span.pace, key.clock.labels, max(operation.lead, 0.0)
    operation.delay = key.clock.labels - operation.known_then
    if operation.predicts():
        predict(key, operation)
    if not operation.has_label():
        return
    for target in range(len(operation.label) if len(operation.label) > 1 else 0):
        if math.isnan(operation.label[target]):
            said = operation.prediction[target]
            operation.lacking[target], key.labels.y[target] = 1.0, 0.0 if math.isnan(said) else said
            operation.label[target] = key.labels.y[target]
    if key.timed and not operation.peeks():
        place_in_time(key, operation, values)
    if key.classify and operation.known_then:
        operation.likelihood[0] = 0.0
        for output in range(int(operation.output_count)):
            operation.likelihood[0] += key.labels.y[output] * operation.scores[len(key.tracks.wiring), output]


@kernel
def place_in_time(key: Key, operation: TrackValues, values: Array) -> None:
    verdict = key.timeline.verdict(key.clock, operation.moment, int(operation.lead))
    if verdict == NEWS and len(key.leads) and key.requests.is_echo(operation.moment, values, operation.label):
        verdict = ECHO
    operation.verdict = verdict
    if verdict != NEWS and verdict != ECHO:
        operation.repeats = 0.0


@kernel
def predict(key: Key, operation: TrackValues) -> None:
    """Mix the tracks' scores, and keep all that the label will be compared with."""
    for target in range(len(operation.persistent)):
        operation.persistent[target] = key.labels.last[target]
    if not key.clock.labels:
        return
    if len(key.reactive.weights):
        mixing.mix_scores(key, key.reactive, key.labels.standardised)
        decide(key, key.labels.standardised, operation.reactive)
    scores, mix, outputs, lead = operation.scores, len(key.tracks.wiring), len(key.labels.y), int(operation.lead)
    for track in range(mix + 1):
        for output in range(outputs):
            scores[track, output] = key.tracks.scores[track, output]
    if lead > 0:
        mixing.mix_scores(key, key.leads[lead - 1].ensemble, scores[mix, :outputs])
    decide(key, scores[mix, :outputs], operation.prediction)
    for output in range(len(key.classes)):
        operation.probabilities[key.classes[output]] = scores[mix, output]
    if len(operation.explained):
        explaining.explain(key, mixing.ensemble_for(key, lead).weights, scores[mix, :outputs], operation)


@kernel
def decide(key: Key, scores: Array, prediction: Array) -> None:
    if not key.classify:
        for output in range(len(scores)):
            prediction[output] = scores[output]
        return
    best = 0
    for output in range(len(scores)):
        if scores[output] > scores[best]:
            best = output
    prediction[0] = key.classes[best]


@kernel
def learn(key: Key, operation: TrackValues, values: Array, usual: bool, span: Span, first: bool) -> None:
    """A label that is repeated moves the weights only the ``first`` time. An echo moves nothing else."""
    is_echo = operation.verdict == ECHO
    if not key.raw and not is_echo:
        guards.restart_diverged(key)
        guards.take_in(key, values, usual, operation.tamed)
    if key.tracks.mix_is_proxy:
        mixing.mix_parameters(key, key.tracks.before)
    if operation.known_then and first:
        key.clock.delay = operation.delay
        if operation.known_then > key.labels.last_jump:
            mixing.reweigh(key, operation.scores, int(operation.output_count), int(operation.lead), operation.weight)
    if is_echo:
        return
    tracks.step(key, span, operation.weight)
    if key.tracks.mix_is_proxy and not key.tracks.before_only:
        mixing.mix_parameters(key, key.tracks.theta)
    tracks.observe(key, span)
    key.clock.advance(span.end)
    for target in range(len(key.labels.last)):
        key.labels.last[target] = key.labels.last[target] if operation.lacking[target] else operation.label[target]
