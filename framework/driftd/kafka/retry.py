"""The one policy for calls to the brokers: try again on fresh metadata, log a long wait, and give up in the end."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from confluent_kafka import KafkaError, KafkaException

from driftd.errors import DriftdError
from driftd.state.store import InterruptedRestoreError, never

log = logging.getLogger("driftd")

ATTEMPT_SECONDS = 4.0
"""The timeout of one attempt. It is short, since a call to a broker that has died takes all of it."""
LONG_WAIT_SECONDS = 10.0
DEADLINE_SECONDS = 120.0
_PAUSE_SECONDS = 0.2

_T = TypeVar("_T")


def reason(error: KafkaException | KafkaError) -> str:
    cause = error.args[0] if isinstance(error, KafkaException) else error
    return str(cause.str() if isinstance(cause, KafkaError) else cause).splitlines()[0]


def may_pass(error: KafkaError) -> bool:
    """Whether trying again can help. A restarting broker has too many errors to list, so this lists the others."""
    return not any(word in error.name() for word in ("AUTH", "UNSUPPORTED", "INVALID", "POLICY", "TOPIC_EXCEPTION"))


def timed_out(text: str) -> KafkaException:
    return KafkaException(KafkaError(KafkaError._TIMED_OUT, text))


@contextlib.contextmanager
def failing_as(action: str) -> Iterator[None]:
    """Turn a Kafka error into one line that says what could not be done."""
    try:
        yield
    except KafkaException as error:
        raise DriftdError(f"cannot {action}: {reason(error)}") from None


@contextlib.contextmanager
def waiting_to(action: str) -> Iterator[None]:
    """If the block takes long, log what it waits for, and later how long that took."""
    started = time.monotonic()
    alarm = threading.Timer(LONG_WAIT_SECONDS, log.warning, ("still waiting to %s", action))
    alarm.daemon = True
    alarm.start()
    try:
        yield
    finally:
        alarm.cancel()
        if (seconds := time.monotonic() - started) > LONG_WAIT_SECONDS:
            log.warning("waited %.0f s to %s", seconds, action)


def retrying(
    action: str,
    attempt: Callable[[], _T],
    *,
    refresh: Callable[[], object] = never,
    cancelled: Callable[[], bool] = never,
    worth_retrying: Callable[[KafkaError], bool] = may_pass,
) -> _T:
    """Repeat ``attempt`` while a broker restarts or a leader is chosen. Raises its last `KafkaException`.

    ``refresh`` runs after each failure. It should fetch metadata, since an idle client goes on asking a
    broker that is gone for minutes. Once ``cancelled``, this raises `InterruptedRestoreError`.
    """
    deadline = time.monotonic() + DEADLINE_SECONDS
    with waiting_to(action):
        while not cancelled():
            try:
                return attempt()
            except KafkaException as error:
                if not worth_retrying(error.args[0]) or time.monotonic() > deadline:
                    raise
            time.sleep(_PAUSE_SECONDS)
            if not cancelled():
                with contextlib.suppress(KafkaException):
                    refresh()
    raise InterruptedRestoreError
