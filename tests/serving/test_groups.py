"""Snapshots of a group on Apache Kafka: saving, following, and rolling back."""

import contextlib
import json
import time
from collections import Counter

import pytest
from confluent_kafka.admin import NewPartitions

from driftd import DriftdError, Learner
from driftd.kafka import snapshots
from driftd.kafka.changelog import Changelog
from driftd.kafka.cluster import Cluster
from driftd.kafka.follower import Follower
from driftd.state import snapshot
from driftd.state.store import never
from driftd.testing import replay
from support import driftd, linear_records, wait_for
from support.servers import serving
from support.workers import as_messages, by_position, consume_to_end

TTMP = ("--model", "ttmp")


def command(kafka, name, *options, status=0):
    return driftd(name, *options, "--brokers", kafka.address, status=status).stderr


def entries(cluster, group):
    with contextlib.closing(Follower(cluster, group)) as follower:
        found = next(follower.checkpoints(never))
        return {number: dict(saved.store.scan(number, never)) for number, saved in found.items()}


@pytest.mark.slow
@pytest.mark.parametrize("model", ["ttmp", "auto"])
def test_a_learner_a_server_and_a_restored_group_predict_as_the_worker_does_next(kafka, start_worker, tmp_path, model):
    topic, records, file = kafka.topic(3), linear_records(900, keys=8), tmp_path / "model"
    options = ["--model", model, "--key", "@key", "--ignore", "k"]
    worker = start_worker(topic, *options, "--checkpoint-interval", 0.3, "--output-topic", f"{topic}-out")
    worker.wait_for_log("metrics are at")
    with serving(tmp_path / "log", "--topic", topic, "--brokers", kafka.address, ready=False) as server:
        for sent in 450, 900:
            kafka.send(topic, as_messages(records[sent - 450 : sent], "k"))
            wait_for(lambda sent=sent: sum(server.offsets()) == sent, 240)
        command(kafka, "save", "--topic", topic, "--output", file)
        assert "1 running worker(s)" in command(kafka, "restore", file, "--topic", topic, status=1)
        # Without labels, no question changes the answer to another. Some of their keys are unknown.
        questions = [{"k": f"k{n}", "a": 0.1 * n, "b": 1.0} for n in range(14)]
        asked = [{**question, "@key": question["k"]} for question in questions]
        served = server.predict(asked)
        refusal = server.post([asked[0], {**asked[0], "@partition": 3}])
        assert (refusal.status, refusal.body["index"]) == (422, 1)
    kafka.send(topic, as_messages(questions, "k"))
    wait_for(lambda: sum(kafka.committed(f"driftd-{topic}", topic)) == 914)
    worker.stop()

    written = by_position(kafka.read(f"{topic}-out"))
    last = {line["key"]: line for line in (json.loads(written[place]) for place in sorted(written))}
    expected = [{n: v for n, v in last[q["k"]].items() if n not in ("partition", "offset")} for q in questions]
    assert served == expected
    learner = Learner.load(file)
    assert [learner.predict_one(question) for question in asked] == [line["prediction"] for line in expected]
    rows, keys = [[q["a"], q["b"]] for q in questions], [q["k"] for q in questions]
    found = learner.predict_learn(rows, [float("nan")] * 14, keys=keys, names=["a", "b"]).tolist()
    assert [value if value == value else None for value in found] == [line["prediction"] for line in expected]

    command(kafka, "restore", file, "--group", f"{topic}-new")
    consume_to_end(kafka, topic, *options, "--group", f"{topic}-new", "--output-topic", f"{topic}-again")
    again = by_position(kafka.read(f"{topic}-again"))
    assert len(again) == 14
    assert again.items() <= written.items()


@pytest.mark.slow
def test_a_group_keeps_its_own_offsets_unless_it_rewinds(kafka, tmp_path):
    topic, records, file = kafka.topic(2), linear_records(300, keys=4), tmp_path / "model"
    kafka.send(topic, as_messages(records[:100], "k"))
    consume_to_end(kafka, topic, *TTMP, "--key", "k")
    command(kafka, "save", "--topic", topic, "--output", file)
    kafka.send(topic, as_messages(records[100:], "k"))
    consume_to_end(kafka, topic, *TTMP, "--key", "k")

    for changelog_is_lost in False, True:
        if changelog_is_lost:
            kafka.delete(f"driftd-{topic}-changelog")
        assert "keeps its own offsets" in command(kafka, "restore", file, "--topic", topic)
        assert consume_to_end(kafka, topic, *TTMP, "--key", "k")["records"] == 100
        assert sum(kafka.committed(f"driftd-{topic}", topic)) == 300
    command(kafka, "restore", file, "--topic", topic, "--rewind")
    assert sum(kafka.committed(f"driftd-{topic}", topic)) == 100
    assert "is of 2 partition(s)" in command(kafka, "restore", file, "--topic", kafka.topic(3), status=1)
    assert "cannot --rewind" in command(kafka, "restore", file, "--topic", kafka.topic(2), "--rewind", status=1)


@pytest.mark.slow
def test_a_server_follows_a_merged_group_through_an_undo_that_goes_by_timestamps(kafka, tmp_path):
    topic, records, start = kafka.topic(3), linear_records(301, keys=4), int(time.time()) - 1000
    poisoned = [{**r, "y": 1e4 if n % 2 else None} if 150 <= n < 180 else r for n, r in enumerate(records[:300])]
    stamped = enumerate(as_messages(poisoned))
    messages = [{**message, "partition": n % 3, "timestamp": 1000 * (start + n)} for n, message in stamped]
    options, question = ("--key", "k", "--merge-partitions", "--label-default", 0), records[300]

    kafka.send(topic, messages[:100])
    consume_to_end(kafka, topic, *options)
    command(kafka, "save", "--topic", topic, "--output", tmp_path / "model")
    kafka.send(topic, messages[100:])
    consume_to_end(kafka, topic, *options)
    with serving(tmp_path / "log", "--topic", topic, "--brokers", kafka.address) as server:

        def answer_after(count):
            wait_for(lambda: sum(server.offsets()) == count)
            return server.predict(question)["prediction"]

        harmed = answer_after(300)
        command(kafka, "restore", tmp_path / "model", "--topic", topic, "--rewind")
        assert answer_after(100) == Learner.load(tmp_path / "model").predict_one(question)
        assert consume_to_end(kafka, topic, *options, "--skip-labels", f"{start + 150},{start + 180}")["learned"] == 270
        unlabelled = [{**r, "y": None} if 150 <= n < 180 else r for n, r in enumerate(records)]
        assert answer_after(300) == replay(unlabelled, key="k").predictions[-1]["prediction"] != harmed


@pytest.mark.slow
def test_nobody_sees_half_of_a_restore_that_is_interrupted(kafka, tmp_path, monkeypatch):
    topic, records = kafka.topic(2), linear_records(400, keys=6)
    cluster, group = Cluster(kafka.address, {}), f"driftd-{topic}"
    kafka.send(topic, as_messages(records[:200], "k"))
    consume_to_end(kafka, topic, *TTMP, "--key", "k")
    snapshots.save_group(cluster, group, tmp_path / "model")
    kafka.send(topic, as_messages([*records[200:], {**records[0], "k": "later"}], "k"))
    summary, before = consume_to_end(kafka, topic, *TTMP, "--key", "k"), entries(cluster, group)

    # The last check comes when all is sent and nothing is committed. Like a killed process, it aborts nothing.
    checks = iter([[], ["a worker"]])
    with snapshot.opened(tmp_path / "model") as checkpoints, monkeypatch.context() as patch:
        patch.setattr(cluster, "members", lambda group: next(checks))
        patch.setattr(Changelog, "close", lambda self: None)
        with pytest.raises(DriftdError, match="nothing was restored"):
            snapshots.restore_group(cluster, checkpoints, cluster.topic(topic), group, {}, rewind=True)
    uncommitted = kafka.read(f"{group}-changelog", isolation_level="read_uncommitted")
    assert any(message.key() == b"0/main/key/later" and message.value() is None for message in uncommitted)
    assert entries(cluster, group) == before
    assert consume_to_end(kafka, topic, *TTMP, "--key", "k") == summary

    command(kafka, "restore", tmp_path / "model", "--topic", topic, "--rewind")
    assert not any("main/key/later" in own for own in entries(cluster, group).values())
    assert consume_to_end(kafka, topic, *TTMP, "--key", "k") == summary


@pytest.mark.parametrize("more", [[], ["--merge-partitions"]], ids=["apart", "merged"])
def test_each_key_goes_on_where_it_was_when_a_topic_gains_partitions(kafka, tmp_path, more):
    topic, records = kafka.topic(2), linear_records(600, keys=12)
    options = [*TTMP, "--key", "k", "--output-topic", f"{topic}-out", *more]
    kafka.send(topic, as_messages(records[:300], "k"))
    consume_to_end(kafka, topic, *options)
    kafka.admin.create_partitions([NewPartitions(topic, 4)])[topic].result()
    wait_for(lambda: kafka.partitions(topic) == 4)
    kafka.send(topic, as_messages(records[300:], "k"))
    command(kafka, "save", "--topic", topic, "--output", tmp_path / "model")
    command(kafka, "restore", tmp_path / "model", "--topic", topic, "--group", f"{topic}-grown")
    consume_to_end(kafka, topic, *options, "--group", f"{topic}-grown")
    lines = [json.loads(message.value()) for message in kafka.read(f"{topic}-out")]
    expected = replay(records, model="ttmp", key="k").predictions
    assert any(line["partition"] >= 2 for line in lines)
    assert Counter((line["key"], line["prediction"]) for line in lines) == Counter(
        (line["key"], line["prediction"]) for line in expected
    )
