"""A time or a key that is made of several fields, as in ``--time day,clock`` and ``--key store,item``."""

from collections.abc import Iterable
from datetime import datetime

from driftd.contracts.formats import Record
from driftd.records.values import as_text
from driftd.settings import Settings


def lacks_joined(record: Record, settings: Settings) -> bool:
    """A field that has the whole option as its name is taken as it is."""
    return any(name not in record for name in settings.joined)


def with_joined(record: Record, settings: Settings) -> Record:
    """A flat record with one field in the place of each set of parts. A part that another option names stays."""
    joined, used = {}, set[str | None]()
    for name, parts in settings.joined.items():
        if name not in record:
            cells = [record.get(part) for part in parts]
            texts = [as_text(_day(cell)) if cell is not None and cell == cell else "" for cell in cells]
            joined[name] = (" ".join(texts) if name == settings.time else joined_key(texts)) if all(texts) else None
            used.update(parts)
    used -= {settings.key, settings.time, settings.id, *settings.features, *settings.categorical}
    return {name: value for name, value in record.items() if name not in used} | joined


def joined_key(parts: Iterable[object]) -> str:
    """Commas part them. One inside a part, and a backslash, get a backslash, so that no two keys become one."""
    return ",".join(as_text(part).replace("\\", "\\\\").replace(",", "\\,") for part in parts)


def _day(cell: object) -> object:
    """Typed files often hold a day as its midnight."""
    return cell.date() if isinstance(cell, datetime) and cell.time() == datetime.min.time() else cell
