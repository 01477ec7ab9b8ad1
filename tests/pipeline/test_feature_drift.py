"""Drift without labels, from records to the summary, the hook and the checkpoint."""

import numpy as np
import pytest

from driftd import DriftdError
from driftd.testing import check_plugin, replay
from support import driftd, linear_records, write_lines

COUNT, AT = 6000, 5000
MONITOR = """
import json, math, random, sys
from driftd import *

class Above(FieldMonitor):
    name = "above"
    last = Scalar()
    seen = State(2)

    def see(self, reading):
        if math.isnan(reading.value):
            return False
        self.seen[0], self.last = self.last, reading.value
        return reading.value > 100

    def change(self):
        return Change("jump", self.seen[0], self.last)

@hookimpl
def register_evaluators():
    return [Above]

@hookimpl
def on_feature_drift(partition, drift):
    print(json.dumps([partition, drift["field"], drift["position"]]), file=sys.stderr)
"""


@pytest.fixture(scope="module")
def sensors():
    rng, late = np.random.default_rng(0), np.arange(COUNT) >= AT
    columns = {name: rng.normal(size=COUNT) for name in ("calm", "shift", "spread", "stuck", "missing")}
    columns["shift"] += 1.5 * late
    columns["spread"] *= 1 + late
    columns["stuck"][AT:] = 0.25
    columns["missing"] = np.where(late & (rng.random(COUNT) < 0.5), None, columns["missing"])
    columns["mix"] = np.where(late & (rng.random(COUNT) < 0.5), "new", rng.choice(["a", "b"], COUNT))
    columns["t"] = 1.7e9 + 60 * np.arange(COUNT)
    columns["y"] = np.full(COUNT, None)
    return [dict(zip(columns, row, strict=True)) for row in zip(*(c.tolist() for c in columns.values()), strict=True)]


def drifts(records, **options):
    return replay(records, **{"model": "ttmp", **options}).summary["feature_drift"]


def test_each_change_is_named_once_with_no_label(sensors):
    found = drifts(sensors, time="t")
    assert sorted(d["field"] for d in found) == ["missing", "mix", "shift", "spread", "stuck"]
    assert all(d["change"] == d["field"] and AT <= d["position"] < AT + 600 for d in found)
    assert all(d["time"] == sensors[d["position"] - 1]["t"] for d in found)
    expected = {"shift": (0, 1.5), "spread": (1, 2), "stuck": (0, 0.25), "missing": (0, 0.5), "mix": (0, 0.5)}
    for drift in found:
        assert (drift["before"], drift["after"]) == pytest.approx(expected[drift["field"]], rel=0.25, abs=0.15)
        assert drift["category"] == ("new" if drift["field"] == "mix" else None)


def test_batches_and_restarts_change_nothing(sensors, tmp_path):
    records = [{**r, "late": r["shift"], "y": r["shift"]} if n > 777 else r for n, r in enumerate(sensors)]
    whole = drifts(records, time="t")
    assert {"late", "@prediction"} < {d["field"] for d in whole}
    assert drifts(records, time="t", batch_size=37) == whole
    for end in 500, 3333, AT + 180, COUNT:
        resumed = drifts(records[:end], time="t", state_dir=tmp_path)
    assert resumed == whole


def test_a_field_that_is_left_out_later_has_not_gone_missing(sensors, tmp_path):
    drifts(sensors[:3000], time="t", state_dir=tmp_path)
    assert drifts(sensors[:AT], time="t", state_dir=tmp_path, ignore="calm") == []


def test_a_field_that_changes_its_kind_keeps_its_earlier_alarms_and_has_not_gone_missing():
    rng = np.random.default_rng(0)
    values = [*rng.choice(["a", "b"], 2500).tolist(), *[None] * 1500, *rng.random(4000).round(6).tolist()]
    records = [{"x": value, "y": None} for value in values]
    found = drifts(records, batch_size=100)
    assert [(d["field"], d["change"]) for d in found] == [("x", "missing")]
    assert drifts(records, batch_size=len(records)) == found


def test_positions_count_every_record_of_a_batch_that_is_cut_short(sensors, monkeypatch):
    whole = drifts(sensors, time="t")
    monkeypatch.setattr("driftd.records.reader._MOST_CELLS", 2000)
    assert drifts(sensors, time="t") == whole


def test_labels_are_not_records_with_missing_fields():
    records = [{**record, "id": n} for n, record in enumerate(linear_records(3000))]
    rows = [{**record, "y": None} for record in records] + [{"id": r["id"], "y": r["y"]} for r in records]
    assert drifts(rows, id="id") == []


def test_the_predicted_classes_are_watched():
    x = np.random.default_rng(0).normal(size=COUNT) + 2 * (np.arange(COUNT) >= AT)
    records = [{"x": v, "y": "high" if v > 0 else "low"} for v in x.tolist()]
    (drift,) = (d for d in drifts(records, task="classification") if d["field"] == "@prediction")
    assert (drift["category"] == "high") == (drift["after"] > drift["before"])
    assert drift["category"] in ("high", "low") and drift["position"] >= AT


def test_it_can_be_turned_off_alone(sensors):
    summary = replay(sensors, model="ttmp", time="t", evaluator="-feature-drift").summary
    assert summary["feature_drift"] == []
    assert "mae" in summary["metrics"]["all"] and "adwin" in summary["alarms"]


def test_a_strangers_monitor_and_hook_in_plain_python(tmp_path):
    (plugin := tmp_path / "above.py").write_text(MONITOR)
    check_plugin("above", [plugin])
    rows = [{"x": 1}, {"x": 2, "y": 1}, {"x": 3, "y": "bad"}, {"x": 200}, *({"x": 300},) * 150]
    options = ["--model", "ttmp", "--plugin", plugin, "--evaluator", "default", "--evaluator", "above"]
    run = driftd("replay", write_lines(tmp_path / "in.jsonl", rows[:4]), *options)
    assert '[null, "x", 3]' in run.stderr
    assert "at position 3, field 'x' changed (jump) from 2 to 200" in run.stdout
    found = drifts(rows, plugin=str(plugin), evaluator=["default", "above"])
    assert [d["position"] for d in found] == list(range(54, 154))

    plugin.write_text(MONITOR.replace("reading.value > 100", "1 / 0"))
    with pytest.raises(DriftdError, match=r"evaluator 'above' of .* raised ZeroDivisionError"):
        drifts(rows, plugin=str(plugin), evaluator=["default", "above"])


@pytest.mark.parametrize(
    ("right", "wrong", "rule"),
    [
        ("self.seen[0], self.last =", "self.seen[2], self.last =", "bounds"),
        ("reading.value > 100", "random.random() < 0.01", "determinism"),
        ("if math.isnan(reading.value):", "self.seen[1] += reading.value\n        if False:", "sound state"),
        ("return reading.value > 100", "self.n = getattr(self, 'n', 0) + 1\n        return self.n > 500", "resuming"),
        (
            "    def change(",
            "    def score(self):\n        self.last = 0\n        return 0\n    def change(",
            "pure score",
        ),
    ],
)
def test_the_kit_catches_a_faulty_monitor(tmp_path, right, wrong, rule):
    (plugin := tmp_path / "above.py").write_text(MONITOR.replace(right, wrong))
    with pytest.raises(AssertionError, match=f"\n{rule}: "):
        check_plugin("above", [plugin])


def test_a_burst_that_is_over_by_its_alarm_is_told_with_its_share():
    kinds = np.full(COUNT, "usual", object)
    kinds[AT : AT + 50], kinds[AT + 300 : AT + 350], kinds[AT + 400 : AT + 450] = "first", "second", "third"
    found = drifts([{"kind": kind, "y": 1.0} for kind in kinds])
    assert [(drift["category"], drift["after"] > 0.05) for drift in found] == [("first", True), ("second", True)]
