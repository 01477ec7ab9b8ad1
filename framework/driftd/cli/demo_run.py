"""The demo's feeder and consumer."""

import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from driftd.contracts.evaluation import Scored
from driftd.contracts.hooks import hookimpl
from driftd.kafka.cluster import Cluster
from driftd.kafka.consume import consume
from driftd.kafka.embedded import embedded_broker
from driftd.kafka.job import Job
from driftd.kafka.sender import Sender
from driftd.monitoring.status import Status
from driftd.pipeline.config import Config
from driftd.settings import Settings
from driftd.streams.simulate import Scenario, simulate

SCENARIO = Scenario("rotating", length=18_000, keys=6, label_delay=50, noise=0.3, seed=1)
STAGES = 60
_TOPIC = "machines"
_PATIENCE_SECONDS = 120


class Race:
    """The error of the model, and of its no-drift tracks alone (which are the model `reactive`)."""

    def __init__(self) -> None:
        self.errors: list[list[float]] = []
        self.started = threading.Event()
        self.changed: Callable[[], None] = lambda: None

    @hookimpl
    def on_assigned(self) -> None:
        self.started.set()

    @hookimpl
    def on_scored(self, scored: Scored) -> None:
        errors = np.abs(np.hstack([scored.prediction, scored.reactive]) - scored.label)
        self.errors += errors[~np.isnan(errors[:, 1])].tolist()
        self.changed()

    @property
    def expected(self) -> int:
        """A key's first records are predicted before it has any label, and so are not compared."""
        return SCENARIO.length - SCENARIO.keys * (SCENARIO.label_delay + 1)

    def stages(self) -> list[list[float]]:
        """The two mean errors in each finished stretch of the stream."""
        size = self.expected // STAGES
        done = min(len(self.errors) // size, STAGES)
        return list(np.reshape(self.errors[: done * size], (done, size, 2)).mean(axis=1).tolist())

    def overall(self) -> list[float]:
        return list(np.mean(self.errors, axis=0))


def run(race: Race, status: Status, seconds: float, stop: Callable[[], bool]) -> dict[str, Any]:
    config = Config(Settings(key="key", id="id"))
    config.registry.listen(race)
    config.compile()
    deadline, ended = time.monotonic() + seconds + _PATIENCE_SECONDS, threading.Event()
    with embedded_broker() as brokers, tempfile.TemporaryDirectory() as state:
        cluster = Cluster(brokers, {})
        feeder = threading.Thread(target=_feed, args=(cluster, race.started, ended, seconds))
        feeder.start()
        try:
            job = Job(_TOPIC, "demo", output_topic="predictions", state_dir=Path(state))
            return consume(
                config,
                cluster,
                job,
                status,
                lambda: stop() or len(race.errors) >= race.expected or time.monotonic() > deadline,
            )
        finally:
            ended.set()
            race.started.set()
            feeder.join()


def _feed(cluster: Cluster, started: threading.Event, ended: threading.Event, seconds: float) -> None:
    sender = Sender(cluster)
    started.wait()
    start = time.monotonic()
    for number, record in enumerate(simulate(SCENARIO)):
        sender.send(_TOPIC, msgspec.json.encode(record), record["key"].encode())
        if number % 100 == 0 and ended.wait(start + seconds * number / (2 * SCENARIO.length) - time.monotonic()):
            break
    sender.flush()
