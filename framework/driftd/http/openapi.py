"""The OpenAPI description of a server. A record is described by the fields that its model knows."""

import importlib.metadata
from typing import Any

import msgspec

from driftd.http.bodies import MOST_RECORDS, Refusal
from driftd.pipeline.output import line_type
from driftd.records.values import LARGEST, MAX_TEXT
from driftd.runtime.answering import Answerer
from driftd.runtime.routing import MESSAGE_PARTITION
from driftd.settings import MESSAGE_KEY
from driftd.state.positions import partition_count

AGE_HEADER = "Driftd-Model-Age"

_Json = dict[str, Any]
_NUMBER = {"type": ["number", "null"], "minimum": -LARGEST, "maximum": LARGEST}
_TEXT: _Json = {"type": ["string", "number", "boolean"], "minLength": 1, "maxLength": MAX_TEXT}
_REFUSALS = {
    "400": "The body is not JSON.",
    "401": "The bearer token is missing or wrong.",
    "413": "The body or the list is too large.",
    "422": "A worker would reject a record.",
    "500": "The model has failed.",
    "503": "There is no model yet, or the server is busy.",
}


def describe(answerer: Answerer, has_token: bool) -> _Json:
    age = {"description": "Seconds since the checkpoint that answered was made.", "schema": {"type": "number"}}
    answers = {"description": "A prediction for each record.", "headers": {AGE_HEADER: age}}
    predict = {
        "summary": "Predict a record, or each record of a list. Nothing is learned.",
        "security": [{"token": []}] if has_token else [],
        "requestBody": {"required": True, **_content(_one_or_many("Record"))},
        "responses": {
            "200": answers | _content(_one_or_many("Prediction")),
            **{status: {"description": text, **_content(_named("Error"))} for status, text in _REFUSALS.items()},
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "driftd", "version": importlib.metadata.version("driftd")},
        "paths": {
            "/predict": {"post": predict},
            "/healthz": _get("Whether the server runs."),
            "/readyz": _get("Whether there is a model, and how old it is.", "503"),
            "/metrics": _get("Prometheus metrics."),
        },
        "components": {
            "schemas": {
                "Record": record_schema(answerer),
                "Prediction": _prediction(answerer),
                "Error": _schema(Refusal),
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _prediction(answerer: Answerer) -> _Json:
    return _schema(line_type(answerer.output_fields))


def _schema(struct: type) -> _Json:
    return dict(msgspec.json.schema_components([struct])[1][struct.__name__])


def record_schema(answerer: Answerer) -> _Json:
    fields: _Json = {}
    required: list[str] = []
    for saved in answerer.saved.values():
        settings = saved.head.settings
        for column in saved.head.schema.columns:
            fields[column.name] = _NUMBER if column.categories is None else {"type": [*_TEXT["type"], "null"]}
        if partition_count(saved.head.positions) > 1:
            fields[MESSAGE_KEY] = _TEXT | {"description": "The message key, which places a key that is unknown."}
            fields[MESSAGE_PARTITION] = {"enum": sorted(answerer.saved), "description": "The partition to ask."}
        required = [
            part for name in (settings.key, settings.time) if name for part in settings.joined.get(name, [name])
        ]
        fields |= dict.fromkeys([*required, *filter(None, [settings.id])], _TEXT)
        if settings.time and settings.time not in settings.joined:
            fields[settings.time] = {"type": ["string", "number"], "description": "The time, spelled as in the topic."}
    text = "A message's value. A nested field may be given nested or by its dotted path."
    return {"type": "object", "description": text, "properties": fields, "required": required}


def _get(summary: str, *refusals: str) -> _Json:
    responses = {"200": {"description": "All is well."}, **{s: {"description": _REFUSALS[s]} for s in refusals}}
    return {"get": {"summary": summary, "responses": responses}}


def _named(name: str) -> _Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _one_or_many(name: str) -> _Json:
    return {"oneOf": [_named(name), {"type": "array", "items": _named(name), "maxItems": MOST_RECORDS}]}


def _content(schema: _Json) -> _Json:
    return {"content": {"application/json": {"schema": schema}}}
