"""Saves a group's changelog as a snapshot, and puts a snapshot into a stopped group in one transaction."""

import contextlib
import copy
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import TopicPartition

from driftd.errors import DriftdError
from driftd.kafka.changelog import Changelog
from driftd.kafka.cluster import Cluster
from driftd.kafka.follower import Follower
from driftd.kafka.group import CHANGELOG_MARK
from driftd.kafka.growing import grown
from driftd.kafka.retry import failing_as
from driftd.kafka.transactions import AbortedError
from driftd.pipeline.partition import FILE
from driftd.state import snapshot
from driftd.state.head import read_head
from driftd.state.positions import MERGED, by_partition, furthest, input_topic
from driftd.state.saved import Saved, without_history
from driftd.state.store import Changes, never
from driftd.streams.topics import ROLES, Topic, is_created_again, save_offset

log = logging.getLogger("driftd")

_Positions = dict[int, dict[str, Any]]
"""By the number of a checkpoint."""


def save_group(cluster: Cluster, group: str, path: Path) -> dict[int, Saved]:
    """Write the last checkpoint of each partition. Returns them, though their entries can no longer be read."""
    with contextlib.closing(Follower(cluster, group)) as follower:
        found = {number: saved for number, saved in follower.first_checkpoints().items() if saved}
        if not found:
            raise DriftdError(f"{follower.name} holds no checkpoint yet")
        snapshot.save(found, path)
    return found


def restore_group(
    cluster: Cluster,
    checkpoints: Mapping[int, Saved],
    topic: Topic,
    group: str,
    topic_settings: Mapping[str, str],
    *,
    rewind: bool,
) -> bool:
    """Replace all that a group's changelog holds. Returns whether the group kept offsets of its own."""
    saved = _fitted(checkpoints, topic)
    positions = {number: own.head.positions for number, own in saved.items()}
    is_same_topic = all(_comes_from(own, topic) for own in positions.values())
    if rewind and not is_same_topic:
        raise DriftdError(f"the snapshot holds no offsets in topic {topic.name} as it is now, so it cannot --rewind")
    _refuse_workers(cluster, group)
    with contextlib.ExitStack() as stack, failing_as(f"restore group {group}"):
        changelog = stack.enter_context(contextlib.closing(Changelog(cluster, group)))
        changelog.topic.create(topic.partitions, topic_settings)
        transactions, numbers = changelog.transactions, range(topic.partitions)
        for number in numbers[1:]:  # this ends what killed workers left open
            transactions.claim(number)
        with transactions.sending(0):  # a worker that starts from now on takes this id, and so aborts the restore
            names = {number: [name for name, _ in changelog.scan(number, never)] for number in numbers}
        if not is_same_topic:
            positions = {
                number: {MERGED: [{} for _ in numbers]} if MERGED in p else {} for number, p in positions.items()
            }
        own = {} if rewind else _own_positions(changelog, topic, positions)
        if not (own or is_same_topic):
            log.warning("the snapshot holds no offsets in topic %s, so the group starts as a new one does", topic.name)
        positions |= {number: furthest(at, positions[number]) for number, at in own.items()}

        def changes(number: int) -> Changes:
            yield from snapshot.replacing(names[number], saved.get(number), positions.get(number))
            if number == numbers[-1]:  # a worker that starts after this check waits for the transaction to end
                with transactions.sending(0) as sender:
                    sender.flush()
                _refuse_workers(cluster, group)

        consumer = stack.enter_context(contextlib.closing(cluster.clients.consumer(group)))
        transactions.offsets = _group_offsets(positions, topic)
        transactions.group_metadata = consumer.consumer_group_metadata()
        try:
            changelog.commit({number: changes(number) for number in numbers})
        except AbortedError as error:
            raise DriftdError(f"cannot restore group {group}: {error}. It has its old state or the new one") from None
    return bool(own)


def _fitted(checkpoints: Mapping[int, Saved], topic: Topic) -> dict[int, Saved]:
    """The checkpoints by the partition that takes each."""
    saved, history = without_history(checkpoints)
    if history:
        log.warning("keys that only the snapshot's replayed history has need the snapshot as --warm-start too")
    source = input_topic(next(iter(saved.values())).head.positions)
    if source and source["name"] == topic.name and source["partitions"] < topic.partitions:
        return grown(saved, source["partitions"], topic.partitions)
    if (count := source["partitions"] if source else 1) != topic.partitions:
        hint = "" if source else "; to spread its keys over them, give it to `consume --warm-start`"
        raise DriftdError(f"the snapshot is of {count} partition(s), but {topic.name} has {topic.partitions}{hint}")
    return {0: saved[FILE]} if FILE in saved else saved


def _comes_from(positions: dict[str, Any], topic: Topic) -> bool:
    source = input_topic(positions)
    return bool(source and source["name"] == topic.name and not is_created_again(msgspec.convert(source, Topic), topic))


def _own_positions(changelog: Changelog, topic: Topic, wanted: _Positions) -> _Positions:
    """Those of the group's checkpoints or, if its changelog has been lost, those that it committed with them."""
    own = {n: found[0].positions for n in range(topic.partitions) if (found := read_head(changelog, n))}
    if any(number not in wanted or (MERGED in at) != (MERGED in wanted[number]) for number, at in own.items()):
        raise DriftdError(
            "the group has other partitions than the snapshot, or only one of them has --merge-partitions, "
            "so it cannot keep its offsets; give --rewind to replace them too"
        )
    for number in set(wanted).difference(own):
        positions, has_offset = copy.deepcopy(wanted[number]), False
        for source, at in by_partition(positions, number).items():
            topics = [topic, *([msgspec.convert(at["labels"]["topic"], Topic)] if "labels" in at else [])]
            for role, read in zip(ROLES, topics, strict=False):
                if offset := changelog.topic.committed_offset(read.name, source, never):
                    save_offset(at, role, read, offset)
                    has_offset = True
        if has_offset:
            own[number] = positions
    return own


def _group_offsets(positions: _Positions, topic: Topic) -> list[TopicPartition]:
    """A worker refuses a checkpoint that is behind the group's offsets, so all of those must move with it."""
    offsets = {(topic.name, number): 0 for number in range(topic.partitions)}
    for number, own in positions.items():
        for source, at in by_partition(own, number).items():
            offsets |= {(at[role]["topic"]["name"], source): at[role]["offset"] for role in ROLES if role in at}
    return [TopicPartition(name, number, offset, CHANGELOG_MARK) for (name, number), offset in offsets.items()]


def _refuse_workers(cluster: Cluster, group: str) -> None:
    if count := len(cluster.members(group)):
        raise DriftdError(
            f"group {group} has {count} running worker(s), so nothing was restored. Stop them first; "
            "one that was killed counts until its session has timed out"
        )
