"""Predictions as JSON, one object a line."""

import functools
import math
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Annotated, Any

import msgspec
import numpy as np

from driftd.contracts.plugin import Array
from driftd.contracts.stages import PREDICT
from driftd.pipeline.explanation import explanations
from driftd.pipeline.forecast_output import named_quantiles
from driftd.pipeline.partition import Partition
from driftd.pipeline.trainer import Results
from driftd.pipeline.windows.gathering import LABEL, PARTIAL
from driftd.records.batch import Batch
from driftd.records.calendars import iso_time
from driftd.records.values import as_text

_encoder = msgspec.json.Encoder(enc_hook=as_text)


def _described(kind: Any, description: str) -> Any:
    return Annotated[kind, msgspec.Meta(description=description)]


FIELDS = {
    "prediction": _described(Any, "A number, a list for several targets, or a class. Null before any label."),
    "interval": _described(list, "The lower and upper bound, or such a pair for each target."),
    "quantiles": _described(Any, "With --quantiles: an object with a number for each level, or one for each target."),
    "probabilities": dict[str, float],
    "anomaly": _described(dict[str, Any], "With --anomalies, for a record that has its label: its score and flag."),
    "explanation": _described(Any, "With --explain: named numbers that add up to the prediction."),
    **{name: _described(Any, f"The record's {name}, as it was given.") for name in ("key", "id", "time")},
    "forecasts": _described(list[dict[str, Any]], "For each horizon: its time, prediction and interval."),
}
"""The types of the fields that every model may give. Stages can add others."""


def encode(
    partition: Partition,
    batch: Batch,
    results: Results,
    offsets: Sequence[int] | None = None,
    sources: Sequence[int] = (),
) -> bytes:
    """A line of JSON for each record that was predicted.

    For a topic, ``offsets`` are those of the predicted records. If partitions are merged, ``sources`` gives each one's.
    """
    settings, columns = partition.config.settings, answers(partition, results.values)
    if settings.explain:
        records = list(batch.records()) if partition.schema.most_entries else []
        found = explanations(partition, results.values, records and [records[row] for row in results.rows.tolist()])
        columns["explanation"] = [own or msgspec.UNSET for own in found]
    for role, field in ("key", settings.key), ("id", settings.id), ("time", settings.time):
        if field:
            cells = batch.cells(field)
            if len(results.rows) < len(cells):
                cells = [cells[row] for row in results.rows.tolist()]
            columns[role] = [msgspec.UNSET if cell is None else cell for cell in cells] if role == "id" else cells
    if settings.every and LABEL in next(iter(batch.records()), ()):
        columns["label"] = batch.cells(LABEL)
        columns["partial"] = [is_partial or msgspec.UNSET for is_partial in batch.cells(PARTIAL)]
    if results.forecasts:
        columns["forecasts"] = results.forecasts.output(settings)
    if offsets is not None:
        columns |= {"partition": sources or repeat(partition.number), "offset": offsets}
    if not len(results.late_scores):
        return lines(columns)
    own, late = iter(lines(columns).splitlines(True)), _late_scores(partition, results)
    is_predicted = (np.asarray(results.schedule.operations.kinds) & PREDICT).tolist()
    return b"".join(next(own) if predicts else late.get(i, b"") for i, predicts in enumerate(is_predicted))


def _late_scores(partition: Partition, results: Results) -> dict[int, bytes]:
    """By operation, the line for a label that has come after its record."""
    settings, schedule, late = partition.config.settings, results.schedule, results.late_scores
    values, operations = results.outputs.values.rows(late), late.tolist()
    several = slice(None) if len(settings.target) > 1 else 0
    columns = {"label": values["label"][:, several].tolist(), "expected": values["expected"][:, several].tolist()}
    columns["anomaly"] = _anomalies(values)
    if settings.key:
        columns["key"] = [schedule.operations.keys[i] for i in operations]
    if settings.id:
        columns["id"] = [schedule.ids[i] for i in operations]
    if settings.time and schedule.offsets is not None:
        offsets = [int(schedule.offsets[i]) for i in operations]
        columns["time"] = list(map(iso_time, values["moment"].tolist(), offsets, repeat(None)))
    return dict(zip(operations, lines(columns).splitlines(True), strict=True))


def _anomalies(values: Mapping[str, Array]) -> list[Any]:
    pairs = zip(values["anomaly_score"].tolist(), values["anomaly_flag"].tolist(), strict=True)
    return [msgspec.UNSET if math.isnan(score) else {"score": score, "flag": flag > 0} for score, flag in pairs]


def lines(columns: Mapping[str, Any]) -> bytes:
    return _encoder.encode_lines(map(line_type(tuple(columns)), *columns.values()))


def answers(partition: Partition, values: Mapping[str, Array]) -> dict[str, Any]:
    """What the stages say, by the names of its fields, each with a list. What a record lacks is UNSET."""
    prediction, columns = values["prediction"], dict[str, Any]()
    several = slice(None) if prediction.shape[1] > 1 else 0
    if prediction.shape[1] > 1:  # a target that has had no label, beside others that have, gets null
        is_new = np.isnan(values["persistent"])
        prediction = np.where(is_new & ~is_new.all(axis=1, keepdims=True), np.nan, prediction)
    if partition.config.settings.classify:
        classes, names = partition.schema.classes, list(partition.schema.class_codes)
        columns["prediction"] = [None if math.isnan(code) else classes[int(code)] for code in prediction[:, 0].tolist()]
        columns["probabilities"] = _probabilities(names, values["probabilities"])
    else:
        columns["prediction"] = _without_nan(prediction[:, several].tolist(), prediction, None)
        if "lower" in values:
            columns["interval"] = _intervals(values["lower"], values["upper"])
    if levels := partition.config.settings.levels:
        columns["quantiles"] = named_quantiles(levels, values["quantiles"][:, several], msgspec.UNSET)
    if "anomaly_score" in values:
        columns["anomaly"] = _anomalies(values)
    model = partition.main.engine.model
    for path, name in model.outputs.items() if len(prediction) else ():
        cells = values[name][:, several] if model.values[name].dimensions == ("targets",) else values[name]
        column = _without_nan(cells.tolist(), cells.reshape(len(cells), -1), msgspec.UNSET)
        field, _, member = path.partition(".")
        if member:
            column = list(map(_with_member, columns.get(field, repeat(msgspec.UNSET)), repeat(member), column))
        columns[field] = column
    return columns


def _with_member(found: Any, member: str, value: Any) -> Any:
    return found if value is msgspec.UNSET else {**(found or {}), member: value}


def of_each_line(column: Sequence[Any], batch: Batch, results: Results) -> Sequence[Any]:
    """Of one value for each record given, that of the record which set off each line of output."""
    if not len(results.late_scores):
        return predicted(column, batch, results)
    return [column[batch.accepted[row]] for row in results.output_rows.tolist()]


def predicted(column: Sequence[Any], batch: Batch, results: Results) -> Sequence[Any]:
    """Of one value for each record given, those of the records that were predicted."""
    if len(results.rows) == len(column):
        return column
    return [column[batch.accepted[row]] for row in results.rows.tolist()]


def _probabilities(names: list[str], chances: Array) -> list[Any]:
    """By the names of the classes, in order. A class that a key has not met is NaN, and is left out."""
    order = sorted(range(chances.shape[1]), key=names.__getitem__)
    found: list[Any] = list(map(dict, map(zip, repeat([names[code] for code in order]), chances[:, order].tolist())))
    for row in np.flatnonzero(np.isnan(chances).any(axis=1) | (not order)):
        found[row] = {name: chance for name, chance in found[row].items() if not math.isnan(chance)} or msgspec.UNSET
    return found


def _intervals(lower: Array, upper: Array) -> list[Any]:
    if lower.shape[1] == 1:
        pairs: list[Any] = list(zip(lower[:, 0].tolist(), upper[:, 0].tolist(), strict=True))
    else:
        pairs = np.stack([lower, upper], -1).tolist()
    return _without_nan(pairs, lower, msgspec.UNSET)


def _without_nan(values: list[Any], numbers: Array, absent: object) -> list[Any]:
    for row in np.flatnonzero(np.isnan(numbers).all(axis=1)):
        values[row] = absent
    return values


@functools.cache
def line_type(fields: tuple[str, ...]) -> type:
    """A struct with these fields, which msgspec encodes as a JSON object, and describes as a JSON schema."""
    names = {f"field_{position}": field for position, field in enumerate(fields)}
    typed = [(name, FIELDS.get(field, Any), msgspec.UNSET) for name, field in names.items()]
    return msgspec.defstruct("Prediction", [typed[0][:2], *typed[1:]], rename=names, gc=False)
