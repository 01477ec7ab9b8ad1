"""What one value of a record means: a number, a piece of text, or nothing."""

import math
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import Any

import numpy as np

from driftd.contracts.formats import Record
from driftd.errors import BadRecordError

MAX_DEPTH = 32
MAX_FIELDS = 10_000
MAX_TEXT = 1000
LARGEST = 1e100
SCALARS = frozenset((float, int, str, bool, type(None), datetime, date))

_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "-", "?", "\\n", "<na>", "nat")
_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
_BOOLEANS = {"true": 1.0, "false": 0.0}
_NESTS = (dict, list, tuple, np.ndarray)


def flatten(record: Mapping[Any, Any]) -> Record:
    """Name nested values by their dotted path; the items of an array by their position."""
    flat: Record = {}

    def walk(items: Iterable[tuple[Any, Any]], prefix: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise BadRecordError(f"it is nested more than {MAX_DEPTH} deep")
        for name, value in items:
            if isinstance(value, _NESTS):
                walk(
                    value.items() if isinstance(value, dict) else enumerate(value),
                    f"{prefix}{name}.",
                    depth + 1,
                )
            elif len(flat) < MAX_FIELDS:
                flat[f"{prefix}{name}"] = value
            else:
                raise BadRecordError(f"it has more than {MAX_FIELDS} fields")

    walk(record.items(), "", 1)
    return flat


def show(value: object) -> str:
    """A user's value, short and on one line, for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def as_text(value: object) -> str:
    """The identity of a key, id, class or category, in which 7, 7.0 and "7" are one."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


class Values:
    """Reads values, given the user's ``--missing`` sentinels."""

    def __init__(self, sentinels: Iterable[str | float]) -> None:
        self.sentinel_texts = {"", *map(as_text, sentinels)}
        self._blanks = {*_BLANKS, *_SPREADSHEET_ERRORS, *(text.casefold() for text in self.sentinel_texts)}
        self.sentinels = {float(text) for text in self.sentinel_texts if _is_number(text)}

    def is_blank(self, value: object) -> bool:
        """Whether a value would be missing in a numeric field."""
        return self.text(value) is None or as_text(value).casefold() in self._blanks

    def text(self, value: object) -> str | None:
        """None if the value is missing. ``NA`` is not: it may be North America."""
        if value is None or value != value:
            return None
        text = as_text(value)
        return None if text in self.sentinel_texts else text

    def number(self, value: Any) -> float:
        """NaN if the value is missing. Raises ValueError, saying why, if it is no number."""
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        except (TypeError, ValueError):
            if self.is_blank(value):
                return math.nan
            if (word := as_text(value).casefold()) not in _BOOLEANS:
                raise ValueError(f"{show(value)} is not a number") from None
            number = _BOOLEANS[word]
        if number in self.sentinels:
            return math.nan
        if abs(number) > LARGEST:
            raise ValueError(f"{show(value)} is beyond ±{LARGEST:g}")
        return number


def _is_number(text: str) -> bool:
    try:
        return not math.isnan(float(text))
    except ValueError:
        return False
