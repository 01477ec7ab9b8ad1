"""Why a prediction is what it is: named numbers that add up to it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from driftd.contracts.formats import Record
from driftd.contracts.plugin import Array
from driftd.pipeline.partition import Partition
from driftd.records.sparse import entries_of

_TYPICAL, _PREDICTORS, _REMAINDER = "(typical)", "(predictors)", "(remainder)"


def explanations(partition: Partition, values: Mapping[str, Array], records: Sequence[Record]) -> Iterator[Any]:
    """For each record: a dict, a list of them for several targets, or None if nothing was predicted.

    For classes, what is explained is the probability of the predicted class.
    """
    for row, said in enumerate(values["prediction"].tolist()):
        names = entries_of(dict(records[row]), partition.schema) if partition.schema.most_entries else {}
        entries = dict(zip(names, values["entry_shares"][row].tolist(), strict=False)) if names else {}
        if math.isnan(said[0]):
            yield None
        elif partition.config.settings.classify:
            yield _of_output(
                partition, values, row, int(said[0]), float(values["probabilities"][row, int(said[0])]), entries
            )
        else:
            found = [
                _of_output(partition, values, row, target, value, {} if target else entries)
                for target, value in enumerate(said)
            ]
            yield found if len(found) > 1 else found[0]


def _of_output(
    partition: Partition, values: Mapping[str, Array], row: int, output: int, value: float, entries: dict[str, float]
) -> dict[str, float]:
    account = row, (values["explained"][row] == output).argmax()
    shares = defaultdict(float, {name: share for name, share in entries.items() if share})
    for column, share in zip(partition.schema.columns, values["shares"][account].tolist(), strict=False):
        if share:
            shares[column.name] += share  # a field that has changed its kind has two columns
    fields = sorted(shares.items(), key=lambda pair: (-abs(pair[1]), pair[0]))
    parts = [*fields[: partition.config.settings.explain], (_TYPICAL, float(values["typical"][account]))]
    if "added" in values:
        parts.append((_PREDICTORS, float(values["added"][account]) - math.fsum(entries.values())))
    parts.append((_REMAINDER, value - math.fsum(share for _, share in parts)))
    found: dict[str, float] = {}
    for name, share in parts:  # a field may itself be called "(remainder)"
        found[name] = found.get(name, 0.0) + share
    return found
