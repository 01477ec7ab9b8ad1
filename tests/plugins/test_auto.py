import numpy as np
import pytest

from driftd import Learner
from driftd.streams.simulate import Scenario, simulate
from driftd.testing import replay
from support import summary_of
from support.sizes import key_bytes
from support.streams import baselines, error_of


def rmse(kind, **options):
    return replay(simulate(Scenario(kind, 10_000, seed=4)), eval_window=8000, **options).metrics["window"]["rmse"]


@pytest.mark.parametrize("delay", [0, 50])
@pytest.mark.parametrize("kind", ["walk", "still"])
def test_anticipating_costs_little_where_drift_is_unpredictable(kind, delay):
    assert rmse(kind, label_delay=delay) < 1.05 * rmse(kind, label_delay=delay, model="reactive")


@pytest.mark.parametrize("kind", ["linear", "accelerating", "rotating", "seasonal"])
def test_anticipating_pays_where_it_is_predictable(kind):
    periods = [100] * (kind == "seasonal")
    assert rmse(kind, label_delay=50, period=periods) < 0.6 * rmse(kind, label_delay=50, model="reactive")


@pytest.mark.parametrize(("period", "gap"), [(86400, 900), (7 * 86400, 3 * 3600), (365.2425 * 86400, 86400)])
def test_calendar_cycles_are_found_unasked(period, gap):
    times = gap * np.arange(8000.0)
    y = 10 * np.sin(2 * np.pi * times / period) + np.random.default_rng(0).normal(size=8000)
    found = Learner(time="t", label_delay=20).predict_learn(np.empty((8000, 0)), y, times=times)
    assert np.std((found - y)[4000:]) < 1.3


def test_a_key_takes_at_most_48_kb_and_grows_linearly():
    assert key_bytes(10, time="t") <= 48_000
    assert key_bytes(10, classes=2, time="t") <= 64_000
    assert key_bytes(1000) < 2.05 * key_bytes(500)


@pytest.mark.slow
def test_wide_streams_and_many_classes_are_learned():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 500))
    y = x @ rng.normal(size=500)
    assert np.std((Learner().predict_learn(x, y) - y)[-500:]) < 0.1 * y.std()
    classes = rng.integers(100, size=4000)
    x = 3 * rng.normal(size=(100, 10))[classes] + rng.normal(size=(4000, 10))
    assert (Learner(task="classification").predict_learn(x, classes) == classes)[-500:].mean() > 0.95


@pytest.mark.slow
def test_auto_beats_the_best_peers_on_the_public_streams(public_streams):
    ratios = [(error_of("auto", row) / float(row["baseline"]), row) for row in baselines()]
    assert [(ratio, row["file"], row["delay"]) for ratio, row in ratios if ratio > float(row["limit"])] == []
    assert np.exp(np.log([ratio for ratio, _ in ratios]).mean()) <= 0.90


@pytest.mark.parametrize(
    ("file", "options", "least"), [("elec2.csv", ["--time", "time"], 0.85), ("outdoor.csv", [], 0.41)]
)
def test_ttmp_classifies_real_streams(public_streams, file, options, least):
    """Always giving the commonest class scores 0.58 on the first and 0.025 on the second."""
    summary = summary_of("replay", public_streams / file, "--task", "classification", "--model", "ttmp", *options)
    assert summary["metrics"]["all"]["accuracy"] > least


def test_coefficients_stay_meaningful_where_classes_separate():
    x = np.random.default_rng(0).normal(size=(200_000, 2))
    learner = Learner(task="classification", model="light")
    learner.predict_learn(x, (x[:, 0] > 0).astype(int))
    intercept, slope, other = np.abs(learner._partitions.first.main.engine.describe("")["parameters"][0])
    assert 10 < slope < 110 and max(intercept, other) < slope / 20


def test_a_rare_class_with_nothing_to_learn_is_given_its_rate():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60_000, 3)), (rng.random(60_000) < 0.01).astype(int)
    records = [{"a": a, "b": b, "c": c, "y": label} for (a, b, c), label in zip(x.tolist(), y.tolist(), strict=True)]
    own = [line.get("probabilities", {}).get("1", 0.0) for line in replay(records, task="classification").predictions]
    rate = (np.cumsum(y) - y + 0.5) / (np.arange(len(y)) + 1)
    own_loss, rate_loss = (-np.log(np.where(y, p, 1 - p)[6000:]).mean() for p in (np.array(own), rate))
    assert own_loss < 1.005 * rate_loss
