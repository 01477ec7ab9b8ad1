"""What earlier releases have stored, and the predictions with which they went on.

To add a release: check it out, and run `python -m support.release COMMIT` from here with its code on the PYTHONPATH.
"""

import json
import lzma
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec

from driftd.testing import replay
from support import ROOT, broker, linear_records
from support.workers import as_messages, by_position, consume_to_end

SAMPLES = ROOT / "tests/samples"
STACKED = {"model": "ttmp", "feature_map": ["lags", "categories"], "predictor": ["ridge", "net:hidden=4,memory=64"]}


def hourly(count, **more):
    records = linear_records(count, keys=3, drift=0.01, **more)
    return [{**r, "t": 1200 * n, "colour": ("red", "green", "blue")[n % 5 % 3]} for n, r in enumerate(records)]


def resting_key():
    records = hourly(600)
    return [r | {"k": "newcomer"} if 300 <= n < 450 and r["k"] == "k0" else r for n, r in enumerate(records)]


def curved(classes):
    records = [r | {"y": r["y"] + r["b"] ** 2 / 4} for r in linear_records(12_000, keys=4, noise=0.3, drift=1e-3)]
    return [r | {"y": int(r["y"] > 10)} for r in records] if classes else records


def loose_accents():
    return [{**r, "k": r["k"] + "e\u0301", "c": "ou"[r["a"] > 0] + "\u0308"} for r in linear_records(100, keys=3)]


def wrapped():
    records = []
    for n, r in enumerate(linear_records(60)):
        payload = {"a": {"double": r["a"]}, "b": r["b"], "note": json.dumps({"v": n % 2})}
        records += [{"op": "c", "before": None, "after": payload, "id": n}, {"id": n, "y": r["y"]}]
    return records


def two_spellings():
    return [{**r, "y": (True, "TRUE", False)[n % 3]} for n, r in enumerate(linear_records(120))]


def classes_with_ids():
    records = [r | {"id": n, "y": "abc"[(r["y"] > 9) + (r["y"] > 12)]} for n, r in enumerate(hourly(300))]
    labels = [None] * 20 + [{"id": r["id"], "y": r.pop("y")} for r in records]
    return [message for pair in zip(records, labels, strict=False) for message in pair if message]


def daily_sales():
    records = linear_records(2400, noise=1.0)
    return [{"t": 86400 * (n // 4), "k": n % 4, "y": r["y"] + 6 * (n // 4 % 7 > 4)} for n, r in enumerate(records)]


_TIMED, _CLASSES = {"key": "k", "time": "t"}, {"task": "classification"}
STREAMS = {
    "resting-key": (resting_key, {"model": "ttmp", "key": "k", "label_delay": 4}),
    "loose-accents": (loose_accents, {"model": "ttmp", "key": "k", "label_delay": 2}),
    "wrapped": (wrapped, {"model": "ttmp", "id": "id"}),
    "two-spellings": (two_spellings, {"model": "ttmp", **_CLASSES}),
    "auto-numbers": (lambda: curved(False), {"key": "k"}),
    "auto-classes": (lambda: curved(True), {"key": "k", **_CLASSES}),
    "horizons": (lambda: hourly(400), {**STACKED, **_TIMED, "label_delay": 2, "horizon": "1h,4h"}),
    "classes": (classes_with_ids, {**STACKED, **_TIMED, **_CLASSES, "id": "id", "validation": "cross:folds=2"}),
    "auto-horizons": (daily_sales, {**_TIMED, "horizon": "1d,7d"}),
}
"""Each stream with its options. A sample holds the checkpoint after the first half."""
TOPIC_RECORDS = linear_records(400, keys=8, drift=1e-3)
TOPIC_OPTIONS = ["--model", "ttmp", "--key", "k", "--label-delay", 3]


class Sample(NamedTuple):
    stored: bytes | list[tuple[int, bytes, bytes | None]]
    """A file state.sqlite, or the messages of a changelog."""
    predictions: list[dict]
    """Those of the second half."""
    summary: dict


def sample(release, name):
    return msgspec.msgpack.decode(lzma.decompress((SAMPLES / release / f"{name}.xz").read_bytes()), type=Sample)


def of_file(name):
    make, options = STREAMS[name]
    records = make()
    with tempfile.TemporaryDirectory() as folder:
        replay(records[: len(records) // 2], state_dir=folder, **options)
        stored = Path(folder, "state.sqlite").read_bytes()
        rest = replay(records, state_dir=folder, **options)
    if len(records) > 10_000:  # only their errors are compared
        rest.predictions = json.loads(json.dumps(rest.predictions), parse_float=lambda text: round(float(text), 4))
    return Sample(stored, rest.predictions, rest.summary)


def of_topic(topic):
    half = len(TOPIC_RECORDS) // 2
    with broker.running() as kafka:
        kafka.send(kafka.topic(2, topic), as_messages(TOPIC_RECORDS[:half], "k"))
        consume_to_end(kafka, topic, *TOPIC_OPTIONS)
        stored = [(m.partition(), m.key(), m.value()) for m in kafka.read(f"driftd-{topic}-changelog")]
        kafka.send(topic, as_messages(TOPIC_RECORDS[half:], "k"))
        summary = consume_to_end(kafka, topic, *TOPIC_OPTIONS, "--output-topic", "out")
        return Sample(stored, [json.loads(line) for _, line in sorted(by_position(kafka.read("out")).items())], summary)


if __name__ == "__main__":
    release, *names = sys.argv[1:]
    (SAMPLES / release).mkdir(exist_ok=True)
    for name in names or ["horizons", "classes", "changelog"]:
        made = of_topic(f"from-{release}") if name == "changelog" else of_file(name)
        (SAMPLES / release / f"{name}.xz").write_bytes(lzma.compress(msgspec.msgpack.encode(made)))
