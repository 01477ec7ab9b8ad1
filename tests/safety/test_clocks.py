"""A minority of wrong clocks changes nothing, and a real leap is followed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftd.testing import replay
from support.clicks import CLICKS, START, chance_of_a_click, impressions


def test_devices_that_are_an_hour_fast_do_not_end_the_wait_of_others():
    rng = np.random.default_rng(1)
    rows = [row | {"t": row["t"] + 3600} if "t" in row and rng.random() < 0.02 else row for row in impressions(12_000)]
    result = replay(rows, **CLICKS)
    assert result.summary["late"] == 0
    assert chance_of_a_click(result) == pytest.approx(0.1, abs=0.02)


def test_a_tenth_of_the_times_at_zero_does_not_stop_learning():
    rng = np.random.default_rng(2)
    rows = [row | {"t": 0} if "t" in row and rng.random() < 0.1 else row for row in impressions(12_000)]
    result = replay(rows, **CLICKS)
    assert result.summary["learned"] > 10_000
    assert chance_of_a_click(result) == pytest.approx(0.1, abs=0.02)


def test_the_first_records_after_a_night_wait_for_their_labels():
    rows = impressions(3000) + impressions(3000, start=START + 43_200, first_id=3000)
    result = replay(rows, **CLICKS)
    assert result.summary["late"] == 0
    assert result.summary["learned"] == pytest.approx(6000 - 1200, abs=5)


@pytest.mark.parametrize("wild", [2, 60])
def test_records_dated_years_ahead_expire_no_key(tmp_path, wild):
    rows = [{"k": k, "t": START + 3600 * hour, "y": 100 * k} for hour in range(11) for k in range(50)]
    broken = [{"k": "broken", "t": START + 1e8 + n, "y": 1} for n in range(wild)]
    options = {"key": "k", "time": "t", "key_expiry": "30d", "state_dir": tmp_path, "model": "ttmp"}
    replay(rows[:500] + broken, **options)
    assert [line["prediction"] for line in replay(rows[500:], **options).predictions] == [100 * k for k in range(50)]


def test_keys_expire_after_a_real_shutdown():
    rows = [{"k": n % 5, "t": START + n, "y": 1} for n in range(500)]
    rows += [{"k": "other", "t": START + 1e7 + n, "y": 1} for n in range(200)]
    result = replay(
        [*rows, {"k": 0, "t": START + 1e7 + 200, "y": 1}], key="k", time="t", key_expiry="30d", model="ttmp"
    )
    assert [line["prediction"] for line in result.predictions[-2:]] == [1, None]


def test_a_fast_clock_does_not_release_held_labels_early():
    rows = [{"t": START + n + 7200 * (n % 50 == 49), "y": n} for n in range(3000)]
    assert replay(rows[200:], time="t", label_delay="1h", model="ttmp").summary["learned"] == 0


def test_two_wild_dates_do_not_expire_the_forecasts_that_wait():
    rows = [{"t": START + 3600 * n + 1e9 * (n in (300, 301)), "y": n % 24} for n in range(400)]
    (found,) = replay(rows, time="t", horizon="48h", model="ttmp").summary["forecasts"]
    assert found["count"] >= 400 - 48 - 6


@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    wrong=st.floats(0, 0.15),
    errors=st.lists(st.sampled_from([-START, -86_400, 600, 3600, 86_400, 1e8]), min_size=1, max_size=3),
    repeated=st.floats(0, 0.1),
    stops=st.lists(st.integers(1, 8000), max_size=2),
    room=st.sampled_from([None, 700]),
)
def test_the_rate_of_a_rare_class_stays_true(tmp_path_factory, seed, wrong, errors, repeated, stops, room):
    """Wrong clocks, repeated records and labels, late labels, restarts and a lack of room, all at once."""
    rng, rows = np.random.default_rng(seed), []
    for row in impressions(8000, rate=0.04, seed=seed):
        row = row | {"t": row["t"] + float(rng.choice(errors))} if "t" in row and rng.random() < wrong else row
        rows += [row] * (1 + (rng.random() < repeated))
    options = CLICKS | {"model": "gd", "max_waiting": room, "state_dir": tmp_path_factory.mktemp("state")}
    for stop in sorted(stops):
        replay(rows[:stop], batch_size=997, **options)
    summary = replay(rows, **options).summary

    assert summary == replay(rows, **options | {"state_dir": None}).summary
    assert 3000 < summary["learned"] <= 8000
    assert summary["late"] == 0
    deviation = (0.04 / summary["learned"]) ** 0.5
    assert 1 - summary["defaulted"] / summary["learned"] == pytest.approx(0.04, abs=3.5 * deviation)
