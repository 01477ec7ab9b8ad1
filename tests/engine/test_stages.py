"""A stage from another package adds a field to every output."""

import json
from pathlib import Path

import pytest

from driftd import DriftdError, Learner
from driftd.testing import replay
from support import ROOT, linear_records
from support.servers import serving
from support.workers import as_messages, by_position, consume_to_end

RECORDS = linear_records(300, keys=3, drift=0.05)
HOOK = "\nfrom driftd import hookimpl\n@hookimpl\ndef register_stages():\n    return [Streak]\n"


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    file = tmp_path_factory.mktemp("stage") / "streak.py"
    file.write_text((ROOT / "plugins/driftd-example/src/driftd_example/streak.py").read_text() + HOOK)
    return {"model": "ttmp", "key": "k", "plugin": str(file), "stage": "streak"}


def streaks(lines):
    """What the stage should say, worked out from the predictions."""
    above = {}
    for line, record in zip(lines, RECORDS, strict=True):
        yield above.setdefault(record["k"], 0)
        is_above = line["prediction"] is not None and record["y"] > line["prediction"]
        above[record["k"]] = above[record["k"]] + 1 if is_above else 0


def test_replay_writes_the_field(options):
    lines = replay(RECORDS, **options).predictions
    assert [line["streak"] for line in lines] == list(streaks(lines))
    assert max(line["streak"] for line in lines) > 2


def test_its_state_and_its_kept_values_survive_a_restart(options, tmp_path):
    runs = [replay(RECORDS[:end], label_delay=4, state_dir=tmp_path, **options).predictions for end in (131, 300)]
    assert runs[0] + runs[1] == replay(RECORDS, label_delay=4, **options).predictions


def test_a_learner_gives_it(options):
    learner, lines = Learner(**options), []
    for record in RECORDS:
        lines.append(learner.output_one(record))
        learner.learn_one(record, record["y"])
    assert [line["streak"] for line in lines] == list(streaks(lines))


def test_serve_gives_it_and_describes_it(options, tmp_path):
    replay(RECORDS[:-1], state_dir=tmp_path, **options)
    with serving(tmp_path / "log", tmp_path, "--plugin", options["plugin"]) as server:
        assert server.predict(RECORDS[-1])["streak"] == replay(RECORDS, **options).predictions[-1]["streak"]
        assert (
            "streak" in server.request("GET", "/openapi.json").body["components"]["schemas"]["Prediction"]["properties"]
        )


def test_consume_writes_it(options, kafka):
    topic, flags = kafka.topic(), [word for name, value in options.items() for word in (f"--{name}", value)]
    for part in RECORDS[:131], RECORDS[131:]:
        kafka.send(topic, as_messages(part, "k"))
        consume_to_end(kafka, topic, *flags, "--output-topic", f"{topic}-out")
    lines = [json.loads(line) for _, line in sorted(by_position(kafka.read(f"{topic}-out")).items())]
    assert [line["streak"] for line in lines] == list(streaks(lines))


def test_a_value_that_nothing_writes_is_named(options, tmp_path):
    file = tmp_path / "lost.py"
    file.write_text(Path(options["plugin"]).read_text().replace("    streak = ", "    lost = Reads()\n    streak = "))
    with pytest.raises(DriftdError, match="'streak' reads 'lost', which no earlier stage"):
        replay(RECORDS, **options | {"plugin": str(file)})
