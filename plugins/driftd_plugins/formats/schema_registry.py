# mypy: disable-error-code="no-untyped-call"
"""confluent-kafka's deserializers, over a client whose answers a recording can keep."""

import functools
import json
import math
import time
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from driftd import BadRecordError, DriftdError, Messages
from driftd_plugins.formats.protobuf import ProtobufReader

_NO_SUBJECTS = {"subject.name.strategy": lambda context, name: None}  # a message names its own schema
_NOT_FOUND = (40401, 40402, 40403)
"""The registry's codes for an unknown subject, version and schema."""
MISSING_SECONDS = 5.0
"""A schema that the registry lacks is asked for again after so long, since a replica may be late to hear of it."""


class Client:
    """The part of a registry client that deserializers use."""

    def __init__(self, messages: Messages) -> None:
        self._kept, self._properties = messages.schemas, dict(messages.properties)
        self._subject = self._properties.pop("subject", None)
        self._ask_again: dict[str, float] = {}
        """When to do so, for each schema that the registry has lacked."""
        self._parse = functools.lru_cache(1024)(lambda text: Schema.from_dict(json.loads(text)))

    def config(self) -> dict[str, str]:
        return {}

    def get_schema(self, number: int, subject: str | None = None, fmt: str | None = None) -> Any:
        if number < 0:
            raise BadRecordError(f"its schema id {number % 2**32} is too large to be one")
        return self._schema(f"id {number}", lambda: self._live.get_schema(number, self._subject, fmt))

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
        if name not in self._kept or (not self._kept[name] and time.monotonic() >= self._ask_again.get(name, math.inf)):
            try:
                self._kept[name] = json.dumps(fetch().to_dict())
            except DriftdError:
                raise
            except Exception as error:
                if not isinstance(error, SchemaRegistryError) or error.error_code not in _NOT_FOUND:
                    raise DriftdError(f"the schema registry did not give schema {name}: {error}") from None
                self._kept[name], self._ask_again[name] = "", time.monotonic() + MISSING_SECONDS
        if not self._kept[name]:
            raise BadRecordError(f"the registry has no schema {name}")
        return self._parse(self._kept[name])


class Decoder:
    """Turns the messages of one format into records."""

    def __init__(self, kind: str, messages: Messages, targets: Sequence[str]) -> None:
        client: Any = Client(messages)
        self._kind = kind
        self._read: Callable[[bytes, SerializationContext], Any]
        if kind == "avro":
            self._read = AvroDeserializer(client, conf=_NO_SUBJECTS)
        elif kind == "json-schema":
            self._read = JSONDeserializer(None, schema_registry_client=client, conf=_NO_SUBJECTS)
        else:
            self._read = ProtobufReader(client, targets).read

    def decode(self, value: bytes, headers: Any) -> dict[str, Any] | BadRecordError:
        if self._kind == "avro" and any(name == "__value_schema_id" for name, _ in headers or ()):
            value = value.ljust(6, b"\0")  # the deserializer wants room for a prefix, and ignores what is left over
        try:
            record = self._read(value, SerializationContext("", MessageField.VALUE, headers))
        except BadRecordError as error:
            return error
        except DriftdError:
            raise
        except Exception as error:  # each library has its own for bytes that it cannot read
            return BadRecordError(f"it is not valid {self._kind}: {str(error).strip() or type(error).__name__}"[:200])
        return record if isinstance(record, dict) else BadRecordError("it is not a record with fields")
