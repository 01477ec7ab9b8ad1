"""Forecasts in checkpoints and in memory, and the command that prints them."""

import sqlite3

import pytest

from driftd import Learner
from driftd.pipeline import forecasts
from driftd.pipeline.config import Config
from driftd.pipeline.partition import FILE
from driftd.runtime.worker import Input
from driftd.settings import Settings
from driftd.streams.replay import open_worker
from driftd.testing import replay
from support import driftd, summary_of, write_lines
from support.series import HOUR, series, shop_sales, walk


def untidy(with_ids):
    """Shops that come and go, with a wild date, a late week, missing labels and a change of the clocks."""
    records = [record for record in shop_sales(100) if record["k"] != "c" or not "2023-02" < record["t"] < "2023-03"]
    records = [*records[:30], *records[48:150], {"k": "a", "t": "2999-01-01", "y": 1}, *records[30:48], *records[150:]]
    if not with_ids:
        return [record | {"y": None} if n % 13 == 5 else record for n, record in enumerate(records)]
    labels = [{"id": n ^ 3, "y": records[n ^ 3]["y"]} for n in range(len(records) - 4)]
    pairs = zip(records[4:], labels, strict=True)
    return [one for n, (record, label) in enumerate(pairs, 4) for one in (record | {"id": n, "y": None}, label)]


@pytest.mark.parametrize(
    "options",
    [
        {"time": "t", "horizon": "24h,1mo", "timezone": "Europe/Berlin", "label_delay": "2d"},
        {"time": "t", "horizon": "1d,7d", "id": "id", "model": "light", "max_keys": 1},
        {"time": "t", "horizon": "7d", "key_expiry": "10d", "max_waiting": 45, "model": "ttmp"},
        {"horizon": "1,5", "period": 6, "label_delay": 2, "model": "light"},
    ],
    ids=str,
)
def test_neither_stops_nor_the_batch_size_change_anything(tmp_path, options):
    records, options = untidy("id" in options), {"key": "k", **options}
    whole = replay(records, **options)
    assert all(found["count"] > 50 for found in whole.summary["forecasts"])
    for size in 1, 7:
        result = replay(records, batch_size=size, **options)
        assert (result.predictions, result.summary) == (whole.predictions, whole.summary)
    stops = [1, 2, *range(9, len(records), 31), len(records)]
    runs = [replay(records[:stop], state_dir=tmp_path, **options) for stop in stops]
    assert [line for run in runs for line in run.predictions] == whole.predictions
    assert runs[-1].summary == whole.summary


def held(records, **options):
    """How many entries a horizon keeps after some records, and how many kept rows it has room for."""
    with open_worker(Config(Settings.of({"model": "ttmp", **options})), None) as worker:
        worker.owned[FILE] = worker.restore(FILE)
        for first in range(0, len(records), 100):
            worker.process(FILE, Input(records[first : first + 100], range(100), ["line"]))
        trainer = worker.owned[FILE].partition.forecasts.copies[0].trainer
        return sum(map(len, trainer.join.ledger.queues)), trainer.engine.values.take_kept_row()


@pytest.mark.parametrize(
    ("records", "options", "most"),
    [
        (series(walk(5000), HOUR), {"time": "t", "horizon": "2d"}, 48 + 30),
        (series(walk(5000), HOUR), {"time": "t", "horizon": "10m"}, 70 + 30),
        (series(walk(5000), HOUR / 3600), {"time": "t", "horizon": "5s"}, 5 + 2048),
        ([{"x": 1, "y": None}] * 5000, {"horizon": 1, "max_waiting": 200}, 200),
        ([{"k": n, "y": 1} for n in range(5000)], {"key": "k", "horizon": 1, "max_waiting": 200}, 200),
        ([{"k": n, "y": 1} for n in range(5000)], {"key": "k", "horizon": 1, "key_expiry": 50}, 2 * 51),
    ],
    ids=["steady", "never-matched", "dense", "no-labels", "new-keys", "keys-expire"],
)
def test_memory_is_bounded(records, options, most):
    entries, highest_kept_row = held(records, **options)
    assert 0 < entries <= most
    assert highest_kept_row < 600


def entry_names(folder):
    with sqlite3.connect(folder / "state.sqlite") as database:
        return {name.decode().partition("/")[0] for (name,) in database.execute("SELECT name FROM entries")}


def test_without_a_horizon_nothing_is_done_or_stored(tmp_path, monkeypatch):
    records, options = shop_sales(30), {"time": "t", "key": "k", "model": "ttmp", "state_dir": tmp_path}
    replay(records[:40], horizon="1d,2d", **options)
    assert len(entry_names(tmp_path)) == 4
    for name in "Forecasts", "events_of":
        monkeypatch.delattr(forecasts, name)
    monkeypatch.delattr(Config, "compiled_forecast")
    result = replay(records, migrate=True, **options)
    assert entry_names(tmp_path) == {"head", "main"}
    assert "forecasts" not in result.summary | result.predictions[-1]


def test_a_horizon_can_be_added_to_stored_state(tmp_path, caplog):
    records, options = series(walk(100)), {"time": "t", "model": "ttmp"}
    replay(records[:50], horizon="2d", state_dir=tmp_path, **options)
    added, kept = replay(records, horizon="1d,2d", state_dir=tmp_path, **options).summary["forecasts"]
    assert added["count"] == 49
    assert [kept] == replay(records, horizon="2d", **options).summary["forecasts"]
    assert "--horizon was ['2d'] and is now ['1d', '2d']" in caplog.text


def test_a_saved_learner_keeps_its_forecasts(tmp_path):
    records, learner = series(walk(60)), Learner(time="t", horizon="1d,7d", model="light")
    for record in records[:50]:
        learner.learn_one({"t": record["t"]}, record["y"])
    learner.save(tmp_path / "model")
    loaded = Learner.load(tmp_path / "model")
    for record in records[50:]:
        assert loaded.forecast() == learner.forecast() != []
        for each in learner, loaded:
            each.learn_one({"t": record["t"]}, record["y"])


def test_the_command_prints_the_same_from_a_file_and_from_state(tmp_path):
    records = [record | {"t": f"{record['t']}T00:00+02:00"} for record in shop_sales(40)]
    lines = replay(
        records, time="t", key="k", horizon="1d..3d", state_dir=tmp_path, forecaster="pretrained:rate=0"
    ).predictions
    expected = {"keys": [{"key": line["key"], "forecasts": line["forecasts"]} for line in lines[-3:]]}
    config = tmp_path / "driftd.toml"
    config.write_text(
        f'state-dir = "{tmp_path}"\ntopic = "sales"\ntime = "t"\nkey = "k"\nhorizon = "1d..3d"\n'
        'forecaster = "pretrained:rate=0"\n'
    )
    assert summary_of("forecast", "--config", config)["keys"][-1] == expected["keys"][-1]
    file = write_lines(tmp_path / "newest-first.jsonl", records[::-1])
    table = driftd("forecast", file, "--config", config, "--sort").stdout
    last = lines[-1]["forecasts"][-1]
    assert table.splitlines()[-1].split()[:4] == ["c", "3d", "2023-02-13T00:00:00+02:00", f"{last['prediction']:.5g}"]


def test_the_command_says_what_it_lacks(tmp_path):
    file = write_lines(tmp_path / "in.jsonl", series(walk(5)))
    replay(file, model="ttmp", state_dir=tmp_path)
    assert "give one of a file" in driftd("forecast", status=2).stderr
    assert "give one of a file" in driftd("forecast", file, "--state-dir", tmp_path, status=2).stderr
    assert "say how far ahead" in driftd("forecast", file, status=2).stderr
    assert "holds no forecasts" in driftd("forecast", "--state-dir", tmp_path, status=1).stderr
    replay(file, model="ttmp", horizon=2, state_dir=tmp_path / "copies")
    asked = driftd("forecast", "--state-dir", tmp_path / "copies", "--horizon", 1, status=2)
    assert "leave out --horizon" in asked.stderr
