"""Records in envelopes give what the bare records give."""

import base64
import io
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftd import BadRecordError, DriftdError, Learner
from driftd.records.envelopes import Envelopes
from driftd.settings import Settings
from driftd.testing import replay
from support import linear_records, write_lines

CONNECT = "org.apache.kafka.connect.data."
ROWS = [{"a": round(r["a"], 3), "b": r["b"], "c": "xy"[n % 2], "y": r["y"]} for n, r in enumerate(linear_records(400))]


def packed(whole):
    return base64.b64encode(whole.to_bytes(whole.bit_length() // 8 + 1, signed=True)).decode()


def connect(payload, *fields):
    return {"schema": {"type": "struct", "fields": list(fields)}, "payload": payload}


def change(row, op="u"):
    return {"before": {"y": None}, "after": row, "source": {"table": "t", "ts_ms": 5}, "op": op, "ts_ms": 7}


def unions(row):
    return {name: {"string" if isinstance(value, str) else "double": value} for name, value in row.items()}


DECIMAL = {"field": "a", "type": "bytes", "name": CONNECT + "Decimal", "parameters": {"scale": "3"}}
WRAPPERS = {
    "connect": lambda row: connect(row | {"a": packed(round(1000 * row["a"]))}, DECIMAL),
    "connect, numeric decimals": lambda row: connect(row, DECIMAL),
    "connect, no schema": lambda row: {"schema": None, "payload": json.dumps(row)},
    "debezium": change,
    "debezium in connect": lambda row: connect(
        change(row | {"a": packed(round(1000 * row["a"]))}), {"field": "after", "type": "struct", "fields": [DECIMAL]}
    ),
    "debezium for mongodb": lambda row: change(json.dumps(row), "c"),
    "debezium as avro": lambda row: change({"shop.public.sales.Value": unions(row)}, "r"),
    "unions": unions,
    "text": json.dumps,
    "text twice": lambda row: json.dumps(json.dumps(change(row))),
}


def run(records, **options):
    return replay(records, model="ttmp", **options)


@pytest.mark.parametrize("batch_size", [1, 100])
@pytest.mark.parametrize("name", WRAPPERS)
def test_an_envelope_is_opened(tmp_path, name, batch_size):
    file = write_lines(tmp_path / "in.jsonl", map(WRAPPERS[name], ROWS))
    assert run(file, batch_size=batch_size).predictions == run(ROWS).predictions


@pytest.mark.parametrize("options", [{}, {"features": "data.a"}], ids=str)
def test_json_in_a_field_is_opened(options):
    def records(spell):
        return [{"data": spell({"a": r["a"]}) if n % 100 else None, "y": r["y"]} for n, r in enumerate(ROWS)]

    assert run(records(json.dumps), batch_size=50, **options).predictions == run(records(dict), **options).predictions


def test_deletes_are_skipped_and_counted_however_many():
    deletes = [change(None, "d"), connect(change(None, "d")), connect(None), {"op": "t", "source": {}, "ts_ms": 1}]
    result = run([*map(change, ROWS[:5]), *deletes * 1000, *map(change, ROWS[5:10])])
    assert result.predictions == run(ROWS[:10]).predictions
    assert [result.summary[name] for name in ("records", "skipped", "rejected")] == [4010, 4000, 0]


@pytest.mark.parametrize(
    ("wrap", "options"),
    [
        (change, {"target": "after.y", "features": "after"}),
        (connect, {"target": "payload.y", "ignore": "schema"}),
        (lambda row: connect(change(row)), {"target": "After.Y", "features": "after"}),
        (unions, {"target": "y.double", "features": "a.double,b,c.string"}),
    ],
)
def test_options_may_spell_out_the_wrapper(wrap, options):
    assert run(map(wrap, ROWS), **options).predictions == run(ROWS).predictions


def test_options_may_name_a_part_of_the_envelope():
    (line,) = run([change(ROWS[0])], time="source.ts_ms", key="op").predictions
    assert (line["time"], line["key"]) == (5, "u")


@pytest.mark.parametrize(
    "record",
    [
        {"op": "c", "before": 3, "after": 4},
        {"op": "d", "before": None, "after": None, "source": "web"},
        {"op": "add", "after": {"x": 1}},
        {"schema": "public", "payload": {"x": 1}},
        {"schema": None, "payload": {"x": 1}, "y": 1},
        {"place": {"long": 13.5}, "note": "{not json}", "k": '{"id": 1}'},
    ],
    ids=str,
)
def test_what_only_resembles_an_envelope_is_left_alone(record):
    assert {name.partition(".")[0] for name in Envelopes(Settings(key="k")).flat(record)} == set(record)
    assert Envelopes(Settings(key="k")).flat(record).get("k") == record.get("k")


def test_a_learner_opens_envelopes():
    bare, wrapped = Learner(model="ttmp"), Learner(model="ttmp")
    for row in ROWS[:50]:
        bare.learn_one(x := {"a": row["a"]}, row["y"])
        wrapped.learn_one(WRAPPERS["debezium in connect"](x), row["y"])
    assert wrapped.predict_one(unions({"a": 1})) == bare.predict_one({"a": 1})


def opened(value, **field):
    return Envelopes(Settings()).flat(connect({"v": value}, {"field": "v", **field}))["v"]


@given(st.integers(-(10**38), 10**38), st.integers(1, 20))
def test_decimals(whole, scale):
    expected = float(Decimal(whole) / 10**scale)
    assert opened(packed(whole), name=CONNECT + "Decimal", parameters={"scale": str(scale)}) == pytest.approx(expected)
    scaled = {"scale": scale, "value": packed(whole)}
    assert opened(scaled, name="io.debezium.data.VariableScaleDecimal") == pytest.approx(expected)


@given(st.datetimes(timezones=st.just(UTC)))
def test_dates_and_timestamps(moment):
    micros = (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
    assert opened((moment.date() - date(1970, 1, 1)).days, name=CONNECT + "Date") == moment.date()
    assert opened(micros // 1000, name=CONNECT + "Timestamp") == moment - timedelta(microseconds=micros % 1000)
    assert opened(1000 * micros, name="io.debezium.time.NanoTimestamp") == moment.replace(tzinfo=None)


WORDS = st.sampled_from([*connect({}), *change({}), *DECIMAL, "fields", "scale", "double", "d", "c", DECIMAL["name"]])
ANYTHING = st.recursive(
    st.none() | st.integers() | WORDS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner)
)


@given(ANYTHING, ANYTHING)
def test_any_schema_and_payload_give_a_flat_record_or_a_rejection(field, value):
    for record in connect({"a": value}, field), connect({"a": value}, DECIMAL), change(value, field):
        flat = Envelopes(Settings()).flat_or_error(record)
        assert isinstance(flat, BadRecordError) or not any(isinstance(cell, dict | list) for cell in flat.values())


@given(st.dictionaries(st.sampled_from("abc"), st.integers() | st.text("xyz"), min_size=1))
def test_an_ordinary_payload_is_never_rejected(payload):
    for record in connect(payload, {"field": "other", "type": "int64"}), change(payload, "c"):
        assert Envelopes(Settings()).flat_or_error(record) == payload


def test_a_row_is_learned_once_however_often_it_is_updated():
    events = []
    for row in ROWS[:50]:
        events += [change(row, "c"), change(row | {"c": "z"}) | {"before": row}]
    result = run(events)
    assert result.predictions == run(ROWS[:50]).predictions
    assert result.summary["skipped"] == 50


def test_an_update_that_fills_in_the_label_is_that_label():
    rows = [row | {"id": n} for n, row in enumerate(ROWS[:50])]
    events = [e for r in rows for e in (change(r | {"y": None}, "c"), change(r) | {"before": r | {"y": None}})]
    assert [run(events, id="id").summary[name] for name in ("predicted", "learned")] == [50, 50]


def test_rows_that_are_marked_as_deleted_are_skipped():
    rows = [row | {"__deleted": str(n % 2 == 1).lower()} for n, row in enumerate(ROWS)]
    assert run(rows).predictions == run(ROWS[::2]).predictions


def test_a_decimal_needs_its_scale():
    scaled = [change(row | {"a": {"scale": 3, "value": packed(round(1000 * row["a"]))}}, "c") for row in ROWS]
    assert run(scaled).predictions == run(ROWS).predictions
    with pytest.raises(DriftdError, match=r"decimal\.handling\.mode"):
        run([change(ROWS[0] | {"a": packed(1250)}, "c")])


def test_debeziums_avro_decimals_are_numbers():
    decimal = {"type": "record", "name": "VariableScaleDecimal", "namespace": "io.debezium.data"}
    decimal["fields"] = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
    value = {"type": "record", "name": "Value", "fields": [{"name": "y", "type": ["null", decimal]}]}
    fields = [{"name": "before", "type": ["null", value]}, {"name": "after", "type": ["null", "Value"]}]
    fields += [{"name": "source", "type": {"type": "map", "values": "long"}}, {"name": "op", "type": "string"}]
    schema, file = {"type": "record", "name": "Envelope", "fields": fields}, io.BytesIO()
    after = {"y": {"scale": 2, "value": (-1234).to_bytes(2, signed=True)}}
    fastavro.schemaless_writer(file, schema, {"before": None, "after": after, "source": {"ts_ms": 5}, "op": "c"})
    event = fastavro.schemaless_reader(io.BytesIO(file.getvalue()), schema)
    assert run([event, event]).predictions[1]["prediction"] == pytest.approx(-12.34)


def test_an_update_that_does_not_say_what_the_row_held_is_learned_once_or_not_at_all():
    rows = [row | {"id": n} for n, row in enumerate(ROWS)]
    events = [change(row, op) | {"before": None} for op in "cu" for row in rows]
    with pytest.raises(DriftdError, match="Name its primary key with --id"):
        run(events)
    assert run(events, id="id").summary["learned"] == len(rows)
