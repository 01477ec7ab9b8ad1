"""Gathering events into windows: beside learning as many records, and beside Quix Streams."""

import contextlib
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka import TopicPartition

from benchmarks.common import LONG_ROUNDS, medians, show
from benchmarks.processes import COUNT, rate
from support import DRIFTD
from support.broker import AS_SHIPPED, running

ZONES, START, HOURS = 50, 1_767_225_600, 100
WINDOWS = ("--key", "zone", "--time", "ts", "--every", "1h", "--aggregate", "count")


def orders():
    rng = np.random.default_rng(0)
    times, zones = np.linspace(START, START + 3600 * HOURS, COUNT).round(3), rng.integers(ZONES, size=COUNT)
    for ts, zone, amount in zip(
        times.tolist(), zones.tolist(), rng.lognormal(3, 1, COUNT).round(2).tolist(), strict=True
    ):
        yield f"z{zone}", msgspec.json.encode({"ts": ts, "zone": f"z{zone}", "amount": amount})


def in_a_file(folder):
    (file := folder / "in.jsonl").write_bytes(b"".join(value + b"\n" for _, value in orders()))
    speed = partial(rate, COUNT, *DRIFTD, "replay", file, "--predictions", folder / "out.jsonl")
    learning = partial(speed, "--key", "zone", "--time", "ts", "--target", "amount", "--model", "ttmp")
    show(
        "replay", medians({"ttmp": learning, "windows": partial(speed, *WINDOWS)}, LONG_ROUNDS), "ttmp", {"windows": 1}
    )


def on_a_topic(folder):
    """The topic is keyed by zone, so Quix Streams need not repartition. It needs a client of its own, and so a venv."""
    subprocess.run([sys.executable, "-m", "venv", folder / "quix"], check=True)
    subprocess.run([folder / "quix/bin/pip", "install", "--quiet", "quixstreams==3.28.1"], check=True)
    with running(memory=AS_SHIPPED) as kafka:
        kafka.send(topic := kafka.topic(4), ({"key": key, "value": value} for key, value in orders()))

        def quix(out):
            return folder / "quix/bin/python", Path(__file__).with_name("quix.py"), kafka.address, topic, out, COUNT

        def ours(out):
            options = "--output-topic", out, "--group", out, "--metrics-port", 0, "--until-end"
            return *DRIFTD, "consume", "--brokers", kafka.address, "--topic", topic, *options, *WINDOWS

        def speed(command):
            """Of the whole process. Both must have closed all but the last hours."""
            out, started = kafka.topic(4), time.perf_counter()
            subprocess.run(list(map(str, command(out))), check=True, capture_output=True, cwd=folder)
            elapsed = time.perf_counter() - started
            with contextlib.closing(kafka.consumer()) as consumer:
                closed = sum(consumer.get_watermark_offsets(TopicPartition(out, n))[1] for n in range(4))
            assert closed >= ZONES * (HOURS - 2)
            return COUNT / elapsed

        rates = medians({"quix": partial(speed, quix), "driftd": partial(speed, ours)}, LONG_ROUNDS)
    show("consume", rates, "quix", {"driftd": 3})
