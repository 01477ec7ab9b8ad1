"""From the body of a request to records."""

import json
from typing import Annotated, Any

import msgspec
from starlette.requests import ClientDisconnect, Request

MOST_RECORDS = 10_000
_decode = msgspec.json.Decoder().decode


class Refusal(msgspec.Struct, omit_defaults=True):
    """The body of an answer that is no success."""

    error: str
    index: Annotated[int | None, msgspec.Meta(description="In a list, the record to blame, counted from 0.")] = None


class RefusedError(Exception):
    """A request that gets no predictions: the status, the cause and, if a record in a list is to blame, its index."""

    def __init__(self, status: int, cause: str, index: int | None = None) -> None:
        super().__init__(cause if index is None else f"record {index}: {cause}")
        self.status, self.index = status, index


async def read_body(request: Request, most_bytes: int) -> bytes:
    """The request's body. One that is too large is refused without being read to its end."""
    chunks, size, length = [], 0, request.headers.get("content-length", "")
    try:
        if not length.isdecimal() or int(length) <= most_bytes:
            async for chunk in request.stream():
                chunks.append(chunk)
                if (size := size + len(chunk)) > most_bytes:
                    break
            else:
                return b"".join(chunks)
    except ClientDisconnect:
        raise RefusedError(400, "the body was cut short") from None
    raise RefusedError(413, f"the body is larger than {most_bytes} bytes (see --max-body)")


def records_in(body: bytes) -> tuple[list[dict[str, Any]], bool]:
    """The records, and whether they came as a list."""
    value = _parsed(body)
    if isinstance(value, dict):
        return [value], False
    if not isinstance(value, list):
        raise RefusedError(422, "the body must be a JSON object, or a list of them")
    if len(value) > MOST_RECORDS:
        raise RefusedError(413, f"the list has more than {MOST_RECORDS} records")
    for index, record in enumerate(value):
        if type(record) is not dict:
            raise RefusedError(422, "it is not a JSON object", index)
    return value, True


def _parsed(body: bytes) -> Any:
    try:
        if b"NaN" in body or b"Infinity" in body:  # not JSON, but Python writes them; as in a topic, they become null
            body = msgspec.json.encode(json.loads(body.decode()))
        return _decode(body)
    except ValueError as error:
        raise RefusedError(400, f"the body is not valid JSON in UTF-8: {error}") from None
    except RecursionError:
        raise RefusedError(400, "the body is nested too deep") from None
