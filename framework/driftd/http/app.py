"""The endpoints."""

import logging
import time
from typing import Any

import msgspec
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from driftd.errors import DriftdError
from driftd.http import openapi
from driftd.http.access import has_token, refusal_of_page
from driftd.http.batching import Batcher
from driftd.http.bodies import Refusal, RefusedError, read_body, records_in
from driftd.http.metrics import Metrics, age
from driftd.monitoring.pages import render_page
from driftd.pipeline.preview import UnanswerableError
from driftd.runtime.answering import Answerer
from driftd.runtime.routing import MESSAGE_PARTITION
from driftd.state.positions import by_partition

log = logging.getLogger("driftd")

_JSON = "application/json"
_MOST_REQUESTS = 1024
"""With ``--max-body``, this bounds the memory that requests take. The probes and the metrics have no limit."""
_NO_MODEL = "there is no model yet"


def make_app(answerer: Answerer, host: str, token: str | None, most_bytes: int) -> Starlette:
    """With a ``token``, predictions and the description need it. The probes and the metrics never do."""
    endpoints = _Endpoints(answerer, host, token, most_bytes)
    return Starlette(
        routes=[
            Route("/", endpoints.page),
            Route("/predict", endpoints.predict, methods=["POST"]),
            Route("/healthz", endpoints.health),
            Route("/readyz", endpoints.readiness),
            Route("/metrics", endpoints.metrics),
            Route("/openapi.json", endpoints.description),
        ]
    )


class _Endpoints:
    """Each takes a request on the server's event loop."""

    def __init__(self, answerer: Answerer, host: str, token: str | None, most_bytes: int) -> None:
        self._answerer, self._host, self._token, self._most_bytes = answerer, host, token, most_bytes
        self._metrics, self._batcher = Metrics(answerer), Batcher(answerer)
        self._under_way = 0

    async def predict(self, request: Request) -> Response:
        started = time.perf_counter()
        self._under_way += 1
        try:
            self._check_token(request)
            if self._under_way > _MOST_REQUESTS:
                self._metrics.overloads.inc()
                raise RefusedError(503, f"the server is busy with {_MOST_REQUESTS} other requests")
            response = await self._answer(await read_body(request, self._most_bytes))
        except RefusedError as error:
            response = _refusal(error)
        except DriftdError as error:
            log.error("%s", error)
            response = _refusal(RefusedError(500, "the model has failed; see the server's log"))
        finally:
            self._under_way -= 1
        self._metrics.note_request(response.status_code, time.perf_counter() - started)
        return response

    async def _answer(self, body: bytes) -> Response:
        records, is_list = records_in(body)
        if not self._answerer.saved:
            raise RefusedError(503, _NO_MODEL)
        try:
            lines, times = await self._batcher.answer(records)
        except UnanswerableError as error:
            raise RefusedError(422, str(error), error.position if is_list else None) from None
        written = min(filter(None, times), default=None)
        self._metrics.records.inc(len(lines))
        headers = {openapi.AGE_HEADER: str(age(written))} if written else None
        return Response(b"[%b]" % b",".join(lines) if is_list else lines[0], 200, headers, _JSON)

    def _check_token(self, request: Request) -> None:
        if self._token and not has_token(request, self._token):
            raise RefusedError(401, "the bearer token is missing or wrong")

    async def page(self, request: Request) -> Response:
        if refusal := refusal_of_page(request, self._host, self._token):
            return refusal
        if not (checkpoints := self._answerer.saved):
            return _refusal(RefusedError(503, _NO_MODEL))
        record, heads = openapi.record_schema(self._answerer), {n: own.head for n, own in sorted(checkpoints.items())}
        values = {
            "name": "A served model",
            "settings": heads[min(heads)].settings,
            "ages": [(max(n, 0), head.written and age(head.written)) for n, head in heads.items()],
            "fields": [field for field in record["properties"] if field != MESSAGE_PARTITION],
            "required": record["required"],
        }
        return HTMLResponse(render_page("server.html", ("server",), values))

    async def health(self, request: Request) -> Response:
        return _json({"status": "ok"})

    async def readiness(self, request: Request) -> Response:
        if not (checkpoints := self._answerer.saved):
            return _refusal(RefusedError(503, _NO_MODEL))
        partitions = [
            {
                "partition": source if source >= 0 else None,
                "offset": positions.get("input", {}).get("offset"),
                "age_seconds": age(saved.head.written) if saved.head.written else None,
            }
            for number, saved in sorted(checkpoints.items())
            for source, positions in by_partition(saved.head.positions, number).items()
        ]
        return _json({"status": "ok", "partitions": partitions})

    async def metrics(self, request: Request) -> Response:
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def description(self, request: Request) -> Response:
        try:
            self._check_token(request)
        except RefusedError as error:
            return _refusal(error)
        return _json(openapi.describe(self._answerer, bool(self._token)))


def _json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, _JSON)


def _refusal(error: RefusedError) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(error.status)
    return _json(Refusal(str(error), error.index), error.status, headers)
