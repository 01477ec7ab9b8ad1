"""The guides that go from raw events to forecasts and to alerts."""

import csv
import io
import json
import math
from datetime import datetime

import numpy as np
import pytest

from support.guides import follow

pytestmark = pytest.mark.slow


def test_from_orders_to_tomorrows_hours(kafka, tmp_path):
    rows = list(csv.DictReader(io.StringIO(follow("count-orders.md", tmp_path, DRIFTD_BROKERS=kafka.address)[-1])))
    north = [row for row in rows if row["key"] == "north"]
    hours = np.array([datetime.fromisoformat(row["time"]).hour + 0.5 for row in north])
    truth = 120 * (0.55 - 0.45 * np.cos(2 * math.pi * hours / 24))
    assert len(rows) == 48
    assert np.abs([float(row["prediction"]) for row in north] - truth).mean() < 5


def test_from_metrics_to_an_alert(kafka, tmp_path):
    printed = follow("alert-on-metrics.md", tmp_path, DRIFTD_BROKERS=kafka.address)
    alerts = [json.loads(message.value()) for message in kafka.read("alerts")]
    found = [(a["key"], a["status"]) for a in alerts if a["kind"] == "anomaly" and a["score"] > 2]
    assert found == [("web-2", "open"), ("web-2", "closed")]
    assert "latency of web-2" in printed[1]
