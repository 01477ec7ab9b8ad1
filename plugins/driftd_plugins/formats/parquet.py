from collections.abc import Iterator, Sequence
from typing import IO, Any

from driftd import BadRecordError, DriftdError, Format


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
            for batch in pyarrow.parquet.ParquetFile(file, pre_buffer=False).iter_batches(4096):
                yield range(first, first := first + len(batch)), batch.to_pylist()
        except (pyarrow.ArrowException, ValueError) as error:
            raise DriftdError(f"it cannot be read as Parquet: {error}") from None
