"""Saved models go on under other options and other versions of their plugins."""

import numpy as np
import pytest

from driftd.testing import replay
from support import driftd, linear_records, predicted, read_lines, summary_of, write_lines

RECORDS = linear_records(1200, keys=4)
LABELS = np.array([record["y"] for record in RECORDS])


def keys_in(folder, *options):
    return summary_of("inspect", "--state-dir", folder, *options)["partitions"][0]["keys"]


@pytest.mark.parametrize("delay", [0, 5])
def test_a_period_is_added_and_no_key_starts_over(tmp_path, delay):
    file, state, out = tmp_path / "in.jsonl", tmp_path / "state", tmp_path / "out.jsonl"
    options = ["--model", "ttmp", "--key", "k", "--label-delay", delay, "--state-dir", state, "--predictions", out]
    driftd("replay", write_lines(file, RECORDS[:600]), *options)
    command = ["replay", write_lines(file, RECORDS), *options, "--period", 96]

    refusal = driftd(*command, status=1).stderr
    assert "period was [] and is now [96.0]" in refusal
    assert "1 added (track nlms + seasonal:period=96.0 from mix), 0 dropped" in refusal
    assert "--migrate" in refusal

    assert "3 kept, 1 added (track nlms + seasonal" in driftd(*command, "--migrate").stderr
    later = [line["prediction"] for line in read_lines(out)[600:]]
    assert None not in later
    assert np.abs(later - LABELS[600:]).max() < 0.6
    assert sum(key["labels"] for key in keys_in(state, "--limit", 4)) == len(RECORDS) - 4 * delay
    assert "migrating" not in driftd(*command).stderr


def test_a_dropped_track_leaves_the_others_as_they_were(tmp_path):
    options = {"model": "light", "key": "k", "label_delay": 3}
    kept = {"step": "nlms", "drift": "linear"}
    replay(RECORDS[:600], tracks=[{"step": "kalman"}, kept], state_dir=tmp_path, **options)
    migrated = replay(RECORDS, tracks=[kept], migrate=True, state_dir=tmp_path, **options)
    alone = replay(RECORDS, tracks=[kept], **options)
    np.testing.assert_allclose(predicted(migrated), predicted(alone)[600:], rtol=1e-3)


FAMILY = """
from driftd import DriftFamily, Scalar, hookimpl

class Counting(DriftFamily):
    name = "counting"
    rate: float = 1.0
    {option}
    count = Scalar()

    def observe(self, proxy, span):
        self.count += self.rate

    def move(self, theta, span):
        theta += self.count

@hookimpl
def register_drift_families():
    return [Counting]
"""


@pytest.mark.parametrize("drift", ["counting", "counting:rate=2"])
def test_a_plugin_that_gains_an_option_keeps_its_state(tmp_path, drift):
    def run(count, option, state_dir):
        (plugin := tmp_path / "plugin.py").write_text(FAMILY.format(option=option))
        options = {"model": "amgd", "drift": drift, "raw": True, "plugin": str(plugin)}
        return replay(RECORDS[:count], state_dir=state_dir, **options).predictions

    assert run(10, "", tmp_path) + run(20, "extra: int = 3", tmp_path) == run(20, "", None)


WEIGHTER = """
import numpy as np
from driftd import State, Weighter, hookimpl

class Totals(Weighter):
    name = "totals"
    totals = State("tracks")

    def update(self, weights, feedback):
        self.totals += feedback.losses
        weights[:] = np.exp(0.1 * (self.totals.min() - self.totals))

@hookimpl
def register_weighters():
    return [Totals]
"""


def test_a_weighter_that_knows_nothing_of_migration_works_through_one(tmp_path):
    """Were the new track's total to start at 0, it would take all the weight at the next label."""
    (plugin := tmp_path / "plugin.py").write_text(WEIGHTER)
    options = {"weighter": "totals", "plugin": str(plugin), "state_dir": tmp_path}
    good, poor, new = ({"step": f"gradient:rate={rate}"} for rate in (0.1, 1e-4, 0.2))
    replay(RECORDS[:300], tracks=[poor, good], **options)
    migrated = replay(RECORDS[:310], tracks=[new, good, poor], migrate=True, **options)
    assert np.abs(predicted(migrated) - LABELS[300:310]).max() < 0.6
    (key,) = keys_in(tmp_path, "--plugin", plugin)
    assert [track["weight"] for track in key["tracks"]] == pytest.approx([0, 1, 0], abs=0.02)
