import json

import numpy as np
import pytest

from driftd import Learner
from driftd.testing import replay
from support import predicted
from support.orders import orders
from support.servers import serving
from support.workers import as_messages, consume_to_end

START = 1_767_225_600
OPTIONS = {"time": "t", "anomalies": True}


def noise(count, seed=0):
    return 50 + np.random.default_rng(seed).normal(size=count)


def readings(y):
    return [{"t": START + 300 * n, "y": value} for n, value in enumerate(y.tolist())]


def flagged(run):
    return [n for n, line in enumerate(run.predictions) if line.get("anomaly", {}).get("flag")]


def fleet(hit):
    y = 50 + np.random.default_rng(0).normal(size=(700, 12))
    y[600:603, hit] += 40
    return [{"t": START + 300 * n, "k": f"m{k}", "y": y[n, k].item()} for n, k in np.ndindex(y.shape)]


def clear_incidents(run):
    return [alert for alert in run.alerts if alert["kind"] == "anomaly" and alert["score"] > 3]


def test_a_spike_opens_and_closes_one_incident_and_teaches_nothing():
    y = noise(1500)
    y[1000] = 500
    run = replay(readings(y), **OPTIONS)
    opened, closed = clear_incidents(run)
    assert 1000 in flagged(run) and len(flagged(run)) <= 2
    assert (opened["status"], closed["status"], opened["id"]) == ("open", "closed", closed["id"])
    assert (opened["seen"], opened["expected"]) == (500, pytest.approx(50, abs=0.5))
    assert opened["why"].startswith("y was 500 where")
    assert np.abs(predicted(run)[1001:1100] - 50).max() < 2


@pytest.mark.parametrize("change", ["level", "noise", "frozen"])
def test_a_lasting_change_is_flagged_and_becomes_normal(change):
    y = noise(5000)
    y[2000:] = {"level": y[2000:] + 3, "noise": 50 + (y[2000:] - 50) / 10, "frozen": 50.2}[change]
    flags = [flag for flag in flagged(replay(readings(y), **OPTIONS)) if flag >= 2000]
    assert flags and flags[0] < 2070
    assert len(flags) <= 3


@pytest.mark.parametrize("kind", ["heavy tails", "counts", "recurring spikes"])
def test_it_is_quiet_when_all_is_well(kind):
    rng = np.random.default_rng(1)
    spikes = 50 + rng.normal(size=30_000) + (rng.random(30_000) < 0.02) * rng.normal(30, 2, 30_000)
    y = {"heavy tails": rng.standard_t(3, 30_000), "counts": rng.poisson(2, 30_000), "recurring spikes": spikes}[kind]
    assert sum(flag > 5000 for flag in flagged(replay(readings(y), **OPTIONS))) <= 5


def test_news_counts_for_less_where_there_has_been_much():
    calm, restless = noise(2001), noise(2001)
    restless[1000:2000:100] += 6 * 1.2 ** np.arange(10) * np.resize([1, -1], 10)
    calm[1800:1901:100] = restless[1800:1901:100]
    calm[2000] = restless[2000] = 5000
    first, second = (replay(readings(y), **OPTIONS).predictions[-1]["anomaly"] for y in (calm, restless))
    assert first["flag"] and second["flag"]
    assert second["score"] < 0.8 * first["score"]


def test_a_gap_in_a_daily_cycle_is_no_shift_of_its_level():
    y = noise(4000) * 2 - 30 * np.cos(2 * np.pi * np.arange(4000) / 288)
    records = readings(y)
    run = replay(records[:2000] + records[2112:], **OPTIONS)
    assert "new-level" not in {alert.get("detector") for alert in run.alerts}


def test_a_higher_rate_gives_that_many_flags():
    flags = flagged(replay(readings(noise(30_000)), **OPTIONS, anomaly_rate=0.005))
    assert sum(flag > 10_000 for flag in flags) == pytest.approx(100, rel=0.3)


def test_keys_that_go_wrong_together_are_one_incident():
    opened, closed = clear_incidents(replay(fleet(slice(2, 10)), key="k", **OPTIONS))
    assert opened["keys"] == closed["keys"] == [f"m{k}" for k in range(2, 10)]
    assert [alert["key"] for alert in clear_incidents(replay(fleet([3, 7]), key="k", **OPTIONS))[:2]] == ["m3", "m7"]


def test_batches_and_restarts_change_nothing(tmp_path):
    records, options = fleet(slice(2, 10)), {**OPTIONS, "key": "k", "model": "ttmp", "label_delay": 1}
    whole = replay(records, **options)
    runs = [replay(records[:end], state_dir=tmp_path, batch_size=50, **options) for end in (7217, 7300, None)]
    assert [alert for run in runs for alert in run.alerts] == whole.alerts != []
    assert [line for run in runs for line in run.predictions] == whole.predictions


def test_a_late_label_gets_a_line_of_its_own():
    y = noise(900)
    y[800] = 500
    records = [
        message
        for n, r in enumerate(readings(y))
        for message in ({"id": n, "t": r["t"], "x": 1}, {"id": n, "y": r["y"]})
    ]
    lines = replay(records, id="id", **OPTIONS).predictions
    assert "anomaly" not in lines[1600]
    assert (lines[1601]["id"], lines[1601]["label"], lines[1601]["anomaly"]["flag"]) == ("800", 500, True)


def test_a_key_that_falls_silent_is_flagged():
    events = [e for e in orders(60_000, days=25) if e["zone"] != "north" or e["ts"] < "2026-04-18"]
    run = replay(events, time="ts", key="zone", every="1h", aggregate="count", anomalies=True)
    assert any(
        a["key"] == "north" and a["time"].startswith("2026-04-18T00") and a["seen"] == 0
        for a in run.alerts
        if "seen" in a
    )


def test_a_learner_and_a_server_score_a_label_and_learn_nothing(tmp_path):
    learner, records = Learner(**OPTIONS), readings(noise(601))
    for record in records[:-1]:
        learner.learn_one(record, record["y"])
    scores = [learner.output_one(records[-1], y)["anomaly"] for y in (500, 500, 50)]
    assert [score["flag"] for score in scores] == [True, True, False]
    learner.save(tmp_path / "model")
    with serving(tmp_path / "log", tmp_path / "model") as server:
        assert server.predict(records[-1] | {"y": 500})["anomaly"] == scores[0]


def test_alerts_go_to_their_topic(kafka):
    topic, records = kafka.topic(), fleet(slice(2, 10))
    options = ["--time", "t", "--key", "k", "--anomalies", "--alerts-topic", f"{topic}-alerts", "--exactly-once"]
    for part in records[:7205], records[7205:]:
        kafka.send(topic, as_messages(part, "k"))
        consume_to_end(kafka, topic, *options)
    found = [json.loads(message.value()) for message in kafka.read(f"{topic}-alerts")]
    expected = replay(records, key="k", **OPTIONS).alerts
    assert [alert | {"id": 0} for alert in found] == [alert | {"id": 0} for alert in expected] != []
