"""Against Apache Kafka, which shares the machine."""

import contextlib
import io
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from confluent_kafka import TopicPartition

from benchmarks import peers
from benchmarks.common import KEYS, LONG_ROUNDS, MODELS, medians, messages, seconds, show
from support import DRIFTD, wait_for
from support.broker import AS_SHIPPED, running
from support.failover import survive_failures
from support.workers import workers

COUNT = 1_000_000
TARGETS = {1: {"auto": 2.0}, 10_000: {"auto": 1.6}}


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
    with running(memory=AS_SHIPPED) as kafka:
        for keys in KEYS:
            topic = loaded(kafka, COUNT, keys)

            def peer(name, count, out, topic=topic):
                return sys.executable, peers.__file__, name, kafka.address, topic, out, count

            def ours(model, out, topic=topic):
                options = ("--key", "k", "--model", model, "--output-topic", out, "--group", out, "--metrics-port", 0)
                return *DRIFTD, "consume", "--brokers", kafka.address, "--topic", topic, "--until-end", *options

            commands = {name: partial(peer, name, COUNT) for name in ("river", "bare")}
            commands |= {model: partial(ours, model) for model in MODELS}
            contenders = {name: partial(rate, kafka, COUNT, command) for name, command in commands.items()}
            rates = medians(contenders, LONG_ROUNDS)
            show(f"{keys} keys", rates, targets=TARGETS[keys])


def cold_keys(folder):
    """100,000 keys in random order, of which a tenth fit in memory. Both are timed as whole processes."""
    count, file = 300_000, folder / "records.jsonl"
    file.write_bytes(b"".join(value + b"\n" for _, value in messages(count, 100_000)))
    with running(memory=AS_SHIPPED) as kafka:
        topic = loaded(kafka, count, 100_000)

        def speed(model, *command):
            command = [*DRIFTD, *map(str, command), "--key", "k", "--max-keys", "10000", "--model", model]
            return count / seconds(subprocess.run, command, check=True, capture_output=True)

        def consume(model):
            out = kafka.topic(4)
            options = "--topic", topic, "--output-topic", out, "--group", out, "--metrics-port", 0, "--until-end"
            found = speed(model, "consume", "--brokers", kafka.address, *options)
            kafka.delete(f"{out}-changelog")
            return found

        for model in "ttmp", "auto":
            replay = partial(speed, model, "replay", file, "--predictions", folder / "predictions.jsonl")
            rates = medians({"replay": replay, "consume": partial(consume, model)}, LONG_ROUNDS)
            show(model, rates, "replay", {"consume": 0.5})


def failover(folder):
    """The longest that a record waited during each failure: for the broker, and for its prediction."""
    with contextlib.redirect_stdout(logs := io.StringIO()):
        try:
            stalls = survive_failures(folder)
        except BaseException:
            print(logs.getvalue(), file=sys.stderr)
            raise
    for event, waits in stalls.items():
        print(f"{event:16}", *(f"{who} {wait:4.1f} s" for who, wait in waits.items()), sep="   ")


def scrapes(folder):
    """50 scrapers at once, without a pause, on a worker that has 32 partitions and a backlog."""
    with running(memory=AS_SHIPPED) as kafka, contextlib.redirect_stdout(None), workers(kafka, folder) as start_worker:
        worker = start_worker(loaded(kafka, 2 * COUNT, 10_000, partitions=32), "--key", "k")
        wait_for(lambda: worker.total("driftd_records_total"))
        with ThreadPoolExecutor(50) as scrapers:
            times = np.array(list(scrapers.map(lambda _: seconds(worker.get, "/metrics"), range(2000))))
        lag = worker.total("driftd_consumer_lag_records")
    print(f"{len(times)} scrapes: median {np.median(times):.3f} s, slowest {times.max():.3f} s, ", end="")
    print(f"{np.mean(times > 1):.1%} over a second; {lag:,.0f} records were still waiting")
