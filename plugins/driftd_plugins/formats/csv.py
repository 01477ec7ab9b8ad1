import csv
import io
import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, Literal

from driftd import BadRecordError, DriftdError, Format

log = logging.getLogger("driftd")

Records = list[dict[str, Any] | BadRecordError]

_SAMPLE_LINES = 200
_BATCH_CELLS = 40_000
_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_WITH_POINT = re.compile(r"[-+]?[\d,]*\.\d+([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?")
_SPACED = re.compile(r"[-+−]?\d{1,3}([ '’\u00a0\u202f]\d{3})+[.,]\d+|[-+−]?\d{1,3}(['’\u00a0\u202f]\d{3})+|−[\d.,]+")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ".,"}


class Csv(Format):
    """A table with a header row. The delimiter, decimal mark and header are found from its first lines."""

    name = "csv"
    suffixes = (".csv", ".tsv", ".txt")
    typed = False
    delimiter: Literal["auto", "comma", "semicolon", "tab", "pipe"] = "auto"
    decimal: Literal["auto", "point", "comma"] = "auto"
    header: int = 0
    """The header's row, from 1; 0 finds it."""
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError as error:
            raise ValueError(str(error)) from None

    def read(self, file: IO[bytes]) -> Iterator[tuple[Sequence[int], Records]]:
        csv.field_size_limit(max(csv.field_size_limit(), self.most_bytes))
        try:
            yield from self._read(io.TextIOWrapper(file, self.encoding, newline=""))
        except UnicodeError as error:
            raise DriftdError(
                f"it is not {self.encoding.removesuffix('-sig')} text ({getattr(error, 'reason', error)}); "
                "name its encoding, as in --format csv:encoding=cp1252 or csv:encoding=utf-16"
            ) from None

    def _read(self, text: IO[str]) -> Iterator[tuple[Sequence[int], Records]]:
        sample = list(itertools.islice(text, _SAMPLE_LINES))
        delimiter = _DELIMITERS.get(self.delimiter) or max(_DELIMITERS.values(), key=lambda d: _fit(sample, d))
        rows = _rows(sample, delimiter)
        if not any(map(any, rows)):
            return
        start = self.header - 1 if self.header else _find_header(rows)
        names = _names(rows[start] if 0 <= start < len(rows) else [], start)
        cells = [_unspaced(cell) for row in rows[start + 1 :] for cell in row]
        clean: Callable[[str], str] | None = _from_decimal_comma if self._has_decimal_comma(cells) else _ungrouped
        if clean is _ungrouped and self.decimal == "auto" and all(clean(c) == c for row in rows for c in row):
            clean = None
        reader = csv.reader(itertools.chain(sample, text), delimiter=delimiter, skipinitialspace=True, strict=True)
        numbers: list[int] = []
        records: Records = []
        line = 1
        for position in itertools.count():
            try:
                row = next(reader)
            except StopIteration:
                break
            except csv.Error as error:
                if reader.line_num > line:  # the rows that a stray quote has swallowed would be lost
                    raise DriftdError(f"line {line}: a quote is never closed ({error})") from None
                record: dict[str, str] | BadRecordError | None = BadRecordError(f"it is not valid CSV: {error}")
            else:
                record = _record(names, row, clean) if any(row) and row != rows[start] else None
            if record is not None and position > start:
                numbers.append(line)
                records.append(record)
            if len(records) * len(names) >= _BATCH_CELLS:
                yield numbers, records
                numbers, records = [], []
            line = reader.line_num + 1
        yield numbers, records

    def _has_decimal_comma(self, cells: list[str]) -> bool:
        if self.decimal != "auto":
            return self.decimal == "comma"
        commas = [cell for cell in map(str.strip, cells) if _WITH_COMMA.fullmatch(cell)]
        points = [cell for cell in map(str.strip, cells) if _WITH_POINT.fullmatch(cell)]
        surely_comma = any(not _THOUSANDS[","].fullmatch(cell) for cell in commas)
        surely_point = any(not _THOUSANDS["."].fullmatch(cell) for cell in points)
        if commas and surely_comma == surely_point:
            raise DriftdError(
                f"the comma in {commas[0]!r} may or may not be a decimal mark; "
                "give --format csv:decimal=comma or csv:decimal=point"
            )
        return surely_comma


def _rows(lines: list[str], delimiter: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise DriftdError(f"it is not CSV: {error}") from None


def _fit(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many rows a delimiter splits into one same width, and that width."""
    widths = Counter(len(row) for row in _rows(lines, delimiter) if len(row) > 1)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return count, width


def _find_header(rows: list[list[str]]) -> int:
    """The first row that is as full as the table; those above it are titles."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    counts = Counter(filter(None, filled))
    usual = max(counts, key=lambda count: (counts[count], count))
    # A table written with its index has one name fewer than it has columns.
    start = next(
        i for i, count in enumerate(filled) if count and count + (not rows[i][0].strip() and count > 1) >= usual
    )
    if any(filled[:start]):
        log.info("taking row %d as the header, and the rows above it as titles", start + 1)
    return start


def _names(header: list[str], start: int) -> list[str]:
    names = [name.strip() for name in header]
    if all(_NUMBER.fullmatch(name) for name in names if name):
        raise DriftdError(f"row {start + 1} holds no names; add a header, or give its row as --format csv:header=N")
    name, count = Counter(filter(None, names)).most_common(1)[0]
    if count > 1:
        raise DriftdError(f"the header names {name!r} {count} times; give each column its own name")
    while not names[-1]:
        names.pop()
    if "" in names:
        log.info("column %d has no name and is left out", names.index("") + 1)
    return names


def _record(
    names: list[str], row: list[str], clean: Callable[[str], str] | None
) -> dict[str, str] | BadRecordError | None:
    if len(row) != len(names) and (len(row) < len(names) or "".join(row[len(names) :]).strip()):
        return (
            BadRecordError(f"it has {len(row)} cells, but the header has {len(names)}")
            if "".join(row).strip()
            else None
        )
    record = dict(zip(names, map(clean, row) if clean else row, strict=False))
    record.pop("", None)
    return record


def _unspaced(cell: str) -> str:
    """A number without its typographic minus, and the spaces or apostrophes between its thousands."""
    return re.sub(r"[^\d.,+-]", "", cell.replace("−", "-")) if _SPACED.fullmatch(cell.strip()) else cell


def _ungrouped(cell: str) -> str:
    cell = _unspaced(cell)
    return cell.replace(",", "") if _GROUPED.fullmatch(cell.strip()) else cell


def _from_decimal_comma(cell: str) -> str:
    cell = _unspaced(cell)
    if _WITH_COMMA.fullmatch(number := cell.strip()) or _THOUSANDS["."].fullmatch(number):
        return number.replace(".", "").replace(",", ".")
    return cell
