"""All the state of one stage in one partition: a row for each key in memory, and what the keys share."""

import weakref
import zlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array
from driftd.contracts.stacking import ObjectPredictor
from driftd.contracts.stages import Stage, Vocabulary
from driftd.engine.model import CompiledModel
from driftd.engine.parts import Parts
from driftd.engine.state.description import Description, SharedState
from driftd.engine.state.layout import Layout, SharedArrays
from driftd.engine.state.migration import Migration
from driftd.engine.state.objects import Holder
from driftd.engine.state.values import Values
from driftd.jit.frames import Place, PlacedFrame

_MOST_CACHED_CELLS = 1 << 21
"""Layouts that no key has now are kept for the next that grows, up to so many cells of their rows."""


@dataclass(eq=False)
class _Form:
    """What the keys of one shape have in common."""

    description: Description
    shape: Any
    layout: Layout
    root: PlacedFrame

    @cached_property
    def blank(self) -> Any:
        return self.root.bind(self.layout.fresh)


class StageState:
    """When the partition's shape grows, a key's row stays as it is until the key is next used."""

    def __init__(
        self, stage: Stage, model: CompiledModel, vocabulary: Vocabulary, values: Values, holders: Mapping[str, Holder]
    ) -> None:
        self.stage, self._model, self._vocabulary = stage, model, vocabulary
        self._values, self._holders = values, holders
        self.rows: list[Array] = []
        self.descriptions: list[Description] = []
        self._forms: list[_Form | None] = []
        """By slot. A row that is out of date has no form, and 0 for its addresses."""
        self.addresses = np.zeros((0, 2), np.int64)
        """Of each row, and of its table."""
        self.outdated = 0
        self.marks = [0]
        """A checksum of each shape that the partition has had. State that bears another has lost its meaning."""
        self._known_forms: weakref.WeakValueDictionary[Hashable, _Form] = weakref.WeakValueDictionary()
        self._layouts: dict[Hashable, tuple[Layout, PlacedFrame]] = {}
        shape = stage.resumed(stage.shape_type(), {}) if stage.shape_type else None
        self.form: _Form
        """That of a new key."""
        if not stage.shape_per_key:
            self._mark(shape)
        self._lay_out_partition(shape)

    def view(self, slot: int) -> Any:
        """The stage as an ordinary object, with the state of one key."""
        return self.form_at(slot).root.bind(self.rows[slot])

    def view_of_partition(self) -> Any:
        """The same with no key, for what they share."""
        return self.form.blank

    def form_at(self, slot: int) -> _Form:
        if self._forms[slot] is None:
            self.bring_up_to_date(np.array([slot]))
        return self._forms[slot]  # type: ignore[return-value]

    def add(self, saved: tuple[Description, Array] | None, parts: Parts) -> None:
        """Give the next slot a saved row, which it takes over. One from another line of shapes starts afresh."""
        slot, form = len(self.rows), self.form
        if slot == len(self.addresses):
            self.addresses = np.concatenate([self.addresses, np.zeros((slot + 1, 2), np.int64)])
        if saved and self.stage.shape_per_key:
            form = self._form_of(msgspec.convert(saved[0].shape, self.stage.shape_type))
        elif saved and saved[0].shape not in self.marks:
            saved = None
        row = self._carried(*saved, parts, form.layout) if saved else form.layout.fresh.copy()
        self.rows.append(row)
        self.descriptions.append(form.description)
        self._forms.append(form)
        self.addresses[slot] = row.ctypes.data, form.root.address

    def reset(self, slot: int) -> None:
        self._put(slot, self.form, self.form.layout.fresh.copy())

    def detach(self, slot: int) -> None:
        """Leave a row to whoever else holds it. One that is out of date never changes."""
        if form := self._forms[slot]:
            self._put(slot, form, self.rows[slot].copy())

    def remove(self, slot: int) -> None:
        """The last row takes over the slot."""
        self.outdated -= self._forms[slot] is None
        self.addresses[slot] = self.addresses[len(self.rows) - 1]
        columns: list[list[Any]] = [self.rows, self.descriptions, self._forms]
        for column in columns:
            column[slot] = column[-1]
            column.pop()

    def reshape(self, slot: int, shape: Any) -> None:
        """Give a key, or the whole partition, a shape that has grown."""
        if self.stage.shape_per_key:
            form, old = self._form_of(shape), self.form_at(slot).layout.description
            self._put(slot, form, self._carried(old, self.rows[slot], self._model.parts, form.layout))
        else:
            self._mark(shape)
            self.refresh(shape)

    def refresh(self, shape: Any) -> None:
        """Lay out the partition's state again, as when the vocabulary has grown."""
        if not self.stage.shape_per_key:
            old, shared = self.form, self.shared
            self._lay_out_partition(shape)
            self._carry_shared(old.layout.shared_description, self._model.parts, shared.arrays.__getitem__)
            is_same = old.description.sections == self.form.description.sections
            current = np.flatnonzero(self.addresses[: len(self.rows), 0]).tolist()
            self.addresses[current, 1] = self.form.root.address
            for slot in current:
                self._forms[slot] = self.form if is_same else None
            if not is_same:
                self.addresses[:], self.outdated = 0, len(self.rows)

    def bring_up_to_date(self, slots: NDArray[np.int64]) -> None:
        for slot in np.unique(slots[self.addresses[slots, 0] == 0]).tolist():
            row = self._carried(self.descriptions[slot], self.rows[slot], self._model.parts, self.form.layout)
            self._put(slot, self.form, row)

    def export_shared(self) -> SharedState | None:
        """Its cells are no copies. None if the keys share nothing."""
        has_shape = self.stage.shape_type and not self.stage.shape_per_key
        if not (has_shape or self.form.layout.shared.sections):
            return None
        return SharedState(self.form.shape, self.marks, self.form.layout.shared_description, self.shared.regions())

    def import_shared(self, saved: SharedState, parts: Parts) -> None:
        """Take over what a model with these parts has saved, in one region. It must come before any key."""
        shape, self.marks = msgspec.convert(saved.shape, self.stage.shape_type), list(saved.marks)
        if (resumed := self.stage.resumed(shape, self._model.parts.former_ids(parts))) != shape:
            self._mark(resumed)
        self._lay_out_partition(resumed)
        self._carry_shared(saved.description, parts, lambda n: saved.description.sections[n].arrays(saved.regions[0]))

    def copy_shared(self, source: "StageState") -> None:
        """Copy what the keys of another share, which has the same model. This one must have no key."""
        if self.marks != source.marks or self.form.description.size != source.form.description.size:
            self.marks = list(source.marks)
            self._lay_out_partition(source.form.shape)
        for own, theirs in zip(self.shared.regions(), source.shared.regions(), strict=True):
            own[:] = theirs

    def _put(self, slot: int, form: _Form, row: Array) -> None:
        self.outdated -= self._forms[slot] is None
        self.rows[slot], self.descriptions[slot], self._forms[slot] = row, form.description, form
        self.addresses[slot] = row.ctypes.data, form.root.address

    def _mark(self, shape: Any) -> None:
        if shape is not None:
            self.marks = [*self.marks, zlib.crc32(msgspec.msgpack.encode(shape), self.marks[-1])]

    def _lay_out(self, sizes: Any) -> tuple[Layout, PlacedFrame]:
        setup, layout = self._model.setup, Layout(self._model.addresses[self.stage.name])
        outputs = len(self._vocabulary.classes) if setup.classify else setup.targets
        layout.set_sizes(outputs, self._vocabulary.width + 1, range(len(setup.tracks)))
        root: Any = self.stage.lay_out(layout, sizes, self._vocabulary)
        for section, placed in zip(layout.keys.sections, layout.keys.frames, strict=True):
            if isinstance(placed.frame, ObjectPredictor):
                vars(placed.frame)["_holder"] = self._holders[self._model.parts.ids[section.owners[0]]]
        layout.close(self.stage.name)
        root.give(row=Place(0, (layout.size,)), fresh_row=layout.fresh)
        self._values.make_room(layout.room)
        return layout, root

    def _lay_out_partition(self, shape: Any) -> None:
        sizes = self.stage.sizes_of(shape) if self.stage.shape_per_key else shape
        layout, root = self._lay_out(sizes)
        self.shared = SharedArrays(layout)
        self.form = _Form(msgspec.structs.replace(layout.description, shape=self.marks[-1]), shape, layout, root)
        self._connect()

    def _connect(self) -> None:
        """Aim the form of a new key at the shared arrays. Where each key has a shape, there must be no key yet."""
        shape, layout, root = self.form.shape, self.form.layout, self.form.root
        root.share(self.shared.row)
        self.shared.connect(layout)
        if self.stage.shape_per_key:
            self._layouts = {self.stage.sizes_of(shape): (layout, root)}
            self._known_forms.clear()
            self.form = self._form_of(shape)

    def _form_of(self, shape: Any) -> _Form:
        if (form := self._known_forms.get(shape)) is None:
            sizes = self.stage.sizes_of(shape)
            laid_out = self._layouts.pop(sizes) if sizes in self._layouts else self._lay_out(sizes)
            layout, root = self._layouts[sizes] = laid_out
            root.share(self.shared.row)
            self.shared.connect(layout)
            while sum(cached.size for cached, _ in self._layouts.values()) > _MOST_CACHED_CELLS + layout.size:
                del self._layouts[next(iter(self._layouts))]
            description = msgspec.structs.replace(layout.description, shape=shape)
            form = self._known_forms[shape] = _Form(description, shape, layout, root.clone())
            form.root.give(**self.stage.given_for(shape, self._vocabulary))
        return form

    def _carried(self, description: Description, cells: Array, parts: Parts, layout: Layout) -> Array:
        if (migration := (known := layout.migrations).get(description)) is None:
            origins, blame = self._model.parts.origins(parts), self._model.setup.blame
            migration = known[description] = Migration(description, origins, layout.keys, blame)
        return migration.row(cells, layout.fresh)

    def _carry_shared(self, description: Description, parts: Parts, arrays: Any) -> None:
        origins, blame = self._model.parts.origins(parts), self._model.setup.blame
        migration = Migration(description, origins, self.form.layout.shared, blame)
        migration.carry(arrays, self.shared.arrays)
        self._connect()
        migration.admit(arrays, self.shared.row)

    def frames(self, slot: int) -> Sequence[tuple[Any, Mapping[str, Array]]]:
        """Each frame and plugin, with its arrays for a key or for the partition."""
        layout, row = self.form_at(slot).layout, self.rows[slot]
        own = zip(layout.keys.frames, (section.arrays(row) for section in layout.keys.sections), strict=True)
        shared = zip(layout.shared.frames, self.shared.arrays, strict=True)
        return [(placed.frame, arrays) for placed, arrays in (*own, *shared)]

    def all_frames(self) -> list[PlacedFrame]:
        layouts = {form.layout for form in self._forms if form}
        return [placed for layout in layouts for placed in layout.placed]
