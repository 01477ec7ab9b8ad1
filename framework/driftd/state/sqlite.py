"""Checkpoints in one SQLite file, for one machine."""

import contextlib
import os
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from pathlib import Path

from driftd.errors import DriftdError
from driftd.private import create_private, make_private
from driftd.state.store import InterruptedRestoreError, Writes, entries_of, never

_TABLE = "CREATE TABLE entries (partition INTEGER, name BLOB, value BLOB, PRIMARY KEY (partition, name))"
_WRITE = "INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT (partition, name) DO UPDATE SET value = excluded.value"
"""Before 3.35, SQLite must be told which conflict is meant."""


def write_file(path: Path, writes: Writes) -> None:
    """Make a store that is one file, with no log beside it. It appears whole or not at all."""
    rows = ((partition, name.encode(), value) for partition, name, value in entries_of(writes) if value)
    try:
        with tempfile.TemporaryDirectory(".partial", f".{path.name}.", path.parent) as folder:
            with (
                contextlib.closing(sqlite3.connect(new := create_private(Path(folder, path.name)))) as database,
                database,
            ):
                database.executescript(f"PRAGMA page_size=16384; PRAGMA synchronous=FULL; {_TABLE}")
                database.executemany(_WRITE, rows)
            new.replace(path)
    except (sqlite3.Error, OSError) as error:
        raise DriftdError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from None


class SqliteStore:
    """The `Store` that is a file in a folder."""

    def __init__(self, folder: Path | None, *, read_only: bool = False) -> None:
        """Without a folder, a temporary file that goes with the process. To be read, it may be a snapshot's file."""
        self.name = str(folder / "state.sqlite") if folder else "the temporary store"
        if folder and read_only and folder.is_file():
            self.name = str(folder)
        self._lock, self._resources = threading.Lock(), contextlib.ExitStack()
        try:
            with self._guard("open"):
                self._database = self._open(folder, read_only)
        except DriftdError:
            self.close()
            raise

    def _open(self, folder: Path | None, read_only: bool) -> sqlite3.Connection:
        if folder is None:
            database = self._connect("")
            database.execute(_TABLE)
            return database
        path = Path(self.name).absolute()
        if read_only:
            if not path.exists():
                raise DriftdError(f"{folder} holds no driftd state")
            # A reader makes the files of the write-ahead log. Where it cannot, and there are none, nobody is writing.
            is_frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
            database = self._connect(f"{path.as_uri()}?mode=ro{'&immutable=1' if is_frozen else ''}")
            database.execute("BEGIN")  # one consistent view, whatever a worker commits meanwhile
            return database
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self._claim(folder)
        if not path.exists():
            # It appears whole or not at all, so that an emptied file can be told from a new one.
            new = create_private(path.with_suffix(".new"))
            with contextlib.closing(sqlite3.connect(new)) as database:
                database.executescript(f"PRAGMA page_size=16384; {_TABLE}; PRAGMA journal_mode=WAL")
            new.rename(path)
        for ending in ("", "-wal", "-shm"):  # an earlier release left them readable by everyone
            make_private(Path(f"{path}{ending}"))
        database = self._connect(path.as_uri())
        database.execute("SELECT 1 FROM entries LIMIT 1")
        database.execute("PRAGMA synchronous=FULL")
        return database

    def _claim(self, folder: Path) -> None:
        """Keep other processes from writing to the folder, until this store is closed."""
        try:
            import fcntl
        except ImportError:
            raise DriftdError("--state-dir needs the file locks of Linux or macOS; on Windows, use WSL") from None
        try:
            fcntl.flock(self._resources.enter_context((folder / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DriftdError(f"{folder} is in use by another driftd process") from None

    def _connect(self, uri: str) -> sqlite3.Connection:
        database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        return self._resources.enter_context(contextlib.closing(database))

    @contextlib.contextmanager
    def _guard(self, action: str) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise DriftdError(f"cannot {action} {self.name}: {error}; what it holds is unchanged") from None

    def partitions(self) -> list[int]:
        with self._guard("read"):
            return [row[0] for row in self._database.execute("SELECT DISTINCT partition FROM entries ORDER BY 1")]

    def scan(self, partition: int, cancelled: Callable[[], bool]) -> Iterator[tuple[str, bytes]]:
        query = "SELECT name, value FROM entries WHERE partition = ? AND name > ? ORDER BY name LIMIT 256"
        last = b""
        while not cancelled():
            with self._guard("read"):
                rows = self._database.execute(query, (partition, last)).fetchall()
            if not rows:
                return
            for last, value in rows:
                yield last.decode(errors="replace"), value
        raise InterruptedRestoreError

    def get(self, partition: int, names: Iterable[str]) -> dict[str, bytes]:
        query = "SELECT value FROM entries WHERE partition = ? AND name = ?"
        with self._guard("read"):
            return {name: row[0] for name in names for row in self._database.execute(query, (partition, name.encode()))}

    def commit(self, writes: Writes, beside_loop: Callable[[], bool] = never) -> None:
        # Out of order, the index's pages leave SQLite's cache and are written again and again.
        in_order = {partition: sorted(changes, key=itemgetter(0)) for partition, changes in writes.items()}
        with self._guard("write a checkpoint to"), self._database as database:
            for partition, name, value in entries_of(in_order):
                if value is None:
                    database.execute("DELETE FROM entries WHERE partition = ? AND name = ?", (partition, name.encode()))
                else:
                    database.execute(_WRITE, (partition, name.encode(), value))

    def release(self, partition: int) -> None:
        pass

    def close(self) -> None:
        self._resources.close()
