"""The endpoints of a worker: its page, /metrics, /healthz and /readyz."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from prometheus_client import disable_created_metrics
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from driftd.http.access import TOKEN_VARIABLE, is_loopback, refusal_of_page
from driftd.http.listening import address_of, listen, make_server
from driftd.monitoring.live import LivePage
from driftd.monitoring.status import Status

_PAGE_SECONDS = 0.2


class _Page:
    """The text of /metrics. Scrapes that come close together share one rendering."""

    def __init__(self, status: Status) -> None:
        self._status, self._lock = status, threading.Lock()
        self._text, self._expires = b"", 0.0

    def text(self) -> bytes:
        with self._lock:
            if time.monotonic() >= self._expires:
                self._text = generate_latest(self._status.registry)
                self._expires = time.monotonic() + _PAGE_SECONDS
            return self._text


@contextlib.contextmanager
def serving(status: Status, host: str, port: int, page: LivePage | None = None) -> Iterator[None]:
    """Port 0 takes any that is free. A page that nobody may see is not kept up."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    status.page = page if token or is_loopback(host) else None
    disable_created_metrics()  # type: ignore[no-untyped-call]
    server = make_server(_make_app(status, host, token))
    with listen(host, port, "serve metrics", "--metrics-port, or 0") as listener:
        status.address = address_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def _make_app(status: Status, host: str, token: str | None) -> Starlette:
    page = _Page(status)

    def front(request: Request) -> Response:
        if refusal := refusal_of_page(request, host, token):
            return refusal
        text = status.page and status.page.get()
        return HTMLResponse(text) if text else PlainTextResponse("the worker is starting\n", 503)

    def metrics(request: Request) -> Response:
        return Response(page.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def probe(request: Request) -> Response:
        if not status.healthy:
            return PlainTextResponse("the loop is stuck\n", 503)
        if request.url.path == "/readyz" and not status.ready:
            return PlainTextResponse("joining or restoring\n", 503)
        return PlainTextResponse("ok\n")

    return Starlette(
        routes=[Route("/", front), Route("/metrics", metrics), Route("/healthz", probe), Route("/readyz", probe)]
    )
