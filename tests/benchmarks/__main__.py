import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    accuracy,
    checkpoints,
    clicks,
    costs,
    feature_drift,
    forecasts,
    in_process,
    latency,
    on_kafka,
    own_model,
    planning,
    processes,
    retraining,
    serving,
    windows,
)

BENCHMARKS = {
    "batch": in_process.batch,
    "single": in_process.single,
    "plugin": in_process.plugin,
    "delay": in_process.delay,
    "size": in_process.size,
    "wide": in_process.wide,
    "replay": processes.replay,
    "start": processes.start,
    "memory": processes.memory,
    "clicks": clicks.clicks,
    "consume": on_kafka.consume,
    "cold-keys": on_kafka.cold_keys,
    "failover": on_kafka.failover,
    "scrapes": on_kafka.scrapes,
    "latency": latency.latency,
    "state": checkpoints.state,
    "serve": serving.serve,
    "serve-due": serving.labels_due,
    "follow": serving.follow,
    "merged": serving.merged,
    "accuracy": accuracy.accuracy,
    "forecasts": forecasts.forecasts,
    "totals": planning.totals,
    "prices": planning.prices,
    "horizons": planning.horizons,
    "windows": windows.in_a_file,
    "quix": windows.on_a_topic,
    "trees": costs.trees,
    "anomalies": costs.anomalies,
    "cards": costs.cards,
    "report": costs.report,
    "page": costs.page,
    "river": own_model.river,
    "retraining": retraining.retraining,
    "drift": feature_drift.detection,
    "drift-cost": feature_drift.cost,
}

if unknown := set(sys.argv[1:]).difference(BENCHMARKS):
    sys.exit(f"no benchmark is called {min(unknown)}; there are {', '.join(BENCHMARKS)}")
print(f"Python {platform.python_version()} on {platform.machine()}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n## {name}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        BENCHMARKS[name](Path(folder))
