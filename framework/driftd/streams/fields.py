"""Matching the fields that the options name to those that a file has."""

import difflib
import logging
from collections.abc import Iterator
from itertools import chain

import msgspec

from driftd.contracts.formats import Record
from driftd.errors import BadRecordError, UsageError
from driftd.records.envelopes import Envelopes
from driftd.records.values import composed, show
from driftd.settings import Settings
from driftd.streams.files import Chunk

log = logging.getLogger("driftd")

_LOOK_AHEAD = 10_000
_MOST_CELLS = 500_000


def with_named_fields(
    chunks: Iterator[Chunk], settings: Settings, envelopes: Envelopes, name: str, needs_label: bool
) -> Iterator[Chunk]:
    """Stop if the first records lack a named field, and read one in another letter case as that field."""
    found: dict[str, None] = {}
    ahead: list[Chunk] = []
    count = cells = 0
    for chunk in chunks:
        ahead.append(chunk)
        for position, record in enumerate(map(envelopes.flat_or_error, chunk[1])):
            fields = record if isinstance(record, dict) else {}
            found |= dict.fromkeys(map(str, fields))
            count, cells = count + 1, cells + len(fields)
            if cells >= _MOST_CELLS or (position > 20 and found.keys() >= _needed(settings, found, needs_label).keys()):
                break
        paths = _paths(found)
        has_all = found and all(_folded(field) in paths for field in _needed(settings, found, needs_label))
        if has_all or count >= _LOOK_AHEAD or cells >= _MOST_CELLS:
            break
    if not count:
        log.warning("%s has no records", name)

    paths, needed = _paths(found), _needed(settings, found, needs_label)
    renames: dict[str, str] = {}
    for field in (*needed, *settings.target, *settings.ignore, *settings.categorical) if found else ():
        spellings = paths.get(_folded(field), [])
        if len(spellings) == 1 and field not in spellings:
            renames |= {f: field + f[len(spellings[0]) :] for f in found if f"{f}.".startswith(f"{spellings[0]}.")}
        elif field in needed and field not in spellings:
            raise UsageError(f"{needed[field]} {field}: {name} has no such field{_listing(field, list(found))}")
        elif not spellings and field not in settings.target:
            log.warning("the first records of %s have no field %s", name, show(field))
    for lines, records in chain(ahead, chunks):
        yield lines, [_renamed(envelopes.flat_or_error(r), renames) for r in records] if renames else records


def check_plan_fields(chunks: Iterator[Chunk], settings: Settings, name: str) -> Iterator[Chunk]:
    """The same for a file of plans, which needs only the key, the time and the known fields."""
    others = {"features": (), "ignore": (), "categorical": (), "id": None, "weight": None, "baseline": None}
    return with_named_fields(chunks, msgspec.structs.replace(settings, **others), Envelopes(settings), name, False)


def _needed(settings: Settings, found: dict[str, None], needs_label: bool) -> dict[str, str]:
    """The fields that a file must have, each with the option that names it."""
    if settings.id in found and {*found} - {settings.key, settings.time} == {settings.id, *settings.target}:
        return {}  # late labels need nothing else
    needed = dict.fromkeys(settings.features, "--features")
    needed |= {
        field: f"--{role}" for role in ("key", "time", "id", "weight", "baseline") if (field := getattr(settings, role))
    }
    needed |= dict.fromkeys(settings.known, "--known")
    for name, parts in settings.joined.items():
        if _folded(name) not in map(_folded, found):
            needed |= dict.fromkeys(parts, needed.pop(name))
    return needed | dict.fromkeys(settings.target if needs_label else (), "--target")


def _folded(name: str) -> str:
    return composed(name).casefold()


def _paths(fields: dict[str, None]) -> dict[str, list[str]]:
    """Each field, and each object that holds one, by its name in lower case."""
    paths: dict[str, list[str]] = {}
    for path in {".".join(parts[: n + 1]) for parts in (f.split(".") for f in fields) for n in range(len(parts))}:
        paths.setdefault(_folded(path), []).append(path)
    return paths


def _listing(field: str, found: list[str]) -> str:
    close = difflib.get_close_matches(field, found, 1)
    more = f" and {len(found) - 40} more" if len(found) > 40 else ""
    hint = f" (did you mean {show(close[0])}?)" if close else ""
    return f"{hint}; it has {', '.join(map(show, found[:40]))}{more}"


def _renamed(record: Record | BadRecordError, renames: dict[str, str]) -> Record | BadRecordError:
    return {renames.get(f, f): value for f, value in record.items()} if isinstance(record, dict) else record
