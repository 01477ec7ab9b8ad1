"""Runs the endpoints on uvicorn, while another thread brings checkpoints."""

import contextlib
import gc
import logging
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from starlette.types import ASGIApp

from driftd.http.listening import address_of, make_server
from driftd.runtime.answering import Answerer
from driftd.state.saved import Saved

log = logging.getLogger("driftd")

Checkpoints = Callable[[Callable[[], bool]], Iterable[Mapping[int, Saved | None]]]
"""Gives checkpoints by partition until it has no more, or its argument says to stop. None takes one away."""


def _allow_many_connections() -> None:
    """Each takes a file descriptor, and the usual limit of 1024 would leave none for the probes."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def serve(app: ASGIApp, listener: socket.socket, answerer: Answerer, checkpoints: Checkpoints) -> None:
    """Blocks until SIGTERM or Ctrl-C. If the checkpoints fail, it stops and raises their error."""
    _allow_many_connections()
    server, stopped = make_server(app), threading.Event()
    log.info("serving at %s", address_of(listener))

    def follow() -> None:
        try:
            for found in checkpoints(stopped.is_set):
                was_ready = bool(answerer.saved)
                answerer.take(found)
                if not answerer.saved:
                    log.info("waiting for a checkpoint")
                elif not was_ready:
                    gc.freeze()  # a full collection would otherwise walk all that numba has built, while requests wait
                    log.info("ready, with the checkpoints of %d partition(s)", len(answerer.saved))
        except BaseException:
            server.should_exit = True
            raise

    with ThreadPoolExecutor(1, "checkpoints") as thread:
        following = thread.submit(follow)
        try:
            server.run([listener])
        finally:
            stopped.set()
        following.result()
