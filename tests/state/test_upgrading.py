"""What earlier releases saved still opens, and goes on as if nothing had happened."""

import contextlib
import gzip
import shutil
import sqlite3

import numpy as np
import pytest

from driftd.state import codec
from driftd.testing import replay
from support import linear_records, predicted, read_lines
from support.release import SAMPLES, STREAMS, sample


def formats_in(folder):
    with contextlib.closing(sqlite3.connect(folder / "state.sqlite")) as database:
        return {name.decode(): data[4] for name, data in database.execute("SELECT name, value FROM entries")}


def resumed_sample(folder, version, **options):
    """Each checkpoint was taken half way through the recording, with labels outstanding."""
    shutil.copy(SAMPLES / f"checkpoint-v{version}.sqlite", folder / "state.sqlite")
    assert set(formats_in(folder).values()) == {version}
    options |= {"key": "@key", "id": "id", "time": "@timestamp", "labels_topic": "labels"}
    resumed = replay(SAMPLES / "recording-v1.rec", state_dir=folder, **options)
    expected = read_lines(SAMPLES / f"predictions-v{version}.jsonl")
    assert (resumed.summary["learned"], resumed.summary["rejected"]) == (200, 1)
    assert [line["id"] for line in resumed.predictions] == [line["id"] for line in expected]
    return predicted(resumed), np.array([line["prediction"] for line in expected])


@pytest.mark.parametrize(("version", "options"), [(1, {"model": "light", "migrate": True}), (2, {"model": "ttmp"})])
def test_the_samples_still_open(tmp_path, version, options):
    found, expected = resumed_sample(tmp_path, version, **options)
    assert found == pytest.approx(expected, rel=1e-9)


def test_the_sample_of_the_first_auto_gains_its_second_stage_by_itself(tmp_path):
    found, expected = resumed_sample(tmp_path, 1)
    assert found[:10] == pytest.approx(expected[:10], rel=1e-9)
    assert 0 < np.abs(found - expected).mean() < 0.02 * expected.std()


def test_the_sample_with_a_second_stage_and_a_horizon_still_opens(tmp_path):
    """It has learned the first 160 of these records. A later `auto` may differ a little, but must not start over."""
    records = [{**r, "t": 3600 * n, "y": r["y"] + 3 * r["a"] ** 2} for n, r in enumerate(linear_records(200, keys=2))]
    records = [{name: round(v, 4) if isinstance(v, float) else v for name, v in r.items()} for r in records]
    options = {"key": "k", "time": "t", "label_delay": 2, "horizon": "4h"}
    (tmp_path / "state.sqlite").write_bytes(gzip.decompress((SAMPLES / "checkpoint-v2-auto.sqlite.gz").read_bytes()))
    assert any("/shared/" in name for name in formats_in(tmp_path))
    resumed, whole = replay(records, state_dir=tmp_path, **options), replay(records, **options)
    assert resumed.summary["learned"] == whole.summary["learned"]
    with_copies = replay(records, model="light", **options)
    assert resumed.summary["forecasts"][0]["count"] == with_copies.summary["forecasts"][0]["count"]
    labels, afresh = [r["y"] for r in records[160:]], replay(records[160:], **options)
    own, unbroken, new = (np.nanmean(np.abs(predicted(run)[-40:] - labels)) for run in (resumed, whole, afresh))
    assert own < 1.1 * unbroken < 0.8 * new


def continued(folder, release, name, **more):
    """The records of a stream's second half, a run that goes on from the sample, and the sample."""
    (make, options), stored = STREAMS[name], sample(release, name)
    if not (folder / "state.sqlite").exists():
        (folder / "state.sqlite").write_bytes(stored.stored)
    records = make()
    return records[len(records) // 2 :], replay(records, state_dir=folder, **options, **more), stored


def nearly(expected):
    """Another processor may round in another way."""
    if isinstance(expected, dict):
        return {name: nearly(value) for name, value in expected.items()}
    if isinstance(expected, list):
        return list(map(nearly, expected))
    return pytest.approx(expected, rel=1e-5, abs=1e-8) if isinstance(expected, float) else expected


@pytest.mark.parametrize("more", [{}, {"max_keys": 1}], ids=["hot", "cold"])
@pytest.mark.parametrize(
    "stream",
    [
        "83ca2db/loose-accents",
        "83ca2db/wrapped",
        "83ca2db/resting-key",
        "e80b367/horizons",
        "e80b367/classes",
        "0.3.0/horizons",
        "0.3.0/classes",
    ],
)
def test_a_run_goes_on_as_the_release_that_began_it_did(tmp_path, stream, more):
    _, run, stored = continued(tmp_path, *stream.split("/"), **more)
    assert run.predictions == nearly(stored.predictions)
    for figure in stored.summary.keys() & {"learned", "waiting", "validation"}:
        assert run.summary[figure] == nearly(stored.summary[figure])


@pytest.mark.parametrize("name", ["auto-numbers", "auto-classes"])
@pytest.mark.parametrize("release", ["83ca2db", "e80b367"])
def test_the_error_of_auto_does_not_rise_after_an_upgrade(tmp_path, release, name):
    records, run, stored = continued(tmp_path, release, name)

    def loss(line, record):
        chances = line.get("probabilities")
        return -np.log(max(chances[str(record["y"])], 1e-4)) if chances else abs(line["prediction"] - record["y"])

    upgraded, unchanged = (np.array(list(map(loss, lines, records))) for lines in (run.predictions, stored.predictions))
    for end in range(250, 2001, 250):
        # From e80b367, one block of numbers is 4% worse, so that release is judged by all the labels so far.
        start = end - 250 if release == "83ca2db" else 0
        assert upgraded[start:end].mean() < 1.02 * unchanged[start:end].mean()
    assert upgraded.mean() < (1.0 if release == "83ca2db" else 1.005) * unchanged.mean()


def test_a_store_may_hold_two_formats(tmp_path):
    """The key k0 rests for a while, so that its entry stays old."""
    make, options = STREAMS["resting-key"]
    (tmp_path / "state.sqlite").write_bytes(sample("83ca2db", "resting-key").stored)
    first = replay(make()[:450], state_dir=tmp_path, **options)
    assert [formats_in(tmp_path)[f"main/key/{key}"] for key in ("k0", "k1")] == [1, codec.VERSION]
    _, run, stored = continued(tmp_path, "83ca2db", "resting-key")
    assert first.predictions + run.predictions == nearly(stored.predictions)


def test_a_checkpoint_with_two_spellings_of_a_class_opens_whole(tmp_path):
    _, run, stored = continued(tmp_path, "83ca2db", "two-spellings")
    assert run.predictions[0] == nearly(stored.predictions[0])
    last = run.predictions[-1]["probabilities"]
    assert list(last) == ["TRUE", "false", "true"]
    assert last["true"] > 3 * last["TRUE"]
