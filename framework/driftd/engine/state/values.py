"""The named values of operations, and the kept values of the records that wait for a label."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array, Shape, declared
from driftd.contracts.stages import Reads, Setup, Stage, Value
from driftd.engine.state.migration import Axes, copy_into
from driftd.errors import UsageError
from driftd.jit.frames import Place, PlacedFrame

_BATCH_DIMENSIONS = {"targets", "classes", "columns", "explained", "explained entries", "horizons", "levels", "answer"}
"""These keep their sizes while a batch runs."""
_CHUNK_CELLS, _FEWEST_ROWS = 1 << 16, 16
"""A pass takes only as many operations as make so many cells, so that the next finds them in the processor's cache."""


class Columns(Mapping[str, Array]):
    """A table whose rows have named arrays. Each is given as a view, with the table's rows as its first dimension."""

    def __init__(self, table: Array, places: Mapping[str, Place], lengths: Mapping[str, int]) -> None:
        """``lengths`` are those of the first dimensions that have spare cells."""
        self.table, self._places, self._lengths = table, places, lengths
        self._views: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if (view := self._views.get(name)) is None:
            place = self._places[name]
            view = self.table[:, place.offset : place.end].reshape(len(self.table), *place.shape)
            view = self._views[name] = view[:, : self._lengths[name]] if name in self._lengths else view
        return view

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def rows(self, chosen: slice | NDArray[np.intp]) -> "Columns":
        return Columns(self.table[chosen], self._places, self._lengths)


def declared_values(stages: Sequence[Stage]) -> dict[str, Value]:
    """Every value that is written. Raises if a stage reads one that no earlier stage writes."""
    found: dict[str, Value] = {}
    for stage in stages:
        for name, value in declared(stage.operation, Reads).items():
            if name not in found and not isinstance(value, Value):
                raise UsageError(f"stage {stage.name!r} reads {name!r}, which no earlier stage of this model writes")
            if found.setdefault(name, value).dimensions != value.dimensions:
                raise UsageError(f"stage {stage.name!r} needs {name!r} to have the dimensions {found[name].dimensions}")
    return found


class Values:
    """A row for each operation of a chunk; and for each stage, a row of kept values for each waiting record.

    Kept row 0 stands for none.
    """

    def __init__(self, stages: Sequence[Stage], setup: Setup) -> None:
        self._stages, self._declared = stages, declared_values(stages)
        self._kept_names = {
            stage.name: [name for name, value in declared(stage.operation, Value).items() if value.kept]
            for stage in stages
        }
        self.sizes: dict[object, int] = {
            "targets": setup.targets,
            "horizons": len(setup.horizons),
            "known": len(setup.known),
        }
        self.sizes |= {"levels": len(setup.levels), "answer": 4 + len(setup.levels)}
        self._capacities = dict(self.sizes)
        self.members: dict[str, Sequence[int]] = {}
        self.categorical: list[bool] = []
        """For each column. Set it before the number of columns changes."""
        self._free: list[int] = []
        self.kept: dict[str, Columns] = {}
        self.operations = Columns(np.zeros((0, 0)), {}, {})
        self.version = 0
        """It changes whenever a table or a frame is replaced."""
        self._lay_out(1, 1)

    def make_room(self, dimensions: Mapping[str, int | Sequence[int]]) -> None:
        """Make some dimensions at least so long."""
        self.members |= {name: given for name, given in dimensions.items() if not isinstance(given, int)}
        sizes = {name: given if isinstance(given, int) else len(given) for name, given in dimensions.items()}
        self.resize(
            {name: size for name, size in sizes.items() if size > self.sizes.get(name, 0)}, len(self.operations.table)
        )

    def resize(self, sizes: Mapping[str, int], operations: int = 1) -> None:
        """So many operations are under way, and keep their values."""
        if all(self.sizes.get(name, 0) == size for name, size in sizes.items()):
            return
        for name, size in sizes.items():
            self.sizes[name], capacity = size, self._capacities.get(name, 0)
            if size > capacity:  # spare cells save a copy of every waiting record for each new category
                self._capacities[name] = size + size // 4 if capacity else size
        self._lay_out(operations, self._kept_rows)

    def start_chunk(self, wanted: int) -> int:
        """Give the first rows their first values. Returns how many operations there is room for."""
        count = min(wanted, max(_CHUNK_CELLS // len(self.fresh), _FEWEST_ROWS))
        if count > len(self.operations.table):
            self._lay_out(count, self._kept_rows)
        self.operations.table[:count] = self.fresh
        return count

    def results(self, table: Array) -> Columns:
        """Name the cells of rows that were copied from the first `result_width` columns of `operations`."""
        return Columns(table, self._result_places, self._lengths)

    def _lay_out(self, operations: int, kept_rows: int) -> None:
        """Values whose size holds for a whole batch come first, since those are its results."""
        is_result = {
            name: name != "fields" and all(isinstance(d, int) or d in _BATCH_DIMENSIONS for d in value.dimensions)
            for name, value in self._declared.items()
        }
        self._lengths = {
            name: self.sizes.get(value.dimensions[0], 0)
            for name, value in self._declared.items()
            if value.dimensions and isinstance(value.dimensions[0], str)
        }
        self._kept_rows, self.version = kept_rows, self.version + 1
        self.places = self._placed(sorted(self._declared, key=lambda name: not is_result[name]))
        self._result_places = {name: place for name, place in self.places.items() if is_result[name]}
        self.result_width = max(place.end for place in self._result_places.values())
        self.fresh = self._table(self.places, 1, None).table[0]
        self.operations = self._table(self.places, operations, self.operations)
        self.kept = {
            stage: self._table(self._placed(names), kept_rows, self.kept.get(stage))
            for stage, names in self._kept_names.items()
        }
        self.frames = {stage.name: self._frame(stage) for stage in self._stages}

    def _placed(self, names: Sequence[str]) -> dict[str, Place]:
        places, end = {}, 0
        for name in names:
            shape = tuple(
                d if isinstance(d, int) else self._capacities.get(d, 0) for d in self._declared[name].dimensions
            )
            places[name] = Place(end, shape)
            end = places[name].end
        return places

    def _table(self, places: Mapping[str, Place], rows: int, old: Columns | None) -> Columns:
        if old is not None and old._places == places and len(old.table) == rows:
            return Columns(old.table, places, self._lengths)
        width = max((place.end for place in places.values()), default=0)
        whole = Columns(np.empty((rows, width)), places, {})
        for name, cells in whole.items():
            cells[...] = self._declared[name].fill
            if old is not None and name in old:
                copy_into(cells, old[name], (), {})
        return Columns(whole.table, places, self._lengths)

    def _frame(self, stage: Stage) -> PlacedFrame:
        frame = PlacedFrame(stage.operation(), Shape(0, 0, 0))
        frame.give(categorical=self.categorical)
        for name in declared(stage.operation, Reads):
            place = self.places[name]
            exact = (self._lengths[name], *place.shape[1:]) if name in self._lengths else place.shape
            frame.give(**{name: Place(place.offset, exact)})
        return frame

    def spans(self, stage: str) -> list[tuple[int, int]]:
        """Where a stage's kept values lie in the row of an operation, in the order of their own table."""
        spans: list[tuple[int, int]] = []
        for place in map(self.places.__getitem__, self._kept_names[stage]):
            start = spans.pop()[0] if spans and spans[-1][1] == place.offset else place.offset
            spans.append((start, place.end))
        return spans

    def take_kept_row(self) -> int:
        if not self._free:
            count = self._kept_rows
            self._lay_out(len(self.operations.table), count + count // 2 + 64)
            self._free = list(range(self._kept_rows - 1, count - 1, -1))
        return self._free.pop()

    def give_back(self, kept_row: int) -> None:
        self._free.append(kept_row)

    def give_all_back(self) -> None:
        self._free = list(range(self._kept_rows - 1, 0, -1))

    def kept_values(self, kept_rows: Sequence[int]) -> dict[str, Array]:
        """Each as the last stage to keep it left it."""
        return {name: cells for kept in self.export(kept_rows).values() for name, cells in kept.items()}

    def export(self, kept_rows: Sequence[int]) -> dict[str, dict[str, Array]]:
        """A copy of the kept values of some records, by stage, without the spare cells."""
        found: dict[str, dict[str, Array]] = {}
        for stage, kept in self.kept.items():
            for name, cells in kept.rows(np.array(kept_rows, np.intp)).items():
                sizes = (d if isinstance(d, int) else self.sizes.get(d, 0) for d in self._declared[name].dimensions)
                found.setdefault(stage, {})[name] = cells[:, *map(slice, sizes)]
        return found

    def restore(self, count: int, saved: Mapping[str, Mapping[str, Array]], axes: Axes) -> list[int]:
        """Take in what `export` gave, and return the new kept rows.

        A stage that was not there takes the values of the same name that the last stage had. A part that was not there
        is taken to have said what the last member of its dimension did, which is the mix.
        """
        kept_rows = [self.take_kept_row() for _ in range(count)]
        latest = {name: array for arrays in saved.values() for name, array in arrays.items()}
        for stage, names in self._kept_names.items():
            arrays = {name: array for name, array in (latest | dict(saved.get(stage, {}))).items() if name in names}
            for name, array in list(arrays.items()):
                dimensions = zip(self._declared[name].dimensions, array.shape[1:], strict=True)
                sizes = {d: size for d, size in dimensions if isinstance(d, str) and d not in self.members}
                if any(self.sizes[d] != sizes[d] for d in sizes.keys() & {"levels", "known"}):
                    arrays[name] = array[:0]  # it was made under other options
                else:
                    self.make_room(sizes)
            rows = self._table(self.kept[stage]._places, count, None)
            for name, array in arrays.items():
                copy_into(rows[name], array, (None, *self._declared[name].dimensions), axes, skips_new=False)
            self.kept[stage].table[kept_rows] = rows.table
        return kept_rows
