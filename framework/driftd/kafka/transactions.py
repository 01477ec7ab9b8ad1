"""One Kafka transaction after another, on a producer that is replaced whenever one fails.

Each partition has a transactional id, and a worker writes under that of one partition that it owns.
Whoever takes a partition over first claims its id. So if a worker dies or freezes, one of its
successors aborts the transaction that it left open, and nobody waits for that to time out.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from driftd.errors import DriftdError
from driftd.kafka.cluster import Cluster
from driftd.kafka.retry import ATTEMPT_SECONDS, failing_as, reason, retrying, timed_out
from driftd.kafka.sender import LARGEST_MESSAGE, Sender
from driftd.state.store import never

_GRACE_SECONDS = 1
"""A call that is so far past its timeout is taken to hang."""


class AbortedError(DriftdError):
    """A transaction failed. What is in memory is ahead of the store, and must be restored."""


class Transactions:
    """The transactions of one worker. `claim` may run on any thread, and the rest on one at a time."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster, self._group = cluster, group
        self._sender: Sender | None = None
        self._partition = 0
        """The one whose id the sender uses."""
        self._is_open = False
        self.offsets: list[TopicPartition] = []
        """The group's offsets, to go with the next commit."""
        self.group_metadata: Any = None
        """The consumer's, by which the broker refuses a zombie's commit."""
        self.given_up = threading.Event()
        """Any thread may set it, and a `commit` then raises rather than wait for the coordinator."""

    def claim(self, partition: int, cancelled: Callable[[], bool] = never) -> Sender:
        """Take a partition's id from any other producer, and end the transaction that is open under it."""
        sender = Sender(
            self._cluster,
            transactional_id=f"{self._group}-{partition}",
            message_max_bytes=LARGEST_MESSAGE,
            queue_buffering_max_kbytes=LARGEST_MESSAGE >> 10,
        )
        with failing_as("start transactions (without them, use --state-dir)"):
            _call("start transactions", sender, sender.producer.init_transactions, cancelled)
        return sender

    @contextlib.contextmanager
    def sending(self, partition: int) -> Iterator[Sender]:
        """Send within the transaction that the next `commit` ends. Raises `AbortedError`.

        ``partition`` is any that the worker owns.
        """
        if self._sender is None:
            self._sender, self._partition = self.claim(partition), partition
        try:
            if not self._is_open:
                self._sender.producer.begin_transaction()
                self._is_open = True
            yield self._sender
        except KafkaException as error:
            cause = _cause_of(error, self._sender)
            self.abort()
            raise AbortedError(f"a transaction failed: {reason(cause)}") from None

    def commit(self, partition: int) -> None:
        with self.sending(partition) as sender:
            producer = sender.producer

            def send_offsets(seconds: float) -> None:
                producer.send_offsets_to_transaction(self.offsets, self.group_metadata, seconds)

            # Flushing first means that a partition's next owner finds this transaction open, and waits.
            sender.flush()
            if self.offsets:
                _call(f"commit the offsets of group {self._group}", sender, send_offsets, given_up=self.given_up.is_set)
            _call("commit a transaction", sender, producer.commit_transaction, given_up=self.given_up.is_set)
        self._is_open = False

    def abort(self) -> None:
        """End the open transaction, if any, and drop the producer.

        If the producer cannot end it, as while the coordinator restarts, claiming its id does. The partition's next
        owner cannot be left to do that: it may have claimed the id before this worker, not knowing, took it back.
        """
        if not self.try_to_abort():
            self.claim(self._partition)

    def try_to_abort(self) -> bool:
        """Drop the producer. Returns whether its transaction is known to have ended."""
        sender, was_open, self._sender, self._is_open = self._sender, self._is_open, None, False
        try:
            if sender and was_open:
                _within_timeout(sender.producer.abort_transaction)
        except KafkaException as error:
            return bool(error.args[0].code() == KafkaError._FENCED)
        return True

    def release(self, partition: int) -> None:
        """Stop using the id of a partition, since its next owner will claim it."""
        if partition == self._partition:
            self.abort()


def _cause_of(error: KafkaException, sender: Sender) -> KafkaException:
    """A message is purged, or refused, because its transaction has failed. The refusal to begin another says why."""
    if error.args[0].code() in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT, KafkaError._STATE):
        try:
            sender.producer.begin_transaction()
        except KafkaException as refusal:
            return refusal
    return error


def _call(
    action: str,
    sender: Sender,
    call: Callable[[float], object],
    cancelled: Callable[[], bool] = never,
    given_up: Callable[[], bool] = never,
) -> None:
    retrying(
        action,
        lambda: _within_timeout(call, given_up),
        refresh=lambda: sender.producer.list_topics(timeout=ATTEMPT_SECONDS),
        cancelled=cancelled,
        worth_retrying=KafkaError.retriable,
    )


def _within_timeout(call: Callable[[float], object], given_up: Callable[[], bool] = never) -> None:
    """Enforce a call's timeout: librdkafka can ignore it for ever when a coordinator restarts (its #5456)."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(call(ATTEMPT_SECONDS))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    deadline = time.monotonic() + ATTEMPT_SECONDS + _GRACE_SECONDS
    while not wait([outcome], 0.1).done and time.monotonic() < deadline and not given_up():
        pass
    try:
        outcome.result(0)
    except (TimeoutError, SystemError):
        raise timed_out("the coordinator did not answer") from None
