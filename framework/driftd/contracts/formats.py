"""The plugins that turn bytes into records."""

from collections.abc import Iterator, Sequence
from typing import IO, Any, ClassVar, NamedTuple

from driftd.contracts.plugin import Plugin
from driftd.errors import BadRecordError

Record = dict[str, Any]
MAX_RECORD_BYTES = 8 << 20


class Message(NamedTuple):
    """A Kafka message, exactly as the broker holds it."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]] | None


class Format(Plugin):
    """Reads files, messages or both. A bad record becomes a `BadRecordError` in its place."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    """The file endings that choose this format."""
    typed: ClassVar[bool] = True
    """False if every value is text, as in CSV."""
    headers: ClassVar[bool] = False
    """True if `decode` needs the messages' headers, which cost time to fetch."""

    def read(self, file: IO[bytes]) -> Iterator[tuple[Sequence[int], list[Record | BadRecordError]]]:
        """Stream a file as batches of line numbers and records. Raise `DriftdError` to stop."""
        raise NotImplementedError

    def decode(
        self,
        values: Sequence[bytes],
        headers: Sequence[list[tuple[str, bytes | None]] | None],
        schemas: dict[str, str],
    ) -> list[Record | BadRecordError]:
        """Decode message values.

        Look in ``schemas`` before fetching anything, and put there whatever is fetched: a
        recording keeps it, so that it decodes offline.
        """
        raise NotImplementedError
