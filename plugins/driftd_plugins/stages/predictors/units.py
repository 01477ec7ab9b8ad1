"""The units in which the stage measures a key, so that all keys look alike to it.

A young key borrows the partition's until it has its own. What one key can add to those is limited, so that
a key whose labels go mad harms no other.
"""

import math

from driftd import Array, kernel
from driftd_plugins.stages._scaling import REACH, Scaler
from driftd_plugins.stages.predictors.frames import CENTER, ERROR, GUESS, SPREAD, TRACKS, Errors, Pool, Scales, Stack

FEW_LABELS = 8
_FEW_RECORDS = 32
_FAST, _SLOW = 1 / 16, 1 / 512
_CLASS_MEMORY = 100_000.0
RAREST = 1e-6
"""No class is given a smaller chance."""


@kernel
def standardise(stack: Stack, own: Scales, pool: Pool, values: Array) -> None:
    """Fill ``stack.x`` and ``stack.scale``."""
    scaler = own.of_fields if own.records >= _FEW_RECORDS else pool.scales.of_fields
    for j in range(len(stack.x)):
        z = (values[j] - scaler.center[j]) * scaler.inverse[j]
        stack.x[j] = 0.0 if math.isnan(z) else min(max(z, -REACH), REACH)
        stack.scale[j] = scaler.scale[j]


@kernel
def take_in_fields(stack: Stack, own: Scales, pool: Pool, values: Array) -> None:
    """The scales move ever more slowly, since the predictors take long to learn what they mean."""
    young, sampled = own.records < _FEW_RECORDS, is_sampled(own.records)
    for j in range(len(stack.x)):
        if stack.categorical[j] or math.isnan(values[j]):
            continue
        if sampled or not is_within(own.of_fields, j, values[j], REACH):
            own.of_fields.see(j, values[j])
        if young or (sampled and is_within(pool.scales.of_fields, j, values[j], 4.0)):
            pool.scales.of_fields.see(j, values[j])
    own.records += 1


@kernel
def is_sampled(count: float) -> bool:
    """True about 1024 / count of the time. The golden ratio lines up with no cycle in the data."""
    turns = count * 0.6180339887498949
    return (turns - math.floor(turns)) * min(count, 65536.0) < 1024


@kernel
def is_within(scaler: Scaler, j: int, value: float, reach: float) -> bool:
    return bool(abs(value - scaler.center[j]) <= reach * scaler.scale[j])


@kernel
def measure_numbers(own: Scales, errors: Errors, pool: Pool, tracks: Array, baseline: float, units: Array) -> None:
    """Fill in a record's units. Where there is no guess, the center stands in."""
    scaler = own.of_labels if own.labels >= FEW_LABELS else pool.scales.of_labels
    for o in range(len(errors.fast)):
        center, guess = scaler.center[o], tracks[o] if math.isnan(baseline) else baseline
        floor = 1e-9 * abs(center) + 1e-30
        spread = error = max(scaler.scale[o], floor)
        if not math.isnan(guess) and errors.count:
            error = max(math.sqrt(errors.fast[o] * errors.slow[o]), 1e-4 * spread, floor)
        if not math.isnan(guess) and errors.count < FEW_LABELS and pool.errors.slow[o]:
            trust = errors.count / (errors.count + 1)
            error = error**trust * pool.errors.slow[o] ** (1 - trust)
        units[GUESS, o] = center if math.isnan(guess) else guess
        units[TRACKS, o] = units[GUESS, o] if math.isnan(tracks[o]) else tracks[o]
        units[ERROR, o], units[CENTER, o], units[SPREAD, o] = error, center, spread


@kernel
def has_never_erred(errors: Errors) -> bool:
    """Then there is no unit of error yet, and nothing for a predictor to correct."""
    total = 0.0
    for o in range(len(errors.slow)):
        total += errors.slow[o]
    return bool(errors.count > 0 and total == 0)


@kernel
def measure_classes(stack: Stack, pool: Pool, chances: Array, labels: float, units: Array) -> None:
    """Fill in a record's units. The partition's rates count as one more label of the key."""
    total = 0.0
    for o in range(len(pool.counts)):
        total += pool.counts[o] + 0.5
    for o in range(len(pool.counts)):
        rate, chance = (pool.counts[o] + 0.5) / total, chances[stack.class_code[o]]
        guess = (labels * (0.0 if math.isnan(chance) else chance) + rate) / (labels + 1)
        units[GUESS, o] = units[TRACKS, o] = max(guess, RAREST)
        units[CENTER, o], units[ERROR, o], units[SPREAD, o] = max(rate, RAREST), 1.0, 1.0


@kernel
def follow_baseline(stack: Stack, pool: Pool, chance: float, units: Array) -> bool:
    """Make a chance for the class of interest the guess. False unless there are just two classes."""
    if len(pool.counts) != 2 or not 0 <= chance <= 1:
        return False
    positive = stack.positive if stack.positive >= 0 else int(pool.counts[1] <= pool.counts[0])
    units[GUESS, positive], units[GUESS, 1 - positive] = max(chance, RAREST), max(1 - chance, RAREST)
    return True


@kernel
def take_in_numbers(own: Scales, pool: Pool, label: Array) -> None:
    young = own.labels < FEW_LABELS
    for o in range(len(label)):
        own.of_labels.see(o, label[o])
        if young or (is_sampled(own.labels) and is_within(pool.scales.of_labels, o, label[o], 4.0)):
            pool.scales.of_labels.see(o, label[o])


@kernel
def take_in_errors(errors: Errors, label: Array, guess: Array) -> None:
    """One wild label moves the means little, and a run of them is soon forgotten."""
    errors.count += 1
    for o in range(len(label)):
        error = abs(label[o] - guess[o])
        if errors.count > FEW_LABELS and errors.fast[o]:
            error = min(error, 20 * max(errors.fast[o], errors.slow[o]))
        errors.fast[o] += max(_FAST, 1 / errors.count) * (error - errors.fast[o])
        errors.slow[o] += max(_SLOW, 1 / errors.count) * (error - errors.slow[o])
        errors.slow[o] = min(errors.slow[o], 30 * errors.fast[o])


@kernel
def take_in_class(pool: Pool, label: Array, weight: float) -> None:
    for o in range(len(label)):
        pool.counts[o] += weight * label[o] - pool.counts[o] / _CLASS_MEMORY
