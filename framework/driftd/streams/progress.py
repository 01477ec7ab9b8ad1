"""How far ``replay --state-dir`` has got in its files, so that no record is learned twice.

A file that has only grown is known by its first record, and checked by a checksum. Any other file may still repeat
records, as an edited copy or an export that overlaps the last one does. Those are known by their fingerprints.
"""

import logging
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from driftd.errors import BadRecordError, DriftdError
from driftd.streams.files import Chunk
from driftd.streams.repeats import Repeats

log = logging.getLogger("driftd")

_FILES_REMEMBERED = 1000
_as_json_lines = msgspec.json.Encoder(enc_hook=str).encode_lines


def note_progress(files: dict[str, Any], name: str, progress: object) -> None:
    """Keep how far a file has got. Past the limit, the file that was noted first is forgotten."""
    files[name] = progress
    if len(files) > _FILES_REMEMBERED:
        del files[next(iter(files))]


class Progress:
    """Leaves out of a file what has been learned, and notes the rest in a checkpoint's positions."""

    def __init__(self, positions: dict[str, Any], name: str, repeats: Repeats) -> None:
        self._files: dict[str, list[int]] = positions.setdefault("files", {})
        """By the checksum of a file's first record: the count and the checksum of those that have been read."""
        self._name, self._repeats = name, repeats
        self._mark, self._count, self._checksum = "", 0, 0
        self.resumed = False

    def unseen(self, chunks: Iterator[Chunk], again: Callable[[], Iterator[Chunk]] | None) -> Iterator[Chunk]:
        """``again`` reads the file from its start, if that can be done."""
        rest = self._skip_beginning(chunks)
        if rest is None:
            if again is None or not self._repeats.can_tell(self._files[self._mark][0]):
                raise DriftdError(
                    f"{self._name} begins like a file of which {self._files[self._mark][0]} records have been learned, "
                    "but then differs; give only new records, or use an empty --state-dir"
                )
            self._count, self._checksum, rest, chunks = 0, 0, ((), ()), again()
            self._repeats.restart()
        for source in [rest], chunks:
            for lines, records in source:
                if records:
                    self._count += len(records)
                    self._checksum = zlib.crc32(_as_json_lines(records), self._checksum)
                    note_progress(self._files, self._mark, [self._count, self._checksum])
                    yield self._repeats.without(lines, records)
        if self._repeats.count:
            log.info("left out %d records of %s that had been learned before", self._repeats.count, self._name)
        if edited := self._repeats.edited:
            log.warning("%d of those now have other values; to learn them, use an empty --state-dir", edited)

    def _skip_beginning(self, chunks: Iterator[Chunk]) -> Chunk | None:
        """Read past what an earlier run had of this file. Returns the rest of that chunk, or None if it differs."""
        seen = expected = 0
        for lines, records in chunks:
            if records and not self._mark:
                self._mark = f"{zlib.crc32(_as_json_lines(records[:1])):08x}"
                seen, expected = self._files.get(self._mark, (0, 0))
            skip = min(seen - self._count, len(records))
            self._count += skip
            self._checksum = zlib.crc32(_as_json_lines(records[:skip]), self._checksum)
            self._repeats.pass_over(records[:skip])
            if self._mark and self._count == seen:
                if self._checksum != expected:
                    return None
                if seen:
                    self.resumed = True
                    log.info("resuming after the first %d records of %s", seen, self._name)
                return lines[skip:], records[skip:]
        return None if seen else ((), ())


def without_unfinished_line(
    chunks: Iterator[Chunk], is_cut: Callable[[], bool], positions: dict[str, Any], name: str
) -> Iterator[Chunk]:
    """Leave a half-written last line for the next run.

    A last line with no line end is taken as half written if it cannot be read, or if the last file had all its line
    ends: a number that has been cut short can still be read.
    """
    last: Chunk = (), ()
    for chunk in chunks:
        if chunk[1]:
            yield last
            last = chunk
    lines, records = last
    if not is_cut():
        positions["ends lines"] = True
    elif records and (isinstance(records[-1], BadRecordError) or positions.pop("ends lines", False)):
        log.warning("line %d of %s has no line end yet, so it waits for the next run", lines[-1], name)
        lines, records = lines[:-1], records[:-1]
    yield lines, records
