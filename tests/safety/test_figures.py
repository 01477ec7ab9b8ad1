"""A figure means what its name says, whatever the partitions, the options and the test file."""

import json

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from driftd.monitoring import families
from driftd.streams.in_memory import run
from driftd.testing import replay
from support import driftd, write_lines

CLASSES = {"model": "gd", "task": "classification"}


def payments(count):
    x, noise = np.random.default_rng(0).random((2, count))
    labels = np.where(x + 0.4 * noise > 1, "fraud", "ok").tolist()
    return [{"k": f"k{n % 8}", "x": float(x[n]), "y": labels[n]} for n in range(count)]


def test_kappa_adds_up_over_partitions_that_met_the_classes_in_different_orders(tmp_path):
    records = [{"k": f"k{n}", "x": 0.5, "y": ("fraud", "ok")[n % 2]} for n in range(8)] + payments(600)
    file, out = write_lines(tmp_path / "in.jsonl", records), tmp_path / "out.jsonl"
    options = ["--model", "gd", "--task", "classification", "--key", "k", "--json", "--predictions", out]
    kappas = [json.loads(driftd("replay", file, *options, *more).stdout) for more in (["--partitions", 4], [])]
    said = [json.loads(line)["prediction"] for line in out.read_text().splitlines()]
    expected = cohen_kappa_score([record["y"] for record in records[8:]], said[8:])
    assert [summary["metrics"]["all"]["kappa"] for summary in kappas] == pytest.approx([expected] * 2)


def test_figures_start_afresh_when_the_class_of_interest_changes(tmp_path):
    records = payments(600)
    replay(records[:300], state_dir=tmp_path, positive="ok", **CLASSES)
    found = replay(records, state_dir=tmp_path, positive="fraud", **CLASSES)
    chances = [line["probabilities"]["fraud"] for line in found.predictions]
    rate = np.mean([record["y"] == "fraud" for record in records[300:]])
    assert found.metrics["all"]["calibration"] == pytest.approx(np.mean(chances) / rate, rel=1e-4)


def test_a_class_of_interest_that_does_not_exist_is_named(caplog):
    replay(payments(100), positive="Fraud", **CLASSES)
    assert "--positive Fraud is neither of 'fraud' and 'ok'" in caplog.text


def test_a_test_file_is_read_as_the_stream_is(tmp_path):
    words = np.random.default_rng(0).choice(["good", "bad"], 620).tolist()
    records = [
        {"a": "s", "b": 1, "s": f"this is {w} thing {n}", "y": 10.0 * (w == "good")} for n, w in enumerate(words)
    ]
    validation = f"holdout:file={write_lines(tmp_path / 'test.jsonl', records[600:])},every=300"
    found = replay(records[:600], model="gd", predictor="sparse", key="a,b", validation=validation)
    assert found.summary["validation"]["metrics"]["mae"]["mean"] < 2.5  # without the words it is 5


def test_events_that_are_rejected_reach_the_metrics():
    events = [{"t": 1_700_000_000 + 600 * n, "y": "oops" if n % 5 == 4 else 1} for n in range(100)]
    with run(events, {"model": "gd", "time": "t", "every": "1h", "aggregate": "sum"}) as (_, worker):
        samples = next(iter(families.of_partitions(worker, lambda _: 0))).samples
    counts = {sample.labels["outcome"]: sample.value for sample in samples}
    assert (counts["gathered"], counts["rejected"]) == (80, 20)
