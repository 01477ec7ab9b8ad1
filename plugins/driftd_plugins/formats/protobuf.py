"""Reads Protobuf messages as plain values, with classes built from the writer's schema."""

import base64
import decimal
import functools
import importlib
from collections.abc import Sequence
from typing import Any

from confluent_kafka.schema_registry import dual_schema_id_deserializer
from confluent_kafka.schema_registry.protobuf import protobuf_to_decimal
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from driftd import DriftdError

# Schemas import the common types without a reference to the registry. confluent-kafka loads all but this one.
importlib.import_module("google.type.decimal_pb2")


class ProtobufReader:
    """Reads framed messages. It raises `DriftdError` for a schema in which a target cannot be left unset."""

    def __init__(self, client: Any, targets: Sequence[str]) -> None:
        self._client, self._targets = client, targets
        self._class_of = functools.lru_cache(1024)(self._make_class)

    def read(self, value: bytes, context: SerializationContext) -> Any:
        frame = SchemaId("PROTOBUF")
        payload = dual_schema_id_deserializer(value, context, frame)
        message_class = self._class_of(frame.id, frame.guid, tuple(frame.message_indexes or [0]))
        return _fields(message_class.FromString(payload.read()))

    def _make_class(self, number: int | None, guid: object, indexes: tuple[int, ...]) -> Any:
        if number is None:
            schema = self._client.get_schema_by_guid(str(guid), "serialized")
        else:
            schema = self._client.get_schema(number, None, "serialized")
        file = self._add_schema(descriptor_pool.DescriptorPool(), "default", schema)
        message = list(file.message_types_by_name.values())[indexes[0]]
        for index in indexes[1:]:
            message = message.nested_types[index]
        for target in self._targets:
            _check_target(message, target)
            _check_target(message, f"after.{target}")  # as Debezium has it
        return message_factory.GetMessageClass(message)

    def _add_schema(self, pool: Any, name: str, schema: Any) -> Any:
        for reference in schema.references or ():
            if not _has_file(pool, reference.name):
                found = self._client.get_version(reference.subject, reference.version, True, "serialized")
                self._add_schema(pool, reference.name, found.schema)
        file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(schema.schema_str))
        file.name = name
        return _add_file(pool, file)


def _add_file(pool: Any, file: Any) -> Any:
    """Add a file, after any common types that it imports."""
    for name in file.dependency:
        if not _has_file(pool, name):
            common = descriptor_pool.Default().FindFileByName(name)
            _add_file(pool, descriptor_pb2.FileDescriptorProto.FromString(common.serialized_pb))
    return pool.AddSerializedFile(file.SerializeToString())


def _has_file(pool: Any, name: str) -> bool:
    try:
        pool.FindFileByName(name)
    except KeyError:
        return False
    return True


def _check_target(message: Any, target: str) -> None:
    name, _, rest = target.partition(".")
    if (field := message.fields_by_name.get(name)) is None or field.is_repeated:
        return
    if rest and field.message_type:
        _check_target(field.message_type, rest)
    elif not rest and not field.has_presence:
        raise DriftdError(
            f"the Protobuf field {field.full_name} cannot be a target: left unset, it reads as its default, such as 0, "
            "and that would be learned. Declare it `optional` in the producer's schema; "
            "Kafka Connect does so with value.converter.optional.for.nullables=true"
        )


def _fields(message: Any) -> Any:
    """A message as plain values. A field without presence is there even at its default, such as 0."""
    match message.DESCRIPTOR.full_name:
        case "google.protobuf.Timestamp":
            return message.ToJsonString()
        case "confluent.type.Decimal":
            return protobuf_to_decimal(message)
        case "google.type.Decimal":
            return decimal.Decimal(message.value or 0)
    if message.DESCRIPTOR.file.name == "google/protobuf/wrappers.proto":
        return message.value
    record: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            record[field.name] = {key: _value(field.message_type.fields_by_name["value"], value[key]) for key in value}
        else:
            record[field.name] = [_value(field, item) for item in value] if field.is_repeated else _value(field, value)
    return record


def _value(field: Any, value: Any) -> Any:
    if field.enum_type:
        known = field.enum_type.values_by_number.get(value)
        return known.name if known else f"#{value}"
    return _fields(value) if field.message_type else value
