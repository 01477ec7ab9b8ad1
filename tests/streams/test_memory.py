import json
import os
import subprocess
import sys

import pytest

from support import linear_records, write_lines

# The peak that the system reports for a child process starts at its parent's. VmHWM starts afresh.
MEASURED = """
import atexit, pathlib, re
from driftd.cli import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]))
main()
"""


def peak_memory(blocks, *options):
    """In kilobytes, with the summary."""
    command = ["replay", "-", "--model", "ttmp", "--predictions", os.devnull, "--json", *options]
    with subprocess.Popen(
        [sys.executable, "-c", MEASURED, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdin.writelines(blocks)
        process.stdin.close()
        summary, peak = process.stdout.read().rsplit(maxsplit=1)
    return int(peak), json.loads(summary)


def test_the_peak_is_not_the_parents():
    peak_memory([b'{"y": 1}'])  # it may compile, which takes memory of its own
    ballast = b"x" * (400 << 20)
    assert peak_memory([b'{"y": 1}'])[0] < len(ballast) / 1024


@pytest.mark.slow
def test_5_million_records_take_the_memory_of_500_000(tmp_path):
    block = write_lines(tmp_path / "block", linear_records(10_000, keys=100)).read_bytes()
    # The first run may compile, which takes memory of its own.
    _, (short, _), (long, summary) = (peak_memory([block] * n, "--key", "k") for n in (1, 50, 500))
    assert summary["learned"] == 5_000_000
    assert long < 1.2 * short


@pytest.mark.slow
def test_a_million_records_without_labels_leave_memory_flat():
    def run(count):
        return peak_memory((b'{"id": %d, "a": 1}\n' % n for n in range(count)), "--id", "id")

    _, (short, _), (long, summary) = map(run, (1, 300_000, 1_000_000))
    assert 90_000 < summary["waiting"] == 1_000_000 - summary["expired"] <= 100_000
    assert long < 1.1 * short


def test_one_wide_record_does_not_make_every_batch_large(tmp_path):
    narrow = write_lines(tmp_path / "narrow", linear_records(8000)).read_bytes()
    wide = json.dumps({"v": [0.5] * 5000, "y": 1}).encode() + b"\n"
    _, (plain, _), (peak, summary) = (peak_memory([narrow, middle, narrow]) for middle in (b"", b"", wide))
    assert summary["learned"] == 16_001
    assert peak < plain + 60_000
