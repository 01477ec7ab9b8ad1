"""A record's entries: the words of its text, its tags, and the members of an object whose names are ids.

Each is a hash with a value, so their cost follows how many a record has, and not how many names there are.
"""

import functools
import math
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from driftd.contracts.formats import Record, Table
from driftd.contracts.plugin import Array
from driftd.records.batch import Batch
from driftd.records.schema import Schema
from driftd.records.values import Tags, as_text, is_under

MOST_ENTRIES = 256
Entries = dict[str, float]
"""By name, such as ``subject: free``."""

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese are written without spaces."""
_PROSE = re.compile(rf"\S\s+\S+\s+\S|[{_UNSPACED}]{{6}}")
_WORD = re.compile(rf"[{_UNSPACED}]+|[\w\u0300-\u036f\u0900-\u0dff]+|[^\s.,]")
_DIGIT = re.compile(r"\d")


def entries_of(record: Record, schema: Schema) -> Entries:
    """Those of a flat record. Where there are too many, pieces of words are the first to go."""
    found: Entries = {}
    pieces: Entries = {}
    for name, value in sorted(record.items(), key=lambda pair: str(pair[0])):
        if type(value) is Tags and schema.is_feature(name):
            found |= dict.fromkeys((f"{name}: {tag}" for tag in sorted(set(map(_folded, value)))), 1.0)
        elif schema.is_sparse(name):
            if (text := schema.values.text(value)) is not None:
                found |= _member(name, text, schema)
        elif type(value) is str and _is_text(name, value, schema):
            words, parts = _words_and_pieces(value[:10_000])
            found |= dict.fromkeys((f"{name}: {word}" for word in words), 1.0)
            pieces |= dict.fromkeys((f"{name}: {piece}" for piece in parts), 0.5)
    return dict(islice((found | pieces).items(), MOST_ENTRIES))


def _is_text(name: str, value: str, schema: Schema) -> bool:
    if is_under(name, schema.settings.text):
        return True
    is_free = schema.places.get(name, 0) >= 0 and not is_under(name, schema.settings.categorical)
    return bool(is_free and _PROSE.search(value) and schema.is_feature(name))


def _member(name: str, text: str, schema: Schema) -> Entries:
    """A large number counts by its logarithm."""
    try:
        number = schema.values.number(text)
    except ValueError:
        return {f"{name}: {_folded(text)}": 1.0}
    size = abs(number) if abs(number) <= 4 else 4 + math.log(abs(number) / 4)
    return {name: math.copysign(size, number)} if size > 0 else {}


def _folded(text: object) -> str:
    return unicodedata.normalize("NFKC", as_text(text)).casefold()


@functools.lru_cache(1024)
def _words_and_pieces(text: str) -> tuple[list[str], list[str]]:
    words, pieces = [], []
    for word in _WORD.findall(_folded(text)):
        if re.match(f"[{_UNSPACED}]", word):
            words += [word[n : n + 2] for n in range(max(len(word) - 1, 1))]
            pieces += [f"…{letter}…" for letter in word]
            continue
        words.append(word)
        if _DIGIT.search(word):
            pieces.append(f"like {_DIGIT.sub('0', word)}")
        if len(word) > 4:
            pieces += [f"{word[:4]}…", f"…{word[-3:]}"]
    return words, pieces


def hashed(batch: Batch, schema: Schema) -> Array | None:
    """For each record, rows of a hash and a value, filled up with zeros. None if no record has any entry."""
    if not any(_may_have_entries(piece, schema) for piece in batch.pieces):
        return None
    found = [entries_of(dict(record), schema) for record in batch.records()]
    entries = np.zeros((len(found), max(map(len, found), default=0), 2))
    for row, own in zip(entries, found, strict=True):
        row[: len(own), 0] = [zlib.crc32(name.encode(errors="replace")) for name in own]
        row[: len(own), 1] = list(own.values())
    return entries if entries.size else None


def _may_have_entries(piece: Sequence[Record], schema: Schema) -> bool:
    """A quick look. A table holds only plain cells of known fields."""
    if schema.settings.text or schema.saved.sparse:
        return True
    return any(type(cell) is Tags or (type(cell) is str and _PROSE.search(cell)) for cell in _distinct(piece, schema))


def _distinct(piece: Sequence[Record], schema: Schema) -> Iterator[object]:
    if isinstance(piece, Table):
        for name, cells in piece.columns.items():
            place = schema.places.get(name, -1)
            if place >= 0 and schema.columns[place].categories is not None:
                yield from set(cells)
    else:
        yield from (
            cell
            for record in piece
            for name, cell in record.items()
            if type(cell) is Tags or schema.places.get(name, 0) >= 0
        )
