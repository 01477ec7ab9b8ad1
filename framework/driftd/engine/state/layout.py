"""Where the state of one stage lies: in each key's row, and in what the keys of a partition share."""

import mmap
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from driftd.contracts.frames import Frame
from driftd.contracts.options import identify
from driftd.contracts.plugin import Array, Plugin, Shape, Stored, declared
from driftd.engine.state.description import Description, Section
from driftd.jit.frames import LINE, Place, PlacedFrame, aligned_zeros

PAGE = 4096
"""Cells in a page of shared state. An array of that size or more has its own memory, and starts a page when saved."""


def untouched_zeros(size: int) -> Array:
    """Cells that take memory only as they are written. NumPy's own would take it in huge pages."""
    return np.frombuffer(mmap.mmap(-1, 8 * max(size, 1), access=mmap.ACCESS_COPY), np.float64)[:size]


class Region:
    """The sections of one scope, each with its frame."""

    def __init__(self) -> None:
        self.size = 0
        self.sections: list[Section] = []
        self.frames: list[PlacedFrame] = []

    def add(self, section: Section, placed: PlacedFrame) -> None:
        self.sections.append(section)
        self.frames.append(placed)

    def fill(self, arrays: Sequence[Mapping[str, Array]], row: Array) -> None:
        """Give the arrays of each section, which are zeros, their first values."""
        for placed, own in zip(self.frames, arrays, strict=True):
            for name, array in own.items():
                if fill := getattr(type(placed.frame), name).fill:
                    array[...] = fill
        for placed in self.frames:
            if isinstance(placed.frame, Frame) and type(placed.frame).set_first_values is not Frame.set_first_values:
                placed.bind(row).set_first_values()


class Layout:
    """What `Stage.lay_out` fills in; see the protocol of the same name."""

    def __init__(self, addresses: Mapping[type, Sequence[int]]) -> None:
        self._addresses = addresses
        self.keys, self.shared = Region(), Region()
        self.placed: list[PlacedFrame] = []
        self.room: dict[str, int | Sequence[int]] = {}
        self.migrations: weakref.WeakKeyDictionary[Description, Any] = weakref.WeakKeyDictionary()
        """Into this layout, by the description that each starts from."""
        self._large: list[tuple[dict[str, Place], str]] = []
        self.set_sizes(1, 1, ())

    @property
    def size(self) -> int:
        return self.keys.size

    def set_sizes(self, outputs: int, features: int, tracks: Sequence[int]) -> None:
        self._sizes: dict[str, Any] = {"outputs": outputs, "features": features, "tracks": tracks}

    def make_room(self, **dimensions: int | Sequence[int]) -> None:
        self.room |= dimensions

    def is_compiled(self, plugin: object) -> bool:
        return type(plugin) in self._addresses

    def place(
        self, name: str, frame: object, *, owners: Sequence[int] = (), shared: bool = False, **dimensions: Any
    ) -> PlacedFrame:
        given, region = self._sizes | dimensions, self.shared if shared else self.keys
        sizes = {dimension: size if isinstance(size, int) else len(size) for dimension, size in given.items()}
        shape = Shape(*(sizes.pop(dimension) for dimension in Shape._fields))
        placed = PlacedFrame(frame, shape, region.size, self._addresses.get(type(frame), ()), sizes)
        self.placed.append(placed)
        region.size = placed.end
        states = declared(type(frame), Stored)
        used = {dimension for state in states.values() for dimension in state.dimensions}
        members = {d: tuple(parts) for d, parts in given.items() if d in used and not isinstance(parts, int)}
        id_, version = (identify(frame), frame.version) if isinstance(frame, Plugin) else ("", 1)
        section = Section(name, tuple(owners), id_, version, members, dict(placed.places))
        if placed.places or id_:
            region.add(section, placed)
        if places := self._place_shared(placed, states):
            self.shared.add(msgspec.structs.replace(section, places=places), placed)
        return placed

    def _place_shared(self, placed: PlacedFrame, states: Mapping[str, Stored]) -> dict[str, Place]:
        places: dict[str, Place] = {}
        for name, state in states.items():
            if state.scope == "partition":
                start = self.shared.size + (-self.shared.size % LINE if state.dimensions else 0)
                place = places[name] = Place(start, state.shape(placed.frame, placed.shape), state.single)
                if place.end - start < PAGE:
                    self.shared.size = place.end
                else:
                    self._large.append((places, name))
        return places

    def close(self, stage: str) -> None:
        """Work out the row of a key that has learned nothing, and where the large shared arrays are saved."""
        end = self.shared.size
        for places, name in self._large:
            places[name] = places[name]._replace(offset=end + -end % PAGE)
            end = places[name].end
        self.shared_description = Description(stage, None, end, tuple(self.shared.sections))
        self.description = Description(stage, None, self.size, tuple(self.keys.sections))
        self.fresh = np.zeros(self.size)
        self.keys.fill([section.arrays(self.fresh) for section in self.keys.sections], self.fresh)


class SharedArrays:
    """A partition's arrays for one layout. The small ones lie in one row."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self.row = layout, aligned_zeros(layout.shared.size)
        self.arrays = [
            {name: self._new(place) for name, place in section.places.items()} for section in layout.shared.sections
        ]
        """For each section. `Migration` may put a saved array in the place of a large one."""
        layout.shared.fill(self.arrays, self.row)
        self.connect(layout)
        for placed in layout.shared.frames:
            if isinstance(placed.frame, Frame):
                placed.bind(self.row).set_first_shared()

    def is_large(self, place: Place) -> bool:
        return place.offset >= len(self.row) and place.end - place.offset >= PAGE

    def _new(self, place: Place) -> Array:
        if not self.is_large(place):
            return place.view(self.row)
        return place._replace(offset=0).view(untouched_zeros(place.end - place.offset))

    def connect(self, layout: Layout) -> None:
        """Aim the plugins at their arrays. The layout may be another that has the same shared state."""
        for placed, arrays in zip(layout.shared.frames, self.arrays, strict=True):
            placed.give(**{name: array for name, array in arrays.items() if name not in placed.places})

    def regions(self) -> list[Array]:
        sections = zip(self._layout.shared.sections, self.arrays, strict=True)
        large = (arrays[name] for section, arrays in sections for name, p in section.places.items() if self.is_large(p))
        return [self.row, *(array.ravel() for array in large)]
