import random

import numpy as np
import pytest

from driftd import Learner
from driftd.testing import replay
from support import linear_records, predicted


def apart(records):
    """Each record without its label, and each label alone."""
    features = [{**record, "id": n, "y": None} for n, record in enumerate(records)]
    return features, [{"id": n, "y": record["y"]} for n, record in enumerate(records)]


def interleaved(records, delay):
    features, labels = apart(records)
    return [r for n in range(len(records)) for r in (features[n], *labels[max(n - delay, 0) : max(n - delay + 1, 0)])]


def test_the_three_spellings_of_a_delay_agree():
    records = [{**record, "t": 3600 * n} for n, record in enumerate(linear_records(600, drift=0.01))]
    by_count = replay(records, time="t", label_delay=24)
    assert np.isnan(predicted(by_count)).sum() == 25
    assert (by_count.summary["learned"], by_count.summary["waiting"]) == (576, 24)
    np.testing.assert_array_equal(predicted(replay(records, time="t", label_delay="24h")), predicted(by_count))
    np.testing.assert_array_equal(predicted(replay(interleaved(records, 24), time="t", id="id")), predicted(by_count))


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("delay", [0, 10])
def test_no_label_leaks(task, delay):
    records = linear_records(400)
    if task == "classification":
        records = [{**record, "y": int(record["y"] > 10)} for record in records]
    changed = [{**record, "y": 7} if n == 200 else record for n, record in enumerate(records)]
    first, second = (replay(r, task=task, label_delay=delay).predictions for r in (records, changed))
    assert first[: 201 + delay] == second[: 201 + delay]
    assert first[201 + delay] != second[201 + delay]


def test_labels_shuffled_duplicated_early_or_never_sent():
    rng, (features, labels) = random.Random(0), apart(linear_records(1000))
    events = [(n, record) for n, record in enumerate(features)]
    events += [(n + rng.uniform(-20, 60), label) for n, label in [*enumerate(labels[:900]), *enumerate(labels[:100])]]
    events += [(5, {"id": "stray", "y": 1.0})]
    result = replay(
        [record for _, record in sorted(events, key=lambda e: e[0])],
        id="id",
        label_timeout=300,
        eval_window=200,
    )
    summary = result.summary
    assert [line["id"] for line in result.predictions] == list(range(1000))
    assert (summary["learned"], summary["duplicate"], summary["unmatched"]) == (900, 100, 1)
    assert summary["waiting"] + summary["expired"] == 100
    assert result.metrics["window"]["mae"] < 0.1


def test_waiting_is_bounded_in_age_and_number():
    features, labels = apart([{**record, "t": 60 * n} for n, record in enumerate(linear_records(100))])
    by_age = replay(features + labels, id="id", time="t", label_timeout="30m").summary
    by_number = replay(features + labels, id="id", time="t", max_waiting=10).summary
    assert (by_age["learned"], by_age["expired"]) == (32, 68)  # the clock is one record behind
    assert (by_number["learned"], by_number["expired"]) == (10, 90)


def test_tracks_are_scored_on_what_they_said_at_the_time():
    """A track that repeats the last label is perfect one step ahead on long runs, and poor 30 steps ahead."""
    y = np.repeat(np.tile([0.0, 1.0], 60), 30)
    tracks = [{"step": "ideal:alpha=1"}, {"step": "ideal:alpha=0.005"}]
    prompt, late = (
        Learner(model="light", tracks=tracks, label_delay=d).predict_learn(np.empty((len(y), 0)), y)[-600:]
        for d in (0, 29)
    )
    assert np.abs(prompt - y[-600:]).mean() < 0.15
    assert np.abs(late - 0.5).max() < 0.15


def test_a_duration_releases_the_labels_of_sparse_keys():
    records = [{"t": f"{1980 + n}-01-01", "y": n} for n in range(30)]
    assert replay(records, time="t", label_delay="1d").summary["learned"] == 29
