"""Numbers and times as the page writes them."""

import math
from datetime import UTC, datetime

_FIRST, _LAST = -62135510400, 253402214400
"""The times that the calendar can name."""


def number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def is_date(seconds: float) -> bool:
    return _FIRST <= seconds <= _LAST


def moment(seconds: float | None) -> str:
    if seconds is None or not is_date(seconds):
        return number(seconds)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
