"""One Kafka transaction after another, on a producer that is replaced whenever one fails."""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from driftd.errors import DriftdError
from driftd.kafka.cluster import PATIENCE_SECONDS, Cluster, failing_as, reason
from driftd.kafka.sender import LARGEST_MESSAGE, Sender

_CALL_SECONDS = 10.0


class AbortedError(DriftdError):
    """A transaction failed. What is in memory is ahead of the store, and must be restored."""


class Transactions:
    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster, self._id = cluster, f"{group}-{uuid.uuid4()}"
        self._sender: Sender | None = None
        self._open = False
        self.offsets: list[TopicPartition] = []
        """The group's offsets, to go with the next commit."""
        self.fence: Any = None
        """The consumer's group metadata, by which the broker refuses a zombie's commit."""

    def start(self) -> Sender:
        """Starting also settles whatever the last producer left open, since the id is the same."""
        if self._sender is None:
            sender = Sender(
                self._cluster,
                transactional_id=self._id,
                message_max_bytes=LARGEST_MESSAGE,
                queue_buffering_max_kbytes=LARGEST_MESSAGE >> 10,
            )
            with failing_as("start transactions (without them, use --state-dir)"):
                _retry(sender.producer.init_transactions)
            self._sender = sender
        return self._sender

    @contextlib.contextmanager
    def sending(self) -> Iterator[Sender]:
        """Send within the transaction that the next `commit` ends. Raises `AbortedError`."""
        sender = self.start()
        try:
            if not self._open:
                sender.producer.begin_transaction()
                self._open = True
            yield sender
        except KafkaException as error:
            self.abort()
            self.start()
            raise AbortedError(f"a transaction failed: {reason(error)}") from None

    def commit(self) -> None:
        with self.sending() as sender:
            # Flushing first means that a partition's next owner finds this transaction open, and waits.
            sender.flush()
            if self.offsets:
                _retry(lambda seconds: sender.producer.send_offsets_to_transaction(self.offsets, self.fence, seconds))
            _retry(sender.producer.commit_transaction)
        self._open = False

    def abort(self) -> None:
        if self._sender and self._open:
            sender, self._sender, self._open = self._sender, None, False
            with contextlib.suppress(KafkaException):
                _call(sender.producer.abort_transaction)


def _retry(call: Callable[[float], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return _call(call)
        except KafkaException as error:
            if not error.args[0].retriable() or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _call(call: Callable[[float], object]) -> None:
    """Enforce a call's timeout: librdkafka can ignore it for ever when a coordinator restarts (its #5456)."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(call(_CALL_SECONDS))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        outcome.result(_CALL_SECONDS + 5)
    except (TimeoutError, SystemError):
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the coordinator did not answer")) from None
