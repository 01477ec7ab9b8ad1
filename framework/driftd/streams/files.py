"""Opening a file of records: plain, gzipped or standard input."""

import contextlib
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from driftd.contracts.formats import Format, Record, Records
from driftd.errors import BadRecordError, DriftdError, UsageError
from driftd.records.values import flatten
from driftd.registry import Registry

Chunk = tuple[Sequence[int], Records]

_GZIP = b"\x1f\x8b"


class File:
    def __init__(self, path: str, raw: io.BufferedReader) -> None:
        self.name, self._raw = "standard input" if path == "-" else path, raw
        self.size = os.fstat(raw.fileno()).st_size if raw.seekable() else None
        self.bytes: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw

    @property
    def position(self) -> int:
        return self._raw.tell() if self.size and not self._raw.closed else self.size or 0

    def choose_format(self, registry: Registry, spelling: str | None) -> Format:
        """The one asked for, or the one of the file's ending; else CSV unless it opens with a brace."""
        if not spelling:
            suffix = Path(self.name.lower().removesuffix(".gz")).suffix
            offers = (o for o in registry.offers if o.kind == "format" and suffix in o.plugin.suffixes)
            is_json = self.bytes.peek(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
            spelling = next((f"{o.package}/{o.name}" for o in offers), "json" if is_json else "csv")
        chosen: Format = registry.make("format", spelling)
        if type(chosen).read is Format.read:
            raise UsageError(f"the format {chosen.name} reads topics and recordings, not files")
        return chosen

    def chunks(self, reader: Format) -> Iterator[Chunk]:
        with self.reading():
            yield from reader.read(self.bytes)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (DriftdError, OSError, EOFError, zlib.error) as error:
            raise DriftdError(f"cannot read {self.name}: {error}") from None


@contextlib.contextmanager
def open_file(path: str) -> Iterator[File]:
    try:
        raw = open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-")  # noqa: SIM115
    except OSError as error:
        raise DriftdError(f"cannot read {path}: {error.strerror}") from None
    with raw:
        file = File(path, raw)
        with file.reading():
            file.bytes.peek(1)
        yield file


def read_whole(path: str, registry: Registry, targets: Sequence[str]) -> list[Record]:
    """All the records of a small labelled file, flattened."""
    records = []
    with open_file(path) as file:
        for lines, chunk in file.chunks(file.choose_format(registry, None)):
            for line, record in zip(lines, chunk, strict=True):
                if isinstance(record, BadRecordError):
                    raise DriftdError(f"{path}, line {line}: {record}")
                records.append(flatten(record))
    if not any(targets[0] in record for record in records):
        raise UsageError(f"{path} has no record with the label {targets[0]!r}")
    return records
