"""What the formats that are made of lines of text share."""

import io
import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any

from driftd import BadRecordError, DriftdError, Format

Read = dict[str, Any] | BadRecordError
"""What a line is read as: a record, or the reason why it is none."""

_BATCH_CELLS = 40_000


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except LookupError as error:
        raise ValueError(str(error)) from None


def check_width(fields: int) -> None:
    if fields > Format.most_fields:
        raise DriftdError(f"it has more than {Format.most_fields} fields")


def lines_of(file: IO[bytes], encoding: str, format_name: str) -> Iterator[str]:
    text = io.TextIOWrapper(file, encoding, newline="")
    try:
        for number, line in enumerate(iter(partial(text.readline, Format.most_bytes + 1), ""), 1):
            if len(line) > Format.most_bytes:
                raise DriftdError(f"line {number} is longer than {Format.most_bytes} characters")
            yield line
    except UnicodeError as error:
        raise DriftdError(
            f"it is not {encoding.removesuffix('-sig')} text ({getattr(error, 'reason', error)}); name its "
            f"encoding, as in --format {format_name}:encoding=cp1252 or {format_name}:encoding=utf-16"
        ) from None
    finally:
        if not file.closed:
            text.detach()  # the file is the caller's to close


def first_lines(lines: Iterator[str], most: int) -> list[str]:
    """Take so many lines, or fewer if they are very long."""
    taken, size = [], 0
    for line in itertools.islice(lines, most):
        taken.append(line)
        if (size := size + len(line)) > Format.most_bytes // 2:
            break
    return taken


def batches(numbered: Iterable[tuple[int, Read]]) -> Iterator[tuple[list[int], list[Read]]]:
    """Group records, with their line numbers, so that wide ones take no more memory than narrow ones."""
    numbers: list[int] = []
    records: list[Read] = []
    cells = 0
    for number, record in numbered:
        numbers.append(number)
        records.append(record)
        cells += len(record) if type(record) is dict else 10
        if cells >= _BATCH_CELLS:
            yield numbers, records
            numbers, records, cells = [], [], 0
    yield numbers, records
