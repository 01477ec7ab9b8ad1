"""Loads a file or a recording into Kafka."""

import logging
import re
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from driftd.contracts.formats import Format
from driftd.errors import BadRecordError, DriftdError, UsageError
from driftd.kafka.cluster import Cluster
from driftd.kafka.retry import failing_as
from driftd.kafka.sender import LARGEST_MESSAGE, Sender
from driftd.kafka.timestamps import ANY_TIME, TimestampLimits
from driftd.records.times import read_time
from driftd.records.values import as_text, flatten, show
from driftd.streams.files import File
from driftd.streams.recording import Recording

log = logging.getLogger("driftd")

_MOST_WARNINGS = 10
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d{1,2})?")
_encode = msgspec.json.Encoder(enc_hook=as_text).encode


class Pacer:
    """Keeps to ``speed`` times the pace of the timestamps, and to ``rate`` messages a second; 0 is no limit."""

    def __init__(self, speed: float, rate: float) -> None:
        self._speed, self._rate = speed, rate
        self._start, self._first, self._count = 0.0, 0, 0

    def wait_for(self, timestamp: int) -> None:
        if not self._count:
            self._start, self._first = time.monotonic(), timestamp
        due = max(
            self._speed and (timestamp - self._first) / 1000 / self._speed,
            self._rate and self._count / self._rate,
        )
        self._count += 1
        if due:
            time.sleep(max(self._start + due - time.monotonic(), 0))


class Fields(NamedTuple):
    """The fields that give each message its key and its timestamp."""

    key: str | None
    time: str | None
    time_format: str | None


def produce_file(
    cluster: Cluster,
    file: File,
    reader: Format,
    topic: str,
    partitions: int,
    settings: Mapping[str, str],
    fields: Fields,
    pacer: Pacer,
) -> tuple[int, int]:
    """Returns how many records were sent and skipped. Without a key they go to partition 0, in order.

    ``partitions`` and ``settings`` are for a topic that has to be created.
    """
    cluster.ensure(topic, partitions, settings, ANY_TIME if fields.time else None)
    limits = TimestampLimits(cluster, topic)
    sender, sent, skipped = Sender(cluster, delivery_report_only_error=True), 0, 0
    with failing_as(f"write to topic {topic}"):
        for lines, records in file.chunks(reader):
            for line, record in zip(lines, records, strict=True):
                try:
                    if isinstance(record, BadRecordError):
                        raise record
                    key, timestamp = _key_and_time(record, fields)
                except (BadRecordError, ValueError) as error:
                    skipped += 1
                    level = logging.WARNING if skipped <= _MOST_WARNINGS else logging.DEBUG
                    log.log(level, "skipped %s, line %d: %s", file.name, line, error)
                    continue
                if not reader.typed:
                    record = {f: msgspec.Raw(v) if _JSON_NUMBER.fullmatch(v) else v for f, v in record.items()}
                if problem := limits.problem(timestamp):
                    sender.flush()
                    raise DriftdError(f"{file.name}, line {line} {problem}; {sent} records before it were sent")
                pacer.wait_for(timestamp)
                sender.send(topic, _encode(record), key, partition=-1 if fields.key else 0, timestamp=timestamp)
                sent += 1
        sender.flush()
    return sent, skipped


def _key_and_time(record: dict[str, object], fields: Fields) -> tuple[bytes | None, int]:
    flat = flatten(record) if fields.key or fields.time else record
    for field in fields.key, fields.time:
        if field and flat.get(field) in (None, ""):
            raise BadRecordError(f"field {show(field)} is missing")
    timestamp = round(1000 * read_time(flat[fields.time], fields.time_format)) if fields.time else 0
    if timestamp < 0:
        raise BadRecordError("Kafka has no timestamps before 1970")
    return as_text(flat[fields.key]).encode() if fields.key else None, timestamp


def produce_recording(
    cluster: Cluster, file: File, names: Sequence[str], settings: Mapping[str, str], pacer: Pacer
) -> int:
    """Each message keeps its partition, key, headers and timestamp. ``names`` rename the topics, in order."""
    with file.reading():
        recording = Recording(file.bytes)
    if names and len(names) != len(recording.topics):
        raise UsageError(
            f"{file.name} holds {', '.join(t.name for t in recording.topics)}; give a --topic for each, or none"
        )
    names = names or [topic.name for topic in recording.topics]
    for name, topic in zip(names, recording.topics, strict=True):
        if (found := cluster.ensure(name, topic.partitions, settings, ANY_TIME).partitions) < topic.partitions:
            raise UsageError(f"topic {name} has {found} partitions, but the recording has {topic.partitions}")
    limits = [TimestampLimits(cluster, name) for name in names]
    sender, sent = Sender(cluster, delivery_report_only_error=True, message_max_bytes=LARGEST_MESSAGE), 0
    with failing_as(f"write to topic {' or '.join(names)}"):
        with file.reading():
            for frame in recording:
                for m in frame:
                    if problem := limits[m.topic].problem(m.timestamp):
                        sender.flush()
                        place = f"{file.name}, partition {m.partition}, offset {m.offset}"
                        raise DriftdError(f"{place} {problem}; {sent} records before it were sent")
                    pacer.wait_for(m.timestamp)
                    sender.send(
                        names[m.topic],
                        m.value,
                        m.key,
                        partition=m.partition,
                        timestamp=max(m.timestamp, 0),
                        headers=m.headers,
                    )
                    sent += 1
        sender.flush()
    return sent
