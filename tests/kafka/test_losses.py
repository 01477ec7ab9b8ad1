"""What would be lost, or be wrong, without a word."""

import json
import subprocess
import time

import pytest
from confluent_kafka import TopicPartition

from driftd.testing import replay
from support import DRIFTD, driftd, linear_records, wait_for, write_lines
from support.workers import as_messages, consume_to_end

TTMP = ["--model", "ttmp"]


@pytest.mark.parametrize("is_created_again", [False, True])
@pytest.mark.slow
def test_a_lost_changelog_stops_the_worker_and_every_later_one(kafka, start_worker, is_created_again):
    topic = kafka.topic()
    group, changelog = f"driftd-{topic}", f"driftd-{topic}-changelog"
    options = [*TTMP, "--output-topic", f"{topic}-out", "--checkpoint-interval", 0.3]
    kafka.send(topic, as_messages(linear_records(100)))
    worker = start_worker(topic, *options)
    wait_for(lambda: kafka.committed(group, topic) == [100])
    kafka.delete(changelog)
    if is_created_again:
        kafka.topic(name=changelog, cleanup_policy="compact")
    assert worker.process.wait(60) == 1
    assert f"topic {changelog} has been deleted" in worker.log.read_text()

    error = consume_to_end(kafka, topic, *options, status=1).splitlines()[-1]
    assert "lacks the checkpoint" in error
    assert f"delete the group {group}" in error
    assert len(kafka.read(f"{topic}-out")) == 100
    kafka.admin.delete_consumer_groups([group])[group].result()
    assert consume_to_end(kafka, topic, *options)["learned"] == 100


@pytest.mark.parametrize("partitioner", ["consistent_random", "murmur2_random"])
@pytest.mark.slow
def test_labels_from_another_partitioner_are_noticed(kafka, start_worker, partitioner):
    topic, labels, differs = kafka.topic(8), kafka.topic(8), partitioner != "murmur2_random"
    kafka.send(topic, as_messages([{"id": f"r{n}", "a": n} for n in range(400)], "id"))
    strays = [{"id": f"r{n}", "y": n} for n in range(420)]  # either way, some have no record
    kafka.send(labels, as_messages(strays, "id"), partitioner=partitioner)
    worker = start_worker(topic, *TTMP, "--id", "id", "--labels-topic", labels)
    wait_for(lambda: worker.total("driftd_records_total") == 820)
    wait_for(lambda: worker.total("driftd_partitioner_mismatch") == differs)
    worker.stop()
    cause = f"topic {topic} fits murmur2 (Java's default), and topic {labels} fits CRC-32 (librdkafka's default)"
    log = worker.log.read_text()
    assert (cause in log, "different partitioners" in log) == (differs, differs)


@pytest.mark.slow
def test_an_open_transaction_is_not_the_end(kafka, start_worker, tmp_path):
    topic, messages = kafka.topic(), as_messages(linear_records(1010))
    kafka.send(topic, messages[:10])
    producer = kafka.producer(transactional_id=topic)
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topic, **messages[10])
    producer.flush()
    kafka.send(topic, messages[11:])
    worker = start_worker(topic, *TTMP, "--until-end", "--output-topic", f"{topic}-out")
    command = [*DRIFTD, "record", "--topic", topic, "--output", tmp_path / "t.rec", "--brokers", kafka.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
        try:
            assert "waiting for the transaction that is open" in recorder.stderr.readline()
            worker.wait_for_log("waiting for the transaction that is open at .* offset 10")
        finally:
            producer.commit_transaction(30)
        assert "saved 1010 messages" in recorder.stderr.read()
    assert worker.process.wait(60) == 0
    assert len(kafka.read(f"{topic}-out")) == 1010


def test_produce_writes_no_record_that_retention_would_delete(kafka, tmp_path):
    file = write_lines(tmp_path / "in.jsonl", [{"t": time.time(), "y": 1}, {"t": "2020-01-01T00:00:00Z", "y": 2}])
    command, existing = ["produce", file, "--timestamp", "t", "--brokers", kafka.address, "--topic"], kafka.topic()
    assert "line 2 is older than the 7 days" in driftd(*command, existing, status=1).stderr
    driftd(*command, f"{existing}-new")
    assert kafka.settings(f"{existing}-new")["retention.ms"] == "-1"
    assert len(kafka.read(f"{existing}-new")) == 2


def test_a_run_of_tombstones_does_not_stop_the_worker(kafka):
    topic, messages = kafka.topic(), as_messages(linear_records(20))
    kafka.send(topic, [*messages[:10], *[{"key": b"gone", "value": None}] * 5000, *messages[10:]])
    summary = consume_to_end(kafka, topic, *TTMP)
    assert (summary["learned"], summary["rejected"]) == (20, 5000)


def test_a_dead_letter_too_large_for_its_topic_is_cut_short(kafka):
    topic, dead = kafka.topic(), kafka.topic(max_message_bytes="20000")
    bad = [b"x" * 500_000, *[b"y" * 9000] * 5]  # the later ones fit, but not in one batch
    kafka.send(topic, [*({"value": value, "key": b"k"} for value in bad), *as_messages(linear_records(5))])
    assert consume_to_end(kafka, topic, *TTMP, "--dead-letter-topic", dead)["learned"] == 5
    cut, *whole = kafka.read(dead)
    assert [letter.value() for letter in whole] == bad[1:]
    assert 19_000 < len(cut.value()) < 20_000
    headers = dict(cut.headers())
    assert (headers["driftd.offset"], headers["driftd.truncated"], cut.key()) == (b"0", b"500000", b"k")


@pytest.mark.slow
def test_counters_stand_still_after_an_aborted_transaction(kafka, start_worker):
    topic, records = kafka.topic(), linear_records(300)
    worker = start_worker(topic, *TTMP, "--exactly-once", "--checkpoint-interval", 3, "--output-topic", f"{topic}-out")
    worker.wait_for_log("starts at offset")
    kafka.send(topic, as_messages(records[:100]))
    wait_for(lambda: kafka.committed(f"driftd-{topic}", topic) == [100])
    kafka.send(topic, as_messages(records[100:]))
    wait_for(lambda: worker.total("driftd_records_total") == 300)
    # With the records gone, the worker cannot count them again once it is fenced.
    next(iter(kafka.admin.delete_records([TopicPartition(topic, 0, 300)]).values())).result()
    kafka.producer(transactional_id=f"driftd-{topic}-0").init_transactions(30)
    worker.wait_for_log("going back to the last checkpoint")
    wait_for(lambda: worker.total("driftd_missed_records_total") == 200 and worker.total("driftd_keys"))
    assert worker.total("driftd_records_total") == 300
    lines = [json.loads(message.value())["prediction"] for message in kafka.read(f"{topic}-out")]
    assert lines == [line["prediction"] for line in replay(records[:100], model="ttmp").predictions]
