"""Records mean the same however they come, and whatever lies beside them."""

import numpy as np
import pandas as pd
import pytest

import driftd
from driftd import BadRecordError, DriftdError, Learner
from driftd.testing import replay


def test_an_object_turns_sparse_at_the_same_record_in_any_batch():
    records = [{"items": {f"i{n}": 1}, "y": n % 2} for n in np.random.default_rng(0).integers(60, size=300).tolist()]
    one, all_ = (replay(records, model="gd", predictor="sparse", batch_size=size) for size in (1, 8192))
    assert one.predictions == all_.predictions


@pytest.mark.parametrize("batch_size", [100, 8192])
def test_a_thousand_bad_records_stop_a_run_in_any_batch(batch_size):
    records = [{"y": 1.5}] * 100 + [{"y": "oops"}] * 2000 + [{"y": 1.5}] * 3000
    with pytest.raises(DriftdError, match=r"1000 of 1000 records were rejected .* line 2000"):
        replay(records, model="gd", batch_size=batch_size)


def test_a_first_time_that_cannot_be_read_does_not_turn_years_into_seconds():
    records = [{"t": "n/a", "y": 0}, *({"t": 1990 + n, "y": n} for n in range(20))]
    assert replay(records, model="gd", time="t", horizon="1y").predictions[-1]["forecasts"][0]["time"][:4] == "2010"


def test_a_count_of_zero_is_no_sentinel():
    events = [{"t": 1_699_999_200 + 7200 * n} for n in range(30)]
    plain, marked = (replay(events, model="gd", time="t", every="1h", aggregate="count", missing=m) for m in ([], "0"))
    assert plain.predictions == marked.predictions and marked.summary["learned"] == 58


def test_a_matrix_has_categories_and_local_times_as_records_do(tmp_path):
    codes, times = np.arange(150) % 3, [f"2026-01-{1 + n // 24:02}T{n % 24:02}:00+09:00" for n in range(150)]
    options = {"model": "ttmp", "categorical": "c", "time": "t", "horizon": "1h"}
    at_once, one_by_one = Learner(**options), Learner(**options)
    assert at_once.predict_learn(codes[:, None], 10 * (codes == 1), names=["c"], times=times)[-2] > 9
    for code, time in zip(codes.tolist(), times, strict=True):
        one_by_one.learn_one({"c": code, "t": time}, 10 * (code == 1))
    at_once.save(tmp_path / "model")
    assert Learner.load(tmp_path / "model").forecast() == one_by_one.forecast()


@pytest.mark.parametrize("key", [None, np.nan, ""])
def test_a_matrix_with_a_missing_key_is_refused(key):
    with pytest.raises(BadRecordError, match="keys has a missing value"):
        Learner(model="gd", key="k").predict_learn(np.ones((2, 1)), [1, 2], keys=["a", key])


def test_the_columns_of_a_frame_may_have_numbers_for_names():
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 3)))
    assert len(driftd.replay(frame, target="2", model="gd").predictions) == 30


def test_months_without_a_hyphen_are_not_taken_for_seconds():
    records = [{"t": 202401 + n, "y": n} for n in range(12)]
    with pytest.raises(DriftdError, match="give --time-format %Y%m or epoch-s"):
        replay(records, model="gd", time="t")
    found = replay(records, model="gd", time="t", time_format="%Y%m", horizon="1mo")
    assert found.predictions[-1]["forecasts"][0]["time"][:7] == "2025-01"


def test_a_file_may_hold_only_late_labels(tmp_path):
    options = {"model": "gd", "id": "id", "time": "t", "state_dir": tmp_path}
    replay([{"id": n, "t": 1_700_000_000 + n, "x": n % 7} for n in range(50)], **options)
    assert replay([{"id": n, "y": 1.5} for n in range(20)], **options).summary["learned"] == 20
