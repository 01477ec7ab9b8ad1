# mypy: disable-error-code="no-untyped-call"
"""confluent-kafka's deserializers, over a client whose answers a recording can keep."""

import base64
import functools
import json
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, dual_schema_id_deserializer
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.common.protobuf import _init_pool
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from driftd import BadRecordError, DriftdError, Messages

_NO_SUBJECTS = {"subject.name.strategy": lambda context, name: None}  # a message names its own schema


class Client:
    """The part of a registry client that deserializers use."""

    def __init__(self, messages: Messages) -> None:
        self._kept, self._properties = messages.schemas, messages.properties
        self._parse = functools.lru_cache(1024)(lambda text: Schema.from_dict(json.loads(text)))

    def config(self) -> dict[str, str]:
        return {}

    def get_schema(self, number: int, subject: str | None = None, fmt: str | None = None) -> Any:
        return self._schema(f"id {number}", lambda: self._live.get_schema(number, None, fmt))

    def get_schema_by_guid(self, guid: str, fmt: str | None = None) -> Any:
        return self._schema(f"guid {guid}", lambda: self._live.get_schema_by_guid(guid, fmt))

    def get_version(self, subject: str, version: int, deleted: bool = False, fmt: str | None = None) -> Any:
        name = f"version {version} of {subject}"
        return SimpleNamespace(
            schema=self._schema(name, lambda: self._live.get_version(subject, version, deleted, fmt).schema)
        )

    @functools.cached_property
    def _live(self) -> Any:
        if "url" not in self._properties:
            raise DriftdError("a schema is needed: give -X schema.registry.url=URL")
        numbers = ("timeout", "max.retries", "retries.wait.ms", "retries.max.wait.ms", "cache.capacity")
        try:
            return SchemaRegistryClient({k: int(v) if k in numbers else v for k, v in self._properties.items()})
        except (ValueError, TypeError, OSError):  # their messages may quote a password
            names = ", ".join(f"schema.registry.{name}" for name in self._properties)
            raise DriftdError(f"the registry's client refuses one of {names}; a URL starts with https://") from None

    def _schema(self, name: str, fetch: Callable[[], Any]) -> Any:
        if name not in self._kept:
            try:
                self._kept[name] = json.dumps(fetch().to_dict())
            except DriftdError:
                raise
            except Exception as error:
                if not isinstance(error, SchemaRegistryError) or error.error_code not in (
                    40401,
                    40402,
                    40403,
                ):
                    raise DriftdError(f"the schema registry did not give schema {name}: {error}") from None
                self._kept[name] = ""
        if not self._kept[name]:
            raise BadRecordError(f"the registry has no schema {name}")
        return self._parse(self._kept[name])


class Decoder:
    def __init__(self, kind: str, messages: Messages) -> None:
        client: Any = Client(messages)
        self._kind, self._client, self._read = kind, client, self._protobuf
        self._deserializer_of = functools.lru_cache(1024)(self._make_deserializer)
        if kind == "avro":
            self._read = AvroDeserializer(client, conf=_NO_SUBJECTS)
        elif kind == "json-schema":
            self._read = JSONDeserializer(None, schema_registry_client=client, conf=_NO_SUBJECTS)

    def decode(self, value: bytes, headers: Any) -> dict[str, Any] | BadRecordError:
        try:
            record = self._read(value, SerializationContext("", MessageField.VALUE, headers))
        except BadRecordError as error:
            return error
        except DriftdError:
            raise
        except Exception as error:  # each library has its own for bytes that it cannot read
            return BadRecordError(f"it is not valid {self._kind}: {str(error).strip() or type(error).__name__}"[:200])
        return record if isinstance(record, dict) else BadRecordError("it is not a record with fields")

    def _protobuf(self, value: bytes, context: Any) -> Any:
        frame = SchemaId("PROTOBUF")
        dual_schema_id_deserializer(value, context, frame)
        return _fields(self._deserializer_of(frame.id, frame.guid, tuple(frame.message_indexes or [0]))(value, context))

    def _make_deserializer(self, number: int | None, guid: object, indexes: tuple[int, ...]) -> Any:
        """The deserializer wants a message class, which is built here from the writer's schema."""
        client, pool = self._client, descriptor_pool.DescriptorPool()
        _init_pool(pool)  # the well-known types

        def add(name: str, schema: Any) -> Any:
            for reference in schema.references or ():
                try:
                    pool.FindFileByName(reference.name)
                except KeyError:
                    add(
                        reference.name,
                        client.get_version(reference.subject, reference.version, True, "serialized").schema,
                    )
            file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(schema.schema_str))
            file.name = name
            return pool.AddSerializedFile(file.SerializeToString())

        by_id = number is not None
        file = add(
            "default",
            client.get_schema(number, None, "serialized")
            if by_id
            else client.get_schema_by_guid(str(guid), "serialized"),
        )
        message = list(file.message_types_by_name.values())[indexes[0]]
        for index in indexes[1:]:
            message = message.nested_types[index]
        return ProtobufDeserializer(message_factory.GetMessageClass(message), _NO_SUBJECTS)


def _fields(message: Any) -> Any:
    """A message as plain values. A field without presence is there even at its default, such as 0."""
    if message.DESCRIPTOR.full_name == "google.protobuf.Timestamp":
        return message.ToJsonString()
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
