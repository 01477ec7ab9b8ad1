import logging
from pathlib import Path

import click

from driftd.cli.options import PATH, config_option, connect, kafka_options, option
from driftd.errors import UsageError


@click.command()
@click.argument("path", metavar="FILE", type=PATH)
@option("--state-dir", "Restore into this folder.", "DIR", type=PATH)
@option("--group", "Restore into this group's changelog.  [default: driftd-T]", "G")
@option("--topic", "The group's input.  [default: the snapshot's]", "T")
@click.option("--rewind", is_flag=True, help="Go back to the snapshot's offsets too, and read the input again.")
@option("--topic-setting", "For a changelog that has to be created; repeatable.", "changelog:NAME=VALUE", multiple=True)
@config_option
@kafka_options
def restore(
    path: Path,
    state_dir: Path | None,
    group: str | None,
    topic: str | None,
    rewind: bool,
    topic_setting: tuple[str, ...],
    brokers: str | None,
    properties: Path | None,
    pairs: tuple[str, ...],
) -> None:
    """Put a snapshot into a stopped group, a new group or a folder, in place of what that has learned."""
    from driftd.kafka.changelog import default_group
    from driftd.kafka.properties import CREATED_TOPICS, read_topic_settings
    from driftd.kafka.snapshots import restore_group
    from driftd.state import snapshot
    from driftd.state.positions import input_topic

    if not (state_dir or group or topic):
        raise UsageError("give --state-dir, or the --group or --topic of a consumer")
    settings = read_topic_settings(topic_setting, CREATED_TOPICS)["changelog"]  # --config may name the others
    with snapshot.opened(path) as checkpoints:
        if state_dir:
            place, kept = str(state_dir), snapshot.restore_folder(checkpoints, state_dir, rewind=rewind)
        else:
            source = input_topic(checkpoints[max(checkpoints)].head.positions)
            if not (topic := topic or (source["name"] if source else None)):
                raise UsageError(f"{path} does not come from a topic; give --topic")
            cluster, group = connect(brokers, properties, pairs), group or default_group(topic)
            place = f"group {group}"
            kept = restore_group(cluster, checkpoints, cluster.topic(topic), group, settings, rewind=rewind)
    start = "keeps its own offsets, unless the snapshot is ahead" if kept else "starts where the snapshot was taken"
    logging.getLogger("driftd").info("restored %s into %s, which %s", path, place, start)
