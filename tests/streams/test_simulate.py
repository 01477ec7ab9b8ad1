import numpy as np
import pytest

from support import driftd, read_lines, summary_of


@pytest.mark.parametrize("kind", ["linear", "accelerating", "rotating", "seasonal", "walk", "abrupt", "still"])
def test_labels_are_theta_times_x_plus_noise(tmp_path, kind):
    driftd("simulate", kind, "--theta", "--length", 5000, "--noise", 0.2, "--output", tmp_path / "s.jsonl")
    records = read_lines(tmp_path / "s.jsonl")
    noise = [r["y"] - sum(value * r[name] for name, value in r["theta"].items()) for r in records]
    assert np.std(noise) == pytest.approx(0.2, rel=0.05)
    assert len({r["theta"]["x0"] for r in records}) in {"still": [1], "abrupt": [3]}.get(kind, range(50, 5001))


def test_seeds_keys_and_late_labels(tmp_path):
    first, again, other = (driftd("simulate", "walk", "--length", 50, "--seed", seed).stdout for seed in (1, 1, 2))
    assert first == again != other
    driftd(
        "simulate",
        "linear",
        "--length",
        600,
        "--keys",
        3,
        "--label-delay",
        10,
        "--output",
        tmp_path / "s.csv",
    )
    summary = summary_of("replay", tmp_path / "s.csv", "--key", "key", "--id", "id")
    assert (summary["records"], summary["predicted"], summary["learned"]) == (1200, 600, 600)
