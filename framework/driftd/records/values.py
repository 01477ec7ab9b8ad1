"""What one value of a record means: a number, a piece of text, or nothing."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from driftd.contracts.formats import Format, Record
from driftd.errors import BadRecordError

MAX_DEPTH = 32
MAX_FIELDS = Format.most_fields
MAX_TEXT = 1000
LARGEST = 1e100
SCALARS = frozenset((float, int, str, bool, type(None), datetime, date))
NEVER_WRAPPED = SCALARS - {str}

_TOO_WIDE = f"it has more than {MAX_FIELDS} fields"
_NESTS = (dict, list, tuple, np.ndarray)
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "-", "?", "\\n", "<na>", "nat")
_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
_BOOLEANS = {"true": 1.0, "false": 0.0}
_REPORTED = re.compile(
    r"(?P<open>\()?(?P<sign>[-+])?(?P<before>[$€£¥₹])?\s?(?P<inner_sign>-)?"
    r"(?P<digits>[1-9]\d{0,2}(,\d{3})+(\.\d+)?|\d+\.?\d*|\.\d+)\s?(?P<unit>[%kKMB])?\s?[$€£¥₹]?(?P<last_sign>-)?(?P<close>\))?"
)
_TO_ASCII = {ord("−"): ord("-"), **{code + 0xFEE0: code for code in range(0x21, 0x7F)}}
"""The minus sign, and the full-width forms of East Asian keyboards."""
_EXPONENTS = {"%": -2, "k": 3, "K": 3, "M": 6, "B": 9}
_INFINITIES = tuple(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))


class Tags(tuple[str, ...]):
    """A list of texts, which is a set of entries rather than a field for each position."""


def flatten(
    record: dict[Any, Any],
    opened: Callable[[str, Any], Any] = lambda path, value: value,
    may_be_tags: Callable[[str], bool] = lambda path: False,
) -> Record:
    """Name nested values by their dotted path; the items of an array by their position.

    ``opened`` may first take a value out of an object with one member, or out of text that begins with a brace.
    """
    flat: Record = {}

    def walk(nest: Any, prefix: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise BadRecordError(f"it is nested more than {MAX_DEPTH} deep")
        if len(nest) > MAX_FIELDS:
            raise BadRecordError(_TOO_WIDE)
        for name, value in nest.items() if isinstance(nest, dict) else enumerate(nest):
            kind = type(value)
            if kind in NEVER_WRAPPED or (kind is str and value[:1] != "{"):
                flat[f"{prefix}{name}"] = value
                continue
            if kind is str or (kind is dict and len(value) <= 2):
                value = opened(f"{prefix}{name}", value)
            if _are_texts(value) and may_be_tags(f"{prefix}{name}"):
                flat[f"{prefix}{name}"] = Tags(value)
            elif isinstance(value, _NESTS):
                walk(value, f"{prefix}{name}.", depth + 1)
            else:
                flat[f"{prefix}{name}"] = value
        if len(flat) > MAX_FIELDS:
            raise BadRecordError(_TOO_WIDE)

    walk(record, "", 1)
    return flat


def _are_texts(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and len(value) > 0 and all(isinstance(v, str) for v in value)


def is_under(name: str, paths: Iterable[str]) -> bool:
    """Whether a field is one of the dotted paths, or is nested in one."""
    return any(name == path or name.startswith(f"{path}.") for path in paths)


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


def composed(text: str) -> str:
    """Text with its accents in one form, NFC, since the same letter can be one code point or two."""
    return unicodedata.normalize("NFC", text)


class Values:
    """Reads values, given the user's ``--missing`` sentinels."""

    def __init__(self, sentinels: Iterable[str | float]) -> None:
        self.sentinel_texts = {"", *map(as_text, sentinels)}
        self._blanks = {
            *_BLANKS,
            *_SPREADSHEET_ERRORS,
            *_INFINITIES,
            *(text.casefold() for text in self.sentinel_texts),
        }
        self.sentinels = {float(text) for text in self.sentinel_texts if _is_number(text)}

    def is_blank(self, value: object) -> bool:
        """Whether a value would be missing in a numeric field."""
        return self.text(value) is None or as_text(value).casefold() in self._blanks

    def text(self, value: object) -> str | None:
        """None if the value is missing. ``NA`` is not: it may be North America."""
        if type(value) is str:
            return None if (text := value.strip()) in self.sentinel_texts else text
        if value is None or value != value or (isinstance(value, float) and math.isinf(value)):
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
            if isinstance(value, timedelta):
                return value.total_seconds()
            text = as_text(value)
            if math.isnan(number := _BOOLEANS.get(text.casefold(), math.nan)) and math.isnan(number := _reported(text)):
                raise ValueError(f"{show(value)} is not a number") from None
        if number in self.sentinels:
            return math.nan
        if abs(number) > LARGEST:
            if self.is_blank(value):  # infinity, rather than a number too large for a float
                return math.nan
            raise ValueError(f"{show(value)} is beyond ±{LARGEST:g}")
        return number


def _reported(text: str) -> float:
    """A number as a report writes it, such as 12%, $1,200, (35), 35- or 1.2K; otherwise NaN."""
    found = len(text) < 40 and _REPORTED.fullmatch(text.translate(_TO_ASCII))
    if not found or bool(found["open"]) != bool(found["close"]):
        return math.nan
    digits = found["digits"]
    if "," in digits and "." not in digits and digits.count(",") == 1 and found["before"] not in ("$", "£"):
        return math.nan  # the comma may be a decimal mark
    is_negative = found["open"] or "-" in (found["sign"], found["inner_sign"], found["last_sign"])
    return float(f"{'-' * bool(is_negative)}{digits.replace(',', '')}e{_EXPONENTS.get(found['unit'], 0)}")


def _is_number(text: str) -> bool:
    try:
        return not math.isnan(float(text))
    except ValueError:
        return False
