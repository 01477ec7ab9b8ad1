"""What is known in advance: the fields of ``--known``, and the holidays. Each value becomes one number."""

import functools
import itertools
import math
import sqlite3
import weakref
import zlib
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np

from driftd.contracts.plugin import Array
from driftd.errors import UsageError
from driftd.pipeline.horizons import Due
from driftd.records.calendars import moment
from driftd.records.values import Values, composed, is_under
from driftd.settings import Settings

_FIRST_CATEGORY = -(2.0**40)
_ANSWERS = {"yes": "1", "y": "1", "true": "1", "no": "0", "n": "0", "false": "0"}
"""A plan often comes from another hand than the history, and spells these its own way."""
_NEAR = 0.01
"""A row that is read ahead serves a time from which it lies at most this share of the horizon."""


class Known:
    """Reads the known fields of records, and finds them for the times that are forecast."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._values = settings, Values(settings.missing)
        self._holidays = _calendar(settings.holidays) if settings.holidays else None
        self._around = functools.lru_cache(4096)(self._holidays_around)
        self._ahead: sqlite3.Connection | None = None

    def read(self, field: str, cells: Sequence[Any]) -> list[float]:
        is_category = is_under(field, self._settings.categorical)

        @functools.cache
        def number(text: str | None) -> float:
            text = text and _ANSWERS.get(text.casefold(), text)
            try:
                return math.nan if text is None else _category(text) if is_category else self._values.number(text)
            except ValueError:
                return _category(str(text))

        return list(map(number, map(self._values.text, cells)))

    def look_ahead(self, rows: Iterable[tuple[str, float, Sequence[float]]]) -> None:
        """Take in the keys, times and known fields of a file's rows. They wait in a temporary file."""
        if self._ahead is None:
            self._ahead = sqlite3.connect("")
            weakref.finalize(self, self._ahead.close)
            self._ahead.execute("CREATE TABLE rows (key, time, cells, PRIMARY KEY (key, time)) WITHOUT ROWID")
        packed = ((key.encode(errors="replace"), time, np.array([time, *cells]).tobytes()) for key, time, cells in rows)
        self._ahead.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", packed)

    def drop_misfits(self, planned: Array, numeric: Sequence[bool]) -> list[str]:
        """Blank the text that is planned for fields which have been numbers. Returns those fields."""
        fields = planned[..., : len(numeric)]
        misfits = (fields <= _FIRST_CATEGORY) & np.array(numeric, bool)
        fields[misfits] = np.nan
        return list(itertools.compress(self._settings.known, misfits.any(axis=(0, 1))))

    def now(self, columns: Sequence[Sequence[float]], times: Array) -> Array:
        return np.column_stack([*columns, self._of_days(times)])

    def ahead(self, keys: Sequence[str], due: Due) -> Array:
        """NaN where no row has been read ahead."""
        planned = np.full((*due.times.shape, len(self._settings.known)), np.nan)
        rows_of: dict[str, list[int]] = {}
        for row, key in enumerate(keys if self._ahead else ()):
            rows_of.setdefault(key, []).append(row)
        times, near = due.times - due.offsets, _NEAR * np.array([h.length for h in self._settings.horizons])
        for key, rows in rows_of.items():
            assert self._ahead
            wanted, query = times[rows], "SELECT cells FROM rows WHERE key = ? AND time BETWEEN ? AND ? ORDER BY time"
            bounds = float(np.fmin.reduce(wanted - near, None)), float(np.fmax.reduce(wanted + near, None))
            if found := b"".join(
                cells for (cells,) in self._ahead.execute(query, (key.encode(errors="replace"), *bounds))
            ):
                table = np.frombuffer(found).reshape(-1, planned.shape[2] + 1)
                nearest = table[np.searchsorted((table[1:, 0] + table[:-1, 0]) / 2, wanted)]
                planned[rows] = np.where(
                    (np.abs(nearest[..., 0] - wanted) <= near)[..., None], nearest[..., 1:], np.nan
                )
        return np.concatenate([planned, self._of_days(due.times)], axis=-1)

    def _of_days(self, times: Array) -> Array:
        if self._holidays is None:
            return np.zeros((*times.shape, 0))
        days, places = np.unique(np.nan_to_num(times) // 86400, return_inverse=True)
        found = np.array([self._around(day) for day in days.tolist()]).reshape(-1, 3)
        return np.asarray(found[places].reshape(*times.shape, 3))

    def _holidays_around(self, day: float) -> tuple[float, float, float]:
        """Whether a day is a holiday, which one it is, and whether it comes just before or after one."""
        assert self._holidays is not None
        today = min(max(moment(day * 86400).date(), date(1900, 1, 2)), date(2200, 1, 1))
        before, name, after = (self._holidays.get(today + timedelta(days)) for days in (-1, 0, 1))
        beside = "" if name else "before" * bool(after) + "after" * bool(before)
        return float(bool(name)), _category(name) if name else math.nan, _category(beside) if beside else math.nan


def _category(text: str) -> float:
    return _FIRST_CATEGORY - zlib.crc32(composed(text).casefold().encode(errors="replace"))


def _calendar(place: str) -> Any:
    import holidays

    country, _, region = place.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdiv=region or None, language="en_US")
    except NotImplementedError as error:
        raise UsageError(f"--holidays {place}: {error}; give codes such as DE or US-CA") from None
