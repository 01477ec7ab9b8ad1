"""Predictions as JSON, one object a line."""

import functools
from collections.abc import Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from driftd.contracts.plugin import Array
from driftd.engine.structures import LOWER, PREDICTION, UPPER
from driftd.pipeline.partition import Partition
from driftd.pipeline.trainer import Results
from driftd.records.reader import Batch
from driftd.records.values import as_text

_encoder = msgspec.json.Encoder(enc_hook=as_text)


def encode(partition: Partition, batch: Batch, results: Results, offsets: Sequence[int] | None = None) -> bytes:
    """``offsets`` are those of the predicted records, if they came from a topic."""
    settings, said = partition.blueprint.settings, results.said
    columns: dict[str, Any] = {}
    if settings.classify:
        classes, names = partition.schema.classes, list(partition.schema.class_codes)
        columns["prediction"] = [classes[int(c)] if c == c else None for c in said[:, PREDICTION, 0].tolist()]
        columns["probabilities"] = [
            dict(sorted(pair for pair in zip(names, row, strict=False) if pair[1] == pair[1])) or msgspec.UNSET
            for row in results.probabilities.tolist()
        ]
    else:
        several = slice(None) if len(settings.target) > 1 else 0
        columns["prediction"] = _listed(said[:, PREDICTION, several], None)
        columns["interval"] = _listed(np.stack([said[:, LOWER, several], said[:, UPPER, several]], -1), msgspec.UNSET)
    records = batch.records
    if len(results.rows) < len(records):
        records = [records[row] for row in results.rows]
    for role, field in ("key", settings.key), ("id", settings.id), ("time", settings.time):
        if field and role == "id":
            columns[role] = [msgspec.UNSET if record.get(field) is None else record[field] for record in records]
        elif field:
            columns[role] = map(itemgetter(field), records)
    if offsets is not None:
        columns |= {"partition": repeat(partition.number), "offset": offsets}
    return _encoder.encode_lines(map(_line(tuple(columns)), *columns.values()))


def predicted(column: Sequence[Any], batch: Batch, results: Results) -> Sequence[Any]:
    """Of one value for each record given, those of the records that were predicted."""
    if len(results.rows) == len(column):
        return column
    return [column[batch.accepted[row]] for row in results.rows.tolist()]


def _listed(numbers: Array, absent: object) -> list[Any]:
    values: list[Any] = numbers.tolist()
    for row in np.flatnonzero(np.isnan(numbers).any(axis=tuple(range(1, numbers.ndim)))):
        values[row] = absent
    return values


@functools.cache
def _line(fields: tuple[str, ...]) -> type:
    return msgspec.defstruct("Prediction", fields, gc=False)
