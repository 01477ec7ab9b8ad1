"""Reads one record quickly, when it has just the known numbers and nothing odd.

`Reader.row` defines what a record means; this gives the same values or none, and changes nothing.
"""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter

from driftd.contracts.formats import Record
from driftd.records.schema import Schema
from driftd.records.values import LARGEST, SCALARS
from driftd.settings import Settings


class PlainNumbers:
    """The quick way to read the features of one record."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self._schema, self._columns = schema, schema.columns
        self._roles = [name for name in (settings.key, settings.time) if name]
        self._applies = not (
            settings.id or settings.weight or settings.baseline or settings.joined or schema.values.sentinels
        )
        self._take: Callable[[Record], Sequence[float]] = lambda record: ()
        self._width = -1
        """How many columns `_take` knows of."""

    def read(self, record: Record) -> Sequence[float] | None:
        """A value for each column, if the record has no other field but its key and time."""
        if self._width != len(self._columns) and not self._take_in_columns():
            return None
        try:
            values = self._take(record)
            # The length of the vector is NaN or too large if any value is, and text or nesting raises.
            if len(record) != self._width + len(self._roles) or not math.hypot(*values) <= LARGEST:
                return None
            for name in self._roles:
                if type(record[name]) not in SCALARS:
                    return None
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        return values

    def _take_in_columns(self) -> bool:
        """False unless all of them are known to hold numbers for good."""
        if not self._applies:
            return False
        for place, column in enumerate(self._columns):
            if column.categories is not None or column.votes or self._schema.places[column.name] != place:
                return False
        names = [column.name for column in self._columns]
        self._take = itemgetter(*names) if len(names) > 1 else lambda record: [record[name] for name in names]
        self._width = len(names)
        return True
