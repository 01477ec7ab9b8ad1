"""Turns the entries that earlier releases wrote into today's. Each module rewrites one format as the next."""

from collections.abc import Callable

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftd.engine.parts import Parts
from driftd.state import codec
from driftd.state.migrations import format_1, format_2

_MOST_KEY_HEADERS = 1024


class Migrations:
    """Those of one partition of a store. An entry stays old there until it is next written."""

    def __init__(self, parts: Callable[[str], Parts]) -> None:
        """``parts`` gives those of a model by its fingerprint. The head needs none."""
        self._parts = parts
        self._keys: dict[bytes, tuple[bytes, NDArray[np.intp]]] = {}

    def unpack(self, name: str, data: bytes) -> codec.Unpacked:
        entry, kind = codec.unpack(name, data), name.partition("/")[2].partition("/")[0]
        if entry.version == codec.VERSION:
            return entry
        if kind == "key":
            header, order = self._keys.get(entry.header) or self._key(entry)
            return codec.Unpacked(codec.VERSION, header, entry.cells[order])
        if kind == "shared":
            index = format_2.shared_index(entry.fields(), self._parts)
            return codec.Unpacked(codec.VERSION, msgspec.msgpack.encode(index), entry.cells)
        fields, sections = entry.split()
        if kind == "page":
            fields, sections = format_1.page(fields, sections) if entry.version == 1 else (fields, sections)
            return codec.joined(*format_2.page(fields, sections, self._parts(fields["model"])))
        return codec.joined(format_2.head(format_1.head(fields) if entry.version == 1 else fields), sections)

    def _key(self, entry: codec.Unpacked) -> tuple[bytes, NDArray[np.intp]]:
        if len(self._keys) == _MOST_KEY_HEADERS:
            self._keys.clear()
        fields = entry.fields()
        fields = format_1.key(fields, self._parts(format_1.MODEL)) if entry.version == 1 else fields
        descriptions, order = format_2.key(fields, self._parts(fields["model"]))
        self._keys[entry.header] = msgspec.msgpack.encode([fields["model"], descriptions]), order
        return self._keys[entry.header]
