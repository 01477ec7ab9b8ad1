"""Reads the known fields of a file's rows ahead of their turn. It reads no label."""

import math
from collections.abc import Iterable, Iterator

from driftd.contracts.formats import Records
from driftd.errors import BadRecordError
from driftd.pipeline.config import Config
from driftd.records.reader import Reader
from driftd.records.schema import SavedSchema, Schema
from driftd.streams.files import Chunk


def look_ahead(config: Config, chunks: Iterable[Chunk]) -> dict[str, tuple[float, float]]:
    """Returns the first and the last time of each key."""
    settings, spans = config.settings, dict[str, tuple[float, float]]()
    reader = Reader(settings, Schema(settings, (), SavedSchema(), config.notices, 0))
    for _, records in chunks:
        rows = list(_placed(reader, records))
        columns = [config.known.read(field, [flat.get(field) for *_, flat in rows]) for field in settings.known]
        config.known.look_ahead((key, time, cells) for (key, time, _), *cells in zip(rows, *columns, strict=True))
        for key, time, _ in rows:
            first, last = spans.get(key, (time, time))
            spans[key] = min(first, time), max(last, time)
    return spans


def _placed(reader: Reader, records: Records) -> Iterator[tuple[str, float, dict[str, object]]]:
    for record in records:
        if not isinstance(record, BadRecordError) and not math.isnan(time := reader.time_of(record)):
            try:
                flat = reader.flat(record)
                if (key := reader.key_of(flat)) is not None:
                    yield key, time, flat
            except (BadRecordError, ValueError):
                continue  # it is rejected when its turn comes
