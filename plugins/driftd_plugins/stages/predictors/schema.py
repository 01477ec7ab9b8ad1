"""The fields, classes and inputs that a partition's predictors have met.

Every list only grows, at its end, whatever becomes of the model. So older state always fits into the
front of today's arrays.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import translate
from itertools import filterfalse
from typing import Any

import msgspec

from driftd import DriftdError, Setup, Stream

SCALED, RECORD, CATEGORY = "scaled/", "record/", "category/"
"""What the inputs that the stage itself offers begin with."""


class Schema(msgspec.Struct, frozen=True):
    """What the places in the stage's arrays stand for."""

    fields: tuple[tuple[str, bool], ...] = ()
    """Each with whether it holds categories."""
    classes: tuple[Any, ...] = ()
    inputs: tuple[str, ...] = ()
    taken: dict[str, tuple[str, ...]] = {}
    """Each predictor's inputs, by its id."""

    def stream(self, setup: Setup) -> Stream:
        names, categorical = tuple(name for name, _ in self.fields), tuple(kind for _, kind in self.fields)
        return Stream(names, categorical, len(self.classes) if setup.classify else setup.targets, setup.classify)

    def made(self, setup: Setup) -> list[list[str]]:
        """The full names of each feature map's inputs."""
        found = []
        for id_, _, feature_map in setup.feature_maps:
            try:
                found.append([f"{id_}/{name}" for name in feature_map.names(self.stream(setup))])
            except Exception as error:
                raise DriftdError(f"{setup.blame(type(feature_map))} raised {type(error).__name__}: {error}") from error
            if len(set(found[-1])) < len(found[-1]):
                raise DriftdError(f"{setup.blame(type(feature_map))} gives two inputs the same name")
        return found

    def grown(self, setup: Setup, fields: Sequence[tuple[str, bool]] = (), classes: Sequence[Any] = ()) -> "Schema":
        """With more fields or classes, and all the inputs that the model then has."""
        wider = Schema((*self.fields, *fields), (*self.classes, *classes))
        by_map = wider.made(setup)
        made = [name for names in by_map for name in names]
        scaled = [SCALED + name for name, categorical in wider.fields if not categorical]
        raw = [(CATEGORY if categorical else RECORD) + name for name, categorical in wider.fields]
        usual, taken = made if setup.feature_maps else raw, {}
        maps = zip(setup.feature_maps, by_map, strict=True)
        short = {name: part.plugin.name + name[len(part.id) :] for part, names in maps for name in names}
        for id_, _, predictor in setup.predictors:
            is_full = len(before := self.taken.get(id_, ())) >= predictor.width
            chosen = () if is_full else _chosen(predictor.inputs.split(), usual, [*made, *scaled], raw, short)
            taken[id_] = _extended(before, chosen)[: predictor.width]
        inputs = _extended(self.inputs, [*made, *(name for names in taken.values() for name in names)])
        return Schema(wider.fields, wider.classes, inputs, taken)


def _extended(old: Sequence[str], new: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*old, *new]))


def _chosen(
    patterns: Sequence[str], usual: Sequence[str], prepared: Sequence[str], raw: Sequence[str], short: Mapping[str, str]
) -> list[str]:
    """The inputs that a predictor's patterns match; see `Predictor`. ``short`` has names without a map's options."""

    def matcher(patterns: Sequence[str]) -> Callable[[str], object]:
        match = re.compile("|".join(map(translate, patterns)) or "(?!)").match
        return lambda name: match(name) or match(short.get(name, name))

    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("-")]
    wanted = [pattern for pattern in patterns if not pattern.startswith("-")]
    spelled_out = [pattern for pattern in wanted if pattern.startswith((RECORD, CATEGORY))]
    matches = [*filter(matcher(wanted), prepared)] if wanted else list(usual)
    return list(filterfalse(matcher(unwanted), [*matches, *filter(matcher(spelled_out), raw)]))
