"""Slips with groups, topics and brokers, on Apache Kafka."""

import json
import time

import pytest

from driftd.kafka.cluster import Cluster
from driftd.kafka.transactions import AbortedError, Transactions
from support import driftd, linear_records, summary_of, tokens, wait_for, write_lines
from support.clicks import CLICKS, impressions
from support.workers import IMPATIENT, as_messages, consume_to_end

RECORDS = linear_records(300)
MODEL = ["--model", "gd"]
CLICK_FLAGS = [*MODEL, *(word for name, value in CLICKS.items() for word in (f"--{name.replace('_', '-')}", value))]


def filled(kafka, records=RECORDS):
    kafka.send(topic := kafka.topic(), as_messages(records))
    return topic


@pytest.mark.parametrize("labels_first", [False, True])
def test_two_topics_that_were_loaded_one_after_the_other(kafka, tmp_path, labels_first):
    rows = impressions(6000)
    topics = {
        side: filled(kafka, [row for row in rows if ("y" in row) == side]) for side in (labels_first, not labels_first)
    }
    expected = summary_of("replay", write_lines(tmp_path / "in.jsonl", rows), *CLICK_FLAGS)
    assert consume_to_end(kafka, topics[False], "--labels-topic", topics[True], *CLICK_FLAGS) == expected

    recording = tmp_path / "both.rec"
    driftd(
        "record", "--topic", topics[False], "--topic", topics[True], "--output", recording, "--brokers", kafka.address
    )
    assert summary_of("replay", recording, "--labels-topic", topics[True], *CLICK_FLAGS) == expected

    assert f"--labels-topic {topics[True]}" in consume_to_end(kafka, topics[False], *CLICK_FLAGS, status=1)


@pytest.mark.parametrize("name", [(), ("-X", "client.id=shop")], ids=["unnamed", "named"])
def test_a_second_job_in_the_same_group_stops_and_the_first_goes_on(kafka, start_worker, name):
    topic = filled(kafka)
    first = start_worker(topic, *MODEL, *IMPATIENT, *name, "--checkpoint-interval", 600)
    wait_for(lambda: first.total("driftd_labels_total", outcome="learned") == 300)
    assert "give another --group" in consume_to_end(kafka, topic, *MODEL, *IMPATIENT, "--target", "a", status=1)
    assert first.total("driftd_rebalanced_partitions_total") == 1
    first.stop()
    assert "give another --group" in consume_to_end(kafka, topic, *MODEL, "--target", "a", status=1)
    assert consume_to_end(kafka, topic, *MODEL)["learned"] == 300


def test_a_snapshot_that_is_ahead_of_the_group_teaches_nothing_twice(kafka, tmp_path):
    topic, snapshot, brokers = filled(kafka, RECORDS[:100]), tmp_path / "ahead", ("--brokers", kafka.address)
    consume_to_end(kafka, topic, *MODEL)
    kafka.send(topic, as_messages(RECORDS[100:]))
    expected = consume_to_end(kafka, topic, *MODEL, "--group", f"{topic}-ahead")
    driftd("save", "--group", f"{topic}-ahead", "--output", snapshot, *brokers)
    driftd("restore", snapshot, "--topic", topic, *brokers)
    assert consume_to_end(kafka, topic, *MODEL) == expected


def test_a_new_folder_under_an_old_group_repeats_no_output(kafka, tmp_path):
    topic = filled(kafka)
    options = [*MODEL, "--output-topic", f"{topic}-out", "--state-dir"]
    consume_to_end(kafka, topic, *options, tmp_path / "old")
    assert "all outputs would go out again" in consume_to_end(kafka, topic, *options, tmp_path / "new", status=1)
    assert len(kafka.read(f"{topic}-out")) == 300


@pytest.mark.slow
def test_a_worker_outlasts_a_failed_fetch_of_a_token(kafka, start_worker, tmp_path):
    topic, outage = filled(kafka), tmp_path / "outage"
    login = tokens.login(kafka, "learner", 10, hook="token_unless_there_is_an_outage")
    worker = start_worker(topic, *MODEL, *login, env=tokens.environment() | {"OUTAGE": str(outage)})
    worker.wait_for_log("starts at offset")
    outage.touch()
    worker.wait_for_log("going on with the last token")
    kafka.send(topic, as_messages(RECORDS))
    wait_for(lambda: worker.total("driftd_labels_total", outcome="learned") == 600)
    worker.stop()


def test_an_invalid_topic_name_is_refused_at_once(kafka):
    assert "cannot name a topic" in consume_to_end(kafka, "my topic", *MODEL, status=2)


def test_save_gives_up_when_the_brokers_send_nothing(kafka, monkeypatch, tmp_path):
    from driftd import DriftdError
    from driftd.kafka import follower, snapshots

    consume_to_end(kafka, topic := filled(kafka), *MODEL)
    cluster, started = Cluster(kafka.address, {}), time.monotonic()
    make = cluster.clients.consumer
    monkeypatch.setattr(follower, "DEADLINE_SECONDS", 1, raising=False)
    monkeypatch.setattr(cluster.clients, "consumer", lambda group, **fixed: Deaf(make(group, **fixed), started))
    with pytest.raises(DriftdError, match="the brokers have sent nothing"):
        snapshots.save_group(cluster, f"driftd-{topic}", tmp_path / "snapshot")


class Deaf:
    """A consumer whose brokers have gone."""

    def __init__(self, consumer, started):
        self.assign, self.close, self._started = consumer.assign, consumer.close, started

    def poll(self, seconds):
        assert time.monotonic() < self._started + 30, "it would wait for ever"
        time.sleep(seconds)


def test_produce_loads_times_in_the_future(kafka, tmp_path):
    file = write_lines(tmp_path / "plans.jsonl", [{"t": int(time.time()) + 86_400 * day} for day in (0, 30)])
    options = [file, "--timestamp", "t", "--brokers", kafka.address, "--topic"]
    driftd("produce", *options, new := f"{kafka.topic()}-new")
    assert [m.timestamp()[1] for m in kafka.read(new)] == [1000 * json.loads(m.value())["t"] for m in kafka.read(new)]
    assert len(kafka.read(new)) == 2
    assert "line 2 is more than 1 hours ahead" in driftd("produce", *options, kafka.topic(), status=1).stderr


def test_a_transaction_that_its_producer_cannot_abort_is_not_left_open(kafka, monkeypatch):
    """Left open, it would hold up every reader of committed messages for the 60 s of its timeout."""
    topic = kafka.topic()
    transactions = Transactions(Cluster(kafka.address, {}), topic)
    with transactions.sending(0) as sender:
        sender.send(topic, b"doomed", None)
        sender.flush()
    monkeypatch.setattr(sender, "producer", Unreachable(sender.producer))
    transactions.abort()
    kafka.send(topic, [{"value": b"later"}])
    wait_for(lambda: [message.value() for message in kafka.read(topic)] == [b"later"], 20)


class Unreachable:
    """A producer whose coordinator is restarting."""

    def __init__(self, producer):
        self._kept_alive = producer

    def abort_transaction(self, seconds):
        raise TimeoutError


def test_a_message_that_follows_a_failed_one_names_the_first_failure(kafka):
    topic, transactions = kafka.topic(), Transactions(Cluster(kafka.address, {}), kafka.topic())
    with pytest.raises(AbortedError, match="too large"), transactions.sending(0) as sender:
        sender.send(topic, bytes(5_000_000), None)
        sender.producer.flush()
        sender.send(topic, b"next", None)
