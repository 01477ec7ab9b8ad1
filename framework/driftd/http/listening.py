"""The socket and the server under the endpoints of `consume` and `serve`."""

import socket

import uvicorn
from starlette.types import ASGIApp

from driftd.errors import DriftdError


def listen(host: str, port: int, purpose: str, options: str) -> socket.socket:
    """Port 0 takes any that is free."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise DriftdError(f"cannot {purpose} on {host}:{port}: {error.strerror}; give another {options}") from None


def make_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
