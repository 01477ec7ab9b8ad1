"""What ``replay`` reads. A source restores its partitions, and skips what they have already seen."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

import msgspec

from driftd.errors import UsageError
from driftd.pipeline.partition import FILE
from driftd.runtime.worker import Input, Worker
from driftd.settings import MESSAGE_KEY, MESSAGE_TIME
from driftd.state.checkpoint import Checkpointed
from driftd.streams.fields import with_named_fields
from driftd.streams.files import Chunk, File
from driftd.streams.lookahead import look_ahead
from driftd.streams.messages import Decoder, Run, note_offsets
from driftd.streams.order import in_order, warn_if_backwards
from driftd.streams.progress import Progress, without_unfinished_line
from driftd.streams.recording import Recorded, Recording
from driftd.streams.repeats import Repeats
from driftd.streams.topics import LOADED_APART, ROLES, check_labels_kept, check_labels_topic, saved_offset


class RecordInput(NamedTuple):
    """What a `RecordSource` reads."""

    name: str
    chunks: Callable[[], Iterator[Chunk]]
    can_repeat: bool
    """Whether ``chunks`` may be called again."""
    is_cut: Callable[[], bool] | None = None
    """For a file that may still be growing: whether it ended within a line."""


class RecordSource:
    """Records in order, from a file or from Python."""

    has_offsets = False

    def __init__(self, worker: Worker, records: RecordInput, resumable: bool, sort: bool = False) -> None:
        settings, name = worker.config.settings, records.name
        if {MESSAGE_KEY, MESSAGE_TIME} & {settings.key, settings.time, settings.id}:
            raise UsageError(f"{MESSAGE_KEY} and {MESSAGE_TIME} belong to topics and recordings; {name} has neither")
        if settings.skip_labels and not settings.time:
            raise UsageError(f"--skip-labels needs --time, since {name} has no message timestamps")
        if sort and not settings.time:
            raise UsageError("--sort needs --time, the field to sort by")
        self._worker, self._records, self._resumable = worker, records, resumable
        self._order = in_order if sort else warn_if_backwards
        self._progress: Progress | None = None

    @property
    def resumed(self) -> bool:
        return bool(self._progress and self._progress.resumed)

    def __iter__(self) -> Iterator[tuple[int, Input]]:
        worker, settings, name = self._worker, self._worker.config.settings, self._records.name
        held = worker.owned[FILE] = worker.restore(FILE)
        # A window's known fields would show that it has events, so only plans tell those.
        if settings.known and self._records.can_repeat and not settings.every:
            envelopes = held.partition.reader.envelopes
            look_ahead(worker.config, with_named_fields(self._records.chunks(), settings, envelopes, name, False))
        chunks = self._chunks(held)
        if self._resumable:
            repeats = Repeats(held.positions, held.partition, name)
            self._progress = Progress(held.positions, name, repeats)
            chunks = self._progress.unseen(chunks, partial(self._chunks, held) if self._records.can_repeat else None)
        for lines, records in chunks:
            yield FILE, Input(records, lines, [f"{name}, line"])
        (held.partition.windows or held.partition).reader.check_pattern(name)

    def _chunks(self, held: Checkpointed) -> Iterator[Chunk]:
        settings, reader, name = self._worker.config.settings, held.partition.reader, self._records.name
        chunks = self._records.chunks()
        if self._resumable and self._records.is_cut:
            chunks = without_unfinished_line(chunks, self._records.is_cut, held.positions, name)
        needs_label = settings.needs_target and not (settings.id or held.partition.schema.saved.has_label)
        chunks = with_named_fields(chunks, settings, reader.envelopes, name, needs_label)
        return self._order(chunks, reader.time_of, name) if settings.time else chunks


class RecordingSource:
    """A recording, partition by partition as a consumer would see it."""

    has_offsets = True

    def __init__(self, worker: Worker, file: File, labels_topic: str | None, properties: Mapping[str, str]) -> None:
        self._worker, self._file = worker, file
        with file.reading():
            self._recording = Recording(file.bytes)
        names = [topic.name for topic in self._recording.topics]
        inputs = [name for name in names if name != labels_topic]
        if len(inputs) != 1 or (labels_topic and labels_topic not in names):
            raise UsageError(
                f"{file.name} holds the topics {', '.join(names)}; replay takes one, and one more as --labels-topic"
            )
        self._topics = sorted(self._recording.topics, key=lambda topic: topic.name == labels_topic)
        self._is_labels = [name == labels_topic for name in names]
        check_labels_topic(self._topics, worker.config.settings)
        if worker.config.settings.merges_partitions and self._topics[0].partitions > 1:
            raise UsageError(
                f"{file.name} has {self._topics[0].partitions} partitions, each of which would give only part of a "
                "window; --every replays a recording of one partition, or any with --key @key"
            )
        settings = worker.config.settings
        settings = msgspec.structs.replace(settings, format=settings.format or self._recording.format)
        self._decoder = Decoder(settings, worker.config.registry, self._recording.schemas, properties)
        self.resumed = False

    def __iter__(self) -> Iterator[tuple[int, Input]]:
        worker, topics, count = self._worker, self._topics, self._topics[0].partitions
        starts = {}
        for number in range(count):
            held = worker.owned[number] = worker.restore(number, count)
            check_labels_kept(held.positions, topics, worker.config.settings)
            for role, topic in zip(ROLES, topics, strict=False):
                starts[number, role == "labels"] = saved_offset(held.positions, role, topic) or 0
        self.resumed = any(starts.values())
        for frame in self._frames():
            for number, group in groupby(frame, attrgetter("partition")):
                messages = [m for m in group if m.offset >= starts[number, self._is_labels[m.topic]]]
                run = Run(
                    values=[message.value for message in messages],
                    offsets=[message.offset for message in messages],
                    keys=[message.key for message in messages],
                    timestamps=[message.timestamp for message in messages],
                    headers=[message.headers for message in messages],
                    from_labels=[self._is_labels[message.topic] for message in messages],
                )
                note_offsets(worker.owned[number].positions, run, topics)
                yield number, self._decoder.decode(run, number, topics)

    def _frames(self) -> Iterator[list[Recorded]]:
        with self._file.reading():
            has_default = len(self._topics) > 1 and self._worker.config.settings.label_default is not None
            if not (has_default and self._file.size):
                yield from self._recording
                return
            for sides in ([True], [False]) if self._is_loaded_apart() else ([True, False],):
                self._file.rewind()
                recording = Recording(self._file.bytes)
                recording.schemas = self._recording.schemas
                yield from ([m for m in frame if self._is_labels[m.topic] in sides] for frame in recording)

    def _is_loaded_apart(self) -> bool:
        """Whether the first label of a partition comes after all its records, or after `LOADED_APART` of them."""
        before: Counter[int] = Counter()
        labelled: set[int] = set()
        unsettled = set(range(self._topics[0].partitions))
        for message in chain.from_iterable(self._recording):
            if self._is_labels[message.topic]:
                labelled.add(message.partition)
                if before[message.partition] >= LOADED_APART:
                    return True
            elif message.partition not in labelled:
                before[message.partition] += 1
            else:
                unsettled.discard(message.partition)
                if not unsettled:
                    break
        return bool(labelled) and labelled <= unsettled
