"""Messages written by confluent-kafka's own serializers, read live and then offline from a recording."""

import json

import pytest
from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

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
    field {name: "b" number: 2 type: TYPE_INT64} field {name: "y" number: 3 type: TYPE_DOUBLE}}""",
]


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
def test_live_and_offline(kafka, tmp_path, kind):
    topic, file, expected = kafka.topic(), tmp_path / "topic.rec", replay(RECORDS)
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
        live = consume_to_end(kafka, topic, *options)
        driftd("record", "--topic", topic, "--output", file, "--brokers", kafka.address, *options)
    assert (live["rejected"], live["metrics"]) == (2, expected.metrics)
    assert replay(file).summary == live


def test_a_registry_that_is_down_stops_the_worker_and_rejects_nothing(kafka):
    topic = kafka.topic()
    kafka.send(topic, [{"value": b"\0\0\0\0\1data"}])
    options = [
        "-X",
        f"schema.registry.url=http://user:hunter2@127.0.0.1:{free_port()}",
        "-X",
        "schema.registry.max.retries=0",
    ]
    error = consume_to_end(kafka, topic, "--format", "avro", *options, status=1)
    assert "the schema registry did not give schema id 1" in error
    assert "hunter2" not in error
