"""What the tests and benchmarks share."""

import io
import json
import logging
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
DRIFTD = [sys.executable, "-m", "driftd"]


def driftd(*arguments, status=0, **options):
    """Run the command as a user would. It may never show a traceback."""
    words = list(map(str, arguments))
    if options or not words or words[0] in ("serve", "demo", "simulate"):
        run = subprocess.run([*DRIFTD, *words], capture_output=True, text=True, timeout=240, **options)
    else:
        run = in_this_process(words)
    assert "Traceback" not in run.stderr, run.stderr
    assert run.returncode == status, run.stderr
    return run


def in_this_process(words):
    """It spares the second that a process takes to load numba and the kernels."""
    from driftd.cli import main

    log, streams = logging.getLogger("driftd"), [io.TextIOWrapper(io.BytesIO(), "utf-8") for _ in range(2)]
    with (
        mock.patch.multiple(sys, argv=["driftd", *words], stdout=streams[0], stderr=streams[1]),
        mock.patch.multiple(log, handlers=[], propagate=log.propagate),
        mock.patch("gc.freeze"),
        pytest.raises(SystemExit) as exit_,
    ):
        main()
    log.setLevel(logging.NOTSET)
    for stream in streams:
        stream.seek(0)
    return subprocess.CompletedProcess(words, exit_.value.code or 0, *(stream.read() for stream in streams))


def summary_of(*arguments, **options):
    return json.loads(driftd(*arguments, "--json", **options).stdout)


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def predicted(result):
    return np.array([line["prediction"] for line in result.predictions], float)


def linear_records(count, seed=0, noise=0.1, keys=0, drift=0.0):
    """y = 10 + 2a − b, with a's coefficient drifting."""
    rng = np.random.default_rng(seed)
    records = []
    for t, (a, b, e) in enumerate(rng.normal(size=(count, 3)).tolist()):
        key = {"k": f"k{rng.integers(keys)}"} if keys else {}
        records.append({**key, "a": a, "b": b, "y": 10 + (2 + drift * t) * a - b + noise * e})
    return records


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.1)
    return result
