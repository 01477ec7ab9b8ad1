"""Where a checkpoint stands in the partitions of its topics."""

from operator import itemgetter
from typing import Any

MERGED = "merged"
"""With ``--merge-partitions``, the positions hold under this name a list of those of each partition."""
SILENCE = "silence"
"""With ``--every``: the windows before this one have been closed by the wall clock."""


def by_partition(positions: dict[str, Any], number: int) -> dict[int, dict[str, Any]]:
    """The positions in each partition that the checkpoint with this number learns from."""
    return dict(enumerate(positions[MERGED])) if MERGED in positions else {number: positions}


def input_topic(positions: dict[str, Any]) -> dict[str, Any] | None:
    """The name, id and partitions of the topic that a checkpoint comes from, if any."""
    topic: dict[str, Any] | None = by_partition(positions, 0)[0].get("input", {}).get("topic")
    return topic


def partition_count(positions: dict[str, Any]) -> int:
    """Over how many checkpoints the keys are spread."""
    topic = input_topic(positions)
    return int(topic["partitions"]) if topic and MERGED not in positions else 1


def furthest(own: dict[str, Any], snapshot: dict[str, Any]) -> dict[str, Any]:
    """A store's own positions, moved on wherever a snapshot has learned more of the same input."""
    if MERGED in own and MERGED in snapshot:
        return own | {MERGED: list(map(furthest, own[MERGED], snapshot[MERGED]))}
    found = dict(own)
    for role in ("input", "labels"):
        if role in snapshot and own.get(role, snapshot[role])["topic"] == snapshot[role]["topic"]:
            found[role] = max(own.get(role, snapshot[role]), snapshot[role], key=itemgetter("offset"))
    if "files" in snapshot:
        files, theirs = own.get("files", {}), snapshot["files"]
        found["files"] = files | {mark: max(progress, files.get(mark, progress)) for mark, progress in theirs.items()}
        if found["files"] == theirs:
            found |= {name: snapshot[name] for name in ("records", "landmarks") if name in snapshot}
    return found
