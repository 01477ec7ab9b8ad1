"""Drift alarms as alerts. Unlike an incident, one is a single message."""

import math
from collections.abc import Iterator

from driftd.pipeline.drift_words import told
from driftd.pipeline.incidents import Alert, alert_id
from driftd.pipeline.partition import Partition
from driftd.pipeline.trainer import Results
from driftd.records.batch import Batch
from driftd.records.calendars import iso_time


def drift_alerts(partition: Partition, batch: Batch, results: Results, first: int) -> Iterator[tuple[int, Alert]]:
    """``first`` records were accepted before the batch."""

    def alert(row: int, key: str, detector: str, why: str) -> Alert:
        time = first + row + 1 if math.isnan(batch.times[row]) else iso_time(float(batch.times[row]), 0, None)
        id_ = alert_id(partition.number, first + row, key, detector, why)
        return {
            "id": id_,
            "kind": "drift",
            "status": "alarm",
            "key": key or None,
            "time": time,
            "detector": detector,
            "why": why,
        }

    for key, detector, row in results.alarms:
        yield row, alert(row, key, detector, f"The model's errors{f' for {key}' if key else ''} have changed for good.")
    for row, drift in partition.feature_drift.found:
        yield row, alert(row, "", drift["detector"], f"The {told(drift)}.")
