import resource
import sqlite3
from itertools import islice

import numpy as np
import pytest

from driftd import DriftdError
from driftd.pipeline.config import Config
from driftd.pipeline.partition import FILE
from driftd.runtime.worker import Input
from driftd.settings import Settings
from driftd.state.sqlite import SqliteStore
from driftd.streams.replay import open_worker
from driftd.testing import replay
from support import driftd, linear_records, predicted, read_lines, summary_of, write_lines

RECORDS = linear_records(600, keys=8, drift=0.01)


def in_pieces(records, stops, folder, **options):
    """Replay ever longer beginnings of a stream; each run skips what the last has seen."""
    runs = [replay(records[:stop], state_dir=folder, **options) for stop in (*stops, len(records))]
    return [line for run in runs for line in run.predictions], runs[-1].summary


@pytest.mark.parametrize(
    "options",
    [
        {"label_delay": 3, "validation": "bootstrap:folds=2"},
        {"label_delay": "5m", "time": "t", "max_keys": 3},
        {"id": "id", "max_waiting": 20, "task": "classification", "max_keys": 3},
        {"key_expiry": 15, "label_delay": 1, "max_keys": 4},
    ],
    ids=str,
)
def test_stopping_anywhere_equals_not_stopping(tmp_path, options):
    records = []
    for n, record in enumerate(RECORDS[:150]):
        record = {**record, "t": 30 * n, "id": n, "c": "xyz"[n // 50], "y": round(record["y"] / 3)}
        records += [{**record, "y": None}, {"id": n * 7 % 150, "y": record["y"]}] if "id" in options else [record]
    whole = replay(records, key="k", **{**options, "max_keys": 100})
    assert in_pieces(records, [*range(1, 12), *range(12, len(records), 17)], tmp_path, key="k", **options) == (
        whole.predictions,
        whole.summary,
    )


@pytest.mark.slow
def test_replay_goes_on_with_its_predictions_file(tmp_path):
    file, out = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    command = ["replay", file, "--key", "k", "--state-dir", tmp_path / "state", "--predictions", out]
    write_lines(file, RECORDS[:200])
    driftd(*command)
    out.write_text(out.read_text() + '{"written after the checkpoint')
    write_lines(file, RECORDS[:400])
    assert summary_of(*command)["learned"] == summary_of(*command)["learned"] == 400
    expected = replay(RECORDS, key="k").predictions
    assert read_lines(out) == expected[:400]
    write_lines(file, RECORDS[400:])
    assert summary_of(*command)["learned"] == 600
    assert read_lines(out) == expected[400:]
    write_lines(file, [*RECORDS[:50], *RECORDS[51:]])  # with no time or id, only runs of records are known again
    assert summary_of(*command)["learned"] == 600


def test_only_changed_keys_are_written(tmp_path):
    replay(RECORDS, key="k", state_dir=tmp_path)
    with sqlite3.connect(tmp_path / "state.sqlite") as database:
        database.execute("CREATE TABLE written (name)")
        database.execute("CREATE TRIGGER log AFTER UPDATE ON entries BEGIN INSERT INTO written VALUES (new.name); END")
    replay([{"k": "k1", "a": 1, "y": 2}], key="k", state_dir=tmp_path)
    written = [name.decode() for (name,) in database.execute("SELECT name FROM written")]
    assert sorted(name for name in written if "/shared" not in name) == ["head", "main/key/k1"]
    (pages,) = database.execute("SELECT count(*) FROM entries WHERE CAST(name AS TEXT) LIKE '%/shared/%'").fetchone()
    assert len(written) < pages


def test_keys_are_forgotten_only_by_the_users_expiry(tmp_path):
    records = [{"k": "rare" if n in (0, 1, 200) else f"k{n // 50}", "y": 1} for n in range(201)]
    options = {"key": "k", "max_keys": 1, "model": "light"}
    assert replay(records, **options).predictions[-1]["prediction"] == 1
    assert replay(records, key_expiry=90, state_dir=tmp_path, **options).predictions[-1]["prediction"] is None
    keys = summary_of("inspect", "--state-dir", tmp_path, "--limit", 9)["partitions"][0]["keys"]
    assert [key["key"] for key in keys] == ["k2", "k3", "rare"]


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"model": "auto"}, "model was 'ttmp' and is now 'auto'"),
        ({"drift": "linear:window=5"}, r"drift was \[\] and is now .*window=5"),
        ({"step": "kalman"}, r"step was None and is now 'kalman'.*2 added \(track kalman; .*2 dropped \(track nlms; "),
        ({"key": None}, "key was 'k' and is now None"),
        ({"target": "a"}, r"target was \['y'\]"),
    ],
)
def test_other_model_options_are_refused(tmp_path, options, difference):
    saved = {"model": "ttmp", "key": "k", "state_dir": tmp_path}
    replay(RECORDS, **saved)
    with pytest.raises(DriftdError, match=f"{difference}.*to start afresh"):
        replay(RECORDS, **saved | options)
    assert replay([], **saved).summary["learned"] == 600


def test_changing_evaluators_keeps_the_models(tmp_path):
    options = {"key": "k", "label_delay": 2, "state_dir": tmp_path}
    replay(RECORDS[:200], validation="cross:folds=2", **options)
    replay(RECORDS[:400], evaluator="mae", eval_window=50, **options)
    result = replay(RECORDS, eval_window=50, **options)
    whole = replay(RECORDS, key="k", label_delay=2, eval_window=50)
    assert [line["prediction"] for line in result.predictions] == [
        line["prediction"] for line in whole.predictions[400:]
    ]
    assert result.metrics["all"]["mae"] == whole.metrics["all"]["mae"]
    assert result.metrics["window"]["rmse"] == pytest.approx(whole.metrics["window"]["rmse"])


PLUGIN = """
from driftd import DriftFamily, Scalar, hookimpl

class Counting(DriftFamily):
    name = "counting"
    version = {version}
    {field} = Scalar()

    def observe(self, proxy, span):
        self.{field} += 1

    def move(self, theta, span):
        theta += self.{field}
    {migrate}

@hookimpl
def register_drift_families():
    return [Counting]
"""


def test_plugins_version_and_migrate_their_state(tmp_path):
    def run(count, version, field, migrate="", **options):
        (tmp_path / "plugin.py").write_text(PLUGIN.format(version=version, field=field, migrate=migrate))
        options = {"plugin": str(tmp_path / "plugin.py"), "state_dir": tmp_path / "state", **options}
        return replay(RECORDS[:count], model="amgd", drift="counting", raw=True, **options).predictions

    run(10, 1, "old")
    with pytest.raises(DriftdError, match=r"'counting' .* is at version 2 but saved version 1"):
        run(20, 2, "new")
    with pytest.raises(DriftdError, match="needs a new version"):
        run(20, 1, "new")
    with pytest.raises(DriftdError, match="unknown drift-family 'counting'"):
        run(20, 1, "old", plugin=[])
    migrated = run(20, 2, "new", "def migrate(self, version, state): return {'new': state['old']}")
    assert migrated == run(20, 1, "old", state_dir=None)[10:]


@pytest.mark.parametrize("damage", ["cut", "emptied", "flipped", "entry lost", "newer"])
def test_a_damaged_checkpoint_is_reported_and_left_alone(tmp_path, damage):
    replay(RECORDS, key="k", state_dir=tmp_path)
    file = tmp_path / "state.sqlite"
    data = file.read_bytes()
    if damage == "entry lost":
        with sqlite3.connect(file) as database:
            database.execute("DELETE FROM entries WHERE name = ?", [b"main/key/k1"])
        database.close()
    else:
        flipped = bytearray(data)
        flipped[data.index(b"main/key/k1DRFD") + 100] ^= 1
        file.write_bytes(
            {
                "cut": data[: len(data) // 2],
                "emptied": b"",
                "flipped": flipped,
                "newer": data.replace(b"DRFD\3", b"DRFD\4"),
            }[damage]
        )
    before = file.read_bytes()
    with pytest.raises(DriftdError, match=r"state\.sqlite"):
        replay(linear_records(10, seed=1, keys=2), key="k", state_dir=tmp_path)
    assert file.read_bytes() == before


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path):
    replay(RECORDS[:5], key="k", state_dir=tmp_path / "state")
    file = write_lines(tmp_path / "in.jsonl", linear_records(2000, keys=500))
    run = driftd(
        "replay",
        file,
        "--key",
        "k",
        "--state-dir",
        tmp_path / "state",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2),
    )
    assert "cannot write a checkpoint" in run.stderr.splitlines()[-1]
    assert replay([], key="k", state_dir=tmp_path / "state").summary["learned"] == 5
    assert "No space left" in driftd("replay", file, "--predictions", "/dev/full", status=1).stderr


def test_a_second_process_is_refused_but_may_inspect(tmp_path):
    replay(
        [{"t": 86400 * n, "x": n % 3, "y": 1000 + 50 * (n % 3) + 2 * n} for n in range(1000)],
        time="t",
        state_dir=tmp_path,
    )
    store = SqliteStore(tmp_path)
    assert "in use by another" in driftd("replay", "-", "--state-dir", tmp_path, input="", status=1).stderr
    (key,) = summary_of("inspect", "--state-dir", tmp_path)["partitions"][0]["keys"]
    assert key["parameters"]["y"] == pytest.approx({"(intercept)": 1000 + 2 * 999, "x": 50}, rel=0.01)
    assert 86400 * key["drift"]["y"]["(intercept)"] == pytest.approx(2, rel=0.05)
    assert "drift per day" in driftd("inspect", "--state-dir", tmp_path).stdout
    store.close()


def test_a_label_for_an_expired_key_is_dropped_whenever_checkpoints_fall(tmp_path):
    records = [{"k": "a", "id": "late", "x": 1}, *({"k": "b", "id": n, "x": 1, "y": 1} for n in range(20))]
    records.append({"id": "late", "y": 100})
    options = {"key": "k", "id": "id", "key_expiry": 5}
    whole = replay(records, **options).summary
    assert in_pieces(records, [15], tmp_path, **options)[1] == whole
    assert (whole["learned"], whole["expired"]) == (20, 1)


def test_a_delay_can_change_from_a_duration_to_a_count(tmp_path):
    records = [{**record, "t": 1e9 + 3600 * n} for n, record in enumerate(RECORDS[:60])]
    options = {"time": "t", "model": "light"}
    replay(records[:30], label_delay="3h", state_dir=tmp_path, **options)
    found = predicted(replay(records, label_delay=3, state_dir=tmp_path, **options))
    # At the change, one label comes a record late, which leaves a trace in the weights.
    assert found[1:] == pytest.approx(predicted(replay(records, label_delay=3, **options))[31:], abs=1e-3)


@pytest.mark.slow
def test_replaying_an_earlier_file_again_keeps_its_predictions(tmp_path):
    for name, records in ("a", RECORDS[:10]), ("b", RECORDS[10:30]), ("a", RECORDS[:10]):
        file = write_lines(tmp_path / f"{name}.jsonl", records)
        driftd("replay", file, "--state-dir", tmp_path / "state", "--predictions", tmp_path / name)
    assert len(read_lines(tmp_path / "a")) == 10
    bad = write_lines(tmp_path / "bad.jsonl", [{"a": "text", "y": 1}] * 5)
    assert "5 of 5 records" in driftd("replay", bad, "--state-dir", tmp_path / "state", status=1).stderr


def rows_of(engine):
    return {name: engine.views(name)[1].row for name in engine.names}


@pytest.mark.parametrize("written_first", [0, 2, 100])
def test_a_checkpoint_holds_the_state_of_its_moment_while_learning_goes_on(written_first):
    with open_worker(Config(Settings(key="k")), None) as worker:
        engine = worker.owned.setdefault(FILE, worker.restore(FILE)).partition.main.engine
        worker.process(FILE, Input(RECORDS[:300], range(300), ["record"]))
        writes, then = worker.changes(), rows_of(engine)
        cells = {name: row.tobytes() for name, row in then.items()}
        early = [(name, encode()) for name, encode in islice(writes[FILE], written_first)]
        worker.process(FILE, Input(RECORDS[300:], range(300), ["record"]))
        uncopied = [name for name, row in rows_of(engine).items() if np.shares_memory(row, then[name])]
        assert len(uncopied) == min(written_first, len(then))
        worker.store.commit({FILE: [*early, *writes[FILE]]})
        restored = worker.restore(FILE).partition.main.engine
    assert {name: row.tobytes() for name, row in rows_of(restored).items()} == cells
