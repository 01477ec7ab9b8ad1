"""The page of metrics, the probes and the alert rules."""

import re
import subprocess
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from driftd.http import probes
from driftd.http.probes import serving
from driftd.monitoring import status as statuses
from support import ROOT, wait_for
from support.prometheus import RULES
from support.workers import as_messages

ODD_KEY = '=<script>"\n.'


def test_series_do_not_grow_with_keys_and_all_are_documented(kafka, start_worker, program):
    topic = kafka.topic()
    worker = start_worker(
        topic, "--model", "ttmp", "--key", "k", "--watch-key", ODD_KEY, "--validation", "cross:folds=2"
    )
    sizes = []
    for keys, repeats in (10, 30), (10_000, 1):
        kafka.send(
            topic,
            as_messages([{"k": k or ODD_KEY, "y": k + n % 3} for n in range(repeats) for k in range(keys)]),
        )
        wait_for(lambda keys=keys: worker.total("driftd_keys") == keys and worker.total("driftd_labels_total") >= 300)
        sizes.append(len(worker.samples()))
    assert sizes[0] == sizes[1]
    assert worker.total("driftd_key_labels", key=ODD_KEY) == 31
    page = worker.get("/metrics")
    subprocess.run([program("promtool"), "check", "metrics"], input=page, text=True, check=True)
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in re.findall(r"# TYPE (driftd_\w+)", page) if f"`{name}`" not in manual] == []


@pytest.mark.slow
def test_every_alert_is_valid_tested_both_ways_and_documented(program):
    for command in "check rules alerts.yml", "check config prometheus.yml", "test rules alerts.test.yml":
        subprocess.run([program("promtool"), *command.split()], cwd=RULES, check=True)
    alerts = {rule["alert"] for rule in yaml.safe_load((RULES / "alerts.yml").read_text())["groups"][0]["rules"]}
    cases = [
        case
        for test in yaml.safe_load((RULES / "alerts.test.yml").read_text())["tests"]
        for case in test["alert_rule_test"]
    ]
    assert {(case["alertname"], bool(case["exp_alerts"])) for case in cases} == {
        (a, fires) for a in alerts for fires in (True, False)
    }
    assert all(alert in (ROOT / "docs/monitoring.md").read_text() for alert in alerts)


def test_probes_tell_restoring_from_stuck():
    def codes():
        found = []
        for probe in "healthz", "readyz":
            try:
                found.append(urllib.request.urlopen(f"{status.address}/{probe}").status)
            except urllib.error.HTTPError as error:
                found.append(error.code)
        return found

    status = statuses.Status("auto")
    with serving(status, "127.0.0.1", 0):
        assert codes() == [200, 503]
        status.ready = True
        assert codes() == [200, 200]
        status._turned = time.monotonic() - statuses.STUCK_SECONDS - 1
        assert codes() == [503, 503]


def test_scrapes_at_the_same_time_share_one_rendering(monkeypatch):
    monkeypatch.setattr(probes, "_PAGE_SECONDS", 600)
    status = statuses.Status("auto")
    with serving(status, "127.0.0.1", 0), ThreadPoolExecutor(50) as scrapers:
        pages = set(scrapers.map(lambda _: urllib.request.urlopen(f"{status.address}/metrics").read(), range(50)))
    (page,) = pages  # each rendering would have its own age
    assert b"driftd_loop_age_seconds" in page
