"""The compiled boosted trees, beside scikit-learn's."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from driftd import Learner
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


def test_the_curve_alone_is_in_the_mix_when_records_have_times():
    """Its id then has an option in it, which a predictor's pattern must still match."""
    _, y, records = steps(3000)
    timed = [record | {"t": 60 * n} for n, record in enumerate(records)]
    errors = [
        np.abs(predicted(replay(timed, label_delay=100, **time)) - y)[2000:].mean()
        for time in ({"time": "t"}, {"ignore": "t"})
    ]
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize("is_curved", [False, True])
def test_a_curve_rests_only_where_it_is_of_no_use(is_curved):
    x = np.random.default_rng(0).normal(size=(34_000, 8))
    learner = Learner(key="k")
    learner.predict_learn(x, np.abs(x[:, 0]) if is_curved else x.sum(axis=1), keys=["a"] * len(x))
    states = learner._partitions.first.main.engine.plugin_state("a")
    assert next(own["asleep"] > 0 for plugin, own in states if "asleep" in own) != is_curved


def test_records_that_came_before_the_first_label_teach_too():
    x = np.random.default_rng(0).normal(size=(2600, 2))
    classes = (x[:, 0] * x[:, 1] > 0).astype(int)
    found = Learner(task="classification", label_delay=1000).predict_learn(x, classes)
    assert (found == classes)[2200:].mean() > 0.9
