"""Feeds partitions from arrays, for `Learner.predict_learn`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driftd.contracts.plugin import Array
from driftd.errors import BadRecordError, UsageError
from driftd.pipeline.partition import Partition
from driftd.records import calendars
from driftd.records.batch import Batch
from driftd.records.schema import Schema
from driftd.records.times import read_time
from driftd.records.values import LARGEST, as_text, composed, is_under, show
from driftd.runtime.loading import Partitions
from driftd.settings import Settings

_BATCH = 16384
_Rows = slice | NDArray[np.intp]


class Matrices(NamedTuple):
    """The arguments of `Learner.predict_learn`, once they have been checked. Each array has a row for each record."""

    values: Array
    names: Sequence[str]
    labels: NDArray[Any]
    times: Array | None
    keys: Sequence[Any] | None
    offsets: Array | None

    @staticmethod
    def checked(
        partition: Partition,
        x: ArrayLike,
        y: ArrayLike,
        times: ArrayLike | None,
        keys: Sequence[Any] | None,
        names: Sequence[str] | None,
    ) -> "Matrices":
        settings, schema = partition.config.settings, partition.schema
        if names is None and hasattr(x, "columns"):
            names = list(map(str, getattr(x, "column_names", x.columns)))
        cells: list[object] = []
        if times is not None and np.asarray(times).dtype.kind in "MOU":
            times, cells = _seconds(np.asarray(times), settings), np.asarray(times, object).tolist()
        keys = keys if keys is None or isinstance(keys, list) else np.asarray(keys)  # type: ignore[assignment]
        matrix = _numbers(schema, x, "x")
        if matrix.ndim != 2 or (names is not None and len(names) != matrix.shape[1]):
            raise BadRecordError("x must be a matrix with one row for each record and one column for each name")
        for option, argument in ("time", times), ("key", keys):
            if (argument is None) != (getattr(settings, option) is None):
                raise UsageError(f"the argument {option}s and the option {option} go together")
        count = len(matrix)
        clock = None if times is None else _numbers(schema, times, "times")
        labels = np.asarray(y, object) if settings.classify else _numbers(schema, y, "y")
        if (
            labels.size != count * len(settings.target)
            or (clock is not None and clock.shape != (count,))
            or (keys is not None and len(keys) != count)
        ):
            raise BadRecordError(f"y, times and keys must each have an entry for each of the {count} rows of x")
        if clock is not None and np.isnan(clock).any():
            raise BadRecordError(f"times[{np.isnan(clock).argmax()}] is missing")
        names = [f"x{j}" for j in range(matrix.shape[1])] if names is None else list(names)
        if settings.weight and (settings.weight not in names or (matrix[:, names.index(settings.weight)] < 0).any()):
            raise BadRecordError(f"x needs a column called {settings.weight!r}, with no negative weight")
        if keys is not None and not (isinstance(keys, np.ndarray) and keys.dtype.kind in "iu"):
            for key in (key for key in dict.fromkeys(keys) if schema.values.text(key) is None):
                raise BadRecordError(f"keys has a missing value: {show(key)}")
        offsets = None if clock is None else calendars.offsets(clock, cells, settings.zone)
        return Matrices(matrix, names, labels.reshape(count, len(settings.target)), clock, keys, offsets)

    def part(self, rows: NDArray[np.intp]) -> "Matrices":
        times, offsets = (None if column is None else column[rows] for column in (self.times, self.offsets))
        keys = None if self.keys is None else np.asarray(self.keys, object)[rows].tolist()
        return Matrices(self.values[rows], self.names, self.labels[rows], times, keys, offsets)


def predict_learn(partitions: Partitions, given: Matrices) -> NDArray[Any]:
    """Give each row to the partition of its key. Returns the predictions, in the order of the rows."""
    if len(partitions.by_number) == 1 or given.keys is None or not len(given.values):
        return _feed(partitions.of("", {}), given)
    texts, codes = _factorised(given.keys)
    numbers = np.array([partitions.of(text, {}).number for text in texts], int)[codes]
    spread = {number: np.flatnonzero(numbers == number) for number in np.unique(numbers).tolist()}
    found = [_feed(partitions.by_number[number], given.part(rows)) for number, rows in spread.items()]
    return np.concatenate(found)[np.argsort(np.concatenate(list(spread.values())))]


def _feed(partition: Partition, given: Matrices) -> NDArray[Any]:
    settings, schema, names = partition.config.settings, partition.schema, given.names
    labels = _class_codes(schema, given.labels) if settings.classify else given.labels
    weights = given.values[:, names.index(settings.weight)] if settings.weight else None
    used = [j for j, name in enumerate(names) if schema.is_feature(name)]
    matrix = given.values if len(used) == len(names) else given.values[:, used]
    places = []
    for column, name in enumerate(names[j] for j in used):
        if is_under(name, settings.categorical):
            places.append(schema.places[name] if name in schema.places else schema.admit(name, ""))
            matrix = matrix.copy() if matrix is given.values else matrix
            matrix[:, column] = [_category_code(schema, places[-1], cell) for cell in matrix[:, column].tolist()]
        else:
            places.append(schema.feature(name, None)[0])
    schema.saved.has_label |= not np.isnan(labels).all()
    predictions = np.empty(labels.shape)
    for rows, texts, runs in _batches(partition, len(matrix), given.keys):
        values = taken = _taken(matrix, rows)
        if places != list(range(len(schema.columns))):
            values = np.full((len(taken), len(schema.columns)), np.nan)
            values[:, places] = taken
        times = np.full(len(values), np.nan) if given.times is None else _taken(given.times, rows)
        batch = Batch(values, _taken(labels, rows), times, texts, runs=runs)
        batch.weights = None if weights is None else _taken(weights, rows)
        batch.offsets = None if given.offsets is None else _taken(given.offsets, rows)
        predictions[rows] = partition.process(batch).values["prediction"]
    if settings.classify:
        codes = np.nan_to_num(predictions[:, 0], nan=-1).astype(int)
        return np.array([*schema.classes, None], object).take(codes)
    return predictions if len(settings.target) > 1 else predictions[:, 0]


def _batches(
    partition: Partition, count: int, keys: Sequence[Any] | None
) -> Iterator[tuple[_Rows, list[str] | None, NDArray[np.intp] | None]]:
    """The rows of each batch, with their keys and runs as `Batch` has them."""
    slices = (slice(start, start + _BATCH) for start in range(0, count, _BATCH))
    if keys is None:
        return ((rows, None, None) for rows in slices)
    texts, codes = _factorised(keys)
    if not partition.config.is_plain or partition.main.engine.shares_state:
        return ((rows, texts[codes[rows]].tolist(), None) for rows in slices)
    # With no shared state keys are independent, and one whose rows come together stays in the processor's cache.
    order = np.argsort(codes, kind="stable")
    ordered = np.arange(len(texts), dtype=codes.dtype).repeat(np.bincount(codes, minlength=len(texts)))
    return ((order[rows], *_runs(texts, ordered[rows])) for rows in slices)


def _category_code(schema: Schema, place: int, cell: float) -> float:
    text = schema.values.text(cell)
    return math.nan if text is None else schema.categories.encode(schema.columns[place], text)


def _class_codes(schema: Schema, labels: NDArray[Any]) -> Array:
    codes = []
    for label in labels.ravel().tolist():
        if (text := schema.values.text(label)) is None:
            codes.append(math.nan)
        else:
            code = schema.find_class(text)
            codes.append(schema.add_class(text, label) if code is None else code)
    return np.array(codes, np.float64).reshape(labels.shape)


def _numbers(schema: Schema, given: ArrayLike, name: str) -> Array:
    """An argument as floats, with NaN for what the option ``missing`` names."""
    try:
        array = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise BadRecordError(f"{name} must be numeric: {error}") from None
    if sentinels := schema.values.sentinels:
        array = np.where(np.isin(array, list(sentinels)), np.nan, array)
    # One pass clears nearly every array; NaN or overflow calls for a closer look.
    if not np.einsum("i,i", array.ravel(), array.ravel()) <= LARGEST**2 and (np.abs(array) > LARGEST).any():
        array = np.where(np.isinf(array), np.nan, array)
        if len(places := np.argwhere(np.abs(array) > LARGEST)):
            raise BadRecordError(f"{name}{places[0].tolist()} is beyond ±{LARGEST:g}")
    return array


def _seconds(times: NDArray[Any], settings: Settings) -> list[float]:
    cells = times.astype("datetime64[us]").tolist() if times.dtype.kind == "M" else times.tolist()
    try:
        return [math.nan if cell is None else read_time(cell, settings.time_pattern, settings.zone) for cell in cells]
    except ValueError as error:
        raise BadRecordError(f"times: {error}") from None


def _taken(array: Array, rows: _Rows) -> Array:
    return array[rows] if isinstance(rows, slice) else array.take(rows, axis=0)  # faster than indexing


def _runs(texts: NDArray[Any], codes: NDArray[Any]) -> tuple[list[str], NDArray[np.intp]]:
    bounds = np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1], [True]]))
    return texts[codes[bounds[:-1]]].tolist(), np.diff(bounds)


def _factorised(keys: Sequence[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The distinct keys as text, and each row's position among them."""
    if (
        isinstance(keys, np.ndarray)
        and keys.dtype.kind in "iu"
        and len(keys)
        and 0 <= keys.min() <= keys.max() < len(keys)
    ):
        texts, codes = list(map(str, range(int(keys.max()) + 1))), keys
    else:
        given = keys.tolist() if isinstance(keys, np.ndarray) else keys
        found: dict[str, int] = {}
        code_of = {key: found.setdefault(composed(as_text(key)), len(found)) for key in dict.fromkeys(given)}
        texts, codes = list(found), np.fromiter(map(code_of.__getitem__, given), np.int64, len(given))
    return np.array(texts, object), codes.astype(np.min_scalar_type(len(texts)))
