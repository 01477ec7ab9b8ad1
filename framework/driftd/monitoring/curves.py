"""The report's calibration plot and precision-recall curve, for two classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftd.contracts.plugin import Array
from driftd.monitoring.charts import COLOURS, TALL, Axis, Chart
from driftd.pipeline.classes import is_positive
from driftd.pipeline.partition import Partition
from driftd.records.schema import class_identity
from driftd.records.values import as_text

_REACH = 12.8
"""A metric's terms ``positives`` and ``negatives`` are histograms of the log odds, from minus this to this."""
_GROUPS = 12
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


class Histograms(NamedTuple):
    """How often each probability was given to the class of interest, from the lowest to the highest."""

    name: str
    positives: Array
    """Where the label was of that class."""
    negatives: Array


def histograms_of(partitions: Sequence[Partition]) -> Histograms | None:
    """None unless just two classes have come, and a metric has counted both."""
    classes = {class_identity(as_text(label)): as_text(label) for p in partitions for label in p.schema.classes}
    found = [tally.bins("all") for partition in partitions for tally in partition.main.tallies.values()]
    found = [bins for bins in found if bins.keys() == {"positives", "negatives"}]
    if len(classes) != 2 or len({len(counts) for bins in found for counts in bins.values()}) != 1:
        return None
    positives, negatives = (np.sum([bins[term] for bins in found], axis=0) for term in ("positives", "negatives"))
    if not positives.any() or not negatives.any():
        return None
    first, last = sorted(classes.values())
    for name in first, last:
        if is_positive(partitions[0].config.settings, name):
            return Histograms(name, positives, negatives)
    if positives.sum() > negatives.sum():  # the last was counted as positive, but the rarer is of interest
        return Histograms(first, negatives[::-1], positives[::-1])
    return Histograms(last, positives, negatives)


def calibration(histograms: Histograms) -> tuple[Array, Array]:
    """The mean probability and the observed rate in a few groups of neighbouring probabilities.

    Each group has about the same variance in its count of positives. So a rare class is not judged by groups in
    which hardly one is expected.
    """
    _, positives, negatives = histograms
    log_odds = (2 * (np.arange(len(positives)) + 0.5) / len(positives) - 1) * _REACH
    chances, counts = 1 / (1 + np.exp(-log_odds)), positives + negatives
    variances = counts * chances * (1 - chances)
    groups = (_GROUPS * (variances.cumsum() - variances / 2) / variances.sum()).astype(np.intp).clip(0, _GROUPS - 1)
    sizes, expected, observed = (np.bincount(groups, column) for column in (counts, counts * chances, positives))
    return expected[sizes > 0] / sizes[sizes > 0], observed[sizes > 0] / sizes[sizes > 0]


def precision_recall(histograms: Histograms) -> tuple[Array, Array]:
    """The precision and the recall as the threshold falls past each probability that a positive had."""
    positives, negatives = histograms.positives[::-1], histograms.negatives[::-1]
    found, flagged = positives.cumsum()[positives > 0], (positives + negatives).cumsum()[positives > 0]
    return found / flagged, found / found[-1]


def thresholds(histograms: Histograms, flags_if_all: float) -> list[tuple[float, float, float, float]]:
    """The precision, the recall and the flags at some round probabilities, each taken to the nearest bin."""
    _, positives, negatives = histograms
    rows = []
    for threshold in _THRESHOLDS:
        first = round((np.log(threshold / (1 - threshold)) / _REACH + 1) / 2 * len(positives))
        if flagged := (found := positives[first:].sum()) + negatives[first:].sum():
            share = flagged / (positives.sum() + negatives.sum())
            rows.append((threshold, found / flagged, found / positives.sum(), share * flags_if_all))
    return rows


def charts(histograms: Histograms) -> list[Chart]:
    predicted, observed = calibration(histograms)
    ends = np.array([0.0, min(1.1 * max(predicted.max(), observed.max()), 1.0)])
    rates = Chart("Observed rate, by predicted probability", Axis(ends), TALL)
    rates.line("calibrated", ends, COLOURS[2])
    rates.line("model", observed, COLOURS[0], predicted, marked=True)

    precision, recall = precision_recall(histograms)
    rate = histograms.positives.sum() / (histograms.positives + histograms.negatives).sum()
    curve = Chart("Precision, by recall", Axis(np.array([0.0, 1.0])), TALL, from_zero=True)
    curve.line("guessing", np.full(2, rate), COLOURS[2])
    curve.line("model", np.append(precision[0], precision), COLOURS[0], np.append(0.0, recall))
    return [rates, curve]
