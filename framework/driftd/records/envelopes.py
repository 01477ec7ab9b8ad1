"""Takes a record out of what it was sent in."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from driftd.contracts.formats import Record
from driftd.errors import BadRecordError, UsageError
from driftd.records import connect
from driftd.records.values import MAX_FIELDS, NEVER_WRAPPED, SCALARS, flatten, is_under, show
from driftd.settings import MESSAGE_TIME, Settings

_BRANCHES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("int", "long"), (int,)),
    **dict.fromkeys(("float", "double"), (float, int, str, type(None))),
    **dict.fromkeys(("string", "bytes"), (str,)),
    "boolean": (bool,),
    "array": (list,),
    "map": (dict,),
}
"""The types by which Avro's JSON names the branch of a union, and what each may hold."""
_NAMED_BRANCH = re.compile(r"([a-z_]\w*\.)(\w+\.)*[A-Z]\w*")
_CHANGES, _REMOVALS = ("c", "u", "r"), ("d", "t", "m")
"""Debezium's create, update and snapshot read; and its delete, truncate and message, which bring no row."""
_DELETED = "__deleted"
"""The field with which Debezium's transform that unwraps a change marks a delete."""
_PACKED = re.compile(r"([A-Za-z0-9+/]{4}){0,2}([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)")


class DeletedError(BadRecordError):
    """A change event that brings no row. It is skipped, and is no sign of a fault."""


class Envelopes:
    """Opens Kafka Connect's and Debezium's envelopes, Avro's unions and JSON inside text.

    One that an option or a saved feature spells out, as ``after.y`` does, stays closed.
    """

    def __init__(self, settings: Settings, saved: Iterable[str] = (), has_tags: bool = False) -> None:
        roles = filter(
            None, (settings.key, settings.id, settings.weight, settings.baseline, settings.time, *settings.joined_parts)
        )
        self._settings = settings
        self._no_numbers = [*settings.ignore, *settings.categorical, *filter(None, (settings.key, settings.id))]
        self._wanted = [*roles, *settings.features]
        named = (*self._wanted, *settings.target, *settings.ignore, *settings.categorical, *saved)
        self._named = {name.casefold() for name in named}
        self._entered = {name[: dot.start()] for name in self._named for dot in re.finditer(r"\.", name)}
        self._has_tags, self._by_position = has_tags, set(self._entered)
        """A list whose items an option or a saved feature names is no set of tags."""
        self._entered.update(name.casefold() for name in settings.features)

    def is_flat(self, record: Mapping[str, Any]) -> bool:
        """Whether `flat` has nothing to do."""
        if len(record) > MAX_FIELDS or _DELETED in record:
            return False
        if NEVER_WRAPPED.issuperset(map(type, record.values())):
            return True
        for name, value in record.items():
            if type(value) not in SCALARS or (type(value) is str and value[:1] == "{" and self.may_open(name)):
                return False
        return True

    def _may_be_tags(self, path: str) -> bool:
        return self._has_tags and path.casefold() not in self._by_position

    def may_open(self, name: str) -> bool:
        """Whether JSON in the text of a field is read."""
        return str(name).casefold() not in self._named

    def flat(self, record: Record) -> Record:
        """A record's values by their dotted paths. Raises `BadRecordError` past a limit, and `DeletedError`."""
        return record if self.is_flat(record) else self.flattened(record)

    def flattened(self, record: Record) -> Record:
        """`flat` for a record that is unlikely to be so already."""
        row, outer = record, {}
        if "payload" in row and "payload" not in self._entered and self._is_connect(row):
            row, outer = connect.decoded(self._row(row, "payload"), row["schema"]), row
        if "op" in row and self._entered.isdisjoint(("after", "before")) and self._is_change(row):
            if row["op"] in _REMOVALS:
                raise DeletedError("it is a delete")
            row, outer = self._row(row, "after"), outer | row
            self._check_change(row, outer)
        if _DELETED in row:
            if str(self._opened("", row[_DELETED])).lower() == "true":
                raise DeletedError("it is a delete")
            row = {name: value for name, value in row.items() if name != _DELETED}
        flat = flatten(row, self._opened, self._may_be_tags)
        # An option may name a part of the envelope, such as @key or source.ts_ms.
        for name in self._wanted if outer else ():
            if name not in flat and (root := name.partition(".")[0]) in outer:
                beside = flatten({root: outer[root]}, self._opened)
                flat |= {name: beside[name]} if name in beside else {}
        return flat

    def _check_change(self, row: Record, envelope: Record) -> None:
        """An update of a row that had its label is skipped, unless its time has changed: then it is a new reading."""
        before, settings = self._opened("", envelope.get("before")), self._settings
        if envelope["op"] == "u" and isinstance(before, dict):
            had_label = all(before.get(target) is not None for target in settings.target)
            if (
                had_label
                and before.get(settings.time) == row.get(settings.time or "")
                and settings.time != MESSAGE_TIME
            ):
                raise DeletedError("it updates a row that has been learned")
        elif envelope["op"] == "u" and not (settings.id or settings.time) and row.get(settings.target[0]) is not None:
            raise UsageError(
                "a change event updates a row without saying what it held, so the row may have been learned. "
                "Name its primary key with --id or, if each update is a new reading, its time with --time"
            )
        for name, value in row.items() if envelope.get("schema") is None else ():
            is_packed = type(value) is str and value[-1:] == "=" and _PACKED.fullmatch(value)
            is_used = not settings.features or is_under(name, (*settings.features, *settings.target))
            if is_packed and is_used and not is_under(name, self._no_numbers):
                raise UsageError(
                    f"field {show(name)} holds {show(value)}, which looks like a decimal in base64, and the message "
                    "does not give its scale. Set the connector's decimal.handling.mode to double or string; if it "
                    "is no decimal, name the field in --ignore or --categorical"
                )

    def flat_or_error(self, record: Record | BadRecordError) -> Record | BadRecordError:
        try:
            return record if isinstance(record, BadRecordError) else self.flat(record)
        except BadRecordError as error:
            return error.with_traceback(None)

    def _is_connect(self, record: Record) -> bool:
        if "schema" not in record or any(n not in ("schema", "payload") and str(n)[:1] != "@" for n in record):
            return False
        schema, payload = record["schema"], self._opened("", record["payload"])
        described = isinstance(schema, dict) and "type" in schema
        return (described or schema is None) and (isinstance(payload, dict) or (described and payload is None))

    def _is_change(self, record: Record) -> bool:
        if not isinstance(record["op"], str) or record["op"] not in (*_CHANGES, *_REMOVALS):
            return False
        if record["op"] in _CHANGES:
            # MongoDB sends no document with an update unless it is told to.
            is_bare = record.get("after") is None and ("patch" in record or "updateDescription" in record)
            return is_bare or isinstance(self._opened("", record.get("after")), dict)
        has_origin = any(isinstance(self._opened("", record.get(name)), dict) for name in ("before", "source"))
        return record.get("after") is None and has_origin and ("before" in record or "ts_ms" in record)

    def _row(self, envelope: Record, name: str) -> Record:
        row: Record | None = self._opened("", envelope.get(name))
        if row is None:
            raise DeletedError("it is a delete")
        return row

    def _opened(self, path: str, value: Any) -> Any:
        """A value without the union around it, and as an object if it is the JSON of one."""
        if type(value) is dict and len(value) == 1:
            ((branch, held),) = value.items()
            is_named = type(held) in (dict, str) and "." in str(branch) and _NAMED_BRANCH.fullmatch(str(branch))
            if is_named or type(held) in _BRANCHES.get(branch, ()):
                spelled = f"{path}.{branch}".casefold()
                value = value if spelled in self._named or spelled in self._entered else held
        if type(value) is dict and len(value) == 2:
            return connect.scaled_decimal(value)
        if type(value) is str and value[:1] == "{" and self.may_open(path):
            with contextlib.suppress(ValueError, RecursionError):
                return msgspec.json.decode(value)
        return value
