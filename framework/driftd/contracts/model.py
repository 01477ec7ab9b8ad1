"""A model is data: tracks and a weighter, each a plugin or its spelling, ``NAME[:option=value,...]``."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from driftd.contracts.plugin import Plugin


class Track(msgspec.Struct, frozen=True):
    """One θ. Its drift families move it one after another."""

    step: str | Plugin
    drift: str | Plugin | tuple[str | Plugin, ...] = ()
    proxy: str | int = "self"
    """``"self"``, ``"mix"``, or the position of another track, from 0."""
    name: str | None = None
    """The id under which its state is saved. Without one, it is made of the plugins and their given options."""


class Model(msgspec.Struct, frozen=True):
    """Tracks and the weighter that mixes them into a first guess; then, if it has predictors, a second stage."""

    tracks: tuple[Track, ...]
    weighter: str | Plugin
    categories: int = 1000
    """How many values of each categorical field the tracks take as features."""
    feature_maps: tuple[str | Plugin, ...] = ()
    predictors: tuple[str | Plugin, ...] = ()
    final_weighter: str | Plugin | None = None
    """What mixes the first guess with the predictors, if not ``weighter``."""
    keeps_sign: bool = False
    """True if the final mix and its interval stay at 0 or above for a target that has never been negative."""
    means: bool = False
    """True if a number is predicted by its mean. The mix on its own is nearer to the median."""
    forecaster: str | Plugin | None = None
    """Without one, each horizon has a copy of the model."""
    stages: tuple[str | Plugin, ...] = ()
    """Those that follow the default ones."""


class Request(NamedTuple):
    """What the user has said about the stream, from which a named model lays out its tracks."""

    classes: bool
    timed: bool
    """Whether time is in seconds. Otherwise it counts records."""
    periods: tuple[float, ...]
    drifts: tuple[str, ...]
    """The families given with ``--drift``."""
    keyed: bool = False
    """Whether there may be many keys, so that each should be small."""
    baseline: bool = False
    """Whether ``--baseline`` takes the place of the first guess."""


NamedModel = Callable[[Request], Model]
