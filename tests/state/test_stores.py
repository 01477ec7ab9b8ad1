"""One suite for both stores."""

import contextlib
import os
import re
import subprocess
import sys
import uuid

import pytest

from driftd import DriftdError
from driftd.kafka.changelog import Changelog
from driftd.kafka.cluster import Cluster
from driftd.kafka.range_reader import RangeReader
from driftd.state.sqlite import SqliteStore
from driftd.state.store import InterruptedRestoreError, never
from driftd.testing import replay
from support import DRIFTD, linear_records


@pytest.fixture(params=["sqlite", "changelog"])
def open_store(request, tmp_path):
    group = f"g{uuid.uuid4().hex}"

    def make():
        if request.param == "sqlite":
            return contextlib.closing(SqliteStore(tmp_path))
        store = Changelog(Cluster(request.getfixturevalue("kafka").address, {}), group)
        store.topic.create(2)
        return contextlib.closing(store)

    return make


def commit(store, writes):
    store.commit({partition: iter(changes.items()) for partition, changes in writes.items()}, lambda: True)


def contents(store):
    return [dict(store.scan(partition, never)) for partition in (0, 1)]


def test_writes_last_and_partitions_are_apart(open_store):
    with open_store() as store:
        assert contents(store) == [{}, {}]
        commit(store, {0: {"a": b"1", "b/\0é": b"2", "gone": b"3"}, 1: {"a": b"4"}})
        commit(store, {0: {"a": b"5", "gone": None, "never there": None}})
        assert store.get(0, ["a", "gone", "absent"]) == {"a": b"5"}
    with open_store() as store:
        assert contents(store) == [{"a": b"5", "b/\0é": b"2"}, {"a": b"4"}]


def test_large_entries_grow_and_shrink(open_store):
    for size in (3_000_000, 5, 1_800_000):
        value = os.urandom(size)
        with open_store() as store:
            contents(store)
            commit(store, {1: {"big": value, "small": b"x"}})
            assert store.get(1, ["big"]) == {"big": value}
        with open_store() as store:
            assert contents(store)[1] == {"big": value, "small": b"x"}


def test_a_failed_commit_writes_nothing(open_store):
    with open_store() as store:
        contents(store)
        commit(store, {0: {"a": b"1"}})
        with pytest.raises(Exception):  # noqa: B017
            commit(store, {0: {"a": b"2"}, 1: {"unwritable": object()}})
    with open_store() as store:
        assert contents(store) == [{"a": b"1"}, {}]


def test_a_scan_can_be_cancelled(open_store):
    with open_store() as store:
        contents(store)
        commit(store, {0: {"a": b"1"}})
        with pytest.raises(InterruptedRestoreError):
            list(store.scan(0, lambda: True))


def test_cold_entries_come_from_the_scratch_file_or_without_it(kafka, monkeypatch):
    def refuse(*_):
        raise DriftdError("the disk is full")

    with contextlib.closing(Changelog(Cluster(kafka.address, {}), f"g{uuid.uuid4().hex}")) as store:
        store.topic.create(2)
        contents(store)
        earlier = {"old": b"kept", "big": os.urandom(2_000_000)}
        commit(store, {0: {"a": b"0", "big": b"replaced", "gone": b"x"}})
        commit(store, {0: {**earlier, "gone": None}})
        store.use_scratch(0)
        commit(store, {0: {"a": b"1", "b": b"2"}})
        with monkeypatch.context() as patch:
            patch.setattr(RangeReader, "read", refuse)
            assert store.get(0, ["a", "b", "gone", *earlier]) == {"a": b"1", "b": b"2", **earlier}
        with monkeypatch.context() as patch:
            patch.setattr(SqliteStore, "commit", refuse)
            commit(store, {0: {"a": b"3"}})
        assert store.get(0, ["a", "b"]) == {"a": b"3", "b": b"2"}
        with pytest.raises(TypeError):
            commit(store, {0: {"a": b"never committed"}, 1: {"unwritable": object()}})
        assert store.get(0, ["a"]) == {"a": b"3"}


def test_a_flipped_bit_in_a_name_never_gives_wrong_models(tmp_path):
    """SQLite keeps each name twice: in its table, and in the index that a restore reads."""
    records, file = linear_records(60, keys=3), tmp_path / "state.sqlite"
    replay(records[:30], model="ttmp", key="k", state_dir=tmp_path)
    intact, outcomes = file.read_bytes(), []
    for name in re.finditer(b"main/key/k1", intact):
        file.write_bytes(intact[: name.end() - 1] + b"9" + intact[name.end() :])
        try:
            outcomes.append(replay(records, model="ttmp", key="k", state_dir=tmp_path).predictions)
        except DriftdError as error:
            assert "state.sqlite" in str(error)
            outcomes.append("refused")
    assert "refused" in outcomes
    assert all(found in ("refused", replay(records, model="ttmp", key="k").predictions[30:]) for found in outcomes)


def test_a_read_only_folder_can_be_read_and_says_why_it_cannot_be_written(tmp_path):
    replay(linear_records(30), model="ttmp", state_dir=tmp_path)
    for path in *tmp_path.iterdir(), tmp_path:
        path.chmod(0o555)
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def run(*arguments):
        command = [*as_a_user, *DRIFTD, *arguments, "--state-dir", tmp_path]
        return subprocess.run(command, input="", capture_output=True, text=True)

    assert "30 labels" in run("inspect").stdout
    (line,) = run("replay", "-", "--model", "ttmp").stderr.splitlines()
    assert "Permission denied" in line


def test_a_system_without_file_locks_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fcntl", None)
    SqliteStore(None).close()
    with pytest.raises(DriftdError, match="on Windows"):
        SqliteStore(tmp_path)
