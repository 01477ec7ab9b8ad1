"""Each label finds its own record, and a lack of room costs only a fair share of them."""

import numpy as np
import pytest

from driftd import DriftdError
from driftd.testing import replay
from support import linear_records, predicted
from support.clicks import CLICKS, START, chance_of_a_click, impressions


def test_a_fair_sample_waits_when_there_is_no_room_for_all(caplog):
    result = replay(impressions(20_000), max_waiting=400, **CLICKS)
    assert result.summary["learned"] > 5000
    assert chance_of_a_click(result) == pytest.approx(0.1, abs=0.025)
    assert "--max-waiting" in caplog.text


def test_the_sample_does_not_favour_the_class_whose_labels_are_quick():
    clicked = np.random.default_rng(0).random(60_000) < 0.2
    events = [(n, {"id": n, "x": n % 7}) for n in range(len(clicked))]
    events += [(n + (20.5 if y else 3000.5), {"id": n, "y": int(y)}) for n, y in enumerate(clicked)]
    rows = [row for time, row in sorted(events, key=lambda event: event[0]) if time < len(clicked)]
    assert predicted(replay(rows, id="id", max_waiting=600, model="gd"))[-20_000:].mean() == pytest.approx(
        0.2, abs=0.03
    )


def test_records_that_get_no_label_do_not_crowd_out_the_others():
    rows = []
    for n in range(20_000):
        rows += [{"id": n, "x": n % 7}] + [{"id": n - 50, "y": 1}] * (n % 100 == 99)
    assert replay(rows, id="id", max_waiting=500, model="gd").summary["learned"] == 200


@pytest.mark.parametrize("delay", [900, "900s"])
def test_a_delay_past_the_limit_is_kept_for_a_sample(delay):
    rows = [{"t": START + n, "y": n} for n in range(6000)]
    result = replay(rows, time="t", label_delay=delay, max_waiting=300, tracks=[{"step": "ideal:alpha=1"}], model="gd")
    assert result.summary["learned"] > 1200
    assert result.summary["waiting"] <= 300
    behind = (np.arange(6000) - predicted(result))[3000:]
    assert 900 < behind.min() <= behind.max() < 930


def test_a_horizon_past_the_limit_goes_on_learning(caplog):
    summary = replay(linear_records(3000), horizon=300, max_waiting=200, model="gd").summary
    assert summary["forecasts"][0]["count"] > 600
    assert "fair sample" in caplog.text


@pytest.mark.parametrize("labels_first", [False, True])
def test_ids_need_be_unique_only_within_a_key(labels_first):
    rows = []
    for n in range(100):
        records, labels = (
            [{"k": k, "id": n, "x": n % 3} for k in "ab"],
            [{"k": "a", "id": n, "y": 1}, {"k": "b", "id": n, "y": 9}],
        )
        rows += labels + records if labels_first else records + labels
    result = replay(rows, key="k", id="id", model="gd")
    assert result.summary["learned"] == 200
    assert predicted(result)[-2:] == pytest.approx([1, 9])


def test_a_label_that_fits_the_records_of_two_keys_stops_the_run():
    with pytest.raises(DriftdError, match="add the field 'k' to the labels"):
        replay(
            [{"k": "a", "id": 1, "x": 0}, {"k": "b", "id": 1, "x": 0}, {"id": 1, "y": 5}], key="k", id="id", model="gd"
        )


def test_records_of_only_an_id_a_time_and_a_label_are_learned():
    result = replay([{"id": n, "t": START + n, "y": 5} for n in range(50)], id="id", time="t", model="gd")
    assert result.summary["learned"] == len(result.predictions) == 50


def test_labels_that_are_all_ahead_of_their_records_wait_for_them():
    rows = impressions(6000)
    ahead = replay(sorted(rows, key=lambda row: "t" in row), model="gd", **CLICKS)
    assert ahead.predictions == replay(rows, model="gd", **CLICKS).predictions


def test_a_file_whose_labels_all_come_too_late_fails():
    with pytest.raises(DriftdError, match="came after their records had taken --label-default"):
        replay(sorted(impressions(6000), key=lambda row: "y" in row), model="gd", **CLICKS)
