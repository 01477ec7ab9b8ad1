"""The counts and figures of several partitions, added up."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from driftd.pipeline import forecasts, validation
from driftd.pipeline.config import Config
from driftd.pipeline.partition import Partition
from driftd.pipeline.tally import SPANS, figures


def summarise(config: Config, partitions: Sequence[Partition]) -> dict[str, Any]:
    """The object that ``--json`` prints. It covers all that the state has seen, not just this run."""
    partitions = sorted(partitions, key=lambda partition: partition.number) or [Partition(config)]

    def total(name: str) -> int:
        return sum(partition.counts[name] for partition in partitions)

    summary: dict[str, Any] = {
        "records": total("accepted") + total("rejected") + total("skipped"),
        **{name: total(name) for name in ("learned", "rejected", "predicted")},
        "waiting": sum(partition.main.join.waiting for partition in partitions),
        **{name: total(name) for name in ("expired", "unmatched", "duplicate", "over_limit", "skipped")},
        "alarms": {monitor.name: total(f"alarm {monitor.name}") for monitor in config.monitors if monitor.alarms},
        "feature_drift": [drift for partition in partitions for drift in partition.feature_drift.latest],
        "metrics": {horizon: figures((p.main.tallies for p in partitions), horizon) for horizon in SPANS},
    }
    if config.settings.anomalies:
        saved = [partition.incidents.saved for partition in partitions if partition.incidents]
        summary |= {"flags": total("flags"), "open_incidents": sum(len(own.open) for own in saved)}
        summary["incidents"] = [alert for own in saved for alert in own.latest]
    if config.settings.every:
        summary |= {"windows": total("accepted"), "records": total("events"), "late": total("late")}
        summary |= {name: sum(partition.lost(name) for partition in partitions) for name in ("rejected", "skipped")}
    if config.settings.label_default is not None:
        summary |= {name: total(name) for name in ("defaulted", "late")}
    if faults := sum((Counter(partition.main.engine.faults) for partition in partitions), Counter[str]()):
        summary["predictor_faults"] = dict(faults)
    if config.settings.horizon:
        summary["forecasts"] = forecasts.summarise(config, [p.forecasts for p in partitions if p.forecasts])
    if config.settings.known:
        summary["unplanned"] = total("unplanned")
    if validations := [partition.validation for partition in partitions if partition.validation]:
        summary["validation"] = validation.summarise(validations)
    return summary
