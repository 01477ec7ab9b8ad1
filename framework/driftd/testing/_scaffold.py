"""Writes a new plugin's package from the templates."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template

from driftd.errors import DriftdError, UsageError
from driftd.registry import Registry

_OPTIONS = {
    "drift-family": 'drift="{}"',
    "step-rule": 'step="{}"',
    "weighter": 'weighter="{}"',
    "evaluator": 'evaluator="{}"',
    "feature-map": 'feature_map="{}", predictor="ridge"',
    "predictor": 'predictor="{}"',
    "forecaster": 'forecaster="{}", horizon=3',
    "stage": 'stage="{}"',
}
"""How a test uses a plugin of each kind."""


def scaffold(kind: str, name: str, folder: Path) -> Path:
    """Write a plugin, its test and its ``pyproject.toml`` into an empty folder. Returns the path of the plugin."""
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name) or name == "plugins":
        raise UsageError(f"{name!r} cannot be a plugin's name: use lower-case letters, digits and hyphens")
    if taken := [offer for offer in Registry().offers if (offer.kind, offer.name) == (kind, name)]:
        raise UsageError(f"{taken[0].package} already has a {kind} called {name!r}")
    module = f"driftd_{name.replace('-', '_')}"
    words = {
        "name": name,
        "module": module,
        "options": _OPTIONS[kind].format(name),
        "Class": re.sub("[-_]", "", name.title()) + kind.split("-")[-1].title(),
    }
    try:
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty")
        folder.mkdir(parents=True, exist_ok=True)
        for template, target in (
            (kind, f"{module}.py"),
            ("test", f"test_{module}.py"),
            ("pyproject", "pyproject.toml"),
        ):
            text = (files("driftd.testing") / "templates" / f"{template}.txt").read_text("utf-8")
            (folder / target).write_text(Template(text).substitute(words), "utf-8")
    except OSError as error:
        raise DriftdError(f"cannot write {folder}: {error.strerror}") from None
    return folder / f"{module}.py"
