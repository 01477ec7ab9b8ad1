"""What the loop tells the outside world. A scrape reads the last snapshot, and never waits for the loop."""

import importlib.metadata
import time
from collections.abc import Callable, Iterable, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector, Summary
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from driftd.monitoring import families, field_families
from driftd.monitoring.live import LivePage
from driftd.pipeline.describe import Description, describe
from driftd.runtime.worker import Worker

STUCK_SECONDS = 120.0
_SNAPSHOT_SECONDS = 1.0
_SAMPLE_SECONDS = 0.1
_SAMPLES = 16
_REST = 50
"""After a sample or a snapshot, the next one waits at least so many times as long as that one took."""
_DELAYS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300, 3600)


class Status(Collector):
    """The metrics and the health of one worker."""

    def __init__(self, model: str, watch: Sequence[str] = ()) -> None:
        self.ready = False
        self.address: str | None = None
        """Where the metrics and the page are served, if they are."""
        self.page: LivePage | None = None
        self._watch = watch
        self._turned: float | None = None
        self._saved, self._snapshot_due, self._sample_due = time.monotonic(), 0.0, 0.0
        self._snapshot: list[Metric] = []
        self._latest: dict[int, str] = {}
        """A key of each partition's last batch, the partition sampled longest ago first."""
        self._sampled: dict[int, dict[str, Description]] = {}
        self._highest: dict[tuple[str, ...], float] = {}
        """The highest value that each series of a counter has shown."""
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        version = importlib.metadata.version("driftd")
        Info("driftd_build", "The version and the model.", registry=registry).info({"version": version, "model": model})
        age = Gauge("driftd_checkpoint_age_seconds", "Time since everything was last saved.", registry=registry)
        age.set_function(lambda: time.monotonic() - self._saved)
        Gauge("driftd_loop_age_seconds", "Time since the loop last turned.", registry=registry).set_function(
            self._loop_age
        )
        self._checkpoints = Summary("driftd_checkpoint_duration_seconds", "Checkpoints.", registry=registry)
        self._restores = Summary("driftd_restore_duration_seconds", "Restores of a partition.", registry=registry)
        self._restoring = Gauge("driftd_restoring_partitions", "Partitions being restored.", registry=registry)
        self._mismatch = Gauge(
            "driftd_partitioner_mismatch", "1 if records and labels follow different partitioners.", registry=registry
        )
        self._moves = Counter(
            "driftd_rebalanced_partitions", "Partitions that came or went.", ["event"], registry=registry
        )
        for event in ("assigned", "revoked", "lost"):
            self._moves.labels(event)
        text = "Time from the timestamp of a batch's first message to its predictions."
        self._delay = Histogram("driftd_processing_delay_seconds", text, buckets=_DELAYS, registry=registry)

    def _loop_age(self) -> float:
        return time.monotonic() - self._turned if self._turned else 0.0

    @property
    def healthy(self) -> bool:
        """A worker that is starting or restoring is healthy, though not ready."""
        return self._loop_age() < STUCK_SECONDS

    def collect(self) -> Iterable[Metric]:
        return self._snapshot

    def note_checkpoint(self, seconds: float | None) -> None:
        """None if there was nothing to save."""
        self._saved = time.monotonic()
        if seconds is not None:
            self._checkpoints.observe(seconds)

    def note_restore(self, seconds: float) -> None:
        self._restores.observe(seconds)

    def note_rebalance(self, event: str, numbers: Sequence[int]) -> None:
        self._moves.labels(event).inc(len(numbers))
        self._snapshot_due = 0.0

    def note_partitioners(self, differ: bool) -> None:
        self._mismatch.set(differ)

    def note_batch(self, number: int, key: str, timestamp: int) -> None:
        self._latest[number] = key
        if timestamp > 0:
            self._delay.observe(max(time.time() - timestamp / 1000, 0.0))

    def publish(self, worker: Worker, lag: Callable[[int], int], restoring: int, missed: int) -> None:
        """Call it on every turn of the loop. It does little on most of them."""
        if self.page:
            self.page.make_if_wanted(worker)
        now = self._turned = time.monotonic()
        if self._latest and now >= self._sample_due:
            self._sample(worker)
            self._sample_due = now + max(_SAMPLE_SECONDS, _REST * (time.monotonic() - now))
        if now < self._snapshot_due:
            return
        self._restoring.set(restoring)
        self._sampled = {number: keys for number, keys in self._sampled.items() if number in worker.owned}
        watched = {
            (number, key): describe(held.partition.main, key)
            for number, held in worker.owned.items()
            for key in self._watch
            if key in held.partition.main.engine.slots
        }
        self._snapshot = [
            *map(self._never_falling, families.of_partitions(worker, lag)),
            *map(self._never_falling, field_families.of_fields(worker)),
            *families.of_evaluators(worker),
            *families.of_challengers(worker),
            *families.of_keys(worker, {number: list(keys.values()) for number, keys in self._sampled.items()}, watched),
            families.counter("missed_records", "Offsets that aged out before they were read.", "", [((), missed)]),
        ]
        self._snapshot_due = now + max(_SNAPSHOT_SECONDS, _REST * (time.monotonic() - now))

    def _never_falling(self, family: Metric) -> Metric:
        """A partition's counts go back with it to its last checkpoint, which Prometheus would read as a reset.

        So each counter stands still until the records that it has counted have been processed again.
        """
        if family.type in ("counter", "summary"):
            for index, sample in enumerate(family.samples):
                series = (sample.name, *sample.labels.values())
                self._highest[series] = max(self._highest.get(series, 0), sample.value)
                family.samples[index] = sample._replace(value=self._highest[series])
        return family

    def _sample(self, worker: Worker) -> None:
        """Look at one key, so that the cost does not grow with their number."""
        number = next(iter(self._latest))
        key = self._latest.pop(number)
        if number in worker.owned and key in (trainer := worker.owned[number].partition.main).engine.slots:
            keys = self._sampled.setdefault(number, {})
            keys.pop(key, None)
            keys[key] = describe(trainer, key)
            if len(keys) > _SAMPLES:
                del keys[next(iter(keys))]
