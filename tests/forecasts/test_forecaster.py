"""The forecaster of `auto`, its plans and its totals."""

import csv
import io
from datetime import date, timedelta

import numpy as np
import pytest
from scipy import stats

from driftd import DriftdError, Learner
from driftd.testing import replay
from support import driftd, summary_of, write_lines
from support.release import STREAMS, sample

DAYS = [date(2023, 1, 2) + timedelta(n) for n in range(1200)]
SHOPS = {"time": "t", "key": "shop"}


def sales(days=200, shops=4, seed=0):
    """A promotion doubles them."""
    rng = np.random.default_rng(seed)
    promoted, noise = rng.random((days, shops)) < 0.2, rng.normal(1, 0.05, (days, shops))
    y = 100 * np.arange(1, shops + 1) * (1 + promoted) * noise
    cells = np.ndindex(days, shops)
    return [{"t": str(DAYS[d]), "shop": f"s{s}", "promo": int(promoted[d, s]), "y": y[d, s].item()} for d, s in cells]


def ahead(y, horizon, **options):
    lines = replay(
        [{"t": str(t), "y": v} for t, v in zip(DAYS, y.tolist(), strict=False)], time="t", horizon=horizon, **options
    ).predictions
    return np.array([line["forecasts"][0]["prediction"] for line in lines])


@pytest.mark.parametrize("delay", [0, "3d"])
def test_no_label_reaches_a_forecast_that_was_made_before_it_came(delay):
    records, options = sales(80), {**SHOPS, "horizon": "1d,7d", "known": "promo", "label_delay": delay}
    changed = [r | {"y": 3 * r["y"]} if n >= 240 else r for n, r in enumerate(records)]
    honest, other = (replay(own, **options).predictions for own in (records, changed))
    first = 240 + 16 * bool(delay)
    assert honest[:first] == other[:first]
    assert honest[first]["forecasts"] != other[first]["forecasts"]


def test_batch_size_and_restarts_change_nothing(tmp_path):
    records, options = sales(120), {**SHOPS, "horizon": "1d..3d", "quantiles": "0.2,0.9", "holidays": "DE"}
    whole = replay(records, **options)
    assert replay(records, batch_size=7, **options) == whole
    runs = [replay(records[:end], state_dir=tmp_path, max_keys=2, **options) for end in (5, 130, 131, 480)]
    assert [line for run in runs for line in run.predictions] == whole.predictions
    assert runs[-1].summary["forecasts"] == whole.summary["forecasts"]


def test_a_plan_counts_on_its_day_and_a_later_one_replaces_it():
    learner, records = Learner(**SHOPS, horizon="1d,2d", known="promo"), sales()
    for record in records:
        learner.learn_one(record, record["y"])
    for promo in 0, 1:
        learner.learn_one({"t": str(DAYS[201]), "shop": "s0", "promo": promo}, None)
        tomorrow, later = learner.forecast("s0")
        assert tomorrow["time"].startswith(str(DAYS[200]))  # the origin has stayed
        assert later["prediction"] == pytest.approx(100 * (1 + promo), rel=0.1)
    assert 100 < tomorrow["prediction"] < 135  # the usual share of promotions


def test_the_summary_counts_the_forecasts_that_had_no_plan():
    assert replay(sales(30), **SHOPS, horizon="1d,7d", known="promo").summary["unplanned"] == 4 * (1 + 7)


def test_holidays_are_learned():
    import holidays

    closed = np.array([day in holidays.Germany() for day in DAYS])
    y = np.where(closed, 20, 100) + np.random.default_rng(0).normal(0, 2, len(DAYS))
    plain, told = (ahead(y, "7d", **more)[600:-7][closed[607:]].mean() for more in ({}, {"holidays": "DE"}))
    assert told < 40 < 80 < plain
    with pytest.raises(DriftdError, match="--holidays XX"):
        ahead(y, "7d", holidays="XX")


def test_a_running_total_is_not_forecast_below_its_last_reading():
    y = 1e6 + np.random.default_rng(0).poisson(0.7, 400).cumsum()
    assert (ahead(y, "3d")[100:] >= y[100:]).all()


def test_forecasts_recover_from_a_change_of_unit_and_from_a_wild_label():
    usual = np.resize([100.0, 120, 90, 110, 150, 200, 60], 500)
    y = usual * np.random.default_rng(0).normal(1, 0.03, 500)
    y[150], y[300:] = 1e9, y[300:] / 1000
    said = ahead(y, "7d")
    assert np.abs(said[155:290] / usual[155:290] - 1).max() < 0.5
    assert np.abs(1000 * said[321:350] / usual[321:350] - 1).mean() < 0.1


@pytest.mark.parametrize(("place", "wild"), [(2, 999_999), (10, 999_999), (196, 999_999), (199, 2000), (199, -9999)])
def test_one_wild_label_leaves_the_forecasts_as_they_were(tmp_path, place, wild):
    usual = np.resize([200.0, 200, 200, 200, 260, 320, 100], 207)
    y = np.random.default_rng(0).poisson(usual[:200])
    y[place] = wild
    assert last_forecasts(tmp_path, DAYS[:200], y)[1] == pytest.approx(usual[200:], rel=0.25)


def test_a_first_december_is_a_peak_and_no_slip():
    y = np.random.default_rng(0).normal(100, 3, 35) + 200 * (np.arange(35) % 12 == 11)
    records = [{"t": f"{2020 + n // 12}-{n % 12 + 1:02}", "y": label} for n, label in enumerate(y.tolist())]
    (made,) = replay(records, time="t", horizon="1mo").predictions[-1]["forecasts"]
    assert made["prediction"] == pytest.approx(300, rel=0.2)


def test_a_wild_label_is_not_echoed_by_later_predictions():
    usual = np.resize([200.0, 200, 200, 200, 260, 320, 100], 130)
    y = np.random.default_rng(0).poisson(usual)
    y[100] = 999_999
    lines = replay([{"t": str(day), "y": label} for day, label in zip(DAYS, y.tolist(), strict=False)], time="t")
    assert [line["prediction"] for line in lines.predictions[101:]] == pytest.approx(usual[101:], abs=70)


def last_forecasts(tmp_path, days, y):
    file = write_lines(tmp_path / "in.jsonl", [{"t": str(t), "y": v} for t, v in zip(days, y.tolist(), strict=True)])
    (found,) = summary_of("forecast", file, "--time", "t", "--horizon", "1d..7d")["keys"]
    return [made["time"][:10] for made in found["forecasts"]], [made["prediction"] for made in found["forecasts"]]


@pytest.mark.parametrize("place", [299, 295])
@pytest.mark.parametrize("year", [2024, 2203])
def test_a_mistyped_year_does_not_move_the_forecasts(tmp_path, place, year):
    usual = np.resize([100.0, 120, 90, 110, 150, 200, 60], 310) + np.arange(310)
    days = [day.replace(year=year) if n == place else day for n, day in enumerate(DAYS[:300])]
    times, said = last_forecasts(tmp_path, days, usual[:300] + np.random.default_rng(0).normal(0, 2, 300))
    first = 299 if place == 299 else 300
    assert times == list(map(str, DAYS[first : first + 7]))
    assert said == pytest.approx(usual[first : first + 7], rel=0.03)


def test_forecasts_go_on_from_the_second_record_after_years_of_rest(tmp_path):
    y = np.random.default_rng(0).normal(100, 2, 302)
    times, said = last_forecasts(tmp_path, [*DAYS[:300], *DAYS[1100:1102]], y)
    assert times == list(map(str, DAYS[1102:1109]))
    assert said == pytest.approx([100] * 7, rel=0.05)


def test_a_horizon_that_is_asked_for_later_starts_warm(tmp_path):
    y = np.resize([100.0, 120, 90, 110, 150, 200, 60], 100) + np.random.default_rng(0).normal(0, 2, 100)
    replay(
        [{"t": str(t), "y": v} for t, v in zip(DAYS, y.tolist(), strict=False)],
        time="t",
        horizon="1d",
        state_dir=tmp_path,
    )
    (found,) = summary_of("forecast", "--state-dir", tmp_path, "--horizon", "5d,20d")["keys"]
    assert [made["prediction"] for made in found["forecasts"]] == pytest.approx([60, 100], abs=6)


def test_the_total_of_independent_days_has_the_quantiles_of_their_sum(tmp_path):
    y = np.random.default_rng(0).normal(100, 10, (400, 8))
    file = write_lines(
        tmp_path / "in.jsonl", [{"t": str(DAYS[d]), "shop": s, "y": y[d, s]} for d, s in np.ndindex(y.shape)]
    )
    found = summary_of("forecast", file, "--time", "t", "--key", "shop", "--horizon", "1d..9d", "--total")["keys"]
    widths = [own["total"]["quantiles"]["0.9"] - own["total"]["quantiles"]["0.1"] for own in found]
    assert np.mean(widths) == pytest.approx(np.ptp(stats.norm.ppf([0.1, 0.9], 900, 30)), rel=0.3)
    assert found[0]["total"]["prediction"] == pytest.approx(sum(made["prediction"] for made in found[0]["forecasts"]))


def test_the_total_of_a_product_that_has_stopped_may_be_next_to_nothing(tmp_path):
    y = np.random.default_rng(0).poisson(10, (400, 8))
    y[-20:, 0] = 0
    records = [{"t": str(DAYS[d]), "shop": s, "y": y[d, s].item()} for d, s in np.ndindex(y.shape)]
    options = ["--time", "t", "--key", "shop", "--horizon", "1d..28d", "--total", "--quantiles", "0.05"]
    found = summary_of("forecast", write_lines(tmp_path / "in.jsonl", records), *options)["keys"]
    stopped, *others = (own["total"]["quantiles"]["0.05"] for own in found)
    assert stopped < 10
    assert 200 < np.median(others) < 280


def test_a_total_leaves_out_the_days_on_which_a_shop_is_closed(tmp_path):
    y = np.random.default_rng(0).poisson(100, 200).tolist()
    records = [{"t": str(day), "y": label} for day, label in zip(DAYS, y, strict=False) if day.weekday() < 5]
    options = ["--time", "t", "--horizon", "1d..7d", "--total", "--csv"]
    run = driftd("forecast", write_lines(tmp_path / "in.jsonl", records), *options)
    *_, total = csv.DictReader(io.StringIO(run.stdout))
    assert float(total["0.1"]) < 500 < float(total["0.9"]) < 600
    assert float(total["prediction"]) == pytest.approx(500, rel=0.05)
    assert "a total leaves out" in run.stderr


def test_a_plan_may_say_yes_for_1_and_other_text_is_no_plan(tmp_path):
    rows = [{"t": str(DAYS[200]), "shop": shop, "promo": promo} for shop, promo in (("s0", "Yes"), ("s1", "x"))]
    options = ["--time", "t", "--key", "shop", "--horizon", "1d", "--known", "promo", "--csv"]
    plans = write_lines(tmp_path / "plans.jsonl", rows)
    run = driftd("forecast", write_lines(tmp_path / "in.jsonl", sales()), *options, "--plans", plans)
    promoted, unplanned, *_ = csv.DictReader(io.StringIO(run.stdout))
    assert float(promoted["prediction"]) == pytest.approx(200, rel=0.1)
    assert float(unplanned["lower"]) < 200 and float(unplanned["upper"]) > 380
    assert "some plans have text for 'promo'" in run.stderr


def test_a_file_of_plans_and_csv(tmp_path):
    records = [r | {"shop": r["shop"].replace("s0", "=1+1")} for r in sales()]
    plans = write_lines(tmp_path / "plans.jsonl", [{"t": str(DAYS[200]), "shop": "=1+1", "promo": 1}])
    options = ["--time", "t", "--key", "shop", "--horizon", "1d", "--known", "promo", "--quantiles", "0.9"]
    text = driftd("forecast", write_lines(tmp_path / "in.jsonl", records), *options, "--plans", plans, "--csv").stdout
    first = next(csv.DictReader(io.StringIO(text)))
    assert first["key"] == "'=1+1"
    assert float(first["0.9"]) > float(first["prediction"]) == pytest.approx(200, rel=0.1)


def test_stored_copies_answer_until_the_forecaster_is_as_good(tmp_path):
    (make, options), stored = STREAMS["auto-horizons"], sample("e80b367", "auto-horizons")
    records, runs = make(), []
    for size in 50, 8192:
        (folder := tmp_path / str(size)).mkdir()
        (folder / "state.sqlite").write_bytes(stored.stored)
        runs.append(replay(records, state_dir=folder, batch_size=size, **options))
    assert runs[0] == runs[1]
    y = np.array([record["y"] for record in records[1200:]])
    for h, days in enumerate((1, 7)):
        now, before = (
            np.abs([line["forecasts"][h]["prediction"] for line in lines[: -4 * days]] - y[4 * days :])
            for lines in (runs[0].predictions, stored.predictions)
        )
        assert now[:100].mean() < 1.03 * before[:100].mean() and now.mean() < 1.01 * before.mean()
        assert runs[0].summary["forecasts"][h]["count"] == stored.summary["forecasts"][h]["count"]
    later = replay([*records, records[-1] | {"t": 86400 * 600}], state_dir=folder, **options)
    assert later.summary["forecasts"][0]["count"] == stored.summary["forecasts"][0]["count"] + 1
