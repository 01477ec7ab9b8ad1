"""Whether saved models may go on under today's options."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from driftd.engine.parts import Difference
from driftd.errors import DriftdError
from driftd.pipeline.config import Config
from driftd.settings import Settings
from driftd.state.head import AFRESH, Head, same_horizons

_MODEL_OPTIONS = (
    "model",
    "step",
    "drift",
    "proxy",
    "weighter",
    "tracks",
    "period",
    "feature_map",
    "predictor",
    "stage",
    "forecaster",
)
"""A change to one of these needs --migrate, if it changes the parts."""
_INPUT_OPTIONS = (
    *("features", "ignore", "categorical", "missing", "id", "label_delay"),
    *("timezone", "weight", "baseline", "horizon", "known", "holidays"),
)
"""These may change under a saved model, though the user should hear of it."""


def check_head(head: Head, config: Config, store: str, *, is_history: bool = False) -> None:
    """Raise unless the models can go on, and log how they change. A history may call the key by another name."""
    saved, now = head.settings, config.settings
    fixed_before, fixed_now = fixed_options(saved), fixed_options(now)
    if is_history and saved.key and now.key:
        del fixed_now["key"], fixed_before["key"]
    if changes := _changes(fixed_before, fixed_now):
        raise DriftdError(f"{store} was made with other model options: {changes[0]}. Go back to those or, {AFRESH}")

    difference = Difference.between(head.models[head.model], config.model.parts)
    if not difference.is_none:
        # With the same options, it is a release that has changed the model, and no slip of the user's.
        changes = _changes(model_options(saved), model_options(now))
        if changes and not now.migrate:
            raise DriftdError(
                f"{store} was made with other model options: {'; '.join(changes)}. "
                f"Of its parts, {_in_words(difference, 3)}. To go on with what the kept parts have learned, "
                f"give --migrate. Or go back to those options or, {AFRESH}"
            )
        config.notices.say(
            f"migrating the models of {store}: of their parts, {_in_words(difference, 100)}", logging.INFO
        )
    if not is_history:
        if (losses := list(_losses(head, now))) and not now.migrate:
            raise DriftdError(f"{store} {losses[0]}. Give that again or, to go on without it, give --migrate")
        for change in _changes(_chosen(saved, _INPUT_OPTIONS), _chosen(now, _INPUT_OPTIONS)):
            config.notices.say(f"--{change}; the saved models go on")


def _losses(head: Head, now: Settings) -> Iterator[str]:
    """What today's options would drop, or learn wrongly, for lack of an option that the checkpoint was made with."""
    saved = head.settings
    kept = same_horizons(saved, now)
    if dropped := [horizon.name for horizon in saved.horizons if horizon.name not in kept]:
        yield f"has learned to forecast with --horizon {','.join(dropped)}"
    names = [[spelling.partition("=")[0] for spelling in settings.challenger] for settings in (saved, now)]
    if dropped := [name for name in names[0] if name not in names[1]]:
        yield f"has a second model, from --challenger {dropped[0]}"
    if saved.id and not now.id and head.schema.has_label:
        yield f"joins labels to records with --id {saved.id}"
    if saved.label_default is not None and now.label_default is None:
        yield f"has learned records that get no label, with --label-default {saved.label_default}"


def is_false_start(head: Head, config: Config, store: str) -> bool:
    """Whether a checkpoint never met a label, and the options now name another. Then it is started again."""
    changes = _changes(*(_chosen(settings, ("target", "task")) for settings in (head.settings, config.settings)))
    if changes and not head.schema.has_label:
        config.notices.say(f"--{changes[0]}; {store} had learned nothing, so the input is read again", logging.INFO)
        return True
    return False


def fixed_options(settings: Settings) -> dict[str, Any]:
    """What saved state means nothing without."""
    windows = ("every", "aggregate", "timezone") if settings.every else ()
    return _chosen(settings, ("target", "task", "key", "raw", *windows)) | {
        "time": "seconds" if settings.time else "records"
    }


def model_options(settings: Settings) -> dict[str, Any]:
    return _chosen(settings, _MODEL_OPTIONS)


def _chosen(settings: Settings, names: Sequence[str]) -> dict[str, Any]:
    values = {name: settings.periods if name == "period" else getattr(settings, name) for name in names}
    return msgspec.json.decode(msgspec.json.encode(values), type=dict[str, Any])


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [
        f"{name.replace('_', '-')} was {before.get(name)!r} and is now {now.get(name)!r}"
        for name in now | before
        if before.get(name) != now.get(name)
    ]


def _in_words(difference: Difference, most: int) -> str:
    """The difference in words, naming at most so many parts of each sort."""
    told = [f"{len(difference.kept)} kept"]
    for sort, parts in ("changed", difference.changed), ("added", difference.added), ("dropped", difference.dropped):
        names = "; ".join([*parts[:most], "..."] if len(parts) > most else parts)
        if parts or sort != "changed":
            told.append(f"{len(parts)} {sort}" + (f" ({names})" if parts else ""))
    return ", ".join(told)
