"""Rewrites checkpoint format 1 as format 2. The arrays need no change.

Format 1 knew a track by its position and by the value of every option. Its head is rewritten once,
and from then on keeps those parts under the fingerprint `MODEL`, for the entries that are still old.
"""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from driftd.engine.parts import Part, Parts, Recipe, proxy_source
from driftd.state.codec import Sections

MODEL = "format 1"

_SECTIONS = {"inputs": "feature scales", "labels": "label scales"}
_FIELDS = {"strain": "outliers", "upheaval": "last_jump", "last_label": "last"}
_OWNERS = {"records": "activity", "born": "activity", "seen": "activity", "theta": "tracks", "running_loss": "tracks"}
"""Of the fields of the section "key". The others belong to "labels"."""
_TICKETS = {"ticket_stub": "header", "ticket_x": "x", "ticket_scores": "scores", "ticket_said": "answer"}


def head(fields: Mapping[str, Any]) -> dict[str, Any]:
    identity = fields["identity"]
    tracks = [track.split(" | ") for track in identity["tracks"]]
    recipes = [tuple(map(_recipe, track[:-1])) for track in tracks]
    parts = Parts(
        tuple(
            Part(" + ".join(track), recipes[t], proxy_source(t, int(track[-1].removeprefix("proxy ")), recipes))
            for t, track in enumerate(tracks)
        ),
        Part(identity["weighter"], (_recipe(identity["weighter"]),)),
    )
    return {
        **{name: fields[name] for name in ("settings", "positions", "clock")},
        "model": MODEL,
        "models": {MODEL: msgspec.to_builtins(parts)},
        "schema": fields["found"],
        "trainers": fields["shelves"],
    }


def key(fields: Mapping[str, Any], parts: Parts) -> dict[str, Any]:
    arrays = []
    for section, name, shape in fields["arrays"]:
        if section == "key" or section in _SECTIONS:
            section, name = _SECTIONS.get(section) or _OWNERS.get(name, "labels"), _FIELDS.get(name, name)
        arrays.append((section, name, shape))
    # A rule that tracks shared was saved with the first of them.
    sections, rules = {section for section, *_ in arrays}, [track.plugins[0] for track in parts.tracks]
    holders = [t if f"track {t} rule" in sections else rules.index(rule) for t, rule in enumerate(rules)]
    return {**fields, "model": MODEL, "rule_holders": holders, "arrays": arrays}


def page(fields: dict[str, Any], sections: Sections) -> tuple[dict[str, Any], Sections]:
    tickets = {_TICKETS[name]: array for name, array in sections["tickets"].items()}
    return fields | {"model": MODEL}, {"tickets": tickets}


def _recipe(spelling: str) -> Recipe:
    name, _, options = spelling.partition(":")
    pairs = (pair.partition("=") for pair in re.split(r",(?=\w+=)", options) if pair)
    return Recipe(name, {option: value for option, _, value in pairs})
