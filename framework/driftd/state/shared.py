"""The state that a partition's keys share, as an index and pages. A checkpoint writes only the pages that differ."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftd.engine.state.description import Description, SavedShared, SharedState
from driftd.engine.state.layout import PAGE, untouched_zeros
from driftd.state import codec
from driftd.state.entries import Entries
from driftd.state.store import Change

_PAGE_BYTES = 8 * PAGE


class _Stage(msgspec.Struct):
    shape: Any
    marks: list[int]
    description: Description


class _Index(msgspec.Struct):
    """The header of the entry that explains the pages. Each stage and each object starts a page."""

    model: str
    stages: dict[str, _Stage]
    objects: dict[str, int]
    """The length in bytes of each predictor's object."""


class StoredShared:
    """Keeps a copy of what the store has, to compare with. A page of zeros is not stored."""

    def __init__(self, prefix: str) -> None:
        self.prefix, self._index_name = f"{prefix}shared/", f"{prefix}shared/index"
        self._index: bytes | None = None
        self._pages: dict[int, bytes] = {}

    @property
    def entries(self) -> int:
        """How many the store must have, once the last `changes` are committed."""
        return len(self._pages) + (self._index is not None)

    def read(self, entries: Entries) -> SavedShared | None:
        if not (data := entries.fetch([self._index_name]).get(self._index_name)):
            return None
        self._index = entries.unpack(self._index_name, data).header
        index = msgspec.msgpack.decode(self._index, type=_Index)
        lengths = [*(8 * stage.description.size for stage in index.stages.values()), *index.objects.values()]
        starts = list(accumulate((-(-length // _PAGE_BYTES) for length in lengths), initial=0))
        pages = untouched_zeros(starts[-1] * PAGE).reshape(-1, PAGE)
        names = {f"{self.prefix}{page}": page for page in range(len(pages))}
        for name, data in entries.fetch(list(names)).items():
            pages[names[name]] = codec.unpack(name, data).cells
            self._pages[names[name]] = pages[names[name]].tobytes()
        regions = (pages[start:end].ravel() for start, end in pairwise(starts))
        stages = {
            name: SharedState(s.shape, s.marks, s.description, [next(regions)]) for name, s in index.stages.items()
        }
        objects = {id_: next(regions).tobytes()[:length] for id_, length in index.objects.items()}
        return SavedShared(entries.parts(index.model), stages, objects)

    def changes(self, shared: SavedShared, model: str) -> list[tuple[str, Change]]:
        stages = {name: _Stage(s.shape, list(s.marks), s.description) for name, s in shared.stages.items()}
        lengths = {id_: len(saved) for id_, saved in shared.objects.items()}
        regions = [region.view(np.uint8) for stage in shared.stages.values() for region in stage.regions]
        regions += [np.frombuffer(saved, np.uint8) for saved in shared.objects.values()]
        changes = list(self._changed_pages(regions))
        index = msgspec.msgpack.encode(_Index(model, stages, lengths)) if stages else None
        if index != self._index:
            changes.append((self._index_name, partial(codec.pack, self._index_name, index) if index else None))
        self._index = index
        return changes

    def _changed_pages(self, regions: list[NDArray[np.uint8]]) -> Iterator[tuple[str, Change]]:
        before, self._pages, zeros = self._pages, {}, bytes(_PAGE_BYTES)
        pages = (
            region[start : start + _PAGE_BYTES] for region in regions for start in range(0, len(region), _PAGE_BYTES)
        )
        for number, page in enumerate(pages):
            if (now := page.tobytes().ljust(_PAGE_BYTES, b"\0")) != zeros:
                self._pages[number], name = now, f"{self.prefix}{number}"
                if now != before.pop(number, None):
                    yield name, partial(codec.pack, name, b"", np.frombuffer(now))
        yield from ((f"{self.prefix}{number}", None) for number in before)
