import json
import re
from collections import Counter

import pytest

from driftd import DriftdError, Learner
from driftd.testing import replay
from support import wait_for
from support.orders import labels_of, orders, resampled
from support.workers import IMPATIENT, as_messages, consume_to_end

ORDERS = orders()
HOURLY = {"model": "ttmp", "time": "ts", "key": "zone", "target": "amount", "every": "1h", "aggregate": "sum"}


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name}", value)]


@pytest.mark.parametrize("how", ["count", "sum", "mean", "min", "max", "last", "p95"])
def test_each_aggregate_is_that_of_pandas(how):
    found, expected = labels_of(replay(ORDERS, **HOURLY | {"aggregate": how}).predictions), resampled(ORDERS, "1h", how)
    assert {place: found[place] for place in expected} == pytest.approx(expected)
    assert {found[place] for place in found.keys() - expected.keys()} == {0 if how in ("count", "sum") else None}


@pytest.mark.parametrize(("every", "rule"), [("1h", "1h"), ("1d", "1D"), ("1w", "W-MON"), ("1mo", "MS")])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kolkata"])
def test_windows_follow_the_local_clock(every, rule, zone):
    events = orders(days=12)
    found = labels_of(replay(events, **HOURLY | {"every": every, "timezone": zone}).predictions)
    assert resampled(events, rule, "sum", zone).items() <= found.items()


def test_a_counter_survives_a_reset():
    readings = [{"ts": 1.7e9 // 3600 * 3600 + 1200 * n, "y": y} for n, y in enumerate([5, 7, 8, 10, 2, 4, 9, 9, 9, 12])]
    lines = replay(readings, model="ttmp", time="ts", every="1h", aggregate="increase").predictions
    assert [line["label"] for line in lines] == [3, 6, 5, 3]


def test_the_first_and_the_last_window_are_not_learned():
    run = replay(ORDERS, **HOURLY)
    partial = {line["time"] for line in run.predictions if line.get("partial")}
    assert partial == {run.predictions[0]["time"], run.predictions[-1]["time"]}
    assert run.summary["learned"] == sum("partial" not in line for line in run.predictions)
    assert (run.summary["records"], run.summary["windows"]) == (len(ORDERS), len(run.predictions))


@pytest.mark.parametrize("how", ["p95", "increase", "mean"])
def test_the_next_file_completes_a_window_and_batches_change_nothing(tmp_path, how):
    options = HOURLY | {"aggregate": how, "horizon": "2h"}
    runs = [replay(part, state_dir=tmp_path, batch_size=37, **options) for part in (ORDERS[:1234], ORDERS[1234:])]
    lines, whole = runs[0].predictions + runs[1].predictions, replay(ORDERS, **options).predictions
    assert lines == whole[: len(lines)]
    assert len(whole) - 6 <= len(lines) < len(whole)


def test_late_events_are_rejected_and_a_grace_is_named(caplog):
    events = [*ORDERS[:2000], *ORDERS[1940:1970], *ORDERS[2000:]]
    run = replay(events, **HOURLY)
    assert run.summary["late"] == run.summary["rejected"] == len(run.rejected) > 20
    grace = re.search(r"--grace (\w+) would take", caplog.text)[1]
    assert replay(events, **HOURLY, grace=grace).summary["late"] <= 1


def test_a_gap_of_years_gives_a_bounded_number_of_zeros():
    events = orders(300, 1) + orders(300, 1, start="2031-01-01T00:00Z")
    run = replay(events, **HOURLY)
    assert run.summary["rejected"] == 0 and sum(line["label"] for line in run.predictions) == sum(
        e["amount"] for e in events
    )
    assert max(Counter(line["key"] for line in run.predictions).values()) < 1100


def test_a_key_of_several_fields():
    records = [{"a": a, "b": b, "y": y} for _ in range(30) for a, b, y in (("x,1", "2", 5), ("x", "1,2", 50))]
    lines = replay(records, key="a,b", model="ttmp").predictions[-2:]
    assert [line["prediction"] for line in lines] == pytest.approx([5, 50])
    learner = Learner(key=["a", "b"], model="ttmp", horizon=1)
    learner.learn_one(records[0], 5)
    assert len(learner.forecast(("x,1", "2"))) == 1


def test_options_that_do_not_fit_are_named():
    with pytest.raises(DriftdError, match="--every, --aggregate and --time go together"):
        replay(ORDERS, time="ts", every="1h")


@pytest.mark.slow
def test_two_workers_that_are_killed_count_a_topic_that_is_not_keyed(kafka, start_worker):
    topic, events = kafka.topic(4), orders(6000)
    options = [*flags(HOURLY | {"timezone": "Europe/Berlin"}), "--output-topic", f"{topic}-out", *IMPATIENT]
    options += ["--checkpoint-interval", 0.3, "--grace", "2d"]
    workers = [start_worker(topic, *options) for _ in range(2)]
    for turn, start in enumerate(range(0, 6000, 1000)):
        part = enumerate(as_messages(events[start : start + 1000]))
        kafka.send(topic, [message | {"partition": n * 7 % 4} for n, message in part])
        wait_for(lambda: sum(kafka.committed(f"driftd-{topic}", topic)) > start - 500)  # noqa: B023
        workers[turn % 2].kill()
        workers[turn % 2] = start_worker(topic, *options)
    for worker in workers:
        worker.kill()
    assert consume_to_end(kafka, topic, *options)["records"] == 6000
    lines, expected = (
        [json.loads(m.value()) for m in kafka.read(f"{topic}-out")],
        resampled(events, "1h", "sum", "Europe/Berlin"),
    )
    assert len(labels_of(lines)) > 250
    for line in lines:
        ((place, label),) = labels_of([line]).items()
        assert label == expected.get(place, 0)


@pytest.mark.slow
def test_a_silent_topic_closes_its_windows_and_a_restart_repeats_that(kafka, start_worker):
    topic = kafka.topic(2)
    options = ["--model", "ttmp", "--time", "ts", "--every", "1s", "--aggregate", "count", "--grace", "1s", *IMPATIENT]
    options += ["--output-topic", f"{topic}-out"]
    kafka.send(topic, as_messages([{"ts": 1.7e9 + n / 10} for n in range(50)]))
    for wanted in 7, 9:
        worker = start_worker(topic, *options)
        wait_for(
            lambda wanted=wanted: (
                kafka.partitions(f"{topic}-out") and len({m.value() for m in kafka.read(f"{topic}-out")}) >= wanted
            )
        )
        worker.kill()
    lines = sorted(
        map(json.loads, {message.value() for message in kafka.read(f"{topic}-out")}), key=lambda line: line["time"]
    )
    assert [line["label"] for line in lines[:9]] == [10] * 5 + [0] * 4
    assert len({line["time"] for line in lines}) == len(lines)
