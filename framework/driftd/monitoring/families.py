"""Prometheus metrics made from a worker's state.

Whatever belongs to a partition is labelled with it and comes from its checkpointed state, so the
series follow it from worker to worker and their sum is right.
"""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily

from driftd.contracts.plugin import Array
from driftd.pipeline.describe import Description, weights_by_family
from driftd.pipeline.partition import Partition
from driftd.pipeline.tally import SPANS
from driftd.runtime.worker import Worker

_MOST_BINS = 128
"""Neighbouring bins of a histogram merge until it has no more."""

Samples = Iterable[tuple[Sequence[object], float | None]]


def gauge(name: str, text: str, labels: str, samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"driftd_{name}", text, labels=labels.split()), samples)


def counter(name: str, text: str, labels: str, samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"driftd_{name}", text, labels=labels.split()), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples:
        if value is not None:
            family.add_metric([str(label) for label in labels], value)
    return family


def of_partitions(worker: Worker, lag: Callable[[int], int]) -> Iterable[Metric]:
    held = sorted(worker.owned.items())
    counts = [(number, state.partition.counts) for number, state in held]
    has_default = worker.config.settings.label_default is not None
    outcomes = (((n, outcome), count) for n, s in held for outcome, count in _outcomes(s.partition).items())
    yield counter("records", "Records read, by what became of them.", "partition outcome", outcomes)
    fates = ("learned", "expired", "unmatched", "duplicate", *(("defaulted", "late") if has_default else ()))
    labels = (((n, fate), c[fate]) for n, c in counts for fate in fates)
    yield counter("labels", "Labels, by what became of them.", "partition outcome", labels)
    removals = (((n, reason), c[reason]) for n, c in counts for reason in ("evicted", "forgotten"))
    yield counter("key_removals", "Keys that left memory.", "partition reason", removals)
    detectors = [monitor.name for monitor in worker.config.monitors if monitor.alarms]
    yield counter(
        "alarms",
        "Drift alarms.",
        "partition detector",
        (((n, d), c[f"alarm {d}"]) for n, c in counts for d in detectors),
    )
    yield counter(
        "values_over_limit",
        "Values left out for a limit on fields or categories.",
        "partition",
        (((n,), c["over_limit"]) for n, c in counts),
    )
    for name, text in ("flags", "Labels that were flagged as anomalies."), ("incidents", "Incidents that have opened."):
        yield counter(f"anomaly_{name}", text, "partition", (((n,), c[name]) for n, c in counts))
    incidents = (((n,), len(s.partition.incidents.saved.open) if s.partition.incidents else 0) for n, s in held)
    yield gauge("open_incidents", "Incidents that have not closed yet.", "partition", incidents)
    faults = [(number, state.partition.main.engine.faults) for number, state in held]
    yield counter(
        "predictor_faults",
        "Errors and NaN answers of each predictor.",
        "partition predictor",
        (((n, part.id), own.get(part.id, 0)) for n, own in faults for part in worker.config.model.parts.predictors),
    )
    unit = "seconds" if worker.config.settings.time else "records"
    delay = SummaryMetricFamily(
        f"driftd_label_delay_{unit}", "Event time from a record to its label.", labels=["partition"]
    )
    for number, c in counts:
        delay.add_metric([str(number)], c["learned"], c["waited_ms"] / 1000)
    yield delay
    yield gauge("consumer_lag_records", "Offsets not yet processed.", "partition", (((n,), lag(n)) for n, _ in held))
    yield gauge(
        "waiting_records",
        "Records that await a label.",
        "partition",
        (((n,), s.partition.main.join.waiting) for n, s in held),
    )
    places = (((n, place), keys) for n, s in held for place, keys in (("memory", s.keys), ("store", s.cold_keys)))
    yield gauge("keys", "Keys in memory, and in the store alone.", "partition place", places)


def _outcomes(partition: Partition) -> dict[str, int]:
    counts = partition.counts
    found = {"predicted": counts["predicted"], "label": counts["accepted"] - counts["predicted"]}
    found |= {how: partition.lost(how) for how in ("rejected", "skipped")}
    if partition.windows:
        found["gathered"] = counts["events"] - counts["events rejected"] - counts["events skipped"]
    return found


def of_evaluators(worker: Worker) -> Iterable[Metric]:
    terms = (
        ((number, tally.metric.name, term, horizon), value)
        for number, state in sorted(worker.owned.items())
        for tally in state.partition.main.tallies.values()
        for horizon in SPANS
        for term, value in tally.numbers(horizon).items()
    )
    yield gauge(
        "evaluation_terms",
        "The sums from which each figure is made.",
        "partition evaluator term horizon",
        terms,
    )
    yield gauge(
        "evaluation_bins",
        "Histograms over this worker's windows: each bin's sum, and the sum of those below it with half its own.",
        "evaluator term kind bin",
        _bins(worker),
    )
    forecast_terms = (
        ((number, lead.name, term, horizon), value)
        for number, state in sorted(worker.owned.items())
        if (forecasts := state.partition.forecasts)
        for h, lead in enumerate(worker.config.settings.horizons)
        for horizon in SPANS
        for term, value in ChainMap(*(tally.numbers(horizon) for tally in forecasts.tallies(h).values())).items()
    )
    yield gauge(
        "forecast_terms", "The sums from which forecasts are judged.", "partition lead term horizon", forecast_terms
    )
    summary = worker.summary()
    forecast_figures = (
        ((found["horizon"], name), value)
        for found in summary.get("forecasts", ())
        for name, value in found.items()
        if name != "horizon"
    )
    yield gauge(
        "forecast", "Each figure of all forecasts, over this worker's partitions.", "lead figure", forecast_figures
    )
    figures = (
        ((name, horizon), value) for horizon, named in summary["metrics"].items() for name, value in named.items()
    )
    yield gauge("evaluation", "Each figure over this worker's partitions.", "figure horizon", figures)
    validation = summary.get("validation", {}).get("metrics", {})
    statistics = (((name, kind), value) for name, kinds in validation.items() for kind, value in kinds.items())
    yield gauge(
        "validation",
        "Each figure's mean and spread over the validation's copies.",
        "figure statistic",
        statistics,
    )


def _bins(worker: Worker) -> Samples:
    """PromQL has no running sum, so that comes ready made. The partitions are merged, to keep the series few."""
    merged: dict[tuple[str, str], Array] = {}
    for state in worker.owned.values():
        for tally in state.partition.main.tallies.values():
            for term, fine in tally.bins("window").items():
                sums = np.bincount(np.arange(len(fine)) * _MOST_BINS // max(len(fine), _MOST_BINS), fine)
                totals = merged.setdefault((tally.metric.name, term), np.zeros(len(sums)))
                totals += sums
    for labels, totals in merged.items():
        for kind, values in ("sum", totals), ("below", totals.cumsum() - totals / 2):
            yield from (((*labels, kind, place), value) for place, value in enumerate(values.tolist()))


def of_keys(
    worker: Worker,
    sampled: Mapping[int, Sequence[Description]],
    watched: Mapping[tuple[int, str], Description],
) -> Iterable[Metric]:
    def families(number: int, described: Iterable[Description]) -> Iterable[tuple[str, float]]:
        return weights_by_family(
            worker.owned[number].partition.main, np.sum([d.weights for d in described], axis=0)
        ).items()

    yield gauge(
        "sampled_keys",
        "Recently active keys that were looked at.",
        "partition",
        (((n,), len(d)) for n, d in sampled.items()),
    )
    weights = (((n, family), weight) for n, d in sampled.items() for family, weight in families(n, d))
    yield gauge(
        "sampled_track_weight",
        "Weight by drift family, summed over the sampled keys.",
        "partition family",
        weights,
    )
    mixes = (((n, name), sum(key.final_mix[name] for key in d)) for n, d in sampled.items() for name in d[0].final_mix)
    yield gauge(
        "sampled_predictor_weight",
        "Weight in the final mix, summed over the sampled keys.",
        "partition predictor",
        mixes,
    )
    speeds = (((n,), sum(key.speed for key in d)) for n, d in sampled.items())
    yield gauge(
        "sampled_drift_speed",
        "Expected drift per label in standard units, summed over the sampled keys.",
        "partition",
        speeds,
    )
    for name, text in (
        ("labels", "Labels that a watched key has learned."),
        ("error", "A watched key's recent mean absolute error, or Brier score."),
        ("speed", "A watched key's expected drift per label, in standard units."),
    ):
        yield gauge(f"key_{name}", text, "partition key", ((place, getattr(d, name)) for place, d in watched.items()))
    shares = (((*place, family), weight) for place, d in watched.items() for family, weight in families(place[0], [d]))
    yield gauge("key_track_weight", "A watched key's weight by drift family.", "partition key family", shares)


def of_challengers(worker: Worker) -> Iterable[Metric]:
    if verdicts := worker.verdicts():
        figures = (((name, figure), value) for name, own in verdicts.items() for figure, value in own.items())
        numbers = [(labels, value) for labels, value in figures if isinstance(value, int | float)]
        yield gauge("challenger", "How a challenger compares with the main model.", "name figure", numbers)
