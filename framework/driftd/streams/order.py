"""The order of a file's records in time: noticing that it runs backwards, and sorting it."""

import contextlib
import logging
import math
import pickle
import sqlite3
from collections.abc import Callable, Iterator

from driftd.contracts.formats import Record
from driftd.errors import BadRecordError, DriftdError
from driftd.streams.files import Chunk

log = logging.getLogger("driftd")

TimeOf = Callable[[Record | BadRecordError], float]
"""Gives a record's time, or NaN."""

_WATCHED = 500
_CHUNK_BYTES = 1 << 20


class _Direction:
    """Counts the steps from one time to the next."""

    def __init__(self) -> None:
        self.last, self._forward, self._back = math.nan, 0, 0

    def note(self, time: float) -> None:
        if not math.isnan(time):
            self._forward, self._back = self._forward + (time > self.last), self._back + (time < self.last)
            self.last = time

    @property
    def is_backwards(self) -> bool:
        return self._back > 1 + 4 * self._forward


def warn_if_backwards(chunks: Iterator[Chunk], clock: TimeOf, name: str) -> Iterator[Chunk]:
    """The chunks as they are, with a warning if the first records run newest first."""
    direction, left = _Direction(), _WATCHED
    for lines, records in chunks:
        if left:
            for record in records[:left]:
                direction.note(clock(record))
            left = 0 if direction.is_backwards else max(left - len(records), 0)
            if direction.is_backwards:
                log.warning("%s runs newest first, so the past is predicted from the future; give --sort", name)
        yield lines, records


def in_order(chunks: Iterator[Chunk], clock: TimeOf, name: str) -> Iterator[Chunk]:
    """The records, oldest first, sorted in a temporary file.

    One without a time stays beside the record above it. Equal times keep their order, which is from the
    bottom up in a file that runs newest first.
    """
    direction = _Direction()

    def rows() -> Iterator[tuple[float, int, bytes]]:
        for lines, records in chunks:
            for line, record in zip(lines, records, strict=True):
                direction.note(clock(record))
                try:
                    packed = pickle.dumps(record)
                except RecursionError:
                    packed = pickle.dumps(BadRecordError("it is nested too deep"))
                yield direction.last, line, packed

    try:
        with contextlib.closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE records (time REAL, line INTEGER, record BLOB)")
            database.executemany("INSERT INTO records VALUES (?, ?, ?)", rows())
            ties = "DESC" if direction.is_backwards else "ASC"
            yield from _chunks(database.execute(f"SELECT line, record FROM records ORDER BY time, rowid {ties}"))
    except sqlite3.Error as error:
        raise DriftdError(f"cannot sort {name} in the folder for temporary files (see TMPDIR): {error}") from None


def _chunks(rows: Iterator[tuple[int, bytes]]) -> Iterator[Chunk]:
    lines, records, size = [], [], 0
    for line, packed in rows:
        lines.append(line)
        records.append(pickle.loads(packed))
        if (size := size + len(packed)) >= _CHUNK_BYTES:
            yield lines, records
            lines, records, size = [], [], 0
    yield lines, records
