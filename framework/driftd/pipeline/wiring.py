"""From a named model and the user's changes to its plugins, each part with its id."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from driftd.contracts.model import Model, Request, Track
from driftd.contracts.options import identify
from driftd.engine.model import WiredModel, WiredTrack
from driftd.engine.parts import Part, Parts, Recipe, distinct, proxy_source
from driftd.errors import UsageError
from driftd.registry import Registry
from driftd.settings import Settings

Make = Callable[[str, str], Any]
"""Makes a plugin from its kind and its spelling."""


def make_plugin(settings: Settings, registry: Registry, kind: str, spelling: str) -> Any:
    """Make a plugin from its spelling, and refuse one that does not suit the task."""
    plugin = registry.make(kind, spelling)
    if settings.task not in plugin.tasks:
        raise UsageError(f"{kind} {plugin.name!r} needs --task {plugin.tasks[0]}")
    return plugin


def wire_model(settings: Settings, registry: Registry) -> WiredModel:
    """Make every plugin of the model that the settings describe."""
    model, make = _chosen_model(settings, registry), partial(make_plugin, settings, registry)
    tracks = [_wire_track(position, model.tracks, make) for position in range(len(model.tracks))]
    (weighter,), (weighter_part,) = _made(make, "weighter", [model.weighter])
    if model.feature_maps and not model.predictors:
        raise UsageError("feature maps make inputs for predictors, and this model has none; add one with --predictor")
    if not model.predictors and (settings.baseline or not tracks):
        lacking = "--baseline is for predictors to correct, and this model has none" if tracks else "the model is empty"
        raise UsageError(f"{lacking}; add one with --predictor, or use --model auto")
    maps, map_parts = _made(make, "feature-map", model.feature_maps)
    predictors, predictor_parts = _made(make, "predictor", model.predictors)
    (final,), final_parts = _made(make, "weighter", [model.final_weighter or model.weighter])
    second_stage = (map_parts, predictor_parts, final_parts) if predictors else ((), (), ())
    parts = Parts(_track_parts(model.tracks, tracks), weighter_part, *second_stage)
    return WiredModel(tracks, weighter, parts, model.categories, maps, predictors, final, model.keeps_sign)


def _made(make: Make, kind: str, spellings: Sequence[str]) -> tuple[list[Any], tuple[Part, ...]]:
    """Plugins that are each a part on their own. One that is given twice counts once."""
    plugins = {identify(plugin := make(kind, spelling), spelling): plugin for spelling in spellings}
    return list(plugins.values()), tuple(Part(id_, (Recipe.of(plugin),)) for id_, plugin in plugins.items())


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
    if settings.tracks:
        model = msgspec.structs.replace(model, tracks=settings.tracks)
    return msgspec.structs.replace(
        model,
        tracks=tuple(msgspec.structs.replace(track, **changes) for track in model.tracks),
        weighter=settings.weighter or model.weighter,
        feature_maps=(*model.feature_maps, *settings.feature_map),
        predictors=(*model.predictors, *settings.predictor),
    )


def _drifts(track: Track) -> tuple[str, ...]:
    return (track.drift,) if isinstance(track.drift, str) else track.drift


def _wire_track(position: int, tracks: Sequence[Track], make: Make) -> WiredTrack:
    track, count = tracks[position], len(tracks)
    proxies = {"self": position, "mix": count, **{str(t): t for t in range(count)}}
    if str(track.proxy) not in proxies:
        raise UsageError(f"proxy {track.proxy!r} must be self, mix, or a track from 0 to {count - 1}")
    families = tuple(make("drift-family", drift) for drift in _drifts(track))
    return WiredTrack(make("step-rule", track.step), families, proxies[str(track.proxy)] if families else position)


def _track_parts(spelled: Sequence[Track], wired: Sequence[WiredTrack]) -> tuple[Part, ...]:
    """A track's id is its name if it has one. Otherwise it is made of its plugins and of any proxy but itself."""
    plugins = [(track.rule, *track.families) for track in wired]
    recipes = [tuple(map(Recipe.of, own)) for own in plugins]
    names = [
        track.name or " + ".join(map(identify, own, (track.step, *_drifts(track))))
        for track, own in zip(spelled, plugins, strict=True)
    ]
    ids = [
        names[t] if spelled[t].name or track.proxy == t else f"{names[t]} from {[*names, 'mix'][track.proxy]}"
        for t, track in enumerate(wired)
    ]
    sources = [proxy_source(t, track.proxy, recipes) for t, track in enumerate(wired)]
    return tuple(map(Part, distinct(ids), recipes, sources))
