"""`consume`, `produce` and `inspect` against Apache Kafka."""

import json
import os
import signal
import socket
from operator import itemgetter

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from driftd.testing import replay
from support import driftd, free_port, linear_records, read_lines, summary_of, wait_for, write_lines
from support.broker import PASSWORD, USER
from support.workers import as_messages, by_position, consume_to_end

TTMP = ["--model", "ttmp"]


def predictions_on(kafka, topic):
    return [json.loads(line)["prediction"] for _, line in sorted(by_position(kafka.read(topic)).items())]


def predictions_of(records, model="ttmp", **options):
    return [line["prediction"] for line in replay(records, model=model, **options).predictions]


@pytest.mark.slow
def test_a_real_file_through_kafka_equals_its_replay(kafka, start_worker, public_streams):
    topic, file = kafka.topic(4), public_streams / "ETTh1.csv"
    driftd("produce", file, "--topic", topic, "--brokers", kafka.address)
    worker = start_worker(topic, "--target", "OT", "--time", "date", *TTMP, "--output-topic", f"{topic}-out")
    expected = replay(file, target="OT", time="date", model="ttmp")
    wait_for(lambda: worker.total("driftd_records_total") == len(expected.predictions))
    assert worker.total("driftd_evaluation", figure="mae", horizon="all") == expected.metrics["all"]["mae"]
    assert worker.get("/readyz") == worker.get("/healthz") == "ok\n"
    worker.stop()
    lines = [json.loads(message.value()) for message in kafka.read(f"{topic}-out")]
    assert lines == [{**line, "partition": 0, "offset": n} for n, line in enumerate(expected.predictions)]
    assert "each partition has one model" in worker.log.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("store", ["changelog", "sqlite"])
def test_ctrl_c_saves_and_the_next_start_goes_on(kafka, start_worker, tmp_path, store):
    topic, records = kafka.topic(), linear_records(3000, keys=40)
    where = ["--state-dir", tmp_path / "state"] if store == "sqlite" else []
    options = [
        *TTMP,
        "--key",
        "@key",
        "--ignore",
        "k",
        "--max-keys",
        10,
        "--output-topic",
        f"{topic}-out",
        *where,
    ]
    kafka.send(topic, as_messages(records[:1500], "k"))
    worker = start_worker(topic, *options)
    wait_for(lambda: worker.total("driftd_records_total") == 1500)
    assert worker.total("driftd_keys", place="store") >= 30
    worker.process.send_signal(signal.SIGINT)
    assert worker.process.wait(60) == 0
    kafka.send(topic, as_messages(records[1500:], "k"))
    assert consume_to_end(kafka, topic, *options)["learned"] == 3000
    assert predictions_on(kafka, f"{topic}-out") == predictions_of(records, key="k")
    assert len(kafka.read(f"{topic}-out")) == kafka.committed(f"driftd-{topic}", topic)[0] == 3000

    (partition,) = summary_of("inspect", "--key", "k3", *(where or ["--topic", topic, "--brokers", kafka.address]))[
        "partitions"
    ]
    assert (partition["offset"], partition["key_count"]) == (3000, 40)
    assert partition["keys"][0]["parameters"]["y"]["a"] == pytest.approx(2, abs=0.3)


@pytest.mark.slow
def test_two_topics_with_a_backlog_equal_the_replay_in_time_order(kafka, tmp_path):
    features, labels, events = kafka.topic(4, retention_ms="-1"), kafka.topic(4, retention_ms="-1"), []
    for n, record in enumerate(linear_records(80_000, keys=12, drift=1e-4)):
        label = {"k": record["k"], "id": n, "y": record.pop("y")}
        events += [
            (10 * n + 10, features, {**record, "id": n}),
            (10 * n + 15 + 10 * (n * 7919 % 300), labels, label),
        ]
    events.sort(key=lambda event: event[0])
    for topic in labels, features:
        kafka.send(
            topic,
            [{"value": json.dumps(r), "key": r["k"], "timestamp": t} for t, on, r in events if on == topic],
        )
    options = [*TTMP, "--key", "k", "--id", "id", "--labels-topic", labels]
    live = consume_to_end(kafka, features, *options, "--output-topic", f"{features}-out")
    expected = replay([record for *_, record in events], model="ttmp", key="k", id="id")
    outputs = by_position(kafka.read(f"{features}-out"))
    assert {line["id"]: line["prediction"] for line in map(json.loads, outputs.values())} == {
        line["id"]: line["prediction"] for line in expected.predictions
    }
    assert (live["learned"], live["waiting"], live["expired"]) == (80_000, 0, 0)

    recording, replayed = tmp_path / "both.rec", tmp_path / "out.jsonl"
    driftd("record", "--topic", features, "--topic", labels, "--output", recording, "--brokers", kafka.address)
    assert summary_of("replay", recording, *options, "--predictions", replayed) == live
    assert sorted(replayed.read_bytes().splitlines()) == sorted(outputs.values())


def test_rejected_records_go_to_the_dead_letter_topic_as_they_were(kafka):
    topic, records = kafka.topic(), linear_records(50)
    bad = [b"{not json", b"\xff\xfe", b"[1, 2]", None, b'{"a": "text", "y": 1}']
    kafka.send(
        topic,
        [
            *as_messages(records[:20]),
            *({"value": v, "key": b"k", "headers": [("h", b"1")]} for v in bad),
            *as_messages(records[20:]),
        ],
    )
    summary = consume_to_end(
        kafka, topic, *TTMP, "--dead-letter-topic", f"{topic}-dead", "--output-topic", f"{topic}-out"
    )
    assert (summary["records"], summary["learned"], summary["rejected"]) == (55, 50, 5)
    assert predictions_on(kafka, f"{topic}-out") == predictions_of(records)
    dead = kafka.read(f"{topic}-dead")
    assert [message.value() for message in dead] == bad
    headers = dict(dead[4].headers())
    assert (headers["h"], headers["driftd.offset"], dead[4].key()) == (b"1", b"24", b"k")
    assert b"field 'a'" in headers["driftd.reason"]
    assert b"tombstone" in dict(dead[3].headers())["driftd.reason"]


def test_a_topic_of_garbage_is_not_consumed_into_nothing(kafka):
    topic = kafka.topic()
    kafka.send(topic, [{"value": b"\0\0\0\0\1avro"}] * 3000)
    assert "were rejected" in consume_to_end(kafka, topic, *TTMP, status=1)


@pytest.mark.parametrize("flag", ["--state-dir", "--warm-start"])
@pytest.mark.slow
def test_warm_start(kafka, tmp_path, flag):
    topic, records = kafka.topic(3), linear_records(1200, keys=6)
    options = [*TTMP, "--key", "k"]
    driftd(
        "replay",
        write_lines(tmp_path / "history.jsonl", records[:900]),
        *options,
        "--state-dir",
        tmp_path / "state",
    )
    kafka.send(topic, as_messages(records[900:], "k"))
    consume_to_end(kafka, topic, *options, flag, tmp_path / "state", "--output-topic", f"{topic}-out")
    assert sorted(predictions_on(kafka, f"{topic}-out")) == sorted(predictions_of(records, key="k")[900:])


@pytest.mark.slow
def test_a_warm_start_carries_what_the_keys_share(kafka, tmp_path):
    topic, records = kafka.topic(1), [{**r, "y": r["y"] + r["a"] * r["b"]} for r in linear_records(1200, keys=6)]
    records[1000:] = [{**record, "k": f"new-{record['k']}"} for record in records[1000:]]
    driftd("replay", write_lines(tmp_path / "history.jsonl", records[:900]), "--key", "k", "--state-dir", tmp_path)
    kafka.send(topic, as_messages(records[900:], "k"))
    consume_to_end(kafka, topic, "--key", "k", "--warm-start", tmp_path, "--output-topic", f"{topic}-out")
    assert predictions_on(kafka, f"{topic}-out") == predictions_of(records, key="k", model="auto")[900:]


@pytest.mark.slow
def test_aged_out_offsets_are_counted(kafka, start_worker):
    topic, records = kafka.topic(), linear_records(300)
    kafka.send(topic, as_messages(records[:100]))
    consume_to_end(kafka, topic, *TTMP)
    kafka.send(topic, as_messages(records[100:]))
    next(iter(kafka.admin.delete_records([TopicPartition(topic, 0, 250)]).values())).result()
    worker = start_worker(topic, *TTMP)
    worker.wait_for_log("missed 150 records")
    wait_for(lambda: worker.total("driftd_records_total") == worker.total("driftd_missed_records_total") == 150)


@pytest.mark.slow
def test_a_topic_created_again_stops_the_worker(kafka, start_worker):
    topic = kafka.topic()
    kafka.send(topic, as_messages(linear_records(100)))
    worker = start_worker(topic, *TTMP, "--checkpoint-interval", 0.3)
    wait_for(lambda: kafka.committed(f"driftd-{topic}", topic) == [100])
    kafka.admin.delete_topics([topic])[topic].result()
    assert worker.process.wait(60) == 1
    wait_for(lambda: not kafka.partitions(topic))
    kafka.send(kafka.topic(name=topic), as_messages(linear_records(200)))
    assert "deleted and created again" in consume_to_end(kafka, topic, *TTMP, status=1)


def test_more_partitions_stop_the_worker(kafka, start_worker):
    topic = kafka.topic(2)
    worker = start_worker(topic, *TTMP, "--checkpoint-interval", 0.3)
    worker.wait_for_log("partition 1 starts")
    kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    assert worker.process.wait(60) == 1
    assert "from 2 to 3 partitions" in worker.log.read_text()
    assert "has 2 partitions but the input now has 3" in consume_to_end(kafka, topic, *TTMP, status=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [lambda value: value[:-9], lambda value: value[:-1] + bytes([value[-1] ^ 1]), lambda value: None],
)
def test_a_damaged_changelog_is_reported_and_left_alone(kafka, damage):
    topic = kafka.topic()
    changelog = f"driftd-{topic}-changelog"
    kafka.send(topic, as_messages(linear_records(100)))
    consume_to_end(kafka, topic, *TTMP)
    entry = next(message for message in kafka.read(changelog) if b"key" in message.key())
    kafka.send(changelog, [{"key": entry.key(), "value": damage(entry.value())}])
    before = len(kafka.read(changelog))
    error = consume_to_end(kafka, topic, *TTMP, status=1).splitlines()[-1]
    assert changelog in error
    assert "checksum is wrong" in error or "0 of the 1 entries" in error
    assert len(kafka.read(changelog)) == before


@pytest.mark.slow
def test_mistakes_end_in_one_line(kafka):
    topic, other = kafka.topic(2), kafka.topic(3)
    kafka.topic(2, name="deleting-changelog", cleanup_policy="delete")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, status, words in [
            (["--topic", "absent"], 1, "topic absent does not exist"),
            (["--labels-topic", other, "--id", "id"], 1, "as many partitions"),
            (["--metrics-port", taken.getsockname()[1]], 1, "cannot serve metrics"),
            (["--brokers", f"127.0.0.1:{free_port()}"], 1, "cannot reach Kafka"),
            (["--group", "deleting"], 1, "cleanup.policy=delete"),
            (["-X", "no.such=1"], 2, "no.such"),
            (["--drift", "nope"], 2, "unknown drift-family 'nope'"),
            (["--exactly-once", "--state-dir", "x"], 2, "--exactly-once"),
        ]:
            (line,) = consume_to_end(kafka, topic, *options, status=status).splitlines()
            assert words in line
    assert not kafka.partitions("absent")


def test_a_misspelt_target_gets_a_warning(kafka, start_worker):
    topic = kafka.topic()
    kafka.send(topic, as_messages(linear_records(10)))
    worker = start_worker(topic, *TTMP, "--target", "why", "--until-end")
    assert worker.process.wait(60) == 0
    assert "no record has had the label 'why'" in worker.log.read_text()


@pytest.mark.slow
def test_sasl_scram_over_tls(kafka, tmp_path):
    topic, file = kafka.topic(), tmp_path / "client.properties"
    kafka.send(topic, as_messages(linear_records(100)))
    file.write_text(
        f"# a comment\nsecurity.protocol=SASL_SSL\nsasl.mechanism = SCRAM-SHA-256\nsasl.username={USER}\n"
        f"sasl.password=${{SECRET}}\nssl.ca.location={kafka.certificate}\n"
    )
    command = ["consume", "--topic", topic, "--brokers", kafka.secure_address, "--properties", file, *TTMP]
    command += ["--until-end", "--json", "--metrics-port", 0]
    run = driftd(*command, env={**os.environ, "SECRET": PASSWORD})
    assert json.loads(run.stdout)["learned"] == 100
    assert PASSWORD not in run.stderr + run.stdout
    assert not any(PASSWORD.encode() in message.value() for message in kafka.read(f"driftd-{topic}-changelog"))
    (line,) = driftd(*command, env={**os.environ, "SECRET": "wrong-secret"}, status=1).stderr.splitlines()
    assert "refused the login" in line
    assert "wrong-secret" not in line


@pytest.mark.slow
def test_the_embedded_broker_fixture(driftd_broker, tmp_path):
    file = write_lines(tmp_path / "in.jsonl", linear_records(200, keys=5))
    driftd("produce", file, "--topic", "t", "--key", "k", "--brokers", driftd_broker)
    options = [
        "--brokers",
        driftd_broker,
        "--topic",
        "t",
        "--key",
        "k",
        "--time",
        "@timestamp",
        "--metrics-port",
        0,
        *TTMP,
    ]
    assert summary_of("consume", *options, "--until-end")["learned"] == 200


def test_a_warm_start_keeps_the_fields_of_its_history(kafka, tmp_path):
    topic = kafka.topic()
    history = [{**record, "kind": "A7"[n % 2]} for n, record in enumerate(linear_records(200))]
    live = [{"a": record["a"], "kind": "7", "y": record["y"]} for record in linear_records(20, seed=1)]
    replay(history, model="ttmp", state_dir=tmp_path)
    kafka.send(topic, as_messages(live))
    consume_to_end(kafka, topic, *TTMP, "--warm-start", tmp_path, "--output-topic", f"{topic}-out")
    assert predictions_on(kafka, f"{topic}-out") == predictions_of(history + live)[200:]


def test_binary_keys_stay_apart_and_a_huge_message_becomes_a_dead_letter(kafka):
    topic, huge = kafka.topic(max_message_bytes=str(10 << 20)), b"x" * (9 << 20)
    kafka.send(topic, [*({"key": n.to_bytes(4), "value": b'{"y": 1}'} for n in range(300)), {"value": huge}])
    options = ["--key", "@key", "--output-topic", f"{topic}-out", "--dead-letter-topic", f"{topic}-dead"]
    consume_to_end(kafka, topic, *TTMP, *options)
    assert len({json.loads(message.value())["key"] for message in kafka.read(f"{topic}-out")}) == 300
    assert [message.value() for message in kafka.read(f"{topic}-dead")] == [huge]


def test_a_transactional_input_has_gaps_that_are_believed(kafka, tmp_path):
    topic, records = kafka.topic(), linear_records(50)
    producer = Producer({"bootstrap.servers": kafka.address, "transactional.id": topic})
    producer.init_transactions(30)
    for block in range(5):
        producer.begin_transaction()
        for message in as_messages(records[10 * block : 10 * block + 10]):
            producer.produce(topic, **message)
        producer.flush()
        (producer.abort_transaction if block in (0, 4) else producer.commit_transaction)(30)
    assert consume_to_end(kafka, topic, *TTMP)["metrics"] == replay(records[10:40], model="ttmp").metrics
    driftd("record", "--topic", topic, "--output", tmp_path / "t.rec", "--brokers", kafka.address)
    assert replay(tmp_path / "t.rec", model="ttmp").summary["learned"] == 30


def test_a_file_that_is_split_gives_what_its_partitions_do(kafka, tmp_path):
    topic, file = kafka.topic(3), write_lines(tmp_path / "in.jsonl", linear_records(300, keys=9))
    options = ["--key", "k", "--model", "ttmp", "--predictor", "ridge"]
    driftd("produce", file, "--topic", topic, "--key", "k", "--brokers", kafka.address)
    consume_to_end(kafka, topic, *options, "--output-topic", f"{topic}-out")
    driftd("replay", file, *options, "--partitions", 3, "--predictions", tmp_path / "out")
    live, split = (
        [(line["partition"], line["prediction"]) for line in sorted(lines, key=itemgetter("partition", "offset"))]
        for lines in ([json.loads(m.value()) for m in kafka.read(f"{topic}-out")], read_lines(tmp_path / "out"))
    )
    assert live == split
