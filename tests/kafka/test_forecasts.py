"""Forecasts from a topic: through kills, after a warm start, and read back from the changelog."""

import json

import pytest

from driftd.testing import replay
from support import summary_of, wait_for
from support.series import shop_sales
from support.workers import IMPATIENT, as_messages, by_position, consume_to_end

MODEL = {"time": "t", "key": "k", "horizon": "1d,7d", "model": "light"}


def flags(options):
    return [part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", value)]


def outputs(kafka, topic):
    lines = [json.loads(line) for _, line in sorted(by_position(kafka.read(topic)).items())]
    return [{name: value for name, value in line.items() if name not in ("partition", "offset")} for line in lines]


@pytest.mark.slow
def test_forecasts_are_the_same_through_kills(kafka, start_worker):
    topic, records, options = kafka.topic(), shop_sales(350), MODEL | {"model": "auto"}
    arguments = [*flags(options), *IMPATIENT, "--output-topic", f"{topic}-out"]
    for sent in 300, 600:
        kafka.send(topic, as_messages(records[sent - 300 : sent - 50], "k"))
        worker = start_worker(topic, *arguments, "--checkpoint-interval", 0.5)
        wait_for(lambda sent=sent: kafka.committed(f"driftd-{topic}", topic)[0] == sent - 50)
        kafka.send(topic, as_messages(records[sent - 50 : sent], "k"))
        worker.kill()
    kafka.send(topic, as_messages(records[600:], "k"))
    summary, calm = consume_to_end(kafka, topic, *arguments), replay(records, **options)
    assert outputs(kafka, f"{topic}-out") == calm.predictions
    assert summary["forecasts"] == calm.summary["forecasts"]
    stored = summary_of("forecast", "--brokers", kafka.address, "--topic", topic)
    # The forecaster that the keys share has learned a little more since each one's last record.
    for key, line in zip(stored["keys"], calm.predictions[-3:], strict=True):
        assert [f["time"] for f in key["forecasts"]] == [f["time"] for f in line["forecasts"]]
        assert [f["prediction"] for f in key["forecasts"]] == pytest.approx(
            [f["prediction"] for f in line["forecasts"]], rel=0.02
        )


@pytest.mark.parametrize(
    "ids",
    [{}, {"id": "id", "max_waiting": 100, "label_timeout": "100d"}, pytest.param({"id": "id"}, marks=pytest.mark.slow)],
    ids=["by-time", "few-ids", "by-id"],
)
def test_a_history_that_overlaps_the_topic_is_not_learned_twice(kafka, tmp_path, ids):
    """The overlap is longer than ids are remembered."""
    topic, options = kafka.topic(), MODEL | ids
    records = [record | ({"id": n} if ids else {}) for n, record in enumerate(shop_sales(420))]
    replay(records[:900], state_dir=tmp_path, **options)
    kafka.send(topic, as_messages(records[90:], "k"))
    summary = consume_to_end(kafka, topic, *flags(options), "--warm-start", tmp_path, "--output-topic", f"{topic}-out")
    assert [summary[name] for name in ("predicted", "duplicate", "learned")] == [990, 810, 180]
    lines, calm = outputs(kafka, f"{topic}-out")[-180:], replay(records, **options).predictions[900:]
    for line, expected in zip(lines, calm, strict=True):
        assert line["prediction"] == expected["prediction"]
        assert line["forecasts"][1]["prediction"] == pytest.approx(expected["forecasts"][1]["prediction"], abs=2)
