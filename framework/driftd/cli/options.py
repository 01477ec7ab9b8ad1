"""The options that commands share. Flags beat DRIFTD_* variables, which beat the configuration file."""

import difflib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from driftd.errors import UsageError

if TYPE_CHECKING:
    from driftd.kafka.cluster import Cluster
    from driftd.settings import Settings
    from driftd.state.store import Store

_F = TypeVar("_F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
_SPEC = "NAME[:OPTION=VALUE,...]"
_FILE_SETTINGS = "driftd.settings"


def option(flag: str, text: str, metavar: str | None = None, *names: str, **more: Any) -> Callable[[_F], _F]:
    """A click option that can also be given as a variable: ``--max-keys`` as DRIFTD_MAX_KEYS."""
    variable = f"DRIFTD_{flag.lstrip('-').upper().replace('-', '_')}"
    return click.option(flag, *names, help=text, metavar=metavar, envvar=variable, **more)


def _together(*options: Callable[[Any], Any]) -> Callable[[_F], _F]:
    def apply(command: _F) -> _F:
        for decorate in reversed(options):
            command = decorate(command)
        return command

    return apply


def _read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Keep the file's model options for `settings_from`, and make its other keys the command's defaults."""
    if path is None:
        return
    import tomllib

    from driftd.settings import Settings

    try:
        table = {key.replace("_", "-"): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    model = {name: table.pop(key) for name in Settings.__struct_fields__ if (key := name.replace("_", "-")) in table}
    Settings.of(model, f"{path}: ")
    context.meta[_FILE_SETTINGS] = model
    root = context.find_root()
    commands = (root.command.get_command(root, name) for name in ("consume", "replay"))  # type: ignore[attr-defined]
    known = {p.opts[0][2:]: p for command in commands for p in command.params if p.opts[0].startswith("--")}
    for key, value in table.items():
        if key not in known:
            close = difflib.get_close_matches(key, [*known, "tracks"], 1)
            hint = f"; did you mean `{close[0]}`?" if close else ""
            raise UsageError(f"{path}: unknown key `{key}`{hint}")
        values = value if isinstance(value, list) and known[key].multiple else [value]
        try:
            if any(isinstance(item, dict | list) for item in values):
                raise click.BadParameter("it takes a single value")
            values = [known[key].type.convert(str(item), None, context) for item in values]
        except click.BadParameter as error:
            raise UsageError(f"{path}: key `{key}`: {error.message}") from None
        context.default_map = {
            **(context.default_map or {}),
            known[key].name: values if known[key].multiple else values[0],
        }


config_option = option(
    "--config",
    "Read options from a file.",
    "FILE.toml",
    type=PATH,
    is_eager=True,
    expose_value=False,
    callback=_read_config,
)
plugin_option = option("--plugin", "Load plugins from a Python file.", "FILE.py", multiple=True)
pickle_option = option(
    "--allow-pickle", "Trust stored state that holds a pickled predictor.", is_flag=True, default=None
)
format_option = option("--format", "json, csv, parquet, arff, libsvm, avro, json-schema or protobuf.", _SPEC)
time_format_option = option(
    "--time-format", "A strptime pattern, epoch-s, -ms, -us, -ns, -days, years or spreadsheet.", "PATTERN"
)
json_option = option("--json", "Print one JSON object.", None, "as_json", is_flag=True)
log_option = option("--log-format", "How logs are written.", type=click.Choice(["text", "json"]), default="text")

model_options = _together(
    option("--target", "Label field(s).  [default: y]", "F[,F]", multiple=True),
    option("--task", "[default: regression]", type=click.Choice(["regression", "classification"])),
    option("--features", "Use only these fields; nested ones by dotted path.", "F[,F]", multiple=True),
    option("--ignore", "Leave these fields out.", "F[,F]", multiple=True),
    option("--categorical", "Take these fields as categories, whatever they look like.", "F[,F]", multiple=True),
    option("--text", "Learn from the words of these fields, however short they are.", "F[,F]", multiple=True),
    option("--missing", "A value that means missing, such as -200.", "VALUE", multiple=True),
    option("--key", "One model for each value of this field, of several, or of @key.", "F[,F]"),
    option("--time", "The field with event time, two such as day,clock, or @timestamp.", "F"),
    time_format_option,
    option("--timezone", "Whose hours people keep, and that of times with no offset.", "ZONE"),
    option("--every", "Gather each key's events into windows of this length.", "DURATION"),
    option("--aggregate", "A window's label: count, sum, mean, min, max, last, increase, or such as p95.", _SPEC),
    option("--grace", "How late an event may come.  [default: 5m]", "DURATION"),
    option("--weight", "The field that says how much a record counts.", "F"),
    option("--baseline", "The field with your own score or forecast, to start from.", "F"),
    option("--positive", "The class of interest.  [default: 1 or true, else the rarer]", "CLASS"),
    option("--id", "The field that joins a later label to its record.", "F"),
    option("--label-delay", "Hold back labels that come with their record.", "N|DURATION"),
    option("--label-timeout", "How long a record waits for its label.  [default: 90d]", "N|DURATION"),
    option("--label-default", "The label of a record that has none by the timeout.", "LABEL"),
    option("--max-waiting", "Most records that wait in a partition.  [default: 100000]", "N", type=COUNT),
    option("--skip-labels", "Predict, but do not learn, the records of this time.", "FROM,TO", multiple=True),
    option("--max-keys", "Most keys in memory; the others go to the store.  [default: 50000]", "N", type=COUNT),
    option("--key-expiry", "Forget a key that is idle for this long.", "N|DURATION"),
    option(
        "--max-rejected",
        "Stop when more than this share is rejected.  [default: 0.5 of a whole run, 0.95 of any 1000]",
        "SHARE",
        type=float,
    ),
    option("--period", "A known cycle; repeatable.", "N|DURATION", multiple=True),
    option("--horizon", "Also forecast this far ahead, as in 1h,1d or 1d..7d.", "N|DURATION[,...]", multiple=True),
    option("--quantiles", "Add these quantiles to each prediction and forecast.", "LEVEL[,...]", multiple=True),
    option("--known", "Fields whose future values you have, such as a price.", "F[,F]", multiple=True),
    option("--holidays", "Forecast with the holidays of this place, such as DE or US-CA.", "COUNTRY[-REGION]"),
    option("--bounds", "Limits for predictions and intervals; either may be left out.", "LOW,HIGH"),
    option("--model", "auto, light, thorough, empty, reactive, gd, amgd, ttnd or ttmp.  [default: auto]", "NAME"),
    option("--step", "The step rule of every track.", _SPEC),
    option("--drift", "A drift family for the model; repeatable.", _SPEC, multiple=True),
    option("--proxy", "What drift is learned from.", "self|mix|TRACK"),
    option("--weighter", "What mixes the tracks.", _SPEC),
    option("--feature-map", "Add a maker of inputs for the predictors; repeatable.", _SPEC, multiple=True),
    option("--predictor", "Add a predictor on top of the tracks; repeatable.", _SPEC, multiple=True),
    option("--forecaster", "What makes the forecasts of --horizon.", _SPEC),
    option("--stage", "Add a stage after the model's own; repeatable.", _SPEC, multiple=True),
    option("--raw", "No scaling and no guards: the algorithms as written.", is_flag=True, default=None),
    option("--migrate", "Go on with saved state although the model has changed.", is_flag=True, default=None),
    pickle_option,
    option("--evaluator", "Run only these; `default` names the usual ones, and -NAME drops one.", _SPEC, multiple=True),
    option("--challenger", "Compare another model, whose options are in a file.", "NAME=FILE.toml", multiple=True),
    option("--promote", "Make this challenger the main model.", "NAME"),
    option("--validation", "holdout, cross, split or bootstrap.", _SPEC),
    option("--eval-window", "Labels in the sliding window.  [default: 1000]", "N", type=COUNT),
    option("--eval-fading", "The fading factor.  [default: 0.999]", "A", type=float),
    option("--anomalies", "Score each label, and flag the strange ones.", is_flag=True, default=None),
    option("--anomaly-rate", "The share of flags that you can bear.  [default: at most 0.0002]", "SHARE", type=float),
    option("--detector", "Use only these detectors; `default` names the usual ones.", _SPEC, multiple=True),
    option("--explain", "Add the N largest contributions to each prediction.", "N", type=COUNT),
    format_option,
    plugin_option,
    option("--interpret", "Run the loop in Python, for debugging.", is_flag=True, default=None),
    config_option,
)

property_options = _together(
    option("--properties", "A file of client properties.", "FILE", type=PATH),
    click.option(
        "-X",
        "pairs",
        metavar="NAME=VALUE",
        multiple=True,
        help="A client property; ${VAR} is read from the environment.",
    ),
)
kafka_options = _together(option("--brokers", "[default: localhost:9092]", "HOST:PORT"), property_options)


def settings_from(options: dict[str, Any]) -> "Settings":
    """The model options of flags and variables, over those of the configuration file."""
    from driftd.settings import COMMA_LISTS, Settings

    given = {
        name: ",".join(value) if name in COMMA_LISTS else value
        for name, value in options.items()
        if value not in (None, ())
    }
    if "model" in given:
        given["tracks"] = ()  # the flag beats the file's own tracks
    return Settings.of(click.get_current_context().meta.get(_FILE_SETTINGS, {}) | given)


def connect(brokers: str | None, properties: Path | None, pairs: tuple[str, ...]) -> "Cluster":
    from driftd.kafka.cluster import Cluster
    from driftd.kafka.properties import read_properties

    return Cluster(brokers, read_properties(properties, pairs))


def store_to_read(
    state_dir: Path | None,
    group: str | None,
    topic: str | None,
    brokers: str | None,
    properties: Path | None,
    pairs: tuple[str, ...],
) -> "Store":
    """The folder if one is given, and else the changelog of the group, or of the topic's default group."""
    from driftd.kafka.changelog import Changelog, default_group
    from driftd.state.sqlite import SqliteStore

    if state_dir:
        return SqliteStore(state_dir, read_only=True)
    return Changelog(connect(brokers, properties, pairs), group or default_group(str(topic)))
