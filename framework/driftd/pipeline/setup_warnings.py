"""Looks at a partition's first records for signs that the options are not what the user meant."""

import re

import numpy as np

from driftd.contracts.plugin import Array
from driftd.records.batch import Batch
from driftd.records.schema import Schema
from driftd.records.values import show

_RECORDS, _FIELDS = 1000, 100
_FEWEST_TIMES, _FEWEST_OF_A_CLASS = 4, 20


class SetupWarnings:
    """Warns of a missing ``--key``, a field that leaks the label, and minutes meant as months. Nothing is saved."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._settings = schema, schema.settings
        self._rows: list[Array] = []
        self._count = 0
        lengths = (*self._settings.period, *self._settings.horizon, self._settings.label_delay)
        self._length_in_minutes = next((length for length in lengths if re.fullmatch(r"\d+m", str(length))), None)
        self._long_gaps, self._last_time = 0, np.nan

    def observe(self, batch: Batch) -> None:
        if self._length_in_minutes and len(batch.times):
            self._check_minutes(batch.times)
        if self._count >= _RECORDS:
            return
        values = batch.values[: _RECORDS - self._count, :_FIELDS]
        rows = np.full((len(values), 2 + _FIELDS), np.nan)
        rows[:, 0], rows[:, 1], rows[:, 2 : 2 + values.shape[1]] = (
            batch.times[: len(rows)],
            batch.labels[: len(rows), 0],
            values,
        )
        self._rows.append(rows)
        self._count += len(rows)
        if self._count >= _RECORDS:
            self.check()

    def check(self) -> None:
        """Call it at the end of a short input too."""
        if not self._rows:
            return
        (times, labels, *fields), self._rows = np.concatenate(self._rows).T, []
        for column, values in zip(self._schema.columns, fields, strict=False):
            if self._settings.time and not self._settings.key and _tells_series_apart(values, times):
                problem = f"several records share each time, one for each value of {show(column.name)}"
                self._schema.notices.say(
                    f"{problem}; if they are separate series, give --key {column.name}", identity="no key"
                )
            if column.name != self._settings.baseline and self._gives_away(
                values, labels, column.categories is not None
            ):
                self._schema.notices.say(
                    f"field {show(column.name)} gives the label away. If it is filled in only once the label is known, "
                    f"the figures will not hold in use; give --ignore {column.name}"
                )

    def _check_minutes(self, times: Array) -> None:
        gaps, self._last_time = np.diff(times, prepend=self._last_time), times[-1]
        self._long_gaps += int(np.count_nonzero(gaps >= 86400))
        if np.any((gaps > 0) & (gaps < 80000)):
            self._length_in_minutes = None
        elif self._long_gaps >= 3:
            length, self._length_in_minutes = self._length_in_minutes, None
            self._schema.notices.say(f"{length} is minutes, but the records are days apart; for months, give {length}o")

    def _gives_away(self, values: Array, labels: Array, is_category: bool) -> bool:
        values, labels = values[~np.isnan(labels)], labels[~np.isnan(labels)]
        if not self._settings.classify:
            return not is_category and len(np.unique(labels)) > _FEWEST_OF_A_CLASS and bool((values == labels).all())
        counts = np.unique(labels, return_counts=True)[1]
        if np.count_nonzero(counts >= _FEWEST_OF_A_CLASS) < 2:
            return False
        for signs in np.nan_to_num(values, nan=np.inf), np.isnan(values), values == 0:
            kinds = len(np.unique(signs))
            if kinds <= 2 * len(counts) + 4 and len(np.unique(np.column_stack([signs, labels]), axis=0)) == kinds:
                return True
        return False


def _tells_series_apart(values: Array, times: Array) -> bool:
    """Whether each time has each of a few values just once."""
    if np.isnan(values).any():
        return False
    moments, series = len(np.unique(times)), len(np.unique(values))
    is_full = series > 1 and moments >= _FEWEST_TIMES and len(times) >= 0.8 * (moments - 1) * series
    return (
        is_full
        and len(times) > 1.5 * moments
        and len(np.unique(np.column_stack([times, values]), axis=0)) == len(times)
    )
