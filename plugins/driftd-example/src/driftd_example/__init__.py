"""Two compiled plugins, one in plain Python, and an event hook."""

import json
import os

from driftd import DriftFamily, Stage, Weighter, hookimpl
from driftd_example.decay import Decay
from driftd_example.leader import Leader
from driftd_example.streak import Streak


@hookimpl
def register_drift_families() -> list[type[DriftFamily]]:
    return [Decay]


@hookimpl
def register_weighters() -> list[type[Weighter]]:
    return [Leader]


@hookimpl
def register_stages() -> list[type[Stage]]:
    return [Streak]


@hookimpl
def on_alarm(key: str | None, detector: str, position: int) -> None:
    """Append each alarm to the file that ALARM_LOG names."""
    if path := os.environ.get("ALARM_LOG"):
        with open(path, "a", encoding="utf-8") as log:
            print(json.dumps({"key": key, "detector": detector, "position": position}), file=log)
