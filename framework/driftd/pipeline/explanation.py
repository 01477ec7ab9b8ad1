"""Why a prediction is what it is: named numbers that add up to it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from driftd.contracts.plugin import Array
from driftd.pipeline.partition import Partition

_TYPICAL, _PREDICTORS, _REMAINDER = "(typical)", "(predictors)", "(remainder)"


def explanations(partition: Partition, values: Mapping[str, Array]) -> Iterator[Any]:
    """For each record: a dict, a list of them for several targets, or None if nothing was predicted.

    For classes, what is explained is the probability of the predicted class.
    """
    for row, said in enumerate(values["prediction"].tolist()):
        if math.isnan(said[0]):
            yield None
        elif partition.config.settings.classify:
            yield _of_output(partition, values, row, int(said[0]), float(values["probabilities"][row, int(said[0])]))
        else:
            found = [_of_output(partition, values, row, target, value) for target, value in enumerate(said)]
            yield found if len(found) > 1 else found[0]


def _of_output(
    partition: Partition, values: Mapping[str, Array], row: int, output: int, value: float
) -> dict[str, float]:
    account = row, (values["explained"][row] == output).argmax()
    shares: defaultdict[str, float] = defaultdict(float)
    for column, share in zip(partition.schema.columns, values["shares"][account].tolist(), strict=False):
        if share:
            shares[column.name] += share  # a field that has changed its kind has two columns
    fields = sorted(shares.items(), key=lambda pair: (-abs(pair[1]), pair[0]))
    parts = [*fields[: partition.config.settings.explain], (_TYPICAL, float(values["typical"][account]))]
    if "added" in values:
        parts.append((_PREDICTORS, float(values["added"][account])))
    parts.append((_REMAINDER, value - math.fsum(share for _, share in parts)))
    found: dict[str, float] = {}
    for name, share in parts:  # a field may itself be called "(remainder)"
        found[name] = found.get(name, 0.0) + share
    return found
