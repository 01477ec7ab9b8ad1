"""Saves topics to a recording, without joining a group."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from driftd.errors import DriftdError
from driftd.kafka.cluster import Cluster
from driftd.kafka.intake import Cursor, Intake
from driftd.kafka.retry import failing_as
from driftd.private import create_private
from driftd.registry import Registry
from driftd.settings import Settings
from driftd.streams.messages import Decoder
from driftd.streams.recording import Recorded, RecordingWriter
from driftd.streams.topics import Topic

_GROUP = "driftd-record"
"""The client needs a group's name, and looks up its coordinator, although it never joins."""


class Extent(NamedTuple):
    """What to save. Offsets, and times in ms, include their start and not their end."""

    from_offset: int | None = None
    to_offset: int | None = None
    from_time: int | None = None
    to_time: int | None = None
    count: int | None = None  # type: ignore[assignment]


def record(
    cluster: Cluster,
    names: Sequence[str],
    path: Path,
    extent: Extent,
    settings: Settings,
    stop: Callable[[], bool],
) -> int:
    """Returns the number of messages. The file appears only once it is whole."""
    topics = [cluster.topic(name) for name in dict.fromkeys(names)]
    settings = msgspec.structs.replace(settings, target=())  # nothing is learned here
    partial, count = path.with_name(f"{path.name}.partial"), 0
    with contextlib.ExitStack() as stack, failing_as("record"):
        try:
            with create_private(partial).open("wb") as file:
                stack.callback(partial.unlink, missing_ok=True)  # not sooner: on a read-only disk it would raise too
                writer = RecordingWriter(file, topics, settings.format)
                decoder = Decoder(settings, Registry(settings.plugin), writer.schemas, cluster.registry_properties)
                consumers = [stack.enter_context(contextlib.closing(cluster.clients.consumer(_GROUP))) for _ in topics]
                intake = Intake(cluster, topics, consumers, bounded=True)
                for number in range(max(topic.partitions for topic in topics)):
                    intake.start(number, [_cursor(cluster, topic, number, extent) for topic in topics])
                while count != extent.count and not stop() and not all(map(intake.is_done, intake.cursors)):
                    for number, messages, sides in intake.poll():
                        taken = _recorded(number, messages, sides)[: extent.count and extent.count - count]
                        if settings.format:  # decoding fetches the schemas
                            decoder.records([m.value for m in taken], [m.headers for m in taken])
                        writer.add(taken)
                        count += len(taken)
                writer.finish()
            partial.replace(path)
        except OSError as error:
            raise DriftdError(f"cannot write {path}: {error.strerror}") from None
    return count


def _cursor(cluster: Cluster, topic: Topic, number: int, extent: Extent) -> Cursor:
    if number >= topic.partitions:
        return Cursor(0, 0)
    start = cluster.offset(topic.name, number, "earliest" if extent.from_time is None else extent.from_time)
    end = cluster.offset(topic.name, number, "latest" if extent.to_time is None else extent.to_time)
    return Cursor(max(start, extent.from_offset or 0), end if extent.to_offset is None else min(end, extent.to_offset))


def _recorded(number: int, messages: list[Any], sides: Sequence[int]) -> list[Recorded]:
    return [
        Recorded(side, number, m.offset(), m.timestamp()[1], m.key(), m.value(), m.headers())
        for m, side in zip(messages, sides or [0] * len(messages), strict=True)
    ]
