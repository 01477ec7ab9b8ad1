import csv
import itertools
from typing import IO, Any

import click

from driftd.cli.options import COUNT

_SCENARIOS = ["linear", "accelerating", "rotating", "seasonal", "walk", "abrupt", "still"]


@click.command(context_settings={"show_default": True})
@click.argument("kind", type=click.Choice(_SCENARIOS))
@click.option("--output", type=click.File("w", "utf-8"), default="-", help="JSON Lines, or CSV if it ends in .csv.")
@click.option("--length", type=COUNT, default=10_000, help="Records, not counting late labels.")
@click.option("--features", type=click.IntRange(1, 10_000), default=4, help="How many.")
@click.option("--noise", type=click.FloatRange(0), default=0.5, help="The label's standard deviation about θ·x.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed gives the same stream.")
@click.option("--keys", type=click.IntRange(0), default=0, help="How many, in the field `key`.")
@click.option("--label-delay", type=click.IntRange(0), default=0, help="Send labels so many records late, by `id`.")
@click.option("--period", type=click.FloatRange(0, min_open=True), default=100, help="Of the seasonal stream.")
@click.option(
    "--theta", is_flag=True, help="Add the true parameters; replay with --ignore theta or --evaluator regret."
)
def simulate(output: IO[str], **scenario: Any) -> None:
    """Write a seeded stream that drifts in a known way."""
    import msgspec

    from driftd.records.values import flatten
    from driftd.streams import simulate as simulation

    records = simulation.simulate(simulation.Scenario(**scenario))
    if not output.name.lower().endswith(".csv"):
        while block := list(itertools.islice(records, 1024)):
            output.write(msgspec.json.Encoder().encode_lines(block).decode())
        return
    first = flatten(next(records))
    writer = csv.DictWriter(output, list({**first, "y": 0}), lineterminator="\n")
    writer.writeheader()
    writer.writerows(itertools.chain([first], map(flatten, records)))
