"""Creates a group's changelog topic, and notices when it cannot keep models or has lost them."""

import logging
from collections.abc import Callable, Mapping

from driftd.errors import DriftdError
from driftd.kafka.cluster import Cluster
from driftd.kafka.group import CHANGELOG_MARK
from driftd.state.head import AFRESH
from driftd.streams.topics import Topic, is_created_again

log = logging.getLogger("driftd")

_LARGEST_BATCH = 1_000_000
"""The producer's default ``batch.size``."""
_NEEDED = {"cleanup.policy": "compact"}
_PREFERRED = {"segment.bytes": str(128 << 20)}
"""The newest segment is never compacted, and a restore reads all of it."""


class ChangelogTopic:
    """The topic itself. `Changelog` reads and writes the entries in it."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self.name = f"{group}-changelog"
        self._cluster, self._group = cluster, group
        self._opened: Topic | None = None

    def create(self, partitions: int, settings: Mapping[str, str] | None = None) -> None:
        """Create the topic unless it exists, and check that it can keep models."""
        found = self._opened = self._cluster.ensure(self.name, partitions, {**_NEEDED, **(settings or {})}, _PREFERRED)
        if found.partitions != partitions:
            raise DriftdError(
                f"topic {self.name} has {found.partitions} partitions but the input now has {partitions}, "
                f"which parts keys from their models; {AFRESH}"
            )
        if self._cluster.is_embedded:
            log.warning("the embedded broker has no real transactions or compaction: state is not safe on it")
        else:
            self._check_settings()

    def _check_settings(self) -> None:
        if (settings := self._cluster.settings(self.name)) is None:
            raise DriftdError(f"cannot check that topic {self.name} is compacted; allow DescribeConfigs on it")
        policy = settings.get("cleanup.policy", "")
        keeps_all = settings.get("retention.ms") == settings.get("retention.bytes") == "-1"
        if policy != "compact" and not ("compact" in policy and keeps_all):
            raise DriftdError(
                f"topic {self.name} has cleanup.policy={policy}, which would delete models; set it to compact"
            )
        if int(settings.get("max.message.bytes", _LARGEST_BATCH)) < _LARGEST_BATCH:
            log.warning("topic %s may refuse checkpoints; raise its max.message.bytes to %d", self.name, _LARGEST_BATCH)

    def check_unchanged(self) -> None:
        """Raise if the topic is no longer the one that `create` found."""
        assert self._opened
        if (now := self._cluster.find_again(self.name)) is None:
            raise self._lost("has been deleted")
        if is_created_again(self._opened, now):
            raise self._lost("has been deleted and created again")

    def committed_offset(self, topic: str, partition: int, cancelled: Callable[[], bool]) -> int:
        """How far in a topic the group's offsets say that a checkpoint went to the changelog; 0 if none did."""
        place = self._cluster.committed(self._group, topic, partition, cancelled)
        return place.offset if (place.metadata or "").startswith(CHANGELOG_MARK) else 0

    def check_reaches(self, partition: int, committed: int, restored: int) -> None:
        """Raise if the checkpoint that was restored is older than the `committed_offset` from before the restore."""
        if restored < committed:
            raise self._lost(
                f"lacks the checkpoint that group {self._group} made at offset {committed} of partition {partition}, "
                "so it has been deleted, emptied or created again"
            )

    def _lost(self, what: str) -> DriftdError:
        return DriftdError(
            f"topic {self.name} {what}, and the models in it are lost. Restore the topic from a backup or, to learn "
            f"afresh and repeat the outputs, use another --group or delete the group {self._group}"
        )
