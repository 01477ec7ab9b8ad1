"""The last pass of the stage: the final mix, and its weights."""

import math

from driftd import Array, Feedback, copy_cells, kernel
from driftd_plugins.stages._ensemble import Ensemble
from driftd_plugins.stages.predictors import resting
from driftd_plugins.stages.predictors.frames import AGES, ERROR, GUESS, SILENT, Pool, Stack, StackValues
from driftd_plugins.stages.predictors.prepare import read_label
from driftd_plugins.stages.predictors.units import FEW_LABELS, RAREST

_FURTHEST_FROM_GUESS = 12.0
"""How many of its typical errors a predictor may be from the first guess."""
_LABELS_BEFORE_A_SAY = 512.0
"""Predictors that are added to far older tracks have no say until the partition has given them so many labels."""
_STEEPEST = 4.0
"""The most by which an expert's loss may differ from the mix's."""


@kernel
def finish(stack: Stack, operation: StackValues) -> None:
    pool = stack.pool
    if operation.predicts():
        answer(stack, operation)
        if not math.isnan(operation.prediction[0]):
            keep_sign(stack, operation)
            if len(operation.explained):
                explain(stack, operation)
    if stack.classify and operation.has_label() and not math.isnan(operation.prediction[0]):
        score_class(stack, operation)
    if operation.lessons:
        read_label(stack, operation)
        for o in range(len(stack.label)):
            stack.scales.lowest[o] = min(stack.scales.lowest[o], stack.label[o])
            pool.scales.lowest[o] = min(pool.scales.lowest[o], stack.label[o])
        if not operation.is_muted():
            reweigh(stack, operation)
        pool.rest.finished += 1
        if pool.rest.finished % resting.EPOCH == 0:
            resting.end_epoch(pool.rest)


@kernel
def age_of(labels: float) -> int:
    """The age group of a key: no label, then up to 2, 7, 31 and 127. `AGES` for an older one."""
    return int(labels >= 1) + int(labels >= 3) + int(labels >= 8) + int(labels >= 32) + int(labels >= resting.GROWN_UP)


@kernel
def ensemble_for(stack: Stack, labels: float, lead: int) -> Ensemble:
    """A young key goes by what has been best for the keys of its age, if there have been several."""
    pool, age = stack.pool, age_of(labels)
    return pool.ensembles[age] if age < AGES and pool.taught[age] > 4 * labels else stack.ensembles[lead]


@kernel
def answer(stack: Stack, operation: StackValues) -> None:
    """Put the final mix in the place of the first guess."""
    pool, experts, outputs = stack.pool, operation.experts, len(stack.label)
    prediction, mixed, labels = operation.prediction, experts[len(stack.weights)], operation.labels_then
    if not outputs:
        return
    for expert in range(1, len(stack.weights)):
        if experts[expert, 0] == SILENT:
            experts[expert, 0] = math.nan
            continue
        if stack.classify:
            tame_chances(experts[expert, :outputs])
        else:
            reach = _FURTHEST_FROM_GUESS if stack.has_tracks and labels >= FEW_LABELS else math.inf
            tame_numbers(experts[expert, :outputs], experts[0], operation.units[ERROR], reach)
        pool.faults[expert] += math.isnan(experts[expert, 0])
    mix(stack, ensemble_for(stack, labels, int(operation.group)), experts, outputs, mixed)
    if stack.has_tracks and pool.rest.finished < min(labels / 4, _LABELS_BEFORE_A_SAY):
        copy_cells(mixed[:outputs], experts[0, :outputs])
    for target in range(len(prediction)):
        operation.guess[target] = prediction[target] if stack.has_tracks else math.nan
        prediction[target] = mixed[target]
    if operation.has_baseline and not stack.classify:
        operation.baseline[0] = operation.units[GUESS, 0]
    for code in range(len(stack.output_of)):
        operation.probabilities[code] = math.nan
    if stack.classify and not math.isnan(mixed[0]):
        best = 0
        for o in range(outputs):
            operation.probabilities[stack.class_code[o]] = mixed[o]
            best = o if mixed[o] > mixed[best] else best
        prediction[0] = stack.class_code[best]


@kernel
def explain(stack: Stack, operation: StackValues) -> None:
    """Complete the account of each target, or that of the predicted class.

    A baseline takes the place of all that the tracks said. A new key starts from what is typical of the partition.
    """
    explained = operation.explained
    for e in range(len(operation.entry_shares)):
        operation.entry_shares[e] *= stack.weights[int(operation.entries_expert)]
    for o in range(len(stack.label)):
        output, place = stack.class_code[o] if stack.classify else o, 0
        if stack.classify and output != operation.prediction[0]:
            continue
        while place + 1 < len(explained) and explained[place] != output and explained[place] >= 0:
            place += 1
        guess, shares = operation.experts[0, o], operation.shares[place]
        guess = 0.0 if math.isnan(guess) else guess
        if explained[place] != output or operation.has_baseline:
            operation.typical[place] = guess if explained[place] < 0 and not operation.has_baseline else 0.0
            for column in range(len(shares)):
                shares[column] = 0.0
        if operation.has_baseline:
            shares[stack.column[stack.baseline]] = guess
        explained[place], operation.added[place] = output, operation.experts[len(stack.weights), o] - guess


@kernel
def keep_sign(stack: Stack, operation: StackValues) -> None:
    """A young key counts as never negative only if no key has been."""
    labels = operation.labels_then
    for o in range(len(stack.label) if stack.keeps_sign and not stack.classify else 0):
        lowest = stack.scales.lowest[o] if labels >= resting.GROWN_UP else stack.pool.scales.lowest[o]
        if lowest >= 0 and (operation.ready > 0 or 0 < labels <= FEW_LABELS):
            operation.floor[o] = 0.0


@kernel
def tame_numbers(said: Array, guess: Array, error: Array, reach: float) -> None:
    """An expert that has NaN for its first output has no say."""
    for o in range(len(said)):
        if not math.isfinite(said[o]):
            said[0] = math.nan
            return
        if abs(said[o] - guess[o]) > reach * error[o]:
            said[o] = guess[o] + math.copysign(reach * error[o], said[o] - guess[o])


@kernel
def tame_chances(said: Array) -> None:
    total = 0.0
    for o in range(len(said)):
        total += said[o] if said[o] >= 0 else math.nan
    for o in range(len(said)):
        said[o] = said[o] / total if 0 < total < math.inf else math.nan


@kernel
def mix(stack: Stack, ensemble: Ensemble, experts: Array, outputs: int, mixed: Array) -> None:
    """The weighted mean of the experts that have a say, or NaN. It leaves their shares in ``stack.weights``."""
    shares, total = stack.weights, 0.0
    for expert in range(len(shares)):
        shares[expert] = 0.0 if math.isnan(experts[expert, 0]) else max(ensemble.weights[expert], 1e-12)
        total += shares[expert]
    for o in range(outputs):
        mixed[o] = 0.0 if total else math.nan
    for expert in range(len(shares)):
        if shares[expert]:
            shares[expert] /= total
            for o in range(outputs):
                mixed[o] += shares[expert] * experts[expert, o]


@kernel
def score_class(stack: Stack, operation: StackValues) -> None:
    """Fill in the chances that the mix and any baseline gave to the true class."""
    output = stack.output_of[int(operation.label[0])]
    is_known = 0 <= output < operation.outputs_then
    if operation.noted:
        operation.likelihood[0] = operation.experts[len(stack.weights), output] if is_known else 0.0
    if operation.has_baseline:
        operation.baseline[0] = operation.units[GUESS, output] if is_known else 0.0


@kernel
def reweigh(stack: Stack, operation: StackValues) -> None:
    pool, experts, outputs = stack.pool, operation.experts, int(operation.outputs_then)
    labels, lead, weight = operation.labels_then, int(operation.group), operation.weight
    age, said, final = age_of(labels), experts[len(stack.weights)], stack.errors[lead].final
    if not outputs or math.isnan(said[0]):
        return
    for o in range(0 if stack.classify else outputs):
        error, usual = abs(stack.label[o] - said[o]), final[o] or operation.units[ERROR, o]
        usual = min(usual, 4 * operation.units[ERROR, o])  # or a wild label would blind the weighter for long
        final[o] = usual + (min(error, 20 * usual) - usual) / min(2 + labels, 64)
    for is_pooled in range(2 if age < AGES else 1):
        ensemble = pool.ensembles[age] if is_pooled else stack.ensembles[lead]
        mix(stack, ensemble, experts, outputs, stack.mixed)
        if stack.classify:
            judge_chances(stack, experts, outputs, ensemble.losses)
        else:
            judge_numbers(stack, experts, final, ensemble.losses)
        resting.hold_back(pool.rest, ensemble.losses, labels)
        for expert in range(len(ensemble.losses)):
            ensemble.losses[expert] = _STEEPEST + min(max(weight * ensemble.losses[expert], -_STEEPEST), _STEEPEST)
        ensemble.weighter.update(ensemble.weights, Feedback(ensemble.losses, _STEEPEST, operation.delay))
        ensemble.normalise()
    if age < AGES:
        pool.taught[age] += 1
    else:
        appraise(stack, pool, experts, outputs, operation.units[ERROR], weight)


@kernel
def judge_numbers(stack: Stack, experts: Array, unit: Array, losses: Array) -> None:
    """The gradient trick: an expert gains by pulling the mix towards the label, which rewards a blend."""
    for expert in range(len(losses)):
        pull = 0.0
        if stack.weights[expert]:
            for o in range(len(stack.label)):
                scale = max(unit[o], 1e-300)
                slope = min(max((stack.mixed[o] - stack.label[o]) / scale, -1.0), 1.0)
                pull += slope * (experts[expert, o] - stack.mixed[o]) / scale / len(stack.label)
        losses[expert] = pull


@kernel
def judge_chances(stack: Stack, experts: Array, outputs: int, losses: Array) -> None:
    """The same trick for log loss. An expert that had no say is taken to have said what the mix did."""
    true = true_output(stack.label)
    for expert in range(len(losses)):
        has_say = stack.weights[expert] > 0 and true < outputs
        losses[expert] = 1 - experts[expert, true] / max(stack.mixed[true], RAREST) if has_say else 0.0


@kernel
def true_output(label: Array) -> int:
    for o in range(len(label)):
        if label[o]:
            return o
    return 0


@kernel
def appraise(stack: Stack, pool: Pool, experts: Array, outputs: int, unit: Array, weight: float) -> None:
    """Add up the loss of the mix just made, and what it would have been without each predictor."""
    for o in range(outputs):
        if stack.classify and not stack.label[o]:
            continue
        loss = loss_of(stack, stack.mixed[o], stack.label[o], unit[o])
        pool.rest.loss += weight * loss
        pool.rest.log_units += math.log(unit[o])
        pool.rest.terms += 1
        for expert in range(1, len(stack.weights)):
            share = stack.weights[expert]
            if share > 1 - 1e-9:
                pool.rest.worth[expert] += loss + 1
            elif share:
                others = (stack.mixed[o] - share * experts[expert, o]) / (1 - share)
                pool.rest.worth[expert] += weight * (loss_of(stack, others, stack.label[o], unit[o]) - loss)


@kernel
def loss_of(stack: Stack, said: float, label: float, unit: float) -> float:
    return -math.log(max(said, RAREST)) if stack.classify else min(abs(said - label) / unit, _FURTHEST_FROM_GUESS)
