"""Matching the fields that the options name to those that a file has."""

import contextlib
import difflib
import logging
from collections.abc import Iterator
from itertools import chain

from driftd.contracts.formats import Record
from driftd.errors import BadRecordError, UsageError
from driftd.records.values import flatten, show
from driftd.settings import Settings
from driftd.streams.files import Chunk

log = logging.getLogger("driftd")

_LOOK_AHEAD = 10_000


def matched(chunks: Iterator[Chunk], settings: Settings, name: str, needs_label: bool) -> Iterator[Chunk]:
    """Stop if the first records lack a named field, and read one in another letter case as that field."""
    needed = {field: "--features" for field in settings.features}
    needed |= {field: f"--{role}" for role in ("key", "time", "id") if (field := getattr(settings, role))}
    needed |= dict.fromkeys(settings.target if needs_label else (), "--target")
    found: dict[str, None] = {}
    ahead: list[Chunk] = []
    count = 0
    for chunk in chunks:
        ahead.append(chunk)
        for position, record in enumerate(chunk[1]):
            count += 1
            with contextlib.suppress(BadRecordError):
                found |= dict.fromkeys(flatten(record) if isinstance(record, dict) else ())
            if position > 20 and found.keys() >= needed.keys():
                break
        paths = _paths(found)
        if count >= _LOOK_AHEAD or (found and all(field.casefold() in paths for field in needed)):
            break

    paths = _paths(found)
    renames: dict[str, str] = {}
    for field in (*needed, *settings.target, *settings.ignore, *settings.categorical) if found else ():
        spellings = paths.get(field.casefold(), [])
        if len(spellings) == 1 and field not in spellings:
            renames |= {f: field + f[len(field) :] for f in found if f"{f}.".startswith(f"{spellings[0]}.")}
        elif field in needed and field not in spellings:
            raise UsageError(f"{needed[field]} {field}: {name} has no such field{_listing(field, list(found))}")
        elif not spellings and field not in settings.target:
            log.warning("the first records of %s have no field %s", name, show(field))
    for lines, records in chain(ahead, chunks):
        yield lines, [_renamed(record, renames) for record in records] if renames else records


def _paths(fields: dict[str, None]) -> dict[str, list[str]]:
    """Each field, and each object that holds one, by its name in lower case."""
    paths: dict[str, list[str]] = {}
    for path in {".".join(parts[: n + 1]) for parts in (f.split(".") for f in fields) for n in range(len(parts))}:
        paths.setdefault(path.casefold(), []).append(path)
    return paths


def _listing(field: str, found: list[str]) -> str:
    close = difflib.get_close_matches(field, found, 1)
    more = f" and {len(found) - 40} more" if len(found) > 40 else ""
    hint = f" (did you mean {show(close[0])}?)" if close else ""
    return f"{hint}; it has {', '.join(map(show, found[:40]))}{more}"


def _renamed(record: Record | BadRecordError, renames: dict[str, str]) -> Record | BadRecordError:
    try:
        return (
            {renames.get(f, f): value for f, value in flatten(record).items()} if isinstance(record, dict) else record
        )
    except BadRecordError as error:
        return error
