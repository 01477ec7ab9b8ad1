"""Keeps a job out of a consumer group that belongs to another.

A job has a fingerprint, with which its workers end their client id, and which goes with the offsets that they
commit. Both are checked before the worker joins the group, so the job that was there first loses nothing.
"""

import logging
import re
import time
import zlib
from typing import Any

import msgspec

from driftd.errors import DriftdError
from driftd.kafka.cluster import Cluster
from driftd.kafka.job import Job
from driftd.settings import Settings
from driftd.state.compatibility import fixed_options, model_options
from driftd.state.store import never
from driftd.streams.topics import Topic

log = logging.getLogger("driftd")

CHANGELOG_MARK = "driftd changelog"
"""What the metadata of a group offset begins with, if it was committed with a checkpoint in the changelog."""
_FOLDER_MARK = "driftd folder"
_CLIENT = re.compile(r".*(-job-[0-9a-f]{8})")


class Group:
    """A job's view of its consumer group."""

    def __init__(self, cluster: Cluster, job: Job, settings: Settings) -> None:
        self._cluster, self._job = cluster, job
        self._purpose = _fingerprint(fixed_options(settings))
        self._in_words = ", ".join(f"{name} was {value!r}" for name, value in fixed_options(settings).items())[:500]
        folder = job.state_dir and str(job.state_dir.resolve())
        others = job.topic, job.labels_topic, job.merge_partitions, folder, settings.id, settings.horizon
        self.client_suffix = f"-job-{_fingerprint([self._purpose, model_options(settings), *others])}"

    def mark(self, has_learned: bool) -> str:
        """The metadata for the offsets of a checkpoint. One that has learned nothing may be taken over."""
        store = _FOLDER_MARK if self._job.state_dir else CHANGELOG_MARK
        return f"{store} for {self._purpose}: {self._in_words}" if has_learned else store

    def check_free(self, topic: Topic) -> None:
        """Raise if the group's offsets or its running workers are those of a job with other options."""
        if self._cluster.is_embedded:
            return
        self._cluster.members(self._job.group)  # it names a missing permission, where asking for offsets would time out
        # A folder's own checkpoint says exactly how the options differ, and no other worker shares it.
        for number in () if self._job.state_dir else range(topic.partitions):
            metadata = self._cluster.committed(self._job.group, topic.name, number, never).metadata or ""
            mark, _, options = metadata.partition(": ")
            if mark.startswith(f"{CHANGELOG_MARK} for ") and not mark.endswith(self._purpose):
                raise self._taken(f"was made with other model options: {options}")
        # A worker that was killed stays a member until its session has timed out.
        deadline, has_told = time.monotonic() + self._cluster.clients.session_seconds + 3, False
        while self._running_jobs() - {self.client_suffix}:
            if time.monotonic() > deadline:
                raise self._taken("has running workers with other options")
            if not has_told:
                log.info("group %s has a worker with other options; waiting to see if it has gone", self._job.group)
            has_told = True
            time.sleep(0.5)

    def check_new(self, topic: str, number: int, store: str) -> None:
        """Call it for a partition that has no checkpoint. Raises if the group has already sent its outputs."""
        place = self._cluster.committed(self._job.group, topic, number, never)
        if place.offset > 0 and (self._job.output_topic or self._job.alerts_topic or self._job.dead_letter_topic):
            raise DriftdError(
                f"group {self._job.group} has read partition {number} of topic {topic} up to offset {place.offset}, "
                f"but {store} has no checkpoint of it, so all outputs would go out again. Give the --state-dir that "
                "the group had, if it had one, or restore a snapshot. To learn afresh, use another --group"
            )

    def _running_jobs(self) -> set[str]:
        return {match[1] for match in map(_CLIENT.fullmatch, self._cluster.members(self._job.group)) if match}

    def _taken(self, why: str) -> DriftdError:
        return DriftdError(
            f"group {self._job.group} {why}. For a second job on the topic, give another --group. "
            "To change the options of this one, stop all its workers first"
        )


def _fingerprint(value: Any) -> str:
    return f"{zlib.crc32(msgspec.json.encode(value)):08x}"
