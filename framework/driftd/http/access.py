"""Who may see a page, which shows users' data."""

import base64
import contextlib
import hmac
import ipaddress

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

TOKEN_VARIABLE = "DRIFTD_SERVE_TOKEN"


def has_token(request: Request, token: str) -> bool:
    """A program sends it as a bearer token, and a browser as the password of any user."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    found = given.encode("latin-1") if scheme.lower() == "bearer" else b""
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            found = base64.b64decode(given).partition(b":")[2]
    return hmac.compare_digest(found, token.encode())


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def refusal_of_page(request: Request, host: str, token: str | None) -> Response | None:
    """``host`` is where the server listens. The request must name loopback too, or another site could borrow it."""
    if token and not has_token(request, token):
        return PlainTextResponse("give the token as the password\n", 401, {"WWW-Authenticate": 'Basic realm="driftd"'})
    if not token and not (is_loopback(host) and is_loopback(request.url.hostname)):
        return PlainTextResponse(f"the page is only on loopback, unless {TOKEN_VARIABLE} is set\n", 404)
    return None
