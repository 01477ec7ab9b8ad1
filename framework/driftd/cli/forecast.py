import contextlib
import csv
import sys
from pathlib import Path
from typing import Any

import click

from driftd.cli.console import configure_logging, figure, print_json, print_table
from driftd.cli.options import PATH, json_option, kafka_options, model_options, option, settings_from, store_to_read
from driftd.cli.sections import SectionedCommand
from driftd.errors import UsageError

_TOTAL_LEVELS = (0.1, 0.5, 0.9)
"""Those of ``--total`` without ``--quantiles``."""


@click.command(cls=SectionedCommand)
@click.argument("path", metavar="[FILE]", required=False)
@option("--state-dir", "Read the forecasts that are saved in this folder.", "DIR", type=PATH)
@option("--group", "Read those in this group's changelog.", "G")
@option("--topic", "Read those of this topic's default group.", "T")
@option("--sort", "Put the file's records in order of --time first.", is_flag=True)
@option("--plans", "A file with future values of the --known fields.", "FILE")
@option("--total", "Add the total over all the horizons, with its own quantiles.", is_flag=True)
@option("--csv", "Print CSV.", None, "as_csv", is_flag=True)
@json_option
@kafka_options
@model_options
def forecast(
    path: str | None,
    state_dir: Path | None,
    group: str | None,
    topic: str | None,
    sort: bool,
    plans: str | None,
    total: bool,
    as_csv: bool,
    as_json: bool,
    brokers: str | None,
    properties: Path | None,
    pairs: tuple[str, ...],
    **options: Any,
) -> None:
    """Print each key's latest forecasts: from a file with --horizon, or from stored state."""
    from driftd.pipeline.challengers import contenders
    from driftd.pipeline.latest import forecast_rows
    from driftd.streams.forecast import Plans, after_file, in_store

    configure_logging("text")
    if not (path or state_dir or group or topic) or (path and any(map(_is_typed, ("state_dir", "group", "topic")))):
        raise UsageError("give one of a file, --state-dir, and the --group or --topic of a consumer")
    settings = settings_from(options)
    totals = (settings.levels or _TOTAL_LEVELS) if total else ()
    given = Plans(plans)
    if path:
        found = after_file(path, contenders(settings)[0], given, totals, sort=sort)
    else:
        asked = {name: getattr(settings, name) for name in ("horizon", "quantiles") if _is_typed(name)}
        with contextlib.closing(store_to_read(state_dir, group, topic, brokers, properties, pairs)) as store:
            found = in_store(store, settings, asked, given, totals)
    given.warn_of_unused(found)
    if as_json:
        return print_json({"keys": [{"key": key or None, **found[key]} for key in sorted(found)]})
    rows = list(forecast_rows(found))
    header = list(dict.fromkeys(name for row in rows for name in row))
    if as_csv:
        writer = csv.DictWriter(sys.stdout, header, lineterminator="\n")
        writer.writeheader()
        writer.writerows(row | {"key": _as_text(row["key"])} for row in rows)
    else:
        cells = ([cell if isinstance(cell := row.get(name), str) else figure(cell) for name in header] for row in rows)
        print_table(header, cells, left=3)


def _is_typed(name: str) -> bool:
    """Whether an option was given as a flag.

    Variables and the --config file are often the workers' own, and may hold more than this command needs.
    """
    return click.get_current_context().get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE


def _as_text(key: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    is_formula = (
        key.startswith(("=", "+", "-", "@", "\t", "\r")) and not key.lstrip("+-").replace(".", "", 1).isdecimal()
    )
    return f"'{key}" if is_formula else key
