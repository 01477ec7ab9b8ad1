"""Against Apache Kafka, which shares the machine."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
from confluent_kafka import TopicPartition

from benchmarks import peers
from benchmarks.common import KEYS, medians, messages, show
from support import DRIFTD, wait_for
from support.broker import running
from support.workers import Worker

COUNT = 1_000_000


def loaded(kafka, count, keys, partitions=4):
    topic = kafka.topic(partitions)
    kafka.send(topic, ({"key": key, "value": value} for key, value in messages(count, keys)))
    return topic


def rate(kafka, count, command):
    """From the first prediction to the end of the process, so the last checkpoint counts."""
    out = kafka.topic(4)
    subprocess.run(list(map(str, command(out))), check=True, capture_output=True)
    ended = time.time()
    with contextlib.closing(kafka.consumer()) as consumer:
        places = [TopicPartition(out, number, 0) for number in range(4)]
        ends = [consumer.get_watermark_offsets(place)[1] for place in places]
        assert sum(ends) == count
        starts = []
        for place in (place for place, end in zip(places, ends, strict=True) if end):
            consumer.assign([place])
            starts.append(consumer.poll(30).timestamp()[1] / 1000)
    kafka.admin.delete_topics([out])[out].result()
    return count / (ended - min(starts))


def consume(folder):
    with running() as kafka:
        for keys in KEYS:
            topic = loaded(kafka, COUNT, keys)

            def peer(name, count, out, topic=topic):
                return sys.executable, peers.__file__, name, kafka.address, topic, out, count

            def ours(model, out, topic=topic):
                options = ("--key", "k", "--model", model, "--output-topic", out, "--group", out, "--metrics-port", 0)
                return *DRIFTD, "consume", "--brokers", kafka.address, "--topic", topic, "--until-end", *options

            commands = {name: partial(peer, name, COUNT) for name in ("river", "bare")}
            commands |= {model: partial(ours, model) for model in ("ttmp", "auto")}
            rates = medians({name: partial(rate, kafka, COUNT, command) for name, command in commands.items()})
            for name, count in (("vw", 200_000), ("forest", 5000)) if keys == 1 else ():
                rates[name] = rate(kafka, count, partial(peer, name, count))
            show(f"{keys} keys", rates, ceiling="bare")


def latency(folder, count=30_000):
    with running() as kafka:
        for keys, model in ((keys, model) for keys in KEYS for model in ("ttmp", "auto")):
            topic, out = loaded(kafka, 5 * keys, keys), kafka.topic(4)
            worker = Worker(
                kafka, topic, folder / "log", "--key", "k", "--id", "sent", "--model", model, "--output-topic", out
            )
            try:
                wait_for(lambda worker=worker: worker.total("driftd_checkpoint_duration_seconds_count"))
                delays = round_trips(kafka, topic, out, list(messages(count, keys)))
                checkpoints = worker.total("driftd_checkpoint_duration_seconds_count") - 1
            finally:
                worker.kill()
            median, high = np.percentile(delays, [50, 99])
            print(
                f"{keys} keys, {model}: median {median:.0f} ms, 99th percentile {high:.0f} ms, "
                f"{checkpoints:.0f} checkpoints",
                flush=True,
            )


def round_trips(kafka, topic, out, records):
    """Milliseconds from each `produce`, at 1,000 a second, to reading its prediction."""

    producer = kafka.producer()
    producer.produce(topic, b"not a record")  # a producer's first message waits for its id and metadata
    producer.flush()

    def feed():
        started = time.monotonic()
        for number, (key, value) in enumerate(records):
            time.sleep(max(started + number / 1000 - time.monotonic(), 0))
            producer.produce(topic, b'{"sent": %d, %s' % (time.monotonic_ns(), value[1:]), key)
            producer.poll(0)
        producer.flush()

    with contextlib.closing(kafka.consumer(fetch_wait_max_ms=10)) as consumer:
        consumer.assign(
            [TopicPartition(out, n, consumer.get_watermark_offsets(TopicPartition(out, n))[1]) for n in range(4)]
        )
        consumer.poll(1)
        threading.Thread(target=feed, daemon=True).start()
        delays = []
        for _ in records:
            message = consumer.poll(30)
            delays.append((time.monotonic_ns() - json.loads(message.value())["id"]) / 1e6)
    return delays
