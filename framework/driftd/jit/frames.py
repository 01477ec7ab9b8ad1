"""Frames: objects with named arrays, which both Python and compiled code can use.

A plugin is a frame, and so are the engine's own structures. Compiled code sees a frame as two
pointers: one to a key's row of floats, and one to a table of integers that says where each field
lies. Interpreted code sees an ordinary object whose arrays are views of the same row.
"""

import copy
import functools
import math
import struct
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.frames import Field, Given
from driftd.contracts.options import option_types
from driftd.contracts.plugin import Array, Duration, Plugin, Shape, Stored, declared

# A table starts with a flag that is set when the frame's plugin raises, the addresses of its compiled
# methods, and its `Shape`. Each field follows with its offset, address or value, and four dimensions.
RAISED, METHODS, SHAPE, FIELDS, FIELD_SIZE = 0, 1, 4, 7, 5

LINE = 8
"""The cells in a cache line."""


@functools.cache
def fields(cls: type) -> dict[str, Field]:
    """The fields that compiled code can reach, in the order of the table."""
    found = {
        name: Field("stored" if state.scope in ("key", "operation") else "apart", state.dimensions, state.single)
        for name, state in declared(cls, Stored).items()
    }
    found |= {name: given.field for name, given in declared(cls, Given).items()}
    if issubclass(cls, Plugin):
        found |= {name: field for name, kind in option_types(cls).items() if (field := _option_field(kind))}
    return found


def _option_field(kind: Any) -> Field | None:
    if typing.get_origin(kind) is Literal:
        return Field("choice", typing.get_args(kind))
    if typing.get_origin(kind) is tuple:
        return Field("floats", ("numbers",))
    return {int: Field("int"), bool: Field("bool"), float: Field("float"), Duration: Field("float")}.get(kind)


def prefetch(row: Array, cell: int) -> None:
    """Compiled, this asks the processor to start loading a cell that will soon be needed."""


class Place(NamedTuple):
    """Where a stored array lies in a row."""

    offset: int
    shape: tuple[int, ...]
    single: bool = False
    """True if it holds float32, two to a cell."""

    @property
    def end(self) -> int:
        size = math.prod(self.shape)
        return self.offset + ((size + 1) // 2 if self.single else size)

    def view(self, row: NDArray[Any]) -> NDArray[Any]:
        cells = row[self.offset : self.end]
        return (cells.view(np.float32)[: math.prod(self.shape)] if self.single else cells).reshape(self.shape)


def aligned_zeros(size: int) -> Array:
    """A row that starts on a cache line, so that wide loads from it do not straddle two."""
    cells = np.zeros(size + LINE)
    start = -cells.ctypes.data // 8 % LINE
    return cells[start : start + size]


class PlacedFrame:
    """A frame with its stored arrays placed in a row from ``start`` on, and the table that says so."""

    def __init__(
        self,
        frame: Any,
        shape: Shape,
        start: int = 0,
        addresses: Sequence[int] = (),
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        """``sizes`` are those of the dimensions that are not in ``shape``, and that the frame does not have itself."""
        self.frame, self.start, self.end = copy.copy(frame), start, start
        vars(self.frame).update(sizes or {})
        self.places: dict[str, Place] = {}
        self.shape = shape
        self._apart: dict[str, Array] = {}
        self._fields = fields(cast(type, type(frame)))
        self._at = {name: FIELDS + FIELD_SIZE * index for index, name in enumerate(self._fields)}
        self._parts: dict[str, PlacedFrame | list[PlacedFrame]] = {}
        self._rows: dict[str, Place] = {}
        self._alive: dict[str, object] = {}  # what the table points to
        self.table = np.zeros(FIELDS + FIELD_SIZE * len(self._fields), np.int64)
        self.table[METHODS : METHODS + len(addresses)] = addresses
        self.table[SHAPE:FIELDS] = shape
        self.address: int = self.table.ctypes.data
        for name, state in declared(type(frame), Stored).items():
            if state.scope == "key":
                place = self.places[name] = Place(self.end, state.shape(self.frame, shape), state.single)
                self._write(name, place.offset, *place.shape)
                self.end = place.end
            elif state.scope == "scratch":
                place = Place(0, state.shape(self.frame, shape), state.single)
                self.give(**{name: place.view(aligned_zeros(place.end))})
        if isinstance(frame, Plugin):
            self.give(**{name: getattr(frame, name) for name in option_types(type(frame)) if name in self._fields})

    def clone(self) -> "PlacedFrame":
        twin = copy.copy(self)
        twin.frame, twin.table, twin._alive = copy.copy(self.frame), self.table.copy(), dict(self._alive)
        twin._parts, twin.address = dict(self._parts), twin.table.ctypes.data
        return twin

    def give(self, **values: Any) -> None:
        """Set fields that live outside the row. Arrays are used in place, not copied."""
        for name, value in values.items():
            kind, detail, _ = self._fields[name]
            if kind in ("part", "shared"):
                self._parts[name] = value
                self._write(name, value.address)
                continue
            if kind == "parts":
                self._parts[name] = value
                self.point(name, np.array([(0, placed.address) for placed in value], np.int64))
                continue
            if kind == "stored":
                self._rows[name] = value
                self._write(name, value.offset, *value.shape)
                continue
            if kind == "apart":
                self._apart[name] = value
                self.point(name, value)
                continue
            if kind in ("floats", "ints"):
                value = np.ascontiguousarray(value, np.float64 if kind == "floats" else np.int64)
                self.point(name, value)
            elif kind == "float":
                self._write(name, *struct.unpack("q", struct.pack("d", value)))
            else:
                self._write(name, detail.index(value) if kind == "choice" else value)
            setattr(self.frame, name, value)

    def share(self, row: Array) -> None:
        """Say in which row its shared parts lie."""
        self._alive["shared row"] = row
        for name, held in self._parts.items():
            if self._fields[name].kind == "shared" and isinstance(held, PlacedFrame):
                self._write(name, held.address, row.ctypes.data)

    def point(self, name: str, array: NDArray[Any]) -> None:
        """Aim a field at an array. For parts, each row is a data address and a table address."""
        self._alive[name] = array
        self._write(name, array.ctypes.data, *array.shape)

    def _write(self, name: str, *entry: int) -> None:
        self.table[self._at[name] : self._at[name] + len(entry)] = entry

    def bind(self, row: Array) -> Any:
        """The frame as interpreted code sees it."""
        bound = object.__new__(type(self.frame))
        vars(bound).update(vars(self.frame), _arrays=_Attributes(self, row))
        return bound


class _Attributes(dict[str, Any]):
    """The arrays and the parts of a bound frame. Each is made when it is first asked for."""

    def __init__(self, placed: PlacedFrame, row: Array) -> None:
        self._placed, self._row = placed, row

    def __missing__(self, name: str) -> Any:
        placed = self._placed
        found: Any
        if place := placed.places.get(name) or placed._rows.get(name):
            found = place.view(self._row)
        elif name in placed._apart:
            return placed._apart[name]
        elif isinstance(held := placed._parts[name], list):
            found = [part.bind(self._row) for part in held]
        else:
            found = held.bind(placed._alive["shared row"] if placed._fields[name].kind == "shared" else self._row)  # type: ignore[arg-type]
        self[name] = found
        return found
