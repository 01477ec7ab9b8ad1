import json

import numpy as np
import pytest

from driftd import DriftdError
from driftd.pipeline.comparison import Comparison, verdict
from driftd.testing import replay
from support import driftd, linear_records, predicted, wait_for, write_lines
from support.workers import IMPATIENT, as_messages, by_position, consume_to_end

RECORDS = linear_records(3000, keys=5, drift=0.05)
OPTIONS = {"key": "k", "label_delay": 3, "model": "gd"}


@pytest.fixture
def ahead(tmp_path):
    (tmp_path / "ahead.toml").write_text('model = "ttmp"')
    return f"ahead={tmp_path / 'ahead.toml'}"


def test_a_challenger_is_compared_on_the_same_labels_and_changes_nothing(ahead):
    run, alone = replay(RECORDS, challenger=ahead, **OPTIONS), replay(RECORDS, **OPTIONS)
    other = replay(RECORDS, **OPTIONS | {"model": "ttmp"})
    assert run.predictions == alone.predictions
    found = run.summary["challengers"]["ahead"]
    assert (found["main_loss"], found["loss"]) == pytest.approx(
        (alone.metrics["all"]["mae"], other.metrics["all"]["mae"])
    )
    assert found["verdict"] == "better"


@pytest.mark.parametrize("max_keys", [2, 100])
def test_a_promotion_and_the_way_back_keep_all_that_was_learned(ahead, tmp_path, max_keys):
    alone = {model: replay(RECORDS, **OPTIONS | {"model": model}).predictions for model in ("gd", "ttmp")}
    start, options = 0, OPTIONS | {"challenger": ahead, "state_dir": tmp_path / "state", "max_keys": max_keys}
    for end, promote in (700, None), (1400, "ahead"), (2100, "ahead"), (2500, None), (3000, "ahead"):
        run = replay(RECORDS[:end], promote=promote, **options)
        assert run.predictions == alone["ttmp" if promote else "gd"][start:end]
        assert list(run.summary["challengers"]) == ["former" if promote else "ahead"]
        start = end
    del options["challenger"]
    with pytest.raises(DriftdError, match=r"--challenger ahead\. Give that again"):
        replay(RECORDS, **options | {"model": "ttmp"})
    assert replay(RECORDS, **options | {"model": "ttmp", "migrate": True}).summary["records"] == 3000


def test_a_promotion_on_kafka(kafka, ahead):
    topic = kafka.topic()
    options = ["--key", "k", "--model", "gd", "--challenger", ahead, "--output-topic", f"{topic}-out"]
    for start, more in (0, []), (1000, ["--promote", "ahead"]), (2000, ["--promote", "ahead"]):
        kafka.send(topic, as_messages(RECORDS[start : start + 1000], "k"))
        consume_to_end(kafka, topic, *options, *more)
    found = [json.loads(message.value())["prediction"] for message in kafka.read(f"{topic}-out")]
    assert found[1000:] == predicted(replay(RECORDS, key="k", model="ttmp"))[1000:].tolist()


def test_a_challenger_that_fails_stops_alone(tmp_path):
    (tmp_path / "plugin.py").write_text(
        "from driftd import Stage, hookimpl\n"
        "class Broken(Stage):\n    name = 'broken'\n    def run(self, operation): raise ValueError('no')\n"
        "@hookimpl\ndef register_stages(): return [Broken]\n"
    )
    (tmp_path / "bad.toml").write_text('stage = "broken"')
    options = ["--model", "gd", "--plugin", tmp_path / "plugin.py", "--challenger", f"bad={tmp_path / 'bad.toml'}"]
    run = driftd("replay", write_lines(tmp_path / "in.jsonl", RECORDS), *options, "--report", tmp_path / "report.html")
    assert "challenger bad has stopped" in run.stderr and "3,000 learned" in run.stdout
    assert "<td>bad</td><td>stopped</td>" in (tmp_path / "report.html").read_text()


def test_what_cannot_be_meant_is_refused(ahead, tmp_path):
    (tmp_path / "other.toml").write_text('target = "a"')
    with pytest.raises(DriftdError, match="cannot have its own `target`"):
        replay(RECORDS, challenger=f"other={tmp_path / 'other.toml'}")
    replay(RECORDS[:10], state_dir=tmp_path, **OPTIONS)
    with pytest.raises(DriftdError, match="no challenger ahead to promote"):
        replay(RECORDS, state_dir=tmp_path, challenger=ahead, promote="ahead", **OPTIONS)


def test_runs_of_errors_are_no_evidence_but_a_real_gain_is_found():
    def judged(seed, share):
        noise = np.random.default_rng(seed).normal(size=(2, 100_000))
        main, own = (np.abs(np.convolve(row, 0.9 ** np.arange(100))) for row in noise)
        (comparison := Comparison("")).add(list(zip(main.tolist(), (share * own).tolist(), strict=True)))
        return verdict([comparison])["verdict"]

    assert sum(judged(seed, 1.0) == "no different" for seed in range(20)) >= 18
    assert sum(judged(seed, 0.95) == "better" for seed in range(20)) >= 18


@pytest.mark.slow
def test_a_promotion_through_kills(kafka, start_worker, ahead):
    """The first kill comes before the promotion is in a checkpoint, and the second after."""
    topic = kafka.topic()
    options = ["--key", "k", "--model", "gd", "--challenger", ahead, "--output-topic", f"{topic}-out", *IMPATIENT]
    kafka.send(topic, as_messages(RECORDS[:1000], "k"))
    consume_to_end(kafka, topic, *options)
    options += ["--promote", "ahead"]
    for start, end, interval in (1000, 1500, 1000), (1500, 2500, 0.1):
        kafka.send(topic, as_messages(RECORDS[start:end], "k"))
        worker = start_worker(topic, *options, "--checkpoint-interval", interval)
        wait_for(lambda end=end: len(by_position(kafka.read(f"{topic}-out"))) == end)
        if interval < 1:
            wait_for(lambda worker=worker: worker.total("driftd_checkpoint_duration_seconds_count"))
        worker.kill()
    kafka.send(topic, as_messages(RECORDS[2500:], "k"))
    consume_to_end(kafka, topic, *options)
    found = [json.loads(line)["prediction"] for _, line in sorted(by_position(kafka.read(f"{topic}-out")).items())]
    assert found[1000:] == predicted(replay(RECORDS, key="k", model="ttmp"))[1000:].tolist()
