"""Numbers as tables spell them: with decimal commas, thousands separators or a typographic minus."""

import re
from collections.abc import Callable
from functools import partial

from driftd import DriftdError

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_WITH_POINT = re.compile(r"[-+]?[\d,]*\.\d+([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?")
_SPACED = re.compile(r"[-+−]?\d{1,3}([ '’\u00a0\u202f]\d{3})+[.,]\d+|[-+−]?\d{1,3}(['’\u00a0\u202f]\d{3})+|−[\d.,]+")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ".,"}


_DRESSED = re.compile(r"(\s*\(?[-+]?[$€£¥₹]?\s?-?)(\d[\d.,]*)(\s?[%kKMB]?\s?[$€£¥₹]?-?\)?\s*)")
"""A number with what reports put around it, which driftd reads once the digits are plain."""


def _digits(cell: str) -> str:
    return found[2] if (found := _DRESSED.fullmatch(cell)) else cell


def _within(clean: Callable[[str], str], cell: str) -> str:
    return found[1] + clean(found[2]) + found[3] if (found := _DRESSED.fullmatch(cell)) else clean(cell)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_from_decimal_comma(_ungrouped(_digits(cell))).strip()))


def cleaner(cells: list[str], decimal: str) -> Callable[[str], str] | None:
    """What turns a file's numbers into plain ones, judged by some of its cells. None if they are plain."""
    cells = [
        _digits(cell)
        for cell in cells
        if "$" not in cell or "," not in cell or "." in cell or not _GROUPED.search(cell)
    ]
    if decimal == "comma" or (decimal == "auto" and _has_decimal_comma(list(map(_unspaced, cells)))):
        return partial(_within, _from_decimal_comma)
    return (
        None if decimal == "auto" and all(_ungrouped(cell) == cell for cell in cells) else partial(_within, _ungrouped)
    )


def _has_decimal_comma(cells: list[str]) -> bool:
    commas = [cell for cell in map(str.strip, cells) if _WITH_COMMA.fullmatch(cell)]
    points = [cell for cell in map(str.strip, cells) if _WITH_POINT.fullmatch(cell)]
    surely_comma = any(not _THOUSANDS[","].fullmatch(cell) for cell in commas)
    surely_point = any(not _THOUSANDS["."].fullmatch(cell) for cell in points)
    if commas and surely_comma == surely_point:
        raise DriftdError(
            f"the comma in {commas[0]!r} may or may not be a decimal mark; "
            "give --format csv:decimal=comma or csv:decimal=point"
        )
    return surely_comma


def _unspaced(cell: str) -> str:
    """A number without its typographic minus, and the spaces or apostrophes between its thousands."""
    return re.sub(r"[^\d.,+-]", "", cell.replace("−", "-")) if _SPACED.fullmatch(cell.strip()) else cell


def _ungrouped(cell: str) -> str:
    cell = _unspaced(cell)
    return cell.replace(",", "") if _GROUPED.fullmatch(cell.strip()) else cell


def _from_decimal_comma(cell: str) -> str:
    cell = _unspaced(cell)
    if _WITH_COMMA.fullmatch(number := cell.strip()) or _THOUSANDS["."].fullmatch(number):
        return number.replace(".", "").replace(",", ".")
    return cell
