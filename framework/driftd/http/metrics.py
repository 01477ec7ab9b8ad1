"""The Prometheus metrics of a server."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from driftd.runtime.answering import Answerer

_STATUSES = (200, 400, 401, 413, 422, 500, 503)
_DURATIONS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5)


class Metrics(Collector):
    """Counts the requests for predictions, and tells the age of each partition's checkpoint."""

    def __init__(self, answerer: Answerer) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._answerer = answerer
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        requests = Counter("driftd_serve_requests", "Requests for predictions.", ["status"], registry=registry)
        self._requests = {status: requests.labels(status) for status in _STATUSES}
        self.records = Counter("driftd_serve_predictions", "Records that were answered.", registry=registry)
        text = "Requests that were refused because too many others were under way."
        self.overloads = Counter("driftd_serve_overloads", text, registry=registry)
        text = "Time from the start of a request to its answer."
        self._durations = Histogram("driftd_serve_duration_seconds", text, buckets=_DURATIONS, registry=registry)

    def note_request(self, status: int, seconds: float) -> None:
        self._requests[status].inc()
        self._durations.observe(seconds)

    def collect(self) -> Iterator[Metric]:
        text = "Time since the checkpoint that answers for a partition was made."
        ages = GaugeMetricFamily("driftd_serve_model_age_seconds", text, labels=["partition"])
        for number, saved in self._answerer.saved.items():
            if saved.head.written:
                ages.add_metric([str(max(number, 0))], age(saved.head.written))
        yield ages


def age(written: float) -> float:
    """The clock of the machine that wrote a checkpoint may be a little ahead."""
    return round(max(time.time() - written, 0.0), 3)
