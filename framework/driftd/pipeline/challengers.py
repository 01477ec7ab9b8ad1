"""The options of challengers: other models that learn from the same records and labels as the main one."""

import re
import tomllib
from pathlib import Path

import msgspec

from driftd.errors import UsageError
from driftd.pipeline.config import Config
from driftd.settings import Settings

FORMER = "former"
"""What the model of the plain options is called while another is promoted."""
_OWN_OPTIONS = (
    *("model", "step", "drift", "proxy", "weighter", "tracks", "period", "raw", "bounds"),
    *("feature_map", "predictor", "stage", "forecaster", "features", "ignore", "categorical", "text"),
)
"""The others say what a record and its label are, which all the models must agree on."""


def contenders(settings: Settings) -> tuple[Settings, dict[str, Settings]]:
    """Those of the main model, and of each challenger."""
    found: dict[str, Settings] = {}
    for spelling in settings.challenger:
        name, _, file = spelling.partition("=")
        if not (file and re.fullmatch(r"[\w-]{1,40}", name)) or name in (FORMER, *found):
            raise UsageError(f"--challenger {spelling}: give NAME=FILE.toml, with a new name other than {FORMER}")
        found[name] = _changed(settings, Path(file))
    if not settings.promote:
        return settings, found
    if settings.promote not in found:
        raise UsageError(f"--promote {settings.promote}: no --challenger has that name")
    return found.pop(settings.promote), found | {FORMER: settings}


def _changed(settings: Settings, path: Path) -> Settings:
    try:
        table = {key.replace("-", "_"): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    own = Settings.of(table, f"{path}: ")
    if shared := [name.replace("_", "-") for name in table if name not in _OWN_OPTIONS]:
        raise UsageError(f"{path}: a challenger cannot have its own `{shared[0]}`")
    names = {*table, "tracks"} if "model" in table else table
    return msgspec.structs.replace(settings, **{name: getattr(own, name) for name in names})


def with_challengers(settings: Settings) -> Config:
    """The configuration of a run. Stored options never come here, so they cannot have a file read."""
    main, others = contenders(settings)
    config = Config(main)
    for name, own in others.items():
        config.challengers[name] = Config(msgspec.structs.replace(own, validation=None), config.registry)
        config.challengers[name].notices = config.notices
    return config
