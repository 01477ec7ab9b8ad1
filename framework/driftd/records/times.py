"""Event times, as seconds since 1970. A date that could mean two things is never guessed."""

import math
import re
from datetime import UTC, date, datetime
from typing import Any

from driftd.records.values import show

_EPOCH_UNITS = {"epoch-s": 1.0, "epoch-ms": 1e3, "epoch-us": 1e6, "epoch-ns": 1e9, "spreadsheet": 1 / 86400}
_SPREADSHEET_1970 = 25569
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d([T ]\d.*)?|\d{1,2}([./-])\d{1,2}\2(\d\d|\d{4})( \d.*)?")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")


def looks_like_date(value: object) -> bool:
    return isinstance(value, date) or (isinstance(value, str) and bool(_DATE.fullmatch(value.strip())))


def other_reading(value: object) -> str | None:
    """The pattern of a number that may be a date rather than a count of seconds, such as 20040310."""
    if _COMPACT_DATE.fullmatch(text := str(value).strip()):
        return "%Y%m%d%H%M%S"[: len(text) - 2]
    return "spreadsheet" if re.fullmatch(r"[34]\d{4}(\.\d+)?", text) else None


def read_time(value: Any, pattern: str | None) -> float:
    """Raises ValueError, saying why. A time without a zone is in UTC."""
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    elif pattern and pattern not in _EPOCH_UNITS:
        try:
            moment = datetime.strptime(str(value).strip(), pattern)
        except (ValueError, re.error):
            raise ValueError(f"{show(value)} does not match --time-format {pattern!r}") from None
    else:
        try:
            return _epoch(float(value), pattern)
        except (TypeError, ValueError, OverflowError):
            moment = _iso(value)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _epoch(number: float, unit: str | None) -> float:
    if unit == "spreadsheet":
        number = round((number - _SPREADSHEET_1970) / _EPOCH_UNITS[unit], 2)
    elif unit:
        number /= _EPOCH_UNITS[unit]
    elif abs(number) >= 1e11:  # past the year 5000 as seconds, so a finer unit
        number /= 1e3 if abs(number) < 1e14 else 1e6 if abs(number) < 1e17 else 1e9
    if math.isnan(number) or abs(number) > 1e12:
        raise ValueError
    return number


def _iso(value: object) -> datetime:
    try:
        return datetime.fromisoformat(str(value).strip().upper().replace("/", "-").removesuffix(" UTC"))
    except ValueError:
        raise ValueError(
            f"{show(value)} is neither an ISO date nor a number since 1970; "
            "give its pattern, as in --time-format '%d/%m/%Y %H:%M'"
        ) from None
