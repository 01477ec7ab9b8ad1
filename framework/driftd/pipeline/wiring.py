"""From a named model and the user's changes to its plugins, each part with its id."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec

from driftd.contracts.learning import Weighter
from driftd.contracts.model import Model, Request, Track
from driftd.contracts.options import identify
from driftd.contracts.plugin import Plugin
from driftd.contracts.stages import Stage, WiredPart, WiredTrack
from driftd.engine.parts import Part, Parts, Recipe, distinct, proxy_source
from driftd.errors import UsageError
from driftd.registry import Registry
from driftd.settings import Settings

Make = Callable[[str, str | Plugin], Any]
"""Makes a plugin from its kind and its spelling."""


class WiredModel(NamedTuple):
    """A `Model` with its plugins made."""

    parts: Parts
    tracks: Sequence[WiredTrack]
    weighter: Weighter
    feature_maps: Sequence[WiredPart]
    predictors: Sequence[WiredPart]
    final_weighter: Weighter
    keeps_sign: bool
    categories: int
    means: bool
    forecaster: WiredPart | None
    stages: Sequence[Stage]
    """Those that follow the default ones."""


def make_plugin(settings: Settings, registry: Registry, kind: str, given: str | Plugin) -> Any:
    """Make a plugin from its spelling, unless it is one already, and refuse one that does not suit the task."""
    plugin = registry.make(kind, given) if isinstance(given, str) else given
    if settings.task not in plugin.tasks:
        raise UsageError(f"{kind} {plugin.name!r} needs --task {plugin.tasks[0]}")
    return plugin


def wire_model(settings: Settings, registry: Registry) -> WiredModel:
    """Make every plugin of the model that the settings describe."""
    model, make = _chosen_model(settings, registry), partial(make_plugin, settings, registry)
    tracks = [_wire_track(position, model.tracks, make) for position in range(len(model.tracks))]
    weighter, final = make("weighter", model.weighter), make("weighter", model.final_weighter or model.weighter)
    if model.feature_maps and not model.predictors:
        raise UsageError("feature maps make inputs for predictors, and this model has none; add one with --predictor")
    if not model.predictors and (settings.baseline or not tracks):
        lacking = "--baseline is for predictors to correct, and this model has none" if tracks else "the model is empty"
        raise UsageError(f"{lacking}; add one with --predictor, or use --model auto")
    maps, predictors = _made(make, "feature-map", model.feature_maps), _made(make, "predictor", model.predictors)
    stages = _made(make, "stage", model.stages)
    forecasters = _made(make, "forecaster", [model.forecaster] if model.forecaster and settings.horizon else [])
    if (settings.known or settings.holidays) and not forecasters:
        raise UsageError("--known and --holidays need a forecaster; use --model auto, or give --forecaster")
    alone = (maps, predictors, [final] if predictors else [], stages, forecasters)
    parts = Parts(_track_parts(model.tracks, tracks), _part(weighter), *(tuple(map(_part, own)) for own in alone))

    def wired(kind: str, plugins: Sequence[Plugin]) -> list[WiredPart]:
        return [WiredPart(identify(p), number, p) for number, p in enumerate(plugins, parts.first_number(kind))]

    forecaster = next(iter(wired("forecaster", forecasters)), None)
    second = wired("feature map", maps), wired("predictor", predictors), final
    return WiredModel(
        parts, tracks, weighter, *second, model.keeps_sign, model.categories, model.means, forecaster, stages
    )


def _made(make: Make, kind: str, given: Sequence[str | Plugin]) -> list[Any]:
    """One that is given twice counts once."""
    return list({identify(plugin): plugin for plugin in map(partial(make, kind), given)}.values())


def _part(plugin: Plugin) -> Part:
    return Part(identify(plugin), (Recipe.of(plugin),))


def _chosen_model(settings: Settings, registry: Registry) -> Model:
    request = Request(
        settings.classify,
        bool(settings.time),
        settings.periods,
        settings.drift,
        bool(settings.key),
        bool(settings.baseline),
    )
    try:
        model: Model = registry.find("model", settings.model).plugin(request)
    except ValueError as error:
        raise UsageError(f"model {settings.model}: {error}") from None
    changes = {name: value for name in ("step", "proxy") if (value := getattr(settings, name)) is not None}
    tracks = [Track(*msgspec.structs.astuple(track)) for track in settings.tracks] or model.tracks
    return msgspec.structs.replace(
        model,
        tracks=tuple(msgspec.structs.replace(track, **changes) for track in tracks),
        weighter=settings.weighter or model.weighter,
        feature_maps=(*model.feature_maps, *settings.feature_map),
        predictors=(*model.predictors, *settings.predictor),
        forecaster=settings.forecaster or model.forecaster,
        stages=(*model.stages, *settings.stage),
    )


def _wire_track(position: int, tracks: Sequence[Track], make: Make) -> WiredTrack:
    track, count = tracks[position], len(tracks)
    proxies = {"self": position, "mix": count, **{str(t): t for t in range(count)}}
    if str(track.proxy) not in proxies:
        raise UsageError(f"proxy {track.proxy!r} must be self, mix, or a track from 0 to {count - 1}")
    drifts = (track.drift,) if isinstance(track.drift, str | Plugin) else track.drift
    families = tuple(make("drift-family", drift) for drift in drifts)
    return WiredTrack(make("step-rule", track.step), families, proxies[str(track.proxy)] if families else position)


def _track_parts(given: Sequence[Track], wired: Sequence[WiredTrack]) -> tuple[Part, ...]:
    """A track's id is its name if it has one. Otherwise it is made of its plugins and of any proxy but itself."""
    plugins = [(track.rule, *track.families) for track in wired]
    recipes = [tuple(map(Recipe.of, own)) for own in plugins]
    names = [track.name or " + ".join(map(identify, own)) for track, own in zip(given, plugins, strict=True)]
    ids = [
        names[t] if given[t].name or track.proxy == t else f"{names[t]} from {[*names, 'mix'][track.proxy]}"
        for t, track in enumerate(wired)
    ]
    sources = [proxy_source(t, track.proxy, recipes) for t, track in enumerate(wired)]
    return tuple(map(Part, distinct(ids), recipes, sources))
