"""Whole processes, start-up included."""

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil

from benchmarks import peers
from benchmarks.common import KEYS, LONG_ROUNDS, MODELS, cpu_seconds, medians, messages, seconds, show
from support import DRIFTD, driftd

COUNT = int(os.environ.get("RECORDS", 1_000_000))
FOREST_COUNT = 5000


def write(path, count, keys, curved=True):
    with path.open("wb") as file:
        file.writelines(value + b"\n" for _, value in messages(count, keys, curved))
    return path


def rate(count, *command):
    return rate_and_cost(count, *command)[0]


def rate_and_cost(count, *command):
    """The records a second, and the CPU seconds."""
    started, cost = time.perf_counter(), cpu_seconds(*command)
    return count / (time.perf_counter() - started), cost


def replay(folder):
    out, peer = folder / "out.jsonl", (sys.executable, peers.__file__)

    for keys in KEYS:
        file, few = write(folder / "in.jsonl", COUNT, keys), write(folder / "few.jsonl", FOREST_COUNT, keys)
        commands = {"river": (*peer, "river", file, out)}
        for model in MODELS:
            driftd("replay", few, "--key", "k", "--model", model)  # compiles
            commands[model] = (*DRIFTD, "replay", file, "--key", "k", "--model", model, "--predictions", out)
        rounds = [[rate_and_cost(COUNT, *command) for command in commands.values()] for _ in range(LONG_ROUNDS)]
        rates, costs = (dict(zip(commands, figures, strict=True)) for figures in np.median(rounds, axis=0).T)
        show(f"{keys} keys", rates, targets={"auto": 2.5})
        print("CPU seconds:", ", ".join(f"{name} {own:.1f}" for name, own in costs.items()))
        if keys == 1:  # once, and on few records
            forest = rate(FOREST_COUNT, *peer, "forest", few, out)
            show(f"{keys} keys", {"forest": forest, "auto": rates["auto"]}, "forest", {"auto": 150})


def start(folder):
    file, environment = write(folder / "one.jsonl", 1, 1), {**os.environ, "NUMBA_CACHE_DIR": str(folder / "cache")}
    run = partial(seconds, driftd, "replay", file, "--key", "k", env=environment)
    print(f"first ever start, to the end of one record: {run():.1f} s (target: at most 30)")
    times = medians({"warm": run, "help": partial(seconds, driftd, "--help", env=environment)}, 7)
    print(f"warm start: {times['warm']:.2f} s\n--help: {times['help']:.2f} s")


def memory(folder):
    for keys in KEYS:
        block = b"".join(value + b"\n" for _, value in messages(100_000, keys))
        command = [*DRIFTD, "replay", "-", "--key", "k", "--predictions", os.devnull]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            used = []
            for _ in range(30):
                process.stdin.write(block)
                used.append(psutil.Process(process.pid).memory_info().rss / 1e6)
        print(f"{keys} keys: {used[9]:.0f} MB after 1 million records, {used[19]:.0f} after 2, {used[29]:.0f} after 3")
