import codecs
import contextlib
import functools
import json
import struct
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import iadd, methodcaller
from typing import IO, Any

import msgspec
import numpy as np

from driftd import BadRecordError, DriftdError, Format, Messages, Table

Records = Sequence[dict[str, Any] | BadRecordError]

_BLOCK = 1 << 20
_decode = msgspec.json.Decoder(dict).decode


class Json(Format):
    """One JSON object for each message, or for each line of a file, in UTF-8. A file may also be one array."""

    name = "json"
    suffixes = (".jsonl", ".ndjson", ".json")

    def decode(self, messages: Messages) -> Records:
        values = messages.values
        table = _table(values[0], len(values), lambda decoder: map(decoder.decode, values)) if values else None
        return table or _objects(values)

    def read(self, file: IO[bytes]) -> Iterator[tuple[Sequence[int], Records]]:
        first, rest, oversized = 1, b"", False
        while (block := file.read1(_BLOCK)) or rest:  # type: ignore[attr-defined]
            if first == 1 and not rest:
                block = _checked_start(block)
                if b"".join(block[:1000].split()).startswith((b"[{", b"[]")):
                    yield from _items(block + file.read())
                    return
            text = rest + block
            # A final \r may be half of a line end, so it waits for the next block.
            cut = (text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1) if block else len(text)
            rest, first_line = text[cut:], text[: text.find(b"\n") + 1]
            if not oversized and len(text) <= self.most_bytes:
                rows_of = methodcaller("decode_lines", memoryview(text)[:cut])
                count = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))  # bytes.count is far slower
                if table := _table(first_line, count, rows_of):
                    yield range(first, first + len(table)), table
                    first += len(table)
                    continue
            lines = text[:cut].splitlines()
            if lines and (oversized or len(lines[0]) > self.most_bytes):
                yield [first], [BadRecordError(f"it is larger than {self.most_bytes} bytes")]
                first, lines, oversized = first + 1, lines[1:], False
            if len(rest) > self.most_bytes:
                rest, oversized = b" ", True
            numbers: Sequence[int] = range(first, first + len(lines))
            first += len(lines)
            if not all(map(bytes.strip, lines)):
                numbers = [number for number, line in zip(numbers, lines, strict=True) if line.strip()]
                lines = list(filter(bytes.strip, lines))
            yield numbers, _objects(lines)


def _items(document: bytes) -> Iterator[tuple[Sequence[int], Records]]:
    """Those of a file that is one array. Their numbers stand for lines."""
    try:
        items = json.loads(document)
    except (ValueError, RecursionError) as error:
        raise DriftdError(f"it begins like one JSON array, but is not: {error}") from None
    for start in range(0, len(items), 4096):
        part = items[start : start + 4096]
        yield (
            range(start + 1, start + len(part) + 1),
            [i if isinstance(i, dict) else BadRecordError("it is no object") for i in part],
        )


def _checked_start(block: bytes) -> bytes:
    """A file's first block without its byte order mark. Raises `DriftdError` for UTF-16 or a single document."""
    if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise DriftdError("it is in UTF-16; save it as UTF-8")
    block = block.removeprefix(codecs.BOM_UTF8)
    if block.split(b"\n", 1)[0].strip() == b"{":
        raise DriftdError("it is one JSON object; driftd reads an array of them, or one a line, as `jq -c` writes them")
    return block


def _table(first: bytes, count: int, rows_of: Callable[[Any], Iterable[Any]]) -> Table | None:
    """``count`` records as a table, if all have the fields of ``first``. Known fields decode in half the time."""
    with contextlib.suppress(ValueError, RecursionError):
        if 0 < len(names := tuple(_decode(first))) < count:
            cells: list[Any] = functools.reduce(iadd, map(msgspec.structs.astuple, rows_of(_decoder_of(names))), [])
            table = Table({name: _compact(cells[n :: len(names)]) for n, name in enumerate(names)})
            return table if len(table) == count else None
    return None


def _compact(cells: list[Any]) -> Sequence[Any]:
    """Floats as an array. As objects they would leave the processor's cache before being read and freed."""
    if cells and type(cells[0]) is float:
        with contextlib.suppress(struct.error):
            numbers = np.frombuffer(packed := struct.pack(f"{len(cells)}d", *cells))
            # An integer or a boolean must keep its spelling.
            if all(type(cells[row]) is float for row in np.flatnonzero(numbers == np.trunc(numbers)).tolist()):
                return array("d", packed)
    return cells


def _objects(values: Sequence[bytes]) -> Records:
    try:
        return list(map(_decode, values))
    except (ValueError, RecursionError):
        return list(map(_object, values))


@functools.lru_cache(64)
def _decoder_of(names: tuple[str, ...]) -> Any:
    fields = {f"f{n}": name for n, name in enumerate(names)}
    return msgspec.json.Decoder(msgspec.defstruct("Row", fields, rename=fields, forbid_unknown_fields=True, gc=False))


def _object(value: bytes) -> dict[str, Any] | BadRecordError:
    try:
        while value.lstrip().startswith(b'"'):  # a producer has encoded its JSON once more
            value = msgspec.json.decode(value, type=str).encode()
        if b"NaN" in value or b"Infinity" in value:  # not JSON, but Python writes them; they become null
            value = msgspec.json.encode(json.loads(value.decode()))
        return _decode(value)
    except msgspec.ValidationError as error:
        return BadRecordError(f"it is not a JSON object that driftd can read: {error}")
    except ValueError as error:
        framed = "; if it has a registered schema, give --format" if value[:1] in (b"\0", b"\1") else ""
        return BadRecordError(f"it is not valid JSON in UTF-8: {error}{framed}")
    except RecursionError:
        return BadRecordError("it is nested too deep")
