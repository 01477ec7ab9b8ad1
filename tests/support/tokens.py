"""A token hook for the test broker, which takes unsigned tokens."""

import base64
import ctypes
import functools
import json
import os
import time

from support import ROOT


def token(config):
    """``config`` is a user's name and the token's life in seconds."""
    user, seconds = config.split()
    expiry = time.time() + float(seconds)
    parts = {"alg": "none"}, {"sub": user, "iat": time.time() - 1, "exp": expiry}
    return "".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts), expiry


def token_unless_there_is_an_outage(config):
    """It fails once, if the file that OUTAGE names exists."""
    try:
        os.remove(os.environ["OUTAGE"])
    except FileNotFoundError:
        return token(config)
    raise ConnectionError


def token_with_a_slow_exit(config):
    """The process lasts for a token's life after its interpreter has ended."""
    _sleep_at_exit(int(config.split()[1]))
    return token(config)


@functools.cache
def _sleep_at_exit(seconds):
    libc = ctypes.CDLL(None)
    libc.__cxa_atexit(libc.sleep, ctypes.c_void_p(seconds), None)


def login(broker, user, seconds=3600, hook="token"):
    """The options with which a command logs in. It must run in the `environment`."""
    properties = {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": broker.certificate,
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.config": f"{user} {seconds}",
        "oauth_cb": f"support.tokens:{hook}",
    }
    return ["--brokers", broker.secure_address, *(f"-X{name}={value}" for name, value in properties.items())]


def environment():
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "tests")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
