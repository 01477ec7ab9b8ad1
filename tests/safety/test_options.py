"""No option is dropped without a word, and no failure ends with exit status 0."""

import numpy as np
import pytest

from driftd import DriftdError
from driftd.testing import replay
from support import linear_records


def test_a_list_of_tracks_keeps_the_predictors_of_its_model():
    assert "predictor_gain" in replay(linear_records(100), tracks=[{"step": "kalman"}]).metrics["all"]


def test_two_evaluators_that_do_one_job_are_refused():
    with pytest.raises(DriftdError, match="do the same job"):
        replay(linear_records(10), evaluator=["conformal:coverage=0.8", "conformal:coverage=0.99"])


def test_a_named_evaluator_replaces_its_default_wherever_it_stands():
    result = replay(linear_records(2000), evaluator=["conformal:coverage=0.5", "default"], model="gd")
    assert result.metrics["all"]["coverage"] == pytest.approx(0.5, abs=0.03)


def test_a_replay_that_rejects_most_records_fails():
    records = [record | {"y": "broken"} if n > 20 and n % 8 else record for n, record in enumerate(linear_records(800))]
    with pytest.raises(DriftdError, match="records were rejected"):
        replay(records, model="gd")
    assert replay(records, model="gd", max_rejected=0.9).summary["rejected"] > 650


@pytest.mark.parametrize("first_holiday", [0, 9])
def test_a_flag_for_holidays_is_not_stuck(first_holiday):
    holidays, noise = (first_holiday, 12, 20, 130, 135), np.random.default_rng(0).normal(size=24 * 365)
    records = [{"t": 3600 * n, "holiday": int(n // 24 in holidays), "y": y} for n, y in enumerate(noise)]
    drifts = replay(records, time="t", model="gd").summary["feature_drift"]
    assert [drift for drift in drifts if drift["change"] == "stuck"] == []


def test_a_prediction_that_stays_the_same_is_not_stuck():
    records = [
        {"x": x, "y": int(x > 0) if n < 2000 else None}
        for n, x in enumerate(np.random.default_rng(0).normal(size=2000))
    ]
    records += [{"x": abs(record["x"]) + 0.5, "y": None} for record in records]
    drifts = replay(records, task="classification", model="gd").summary["feature_drift"]
    assert [drift for drift in drifts if drift["change"] == "stuck"] == []
