"""An answer allows for what is not known, and says what it has left out."""

import csv

import numpy as np
import pytest

from driftd import DriftdError
from driftd.testing import replay
from support import driftd, write_lines
from support.series import HOUR, series


def test_with_no_plan_the_interval_allows_for_a_promotion():
    rng = np.random.default_rng(0)
    promoted = rng.random(600) < 0.25
    y = 100 + 100 * promoted + rng.normal(0, 3, 600)
    records = [record | {"promo": int(p)} for record, p in zip(series(y), promoted, strict=True)]
    planned, *_, unplanned = (
        line["forecasts"][0] for line in replay(records, time="t", known="promo", horizon="1d").predictions[-2:]
    )
    assert np.ptp(planned["interval"]) < 30
    assert np.mean((unplanned["interval"][0] < y) & (y < unplanned["interval"][1])) > 0.85
    assert unplanned["prediction"] == pytest.approx(y.mean(), rel=0.06)


@pytest.mark.parametrize("factor", [0.3, 5])
def test_forecasts_follow_a_lasting_jump_within_two_weeks(factor):
    truth = 100 * np.resize([1, 1, 1, 1, 1.2, 1.6, 0.5], 514) * np.where(np.arange(514) > 485, factor, 1)
    made = replay(series(np.random.default_rng(0).poisson(truth[:500]) * 1.0), time="t", horizon="1d..14d")
    said = np.array([forecast["prediction"] for forecast in made.predictions[-1]["forecasts"]])
    assert np.abs(said - truth[500:]).sum() < 0.3 * truth[500:].sum()


def test_plans_that_fit_no_forecast_are_named(tmp_path):
    records = [{"t": 1_700_000_000 + 86400 * n, "k": k, "price": n % 3, "y": n % 3} for n in range(40) for k in "ab"]
    plans = [{"t": 1_700_000_000 + 40 * 86400, "k": "c", "price": 1}, {"t": 1_600_000_000, "k": "b", "price": 1}]
    files = write_lines(tmp_path / "in.jsonl", records), "--plans", write_lines(tmp_path / "plans.jsonl", plans)
    log = driftd("forecast", *files, "--time", "t", "--key", "k", "--known", "price", "--horizon", "1d").stderr
    assert "the plans of 'c' are not used, since the model knows no such key" in log
    assert "the plans of 'b' are not used, since they are for none of the times" in log


def test_several_targets_are_printed_by_name(tmp_path):
    file = write_lines(tmp_path / "in.jsonl", [{"units": n, "profit": -n} for n in range(30)])
    printed = driftd("forecast", file, "--model", "gd", "--target", "units,profit", "--horizon", 1, "--csv").stdout
    assert [row["target"] for row in csv.DictReader(printed.splitlines())] == ["units", "profit"]


@pytest.mark.parametrize("place", [0, 500, 999])
def test_an_event_with_a_wrong_year_makes_no_window(place, caplog):
    events = [{"t": 1_699_999_200 + 360 * n} for n in range(1000)]
    events[place] = {"t": 2_600_000_000}
    found = replay(events, model="gd", time="t", every="1h", aggregate="count")
    assert sum(line["label"] for line in found.predictions) == 999 and len(found.predictions) == 100
    assert "events of 2052-05-22T14:00:00+00:00 lie far after all the others" in caplog.text


def test_a_horizon_must_fall_on_a_window():
    with pytest.raises(DriftdError, match="--horizon 1d is no whole number of the windows of --every 1w"):
        replay([], time="t", every="1w", aggregate="count", horizon="1d..7d")


def test_one_outage_does_not_hide_the_next():
    y = 100 + 30 * np.sin(np.arange(3000) * np.pi / 12) + np.random.default_rng(0).normal(0, 2, 3000)
    y[[1200, 1800, 2400]] = 0
    lines = replay(series(y, HOUR), time="t", anomalies=True).predictions
    assert [n for n, line in enumerate(lines) if line["anomaly"]["flag"]] == [1200, 1800, 2400]


def test_one_telling_word_is_found_among_many_that_mean_nothing():
    rng = np.random.default_rng(1)
    is_angry = rng.random(20_000) < 0.04
    y = rng.random(20_000) < np.where(is_angry, 0.2, 0.018)
    texts = [" ".join([*(f"w{n}x" for n in rng.integers(300, size=6)), *["lawyer"] * int(a)]) for a in is_angry]
    lines = replay([{"m": m, "y": int(c)} for m, c in zip(texts, y, strict=True)], task="classification").predictions
    chances = np.array([line["probabilities"]["1"] for line in lines[10_000:]])
    assert chances[is_angry[10_000:]].mean() == pytest.approx(0.2, abs=0.07)
