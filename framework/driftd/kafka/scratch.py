"""A copy of changelog entries on local disk, so that a cold key comes back without a call to the broker."""

import threading
import zlib
from collections.abc import Iterable, Mapping

from driftd.errors import DriftdError
from driftd.notices import Notices
from driftd.state.sqlite import SqliteStore


class Scratch:
    """One partition's entries in a temporary file. It may lack any entry, but never gives a wrong one.

    No method raises: after any failure it starts again with an empty file.
    """

    def __init__(self) -> None:
        self._store: SqliteStore | None = None
        self._lock = threading.RLock()
        self._notices = Notices()

    def put(self, entries: Mapping[str, bytes | None]) -> None:
        """None deletes an entry."""
        changes = [(name, _checksum(name, data) + data if data else None) for name, data in entries.items()]
        with self._lock:
            try:
                self._store = self._store or SqliteStore(None)
                self._store.commit({0: changes})
            except DriftdError as error:
                self._lose(error)

    def get(self, names: Iterable[str]) -> dict[str, bytes]:
        with self._lock:
            try:
                found = self._store.get(0, names) if self._store else {}
            except DriftdError as error:
                self._lose(error)
                return {}
        return {name: data for name, value in found.items() if value[:4] == _checksum(name, data := value[4:])}

    def _lose(self, error: DriftdError) -> None:
        message = f"cold keys now come from the changelog, which is slower; check the room in TMPDIR: {error}"
        self._notices.say(message, identity="lost")
        self.clear()

    def clear(self) -> None:
        """Delete the file."""
        with self._lock:
            if self._store:
                self._store.close()
            self._store = None


def _checksum(name: str, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(name.encode())).to_bytes(4)
