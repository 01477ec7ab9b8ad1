"""What a partition has found out about its records: the kind of each field, categories and classes.

It only ever grows, so a column or code keeps its meaning. A field that changes its kind gets a second column.
"""

import contextlib
import logging
import re
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from driftd.contracts.formats import Record
from driftd.contracts.plugin import Array
from driftd.errors import DriftdError, UsageError
from driftd.notices import Notices
from driftd.records.categories import Categories
from driftd.records.kinds import FRACTION, Column, Votes, are_measurements, is_meant_as_number
from driftd.records.times import looks_like_date, looks_like_year, read_time
from driftd.records.values import MAX_FIELDS, Values, as_text, composed, is_under, show
from driftd.settings import Settings

Feature = tuple[int, int]
"""A column of the batch, and the code of a category or -1 for a number."""

MAX_CLASSES = 1000
_MANY_NAMES = 24
_TRUTHS = {"true": "1", "1.0": "1", "false": "0", "0.0": "0"}
_ID_NAME = re.compile(r"(.*[._ ])?(id|ID|uuid|index)|.*[a-z]Id|Unnamed: 0")
_TIME_NAME = re.compile(r"(.*[._ ])?(time|timestamp|ts|date|datetime|epoch)|.*_at", re.IGNORECASE)


class SavedSchema(msgspec.Struct):
    """The part of a schema that is saved."""

    columns: list[Column] = []
    dropped: set[str] = set()
    """Fields that were taken for ids or timestamps."""
    classes: list[Any] = []
    """Each as the input first spelled it."""
    has_label: bool = False
    has_time: bool = False
    misfits: dict[str, int] = {}
    """How many labels, and how many times, could not be read before the first that could."""
    closed: set[str] | None = None
    """Features whose envelopes stay closed. If a checkpoint has None, they are found from its columns."""
    most_entries: int = 0
    """The room that a record has for entries."""
    in_years: bool | None = None
    """Whether times that are plain numbers count years, as the first has shown."""
    sparse: set[str] = set()
    """Objects whose names have turned out to be ids. Their names are entries, and no further one gets a column."""


class Schema:
    """Gives each field its column and each class its code. Its `categories` give each category its code."""

    def __init__(
        self,
        settings: Settings,
        reserved: Iterable[str],
        saved: SavedSchema,
        notices: Notices,
        most_codes: int,
        has_entries: bool = False,
    ) -> None:
        """``reserved`` fields are no features. At most ``most_codes`` values of each field get a code."""
        self.saved, self.columns, self.classes = saved, saved.columns, saved.classes
        self.has_entries = has_entries
        """Whether the model learns from words, tags and sparse objects."""
        self.values = Values(settings.missing)
        self.settings, self.notices = settings, notices
        self.categories = Categories(most_codes, settings.categorical, self.values, self.notices)
        self._roles = {*settings.target, settings.key, settings.time, settings.id, settings.weight}
        self._ignored = (*settings.ignore, *reserved)
        self.class_codes = {as_text(label): code for code, label in enumerate(self.classes)}
        """By the spelling under which each is written. Labels are looked up with `find_class`."""
        self._class_of = {class_identity(text): code for text, code in reversed(self.class_codes.items())}
        self.places: dict[str, int] = {}
        """Each known field's column, or -1 if it is no feature."""
        self._place_of_kind = {(c.name, c.categories is None): place for place, c in enumerate(self.columns)}
        self._saved_as: dict[tuple[str | None, str], str] = {}
        """The categories of a field, and under None the keys, that a checkpoint spells with loose accents."""
        for place, column in enumerate(self.columns):
            if not column.retired:
                self._take_saved(place, column)
        if saved.closed is None:
            saved.closed = {
                c.name for c in self.columns if "." in c.name or any(t[:1] == "{" for t in c.categories or ())
            }
        self._reported = 0
        """How many columns `report` has been through."""

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def most_entries(self) -> int:
        return self.saved.most_entries

    def time_pattern(self, cell: object) -> str | None:
        if self.saved.in_years is None and not self.settings.time_pattern:
            with contextlib.suppress(ValueError):
                read_time(cell, None, None)  # a cell that is no time decides nothing
                self.saved.in_years = not self.saved.has_time and looks_like_year(cell)
        return self.settings.time_pattern or ("years" if self.saved.in_years else None)

    def _take_saved(self, place: int, column: Column) -> None:
        self.places[column.name] = place if self.is_feature(column.name) else -1
        if is_under(column.name, self.settings.categorical):
            if column.categories is None:
                raise DriftdError(f"--categorical {column.name}: the saved models take that field as a number")
            column.votes = None
        for text in column.categories or ():
            if composed(text) not in (column.categories or ()):
                self.note_spelling(column.name, text)

    def note_spelling(self, field: str | None, text: str) -> None:
        """Go on using the spelling under which a category or, if there is no field, a key was saved."""
        self._saved_as.setdefault((field, composed(text)), text)

    def spelling(self, field: str | None, text: str) -> str:
        """The one spelling of a category or, if there is no field, of a key."""
        if not text.isascii():
            text = self._saved_as.get((field, text := composed(text)), text)
        return text if field is None else self.categories.first_spelling(self.columns[self.places[field]], text)

    def is_feature(self, name: str) -> bool:
        if name == self.settings.baseline:
            return True
        if name in self._roles or is_under(name, self._ignored):
            return False
        if self.settings.features and not is_under(name, self.settings.features):
            return False
        return not (name in self.saved.dropped and not is_under(name, self.settings.categorical))

    def is_sparse(self, name: str) -> bool:
        return bool(self.saved.sparse) and str(name).rpartition(".")[0] in self.saved.sparse and self.is_feature(name)

    def turning_sparse(self, record: Record) -> list[str]:
        """An object is sparse once it has had many names, of which a record with one more has only a few."""
        if not self.has_entries or len(self.columns) < _MANY_NAMES:
            return []
        holders = {str(name).rpartition(".")[0] for name in record.keys() - self.places.keys()} - self.saved.sparse
        found = []
        for holder in sorted(filter(None, holders)):
            known = [column.name for column in self.columns if column.name.rpartition(".")[0] == holder]
            if len(known) >= _MANY_NAMES and 4 * sum(map(record.__contains__, known)) < len(known):
                found.append(holder)
        return found

    def make_sparse(self, holder: str) -> None:
        self.saved.sparse.add(holder)
        self.notices.say(f"the names in {show(holder)} are taken as ids, each with its own effect", logging.INFO)

    def may_matter(self, name: str) -> bool:
        """False for a field that the options leave out, with all that it holds."""
        settings, name = self.settings, str(name)
        named = [*filter(None, self._roles), *settings.joined_parts, settings.baseline or ""]
        if any(is_under(field.casefold(), [name.casefold()]) for field in named):
            return True
        return not is_under(name, settings.ignore)

    def check(self, name: str, value: object, admit: bool) -> None:
        """Raise ValueError if a value must be a number and is none. With ``admit``, text still has its vote."""
        place = self.places.get(name)
        if place is None:
            if is_meant_as_number(value) and self.is_feature(name) and not is_under(name, self.settings.categorical):
                self.values.number(value)
            return
        column = self.columns[place]
        if column.votes is None or column.categories is not None:
            return
        try:
            self.values.number(value)
        except ValueError:
            if not admit or is_meant_as_number(value):
                raise
            if not (votes := column.votes.plus(value, self.values)).say_category:
                column.votes = None if votes.are_complete else votes
                raise

    def vote(self, place: int, value: object) -> int:
        """Let a value of an accepted record have its say on the kind of its field. Returns the field's column."""
        column, votes = self.columns[place], None
        if column.votes is not None:
            votes = column.votes.plus(value, self.values)
            is_text, is_blank = votes.texts > column.votes.texts, votes is column.votes
            if column.categories is None:
                changes = is_text and votes.say_category
            else:
                changes = not is_text and not is_blank and votes.say_number(len(column.categories))
            column.votes = votes = None if votes.are_complete else votes
        else:
            changes = self._outgrows_categories(column, value)
        return self._change_kind(column, votes) if changes else place

    def _outgrows_categories(self, column: Column, value: object) -> bool:
        text = self.values.text(value) or ""
        if column.categories is None or text in column.categories or len(text) > 30 or not FRACTION.fullmatch(text):
            return False
        return are_measurements(column.categories) and not is_under(column.name, self.settings.categorical)

    def _change_kind(self, old: Column, votes: Votes | None) -> int:
        numeric = old.categories is not None
        place = self._place_of_kind.get((old.name, numeric))
        if place is None:
            place = self._add_column(Column(old.name, None if numeric else {}))
        new, self.places[old.name] = self.columns[place], place
        old.retired, old.votes, new.retired, new.votes = True, None, False, votes
        now = "a number: text in it rejects the record (see --missing and --categorical)" if numeric else "a category"
        self.notices.say(f"field {show(old.name)} has changed its kind, and is from now on {now}")
        return place

    def _add_column(self, column: Column) -> int:
        place = self._place_of_kind[column.name, column.categories is None] = len(self.columns)
        self.columns.append(column)
        self.places[column.name] = place if self.is_feature(column.name) else -1
        return place

    def skip(self, name: str) -> None:
        """Remember, while there is room, that a field is no feature."""
        if len(self.places) < 2 * MAX_FIELDS:
            self.places[name] = -1

    def admit(self, name: str, value: object) -> int:
        """Give a new field the kind of its first value, until more have voted. Returns its column, or -1."""
        if len(self.columns) + len(self.saved.dropped) >= MAX_FIELDS:
            self.categories.over_limit += 1
            problem = f"more than {MAX_FIELDS} fields"
            self.notices.say(f"{problem}: further ones, such as {show(name)}, are left out", identity=problem)
            return -1
        chosen, forced = bool(self.settings.features), is_under(name, self.settings.categorical)
        if not forced and looks_like_date(value):
            return self._drop(name, f"looks like a timestamp and is left out; to use it, give --time {show(name)}")
        try:
            self.values.number(value)
            numeric = not forced
        except ValueError:
            numeric = False
        if numeric and not chosen and (_ID_NAME.fullmatch(name) or _TIME_NAME.fullmatch(name)):
            self.notices.say(
                f"field {show(name)} is taken as a number; "
                "if it is an id or a timestamp, see --id, --key, --time and --ignore"
            )
        return self._add_column(Column(name, None if numeric else {}, forced or chosen, None if forced else Votes()))

    def add_class(self, text: str, spelling: object) -> int:
        """Add a class, to be written as ``spelling``. Returns its code."""
        self.classes.append(spelling if type(spelling) is str else _plain(spelling, text))
        self._class_of.setdefault(class_identity(text), len(self.class_codes))
        return self.class_codes.setdefault(text, len(self.class_codes))

    def default_label(self) -> list[float] | None:
        """``--label-default`` as a batch would hold it."""
        given = self.settings.label_default
        if given is None:
            return None
        if not self.settings.classify:
            try:
                return [float(given)]
            except ValueError:
                raise UsageError(
                    f"--label-default {given} is no number; for classes, give --task classification"
                ) from None
        text = as_text(given)
        spelling = {"true": True, "false": False}.get(text, int(text) if text.isdecimal() else given)
        code = self.find_class(text)
        return [self.add_class(text, spelling if as_text(spelling) == text else text) if code is None else code]

    def find_class(self, text: str) -> int | None:
        """The code of a label's class, however the label spells it."""
        return self._class_of.get(class_identity(text))

    def class_code(self, label: object) -> int:
        """The code of a saved key's class, which may be new. Two spellings that a key holds stay apart."""
        code = self.class_codes.get(as_text(label))
        return self.add_class(as_text(label), label) if code is None else code

    def present(self, row: Array) -> list[Feature]:
        """The features that a row sets, by name."""
        features = [
            (place, -1 if self.columns[place].categories is None else int(value))
            for place, value in enumerate(row.tolist())
            if value >= 0 or (value < 0 and self.columns[place].categories is None)
        ]
        return sorted(features, key=lambda f: (self.columns[f[0]].name.casefold(), self.columns[f[0]].name))

    def name(self, feature: Feature) -> tuple[str, str | None]:
        """A feature's field and category."""
        column = self.columns[feature[0]]
        return column.name, None if column.categories is None else self.categories.coded_values(column)[feature[1]]

    def field(self, column: int) -> tuple[str, bool]:
        """The name of a column, and whether it holds categories."""
        return self.columns[column].name, self.columns[column].categories is not None

    def category_name(self, place: int, value: float) -> str | None:
        """The category that a code or a hash stands for in a column, if it is known by name."""
        return self.categories.name(self.columns[place], value)

    def feature(self, name: str, category: str | None) -> Feature:
        """The inverse of `name`, for a saved key; it may come from another partition's history."""
        place = self._place_of_kind.get((name, category is None))
        if place is None:
            if (name, category is not None) in self._place_of_kind:
                raise DriftdError(f"field {show(name)} is a number in one place and a category in another")
            place = self._add_column(Column(name, None if category is None else {}, True))
        codes = self.columns[place].categories
        if codes is None or category is None:
            return place, -1
        code = codes.get(category, -1)
        return place, code if code >= 0 else self.categories.add_code(self.columns[place], category)

    def is_used(self, feature: Feature) -> bool:
        """Whether records can still set a feature."""
        return self.places[self.columns[feature[0]].name] == feature[0]

    def report(self) -> None:
        """Log what the fields that appeared since the last call were taken as."""
        new = [
            column for column in self.columns[self._reported :] if self.places[column.name] >= 0 and not column.retired
        ]
        self._reported = len(self.columns)
        for kind, numeric in ("numbers", True), ("categories", False):
            names = [show(column.name) for column in new if (column.categories is None) == numeric]
            if names:
                more = f" and {len(names) - 20} more" if len(names) > 20 else ""
                self.notices.say(f"features taken as {kind}: {', '.join(names[:20])}{more}", logging.INFO)

    def _drop(self, name: str, hint: str) -> int:
        self.notices.say(f"field {show(name)} {hint}")
        self.saved.dropped.add(name)
        self.places[name] = -1
        return -1


def class_identity(text: str) -> str:
    """The text that all spellings of one class share, such as true, True and 1."""
    return _TRUTHS.get(text.lower()) or composed(text)


def _plain(value: object, text: str) -> object:
    """A number or boolean that a checkpoint can hold; anything else as its text."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float) and abs(value) < 2**63 else text
