"""Nothing that was learned is dropped without --migrate, and nothing is learned twice."""

import json
import os
import stat

import pytest

from driftd import DriftdError, Learner
from driftd.testing import replay
from support import driftd, linear_records, write_lines
from support.clicks import CLICKS, impressions

UNTIMED = linear_records(300)
TIMED = [record | {"t": 1_700_000_000 + 3600 * n} for n, record in enumerate(UNTIMED)]
STREAMS = pytest.mark.parametrize(("records", "options"), [(TIMED, {"time": "t"}), (UNTIMED, {})], ids=["time", "none"])


@pytest.fixture
def run(tmp_path):
    return lambda source, **options: replay(source, state_dir=tmp_path / "state", model="gd", **options)


def test_a_horizon_is_dropped_only_with_migrate(run):
    run(TIMED[:200], time="t", horizon="2h,1d")
    with pytest.raises(DriftdError, match=r"--horizon 1d\. Give that again"):
        run(TIMED, time="t", horizon="2h")
    assert len(run(TIMED, time="t", horizon="2h", migrate=True).summary["forecasts"]) == 1


def test_a_horizon_in_another_spelling_keeps_its_models(run):
    run(TIMED[:100], time="t", horizon="1d")
    run(TIMED[:200], time="t", horizon="24h")
    found = run(TIMED, time="t", horizon="1440m")
    whole = replay(TIMED, time="t", horizon="1440m", model="gd")
    assert found.predictions == whole.predictions[200:]


@pytest.mark.parametrize("forgotten", ["id", "label_default"])
def test_forgetting_how_labels_come_is_refused(run, forgotten):
    run(impressions(2000), **CLICKS)
    with pytest.raises(DriftdError, match=f"--{forgotten.replace('_', '-')}"):
        run(impressions(3000), **CLICKS | {forgotten: None})


@STREAMS
def test_an_export_that_overlaps_the_last_teaches_only_what_is_new(run, records, options):
    run(records[:200], **options)
    assert run(records[50:], **options).predictions == replay(records, model="gd", **options).predictions[200:]


@STREAMS
@pytest.mark.parametrize("row", [0, 100])
@pytest.mark.parametrize("edit", ["change", "delete"])
def test_an_edited_file_is_not_learned_again(run, tmp_path, records, options, row, edit):
    run(write_lines(tmp_path / "in.jsonl", records[:200]), **options)
    edited = records[:row] + [records[row] | {"a": 0.5}] * (edit == "change") + records[row + 1 :]
    assert run(write_lines(tmp_path / "in.jsonl", edited), **options).summary["learned"] == 300


def test_an_overlap_is_found_where_the_key_and_the_time_are_nested(run):
    def export(minutes):
        return [{"m": {"k": k, "t": 1_700_000_000 + 60 * n}, "x": n % 7, "y": n / 2} for k in "ab" for n in minutes]

    run(export(range(40)), key="m.k", time="m.t")
    assert run(export(range(20, 60)), key="m.k", time="m.t").summary["learned"] == 120


@STREAMS
def test_an_overlap_is_found_after_the_exports_have_gained_a_field(run, records, options):
    wider = [record | {"new": n % 3} for n, record in enumerate(records)]
    run(records[:100], **options)
    assert run(wider[50:200], **options).summary["learned"] == 200
    assert run(wider[80:], **options).summary["learned"] == 300


@pytest.mark.parametrize("first", [0, 50, 199, 200])
def test_an_overlap_is_found_after_the_exports_have_lost_a_field(run, first):
    run([record | {"old": n % 3} for n, record in enumerate(TIMED[:200])], time="t")
    assert run(TIMED[first:250], time="t").summary["learned"] == 250
    assert run(TIMED[180:], time="t").summary["learned"] == 300


@pytest.mark.parametrize("first", [100, 205])
def test_an_export_that_has_lost_a_field_goes_on_within_a_day(run, first):
    records = [record | {"t": 1_700_000_000 + 86400 * (n // 10)} for n, record in enumerate(UNTIMED)]
    run([record | {"old": n % 3} for n, record in enumerate(records[:205])], time="t")
    assert run(records[first:], time="t").summary["learned"] == 300


def test_corrections_that_are_left_out_are_counted(run, caplog):
    run(TIMED, time="t")
    run([*TIMED[10:297], *(record | {"y": 0} for record in TIMED[297:])], time="t")
    assert "3 of those now have other values" in caplog.text


def test_a_label_that_a_later_export_fills_in_is_learned(run):
    run([*TIMED[:190], *(record | {"y": None} for record in TIMED[190:200])], time="t")
    assert run(TIMED[50:], time="t").summary["learned"] == 300


def test_an_ignored_row_number_does_not_hide_an_overlap(run):
    for part in TIMED[:200], TIMED[50:]:
        summary = run([record | {"row": n} for n, record in enumerate(part)], time="t", ignore="row").summary
    assert summary["learned"] == 300


def test_equal_records_in_a_new_file_are_not_taken_for_repeats(run):
    flips = [{"x": round(record["a"]), "y": int(record["b"] > 0)} for record in linear_records(2000)]
    run([{"x": 5, "y": 1}, *flips[1:1000]])
    assert run(flips[1000:]).summary["learned"] == 2000


@pytest.mark.parametrize("name", ["in.jsonl", "in.csv"])
def test_a_half_written_last_line_waits_for_the_next_run(run, tmp_path, name):
    lines = (
        list(map(json.dumps, UNTIMED)) if "json" in name else ["a,b,y", *("{a},{b},{y}".format(**r) for r in UNTIMED)]
    )
    file, text = tmp_path / name, "\n".join(lines) + "\n"
    for end in len("\n".join(lines[:100])) + 9, len("\n".join(lines[:150])) + 1, len("\n".join(lines[:200])) - 12, None:
        file.write_text(text[:end])
        summary = run(file).summary
    assert summary == replay(file, model="gd").summary


def test_a_whole_last_line_needs_no_line_end(run, tmp_path):
    (tmp_path / "in.csv").write_text("x,y\n1,2\n2,4")
    assert run(tmp_path / "in.csv").summary["learned"] == 2


def test_a_snapshot_that_is_ahead_of_its_folder_brings_its_place_in_the_file(run, tmp_path):
    run(UNTIMED[:100])
    replay(UNTIMED[:200], state_dir=tmp_path / "ahead", model="gd")
    driftd("restore", tmp_path / "ahead", "--state-dir", tmp_path / "state")
    assert run(UNTIMED).summary["learned"] == 300


def test_stores_and_snapshots_are_private(run, tmp_path):
    before = os.umask(0o022)
    try:
        run(UNTIMED)
        Learner.load(tmp_path / "state").save(tmp_path / "snapshot")
    finally:
        os.umask(before)
    paths = tmp_path / "state", tmp_path / "state/state.sqlite", tmp_path / "snapshot"
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600]
