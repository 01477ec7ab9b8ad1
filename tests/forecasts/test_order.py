"""Records and labels that come out of order, or twice."""

import numpy as np
import pytest

from driftd import Learner
from driftd.testing import replay
from support import predicted
from support.series import DAY, HOUR, forecast_values, series, walk

TIMED = {"time": "t", "model": "light"}


@pytest.mark.parametrize(("step", "week", "late"), [(HOUR, 168, 1000), (DAY, 7, 21), (DAY, 7, 200)])
def test_an_old_week_does_not_drag_today_back(step, week, late):
    y = 0.5 * np.arange(1600) + np.random.default_rng(0).normal(0, 0.5, 1600)
    records, old = series(y, step), slice(1500 - late, 1500 - late + week)
    today = [*records[: old.start], *records[old.stop : 1500]]
    options = {"horizon": f"{3 * step // HOUR}h", **TIMED}
    without, result = (replay([*today, *week, *records[1500:]], **options) for week in ([], records[old]))
    assert result.summary["learned"] == 1600
    np.testing.assert_array_equal(predicted(result)[-100:], predicted(without)[-100:])
    np.testing.assert_array_equal(forecast_values(result)[-100:], forecast_values(without)[-100:])


@pytest.mark.parametrize("label", [None, 500.0])
def test_a_wild_date_expires_no_forecast(label):
    records = series(walk(400), HOUR)
    (clean,) = replay(records, horizon="4d", **TIMED).summary["forecasts"]
    records.insert(200, {"t": "2999-01-01", "y": label})
    (found,) = replay(records, horizon="4d", **TIMED).summary["forecasts"]
    assert found["count"] >= clean["count"] - 1  # the label after a wild one is taken to be old
    assert found["seasonal_naive_mae"] == pytest.approx(clean["seasonal_naive_mae"], rel=0.05)


def test_the_latest_forecast_is_from_the_latest_record():
    records, learner = series(walk(200)), Learner(horizon="3d", **TIMED)
    wild = {"t": "2999-01-01", "y": 500.0}
    for record in [
        *records[:50],
        *records[57:150],
        wild,
        *records[150:198],
        records[199],
        records[198],
        *records[50:57],
    ]:
        learner.learn_one({"t": record["t"]}, record["y"])
    assert learner.forecast()[0]["time"] == "2023-07-23T00:00:00Z"


def test_shuffled_labels_all_meet_their_forecasts():
    records, rng, stream = series(walk(300)), np.random.default_rng(0), []
    for first in range(0, 300, 5):
        stream += [{"id": n, "t": records[n]["t"]} for n in range(first, first + 5)]
        stream += [{"id": n, "y": records[n]["y"]} for n in (first + rng.permutation(5)).tolist()]
    result = replay(stream, id="id", horizon="10d", **TIMED)
    assert result.summary["forecasts"][0]["count"] == 300 - 10 - 5  # the first five were made before any label
    assert result.summary["forecasts"][0]["mae"] == pytest.approx(
        np.abs(forecast_values(result)[5:-10] - walk(300)[15:]).mean()
    )


def test_a_record_that_comes_twice_is_predicted_twice_and_learned_once():
    records = [record | {"id": n} for n, record in enumerate(series(walk(100)))]
    once = replay(records, id="id", horizon="2d", **TIMED)
    twice = replay([*records[:60], *records[55:]], id="id", horizon="2d", **TIMED)
    assert [twice.summary[name] for name in ("predicted", "learned", "duplicate")] == [105, 100, 5]
    assert twice.summary["forecasts"] == once.summary["forecasts"]
    assert twice.predictions[-40:] == once.predictions[-40:]


@pytest.mark.parametrize(("ahead", "learned"), [(99, 50), (132, 0)])
def test_a_leap_in_time_expires_records_only_when_many_bear_it_out(ahead, learned):
    records = [{"id": n, "t": 1.7e9 + n} for n in range(200)]
    later = [{"id": f"later {n}", "t": 1.8e9 + n} for n in range(ahead)]
    labels = [{"id": n, "y": 1} for n in range(50)]
    assert replay([*records, *later, *labels], id="id", **TIMED).summary["learned"] == learned
