"""The bytes of one checkpoint entry: a versioned, checksummed header and plain arrays.

    "DRFD" | version, u16 | CRC-32, u32 | body length, u32 | the body as one LZ4 block
    body: header length, u32 | header | arrays

Numbers are little-endian. The CRC covers the entry's name, in UTF-8, and all that follows the CRC;
in version 1 it leaves out the name. The header is a MessagePack map. Its "arrays" lists a section, a
name and a shape for each float64 array, in the order in which they follow. Windows that have yet to
fill are zeros, so a young key, the commonest kind among many, compresses best.
"""

import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import lz4.block
import msgspec
import numpy as np

from driftd.contracts.plugin import Array
from driftd.errors import DriftdError
from driftd.jit.frames import Place

VERSION = 3

Sections = dict[str, dict[str, Array]]

_MAGIC = b"DRFD"
_START = struct.Struct("<4sHI")


class CorruptError(DriftdError):
    """A checkpoint is damaged, or was written by a later release."""


class Unpacked(NamedTuple):
    """An entry whose checksum holds."""

    version: int
    header: bytes
    cells: Array

    def fields(self) -> dict[str, Any]:
        return msgspec.msgpack.decode(self.header, type=dict[str, Any])

    def split(self) -> tuple[dict[str, Any], Sections]:
        """The header's fields, and the arrays by section and name."""
        fields = self.fields()
        sections = places_of(fields.pop("arrays")).items()
        return fields, {
            section: {n: place.view(self.cells) for n, place in named.items()} for section, named in sections
        }


def pack(name: str, header: bytes, *cells: Array) -> bytes:
    body = b"".join([struct.pack("<I", len(header)), header, *(part.astype("<f8", copy=False).data for part in cells)])
    rest: bytes = lz4.block.compress(body)
    return _START.pack(_MAGIC, VERSION, zlib.crc32(rest, zlib.crc32(name.encode()))) + rest


def places_of(arrays: Iterable[tuple[str, str, tuple[int, ...]]]) -> dict[str, dict[str, Place]]:
    """Where each array lies among the cells, by section."""
    places: dict[str, dict[str, Place]] = {}
    start = 0
    for section, name, shape in arrays:
        place = places.setdefault(section, {})[name] = Place(start, tuple(shape))
        start = place.end
    return places


def joined(fields: Mapping[str, Any], sections: Sections) -> Unpacked:
    """The reverse of `Unpacked.split`."""
    arrays = [(section, field, array) for section, named in sections.items() for field, array in named.items()]
    cells = np.concatenate([np.zeros(0), *(array.ravel() for *_, array in arrays)])
    shapes = [(section, field, array.shape) for section, field, array in arrays]
    return Unpacked(VERSION, msgspec.msgpack.encode({**fields, "arrays": shapes}), cells)


def encoder(name: str, fields: Mapping[str, Any], sections: Sections) -> Callable[[], bytes]:
    """Takes a copy now, and compresses it when called."""
    return partial(pack, name, *joined(fields, sections)[1:])


def unpack(name: str, data: bytes) -> Unpacked:
    if len(data) < _START.size + 4 or not data.startswith(_MAGIC):
        raise CorruptError("it is not a driftd checkpoint entry")
    _, version, checksum = _START.unpack_from(data)
    if not 1 <= version <= VERSION:
        raise CorruptError(f"it has format version {version}, and this driftd reads only up to {VERSION}")
    rest = data[_START.size :]
    if zlib.crc32(rest, zlib.crc32(name.encode()) if version > 1 else 0) != checksum:
        raise CorruptError("its checksum is wrong")
    body = lz4.block.decompress(rest)
    end = 4 + struct.unpack_from("<I", body)[0]
    return Unpacked(version, body[4:end], np.frombuffer(body, "<f8", offset=end).astype(np.float64))


def renamed(data: bytes, name: str, new_name: str) -> bytes:
    """An entry with the checksum of another name. One that is damaged stays so."""
    if name == new_name or len(data) < _START.size:
        return data
    magic, version, checksum = _START.unpack_from(data)
    rest = data[_START.size :]
    if version > 1 and zlib.crc32(rest, zlib.crc32(name.encode())) == checksum:
        return _START.pack(magic, version, zlib.crc32(rest, zlib.crc32(new_name.encode()))) + rest
    return data
