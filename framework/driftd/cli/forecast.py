import contextlib
import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftd.cli.console import configure_logging, figure, print_json, print_table
from driftd.cli.options import PATH, json_option, kafka_options, model_options, option, settings_from, store_to_read
from driftd.cli.sections import SectionedCommand
from driftd.errors import DriftdError, UsageError

if TYPE_CHECKING:
    from driftd.pipeline.config import Config
    from driftd.settings import Settings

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
    from driftd.state.forecasts import stored_forecasts

    configure_logging("text")
    if not (path or state_dir or group or topic) or (path and any(map(_is_typed, ("state_dir", "group", "topic")))):
        raise UsageError("give one of a file, --state-dir, and the --group or --topic of a consumer")
    settings = settings_from(options)
    totals = (settings.levels or _TOTAL_LEVELS) if total else ()
    if path:
        found = _replayed(path, sort, _configured(contenders(settings)[0], totals), plans, totals)
    else:
        with contextlib.closing(store_to_read(state_dir, group, topic, brokers, properties, pairs)) as store:
            each = stored_forecasts(store, lambda head: _stored(head.settings, settings, plans, totals), totals)
            # Once a topic has gained partitions, a key may be in several. The one that has gone on comes last.
            found = dict(sorted(each, key=lambda pair: pair[1]["forecasts"][0]["time"]))
        if not found:
            raise DriftdError(f"{store.name} holds no forecasts; they are made with --horizon")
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


def _configured(settings: "Settings", totals: tuple[float, ...], evaluate: bool = True) -> "Config":
    from msgspec.structs import replace

    from driftd.contracts.forecasting import LEVELS
    from driftd.pipeline.config import Config

    config = Config(replace(settings, quantiles=(*LEVELS, *totals)) if totals else settings, evaluate=evaluate)
    if totals and settings.horizon and not config.model.forecaster:
        raise UsageError("--total needs a model with a forecaster, such as auto")
    return config


def _stored(saved: "Settings", own: "Settings", plans: str | None, totals: tuple[float, ...]) -> "Config":
    """A forecaster can be asked for any horizons and quantiles."""
    from msgspec.structs import replace

    from driftd.state.head import settings_to_read

    asked = {name: getattr(own, name) for name in ("horizon", "quantiles") if _is_typed(name) and saved.horizon}
    config = _configured(
        replace(settings_to_read(saved, own.plugin), allow_pickle=own.allow_pickle, **asked), totals, evaluate=False
    )
    if asked and not config.model.forecaster:
        raise UsageError(f"this state has no forecaster, and only what it was made with; leave out --{min(asked)}")
    _read_plans(config, plans)
    return config


def _read_plans(config: "Config", path: str | None) -> None:
    from driftd.streams.fields import check_plan_fields
    from driftd.streams.files import open_file
    from driftd.streams.lookahead import look_ahead

    if path and not config.settings.known:
        raise UsageError("--plans needs a model that has learned with --known")
    with open_file(path) if path else contextlib.nullcontext() as file:
        if file:
            chunks = check_plan_fields(
                file.chunks(file.choose_format(config.registry, None)), config.settings, file.name
            )
            if not look_ahead(config, chunks):
                raise DriftdError(f"{file.name} has no row with a key and a time that can be read")


def _replayed(path: str, sort: bool, config: "Config", plans: str | None, totals: tuple[float, ...]) -> dict[str, Any]:
    from driftd.pipeline.latest import latest_forecasts
    from driftd.streams import replay as replaying
    from driftd.streams.files import open_file

    if not config.settings.horizon:
        raise UsageError("say how far ahead, as in --horizon 1d..30d")
    found: dict[str, Any] = {}
    with open_file(path) as file, replaying.open_worker(config, None) as worker:
        source = replaying.open_source(worker, file, labels_topic=None, properties={}, resumable=False, sort=sort)
        _read_plans(config, plans)
        replaying.replay(worker, source)
        _read_plans(config, plans)  # they replace the file's own
        for number, held in worker.owned.items():
            found |= latest_forecasts(held.partition, held.key_names(worker.store, number), totals)
    return found


def _as_text(key: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    is_formula = (
        key.startswith(("=", "+", "-", "@", "\t", "\r")) and not key.lstrip("+-").replace(".", "", 1).isdecimal()
    )
    return f"'{key}" if is_formula else key
