"""Recognises the records of a file that an earlier file has brought."""

import hashlib
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftd.contracts.formats import Record, Records
from driftd.errors import BadRecordError, DriftdError
from driftd.pipeline.partition import Partition
from driftd.records.values import MAX_FIELDS
from driftd.streams.files import Chunk

_REMEMBERED = 1_000_000
_LANDMARK_EVERY, _LANDMARKS = 1024, 100_000
"""Of older records, one in so many is remembered, which is enough to notice them."""
_RUN = 32
"""Where equal records are common, only so many in the same order are taken for repeats."""
_WIDENINGS = 4
"""A record is still recognised after exports have gained fields so many times."""
_WHERE = 40
"""A fingerprint's bits from this one up stand for the key, time and id; the others for the whole record."""
_encode = msgspec.json.Encoder(enc_hook=str).encode


class Repeats:
    """Keeps a fingerprint of each record, in order. Each one can account for one record of a later file.

    With a time or an id, an equal record is the same record. Without either, equal records may be common, so one
    counts only within a run of records that came in that order before.
    """

    def __init__(self, positions: dict[str, Any], partition: Partition, name: str) -> None:
        self._positions, self._name, settings = positions, name, partition.config.settings
        self._flat, self._is_used = (partition.windows or partition).reader.flat, partition.schema.may_matter
        self._arrivals: dict[str, int] = positions.setdefault("fields", {})
        """For each field, how many earlier files had brought new ones."""
        self._arrival = max(self._arrivals.values(), default=-1) + 1
        self._where = [field for field in (settings.key, settings.id, settings.time) if field]
        self._is_identified, self._target = bool(settings.time or settings.id), settings.target[0]
        self._earlier = np.frombuffer(positions.get("records", b""), "<u8")
        self._landmarks = np.frombuffer(positions.get("landmarks", b""), "<u8")
        self._order = np.argsort(self._earlier, kind="stable")
        self._sorted = self._earlier[self._order]
        self._is_telling = self._is_identified or 2 * len(np.unique(self._sorted)) > len(self._sorted)
        """Whether two records that are equal are likely to be the same."""
        self._fields: dict[tuple[object, ...], list[str]] = {}
        self.restart()

    def restart(self) -> None:
        self._taken = np.zeros(len(self._earlier), bool)
        self._next = -1
        """The place of the earlier record that would continue the current run of repeats; -1 if there is none."""
        self.count = self.edited = 0

    def can_tell(self, count: int) -> bool:
        """Whether the records of an earlier file, which had so many, would be recognised one by one."""
        return count <= len(self._earlier) and self._is_telling

    def pass_over(self, records: Records) -> None:
        """Note records that are known to be repeats."""
        self._find(self._fingerprints(records)[1])

    def without(self, lines: Sequence[int], records: Records) -> Chunk:
        """The records that are new, which are remembered from now on."""
        prints, as_before = self._fingerprints(records)
        if self._is_identified and np.isin(as_before, self._landmarks).any():
            raise DriftdError(
                f"{self._name} repeats records that were learned more than {_REMEMBERED:,} records ago, and those "
                "cannot be told from new ones; give only new records, or use an empty --state-dir"
            )
        new = np.flatnonzero(~self._find(as_before)).tolist()
        self.count += len(prints) - len(new)
        kept = self._positions.get("records", b"") + prints[new].tobytes()
        self._positions["records"] = kept[-8 * _REMEMBERED :]
        if len(old := np.frombuffer(kept[: -8 * _REMEMBERED], "<u8")):
            landmarks = self._positions.get("landmarks", b"") + old[(old >> 1) % _LANDMARK_EVERY == 0].tobytes()
            self._positions["landmarks"] = landmarks[-8 * _LANDMARKS :]
        return (lines, records) if len(new) == len(prints) else ([lines[i] for i in new], [records[i] for i in new])

    def _fingerprints(self, records: Records) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
        """Those of the records, and those under which an earlier file with other fields may have had them."""
        flats = list(map(self._flattened, records))
        prints = np.fromiter(map(self._fingerprint, flats, repeat(self._arrival)), "<u8", len(flats))
        as_before = prints.copy()
        for arrival in range(max(self._arrivals.values(), default=0))[::-1][:_WIDENINGS]:
            rows = np.flatnonzero(~self._is_known(as_before))
            narrow = np.array([self._fingerprint(flats[row], arrival) for row in rows.tolist()], "<u8")
            as_before[rows] = np.where(self._is_known(narrow), narrow, prints[rows])
        if self._is_identified and len(prints) and self._lacks_a_field(flats):
            wider = self._in_the_same_places(prints)
            is_same = (wider & 1) == (prints[: len(wider)] & 1)  # a label that has only now come is news
            as_before[: len(wider)][is_same] = wider[is_same]
        return prints, as_before

    def _lacks_a_field(self, flats: Sequence[Record | BadRecordError]) -> bool:
        lacking = set(self._arrivals)
        for flat in flats:
            if not isinstance(flat, BadRecordError) and not (lacking := lacking.difference(map(str, flat))):
                break
        return bool(lacking)

    def _in_the_same_places(self, prints: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """The earlier records that have the same keys, times and ids in the same order, until either lot ends."""
        places, earlier = prints >> _WHERE, self._earlier >> _WHERE
        starts = np.flatnonzero(earlier == places[0]).tolist()
        for start in starts:
            stretch = earlier[start : start + len(places)]
            if np.array_equal(stretch, places[: len(stretch)]):
                is_unique = len(starts) == 1 and (len(stretch) > 1 or start == len(earlier) - 1)
                if is_unique or (len(stretch) >= _RUN and np.ptp(stretch)):
                    return self._earlier[start : start + len(stretch)]
        return self._earlier[:0]

    def _is_known(self, prints: NDArray[np.uint64]) -> NDArray[np.bool_]:
        return np.asarray(np.searchsorted(self._sorted, prints) < np.searchsorted(self._sorted, prints, "right"))

    def _flattened(self, record: Record | BadRecordError) -> Record | BadRecordError:
        try:
            return record if isinstance(record, BadRecordError) else self._flat(record)
        except DriftdError:  # the reader will say so, with the record's place
            return record

    def _fingerprint(self, record: Record | BadRecordError, arrival: int) -> int:
        """The lowest bit says whether it has a label.

        Fields that are left out, such as a row number, do not count. Nor do those that came after an ``arrival``.
        """
        if isinstance(record, BadRecordError):
            return _hash(str(record)) & ~1
        if (fields := self._fields.get(shape := (arrival, *record))) is None:
            used = sorted(filter(self._is_used, record), key=str)
            for field in used[: max(MAX_FIELDS - len(self._arrivals), 0)]:
                self._arrivals.setdefault(str(field), self._arrival)
            fields = [field for field in used if self._arrivals.get(str(field), 0) <= arrival]
            self._fields = {shape: fields} | (self._fields if len(self._fields) < 64 else {})
        where = _hash([record.get(field) for field in self._where]) >> _WHERE << _WHERE
        whole = _hash([record[field] for field in fields]) % (1 << _WHERE) & ~1
        return where | whole | (record.get(self._target) not in (None, ""))

    def _find(self, prints: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Which are repeats."""
        found = np.zeros(len(prints), bool)
        starts, ends = (np.searchsorted(self._sorted, prints, side).tolist() for side in ("left", "right"))
        if starts == ends and self._next < 0:
            return found
        cells = prints.tolist()
        for i, cell in enumerate(cells):
            following = cells[i + 1] if i + 1 < len(cells) else None
            place = self._next if self._has(self._next, cell) else self._anchor(starts[i], ends[i], following)
            if not self._is_telling:
                is_run = place == self._next or self._earlier[place : place + _RUN].tolist() == cells[i : i + _RUN]
                place = place if is_run else -1
            elif place < 0:
                after = -1 if following is None else self._anchor(starts[i + 1], ends[i + 1], None, is_sure=True)
                place = self._edited(cell, following, self._next if self._next >= 0 else after - 1)
                self.edited += place >= 0
            found[i], self._next = place >= 0, place + 1 if place >= 0 else -1
            if place >= 0:
                self._taken[place] = True
        return found

    def _has(self, place: int, cell: int | None) -> bool:
        return bool(0 <= place < len(self._earlier) and not self._taken[place] and int(self._earlier[place]) == cell)

    def _anchor(self, start: int, end: int, following: int | None, is_sure: bool = False) -> int:
        """The place of an earlier record that has the fingerprint which is sorted from ``start`` to ``end``, or -1."""
        if self._is_identified:
            return next((place for place in map(int, self._order[start:end]) if not self._taken[place]), -1)
        if end - start != 1 or self._taken[place := int(self._order[start])]:
            return -1
        is_rare = following is not None and np.ptp(np.searchsorted(self._sorted, _around(following))) == 1
        return place if is_sure or (is_rare and self._has(place + 1, following)) else -1

    def _edited(self, cell: int, following: int | None, place: int) -> int:
        """``place``, if the record stands there with other values. One that has only now got its label is new."""
        if not 0 <= place < len(self._earlier) or self._taken[place]:
            return -1
        earlier = int(self._earlier[place])
        is_same_place = earlier >> _WHERE == cell >> _WHERE and (self._is_identified or self._has(place + 1, following))
        return place if is_same_place and earlier & 1 else -1


def _around(cell: int) -> NDArray[np.uint64]:
    return np.array([cell, (cell + 1) % 2**64], "<u8")


def _hash(values: object) -> int:
    return int.from_bytes(hashlib.blake2b(_encode(values), digest_size=8).digest())
