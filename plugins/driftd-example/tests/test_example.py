import json

import pytest

from driftd.testing import check_plugin


@pytest.mark.parametrize("name", ["decay", "leader", "streak"])
def test_it_keeps_the_rules(name):
    assert check_plugin(name) is None


def test_decay_follows_an_effect_that_wears_off(driftd_replay):
    records = [{"x": (-1) ** t, "y": (-1) ** t * 100 * 0.5 ** (t / 100)} for t in range(500)]
    options = {"label_delay": 10, "eval_window": 200}
    reacting = driftd_replay(records, model="gd", **options)
    anticipating = driftd_replay(records, model="ttnd", drift="decay:half_life=100", weighter="leader", **options)
    assert anticipating.metrics["window"]["mae"] < reacting.metrics["window"]["mae"] / 10


def test_alarms_are_logged(driftd_replay, tmp_path, monkeypatch):
    monkeypatch.setenv("ALARM_LOG", str(tmp_path / "alarms.jsonl"))
    result = driftd_replay([{"y": t * 7919 % 13 * (1 if t < 1000 else 9)} for t in range(1200)])
    logged = [json.loads(line)["position"] for line in (tmp_path / "alarms.jsonl").read_text().splitlines()]
    assert logged == [alarm["position"] for alarm in result.alarms] != []
