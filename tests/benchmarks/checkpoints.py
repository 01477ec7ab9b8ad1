"""Saving every key and restoring it, with ttmp, as the worker's own metrics time them."""

import os
import shutil

import numpy as np

from benchmarks.common import ROUNDS, messages
from support import wait_for
from support.broker import running
from support.workers import Worker

AGE = 20
"""Records a key before it is saved. A key that has seen only one would compress far better."""


def state(folder):
    cases = [(keys, store) for store in ("changelog", "sqlite") for keys in (10_000, 100_000)]
    with running() as kafka:
        runs = [[save_and_restore(kafka, folder, *case) for case in cases] for _ in range(ROUNDS)]
    for (keys, store), figures in zip(cases, np.transpose(runs, (1, 2, 0)), strict=True):
        first, later, restoring = (f"{np.median(s):.2f} s ({s.min():.2f} to {s.max():.2f})" for s in figures[:3])
        used = f"{np.median(figures[3]) / 1e6:.0f} MB"
        print(f"{keys} keys, {store}: first checkpoint {first}, next {later}, restore {restoring}, {used}")


def send(kafka, topic, keys, each):
    records = enumerate(messages(each * keys, 1))
    values = (b'{"k":"k%d",%s' % (n % keys, value.split(b",", 1)[1]) for n, (_, value) in records)
    kafka.send(topic, ({"value": value, "partition": n % 4} for n, value in enumerate(values)))
    os.sync()  # or the broker's copy of the input would go to disk during the checkpoint


def save_and_restore(kafka, folder, keys, store):
    topic = kafka.topic(4)
    options = ["--key", "k", "--model", "ttmp", "--max-keys", 2 * keys, "--checkpoint-interval", 5 + keys / 5000]
    options += ["--state-dir", folder / "state"] * (store == "sqlite")
    send(kafka, topic, keys, AGE)
    worker = Worker(kafka, topic, folder / "log", *options)
    try:
        first = seconds_after(worker, "checkpoint", 1, AGE * keys)
        send(kafka, topic, keys, 1)
        both = seconds_after(worker, "checkpoint", 2, (AGE + 1) * keys)
        worker.stop()
        worker = Worker(kafka, topic, folder / "log", *options)
        restoring = seconds_after(worker, "restore", 4, (AGE + 1) * keys)
        used = worker.total("process_resident_memory_bytes")
    finally:
        worker.kill()
    kafka.admin.delete_topics([topic])[topic].result()
    shutil.rmtree(folder / "state", ignore_errors=True)
    return first, both - first, restoring, used


def seconds_after(worker, what, count, records):
    """The time that so many checkpoints or restores took. None may fall before all the records are in."""
    name = f"driftd_{what}_duration_seconds"
    wait_for(lambda: worker.total("driftd_records_total") == records)
    assert what == "restore" or worker.total(f"{name}_count") < count
    wait_for(lambda: worker.total(f"{name}_count") == count)
    return worker.total(f"{name}_sum")
