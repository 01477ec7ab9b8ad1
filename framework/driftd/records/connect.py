"""The logical types of Kafka Connect and Debezium, which their JSON spells as base64 or as counts."""

import base64
import contextlib
from datetime import UTC, date, datetime, timedelta
from typing import Any

from driftd.errors import BadRecordError
from driftd.records.values import show

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_SCALED_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")
_TICKS_A_SECOND = {
    "org.apache.kafka.connect.data.Timestamp": 10**3,
    "io.debezium.time.Timestamp": 10**3,
    "io.debezium.time.MicroTimestamp": 10**6,
    "io.debezium.time.NanoTimestamp": 10**9,
}


def decoded(payload: dict[str, Any], schema: Any) -> Any:
    """A payload with its decimals as numbers, and its dates and timestamps as such."""
    try:
        return _decoded(payload, schema, "")
    except RecursionError:
        raise BadRecordError("it is nested too deep") from None


def _decoded(value: Any, schema: Any, path: str) -> Any:
    if value is None or not isinstance(schema, dict):
        return value
    try:
        name = schema.get("name")
        if name == _DECIMAL and isinstance(value, str):
            return _decimal(value, schema["parameters"]["scale"])
        if name == _SCALED_DECIMAL:
            return _decimal(value["value"], value["scale"]) if isinstance(value, dict) else value
        if name in _DATES and type(value) is int:
            return date(1970, 1, 1) + timedelta(days=value)
        if name in _TICKS_A_SECOND and type(value) is int:
            zone = None if name.startswith("io.debezium") else UTC  # Debezium's are those of a clock with no zone
            return datetime(1970, 1, 1, tzinfo=zone) + timedelta(microseconds=value * 10**6 // _TICKS_A_SECOND[name])
        if isinstance(value, list):
            return [_decoded(item, schema.get("items"), f"{path}{n}.") for n, item in enumerate(value)]
        if isinstance(value, dict):
            fields = {field["field"]: field for field in schema.get("fields", ())}
            return {n: _decoded(v, fields.get(n, schema.get("values")), f"{path}{n}.") for n, v in value.items()}
    except OverflowError:  # databases mark "never" with a date past the year 9999
        return None
    except (LookupError, TypeError, ValueError):
        raise BadRecordError(f"field {show(path[:-1] or 'payload')}: {show(value)} does not fit its schema") from None
    return value


def scaled_decimal(value: dict[str, Any]) -> Any:
    """Debezium's VariableScaleDecimal, which needs no schema, as a number. Any other object stays as it is."""
    if value.keys() == {"scale", "value"} and type(value["scale"]) is int and isinstance(value["value"], str | bytes):
        with contextlib.suppress(ValueError):
            return _decimal(value["value"], value["scale"])
    return value


def _decimal(packed: str | bytes, scale: Any) -> float:
    whole = int.from_bytes(base64.b64decode(packed, validate=True) if isinstance(packed, str) else packed, signed=True)
    return float(f"{whole}e{-int(scale)}") if int(scale) else whole
