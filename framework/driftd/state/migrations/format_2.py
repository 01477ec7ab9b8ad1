"""Rewrites checkpoint format 2 as format 3, which keeps state by stage.

Format 2 had one row for the tracks and monitors of a key, and a second for its predictors. It knew parts by their ids.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftd.engine.parts import Parts
from driftd.engine.state.description import Description, Section
from driftd.jit.frames import Place
from driftd.state.codec import Sections, places_of

_MIX, _FIRST_GUESS = -2, -3
_TICKET = ("moment", "born", "known_then", "feature_count", "output_count", "lead")
_ANSWER = ("prediction", "lower", "upper", "reactive", "persistent", "likelihood", "guess", "baseline")
_NOTE = ("noted", "ready", "moment", "pace_then", "labels_then", "fields_then", "outputs_then", "has_baseline")


def head(fields: dict[str, Any]) -> dict[str, Any]:
    fields["trainers"]["main/"]["counts"]["features"] = int(bool(fields["schema"]["columns"]))
    return fields | {"clock": {"now": fields["clock"], "count": 0}}


def key(fields: Mapping[str, Any], parts: Parts) -> tuple[list[Description], NDArray[np.intp]]:
    """Its descriptions, and for each of their cells the position that it had."""
    sections: dict[str, list[Section]] = {"activity": [], "tracks": [], "monitors": []}
    order: dict[str, list[int]] = {stage: [] for stage in sections}
    for name, places in places_of(fields["arrays"]).items():
        stage = "activity" if name == "activity" else "monitors" if re.match(r"(lead \d )?monitor ", name) else "tracks"
        moved = {}
        for field, place in places.items():
            moved[field] = place._replace(offset=len(order[stage]))
            order[stage] += range(place.offset, place.end)
        sections[stage].append(_first_row_section(name, moved, fields, parts))
    shapes = {"activity": 0, "tracks": (fields["features"], fields["classes"]), "monitors": 0}
    descriptions = [Description(stage, shapes[stage], len(order[stage]), tuple(sections[stage])) for stage in sections]
    if second := fields.get("second"):
        descriptions.append(_second_row(second, parts))
        start = sum(map(len, order.values()))
        order["predictors"] = list(range(start, start + descriptions[-1].size))
    return descriptions, np.array([cell for cells in order.values() for cell in cells], np.intp)


def _first_row_section(name: str, places: dict[str, Place], fields: Mapping[str, Any], parts: Parts) -> Section:
    version, tracks = fields["versions"].get(name, 1), tuple(range(len(parts.tracks)))
    owners: Iterable[int] = ()
    plugin = parts.weighter.id if name.endswith(" weighter") else ""
    if name == "activity":
        name, plugin = "", name
    elif monitor := re.fullmatch(r"((?:lead \d )?monitor )(.*)", name):
        name, plugin = monitor[1] + monitor[2].partition(":")[0], monitor[2]
    elif track := re.fullmatch(r"track (\d+) (rule|family (\d+))", name):
        number, name = int(track[1]), track[2]
        owners = [number] if track[3] else [t for t in tracks if fields["rule_holders"][t] == number]
        plugin = parts.tracks[number].plugins[int(track[3] or -1) + 1].name
    elif name.startswith("reactive"):
        tracks = tuple(t for t in tracks if all(family.name == "none" for family in parts.tracks[t].plugins[1:]))
    return Section(name, tuple(owners), plugin, version, {"tracks": tracks, "mixed": (*tracks, _MIX)}, places)


def _second_row(row: Mapping[str, Any], parts: Parts) -> Description:
    by_section: dict[str, dict[str, Place]] = {}
    for section, name, offset, shape, single in row["arrays"]:
        by_section.setdefault(section, {})[name] = Place(offset, tuple(shape), single)
    owned = {
        f"{kind} {part.id}": (kind, (parts.first_number(kind) + position,), part.id)
        for kind in ("feature map", "predictor")
        for position, part in enumerate(parts.by_kind()[kind])
    }
    sections = []
    for name, places in by_section.items():
        kind, owners, id_ = owned.get(
            name, (name, (), parts.final_weighters[0].id if name.endswith(" weighter") else "")
        )
        sections.append(Section(kind, owners, id_, row["versions"].get(name, 1), {"tracks": _experts(parts)}, places))
    size = max(place.end for places in by_section.values() for place in places.values())
    return Description("predictors", row["mark"], size, tuple(sections))


def _experts(parts: Parts) -> tuple[int, ...]:
    first = parts.first_number("predictor")
    return _FIRST_GUESS, *range(first, first + len(parts.predictors))


def shared_index(fields: dict[str, Any], parts: Callable[[str], Parts]) -> dict[str, Any]:
    model, marks = fields["description"]["model"], fields["schema"].pop("marks")
    stage = {"shape": fields["schema"], "marks": marks, "description": _second_row(fields["description"], parts(model))}
    return {"model": model, "stages": {"predictors": stage}, "objects": fields["objects"]}


def page(fields: dict[str, Any], sections: Sections, parts: Parts) -> tuple[dict[str, Any], Sections]:
    """Every stage is given all the values of a waiting record, and takes those that it keeps."""
    tickets, marks = sections["tickets"], {}
    values = _columns(_TICKET, tickets["header"]) | _columns(_ANSWER, tickets["answer"])
    stages = {"tracks": values | {"x": tickets["x"], "scores": tickets["scores"]}}
    if notes := sections.get("notes"):
        arrays = {name: notes[name] for name in ("units", "inputs", "experts")} | {"values": notes["fields"]}
        stages["predictors"] = arrays | _columns(_NOTE, notes["header"]) | values
        marks["predictors"] = int(notes["mark"])
    members = {"tracks and mix": [*range(len(parts.tracks)), _MIX], "experts and mix": [*_experts(parts), _MIX]}
    return fields | {"marks": marks, "members": members}, stages


def _columns(names: Sequence[str], table: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    return dict(zip(names, table.swapaxes(0, 1), strict=False))
