"""The identity of a model's parts, by which saved state finds its owner after the model has changed."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from driftd.contracts.options import option_values
from driftd.contracts.plugin import Plugin

NEW = -1
"""The origin of a part that the saved model did not have."""


class Recipe(msgspec.Struct, frozen=True):
    """A plugin's name, and the value of each of its options as text."""

    name: str
    options: dict[str, str]

    @staticmethod
    def of(plugin: Plugin) -> "Recipe":
        return Recipe(plugin.name, {name: str(value) for name, value in option_values(plugin).items()})

    def equals(self, other: "Recipe") -> bool:
        """An option that only one of them has does not count: the plugin has gained or lost it."""
        shared = self.options.keys() & other.options.keys()
        return self.name == other.name and all(self.options[name] == other.options[name] for name in shared)


class Part(msgspec.Struct, frozen=True):
    """A track, weighter or other part of a model."""

    id: str
    """A name that the model gives, or else the plugins with the options that were spelled out."""
    plugins: tuple[Recipe, ...]
    """For a track: its step rule, then its drift families."""
    source: str = ""
    """What it learns from, where there is a choice."""

    def equals(self, other: "Part") -> bool:
        if self.source != other.source or len(self.plugins) != len(other.plugins):
            return False
        return all(map(Recipe.equals, self.plugins, other.plugins))


class Parts(msgspec.Struct, frozen=True, omit_defaults=True):
    """All the parts of a model. A part's number is its position in `ids`."""

    tracks: tuple[Part, ...]
    weighter: Part
    feature_maps: tuple[Part, ...] = ()
    predictors: tuple[Part, ...] = ()
    final_weighters: tuple[Part, ...] = ()
    """One, if there are predictors."""
    stages: tuple[Part, ...] = ()
    """Those that are no default."""
    forecasters: tuple[Part, ...] = ()

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode(self)).hexdigest()[:12]

    def by_kind(self) -> dict[str, Sequence[Part]]:
        return {
            "track": self.tracks,
            "weighter": [self.weighter],
            "feature map": self.feature_maps,
            "predictor": self.predictors,
            "final weighter": self.final_weighters,
            "stage": self.stages,
            "forecaster": self.forecasters,
        }

    @property
    def ids(self) -> list[str]:
        return [part.id for parts in self.by_kind().values() for part in parts]

    def first_number(self, kind: str) -> int:
        kinds = self.by_kind()
        return sum(map(len, list(kinds.values())[: list(kinds).index(kind)]))

    def origins(self, saved: "Parts") -> Sequence[int]:
        """For each part, its number among the saved ones, or `NEW`. Only a track may have changed its options."""
        if saved is self:
            return range(len(self.ids))
        found = []
        for kind, now in self.by_kind().items():
            old, first = saved.by_kind()[kind], saved.first_number(kind)
            for part, origin in zip(now, _origins(old, now), strict=True):
                found.append(first + origin if origin != NEW and (kind == "track" or part.equals(old[origin])) else NEW)
        return found

    def former_ids(self, saved: "Parts") -> dict[str, str]:
        before = saved.ids
        return {id_: before[origin] for id_, origin in zip(self.ids, self.origins(saved), strict=True) if origin != NEW}


def _origins(saved: Sequence[Part], now: Sequence[Part]) -> list[int]:
    """For each part, its position among the saved ones, or `NEW`.

    A part is known by its id or, failing that, by being the same thing under another spelling.
    """
    positions = {part.id: position for position, part in enumerate(saved)}
    found = [positions.get(part.id, NEW) for part in now]
    for position, part in enumerate(now):
        if found[position] == NEW:
            same = (p for p, old in enumerate(saved) if p not in found and old.equals(part))
            found[position] = next(same, NEW)
    return found


class Difference(NamedTuple):
    """How a model differs from a saved one. Each entry is a part's kind and id."""

    kept: list[str]
    changed: list[str]
    """Kept under its id, but with other plugins or options."""
    added: list[str]
    dropped: list[str]

    @staticmethod
    def between(saved: Parts, now: Parts) -> "Difference":
        difference = Difference([], [], [], [])
        for (kind, old), new in zip(saved.by_kind().items(), now.by_kind().values(), strict=True):
            found = _origins(old, new)
            for part, origin in zip(new, found, strict=True):
                if origin == NEW:
                    difference.added.append(f"{kind} {part.id}")
                else:
                    (difference.kept if part.equals(old[origin]) else difference.changed).append(f"{kind} {part.id}")
            difference.dropped.extend(f"{kind} {part.id}" for p, part in enumerate(old) if p not in found)
        return difference

    @property
    def is_none(self) -> bool:
        return not (self.changed or self.added or self.dropped)


def distinct(ids: Sequence[str]) -> Iterator[str]:
    """The ids, with a number after any that has come before."""
    for position, given in enumerate(ids):
        earlier = ids[:position].count(given)
        yield f"{given} #{earlier + 1}" if earlier else given


def proxy_source(track: int, proxy: int, plugins: Sequence[Sequence[Recipe]]) -> str:
    """What a track's drift is learned from, in words that hold no position. ``plugins`` are every track's."""
    if proxy == track:
        return "self"
    return "mix" if proxy == len(plugins) else " + ".join(recipe.name for recipe in plugins[proxy])
