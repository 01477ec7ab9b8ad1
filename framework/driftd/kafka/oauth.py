"""The user's function that fetches OAUTHBEARER tokens, as Amazon MSK's IAM needs."""

import atexit
import gc
import logging
import pkgutil
import time
from collections.abc import Callable, Mapping
from typing import Any

from driftd.errors import DriftdError, UsageError, first_line

log = logging.getLogger("driftd")

_LAST_SECONDS = 0.1
TOKEN_HOOK = "oauth_cb"
"""The property that names the function. It is confluent-kafka's own name for it."""


def token_hook(properties: Mapping[str, str]) -> Callable[[str | None], tuple[Any, ...]]:
    """Import the function, and call it once, so that a mistake in it is reported before any client waits for it."""
    name = properties[TOKEN_HOOK]
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:
        raise UsageError(
            f"{TOKEN_HOOK} must name a function on Python's path, as MODULE:FUNCTION: {first_line(error)}"
        ) from None

    last: tuple[Any, ...] = ("", 0.0)

    def fetch(config: str | None) -> tuple[Any, ...]:
        nonlocal last
        try:
            token, expiry, *more = function(config)
            last = str(token), float(expiry), *more
        except Exception as error:
            failure = f"the token hook {name} failed with {type(error).__name__}"  # its message may quote a credential
            if last[1] <= time.time() + _LAST_SECONDS:
                raise DriftdError(f"{failure}; it must return a token and its expiry in seconds since 1970") from None
            # The client asks again once 80% of what is left of a token's life has passed.
            log.warning("%s; going on with the last token, which is good for %.0f s", failure, last[1] - time.time())
        return last

    fetch(properties.get("sasl.oauthbearer.config"))
    atexit.register(_destroy_clients)
    return fetch


def _destroy_clients() -> None:
    """A client that outlived the interpreter would crash the process when its thread next asked for a token."""
    gc.unfreeze()
    gc.collect()
