"""The first pass of the stage: units, feature maps, and the predictors that compile."""

import math
from typing import Any

import numpy as np

from driftd import Array, Context, Query, kernel
from driftd_plugins.stages._shared import ECHO
from driftd_plugins.stages.predictors import units
from driftd_plugins.stages.predictors.frames import (
    CENTER,
    ERROR,
    GUESS,
    SILENT,
    SPREAD,
    TRACKS,
    Member,
    Stack,
    StackValues,
)
from driftd_plugins.stages.predictors.resting import is_resting

_SETTLED = 32
"""A key that has had labels before this stage was added needs so many more to be measured."""


@kernel
def prepare(stack: Stack, operation: StackValues) -> None:
    learns = is_learned(operation)
    operation.asked, operation.lessons = operation.predicts(), operation.repeats if learns else 0.0
    if operation.predicts():
        note_record(stack, operation)
    elif learns:
        complete_record(stack, operation)
    else:
        return
    context = context_of(stack, operation, operation.weight if learns else 1.0)
    if operation.predicts():
        extract(stack, context, operation.inputs)
        if operation.is_awaited() and not operation.peeks():
            see(stack, context)
    if learns:
        read_label(stack, operation)
    for m in range(len(stack.members)):
        if not stack.members[m].in_python:
            consult(stack, stack.members[m], m + 1, operation)
    if learns:
        learn(stack, context, operation)


@kernel
def is_learned(operation: StackValues) -> bool:
    return operation.learns() and (operation.predicts() or operation.noted > 0)


@kernel
def brings_field(stack: Stack, operation: StackValues) -> bool:
    if operation.predicts():
        for column in stack.unmet:
            if not math.isnan(operation.fields[column]):
                return True
    return False


@kernel
def brings_guessed_class(stack: Stack, operation: StackValues) -> bool:
    """The tracks know a class that this stage lacks only if they began without it."""
    if stack.classify and len(stack.class_code) < len(stack.output_of):
        for code in range(len(stack.output_of)):
            if stack.output_of[code] < 0 and not math.isnan(operation.probabilities[code]):
                return True
    return False


@kernel
def brings_class(stack: Stack, operation: StackValues) -> bool:
    return stack.classify and is_learned(operation) and stack.output_of[int(operation.label[0])] < 0


@kernel
def note_record(stack: Stack, operation: StackValues) -> None:
    """Keep a record's fields, the units of its key, and the first guess."""
    own, pool, known, measured = stack.scales, stack.pool, operation.known, operation.units
    for j in range(len(stack.column)):
        operation.values[j] = operation.fields[stack.column[j]]
    baseline, is_exact = operation.values[stack.baseline] if stack.baseline >= 0 else math.nan, False
    if stack.classify:
        units.measure_classes(stack, pool, operation.probabilities, known * stack.has_tracks, measured)
        operation.has_baseline = units.follow_baseline(stack, pool, baseline, measured)
    else:
        errors = stack.errors[int(operation.group)]
        units.measure_numbers(own, errors, pool, operation.prediction, baseline, measured)
        operation.has_baseline, is_exact = not math.isnan(baseline), units.has_never_erred(errors)
    is_measured = pool.rest.begun >= 2 and own.labels >= min(known, _SETTLED)
    operation.ready = is_measured and not operation.is_muted() and not (is_exact and stack.has_tracks)
    operation.noted, operation.pace_then, operation.labels_then = 1.0, operation.pace, known
    operation.fields_then, operation.outputs_then = len(stack.column), len(stack.label)
    has_guess = operation.has_baseline > 0 or (stack.has_tracks and (known > 0 or pool.rest.begun > 0))
    experts = operation.experts
    for o in range(len(stack.label)):
        experts[0, o] = measured[GUESS, o] if has_guess else math.nan
        for expert in range(1, len(stack.weights)):
            experts[expert, o] = SILENT


@kernel
def complete_record(stack: Stack, operation: StackValues) -> None:
    """Fill in the fields and classes that have come while the record waited."""
    for j in range(int(operation.fields_then), len(stack.column)):
        operation.values[j] = math.nan
        if stack.raw_place[j] >= 0:
            operation.inputs[stack.raw_place[j]] = math.nan
    for o in range(int(operation.outputs_then), len(stack.label)):
        for unit in (GUESS, TRACKS, CENTER):
            operation.units[unit, o] = units.RAREST
        operation.units[ERROR, o] = operation.units[SPREAD, o] = 1.0
    if stack.classify and not operation.outputs_then and stack.pool.rest.begun >= 2 and not operation.is_muted():
        # It came before the first label. With a long delay many do, and they can teach as much as any.
        units.measure_classes(stack, stack.pool, operation.probabilities, 0.0, operation.units)
        operation.ready = 1.0


@kernel
def context_of(stack: Stack, operation: StackValues, weight: float) -> Context:
    measured, outputs, values = operation.units, len(stack.label), operation.values[: len(stack.column)]
    units.standardise(stack, stack.scales, stack.pool, values)
    return Context(
        values,
        stack.x,
        stack.scale,
        stack.categorical,
        measured[GUESS, :outputs],
        measured[ERROR, :outputs],
        measured[CENTER, :outputs],
        measured[SPREAD, :outputs],
        measured[TRACKS, :outputs],
        operation.moment,
        operation.pace_then,
        operation.labels_then,
        weight,
        stack.classify,
        operation.ready > 0,
    )


@kernel
def extract(stack: Stack, context: Context, inputs: Array) -> None:
    for j in range(len(stack.column)):
        if stack.scaled_place[j] >= 0:
            inputs[stack.scaled_place[j]] = context.x[j]
        if stack.raw_place[j] >= 0:
            inputs[stack.raw_place[j]] = context.values[j]
    for s in range(len(stack.sources)):
        source = stack.sources[s]
        for j in range(len(source.inputs)):
            source.inputs[j] = 0.0
        source.map.extract(source.inputs, context)
        for j in range(len(source.inputs)):
            inputs[np.uint64(source.places[j])] = source.inputs[j] if math.isfinite(source.inputs[j]) else 0.0


@kernel
def see(stack: Stack, context: Context) -> None:
    for s in range(len(stack.sources)):
        stack.sources[s].map.see(context)
    units.take_in_fields(stack, stack.scales, stack.pool, context.values)


@kernel
def read_label(stack: Stack, operation: StackValues) -> None:
    """Fill ``stack.label``."""
    for o in range(len(stack.label)):
        stack.label[o] = int(stack.class_code[o] == operation.label[0]) if stack.classify else operation.label[o]


@kernel
def consult(stack: Stack, member: Member, expert: int, operation: StackValues) -> None:
    """Have a compiled predictor predict, learn, or both. Called from here, it returns whether it raised."""
    measured, inputs, outputs = operation.units, operation.inputs, len(stack.label)
    entries = operation.entries[: count_of(operation.entries) if member.reads_entries else 0]
    if member.reads_entries and not len(entries):
        return
    for j in range(len(member.places)):
        member.inputs[j] = inputs[np.uint64(member.places[j])]  # unsigned, which saves numba a test
    operation.entries_expert = expert if member.reads_entries else operation.entries_expert
    resting = is_resting(stack.pool.rest, expert, operation.labels_then)
    query = Query(
        member.inputs,
        measured[GUESS, :outputs],
        measured[ERROR, :outputs],
        measured[CENTER, :outputs],
        measured[SPREAD, :outputs],
        operation.labels_then,
        operation.weight,
        stack.classify,
        operation.ready > 0,
        stack.has_tracks,
        resting,
        entries,
        operation.entry_shares[: len(entries)],
    )
    said = operation.experts[expert, :outputs]
    predictor: Any = member.predictor
    if operation.predicts() and outputs and not resting and predictor.predict(said, query):
        said[0] = math.nan
    for _ in range(int(operation.lessons)):
        stack.pool.faults[expert] += predictor.learn(query, stack.label)


@kernel
def count_of(entries: Array) -> int:
    count = 0
    while count < len(entries) and entries[count, 1]:
        count += 1
    return count


@kernel
def learn(stack: Stack, context: Context, operation: StackValues) -> None:
    pool = stack.pool
    for o in range(0 if stack.classify else len(stack.label)):  # or a wild label would be echoed a cycle later
        stack.label[o] = stack.label[o] if math.isnan(operation.tamed[o]) else operation.tamed[o]
    if not stack.classify and (context.labels > 0 or operation.has_baseline > 0) and not operation.is_muted():
        errors = stack.errors[int(operation.group)]
        if errors.count < units.FEW_LABELS:
            units.take_in_errors(pool.errors, stack.label, context.guess)
        units.take_in_errors(errors, stack.label, context.guess)
    pool.rest.begun += 1
    if operation.verdict == ECHO:
        return
    for s in range(len(stack.sources)):
        stack.sources[s].map.learn(context, stack.label)
    if stack.classify:
        units.take_in_class(pool, stack.label, context.weight)
    else:
        units.take_in_numbers(stack.scales, pool, stack.label)
    stack.scales.labels += 1
