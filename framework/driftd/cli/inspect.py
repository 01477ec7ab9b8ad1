import contextlib
from pathlib import Path
from typing import Any

import click

from driftd.cli.console import figure, plain, print_json, print_table
from driftd.cli.options import (
    COUNT,
    PATH,
    config_option,
    json_option,
    kafka_options,
    option,
    plugin_option,
    store_to_read,
)
from driftd.errors import DriftdError, UsageError

_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


@click.command()
@option("--state-dir", "Read this folder.", "DIR", type=PATH)
@option("--group", "Read this group's changelog.", "G")
@option("--topic", "Read the changelog of this topic's default group.", "T")
@click.option("--key", "keys", metavar="KEY", multiple=True, help="A key to show; repeatable.")
@click.option(
    "--limit",
    metavar="N",
    type=COUNT,
    default=3,
    help="Without --key, keys to show for each partition.  [default: 3]",
)
@config_option
@json_option
@plugin_option
@kafka_options
def inspect(
    state_dir: Path | None,
    group: str | None,
    topic: str | None,
    keys: tuple[str, ...],
    limit: int,
    as_json: bool,
    plugin: tuple[str, ...],
    brokers: str | None,
    properties: Path | None,
    pairs: tuple[str, ...],
) -> None:
    """Show saved parameters, their drift, the weights of tracks and predictors, and cycles."""
    from driftd.state import inspect as inspection

    if not (state_dir or group or topic):
        raise UsageError("give --state-dir, or the --group or --topic of a consumer")
    store = store_to_read(state_dir, group, topic, brokers, properties, pairs)
    with contextlib.closing(store):
        partitions = list(inspection.inspect(store, keys, limit, plugin))
    if absent := set(keys).difference(key["key"] for partition in partitions for key in partition["keys"]):
        raise DriftdError(f"{store.name} has no key {min(absent)!r}")
    if not partitions:
        raise DriftdError(f"{store.name} holds no checkpoint yet")
    if as_json:
        return print_json({"partitions": partitions})
    for partition in partitions:
        for key in partition["keys"]:
            _show(partition, key)


def _show(partition: dict[str, Any], key: dict[str, Any]) -> None:
    number = partition["partition"]
    place = "" if number is None else f"partition {number} at offset {partition['offset']}, "
    if offsets := partition.get("offsets"):
        place = f"all partitions, at offsets {', '.join(map(str, offsets))}, "
    which = f"key {key['key']!r} (one of {partition['key_count']:,}), " if key["key"] else ""
    print(plain(f"{place}{which}model {partition['model']}, {key['labels']:,} labels"), end="\n\n")
    unit, factor = ("day", 86400) if partition["time_unit"] == "second" else ("record", 1)
    rows = (
        [output, feature, figure(value), figure(factor * key["drift"][output][feature])]
        for output, features in key["parameters"].items()
        for feature, value in features.items()
    )
    print_table(["output", "feature", "parameter", f"drift per {unit}"], rows, left=2)
    print()
    print_table(["drift family", "weight"], ([name, f"{weight:.3f}"] for name, weight in key["families"].items()))
    print()
    tracks = sorted(key["tracks"], key=lambda track: -track["weight"])[:5]
    print_table(
        ["leading tracks", "drift", "weight"],
        ([t["step"], " + ".join(t["drift"]) or "none", f"{t['weight']:.3f}"] for t in tracks),
        left=2,
    )
    print()
    if "predictors" in key:
        print_table(["final mix", "weight"], ([name, f"{weight:.3f}"] for name, weight in key["predictors"].items()))
        cycles = [_length(period, partition["time_unit"]) for period in key["cycles"]]
        print(f"\ncycles: {', '.join(cycles) or 'none'}", end="\n\n")


def _length(period: float, unit: str) -> str:
    if unit == "record":
        return f"{period:.5g} records"
    name, seconds = next((pair for pair in _UNITS if period >= 2 * pair[1]), _UNITS[-1])
    return f"{period / seconds:.5g} {name}"
