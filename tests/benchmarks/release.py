"""This code beside the last release, which is taken from the git history."""

import os
import subprocess
import sys
from functools import partial

from benchmarks.common import KEYS, LONG_ROUNDS, medians, messages, seconds, show
from benchmarks.processes import write
from support import DRIFTD, ROOT
from support.broker import AS_SHIPPED, running

COUNT = 1_000_000
RELEASE = "e80b367"
BATCH = """
import sys, time, numpy as np, driftd
rng = np.random.default_rng(0)
x, learner = rng.normal(size=(int(sys.argv[2]), 10)), driftd.Learner(model=sys.argv[1])
y, times = x.sum(axis=1) + rng.normal(size=len(x)), []
for _ in range(5):
    started = time.perf_counter()
    learner.predict_learn(x, y)
    times.append(time.perf_counter() - started)
print(len(x) / np.median(times))
"""


def unpacked(folder):
    """The environment in which `python -m driftd` runs the release."""
    subprocess.run(
        ["git", "-C", ROOT, "archive", "-o", folder / "release.tar", RELEASE, "framework", "plugins"], check=True
    )
    subprocess.run(["tar", "-xf", "release.tar"], cwd=folder, check=True)
    return os.environ | {"PYTHONPATH": f"{folder / 'framework'}{os.pathsep}{folder / 'plugins'}"}


def speed(folder):
    """On a linear stream, where the predictors of `auto` can rest."""
    release = unpacked(folder)

    def batch(environment, model, count):
        return float(subprocess.check_output([sys.executable, "-c", BATCH, model, str(count)], env=environment))

    def replay(environment, file, model, *options):
        command = [*DRIFTD, "replay", file, "--key", "k", "--model", model, "--predictions", folder / "out", *options]
        return COUNT / seconds(subprocess.run, command, check=True, capture_output=True, env=environment)

    for model, count in ("ttmp", 1_000_000), ("light", 100_000), ("auto", 100_000):
        environments = {RELEASE: release, model: None}
        for environment in environments.values():
            replay(environment, write(folder / "few.jsonl", 10, 1), model)  # compiles
        contenders = {name: partial(batch, own, model, count) for name, own in environments.items()}
        show("batch", medians(contenders, LONG_ROUNDS), RELEASE, targets={model: 0.95})
        for keys in KEYS:
            file = write(folder / "in.jsonl", COUNT, keys, curved=False)
            contenders = {name: partial(replay, own, file, model) for name, own in environments.items()}
            show(f"replay, {keys}", medians(contenders, LONG_ROUNDS), RELEASE, targets={model: 0.95})


def traffic(folder):
    """The bytes of one checkpoint of `auto` in the changelog, with 10,000 keys that have had 30 hourly records each."""
    keys, sizes = KEYS[-1], {}
    with running(memory=AS_SHIPPED) as kafka:
        topic, records = kafka.topic(4), enumerate(messages(30 * keys, keys))
        timed = ({"key": key, "value": b'{"t":%d,%s' % (3600 * n // keys, value[1:])} for n, (key, value) in records)
        kafka.send(topic, timed)
        for name, environment in (RELEASE, unpacked(folder)), ("now", None):
            options = ["--topic", topic, "--group", name, "--key", "k", "--time", "t", "--until-end"]
            options += ["--brokers", kafka.address, "--checkpoint-interval", "3600", "--metrics-port", "0"]
            subprocess.run([*DRIFTD, "consume", *options], check=True, capture_output=True, env=environment)
            sizes[name] = topic_bytes(kafka, f"{name}-changelog")
    print(f"{RELEASE}: {sizes[RELEASE] / 1e6:.0f} MB; now: {sizes['now'] / 1e6:.0f} MB, ", end="")
    print(f"{sizes['now'] / sizes[RELEASE]:.2f} times as much")


def topic_bytes(kafka, topic):
    return sum(len(message.value() or b"") for message in kafka.read(topic))
