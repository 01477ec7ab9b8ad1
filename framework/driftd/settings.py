"""The model options: what the command line, the configuration file and `Learner` all accept."""

import contextlib
import difflib
import functools
import math
import re
import zoneinfo
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from driftd.contracts.forecasting import KNOWN_FIELDS
from driftd.contracts.plugin import seconds
from driftd.errors import UsageError

MESSAGE_KEY, MESSAGE_TIME = "@key", "@timestamp"

_Count = Annotated[int, msgspec.Meta(ge=1)]
_Length = str | float
_Label = str | bool | int | float
COMMA_LISTS = ("target", "features", "ignore", "categorical", "text", "horizon", "quantiles", "known")
_LISTS = (
    *COMMA_LISTS,
    "missing",
    "period",
    "drift",
    "feature_map",
    "predictor",
    "stage",
    "detector",
    "challenger",
    "evaluator",
    "plugin",
    "skip_labels",
)


class Delay(NamedTuple):
    """Either so many of a key's records, or so many seconds."""

    records: int
    seconds: float
    months: int = 0
    """If it was given in calendar months. ``seconds`` then counts the mean month."""


class Horizon(NamedTuple):
    """How far ahead to forecast."""

    name: str
    length: float
    """On the stream's clock."""
    months: int
    is_local: bool
    """True if it counts days or months of the local calendar, and not time that passes."""


MOST_HORIZONS = 100


class SpelledTrack(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A `Track` as a configuration file gives it."""

    step: str
    drift: str | tuple[str, ...] = ()
    proxy: str | int = "self"
    name: str | None = None


class Settings(msgspec.Struct, frozen=True, kw_only=True, dict=True, forbid_unknown_fields=True):
    """One field for each model option. They are described in `driftd.cli.options`."""

    target: tuple[str, ...] = ("y",)
    task: Literal["regression", "classification"] = "regression"
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    missing: tuple[str | float, ...] = ()
    key: str | None = None
    time: str | None = None
    time_format: str | None = None
    timezone: str | None = None
    id: str | None = None
    weight: str | None = None
    baseline: str | None = None
    positive: _Label | None = None
    label_default: _Label | None = None
    every: str | None = None
    aggregate: str | None = None
    grace: _Length | None = None
    label_delay: _Length = 0
    label_timeout: _Length | None = None
    max_waiting: _Count | None = None
    skip_labels: tuple[str, ...] = ()
    max_keys: _Count = 50_000
    max_rejected: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    key_expiry: _Length | None = None
    period: tuple[_Length, ...] = ()
    horizon: tuple[str | int, ...] = ()
    quantiles: tuple[str | float, ...] = ()
    known: tuple[str, ...] = ()
    holidays: str | None = None
    bounds: str | tuple[float | None, float | None] | None = None
    model: str = "auto"
    step: str | None = None
    drift: tuple[str, ...] = ()
    proxy: str | int | None = None
    weighter: str | None = None
    tracks: tuple[SpelledTrack, ...] = ()
    feature_map: tuple[str, ...] = ()
    predictor: tuple[str, ...] = ()
    forecaster: str | None = None
    stage: tuple[str, ...] = ()
    raw: bool = False
    evaluator: tuple[str, ...] = ()
    validation: str | None = None
    challenger: tuple[str, ...] = ()
    promote: str | None = None
    eval_window: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 1000
    eval_fading: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.999
    anomalies: bool = False
    anomaly_rate: Annotated[float, msgspec.Meta(gt=0, le=0.03)] | None = None
    detector: tuple[str, ...] = ()
    explain: _Count | None = None
    format: str | None = None
    plugin: tuple[str, ...] = ()
    interpret: bool = False
    migrate: bool = False
    allow_pickle: bool = False

    @staticmethod
    def of(options: dict[str, Any], source: str = "") -> "Settings":
        """Check options as a user gave them. A lone value stands for a list of one."""
        options, known = dict(options), Settings.__struct_fields__
        for name in options:
            if name not in known and (close := difflib.get_close_matches(name, known, 1)):
                raise _usage_error(f"there is no option `{name}`; did you mean `{close[0]}`?", source)
        if isinstance(options.get("key"), list | tuple):
            options["key"] = ",".join(map(str, options["key"]))
        for name in set(_LISTS).intersection(options):
            values = options[name] if isinstance(options[name], list | tuple) else [options[name]]
            if name in COMMA_LISTS and isinstance(options[name], str):
                values = [part.strip() for part in options[name].split(",")]
            options[name] = values
        try:
            return msgspec.convert(msgspec.to_builtins(options), Settings)
        except (msgspec.ValidationError, TypeError) as error:
            raise _usage_error(str(error).replace("`$.", "`"), source) from None

    @property
    def time_pattern(self) -> str | None:
        return "epoch-ms" if self.time == MESSAGE_TIME else self.time_format

    @functools.cached_property
    def joined(self) -> dict[str, tuple[str, ...]]:
        """The fields that ``--time day,clock`` and ``--key store,item`` join, by the option's whole value."""
        return {name: tuple(map(str.strip, name.split(","))) for name in (self.time, self.key) if name and "," in name}

    @property
    def joined_parts(self) -> list[str]:
        return [part for parts in self.joined.values() for part in parts]

    @property
    def window(self) -> Horizon | None:
        """The length of ``every``."""
        return self._horizon(self.every, "every") if self.every else None

    @property
    def grace_seconds(self) -> float:
        length, is_duration = self._length("grace", "5m" if self.grace is None else self.grace)
        if length and not is_duration:
            raise UsageError(f"--grace {self.grace}: give a duration such as 90s or 15m")
        return length

    @property
    def needs_target(self) -> bool:
        """False where events are only counted."""
        return self.aggregate != "count"

    @property
    def merges_partitions(self) -> bool:
        """A window needs all the events of its key, and only a message's own key is sure to lie in one partition."""
        return bool(self.every) and self.key != MESSAGE_KEY

    def _check_windows(self) -> None:
        if not (self.every and self.aggregate and self.time):
            raise UsageError(
                "--every, --aggregate and --time go together, as in --time ts --every 1h --aggregate count"
            )
        others = self.id, self.weight, self.baseline, self.label_default, self.skip_labels
        if self.classify or len(self.target) > 1 or any(others) or self.label_default is not None:
            problem = "classes, --id, --weight, --baseline, --label-default or --skip-labels"
            raise UsageError(
                f"--every makes one number of each window, so it does not go with several targets, {problem}"
            )
        if self.known and not self.needs_target and self.target == ("y",):
            raise UsageError(
                "with --known, give as --target a field that every event has and no plan has, such as its id"
            )
        window, _ = self.window, self.grace_seconds
        assert window
        for horizon in self.horizons:
            is_between = horizon.length % window.length and not (horizon.months or window.months)
            if is_between or horizon.length < 0.9 * window.length:
                raise UsageError(f"--horizon {horizon.name} is no whole number of the windows of --every {self.every}")

    @property
    def classify(self) -> bool:
        return self.task == "classification"

    def check(self) -> None:
        """Raise `UsageError` if the options do not fit together."""
        if not all(self.target) or not self.target:
            raise UsageError("--target needs the name of a field")
        if self.classify and len(self.target) > 1:
            raise UsageError("classification takes one --target")
        if self.tracks and (self.drift or self.period):
            raise UsageError("--drift and --period change a named model; with a list of tracks, put them in the list")
        roles = [*self.target, *filter(None, (self.key, self.time, self.id, self.weight, self.baseline))]
        if twice := {name for name in self.target if roles.count(name) > 1 or name in self.features}:
            raise UsageError(f"the target {min(twice)!r} is also given another role")
        if self.classify and (self.horizon or self.bounds or self.quantiles):
            raise UsageError("--horizon, --quantiles and --bounds are for numbers, and not for --task classification")
        if (self.known or self.holidays) and not (self.horizon and self.time):
            raise UsageError("--known and --holidays are for forecasts, and need --horizon and --time")
        if len(self.known) > KNOWN_FIELDS - 3 or set(self.known) & set(roles):
            raise UsageError(f"--known takes at most {KNOWN_FIELDS - 3} fields, none of which has another role")
        if self.every or self.aggregate or self.grace is not None:
            self._check_windows()
        if (self.anomaly_rate or self.detector) and not self.anomalies:
            raise UsageError("--anomaly-rate and --detector need --anomalies")
        if self.anomalies and self.classify:
            raise UsageError("--anomalies is for numbers, and not for --task classification")
        if self.positive is not None and not self.classify:
            raise UsageError("--positive needs --task classification")
        if self.timezone and not self.time:
            raise UsageError("--timezone needs --time")
        if len(self.target) > 1 and (self.baseline or self.label_default is not None):
            raise UsageError("--baseline and --label-default take one --target")
        if self.label_default is not None and self.id and self.label_timeout is None:
            raise UsageError("--label-default needs --label-timeout, to say how long a label can take")
        _ = self.zone, self.limits, self.horizons, self.levels  # each raises if its option is malformed

    @property
    def zone(self) -> zoneinfo.ZoneInfo | None:
        try:
            return zoneinfo.ZoneInfo(self.timezone) if self.timezone else None
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            raise UsageError(f"--timezone {self.timezone}: give a name such as Europe/Berlin or UTC") from None

    @property
    def limits(self) -> tuple[float, float]:
        """The ``bounds``. Either may be left out."""
        given = self.bounds.split(",") if isinstance(self.bounds, str) else self.bounds or (None, None)
        try:
            ends = zip(given, (-math.inf, math.inf), strict=True)
            low, high = (end if text in (None, "") else float(str(text)) for text, end in ends)
        except ValueError:
            low = high = math.nan
        if not low < high:
            raise UsageError(f"--bounds {self.bounds}: give LOW,HIGH, as in 0,100; either may be left out")
        return low, high

    @property
    def levels(self) -> tuple[float, ...]:
        """The ``quantiles``, in order."""
        with contextlib.suppress(ValueError):
            if all(0.01 <= float(level) <= 0.99 for level in self.quantiles):
                return tuple(sorted(set(map(float, self.quantiles))))
        raise UsageError(
            f"--quantiles {','.join(map(str, self.quantiles))}: give levels from 0.01 to 0.99, as in 0.1,0.9"
        )

    @functools.cached_property
    def horizons(self) -> tuple[Horizon, ...]:
        """``1d..30d`` stands for 1d, 2d and so on."""
        names: list[str] = []
        for given in map(str, self.horizon):
            if run := re.fullmatch(r"(\d+)([a-z]*)\.\.(\d+)\2", given):
                steps = [f"{n}{run[2]}" for n in range(int(run[1]), int(run[3]) + 1)[: MOST_HORIZONS + 1]]
            if ".." in given and not (run and steps):
                raise UsageError(f"--horizon {given}: a range goes upwards in one unit, as in 1d..30d")
            names += steps if run else [given]
        if len(names) > MOST_HORIZONS or len(set(names)) < len(names):
            raise UsageError(f"--horizon: give at most {MOST_HORIZONS}, and each only once")
        found = tuple(map(self._horizon, names))
        if not self.time and any(horizon.length % 1 for horizon in found):
            raise UsageError("--horizon: without --time, give whole numbers of records")
        return found

    def _horizon(self, name: str, option: str = "horizon") -> Horizon:
        length, years = self._span(option, name), re.fullmatch(r"(\d+)\s*y", name)
        months = 12 * int(years[1]) if years else _months(name)
        return Horizon(name, length, months, bool(months or re.fullmatch(r"\d+\s*[dw]", name)))

    @property
    def delay(self) -> Delay:
        length, is_duration = self._length("label-delay", self.label_delay)
        if not is_duration and length != int(length):
            raise UsageError(f"--label-delay {self.label_delay}: give whole records, or a duration such as 90s")
        return Delay(0, length, _months(self.label_delay)) if is_duration else Delay(int(length), 0.0)

    @property
    def periods(self) -> tuple[float, ...]:
        return tuple(self._span("period", period) for period in self.period)

    @property
    def timeout(self) -> float:
        if self.label_timeout is None:
            return 90 * 86400.0 if self.time else 1e7
        return self._span("label-timeout", self.label_timeout)

    @property
    def expiry(self) -> float:
        return math.inf if self.key_expiry is None else self._span("key-expiry", self.key_expiry)

    def _span(self, option: str, value: _Length) -> float:
        """A length on the stream's clock, which counts seconds with --time and records without."""
        length, is_duration = self._length(option, value)
        if self.time and not is_duration:
            raise UsageError(f"--{option} {value}: with --time, give a duration such as {value}s or {value}h")
        if not length:
            raise UsageError(f"--{option} must be more than 0")
        return length

    def _length(self, option: str, value: _Length) -> tuple[float, bool]:
        duration = seconds(str(value))
        if duration is not None and not self.time:
            raise UsageError(f"--{option} {value} is a duration, which needs --time")
        try:
            length = float(value) if duration is None else duration
        except ValueError:
            length = math.nan
        if not 0 <= length < math.inf:
            raise UsageError(f"--{option} {value}: give a number, or a duration such as 90s, 15m, 6h or 7d")
        return length, duration is not None


def _usage_error(problem: str, source: str) -> UsageError:
    """``source`` names a configuration file, where options are spelled with hyphens; it is empty for Python."""
    return UsageError(source + problem.replace("_", "-") if source else problem)


def _months(length: _Length) -> int:
    """The whole calendar months in a length such as 3mo; 0 for any other."""
    found = re.fullmatch(r"(\d+)\s*mo", str(length).strip())
    return int(found[1]) if found else 0
