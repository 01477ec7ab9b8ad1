"""What --horizon makes, and which label each forecast is scored against."""

from datetime import datetime

import numpy as np
import pytest

from driftd import DriftdError, Learner
from driftd.testing import replay
from support import predicted
from support.series import DAY, HOUR, START, WEEKDAYS, forecast_values, series, shop_sales, walk

TIMED = {"time": "t", "model": "light"}


def test_the_summary_is_what_the_outputs_give_when_joined_by_key_and_time():
    records = [record for n, record in enumerate(shop_sales(200)) if n % 17]
    result = replay(records, key="k", horizon="10d,1d,1w", **TIMED)
    labels = {(record["k"], record["t"]): record["y"] for record in records}
    assert [found["horizon"] for found in result.summary["forecasts"]] == ["10d", "1d", "1w"]
    for place, found in enumerate(result.summary["forecasts"]):
        made = {(line["key"], line["forecasts"][place]["time"][:10]): line for line in result.predictions}
        pairs = [(line["forecasts"][place], labels[due]) for due, line in made.items() if due in labels]
        assert found["count"] == len(pairs) > 300
        assert found["mae"] == pytest.approx(np.mean([abs(f["prediction"] - y) for f, y in pairs]))
        inside = [f["interval"][0] <= y <= f["interval"][1] for f, y in pairs if f["interval"]]
        assert found["coverage"] == pytest.approx(np.mean(inside))


def test_a_count_that_equals_a_bound_of_its_interval_is_covered():
    y = np.random.default_rng(0).poisson(2.3, 600).astype(float)
    result = replay(series(y), time="t", horizon="1d")
    lower, upper = np.transpose([line["forecasts"][0]["interval"] for line in result.predictions[:-1]])
    assert np.mean(y[1:] == lower) > 0.03
    assert result.summary["forecasts"][0]["coverage"] == pytest.approx(np.mean((lower <= y[1:]) & (y[1:] <= upper)))


def test_a_missing_hour_does_not_shift_the_forecasts_after_it():
    records = series(100 + 50 * np.sin(np.arange(1500) * np.pi / 12), HOUR)
    result = replay([record for n, record in enumerate(records) if n % 101 != 50], horizon="1d", **TIMED)
    assert result.summary["forecasts"][0]["count"] == 1500 - 24 - 2 * 15
    assert abs(forecast_values(result)[-1] - records[-1]["y"]) < 1


def test_times_that_jitter_still_meet_their_forecasts():
    rng = np.random.default_rng(0)
    records = [{"t": 1.7e9 + 3600 * n + rng.uniform(-600, 600), "y": n % 24} for n in range(300)]
    counts = [found["count"] for found in replay(records, horizon="1h,1d", **TIMED).summary["forecasts"]]
    assert counts == [299, 276]


@pytest.mark.parametrize(
    ("options", "steps", "back"),
    [
        ({"time": "t", "horizon": "3d"}, 3, 7),
        ({"time": "t", "horizon": "10d"}, 10, 14),
        ({"horizon": 3, "period": 5}, 3, 5),
        ({"horizon": 3}, 3, 3),
    ],
)
def test_the_seasonal_naive_rule(options, steps, back):
    y = walk(2000)
    y[:20] = y[20]  # so it does not matter what the rule says before it has seen a season
    (found,) = replay(series(y), model="ttmp", **options).summary["forecasts"]
    assert found["count"] == 2000 - steps
    assert found["seasonal_naive_mae"] * found["count"] == pytest.approx(np.abs(y[back:] - y[:-back]).sum())


def test_intervals_widen_with_the_horizon_and_cover():
    result = replay(series(walk(3000)), horizon="1d,16d", **TIMED)
    assert all(0.86 < found["coverage"] < 0.94 for found in result.summary["forecasts"])
    widths = np.diff([[made["interval"] for made in line["forecasts"]] for line in result.predictions[500:]])
    near, far = widths.mean(axis=0).ravel()
    assert near == pytest.approx(2 * 1.645, rel=0.15)
    assert 3 < far / near < 6


def test_a_far_horizon_has_no_wider_intervals_than_its_errors_need():
    """The errors of 168 forecasts in a row are nearly the same, so misses come in long runs."""
    y = walk(12_000)
    lines = replay(series(y, HOUR), horizon="7d", **TIMED).predictions[4000:-168]
    lower, upper = np.array([line["forecasts"][0]["interval"] for line in lines]).T
    outcomes = y[4168:]
    assert 0.86 < np.mean((lower <= outcomes) & (outcomes <= upper)) < 0.94
    assert np.mean(upper - lower) / 2 < 1.5 * np.quantile(np.abs(outcomes - (lower + upper) / 2), 0.9)


@pytest.mark.parametrize(("delay", "first_to_know"), [(0, 0), (2, 2 * 3 + 1), ("3d", 4 * 3)])
def test_no_forecast_uses_a_label_from_after_it_was_made(delay, first_to_know):
    """A label is known to its own record's forecasts or, if it is held back, once it has been released."""
    records, changed = shop_sales(90), 3 * 6 * 10
    options = {"time": "t", "key": "k", "horizon": "1d,7d", "label_delay": delay}
    before = replay(records, **options).predictions
    records[changed]["y"] += 5
    after = replay(records, **options).predictions
    differing = [n for n, (a, b) in enumerate(zip(before, after, strict=True)) if a["forecasts"] != b["forecasts"]]
    assert changed + first_to_know <= differing[0] < changed + first_to_know + 3  # at the key's next record


def test_horizons_change_no_prediction():
    records = shop_sales(60)
    plain, with_horizons = (replay(records, time="t", key="k", horizon=horizon) for horizon in ((), "1d..3d"))
    assert [len(line.pop("forecasts")) for line in with_horizons.predictions] == [3] * len(records)
    del with_horizons.summary["forecasts"]
    assert (with_horizons.predictions, with_horizons.summary) == (plain.predictions, plain.summary)


def test_counts_of_records_are_those_of_each_key():
    records = [{"k": key, "y": n % 4} for n in range(300) for key in "ab"[: 1 + n % 2]]
    result = replay(records, key="k", horizon="1..2", period=4, model="light")
    assert [[made["time"] for made in line["forecasts"]] for line in result.predictions[-2:]] == [
        [300, 301],
        [150, 151],
    ]
    assert [made["prediction"] for made in result.predictions[-2]["forecasts"]] == pytest.approx([0, 1], abs=0.1)


def test_a_promotion_is_known_only_if_a_future_record_brings_it():
    future = [{"t": (START + 364 * DAY).date().isoformat(), "k": "a", "promotion": on} for on in (0, 1)]
    result = replay([*shop_sales(364, "a"), *future], time="t", key="k", horizon="2d")
    assert np.diff(predicted(result)[-2:]) == pytest.approx([10], abs=1)
    assert forecast_values(result)[-3] == pytest.approx(101, abs=2.5)


def test_several_targets():
    records = [record | {"z": -record["y"]} for record in series(walk(60))]
    made = replay(records, target="y,z", horizon="1d", **TIMED).predictions[-1]["forecasts"][0]
    assert made["prediction"] == pytest.approx([records[-1]["y"], records[-1]["z"]], abs=2)
    assert all(low < value < high for value, (low, high) in zip(made["prediction"], made["interval"], strict=True))


@pytest.mark.parametrize("model", ["ttmp", "auto"])
def test_bounds_hold_for_every_number(model):
    records = series(np.clip(50 + 70 * np.sin(np.arange(300) / 9), 10, 90))
    lines = replay(records, time="t", horizon="5d", bounds="10,90", model=model).predictions[30:]
    for made in lines, [line["forecasts"][0] for line in lines]:
        numbers = [number for one in made for number in (one["prediction"], *one["interval"])]
        assert (min(numbers), max(numbers)) == (10, 90)


def test_sales_that_were_never_negative_get_no_negative_forecast():
    sales = np.random.default_rng(0).poisson(np.maximum(WEEKDAYS, 0.1)[np.arange(300) % 7])
    made = [line["forecasts"][0] for line in replay(series(sales), time="t", horizon="3d").predictions]
    assert min(number for one in made for number in (one["prediction"], *(one["interval"] or ()))) == 0


def test_swings_that_grow_with_the_level():
    days = np.arange(900)
    y = (20 + days / 4) * (1 + WEEKDAYS[days % 7] / 50) + np.random.default_rng(0).normal(size=900)
    errors = forecast_values(replay(series(y), time="t", horizon="10d"))[600:-10] - y[610:]
    assert np.abs(errors).mean() < 1.5 * 0.8  # the noise alone has 0.8


def test_a_horizon_that_falls_between_the_records_gets_a_warning(caplog):
    (found,) = replay(series(walk(150)), horizon="6h", **TIMED).summary["forecasts"]
    assert (found["count"], found["mae"]) == (0, None)
    assert caplog.text.count("no forecast of horizon 6h has met its label") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": "1d"}, "is a duration, which needs --time"),
        ({"horizon": "7", "time": "t"}, "with --time, give a duration"),
        ({"horizon": "0"}, "more than 0"),
        ({"horizon": "1.5"}, "whole numbers of records"),
        ({"horizon": "1d..1w", "time": "t"}, "a range goes upwards in one unit"),
        ({"horizon": "9..2"}, "a range goes upwards in one unit"),
        ({"horizon": "1..999999999999"}, "at most 100"),
        ({"horizon": "1..3,2"}, "each only once"),
        ({"horizon": "1", "task": "classification"}, "are for numbers"),
        ({"bounds": "5,1"}, "give LOW,HIGH"),
        ({"time": "t", "timezone": "Mars/Olympus"}, "such as Europe/Berlin"),
    ],
    ids=str,
)
def test_wrong_options(options, message):
    with pytest.raises(DriftdError, match=message):
        Learner(**options)


def test_the_learner_forecasts_what_replay_does():
    records, options = shop_sales(40), {"time": "t", "key": "k", "horizon": "1d,1mo", "timezone": "Asia/Tokyo"}
    learner = Learner(**options)
    assert learner.forecast("a") == []
    for record, line in zip(records, replay(records, **options).predictions, strict=True):
        learner.learn_one({name: value for name, value in record.items() if name != "y"}, record["y"])
        assert learner.forecast(record["k"]) == line["forecasts"]
    with pytest.raises(DriftdError, match="a key"):
        learner.forecast()


def test_the_learner_forecasts_after_arrays():
    records, learner = series(walk(100)), Learner(horizon="2d", **TIMED)
    times = [datetime.fromisoformat(record["t"]).timestamp() for record in records]
    learner.predict_learn(np.empty((100, 0)), walk(100), times=times)
    assert learner.forecast() == replay(records, horizon="2d", **TIMED).predictions[-1]["forecasts"]
