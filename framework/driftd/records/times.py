"""Event times, as seconds since 1970. A date that could mean two things is never guessed."""

import math
import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

from driftd.records.values import as_text, show

_TICKS_A_SECOND = {"epoch-s": 1.0, "epoch-ms": 1e3, "epoch-us": 1e6, "epoch-ns": 1e9}
_EPOCH_UNITS = (*_TICKS_A_SECOND, "epoch-days", "spreadsheet", "years")
_WEEKDAYS = {"%V": (" %u", " 1"), "%W": (" %w", " 1"), "%U": (" %w", " 0")}
"""Without a day, strptime would refuse a week, or drop it."""
_SPREADSHEET_1970 = 25569
_DATE = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d([T ]\d.*)?|\d{1,2}([./-])\d{1,2}\2(\d\d|\d{4})( \d.*)?|(19|20)\d\d-(0[1-9]|1[0-2])"
)
_MONTH = re.compile(r"\d{4}-\d\d")
_ZONED_DAY = re.compile(r"\d{4}-\d\d-\d\d(Z|[+-]\d\d:\d\d)")
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])")
_LONE_DIGIT = re.compile(r"(?<=[-T ])\d(?=[-:T ]|$)")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H.%M.%S", " %H", "T%H:%M:%S")
_DAYS = (
    *("%d-%m-%Y", "%m-%d-%Y", "%Y-%m-%d", "%d-%m-%y", "%m-%d-%y", "%d-%b-%Y", "%d-%b-%y", "%d-%B-%Y", "%m-%Y", "%Y-%m"),
    *("%b-%d-%Y", "%B-%d-%Y", "%b-%d,-%Y", "%B-%d,-%Y", "%b-%Y", "%B-%Y"),
)
"""The patterns that may be offered. A dash stands for whatever parts a date."""
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")


class PatternError(ValueError):
    """A time does not match the pattern that was given."""

    def __init__(self, value: object, pattern: str) -> None:
        fitting = offer(value)
        self.has_offer = bool(fitting)
        hint = f", but fits {fitting}" if fitting else ""
        super().__init__(f"{show(value)} does not match --time-format {pattern!r}{hint}")


def looks_like_date(value: object) -> bool:
    return isinstance(value, date) or (isinstance(value, str) and bool(_DATE.fullmatch(value.strip())))


def possible_date_format(value: object) -> str | None:
    """The ``--time-format`` of a number that may be a date rather than a count of seconds, such as 20040310."""
    if _COMPACT_DATE.fullmatch(text := str(value).strip()):
        return "%Y%m%d%H%M%S"[: len(text) - 2]
    if re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])", text):
        return "%Y%m"
    return "spreadsheet" if re.fullmatch(r"[34]\d{4}(\.\d+)?", text) else None


def looks_like_year(value: object) -> bool:
    return bool(re.fullmatch(r"(1[7-9]|20)\d\d(\.\d+)?", as_text(value)))


def looks_like_days(value: object) -> bool:
    """Whether a time may count days since 1970, from 1983 to 2052."""
    return bool(re.fullmatch(r"[5-9]\d{3}|[12]\d{4}", as_text(value)))


def offer(value: object) -> str:
    """The patterns that fit a time, for a message; empty if there are none."""
    text = str(value).strip()
    if len(text) > 40 or not (mark := re.search(r"[-/. ]", text)):
        return ""
    clocks = _CLOCKS if " " in text or "T" in text else ("",)
    patterns = (day.replace("-", mark[0]) + clock for day in _DAYS for clock in clocks)
    # Counting the numbers and words first spares nearly every attempt.
    parts = len(re.findall(r"\d+|[^\W\d]{2,}", text))
    fitting = [pattern for pattern in patterns if pattern.count("%") == parts and _fits(text, pattern)]
    return " or ".join(map(repr, fitting[:2]))


def _fits(text: str, pattern: str) -> bool:
    try:
        datetime.strptime(text, pattern)
    except ValueError:
        return False
    return True


def read_time(value: Any, pattern: str | None, zone: tzinfo | None = None) -> float:
    """Raises ValueError, saying why. A time without an offset is in ``zone``, or else in UTC."""
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    elif pattern == "years":
        moment = _of_year(value)
    elif pattern and pattern not in _EPOCH_UNITS:
        try:
            weeks = (day for week, day in _WEEKDAYS.items() if week in pattern and not re.search("%[aAuw]", pattern))
            code, first_day = next(weeks, ("", ""))
            moment = datetime.strptime(str(value).strip() + first_day, pattern + code)
        except (ValueError, re.error):
            raise PatternError(value, pattern) from None
    else:
        try:
            return _epoch(float(value), pattern)
        except (TypeError, ValueError, OverflowError):
            moment = _iso(value)
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone or UTC)).timestamp()


def _of_year(value: Any) -> datetime:
    try:
        year, part = divmod(float(value), 1)
        start = datetime(int(year), 1, 1)
        return start + timedelta(seconds=round(part * (start.replace(year=start.year + 1) - start).total_seconds()))
    except (ValueError, OverflowError):
        raise ValueError(f"{show(value)} is no year; if the times count seconds, give --time-format epoch-s") from None


def _epoch(number: float, unit: str | None) -> float:
    """A count since 1970 as seconds. Without a unit, the size of the number tells it."""
    if unit == "spreadsheet":
        number = round((number - _SPREADSHEET_1970) * 86400, 2)
    elif unit == "epoch-days":
        number *= 86400
    elif unit:
        number /= _TICKS_A_SECOND[unit]
    elif abs(number) >= 1e11:  # past the year 5000 as seconds, so a finer unit
        number /= 1e3 if abs(number) < 1e14 else 1e6 if abs(number) < 1e17 else 1e9
    if math.isnan(number) or abs(number) > 1e12:
        raise ValueError
    return number


def _iso(value: object) -> datetime:
    text = str(value).strip().upper().replace("/", "-").replace(" UTC", "Z")
    text = f"{text[:10]}T00:00{text[10:]}" if _ZONED_DAY.fullmatch(text) else text
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        text = _LONE_DIGIT.sub(r"0\g<0>", text)
    try:
        if quarter := _QUARTER.fullmatch(text):
            return datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
        return datetime.fromisoformat(f"{text}-01" if _MONTH.fullmatch(text) else text)
    except ValueError:
        pattern = offer(value) or "'%d/%m/%Y %H:%M'"
        raise ValueError(
            f"{show(value)} is neither an ISO date nor a number since 1970; "
            f"give its pattern, as in --time-format {pattern}"
        ) from None
