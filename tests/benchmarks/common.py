import os
import statistics
import subprocess
import time

import msgspec
import numpy as np

NAMES = [f"x{j}" for j in range(10)]
KEYS = (1, 10_000)
MODELS = ("auto", "light", "ttmp")
ROUNDS, LONG_ROUNDS = 5, int(os.environ.get("ROUNDS", 3))
"""The second is for rounds that take minutes."""


def arrays(count, keys=1, features=10, seed=0, curved=True):
    """Features, labels and keys. A curved relation keeps the predictors of `auto` at work."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, features)).round(6)
    y = x @ np.linspace(-1, 1, features) + rng.normal(size=count)
    if curved:
        y += 2 * x[:, 0] * x[:, 1] + 2 * np.sin(2 * x[:, 2]) + x[:, 3] ** 2
    return x, y.round(6), rng.integers(keys, size=count)


def messages(count, keys, curved=True):
    """Each record's key and its JSON."""
    for start in range(0, count, 100_000):
        x, y, k = (array.tolist() for array in arrays(min(100_000, count - start), keys, seed=start, curved=curved))
        for row, label, key in zip(x, y, k, strict=True):
            yield f"k{key}", msgspec.json.encode({"k": f"k{key}", **dict(zip(NAMES, row, strict=True)), "y": label})


def seconds(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - started


def usage_of(*command):
    """The CPU seconds of a whole process with all its threads, and its peak of memory in GB."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def cpu_seconds(*command):
    return usage_of(*command)[0]


def medians(contenders, rounds=ROUNDS):
    """Run each in turn, round after round, so that a busy spell hits them all alike."""
    runs = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(run[name] for run in runs) for name in contenders}


def spread(runs, unit, digits):
    return f"{np.median(runs):.{digits}f} {unit} ({runs.min():.{digits}f} to {runs.max():.{digits}f})"


def show(title, rates, base="river", targets=None):
    """Each rate, its ratio to that of ``base``, and the least that the ratio should be."""
    for name, rate in rates.items():
        ratio, target = rate / rates[base], (targets or {}).get(name)
        verdict = f"  (target {target}: {'met' if ratio >= target else 'MISSED'})" if target else ""
        print(f"{title:14} {name:14} {rate:>11,.0f} records/s  {ratio:6.2f} x {base}{verdict}", flush=True)
