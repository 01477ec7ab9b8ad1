import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from driftd import Array, Context, FeatureMap, Scalar, State, Stream, kernel
from driftd_plugins._checks import require
from driftd_plugins._layers import F
from driftd_plugins._squash import squash

_WAYS, _PRIME = 4, 2_147_483_647
_NUMBERS, _PAIRED = 3, 3
"""It follows so many of a record's numbers, and the pairs among so many of its fields."""
_TAG, _USES, _SEEN, _COUNTS, _USUAL, _RATES = 0, 1, 2, 3, 6, 6 + 2 * _NUMBERS
_CELLS = _RATES + 3
_SECONDS, _RECORDS = (600.0, 86400.0, 14 * 86400.0), (100.0, 3000.0, 100_000.0)
"""The lives of the three counts: with ``--time``, and without."""
_OWN = ("time since last for", "count now for", "count lately for", "count in the long run for", "new")
_OF_LABELS = ("last label of", "recent labels of", "time since the last label of")


def _slots(plugin: "Entities", _: Any) -> int:
    return plugin.slots if vars(plugin)["categorical_fields"] else 0


def _followed(plugin: "Entities", _: Any) -> int:
    return min(plugin.fields, int(vars(plugin)["categorical_fields"]))


class Entities(FeatureMap):
    """The history of each card, user or other value that recurs, for the first ``fields`` categorical fields.

    It has the time since the value was last seen, three fading counts, how each number compares with its usual value
    there, its latest labels, and whether it has come with the other fields' values before. All keys share a table of
    ``slots`` values. Where there is no room, a newcomer wears down the least used value that is in its way.
    """

    name = "entities"
    slots: int = 524_288
    fields: int = 4
    timed: bool = False

    cells = State(_slots, _CELLS, scope="partition", dtype=F)
    times = State(_slots, 2, scope="partition")
    """When each was last seen, and the time of the last record whose label it has learned."""
    records = Scalar(scope="partition")
    first_values = State(_followed)
    distinct = State(_followed)
    """How many values each field has had, up to 2. With one, it only describes the key, and has no history."""

    def __post_init__(self) -> None:
        require(self.slots >= _WAYS and self.fields > 0, f"slots must be at least {_WAYS}, and fields positive")

    def names(self, stream: Stream) -> Sequence[str]:
        kinds = list(zip(stream.fields, stream.categorical, strict=True))
        entities = [name for name, categorical in kinds if categorical][: self.fields]
        numbers = [name for name, categorical in kinds if not categorical][:_NUMBERS]
        names = []
        for n, entity in enumerate(entities):
            names += [f"{words} {entity}" for words in (*_OWN, *_OF_LABELS)]
            names += [f"{number} {words} for {entity}" for number in numbers for words in ("over usual", "in spreads")]
            names += [f"{entity} seen with {other}" for other in entities[: n if n < _PAIRED else 0]]
        return names

    @kernel
    def extract(self, inputs: Array, context: Context) -> None:
        at, taken, now = 0, 0, self.now(context)
        for j in range(len(context.values) if len(inputs) else 0):
            if not context.categorical[j] or taken == self.fields:
                continue
            start, slot = at, self.find(identity(j, context.values[j]))
            at = self.describe_entity(inputs, at, slot, now, context)
            for other in range(j if taken < _PAIRED else 0):
                if context.categorical[other]:
                    pair = self.find(paired(j, other, context.values))
                    inputs[at] = math.log1p(np.float64(self.cells[pair, _SEEN])) / 2 if pair >= 0 else -1.0
                    at += 1
            if not self.distinct[taken] or (
                self.distinct[taken] == 1 and self.first_values[taken] == context.values[j]
            ):
                inputs[start:at] = 0.0
            taken += 1

    @kernel
    def describe_entity(self, inputs: Array, at: int, slot: int, now: float, context: Context) -> int:
        """Returns where the next input goes."""
        own, cells, lives = inputs[at:], self.cells[max(slot, 0)], _SECONDS if self.timed else _RECORDS
        own[4], at = slot < 0, at + len(_OWN) + len(_OF_LABELS)
        if slot >= 0:
            since = abs(now - self.times[slot, 0])
            own[0] = math.log((since + lives[0] / 100) / lives[1]) / 3
            for k in range(3):
                own[1 + k] = math.log1p(np.float64(cells[_COUNTS + k]) * math.exp(-since / lives[k])) / (1 + k)
            if cells[_RATES + 2]:
                own[5], own[6] = cells[_RATES], cells[_RATES + 1]
                own[7] = math.log1p(abs(now - self.times[slot, 1]) / lives[1]) / 2 if self.timed else 0.0
        number = 0
        for j in range(len(context.values)):
            if context.categorical[j] or number == _NUMBERS:
                continue
            if slot >= 0 and not math.isnan(context.values[j]):
                deviation = compressed(context.values[j]) - np.float64(cells[_USUAL + 2 * number])
                seen, spread = np.float64(cells[_SEEN]), np.float64(cells[_USUAL + 2 * number + 1])
                inputs[at], inputs[at + 1] = squash(2 * deviation), squash(deviation / (spread + 1 / seen + 0.01)) / 2
            at, number = at + 2, number + 1
        return at

    @kernel
    def see(self, context: Context) -> None:
        taken, now = 0, self.now(context)
        self.records += 1
        for j in range(len(context.values)):
            if not context.categorical[j] or taken == self.fields:
                continue
            if not (self.distinct[taken] or math.isnan(context.values[j])):
                self.first_values[taken], self.distinct[taken] = context.values[j], 1.0
            elif self.first_values[taken] != context.values[j] and not math.isnan(context.values[j]):
                self.distinct[taken] = 2.0
            slot = self.claim(identity(j, context.values[j]), now)
            if slot >= 0:
                self.follow(slot, now, context)
            for other in range(j if taken < _PAIRED else 0):
                pair = self.claim(paired(j, other, context.values), now) if context.categorical[other] else -1
                if pair >= 0:
                    self.cells[pair, _SEEN] = min(np.float64(self.cells[pair, _SEEN]) + 1, 1e6)
            taken += 1

    @kernel
    def follow(self, slot: int, now: float, context: Context) -> None:
        cells, lives = self.cells[slot], _SECONDS if self.timed else _RECORDS
        since, seen, number = abs(now - self.times[slot, 0]), min(np.float64(cells[_SEEN]) + 1, 1e6), 0
        for k in range(3):
            cells[_COUNTS + k] = 1 + np.float64(cells[_COUNTS + k]) * math.exp(-since / lives[k])
        cells[_SEEN], self.times[slot, 0] = seen, now
        for j in range(len(context.values)):
            if context.categorical[j] or number == _NUMBERS:
                continue
            if not math.isnan(context.values[j]):
                mean, spread = np.float64(cells[_USUAL + 2 * number]), np.float64(cells[_USUAL + 2 * number + 1])
                reach = 3 * spread + 0.1 if seen > 4 else math.inf  # one odd amount does not become the usual
                deviation = min(max(compressed(context.values[j]) - mean, -reach), reach)
                cells[_USUAL + 2 * number] = mean + deviation / min(seen, 32.0)
                cells[_USUAL + 2 * number + 1] = (
                    spread + (abs(deviation) - spread) / min(seen - 1, 32.0) if seen > 1 else 0.0
                )
            number += 1

    @kernel
    def learn(self, context: Context, label: Array) -> None:
        """Of classes, it follows whether the label is other than the commonest."""
        taken, surprise = 0, squash((label[0] - context.center[0]) / context.spread[0]) if len(label) else 0.0
        if context.classes:
            commonest = 0
            for o in range(len(label)):
                commonest = o if context.center[o] > context.center[commonest] else commonest
            surprise = 2 * (1 - label[commonest])
        for j in range(len(context.values) if context.ready else 0):
            if not context.categorical[j] or taken == self.fields:
                continue
            slot, taken = self.find(identity(j, context.values[j])), taken + 1
            if slot >= 0:
                cells = self.cells[slot]
                count, recent = min(np.float64(cells[_RATES + 2]) + 1, 4.0), np.float64(cells[_RATES + 1])
                cells[_RATES], cells[_RATES + 1], cells[_RATES + 2] = (
                    surprise,
                    recent + (surprise - recent) / count,
                    count,
                )
                self.times[slot, 1] = context.time

    @kernel
    def now(self, context: Context) -> float:
        return context.time if self.timed else self.records

    @kernel
    def find(self, name: int) -> int:
        first = name % _PRIME % (self.slots // _WAYS) * _WAYS
        for slot in range(first, first + _WAYS if name >= 0 else first):
            if self.cells[slot, _TAG] == tag_of(name):
                return slot
        return -1

    @kernel
    def claim(self, name: int, now: float) -> int:
        """A value's slot, which may be new; -1 if it has yet to earn one. Those seen once give way first."""
        slot = self.find(name)
        if slot >= 0 or name < 0:
            self.cells[max(slot, 0), _USES] = min(np.float64(self.cells[max(slot, 0), _USES]) + 8 * (slot >= 0), 1000.0)
            return slot
        first = least = name % _PRIME % (self.slots // _WAYS) * _WAYS
        for slot in range(first, first + _WAYS):
            is_less = self.cells[slot, _USES] < self.cells[least, _USES]
            is_older = (
                self.cells[slot, _USES] == self.cells[least, _USES] and self.times[slot, 0] < self.times[least, 0]
            )
            least = slot if is_less or is_older else least
        if self.cells[least, _USES] > 1:
            self.cells[least, _USES] = np.float64(self.cells[least, _USES]) - 1
            return -1
        self.cells[least, :], self.times[least, :] = 0.0, now
        self.cells[least, _TAG], self.cells[least, _USES] = tag_of(name), 1.0
        return least


@kernel
def identity(field: int, value: float) -> int:
    """A large whole number that stands for a field's value; -1 if that is missing."""
    if math.isnan(value):
        return -1
    mixed = (int(value) % _PRIME * 1_103_515_245 + field * 907_633_515 + 12345) % _PRIME
    return ((mixed ^ (mixed >> 15)) * 1_597_334_677 + int(-value) % 4093) % (1 << 61)


@kernel
def paired(field: int, other: int, values: Array) -> int:
    first, second = identity(field, values[field]), identity(other, values[other])
    return -1 if min(first, second) < 0 else first % _PRIME * 1_000_000_007 + second % _PRIME * 998_244_353


@kernel
def tag_of(name: int) -> float:
    return 1.0 + name // _PRIME % 16_777_213


@kernel
def compressed(value: float) -> float:
    """On this scale, a difference between large amounts is the logarithm of their ratio."""
    return math.asinh(2 * value)
