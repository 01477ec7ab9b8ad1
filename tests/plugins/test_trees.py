"""The compiled boosted trees, beside scikit-learn's."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from driftd.testing import replay
from support import predicted


def steps(count, drift=0.0):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (count, 3))
    y = 4 * (x[:, 0] > 0.3) * (x[:, 1] < 0) + np.abs(x[:, 2]) + drift * np.arange(count) + rng.normal(0, 0.2, count)
    return x, y, [{"a": a, "b": b, "c": c, "y": label} for (a, b, c), label in zip(x.tolist(), y.tolist(), strict=True)]


def test_alone_they_are_nearly_as_good_as_batch_trees():
    x, y, records = steps(6000)
    own = predicted(replay(records, model="empty", predictor=["boosted:inputs=record/*"]))[5000:]
    batch = HistGradientBoostingRegressor(random_state=0).fit(x[:5000], y[:5000]).predict(x[5000:])
    assert np.abs(own - y[5000:]).mean() < 1.3 * np.abs(batch - y[5000:]).mean()


def test_auto_follows_a_fixed_curve_with_a_drifting_offset():
    _, y, records = steps(6000, drift=0.002)
    assert np.abs(predicted(replay(records, label_delay=50)) - y)[4000:].mean() < 0.3


def test_a_restart_while_a_forest_grows_changes_nothing(tmp_path):
    records = steps(700)[2]
    runs = [replay(records[:end], state_dir=tmp_path, batch_size=33) for end in (290, 400, None)]
    assert [line for run in runs for line in run.predictions] == replay(records).predictions


def test_they_learn_classes_from_a_value_that_is_missing():
    rng = np.random.default_rng(0)
    records = [{"a": None if gone else rng.normal(), "y": int(gone)} for gone in rng.random(1500) < 0.3]
    run = replay(records, task="classification", model="empty", predictor=["boosted:inputs=record/*"])
    assert [line["prediction"] for line in run.predictions[1000:]] == [r["y"] for r in records[1000:]]
