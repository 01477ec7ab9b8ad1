"""The dashboard's and the alerts' queries, put to a real Prometheus that scrapes real processes."""

import json
import re

import numpy as np
import pytest
import yaml
from sklearn import metrics

from driftd.testing import replay
from support import ROOT, linear_records, wait_for
from support.prometheus import RULES, prometheus
from support.servers import serving
from support.workers import IMPATIENT, as_messages

PANELS = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
TARGETS = [(panel["title"], target) for panel in PANELS for target in panel.get("targets", ())]
ALERTS = [rule["expr"] for rule in yaml.safe_load((RULES / "alerts.yml").read_text())["groups"][0]["rules"]]


def selectors(expression):
    return re.findall(r"\b(?:driftd|process)_\w+(?:\{[^}]*\})?", expression)


def source_of(selector):
    """Which of the tests below has the series."""
    if "driftd_serve" in selector:
        return "server"
    return (
        "classes"
        if re.search("ranking|brier|calibration|accuracy|kappa|defaulted|late|label_delay_seconds", selector)
        else "numbers"
    )


def check_queries(server, source):
    """Each panel has numbers, and so has each selector, which an `or` or a quiet alert would otherwise hide."""
    panels = [target["expr"] for _, target in TARGETS]
    wanted = [panel for panel in panels if source in map(source_of, selectors(panel))]
    wanted += {selector for query in panels + ALERTS for selector in selectors(query) if source_of(selector) == source}
    for expression in wanted:
        print(expression)
        wait_for(lambda expression=expression: (found := server.query(expression)) and np.isfinite(found).all(), 20)
    wait_for(lambda: {rule["health"] for rule in server.get("rules")["groups"][0]["rules"]} == {"ok"}, 20)


def shown(server, title, legend=None):
    """The values of a panel's first line, or of the one with this legend."""
    lines = (target for name, target in TARGETS if name == title and legend in (None, target["legendFormat"]))
    return server.query(next(lines)["expr"])


def predictions(kafka, topic):
    return {line["id"]: line for line in (json.loads(message.value()) for message in kafka.read(f"{topic}-out"))}


@pytest.mark.slow
def test_numbers_over_two_workers(kafka, start_worker, program, tmp_path):
    topic = kafka.topic(4)
    records = [
        {**r, "id": n, "w": 1 + n % 5, "old": 10 + r["a"], "sensor": r["a"] * r["b"] if n < 4000 else 0.5}
        for n, r in enumerate(linear_records(8000, keys=20, drift=0.001))
    ]
    options = ["--key", "k", "--id", "id", "--weight", "w", "--baseline", "old", "--horizon", 2]
    options += ["--output-topic", f"{topic}-out", "--checkpoint-interval", 0.5, *IMPATIENT]
    first = start_worker(topic, *options)
    kafka.send(topic, as_messages(records[:2000], "k"))
    wait_for(lambda: first.total("driftd_records_total") == 2000, 240)
    second = start_worker(topic, *options)
    with prometheus(program("prometheus"), tmp_path, [first.address, second.address]) as server:
        query = server.query
        wait_for(lambda: query("count by (instance) (driftd_consumer_lag_records)") == [2, 2])
        kafka.send(topic, as_messages(records[2000:], "k"))
        wait_for(lambda: query("sum(driftd_records_total)") == [8000])
        check_queries(server, "numbers")
        lines = wait_for(lambda: len(found := predictions(kafka, topic)) == 8000 and found)
        scored = [r | lines[r["id"]] for r in records if lines[r["id"]]["prediction"] is not None]
        y, prediction, old, weights = np.array([[r["y"], r["prediction"], r["old"], r["w"]] for r in scored]).T
        error, old_error = (metrics.mean_absolute_error(y, said, sample_weight=weights) for said in (prediction, old))
        assert shown(server, "Error") == [pytest.approx(error, abs=1e-9)]
        gain = shown(server, "Predictor and baseline gain", "over the baseline")
        assert gain == [pytest.approx(1 - error / old_error, abs=1e-9)]

        courses = [[r for r in records if r["k"] == f"k{k}"] for k in range(20)]
        pairs = [(lines[then["id"]]["forecasts"][0], now) for c in courses for then, now in zip(c, c[2:], strict=False)]
        made = [(now["y"], f["prediction"], now["w"]) for f, now in pairs if f["prediction"] is not None]
        y, prediction, weights = np.array(made).T
        error = metrics.mean_absolute_error(y, prediction, sample_weight=weights)
        assert shown(server, "Forecast error") == [pytest.approx(error, abs=1e-9)]

        assert query("sum(driftd_consumer_lag_records)") == [0]
        for title in "Weight by drift family", "Weight in the final mix":
            assert sum(shown(server, title)) == pytest.approx(1)
        assert wait_for(lambda: query('ALERTS{alertname="DriftdFeatureDrift", field="sensor"}'), 20) == [1]


@pytest.mark.slow
@pytest.mark.parametrize(("rare", "common"), [(1, 0), ("fraud", "ok")])
def test_probabilities_add_up_over_two_workers(kafka, start_worker, program, tmp_path, rare, common):
    """Unless it is 1, the rare class is of interest only for being rare. The two workers see different rates."""
    topic, rng = kafka.topic(2), np.random.default_rng(0)
    x, sides = rng.normal(size=4000), np.arange(4000) % 2
    happened = rng.random(4000) < 1 / (1 + np.exp(3 - x - 2 * sides))
    sent = [(n, {"id": n, "t": 1.7e9 + n, "x": x[n], "w": 1 + n % 3}) for n in range(4000)]
    sent += [(n + 0.5, {"id": n, "y": rare}) for n in np.flatnonzero(happened).tolist()]
    # The last records move each partition's clock past every timeout but their own. One label comes after that.
    sent += [(n, {"id": n, "t": 1.7e9 + n + 6, "x": 0.0}) for n in range(4000, 4020)]
    sent += [(4024, {"id": int(np.flatnonzero(~happened)[-1]), "y": rare})]
    options = ["--task", "classification", "--id", "id", "--time", "t", "--weight", "w", "--eval-window", 5000]
    options += ["--label-default", common, "--label-timeout", "20s", "--output-topic", f"{topic}-out"]
    options += ["--checkpoint-interval", 0.5, *IMPATIENT]
    workers = [start_worker(topic, *options)]
    wait_for(lambda: "assigned" in workers[0].log.read_text(), 240)  # so that only one of them compiles
    workers.append(start_worker(topic, *options))
    with prometheus(program("prometheus"), tmp_path, [worker.address for worker in workers]) as server:
        wait_for(lambda: server.query("count by (instance) (driftd_consumer_lag_records)") == [1, 1], 240)
        ordered = sorted(sent, key=lambda pair: pair[0])
        kafka.send(topic, [{"value": json.dumps(record), "partition": record["id"] % 2} for _, record in ordered])
        wait_for(lambda: server.query("sum(driftd_records_total)") == [len(sent)])
        check_queries(server, "classes")
        outcomes = {labels["outcome"]: n for labels, n in server.series("sum by (outcome) (driftd_labels_total)")}
        assert (outcomes["learned"], outcomes["defaulted"], outcomes["late"]) == (4000, sum(~happened), 1)

        lines = wait_for(lambda: len(found := predictions(kafka, topic)) == 4020 and found)
        counted = np.array([lines[n]["prediction"] is not None for n in range(4000)])
        for side in 0, 1:  # a partition counts from the label of its second class on
            own = np.flatnonzero(counted & (sides == side))
            counted[own[: np.argmax(happened[own] != happened[own[0]])]] = False
        chances = np.array([lines[n].get("probabilities", {}).get(str(rare), 0.0) for n in range(4000)])[counted]
        y, weights = happened[counted], (1 + np.arange(4000) % 3)[counted]
        auc = metrics.roc_auc_score(y, chances, sample_weight=weights)
        precision = metrics.average_precision_score(y, chances, sample_weight=weights)
        assert shown(server, "Ranking", "AUC") == [pytest.approx(auc, abs=0.002)]
        assert shown(server, "Ranking", "average precision") == [pytest.approx(precision, rel=0.01)]
        assert abs(server.query('avg(driftd_evaluation{figure="auc", horizon="window"})')[0] - auc) > 0.02
        assert shown(server, "Brier score") == [pytest.approx(np.average((chances - y) ** 2, weights=weights))]
        assert shown(server, "Calibration") == [pytest.approx(weights @ chances / (weights @ y))]


@pytest.mark.slow
def test_a_server(program, tmp_path):
    records = linear_records(50)
    replay(records, model="ttmp", state_dir=tmp_path / "state")
    with (
        serving(tmp_path / "log", tmp_path / "state") as served,
        prometheus(program("prometheus"), tmp_path, [f"127.0.0.1:{served.port}"]) as server,
    ):
        wait_for(lambda: server.query("driftd_serve_predictions_total") == [0])
        served.predict(records)
        wait_for(lambda: server.query("driftd_serve_predictions_total") == [50])
        check_queries(server, "server")
        assert 0 < shown(server, "Model age")[0] < 600
        manual, page = (ROOT / "docs/monitoring.md").read_text(), served.request("GET", "/metrics").body
        assert [name for name in re.findall(r"# TYPE (driftd_\w+)", page) if f"`{name}`" not in manual] == []
