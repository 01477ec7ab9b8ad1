"""The number that stands for each category in a batch.

A value that is a feature of the tracks has a code, from 0. Any other value has its hash, which is negative.
"""

import re
import zlib
from collections.abc import Iterable, Sequence
from itertools import islice

from driftd.notices import Notices
from driftd.records.kinds import FRACTION, Column
from driftd.records.values import MAX_TEXT, Values, is_under, show

MAX_CATEGORIES = 1000
"""How many values of a field are known by name. Later ones are known by their hash alone."""
_ON_TRUST = 16
"""A text field may be an id until one of its values recurs. Until then, only so many get a code."""
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12,}", re.IGNORECASE)


class Categories:
    """Gives codes and hashes to the values of a partition's fields, and keeps them in each field's `Column`."""

    def __init__(self, most_codes: int, forced: Sequence[str], values: Values, notices: Notices) -> None:
        """At most ``most_codes`` values of a field get a code. ``forced`` are the fields of ``--categorical``."""
        self._most_codes, self._forced = most_codes, forced
        self._values, self._notices = values, notices
        self.over_limit = 0
        """How many fields and values have been past a limit, since the partition last set this to 0."""
        self._folded: dict[str, tuple[int, dict[str, str]]] = {}
        self._coded: dict[str, list[str]] = {}
        """The results of `coded_values`, by field."""

    def encode(self, column: Column, text: str) -> int:
        """What stands for a category, which may be new."""
        assert column.categories is not None
        if text in column.categories:
            column.repeated = True
        elif self.is_past_limit(column, text):
            self.count_past_limit(column, 1)
            return _hashed(text)
        elif (
            column.votes is None
            and FRACTION.fullmatch(text)
            and column.categories
            and not is_under(column.name, self._forced)
        ):
            first = show(next(iter(column.categories)))
            hint = f"began with {first}, so its numbers are taken as categories too; see --missing and --categorical"
            self._notices.say(f"field {show(column.name)} {hint}")
        if column.categories.get(text, -1) < 0 and self._has_room(column, text):
            return self.add_code(column, text)
        return column.categories.setdefault(text, _hashed(text))

    def first_spelling(self, column: Column, text: str) -> str:
        """The known value that differs only in letter case, if any. The values of a field that is full are exact."""
        known = column.categories or {}
        if text in known or len(known) >= MAX_CATEGORIES:
            return text
        count, folded = self._folded.get(column.name, (0, {}))
        for spelling in islice(known, count, None):
            folded.setdefault(spelling.casefold(), spelling)
        self._folded[column.name] = len(known), folded
        return folded.get(text.casefold(), text)

    def known_code(self, column: Column, value: object) -> int:
        """The code of a value that is spelled as it is known, and for which nothing would change; else negative."""
        if type(value) is str and column.repeated and value.isascii() and value not in self._values.sentinel_texts:
            return (column.categories or {}).get(value, -1)
        return -1

    def peek(self, column: Column, text: str) -> int:
        """What stands for a category now. Nothing changes."""
        assert column.categories is not None
        return column.categories[text] if text in column.categories else _hashed(text)

    def peek_many(self, column: Column, texts: Iterable[str]) -> dict[str, int]:
        """`peek` for many values at once."""
        known = column.categories or {}
        return {text: known[text] if text in known else _hashed(text) for text in texts}

    def is_full(self, column: Column) -> bool:
        """Whether every value is settled, whatever it is."""
        return column.repeated and len(column.categories or ()) >= MAX_CATEGORIES and not self._has_room(column, "")

    def is_settled(self, column: Column, text: str) -> bool:
        """Whether `encode` would change nothing but the count of values past the limit."""
        assert column.categories is not None
        if text not in column.categories:
            return self.is_past_limit(column, text)
        return column.repeated and (column.categories[text] >= 0 or not self._has_room(column, text))

    def is_past_limit(self, column: Column, text: str) -> bool:
        """Whether a value is not known by name, and cannot be."""
        assert column.categories is not None
        return text not in column.categories and (len(column.categories) >= MAX_CATEGORIES or len(text) > MAX_TEXT)

    def count_past_limit(self, column: Column, count: int) -> None:
        self.over_limit += count
        if column.repeated:
            problem = f"is past the limit of {MAX_CATEGORIES} categories of {MAX_TEXT} characters"
        else:
            problem = "has a new value on every record (see --id, --key and --ignore)"
        if any(text.count(" ") > 1 for text in islice(column.categories or (), 20)):
            return  # free text, which is learned from by its words
        outcome = "only category statistics, which --model auto has, can learn from further values"
        self._notices.say(f"field {show(column.name)} {problem}: {outcome}", identity=f"past the limit: {column.name}")

    def _has_room(self, column: Column, text: str) -> bool:
        coded = len(self.coded_values(column))
        return coded < self._most_codes and (column.repeated or (coded < _ON_TRUST and not _UUID.fullmatch(text)))

    def coded_values(self, column: Column) -> list[str]:
        """The values of a field that have a code, in the order of their codes."""
        if column.name not in self._coded:
            pairs = sorted((code, text) for text, code in (column.categories or {}).items() if code >= 0)
            self._coded[column.name] = [text for _, text in pairs]
        return self._coded[column.name]

    def add_code(self, column: Column, text: str) -> int:
        """Give a value the next code, whatever the limits."""
        assert column.categories is not None
        coded = self.coded_values(column)
        column.categories[text] = len(coded)
        coded.append(text)
        return column.categories[text]

    def name(self, column: Column, value: float) -> str | None:
        """The category that a code or a hash stands for, if it is known by name."""
        known = column.categories or {}
        if value in (codes := list(known.values())):
            return list(known)[codes.index(int(value))]
        return next((text for text, code in known.items() if code >= 0 and _hashed(text) == value), None)


def _hashed(text: str) -> int:
    return -1 - zlib.crc32(text.encode(errors="replace"))
