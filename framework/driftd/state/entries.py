"""Reading the entries of one partition of a store, and writing its keys.

A key's header is the fingerprint of the model and a description for each stage. Its arrays are the stages' rows.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

import msgspec

from driftd.contracts.plugin import Array
from driftd.engine.parts import Parts
from driftd.engine.state.description import Description, SavedKey
from driftd.state import codec
from driftd.state.migrations import Migrations

_MOST_HEADERS = 256
"""So many distinct headers are worked out only once."""


class Entries:
    """One partition of a store."""

    def __init__(self, fetch: Callable[[list[str]], dict[str, bytes]], models: Mapping[str, Parts]) -> None:
        """``models`` are those that may have written an entry; see `Head.models`."""
        self.fetch, self._models, self.unpack = fetch, models, Migrations(self.parts).unpack
        self._header = lru_cache(_MOST_HEADERS)(lambda *header: msgspec.msgpack.encode(header))
        self._described = lru_cache(_MOST_HEADERS)(msgspec.msgpack.Decoder(tuple[str, list[Description]]).decode)

    def encode_key(self, name: str, model: str, descriptions: Sequence[Description], rows: Sequence[Array]) -> bytes:
        return codec.pack(name, self._header(model, descriptions), *rows)

    def decode_key(self, name: str, data: bytes) -> SavedKey:
        entry = self.unpack(name, data)
        model, descriptions = self._described(entry.header)
        ends = accumulate(description.size for description in descriptions)
        rows = {d.stage: (d, entry.cells[end - d.size : end].copy()) for d, end in zip(descriptions, ends, strict=True)}
        return SavedKey(self.parts(model), rows)

    def parts(self, fingerprint: str) -> Parts:
        if fingerprint not in self._models:
            raise codec.CorruptError("it was written by a model that the checkpoint's head does not know")
        return self._models[fingerprint]
