"""Kafka messages, live or recorded, as input for a worker."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from driftd.contracts.formats import Format, Messages, Record, Records, Table
from driftd.errors import BadRecordError, DriftdError, UsageError, first_line
from driftd.registry import Registry
from driftd.runtime.rejections import TombstoneError
from driftd.runtime.worker import Input
from driftd.settings import MESSAGE_KEY, MESSAGE_TIME, Settings
from driftd.streams.topics import ROLES, Topic, save_offset


class Run(NamedTuple):
    """Messages of one partition number, as columns. Those that nothing needs may be empty."""

    values: Sequence[bytes | None]
    offsets: Sequence[int]
    keys: Sequence[bytes | None]
    timestamps: Sequence[int]
    headers: Sequence[Any]
    from_labels: Sequence[bool]
    partitions: Sequence[int] = ()
    """Only where several are merged."""


class Decoder:
    """Decodes messages with the chosen format, and adds the fields that come from their keys and timestamps."""

    def __init__(
        self, settings: Settings, registry: Registry, schemas: dict[str, str], properties: Mapping[str, str]
    ) -> None:
        self.format: Format = registry.make("format", settings.format or "json")
        if type(self.format).decode is Format.decode:
            raise UsageError(f"the format {self.format.name} reads files, not topics")
        self._settings, self._schemas, self._properties = settings, schemas, properties
        self._culprit = registry.blame(type(self.format))
        self.format.prepare_to_decode(settings.target)

    @property
    def needs_timestamps(self) -> bool:
        return self._settings.time == MESSAGE_TIME or bool(self._settings.skip_labels and not self._settings.time)

    def decode(self, run: Run, partition: int, topics: Sequence[Topic]) -> Input:
        """``topics`` are the input and, if there is one, the labels topic."""
        records = self.records(run.values, run.headers)
        if MESSAGE_KEY in (self._settings.key, self._settings.id):
            _add_field(records, MESSAGE_KEY, [None if key is None else _key_text(key) for key in run.keys])
        if self._settings.time == MESSAGE_TIME:
            _add_field(records, MESSAGE_TIME, [None if timestamp < 0 else timestamp for timestamp in run.timestamps])
        places = [f"topic {topic.name}, partition {'{}' if run.partitions else partition}, offset" for topic in topics]
        return Input(records, run.offsets, places, run.from_labels, run.timestamps, run.partitions)

    def records(self, values: Sequence[Any], headers: Sequence[Any]) -> Records:
        limit = self.format.most_bytes
        if None not in values and max(map(len, values), default=0) <= limit:
            try:
                return self.format.decode(Messages(values, headers, self._schemas, self._properties))
            except DriftdError:
                raise
            except Exception as error:
                raise DriftdError(f"{self._culprit} raised {first_line(error)}") from error
        return [self._record(value, header) for value, header in zip(values, headers or repeat(None), strict=False)]

    def _record(self, value: bytes | None, headers: Any) -> Record | BadRecordError:
        if value is None:
            return TombstoneError("it is a tombstone")
        if len(value) > self.format.most_bytes:
            return BadRecordError(f"it is larger than {self.format.most_bytes} bytes")
        return self.records([value], [headers])[0]


def _key_text(key: bytes) -> str:
    """A binary key, such as Java's integers, is spelled in hexadecimal, so that no two become one."""
    text = key.decode(errors="replace")
    return text if text.isprintable() and text.strip().encode() == key else f"0x{key.hex()}"


def _add_field(records: Records, name: str, cells: list[Any]) -> None:
    if isinstance(records, Table):
        records.columns[name] = cells
        return
    for record, cell in zip(records, cells, strict=True):
        if isinstance(record, dict):
            record[name] = cell


def note_offsets(positions: dict[str, Any], run: Run, topics: Sequence[Topic]) -> None:
    """Move a checkpoint's position past a run."""
    last_offsets: dict[int, int]  # by the position of the topic in ROLES
    if run.from_labels:
        last_offsets = dict(zip(run.from_labels, run.offsets, strict=True))
    else:
        last_offsets = {0: run.offsets[-1]} if run.offsets else {}
    for side, offset in last_offsets.items():
        save_offset(positions, ROLES[side], topics[side], offset + 1)
