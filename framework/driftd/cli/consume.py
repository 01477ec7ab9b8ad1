from pathlib import Path
from typing import Any

import click

from driftd.cli.console import configure_logging, print_summary, stop_signal
from driftd.cli.options import (
    PATH,
    connect,
    json_option,
    kafka_options,
    log_option,
    model_options,
    option,
    settings_from,
)
from driftd.cli.sections import SectionedCommand


@click.command(cls=SectionedCommand)
@option("--topic", "The topic to learn from.", "T", required=True)
@option("--group", "Workers of one group share the partitions.  [default: driftd-T]", "G")
@option("--output-topic", "Where predictions go.", "O")
@option("--alerts-topic", "Where incidents and drift alarms go.", "A")
@option("--labels-topic", "Where late labels come from; partitioned like the input.", "L")
@option("--dead-letter-topic", "Where rejected records go.", "D")
@option(
    "--topic-setting",
    "For a changelog, output or dead-letter topic that has to be created; repeatable.",
    "ROLE:NAME=VALUE",
    multiple=True,
)
@option("--state-dir", "Keep state in this folder, not in a changelog topic.", "DIR", type=PATH)
@option("--warm-start", "Start new keys from the models that `replay --state-dir` left here.", "DIR", type=PATH)
@option("--merge-partitions", "One worker learns from all partitions, in time order; others stand by.", is_flag=True)
@option("--exactly-once", "Write outputs in the checkpoint's transaction.", is_flag=True)
@option(
    "--checkpoint-interval",
    "[default: 10, or 1 with --exactly-once]",
    "SECONDS",
    type=click.FloatRange(0, min_open=True),
)
@option("--until-end", "Stop at the end of what the topic holds now.", is_flag=True)
@option(
    "--metrics-port",
    "0 takes any free port.  [default: 9464]",
    "PORT",
    type=click.IntRange(0, 65535),
    default=9464,
)
@option("--metrics-host", "[default: 127.0.0.1]", "HOST", default="127.0.0.1")
@option("--watch-key", "Publish metrics for this key; repeatable.", "KEY", multiple=True)
@json_option
@log_option
@kafka_options
@model_options
def consume(
    brokers: str | None,
    properties: Path | None,
    pairs: tuple[str, ...],
    metrics_host: str,
    metrics_port: int,
    watch_key: tuple[str, ...],
    as_json: bool,
    log_format: str,
    **options: Any,
) -> None:
    """Learn from a Kafka topic, and publish predictions and metrics.

    \b
    driftd consume --topic sales --time date --key shop --target units --horizon 1d..7d
    driftd consume --topic metrics --time ts --key host --target latency --anomalies
    """
    from driftd.http.probes import serving
    from driftd.kafka import consume as consumer
    from driftd.kafka.changelog import default_group
    from driftd.kafka.job import Job
    from driftd.monitoring.live import LivePage
    from driftd.monitoring.status import Status
    from driftd.pipeline.challengers import with_challengers

    configure_logging(log_format, timestamps=True)
    options["group"] = options["group"] or default_group(options["topic"])
    job = Job(**{name: options.pop(name) for name in Job._fields})
    job.check()
    config = with_challengers(settings_from(options))
    config.check_lasting_state()
    status = Status(config.settings.model, watch_key)
    with serving(status, metrics_host, metrics_port, LivePage(job.topic, next(iter(watch_key), None))):
        cluster = connect(brokers, properties, pairs)
        with stop_signal() as stop:
            summary = consumer.consume(config, cluster, job, status, stop)
    print_summary(summary, as_json)
