"""State outside the engine: cells, and a description that names everything in them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from driftd.contracts.plugin import Array
from driftd.engine.parts import Parts
from driftd.jit.frames import Place


class Section(msgspec.Struct, frozen=True, array_like=True):
    """The state of one frame or plugin."""

    name: str
    owners: tuple[int, ...]
    """The numbers of the parts that it belongs to."""
    plugin: str
    """Its id; empty for a frame."""
    version: int
    members: dict[str, tuple[int, ...]]
    """For each dimension that counts parts, their numbers."""
    places: dict[str, Place]

    def arrays(self, cells: Array) -> dict[str, Array]:
        return {name: place.view(cells) for name, place in self.places.items()}


class Description(msgspec.Struct, eq=False, weakref=True, array_like=True):
    """What the cells of one stage mean. Keys that are alike share one."""

    stage: str
    shape: Any
    """That of a key that has its own. Otherwise it is the mark of the partition's; see `StageState.marks`."""
    size: int
    sections: tuple[Section, ...]


class SavedKey(NamedTuple):
    """A key as a store gives it back."""

    parts: Parts
    """Those of the model that wrote it."""
    rows: Mapping[str, tuple[Description, Array]]
    """By stage."""


class SharedState(NamedTuple):
    """What a partition's keys share in one stage."""

    shape: Any
    marks: Sequence[int]
    description: Description
    regions: Sequence[Array]
    """The cells. Each region but the last is followed by zeros up to the end of a page."""


class SavedShared(NamedTuple):
    """All that a partition's keys share."""

    parts: Parts
    stages: Mapping[str, SharedState]
    objects: Mapping[str, bytes]
    """Those of the predictors that keep one, by their ids."""


class SavedRecords(NamedTuple):
    """The kept values of some waiting records."""

    parts: Parts
    marks: Mapping[str, int]
    members: Mapping[str, Sequence[int]]
    values: dict[str, dict[str, Array]]
    """By stage and name, with a row for each record."""
