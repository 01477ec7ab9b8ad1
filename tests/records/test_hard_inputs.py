"""Inputs that are known to break online learners. All run on the default model."""

import json
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftd import DriftdError, Learner
from driftd.pipeline import output
from driftd.pipeline.config import Config
from driftd.pipeline.partition import FILE
from driftd.runtime.worker import Input
from driftd.settings import Settings
from driftd.streams.messages import Decoder
from driftd.streams.replay import open_worker
from driftd.streams.replay import replay as run
from driftd.streams.sources import RecordInput, RecordSource
from driftd.testing import replay
from support import linear_records, predicted, summary_of

CLEAN = linear_records(2500)
HOURLY = [{**record, "t": 1_600_000_000 + 3600 * n} for n, record in enumerate(linear_records(2500, drift=0.002))]


def errors(records, **options):
    return np.abs(predicted(replay(records, **options)) - np.array([r.get("y") for r in records], float))


def changed(records, at, **fields):
    return [{**record, **fields} if n == at else record for n, record in enumerate(records)]


def assert_recovers(faulty, at, clean=CLEAN, **options):
    later = slice(at + 500, at + 700)
    assert errors(faulty, **options)[later].mean() < 2 * errors(clean, **options)[later].mean()


@pytest.mark.parametrize("model", ["auto", "ttmp"])
def test_features_near_10000(model):
    shifted = [{**r, "a": 10_000 + r["a"], "b": 10_000 + 1000 * r["b"]} for r in CLEAN]
    assert errors(shifted, model=model)[1:].mean() == pytest.approx(errors(CLEAN, model=model)[1:].mean(), rel=1e-3)


@pytest.mark.parametrize("factor", [1e6, 1e-6])
@pytest.mark.parametrize("step", [None, "adam", "gradient:loss=huber,radius=2", "mirror"])
def test_labels_multiplied(factor, step):
    scaled = predicted(replay([{**r, "y": factor * r["y"]} for r in CLEAN], step=step))
    np.testing.assert_allclose(scaled / factor, predicted(replay(CLEAN, step=step)), rtol=1e-6)


def test_a_flag_that_is_0_for_20000_records():
    found = errors([{**r, "flag": int(n >= 20_000)} for n, r in enumerate(linear_records(21_000))])
    assert found[20_000:].max() < 0.5
    assert found[20_000:20_100].mean() < 1.5 * found[19_000:20_000].mean()


@pytest.mark.parametrize("at", [0, 1, 2, 5, 20, 1500])
def test_one_feature_value_of_2e19(at):
    assert_recovers(changed(CLEAN, at, a=2e19), at)


@pytest.mark.parametrize("at", [0, 1, 2, 5, 20, 1500])
@pytest.mark.parametrize("delay", [0, 10])
def test_one_label_a_million_times_too_large(at, delay):
    assert_recovers(changed(CLEAN, at, y=1e7), at, label_delay=delay)


def test_weights_still_sum_to_1_after_a_wild_label(tmp_path):
    replay(changed(CLEAN, 2499, y=1e7), state_dir=tmp_path)
    (key,) = summary_of("inspect", "--state-dir", tmp_path)["partitions"][0]["keys"]
    assert sum(track["weight"] for track in key["tracks"]) == pytest.approx(1)


@pytest.mark.parametrize("jump", [5, 50, 1e3, 1e7])
@pytest.mark.parametrize("field", ["y", "a"])
def test_a_lasting_jump(jump, field):
    assert_recovers([{**r, field: r[field] + jump * (n >= 1500)} for n, r in enumerate(CLEAN)], 1500)


@pytest.mark.parametrize("run", [20, 300])
@pytest.mark.parametrize("states", [(0, 1), ("off", "on")])
def test_a_switch_with_a_huge_effect_is_learned_not_taken_for_jumps(run, states):
    records = linear_records(6000)
    records = [{**r, "on": states[n // run % 2], "y": r["y"] + 1000 * (n // run % 2)} for n, r in enumerate(records)]
    assert errors(records)[4200::run].mean() < 20


@pytest.mark.parametrize("blank", [None, float("nan"), "", "NA", "null", float("inf"), "-inf", "Infinity"])
@pytest.mark.parametrize("at", [0, 1500])
def test_a_missing_feature(blank, at):
    absent = [{"b": r["b"], "y": r["y"]} if n == at else r for n, r in enumerate(CLEAN)]
    found = predicted(replay(changed(CLEAN, at, a=blank)))
    np.testing.assert_array_equal(found, predicted(replay(absent)))
    assert np.isfinite(found[1:]).all()
    assert abs(found[-1] - CLEAN[-1]["y"]) < 0.4  # the field is still numeric


@pytest.mark.parametrize("blank", [None, ""])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_missing_label(blank, task):
    result = replay(changed(CLEAN[:20], 10, y=blank), task=task)
    assert (len(result.predictions), result.summary["learned"], result.rejected) == (20, 19, [])


def test_a_huge_error_leaves_the_window():
    records = [{"y": y} for y in [0, 1e12, *range(10**12 + 1, 10**12 + 101)]]
    assert replay(records, model="gd", step="ideal:alpha=1", raw=True, eval_window=100).metrics["window"]["rmse"] == 1


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_constant_label(task):
    result = replay([{**r, "y": 0.1} for r in CLEAN], task=task)
    assert {line["prediction"] for line in result.predictions[1:]} == {0.1}
    assert all(figures["kappa" if task == "classification" else "r2"] is None for figures in result.metrics.values())
    assert "NaN" not in json.dumps(result.summary)


def test_a_new_feature_or_category_is_learned_and_the_rest_is_kept():
    rng = np.random.default_rng(1)
    late = [(rng.normal(), str(rng.choice(["x", "z"]))) for _ in CLEAN]
    records = [
        r if n < 500 else {**r, "c": c, "kind": k, "y": r["y"] + c + (k == "z")}
        for n, (r, (c, k)) in enumerate(zip(CLEAN, late, strict=True))
    ]
    found = errors(records)
    assert found[500:520].mean() < 1
    assert found[1000:].mean() < 0.1


def test_a_new_class_is_learned_and_the_rest_is_kept():
    records = [{**r, "y": "new" if n >= 500 and r["b"] > 1 else str(r["a"] > 0)} for n, r in enumerate(CLEAN)]
    right = np.array(
        [
            p["prediction"] == r["y"]
            for p, r in zip(replay(records, task="classification").predictions, records, strict=True)
        ]
    )
    assert right[500:550].mean() > 0.75
    assert right[1500:].mean() > 0.93


@pytest.mark.parametrize(
    ("options", "hint"),
    [({}, "new value on every record"), ({"categorical": "c"}, "limit of 1000 categories")],
)
def test_a_new_category_on_every_record(caplog, options, hint):
    result = replay([{**r, "c": f"v{n}"} for n, r in enumerate(CLEAN)], model="ttmp", **options)
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert hint in warning
    assert result.summary["over_limit"] == 1500


@pytest.mark.parametrize(("spelling", "columns"), [("v{}", 16), ("123e4567-e89b-12d3-a456-{:012}", 0)])
def test_an_id_takes_few_columns_until_a_value_recurs(tmp_path, spelling, columns):
    def features(records):
        replay(records, model="ttmp", state_dir=tmp_path)
        (key,) = summary_of("inspect", "--state-dir", tmp_path)["partitions"][0]["keys"]
        return [name for name in key["parameters"]["y"] if name.startswith("c=")]

    records = [{**r, "c": spelling.format(n % 300)} for n, r in enumerate(CLEAN)]
    assert len(features(records[:300])) == columns
    assert len(features(records[:600])) == 300


def test_a_new_key_on_every_record(caplog):
    config = Config(Settings(key="k", max_keys=100))
    with open_worker(config, None) as worker:
        chunks = ((range(50), [{"k": 50 * c + n, "y": 1} for n in range(50)]) for c in range(40))
        run(worker, RecordSource(worker, RecordInput("keys", lambda: chunks, False), False))
        held = worker.owned[FILE]
        assert held.keys <= 100
        assert held.keys + held.partition.counts["evicted"] == 2000
    assert caplog.text.count("more than 100 keys") == 1


def test_numbers_sent_as_text_or_booleans():
    plain = [{**r, "c": n % 2} for n, r in enumerate(CLEAN)]
    dressed = [
        {"a": str(r["a"]), "b": r["b"], "c": [False, "TRUE", "false", True][n % 4], "y": f" {r['y']}"}
        for n, r in enumerate(plain)
    ]
    assert replay(dressed).predictions == replay(plain).predictions


def test_text_in_a_numeric_field_is_rejected_and_leaves_no_trace():
    result = replay([*CLEAN[:900], {"new": "x", "a": "high", "b": 1, "y": 5}, *CLEAN[900:]])
    assert result.rejected == ["the input, line 901: field 'a': 'high' is not a number"]
    assert result.predictions == replay(CLEAN).predictions


def test_text_labels_under_regression():
    with pytest.raises(DriftdError, match=r"line 1: .*--task classification"):
        replay([{"a": 1, "y": "cat"}])
    with pytest.raises(DriftdError, match=r"^the input, line 24: .*--task classification"):
        replay([{"a": 1, "y": "cat"}] * 5000, max_rejected=1)


def test_a_misspelt_target_lists_the_fields():
    with pytest.raises(DriftdError, match=r"did you mean 'price'.*it has 'size', 'price'"):
        replay([{"size": 1, "price": 2}], target="prize")


@pytest.mark.parametrize(
    "time",
    [
        lambda n: 5,
        lambda n: n // 100,
        lambda n: -n,
        lambda n: n * 7919 % 1000,
        lambda n: f"{1900 + n // 50}-01-01",
    ],
)
def test_times_that_repeat_go_back_or_precede_1970(time):
    result = replay([{**r, "t": time(n)} for n, r in enumerate(CLEAN)], time="t")
    assert result.summary["learned"] == 2500
    assert result.metrics["window"]["mae"] < 0.1


def test_a_gap_of_300_days():
    records = [{**r, "t": r["t"] + 300 * 86400 * (n >= 1500)} for n, r in enumerate(HOURLY)]
    assert errors(records, time="t")[1500:].max() < 10
    assert_recovers(records, 1500, HOURLY, time="t")


@pytest.mark.parametrize("at", [0, 1, 1500])
@pytest.mark.parametrize("delay", [0, "12h"])
def test_one_timestamp_in_2999(at, delay):
    records = changed(HOURLY, at, t="2999-01-01")
    assert_recovers(records, at, HOURLY, time="t", label_delay=delay)
    summary = replay(records, time="t", label_delay=delay).summary
    assert summary["expired"] == 0
    assert summary["learned"] >= 2500 - 14


@pytest.mark.parametrize("at", [0, 50])
def test_labels_awaited_by_id_survive_a_timestamp_in_2999(at):
    features = [{**r, "id": n, "y": None} for n, r in enumerate(changed(HOURLY[:100], at, t="2999-01-01"))]
    assert replay(features + [{"id": n, "y": 1} for n in range(100)], time="t", id="id").summary["learned"] == 100


@pytest.mark.parametrize(
    "spell",
    [
        lambda t: 1000 * t,
        str,
        lambda t: f"{datetime.fromtimestamp(t, UTC):%Y-%m-%dT%H:%M:%SZ}",
        lambda t: f"{datetime.fromtimestamp(t, UTC):%Y-%m-%d %H:%M:%S}",
        lambda t: datetime.fromtimestamp(t, timezone(timedelta(hours=-5.5))).isoformat(),
    ],
)
def test_spellings_of_time(spell):
    """Without a zone, the offset would also say what hours people keep."""
    found = replay([{**r, "t": spell(r["t"])} for r in HOURLY], time="t", timezone="UTC")
    np.testing.assert_array_equal(predicted(found), predicted(replay(HOURLY, time="t")))


@pytest.mark.parametrize(
    ("date", "pattern"), [("10/03/2004", "%d/%m/%Y"), (20040310, "%Y%m%d"), (45352.5, "spreadsheet")]
)
def test_dates_are_never_guessed(date, pattern):
    with pytest.raises(DriftdError, match="--time-format"):
        replay([{"t": date, "y": 1}], time="t")
    assert replay([{"t": date, "y": 1}], time="t", time_format=pattern).summary["learned"] == 1


def test_a_sentinel():
    with_sentinels, with_nulls = (
        changed(changed(CLEAN, 700, a=a), 800, y=y) for a, y in (("-200.0", -200), (None, None))
    )
    assert replay(with_sentinels, missing=-200).predictions == replay(with_nulls).predictions


def test_ids_and_timestamps_get_a_hint(caplog):
    extras = ({"when": "2024-01-01T00:00:00Z", "ref": f"123e4567-e89b-12d3-a456-{n:012}"} for n in range(len(CLEAN)))
    records = [r | extra for r, extra in zip(CLEAN, extras, strict=True)]
    assert replay(records, model="ttmp").predictions == replay(CLEAN, model="ttmp").predictions
    assert "--time 'when'" in caplog.text
    assert "'ref' has a new value on every record (see --id" in caplog.text


def test_numbers_in_a_field_that_is_mostly_text_get_a_warning(caplog):
    replay([r if n % 3 == 2 else {**r, "a": "about 3"} for n, r in enumerate(CLEAN[:100])])
    assert caplog.text.count("field 'a' began with 'about 3'") == 1


def test_nested_fields_and_arrays_by_dotted_path():
    nested = [{"in": {"v": [r["a"], r["b"]], "noise": n}, "out": {"y": r["y"]}} for n, r in enumerate(CLEAN)]
    expected = replay(CLEAN).predictions
    assert replay(nested, target="out.y", features="in.v").predictions == expected
    assert replay(nested, target="out.y", ignore="in.noise").predictions == expected


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b'{"a": "' + b"x" * (9 << 20) + b'"}', "larger than"),
        (b'{"a":' * 40 + b"1" + b"}" * 40, "nested more than 32"),
        (b'{"a":' * 100_000 + b"1" + b"}" * 100_000, "nested too deep"),
        (json.dumps({"a": [0] * 10_001}).encode(), "more than 10000 fields"),
        (json.dumps(dict.fromkeys(range(10_001), 0)).encode(), "more than 10000 fields"),
        (b'{"a": 1e200}', "beyond"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_record_past_a_limit(tmp_path, value, reason):
    (tmp_path / "in.jsonl").write_bytes(b'{"y": 1}\n' + value + b'\n{"y": 2}\n')
    result = replay(tmp_path / "in.jsonl")
    (rejection,) = result.rejected
    assert "line 2: " in rejection
    assert reason in rejection
    assert result.summary["learned"] == 2


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.floats(-9, 9)
    | st.sampled_from([1e100, -1e100, 1e-300])
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=5,
)
NUMBERS = st.floats(-1e100, 1e100) | st.floats(-9, 9)
RECORDS = st.dictionaries(st.sampled_from("abytki"), VALUES) | st.fixed_dictionaries(
    {**dict.fromkeys("aby", NUMBERS), "t": st.floats(-1e11, 1e11), "k": st.just(1)}
)
PAYLOADS = st.lists(
    st.binary() | st.none() | (RECORDS | VALUES).map(lambda value: json.dumps(value).encode()),
    min_size=20,
    max_size=60,
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"task": "classification"}, {"time": "t", "key": "k", "id": "i", "label_delay": 1}]
)
@settings(max_examples=30)
@given(PAYLOADS)
def test_arbitrary_input_never_crashes_and_state_stays_finite(options, payloads):
    config = Config(Settings.of({**options, "max_rejected": 1}))
    records = Decoder(config.settings, config.registry, {}, {}).records([b'{"y": 1, "t": 0, "k": 1}', *payloads], ())
    with open_worker(config, None) as worker:
        partition = worker.owned.setdefault(FILE, worker.restore(FILE)).partition
        batch, results = worker.process(FILE, Input(records, range(len(records)), ["record"]))
        assert len(output.encode(partition, batch, results).splitlines()) == len(results.rows)
        worker.store.commit(worker.changes())
        assert worker.restore(FILE).partition.counts == partition.counts
    for name in partition.main.engine.names:
        for stage in partition.main.engine.views(name):
            assert np.isfinite(stage.row[np.isfinite(stage.fresh_row)]).all()  # some times and labels start unknown
    assert "NaN" not in json.dumps(worker.summary())


def test_a_learner_takes_numpy_values():
    learner = Learner(model="light")
    for n in range(100):
        learner.learn_one({"v": np.array([n % 5, 1.0]), "f": np.float32(1), "b": np.bool_(n % 2)}, np.int64(n % 5))
    assert learner.predict_one({"v": np.array([3, 1.0]), "b": np.True_}) == pytest.approx(3, abs=0.05)
