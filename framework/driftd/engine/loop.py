"""The learning loop. The same source runs compiled and interpreted."""

import math

from driftd.contracts.learning import Span
from driftd.contracts.plugin import Array, kernel
from driftd.engine import explaining, guards, mixing, tracks, watching
from driftd.engine.key import Key
from driftd.engine.timeline import ECHO, NEWS, lead_of
from driftd.engine.work import (
    BASELINE,
    BORN,
    DELAY,
    FEATURES,
    GROUP,
    GUESS,
    KIND,
    KNOWN,
    LABELS,
    LEAD,
    LEARN,
    LIKELIHOOD,
    LOWER,
    MOMENT,
    MUTE,
    OUTPUTS,
    PACE,
    PEEK,
    PERSISTENT,
    PREDICT,
    PREDICTION,
    REACTIVE,
    REPEATS,
    ROW,
    SLOT,
    STEPS,
    TICKET,
    TIME,
    UPPER,
    VERDICT,
    Work,
)
from driftd.jit.frames import copy_cells, prefetch

_PREFETCHED = 768
"""With many keys, waiting for memory takes longer than learning. So many cells load a record ahead."""


@kernel
def run(work: Work, start: int, stop: int) -> int:
    """Carry out operations. Returns ``stop``, or the first whose key must grow or be forgotten."""
    i, repeat = start, 0
    while i < stop:
        kind, ticket = work.operations[i, KIND], work.operations[i, TICKET]
        key = work.keys[work.operations[i, SLOT]]
        if i + 1 < stop and work.operations[i + 1, SLOT] != work.operations[i, SLOT]:
            upcoming = work.keys[work.operations[i + 1, SLOT]].row
            for cell in range(0, min(len(upcoming), _PREFETCHED), 8):
                prefetch(upcoming, cell)
        if kind & PREDICT and not repeat:
            if not issue_ticket(work, key, i, ticket):
                return i
        elif not repeat and is_forgotten(work, key, i, ticket):
            work.alarms[i] = -1
            i += 1
            continue

        span = key.clock.span(work.ticket_header[ticket, TIME])
        values = work.ticket_x[ticket, : int(work.ticket_header[ticket, FEATURES])]
        usual = guards.read_features(key, values)
        tracks.project(key, span)
        if not repeat:
            if work.hands_over:
                hand_over(work, key, i, span)
            if kind & PREDICT:
                predict(work, key, i, ticket)
            if kind & LEARN and not read_label(key, work.labels[i]) and not kind & PEEK:
                # The new class joins only now, or it would have leaked into the prediction.
                work.operations[i, KIND] = kind & ~PREDICT
                return i
            copy_cells(work.answers[i], work.ticket_answer[ticket])
            if kind & LEARN and key.timed and not kind & PEEK:
                place_in_time(work, key, i, ticket, values)
            if kind & LEARN and not work.stacked:
                score(work, key, i, ticket)
        repeats = work.operations[i, REPEATS] if kind & LEARN and not kind & PEEK else 0
        if repeats:
            if work.weighted and not repeat:
                work.weights[i] = key.weights.relative(work.weights[i])
            learn(work, key, i, values, usual, span, not repeat)
        i, repeat = (i, repeat + 1) if repeat + 1 < repeats else (i + 1, 0)
    return stop


@kernel
def issue_ticket(work: Work, key: Key, i: int, ticket: int) -> bool:
    """Keep a record's features and time. False if its key must first grow or be forgotten."""
    row = work.operations[i, ROW]
    fits = gather(work, key, work.values[row], work.ticket_x[ticket])
    time = key.activity.records if math.isnan(work.times[row]) else work.times[row]
    time = key.clock.time if time == math.inf else time
    if not work.operations[i, KIND] & PEEK:
        if not fits or (key.activity.records and work.stamps[row] - key.activity.seen > work.expiry):
            return False
        key.activity.seen = work.seen[row]
        if not key.activity.records:
            key.activity.born = key.activity.seen
        key.activity.records += 1
    header = work.ticket_header[ticket]
    header[TIME], header[BORN], header[LABELS] = time, key.activity.born, key.clock.labels
    header[FEATURES], header[OUTPUTS] = len(key.features.x), len(key.labels.standardised)
    kind = work.operations[i, KIND]
    header[LEAD] = lead_of(key.requests, key.clock, time, kind & PEEK > 0) if key.timed else 0
    if kind & MUTE:
        header[LABELS] = 0.0
    return True


@kernel
def place_in_time(work: Work, key: Key, i: int, ticket: int, values: Array) -> None:
    header = work.ticket_header[ticket]
    verdict = key.timeline.verdict(key.clock, header[TIME], int(header[LEAD]))
    if verdict == NEWS and len(key.leads) and key.requests.is_echo(header[TIME], values, work.labels[i]):
        verdict = ECHO
    work.operations[i, VERDICT] = verdict
    if verdict != NEWS and verdict != ECHO:
        work.operations[i, REPEATS] = 0


@kernel
def hand_over(work: Work, key: Key, i: int, span: Span) -> None:
    """Tell the second stage what is being done. An operation that made its key grow comes here twice."""
    handover = work.handover[i]
    if not handover[STEPS]:
        handover[STEPS], handover[MOMENT], handover[PACE] = work.operations[i, KIND], span.end, span.pace
        header = work.ticket_header[work.operations[i, TICKET]]
        handover[KNOWN], handover[DELAY] = key.clock.labels, key.clock.labels - header[LABELS]
        handover[GROUP] = max(header[LEAD], 0.0)


@kernel
def is_forgotten(work: Work, key: Key, i: int, ticket: int) -> bool:
    """Whether the key that issued a ticket has expired since."""
    if not key.activity.records or work.ticket_header[ticket, BORN] != key.activity.born:
        return True
    return bool(work.stamps[work.operations[i, ROW]] - key.activity.seen > work.expiry)


@kernel
def gather(work: Work, key: Key, row: Array, values: Array) -> bool:
    """Pick the key's features out of a row. False if the row has one that the key lacks."""
    if key.features.numeric and len(row) == len(key.features.x) - 1:  # it has every column
        for j in range(1, len(key.features.x)):
            values[j] = row[key.features.column[j]]
        return True
    unused = len(row)
    for j in range(1, len(key.features.x)):
        value = row[key.features.column[j]]
        if key.features.category[j] >= 0:
            value = 1.0 if value == key.features.category[j] else 0.0
            unused -= int(value)
        else:
            unused -= int(not math.isnan(value))
        values[j] = value
    if unused:
        for column in range(len(row)):
            unused -= int(math.isnan(row[column]) or (row[column] < 0 and work.categorical[column] == 1))
    return unused == 0


@kernel
def predict(work: Work, key: Key, i: int, ticket: int) -> None:
    """Mix the tracks' scores, and keep on the ticket all that the label will be compared with."""
    answer, scores = work.ticket_answer[ticket], work.ticket_scores[ticket]
    for target in range(answer.shape[1]):
        answer[PREDICTION, target] = answer[REACTIVE, target] = answer[LIKELIHOOD, target] = math.nan
        answer[LOWER, target] = answer[UPPER, target] = answer[GUESS, target] = answer[BASELINE, target] = math.nan
        answer[PERSISTENT, target] = key.labels.last[target]
    if not key.clock.labels:
        return
    mix = len(key.tracks.scores) - 1
    if len(key.reactive.weights):
        mixing.mix_scores(key, key.reactive, key.labels.standardised)
        decide(key, key.labels.standardised, answer[REACTIVE])
    outputs, lead = len(key.labels.standardised), int(work.ticket_header[ticket, LEAD])
    for track in range(mix + 1):
        for output in range(outputs):
            scores[track, output] = key.tracks.scores[track, output]
    if lead > 0:
        mixing.mix_scores(key, key.leads[lead - 1].ensemble, scores[mix, :outputs])
    decide(key, scores[mix, :outputs], answer[PREDICTION])
    for output in range(len(key.labels.classes)):
        work.probabilities[i, key.labels.classes[output]] = scores[mix, output]
    if len(work.accounts):
        explaining.explain(key, mixing.ensemble_for(key, lead).weights, scores[mix, :outputs], work.accounts[i])
    if not work.stacked:
        watching.bound(key, answer, lead)
        for target in range(0 if key.classify else outputs):
            watching.confine(answer, target, work.low, work.high)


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
    prediction[0] = key.labels.classes[best]


@kernel
def read_label(key: Key, label: Array) -> bool:
    """Put the label in ``key.labels.y``. False if it is a class that the key lacks."""
    found = not key.classify
    for output in range(len(key.labels.y)):
        if key.classify:
            key.labels.y[output] = 1.0 if key.labels.classes[output] == label[0] else 0.0
            found = found or key.labels.classes[output] == label[0]
        else:
            key.labels.y[output] = label[output]
    return found


@kernel
def score(work: Work, key: Key, i: int, ticket: int) -> None:
    """Judge the prediction that was made at the time."""
    answer, header = work.answers[i], work.ticket_header[ticket]
    if not header[LABELS]:
        return
    if key.classify:
        mix, answer[LIKELIHOOD, 0] = work.ticket_scores[ticket, len(key.tracks.scores) - 1], 0.0
        for output in range(int(header[OUTPUTS])):
            answer[LIKELIHOOD, 0] += key.labels.y[output] * mix[output]
    watching.watch(work, key, i, int(header[LEAD]), key.clock.labels - header[LABELS])


@kernel
def learn(work: Work, key: Key, i: int, values: Array, usual: bool, span: Span, first: bool) -> None:
    """A label that is repeated moves the weights only the ``first`` time. An echo moves nothing else."""
    ticket = work.operations[i, TICKET]
    header = work.ticket_header[ticket]
    is_echo = work.operations[i, VERDICT] == ECHO
    if not key.raw and not is_echo:
        guards.restart_diverged(key)
        guards.take_in(key, values, usual)
    if key.tracks.mix_is_proxy:
        mixing.mix_parameters(key, key.tracks.before)
    if header[LABELS] and first:
        key.clock.delay = key.clock.labels - header[LABELS]
        if header[LABELS] > key.labels.last_jump:
            mixing.reweigh(key, work.ticket_scores[ticket], int(header[OUTPUTS]), int(header[LEAD]), work.weights[i])
    if is_echo:
        return
    tracks.step(key, span, work.weights[i])
    if key.tracks.mix_is_proxy and not key.tracks.before_only:
        mixing.mix_parameters(key, key.tracks.theta)
    tracks.observe(key, span)
    key.clock.advance(span.end)
    for target in range(len(key.labels.last)):
        key.labels.last[target] = work.labels[i, target]
