"""The plugins that turn bytes into records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, ClassVar, NamedTuple

from driftd.contracts.plugin import Plugin
from driftd.errors import BadRecordError

Record = dict[str, Any]


class Messages(NamedTuple):
    """A batch from a topic or a recording. Tombstones and oversized values are already left out."""

    values: Sequence[bytes]
    headers: Sequence[Any]
    """Each message's list of names and values, or None. Empty unless the format asks for them."""
    schemas: dict[str, str]
    """Look here before fetching anything, and put here what is fetched: recordings keep it."""
    properties: Mapping[str, str]
    """The client properties that begin with ``schema.registry.``, less that prefix."""


class Format(Plugin):
    """Reads files, messages or both. A bad record becomes a `BadRecordError` in its place."""

    most_bytes: ClassVar[int] = 8 << 20
    """The limit on the size of a record."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The file endings that choose this format."""
    typed: ClassVar[bool] = True
    """False if every value is text, as in CSV."""
    headers: ClassVar[bool] = False
    """True if `decode` needs the messages' headers, which cost time to fetch."""

    def read(self, file: IO[bytes]) -> Iterator[tuple[Sequence[int], list[Record | BadRecordError]]]:
        """Stream a file as batches of line numbers and records. Raise `DriftdError` to stop."""
        raise NotImplementedError

    def decode(self, messages: Messages) -> list[Record | BadRecordError]:
        """Decode each value. Raise `DriftdError` to stop, as when a registry is down."""
        raise NotImplementedError
