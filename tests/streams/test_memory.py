import json
import os
import subprocess

from support import DRIFTD, linear_records, write_lines


def peak_memory(blocks, *options):
    command = [*DRIFTD, "replay", "-", "--model", "ttmp", "--predictions", os.devnull, "--json", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.writelines(blocks)
        process.stdin.close()
        summary = json.load(process.stdout)
        return os.wait4(process.pid, 0)[2].ru_maxrss, summary


def test_5_million_records_take_the_memory_of_500_000(tmp_path):
    block = write_lines(tmp_path / "block", linear_records(10_000, keys=100)).read_bytes()
    # The first run may compile, which takes memory of its own.
    _, (short, _), (long, summary) = (peak_memory([block] * n, "--key", "k") for n in (1, 50, 500))
    assert summary["learned"] == 5_000_000
    assert long < 1.2 * short


def test_a_million_records_without_labels_leave_memory_flat():
    def run(count):
        return peak_memory((b'{"id": %d, "a": 1}\n' % n for n in range(count)), "--id", "id")

    _, (short, _), (long, summary) = map(run, (1, 300_000, 1_000_000))
    assert (summary["waiting"], summary["expired"]) == (100_000, 900_000)
    assert long < 1.1 * short
