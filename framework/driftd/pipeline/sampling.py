"""Which entries keep waiting when there is no room for all of them."""

import math
import zlib
from collections.abc import Collection
from typing import Protocol, TypeVar

import msgspec
import numpy as np

_GOLDEN = (math.sqrt(5) - 1) / 2


class Drawn(Protocol):
    """An entry with its place in the order of arrival, and a random number from 0 to 1."""

    number: int
    draw: float


_Entry = TypeVar("_Entry", bound=Drawn)


def draw_of(id_: str) -> float:
    """The same for a record and its label, so that they are kept or dropped together."""
    return zlib.crc32(id_.encode(errors="replace")) * _GOLDEN % 1


class Sample(msgspec.Struct):
    """Keeps the entries whose draw is at most ``share``, however long their labels take.

    Dropping the oldest would lose every record just before its label, or all those of the slower class. Age counts only
    once an entry has waited far longer than any that met its label, since that one will probably get none.
    """

    share: float = 1.0
    longest_wait: float = math.inf
    """In entries of the ledger, and fading. It is infinite until a wait has ended."""
    draws: int = 0

    def draw(self) -> float:
        """For an entry with no id. The golden ratio spreads the draws evenly, and lines up with no cycle."""
        self.draws += 1
        return self.draws * _GOLDEN % 1

    def note_wait(self, wait: int, room: int) -> None:
        earlier = self.longest_wait * (1 - 0.25 / room) if self.longest_wait < math.inf else 0.0
        self.longest_wait = max(earlier, wait + 1.0)

    def relax(self, count: int, room: int) -> None:
        """Let the share grow while there is room: by a factor of e in the time that it takes to fill that."""
        if self.share < 1 and count < room - room // 8:
            self.share = min(self.share * (1 + self.share / room), 1.0)

    def surplus(self, entries: Collection[_Entry], room: int, newest: int) -> list[_Entry]:
        """Those that must go, with enough to spare that this is seldom called. The share becomes that of the others."""
        listed = list(entries)
        draws, numbers = np.array([(entry.draw, entry.number) for entry in listed]).T
        # An entry from a release that made no draws gets one from its number.
        draws = np.where(draws > 0, draws, numbers * _GOLDEN % 1)
        scores = draws * np.maximum((newest - numbers) / (2 * self.longest_wait), 1.0) ** 2
        order, kept = np.argsort(scores, kind="stable"), room - room // 16
        self.share = min(float(np.nextafter(scores[order[kept]], 0)), 1.0)
        return [listed[place] for place in np.sort(order[kept:]).tolist()]
