"""This code takes over the changelog of a release that has consumed half a topic."""

import json

import pytest

from driftd.state import codec
from support.release import TOPIC_OPTIONS, TOPIC_RECORDS, sample
from support.workers import as_messages, by_position, consume_to_end

pytestmark = pytest.mark.slow


def formats_in(kafka, changelog):
    latest = {(m.partition(), m.key()): m.value() for m in kafka.read(changelog)}
    return {codec.unpack(key.decode()[2:], value[4:]).version for (_, key), value in latest.items() if value}


@pytest.mark.parametrize(("release", "version"), [("83ca2db", 1), ("e80b367", 2)])
def test_it_goes_on_as_that_release_did(kafka, release, version, monkeypatch):
    monkeypatch.setattr("driftd.streams.topics.is_created_again", lambda *_: False)  # the sample had another broker
    stored, half = sample(release, "changelog"), len(TOPIC_RECORDS) // 2
    topic = kafka.topic(2, f"from-{release}")
    changelog = kafka.topic(2, f"driftd-{topic}-changelog", cleanup_policy="compact")
    kafka.send(changelog, [{"partition": number, "key": key, "value": value} for number, key, value in stored.stored])
    options = [*TOPIC_OPTIONS, "--output-topic", f"{topic}-out"]

    kafka.send(topic, as_messages(TOPIC_RECORDS[: half + 3], "k"))
    consume_to_end(kafka, topic, *options)
    assert formats_in(kafka, changelog) == {version, codec.VERSION}
    kafka.send(topic, as_messages(TOPIC_RECORDS[half + 3 :], "k"))
    summary = consume_to_end(kafka, topic, *options, "--max-keys", 2)

    assert formats_in(kafka, changelog) == {codec.VERSION}
    assert summary["learned"] == stored.summary["learned"]
    found = [json.loads(line)["prediction"] for _, line in sorted(by_position(kafka.read(f"{topic}-out")).items())]
    assert found == pytest.approx([line["prediction"] for line in stored.predictions], rel=1e-9)
