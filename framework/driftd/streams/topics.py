"""The topics that a run reads, and a checkpoint's offsets in them."""

from collections.abc import Sequence
from typing import Any

import msgspec

from driftd.errors import DriftdError, UsageError
from driftd.settings import Settings
from driftd.state.head import AFRESH
from driftd.state.positions import MERGED

ROLES = ("input", "labels")
LOADED_APART = 4096
"""So many records with no label between them are a sign that the timestamps only tell when each topic was loaded."""
_GROWING = "To keep them, `driftd save` this group and `driftd restore` it into a new one"
_UNKNOWN_IDS = ("", "A" * 22)
"""The embedded broker gives no topic id, and one before Kafka 2.8 gives all zeros, here in base64."""


class Topic(msgspec.Struct, frozen=True):
    """A topic as the broker described it."""

    name: str
    id: str
    """New each time that a topic of this name is created."""
    partitions: int


def saved_offset(positions: dict[str, Any], role: str, topic: Topic) -> int | None:
    """Where a checkpoint stands in its "input" or "labels" topic, after checking that it is that topic."""
    if MERGED in positions:
        raise DriftdError(f"the saved state was learned with --merge-partitions. Give that again or, {AFRESH}")
    if role not in positions:
        return None
    saved = msgspec.convert(positions[role]["topic"], Topic)
    if saved.name != topic.name:
        problem = f"the saved state comes from topic {saved.name}, not {topic.name}"
    elif not (problem := topic_change(saved, topic)):
        return int(positions[role]["offset"])
    raise DriftdError(f"{problem}; {AFRESH}")


def save_offset(positions: dict[str, Any], role: str, topic: Topic, offset: int) -> None:
    positions[role] = {"topic": msgspec.structs.asdict(topic), "offset": offset}


def is_created_again(before: Topic, now: Topic) -> bool:
    return before.id != now.id and before.id not in _UNKNOWN_IDS and now.id not in _UNKNOWN_IDS


def topic_change(before: Topic, now: Topic) -> str:
    """Why saved offsets no longer fit a topic; empty if they do."""
    if is_created_again(before, now):
        return f"topic {now.name} has been deleted and created again, so the saved offsets mean nothing"
    if before.partitions != now.partitions:
        counts = f"from {before.partitions} to {now.partitions} partitions"
        return f"topic {now.name} has gone {counts}, which parts keys from their models. {_GROWING}"
    return ""


def check_labels_topic(topics: Sequence[Topic], settings: Settings) -> None:
    if len(topics) > 1 and not settings.id:
        raise UsageError("--labels-topic needs --id, the field that joins a label to its record")
    if topics[-1].partitions != topics[0].partitions:
        counts = " and ".join(f"{topic.name} has {topic.partitions}" for topic in topics)
        raise DriftdError(f"the labels topic must have as many partitions as the input: {counts}")


def check_labels_kept(positions: dict[str, Any], topics: Sequence[Topic], settings: Settings) -> None:
    """Raise if a checkpoint has read a labels topic, and now there is none. ``--migrate`` lets go of it."""
    if len(topics) > 1 or "labels" not in positions:
        return
    if not settings.migrate:
        raise DriftdError(
            f"the saved state has had its labels from --labels-topic {positions['labels']['topic']['name']}. "
            "Give that again or, if the labels now come with the records, give --migrate"
        )
    del positions["labels"]
