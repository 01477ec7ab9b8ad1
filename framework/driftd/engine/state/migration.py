"""Carries state into another layout: after it has grown, or under a model with other parts and plugin versions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.frames import Frame
from driftd.contracts.plugin import Array, Plugin, Stored
from driftd.engine.parts import NEW
from driftd.engine.state.description import Description, Section
from driftd.engine.state.layout import PAGE, Region
from driftd.errors import DriftdError, first_line

Axes = Mapping[str, Sequence[int]]
"""For each dimension whose tracks, or other experts, have changed: where each member was before, or `NEW`."""
_GROWING = ("outputs", "features")


def changed_axes(saved: Mapping[str, Sequence[int]], now: Mapping[str, Sequence[int]], origins: Sequence[int]) -> Axes:
    """``origins`` has, for each of today's parts, its number among the saved ones or `NEW`."""
    axes = {}
    for dimension in now.keys() & saved.keys():
        before = {number: position for position, number in enumerate(saved[dimension]) if number != NEW}
        found = [before.get(origins[number] if number >= 0 else number, NEW) for number in now[dimension]]
        if found != list(range(len(saved[dimension]))):
            axes[dimension] = found
    return axes


def copy_into(target: Array, array: Array, dimensions: Sequence[object], axes: Axes, *, skips_new: bool = True) -> None:
    """Put an array in the front of another, with each member in its new place.

    A new member is left as it is or, without ``skips_new``, takes the cells of the last one.
    """
    wanted: Any = True
    for axis, dimension in enumerate(dimensions):
        if isinstance(dimension, str) and dimension in axes:
            members = np.array(axes[dimension], np.intp)
            array = array.take(members, axis)
            if skips_new:
                wanted = wanted & (members != NEW).reshape(-1, *[1] * (array.ndim - axis - 1))
    front: Any = (..., *map(slice, map(min, array.shape, target.shape)))
    np.copyto(target[front], array[front], where=wanted)


class _Move(NamedTuple):
    """One of today's sections, and the saved one from which it takes its state."""

    target: int
    source: int
    axes: Axes


class Migration:
    """From one description to one region. What can be is worked out only once, since many keys may take it."""

    def __init__(
        self, saved: Description, origins: Sequence[int], region: Region, blame: Callable[[type], str]
    ) -> None:
        self._size, self._sections, self._region, self._blame = saved.size, saved.sections, region, blame
        sources = {(s.name, owner): n for n, s in enumerate(saved.sections) for owner in s.owners or (None,)}
        self._moves = []
        for target, section in enumerate(region.sections):
            owners: list[Any] = [origins[number] for number in section.owners] or [None]
            found = (sources[section.name, owner] for owner in owners if (section.name, owner) in sources)
            source = next((n for n in found if _plugin_of(saved.sections[n]) == _plugin_of(section)), None)
            if source is not None:
                axes = changed_axes(saved.sections[source].members, section.members, origins)
                self._moves.append(_Move(target, source, axes))
        self._changed = [move for move in self._moves if move.axes]
        self._is_copy = all(saved.sections[m.source].version == region.sections[m.target].version for m in self._moves)
        is_same = list(saved.sections) == region.sections and saved.size == region.size
        self._is_unchanged = is_same and all(move == (n, n, {}) for n, move in enumerate(self._moves))
        self._is_unchanged &= len(self._moves) == len(region.sections)
        self._uses = 0
        self._halves: tuple[NDArray[np.intp], NDArray[np.uint32]] | None = None

    def row(self, cells: Array, fresh: Array) -> Array:
        """A key's row, with all that it can take from the saved cells. It may be those themselves."""
        if self._is_unchanged:
            return cells
        row, self._uses = fresh.copy(), self._uses + 1
        if self._uses == 1 or not self._is_copy:
            self._carry_row(cells, row)
        else:
            targets, sources = self._halves = self._halves or self._trace(len(row))
            row.view(np.uint32)[targets] = cells.view(np.uint32)[sources]
        self.admit(lambda source: self._sections[source].arrays(cells), row)
        return row

    def _trace(self, size: int) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
        """Carrying over the position of each half cell, in place of its value, shows where it goes."""
        nowhere = np.iinfo(np.uint32).max
        found = np.full(2 * size, nowhere, np.uint32)
        self._carry_row(np.arange(2 * self._size, dtype=np.uint32).view(np.float64), found.view(np.float64))
        targets = np.flatnonzero(found != nowhere)
        return targets, found[targets]

    def _carry_row(self, cells: Array, row: Array) -> None:
        for move in self._moves:
            saved, targets = self._sections[move.source].arrays(cells), self._region.sections[move.target].arrays(row)
            self._carry(move, saved, targets, may_adopt=False)

    def carry(self, saved: Callable[[int], dict[str, Array]], targets: Sequence[dict[str, Array]]) -> None:
        """For shared state. ``saved`` gives a section's arrays, of which a large one is taken over if it fits."""
        for move in self._moves:
            self._carry(move, saved(move.source), targets[move.target], may_adopt=True)

    def _carry(self, move: _Move, saved: dict[str, Array], targets: dict[str, Array], may_adopt: bool) -> None:
        before, frame = self._sections[move.source], self._region.frames[move.target].frame
        if before.version != self._region.sections[move.target].version:
            saved = self._upgraded(frame, before.version, saved)
        states = {name: getattr(type(frame), name) for name in targets if before.plugin or name in saved}
        for name, state in states.items():
            if name not in saved or not _fits(frame, state, np.shape(saved[name]), targets[name].shape, move.axes):
                if before.plugin and before.plugin == self._region.sections[move.target].plugin and not move.axes:
                    problem = f"the saved state {name!r} of {self._blame(type(frame))} no longer fits"
                    raise DriftdError(f"{problem}; it needs a new version and migrate()")
                return  # it has a reason not to fit, such as other options, and starts afresh
        for name, state in states.items():
            array, target = np.asarray(saved[name]), targets[name]
            is_whole = (array.shape, array.dtype) == (target.shape, target.dtype) and not move.axes
            if may_adopt and is_whole and state.scope == "partition" and _is_large(array):
                targets[name] = array
            else:
                rows = slice(int(saved[state.filled])) if state.filled else ...
                copy_into(target, array[rows], state.dimensions, move.axes)

    def admit(self, saved: Callable[[int], dict[str, Array]], row: Array) -> None:
        """Tell each frame whose tracks, or other experts, have changed."""
        if self._changed:
            before = {section.name: saved(n) for n, section in enumerate(self._sections) if not section.owners}
            for move in self._changed:
                if "tracks" in move.axes and isinstance((placed := self._region.frames[move.target]).frame, Frame):
                    placed.bind(row).admit(np.array(move.axes["tracks"]) == NEW, before)

    def _upgraded(self, plugin: Plugin, version: int, saved: dict[str, Array]) -> dict[str, Array]:
        """The arrays that another version of a plugin saved, as this version wants them."""
        try:
            if version > plugin.version:
                raise NotImplementedError
            return plugin.migrate(version, saved)
        except Exception as error:
            reason = "it cannot migrate that" if isinstance(error, NotImplementedError) else first_line(error)
            problem = f"is at version {plugin.version} but saved version {version}"
            raise DriftdError(f"{self._blame(type(plugin))} {problem}: {reason}") from error


def _plugin_of(section: Section) -> str:
    return section.plugin.partition(":")[0]


def _is_large(array: Array) -> bool:
    return array.nbytes >= 8 * PAGE and array.flags.c_contiguous


def _fits(frame: object, state: Stored, saved: Sequence[int], now: Sequence[int], axes: Axes) -> bool:
    """A dimension that a number or an option gives must be the same. One that is computed or given may grow."""
    if len(saved) != len(now):
        return False
    for dimension, before, after in zip(state.dimensions, saved, now, strict=True):
        if isinstance(dimension, str) and dimension in axes:
            if max(axes[dimension], default=NEW) >= before or (not before and after):
                return False
        elif before != after and dimension not in _GROWING:
            is_given = isinstance(dimension, str) and not hasattr(type(frame), dimension)
            if before > after or not (callable(dimension) or is_given):
                return False
    return True
