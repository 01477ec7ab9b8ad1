import numpy as np
import pytest
from sklearn import metrics as sk

from driftd.streams.simulate import Scenario, simulate
from driftd.testing import replay
from driftd_plugins.evaluators.folds import Bootstrap, Cross, Split
from support import linear_records, predicted, read_lines, summary_of, write_lines

DELAY = 3


def from_the_file(tmp_path, records, *options):
    """The summary, and for each scored record its line, its label and the last label known then."""
    out, file = tmp_path / "out.jsonl", write_lines(tmp_path / "in.jsonl", records)
    summary = summary_of(
        "replay",
        file,
        "--predictions",
        out,
        "--label-delay",
        DELAY,
        "--eval-window",
        300,
        "--eval-fading",
        0.99,
        *options,
    )
    y = np.array([record["y"] for record in records])
    lines = read_lines(out)[DELAY + 1 : -DELAY]
    n = np.arange(len(lines))
    weights = {"all": np.ones(len(n)), "window": 1.0 * (n >= len(n) - 300), "fading": 0.99 ** n[::-1]}
    return summary["metrics"], weights, lines, y[DELAY + 1 : -DELAY], y[: -2 * DELAY - 1]


def test_regression_figures_match_scikit_learn(tmp_path):
    records = linear_records(2000, drift=0.01)
    found, weights, lines, y, last = from_the_file(tmp_path, records, "--model", "light")
    p = [line["prediction"] for line in lines]
    reactive = predicted(replay(records, model="reactive", label_delay=DELAY))[DELAY + 1 : -DELAY]
    has = np.array(["interval" in line for line in lines])
    inside = [
        line["interval"][0] <= v <= line["interval"][1] for line, v in zip(lines, y, strict=True) if "interval" in line
    ]
    for horizon, w in weights.items():
        mae = sk.mean_absolute_error(y, p, sample_weight=w)
        gain = found[horizon].pop("anticipation_gain")
        assert found[horizon] == pytest.approx(
            {
                "mae": mae,
                "rmse": sk.root_mean_squared_error(y, p, sample_weight=w),
                "r2": sk.r2_score(y, p, sample_weight=w),
                "relative_mae": mae / sk.mean_absolute_error(y, last, sample_weight=w),
                "bias": w @ (p - y) / (w @ np.abs(y)),
                "wape": w @ np.abs(p - y) / (w @ np.abs(y)),
                "coverage": np.average(inside, weights=w[has]),
            },
            abs=1e-9,
        )
        # Not to the last digit: losses are scaled by the error of the whole mix.
        assert gain == pytest.approx(1 - mae / sk.mean_absolute_error(y, reactive, sample_weight=w), abs=0.02)
        assert gain > 0.1


def test_class_figures_match_scikit_learn(tmp_path):
    records = [
        {**r, "y": "abc"[int(r["y"] > 9) + (n > 500 and r["y"] > 12)]}
        for n, r in enumerate(linear_records(2000, noise=1))
    ]
    found, weights, lines, y, last = from_the_file(tmp_path, records, "--task", "classification")
    p, chances = (
        [line["prediction"] for line in lines],
        [[line["probabilities"].get(c, 0.0) for c in "abc"] for line in lines],
    )
    for horizon, w in weights.items():
        accuracy, persistent = (sk.accuracy_score(y, said, sample_weight=w) for said in (p, last))
        expected = {
            "accuracy": accuracy,
            "kappa": sk.cohen_kappa_score(y, p, sample_weight=w),
            "kappa_temporal": (accuracy - persistent) / (1 - persistent),
            "log_loss": sk.log_loss(y, chances, sample_weight=w),
        }
        assert {name: found[horizon][name] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_regret_matches_its_formula():
    records = list(simulate(Scenario("linear", 500, theta=True)))
    result = replay(records, evaluator="regret", label_delay=DELAY)
    np.testing.assert_array_equal(predicted(result), predicted(replay(records, ignore="theta", label_delay=DELAY)))
    y, best = np.array([(r["y"], sum(v * r[name] for name, v in r["theta"].items())) for r in records]).T
    expected = np.nansum(((y - predicted(result)) ** 2 - (y - best) ** 2)[:-DELAY]) / 2
    assert result.metrics["all"] == {"regret": pytest.approx(expected, abs=1e-9)}


@pytest.mark.parametrize("kind", [Cross, Split])
def test_folds_equal_separate_runs_with_the_other_labels_hidden(kind):
    records = linear_records(900)
    y, (repeats, tested) = np.array([r["y"] for r in records]), kind(folds=3, seed=5).plan(np.arange(900))
    assert (repeats + tested == 1).all()
    assert set(tested.sum(axis=1)) == {1 if kind is Cross else 2}
    errors = []
    for fold in range(3):
        hidden = [r if learn else {**r, "y": None} for r, learn in zip(records, repeats[:, fold], strict=True)]
        p = predicted(replay(hidden, model="light"))
        errors.append(np.nanmean(np.abs(p - y)[tested[:, fold]]))
    result = replay(records, model="light", validation=f"{kind.name}:folds=3,seed=5", batch_size=77)
    assert result.summary["validation"]["metrics"]["mae"] == pytest.approx(
        {"mean": np.mean(errors), "spread": np.std(errors, ddof=1)}, abs=1e-9
    )
    assert result.predictions == replay(records, model="light").predictions


def test_bootstrap_weights_are_poisson_and_seeded():
    repeats, tested = Bootstrap().plan(np.arange(20_000))
    assert (repeats.mean(), repeats.var(), (repeats == 0).mean()) == pytest.approx((1, 1, np.exp(-1)), abs=0.02)
    assert tested.all()
    first, again, other = (
        replay(linear_records(500), validation=f"bootstrap:seed={s}").summary["validation"] for s in (1, 1, 2)
    )
    assert first == again != other


def test_holdout_on_a_refreshed_slice():
    records = linear_records(1000, drift=0.01)
    hidden = [r if n % 250 < 200 else {**r, "y": None} for n, r in enumerate(records)]
    expected = np.abs(predicted(replay(hidden, model="light")) - [r["y"] for r in records])[-50:].mean()
    found = replay(records, model="light", validation="holdout:every=250,size=50").summary["validation"]
    assert found["metrics"]["mae"]["mean"] == pytest.approx(expected, abs=1e-9)


def test_holdout_on_a_file(tmp_path):
    records, tests = linear_records(700), linear_records(40, seed=9)
    unlabelled = [{**r, "y": None} for r in tests]
    expected = np.abs(
        predicted(replay(records[:600] + unlabelled, model="reactive"))[600:] - [r["y"] for r in tests]
    ).mean()
    validation = f"holdout:every=300,file={write_lines(tmp_path / 'tests.jsonl', tests)}"
    found = replay(records, model="reactive", validation=validation, batch_size=128).summary["validation"]
    assert found["metrics"]["mae"]["mean"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_alarms(task, seed):
    def alarms(kind, length):
        records = simulate(Scenario(kind, length, features=8, seed=seed))
        if task == "classification":  # the change swaps the classes
            still = enumerate(simulate(Scenario("still", length, features=8, seed=seed)))
            records = ({**r, "y": (r["y"] > 0) != (kind == "abrupt" and n >= 2000)} for n, r in still)
        return replay(records, task=task).alarms

    assert len(alarms("still", 100_000)) <= 1
    positions = [alarm["position"] for alarm in alarms("abrupt", 3000)]
    assert 2000 < min(positions) <= 2200


@pytest.mark.parametrize("detector", ["adwin", "page-hinkley"])
def test_each_detector_notices_more_noise_in_one_key(detector):
    records = linear_records(4000, keys=2)
    noisy = [
        {**r, "y": r["y"] + (-1) ** (n // 3)} if n >= 3000 and r["k"] == "k1" else r for n, r in enumerate(records)
    ]
    alarms = replay(noisy, key="k", evaluator=detector).alarms
    assert {(alarm["key"], alarm["detector"]) for alarm in alarms} == {("k1", detector)}
    assert 3000 < alarms[0]["position"] <= 3400


@pytest.mark.parametrize(("noise", "target"), [(100, 0.9), (0.01, 0.9), (1, 0.5)])
def test_intervals_cover(noise, target):
    options = {} if target == 0.9 else {"evaluator": ["default", f"conformal:coverage={target}"]}
    assert replay(linear_records(5000, noise=noise), **options).metrics["all"]["coverage"] == pytest.approx(
        target, abs=0.02
    )
