"""Opening a file of records: plain, gzipped, zipped or standard input."""

import contextlib
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from driftd.contracts.formats import Format, Record, Records
from driftd.errors import BadRecordError, DriftdError, UsageError
from driftd.records.envelopes import DeletedError, Envelopes
from driftd.records.values import show
from driftd.registry import Registry
from driftd.settings import Settings

Chunk = tuple[Sequence[int], Records]
"""Some records of a file: their line numbers, and the records themselves."""

_GZIP, _ZIP = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06")
_PARQUET = b"PAR1"
_WORKBOOK = {"[Content_Types].xml", "content.xml"}


class File:
    """An open file. ``bytes`` are its contents, unpacked."""

    def __init__(self, path: str, raw: io.BufferedReader) -> None:
        self.name, self._raw = "standard input" if path == "-" else path, raw
        self.size = os.fstat(raw.fileno()).st_size if raw.seekable() else None
        self.bytes: Any = raw
        self._is_lines = not raw.peek(4).startswith(_PARQUET)
        self._has_begun = False
        self._unpacked_name = path.lower().removesuffix(".gz")
        with self.reading():
            if raw.peek(2).startswith(_GZIP):
                self.bytes = gzip.GzipFile(fileobj=raw)
            elif raw.peek(4).startswith(_ZIP):
                self.bytes = _only_member(raw)
                self._unpacked_name = self.bytes.name.lower()
            self.bytes.peek(1)

    @property
    def position(self) -> int:
        return self._raw.tell() if self.size and not self._raw.closed else self.size or 0

    def rewind(self) -> None:
        """Only for a file that has a `size`."""
        with self.reading():
            self.bytes.seek(0)

    def is_cut(self) -> bool:
        """Whether what has been read of a plain text file ends within a line."""
        if self.bytes is not self._raw or not self.size or not self._is_lines:
            return False
        self._raw.seek(max(self._raw.tell() - 2, 0))
        return not self._raw.read(2).rstrip(b"\0").endswith((b"\n", b"\r"))

    def choose_format(self, registry: Registry, spelling: str | None) -> Format:
        """The one asked for, or the one of the file's ending; else CSV unless it opens with a brace."""
        if not spelling:
            suffix = Path(self._unpacked_name).suffix
            offers = (o for o in registry.offers if o.kind == "format" and suffix in o.plugin.suffixes)
            is_json = self.bytes.peek(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[", b'"{'))
            spelling = next((f"{o.package}/{o.name}" for o in offers), "json" if is_json else "csv")
        chosen: Format = registry.make("format", spelling)
        if type(chosen).read is Format.read:
            raise UsageError(f"the format {chosen.name} reads topics and recordings, not files")
        return chosen

    def chunks(self, reader: Format) -> Iterator[Chunk]:
        """The records from the start. Only a file that has a `size` can be read twice."""
        if self._has_begun:
            self.rewind()
        self._has_begun = True
        with self.reading():
            yield from reader.read(self.bytes)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (DriftdError, OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise DriftdError(f"cannot read {self.name}: {error}") from None


def _only_member(raw: io.BufferedReader) -> IO[bytes]:
    if not raw.seekable():
        raise DriftdError("a zip archive cannot be read from a pipe; give its path, or pipe `unzip -p`")
    try:
        archive = zipfile.ZipFile(raw)
        # macOS adds hidden files of its own.
        names = [name for name in archive.namelist() if not name.endswith("/") and not Path(name).name.startswith(".")]
        if _WORKBOOK.intersection(names):
            raise DriftdError("it is a workbook or another office document; save it as CSV")
        if len(names) != 1:
            held = ", ".join(map(show, names[:10])) or "no file"
            raise DriftdError(f"it must hold one file, but holds {held}; pick one with `unzip -p ARCHIVE NAME`")
        return archive.open(names[0])
    except (RuntimeError, ValueError) as error:  # a password, an unknown compression or a damaged name
        raise DriftdError(str(error)) from None


@contextlib.contextmanager
def open_file(path: str) -> Iterator[File]:
    try:
        raw = open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-")  # noqa: SIM115
    except OSError as error:
        raise DriftdError(f"cannot read {path}: {error.strerror}") from None
    with raw:
        yield File(path, raw)


def read_whole(path: str, registry: Registry, settings: Settings) -> list[Record]:
    """All the records of a small labelled file, flattened."""
    records, envelopes, target = [], Envelopes(settings), settings.target[0]
    with open_file(path) as file:
        for lines, chunk in file.chunks(file.choose_format(registry, None)):
            for line, record in zip(lines, map(envelopes.flat_or_error, chunk), strict=True):
                if not isinstance(record, BadRecordError):
                    records.append(record)
                elif not isinstance(record, DeletedError):
                    raise DriftdError(f"{path}, line {line}: {record}")
    if not any(target in record for record in records):
        raise UsageError(f"{path} has no record with the label {target!r}")
    return records
