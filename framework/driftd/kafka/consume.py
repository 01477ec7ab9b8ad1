"""Checks a job against the cluster, opens its store, topics and consumers, and runs the loop."""

import contextlib
import logging
from collections.abc import Callable
from typing import Any

from confluent_kafka import Consumer

from driftd.errors import DriftdError, UsageError
from driftd.kafka.changelog import Changelog
from driftd.kafka.cluster import Cluster
from driftd.kafka.group import Group
from driftd.kafka.intake import Intake
from driftd.kafka.job import Job
from driftd.kafka.loop import Loop
from driftd.kafka.merged_intake import MergedIntake, times_of
from driftd.kafka.outputs import Outputs
from driftd.kafka.properties import CREATED_TOPICS, read_topic_settings
from driftd.kafka.retry import failing_as
from driftd.monitoring.status import Status
from driftd.pipeline.config import Config
from driftd.runtime.worker import Worker
from driftd.state.checkpoint import check_seed
from driftd.state.sqlite import SqliteStore
from driftd.state.store import Store
from driftd.streams.messages import Decoder
from driftd.streams.replay import holdout_records
from driftd.streams.topics import check_labels_topic

log = logging.getLogger("driftd")


def consume(config: Config, cluster: Cluster, job: Job, status: Status, stop: Callable[[], bool]) -> dict[str, Any]:
    """Run until ``stop`` says so, or to the end if the job asks. Returns the summary."""
    job = job._replace(merge_partitions=job.merge_partitions or config.settings.merges_partitions)
    topics = [cluster.topic(name) for name in (job.topic, job.labels_topic) if name]
    check_labels_topic(topics, config.settings)
    timeout = cluster.properties.get("transaction.timeout.ms", "60000")
    if job.exactly_once and timeout.isdecimal() and 2000 * (job.checkpoint_interval or 0) > int(timeout):
        raise UsageError("with --exactly-once, --checkpoint-interval can be at most half of transaction.timeout.ms")
    decoder = Decoder(config.settings, config.registry, {}, cluster.registry_properties)
    with contextlib.ExitStack() as stack, failing_as(f"consume topic {job.topic}"):
        models = 1 if job.merge_partitions else topics[0].partitions
        changelog = Changelog(cluster, job.group, config.settings.max_keys / models)
        store: Store = stack.enter_context(
            contextlib.closing(SqliteStore(job.state_dir) if job.state_dir else changelog)
        )
        seed = store if job.state_dir and check_seed(config, store) else None
        if job.warm_start:
            seed = stack.enter_context(contextlib.closing(SqliteStore(job.warm_start, read_only=True)))
            if not check_seed(config, seed):
                raise DriftdError(f"{job.warm_start} holds no models from `driftd replay`")
        worker = Worker(config, store, seed, holdout_records(config))
        topic_settings = read_topic_settings(job.topic_setting, CREATED_TOPICS)
        group = Group(cluster, job, config.settings)
        group.check_free(topics[0])
        if not job.state_dir:
            changelog.topic.create(topics[0].partitions, topic_settings["changelog"])
        outputs = Outputs(
            cluster,
            topics[0],
            job.output_topic,
            job.dead_letter_topic,
            job.alerts_topic,
            topic_settings,
            changelog.transactions if job.exactly_once else None,
        )
        if not config.settings.key and models > 1:
            log.info("no --key: each partition has one model. For one that learns from all, give --merge-partitions")
        if status.address:
            log.info("metrics are at %s/metrics", status.address)
        if status.page:
            log.info("the page is at %s/", status.address)
        config.compile()
        group.check_free(topics[0])  # compiling can take long

        def consumer() -> Consumer:
            return stack.enter_context(contextlib.closing(cluster.clients.consumer(job.group, group.client_suffix)))

        consumers, has_default = [consumer() for _ in topics], config.settings.label_default is not None
        intake = Intake(cluster, topics, consumers, bounded=False, has_default=has_default)
        if job.merge_partitions:
            intake = MergedIntake(cluster, topics, consumers, consumer(), times_of(config, decoder), has_default)
        return Loop(worker, cluster, job, group, intake, decoder, outputs, status).run(stop)
