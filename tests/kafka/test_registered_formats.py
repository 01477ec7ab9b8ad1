"""Messages written by confluent-kafka's own serializers, read live and then offline from a recording."""

import json
import sys
import uuid
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.type import decimal_pb2 as google_decimal_pb2

from driftd import DriftdError
from driftd.registry import Registry
from driftd.settings import Settings
from driftd.streams.messages import Decoder
from driftd.testing import replay
from support import driftd, free_port, linear_records
from support.registry import schema_registry
from support.workers import consume_to_end

RECORDS = [{"inner": {"a": r["a"]}, "b": round(r["b"]), "y": r["y"]} for r in linear_records(200)]
INNER = {"type": "record", "name": "Inner", "fields": [{"name": "a", "type": "double"}]}
AVRO = {
    "type": "record",
    "name": "R",
    "fields": [
        {"name": "inner", "type": INNER},
        {"name": "b", "type": "int"},
        {"name": "y", "type": ["null", "double"]},
    ],
}
PROTO = [
    'name: "inner.proto" syntax: "proto3" message_type {name: "Inner" field {name: "a" number: 1 type: TYPE_DOUBLE}}',
    """name: "r.proto" syntax: "proto3" dependency: "inner.proto" message_type {name: "Other"} message_type {name: "R"
    field {name: "inner" number: 1 type: TYPE_MESSAGE type_name: ".Inner"}
    field {name: "b" number: 2 type: TYPE_INT64} oneof_decl {name: "_y"}
    field {name: "y" number: 3 type: TYPE_DOUBLE oneof_index: 0 proto3_optional: true}}""",
]
CONTEXT = SerializationContext("t", MessageField.VALUE, [])


def decoder(kind, url, target="y", **properties):
    return Decoder(Settings(format=kind, target=(target,)), Registry(()), {}, {"url": url, **properties})


def serializer(kind, client, conf):
    if kind == "avro":
        return AvroSerializer(client, json.dumps(AVRO), conf=conf)
    if kind == "json-schema":
        return JSONSerializer('{"title": "R", "type": "object"}', client, conf=conf)
    pool = descriptor_pool.DescriptorPool()
    for text in PROTO:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("R"))
    serialize = ProtobufSerializer(message, client, conf)
    return lambda record, context: serialize(message(**record), context)


@pytest.mark.parametrize("kind", ["avro", "json-schema", "protobuf"])
@pytest.mark.slow
def test_live_and_offline(kafka, tmp_path, kind):
    topic, file, expected = kafka.topic(), tmp_path / "topic.rec", replay(RECORDS, model="ttmp")
    with schema_registry() as url:
        client, conf = (
            SchemaRegistryClient({"url": url}),
            {"subject.name.strategy": topic_subject_name_strategy},
        )
        framings = [
            serializer(kind, client, conf),
            serializer(kind, client, {**conf, "schema.id.serializer": header_schema_id_serializer}),
        ]
        messages = [{"value": b"\0\0\0\0\x63unknown schema"}, {"value": b"no framing"}]
        for n, record in enumerate(RECORDS):
            context = SerializationContext(topic, MessageField.VALUE, [])
            messages.append({"value": framings[n % 2](record, context), "headers": context.headers})
        kafka.send(topic, messages)
        options = ["--format", kind, "-X", f"schema.registry.url={url}"]
        live = consume_to_end(kafka, topic, "--model", "ttmp", *options)
        driftd("record", "--topic", topic, "--output", file, "--brokers", kafka.address, *options)
    assert (live["rejected"], live["metrics"]) == (2, expected.metrics)
    assert replay(file, model="ttmp").summary == live


def test_a_registry_that_is_down_stops_the_worker_and_rejects_nothing(kafka):
    topic = kafka.topic()
    kafka.send(topic, [{"value": b"\0\0\0\0\1data"}])
    options = [
        "-X",
        f"schema.registry.url=http://user:hunter2@127.0.0.1:{free_port()}",
        "-X",
        "schema.registry.max.retries=0",
    ]
    error = consume_to_end(kafka, topic, "--model", "ttmp", "--format", "avro", *options, status=1)
    assert "the schema registry did not give schema id 1" in error
    assert "hunter2" not in error


def test_a_missing_extra_is_reported_at_the_start(monkeypatch):
    monkeypatch.setitem(sys.modules, "driftd_plugins.formats.schema_registry", None)
    with pytest.raises(DriftdError, match="`registry` extra"):
        decoder("avro", "unused")


def test_a_schema_is_looked_up_under_the_subject_and_asked_for_again(monkeypatch):
    monkeypatch.setattr("driftd_plugins.formats.schema_registry.MISSING_SECONDS", 0)
    with schema_registry() as url:
        ours, others = decoder("avro", url, subject="t-value"), decoder("avro", url, subject="other")
        assert "no schema id 1" in str(ours.records([b"\0\0\0\0\1early"], [None])[0])
        conf = {"subject.name.strategy": topic_subject_name_strategy}
        value = serializer("avro", SchemaRegistryClient({"url": url}), conf)(RECORDS[0], CONTEXT)
        assert ours.records([value], [None]) == [RECORDS[0]]
        assert "no schema id 1" in str(others.records([value], [None])[0])


def read_protobuf(schema, target, *records):
    """``schema`` describes a file that has a message R, and may import what is in the default pool."""
    file = text_format.Parse(f'syntax: "proto3" {schema}', descriptor_pb2.FileDescriptorProto())
    file.name = file.package = f"p{uuid.uuid4().hex}"
    descriptor = descriptor_pool.Default().AddSerializedFile(file.SerializeToString()).message_types_by_name["R"]
    message = message_factory.GetMessageClass(descriptor)
    with schema_registry() as url:
        conf = {"subject.name.strategy": topic_subject_name_strategy}
        serialize = ProtobufSerializer(message, SchemaRegistryClient({"url": url}), conf)
        values = [serialize(message(**record), CONTEXT) for record in records]
        return decoder("protobuf", url, target).records(values, [None] * len(values))


def test_a_protobuf_target_must_tell_unset_from_zero():
    schema = """message_type {name: "R" oneof_decl {name: "_y"}
    field {name: "plain" number: 1 type: TYPE_DOUBLE}
    field {name: "y" number: 2 type: TYPE_DOUBLE oneof_index: 0 proto3_optional: true}
    field {name: "inner" number: 3 type: TYPE_MESSAGE type_name: "R"}}"""
    assert read_protobuf(schema, "y", {"plain": 1}, {"y": 0}) == [{"plain": 1}, {"plain": 0, "y": 0}]
    for target in "plain", "inner.plain":
        with pytest.raises(DriftdError, match=r"R\.plain cannot be a target.*`optional`"):
            read_protobuf(schema, target, {"y": 1})


def test_protobuf_decimals_and_common_types_are_single_values():
    schema = f"""dependency: ["{decimal_pb2.DESCRIPTOR.name}", "{google_decimal_pb2.DESCRIPTOR.name}"]
    dependency: ["google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"] message_type {{name: "R"
    field {{name: "y" number: 1 type: TYPE_MESSAGE type_name: ".confluent.type.Decimal"}}
    field {{name: "price" number: 2 type: TYPE_MESSAGE type_name: ".google.type.Decimal"}}
    field {{name: "t" number: 3 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp"}}
    field {{name: "n" number: 4 type: TYPE_MESSAGE type_name: ".google.protobuf.Int32Value"}}}}"""
    y = {"value": (-1234).to_bytes(2, signed=True), "scale": 2}
    (record,) = read_protobuf(schema, "y", {"y": y, "price": {"value": "2.5"}, "t": {"seconds": 60}, "n": {"value": 7}})
    assert record == {"y": Decimal("-12.34"), "price": Decimal("2.5"), "t": "1970-01-01T00:01:00Z", "n": 7}
    result = replay([record] * 2, model="ttmp", time="t")
    assert (result.summary["learned"], result.predictions[1]["prediction"]) == (2, pytest.approx(-12.34))


def test_debeziums_protobuf_must_tell_a_null_label_from_zero():
    schema = """message_type {name: "R"
    field {name: "before" number: 1 type: TYPE_MESSAGE type_name: "Value"}
    field {name: "after" number: 2 type: TYPE_MESSAGE type_name: "Value"}
    field {name: "op" number: 4 type: TYPE_STRING}}
    message_type {name: "Value" field {name: "y" number: 1 type: TYPE_DOUBLE}}"""
    with pytest.raises(DriftdError, match=r"optional\.for\.nullables"):
        read_protobuf(schema, "y", {"after": {}, "op": "c"})
