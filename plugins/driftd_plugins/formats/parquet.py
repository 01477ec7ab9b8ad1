from collections.abc import Iterator, Sequence
from typing import IO, Any

from driftd import BadRecordError, DriftdError, Format

_MOST_ROWS = 4096
_MOST_CELLS = 200_000


class Parquet(Format):
    """A Parquet file, a few thousand rows at a time. It needs the ``parquet`` extra."""

    name = "parquet"
    suffixes = (".parquet", ".pq")

    def read(self, file: IO[bytes]) -> Iterator[tuple[Sequence[int], list[dict[str, Any] | BadRecordError]]]:
        try:
            import pyarrow.parquet
        except ImportError:
            raise DriftdError("Parquet needs pyarrow: install driftd with its `parquet` extra") from None
        first = 1
        try:
            table = pyarrow.parquet.ParquetFile(file, pre_buffer=False, coerce_int96_timestamp_unit="us")
            # pandas saves an index that has no name. Unless it holds times, it only numbers the rows.
            fields = [
                f for f in table.schema_arrow if not f.name.startswith("__index_level_") or "timestamp" in str(f.type)
            ]
            schema = pyarrow.schema(map(_in_microseconds, fields))
            for batch in table.iter_batches(_rows_at_once(table.metadata)):
                batch = batch.select(schema.names) if len(fields) < batch.num_columns else batch
                if schema != batch.schema:
                    batch = batch.cast(schema, safe=False)
                yield range(first, first + len(batch)), batch.to_pylist(maps_as_pydicts=_maps(schema))
                first += len(batch)
        except (pyarrow.ArrowException, ValueError, OverflowError, KeyError) as error:
            raise DriftdError(f"it cannot be read as Parquet: {error}") from None


def _rows_at_once(metadata: Any) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    widths = (sum(g.column(c).num_values for c in range(g.num_columns)) / g.num_rows for g in groups if g.num_rows)
    return max(min(int(_MOST_CELLS / max([1, *widths])), _MOST_ROWS), 1)


def _maps(schema: Any) -> str | None:
    """Asking for maps as dicts slows every column, so only a file that has one does."""
    return "strict" if any("map<" in str(field.type) for field in schema) else None


def _in_microseconds(field: Any) -> Any:
    """A field with its nanoseconds as microseconds, the finest unit that Python's times have."""
    import pyarrow
    from pyarrow import types

    kind = field.type
    if types.is_timestamp(kind) and kind.unit == "ns":
        kind = pyarrow.timestamp("us", kind.tz)
    elif types.is_duration(kind) and kind.unit == "ns":
        kind = pyarrow.duration("us")
    elif types.is_time64(kind):
        kind = pyarrow.time64("us")
    elif "[ns" not in str(kind):
        return field
    elif types.is_struct(kind):
        kind = pyarrow.struct(map(_in_microseconds, kind))
    elif types.is_map(kind):
        kind = pyarrow.map_(_in_microseconds(kind.key_field), _in_microseconds(kind.item_field))
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        kind = pyarrow.large_list(_in_microseconds(kind.value_field))
    return field.with_type(kind)
