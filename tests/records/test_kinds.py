"""A field's kind, and the values that have several spellings."""

import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftd import Learner
from driftd.testing import replay
from support import linear_records, predicted, summary_of

CLEAN = linear_records(600)
LABELS = np.array([record["y"] for record in CLEAN])


def run(records, **options):
    return replay(records, model="ttmp", **options)


def late_error(result, labels=LABELS):
    return np.abs(predicted(result)[-200:] - labels[-200:]).mean()


@pytest.mark.parametrize("odd", [1, 3, 100])
def test_numbers_after_odd_first_values_are_numbers(tmp_path, caplog, odd):
    records = [{**r, "a": "<0.5"} if n < odd or n == 300 else r for n, r in enumerate(CLEAN)]
    result = run(records, state_dir=tmp_path)
    assert late_error(result) < 0.12
    assert result.rejected == ["the input, line 301: field 'a': '<0.5' is not a number"]
    assert caplog.text.count("field 'a' has changed its kind, and is from now on a number") == 1
    (key,) = summary_of("inspect", "--state-dir", tmp_path)["partitions"][0]["keys"]
    assert key["parameters"]["y"].keys() == {"(intercept)", "a", "b"}


def test_text_after_a_first_number_is_a_category(caplog):
    colours = ["12", *(("red", "blue")[n % 2] for n in range(599))]
    labels = LABELS + 5 * (np.array(colours) == "red")
    result = run([{**r, "c": c, "y": y} for r, c, y in zip(CLEAN, colours, labels.tolist(), strict=True)])
    assert (len(result.rejected), late_error(result, labels) < 0.12) == (2, True)
    assert "field 'c' has changed its kind, and is from now on a category" in caplog.text


@pytest.mark.parametrize(
    ("value", "options"),
    [
        (lambda n: f"A/{n}" if n % 4 == 0 else str(1000 + n), {}),
        (lambda n: "3+" if n % 50 == 0 else n % 3, {}),
        (lambda n: "none" if n % 100 == 0 else n / 7, {"categorical": "c"}),
    ],
    ids=["tickets", "few values", "forced"],
)
def test_codes_of_which_many_are_numbers_stay_categories(caplog, value, options):
    assert run([{**r, "c": value(n)} for n, r in enumerate(CLEAN)], **options).rejected == []
    assert "changed its kind" not in caplog.text


def test_a_learner_changes_a_kind_as_a_replay_does():
    records, learner, found = [{**CLEAN[0], "a": "<0.5"}, *CLEAN[1:100]], Learner(model="ttmp"), []
    for record in records:
        found.append(learner.predict_one(x := {"a": record["a"], "b": record["b"]}))
        learner.learn_one(x, record["y"])
    assert found[-50:] == pytest.approx(predicted(run(records))[-50:], abs=0.3)


CELLS = st.sampled_from([None, "", "NA", "x", "<1", "12%", True, "é", "e\u0301", '{"v": 1}', float("inf"), 1, 2, "3"])
STRETCHES = st.lists(st.tuples(st.lists(CELLS | st.just(...), min_size=1, max_size=3), st.integers(1, 70)), max_size=5)


@given(STRETCHES, st.integers(1, 40), st.floats(0, 1))
@pytest.mark.slow
def test_neither_batches_nor_restarts_change_the_kinds(tmp_path_factory, stretches, batch_size, stop):
    """An ellipsis stands for a fraction that is new each time."""
    cells = [cells[n % len(cells)] for cells, length in stretches for n in range(length)]
    records = [{"f": r["a"] if cell is ... else cell, "y": r["y"]} for cell, r in zip(cells, CLEAN, strict=False)]
    whole, folder = run(records, max_rejected=1), tmp_path_factory.mktemp("state")
    first, second = (
        run(part, max_rejected=1, state_dir=folder, batch_size=batch_size)
        for part in (records[: int(stop * len(records))], records)
    )
    assert first.predictions + second.predictions == whole.predictions
    assert first.rejected + second.rejected == whole.rejected


@pytest.mark.parametrize("field", ["y", "t"])
def test_one_odd_first_label_or_time_is_only_rejected(field):
    records = [{**r, "t": n} for n, r in enumerate(CLEAN)]
    result = run([{**records[0], field: "pending"}, *records[1:]], time="t")
    assert (len(result.rejected), result.predictions) == (1, run(records[1:], time="t").predictions)


def test_the_spellings_of_true_are_one_class_which_keeps_the_first():
    spellings = [("False", 0, "FALSE", False, "0"), ("True", 1, "TRUE", True, "true")]
    truths = [False, True, *(r["a"] > 0 for r in CLEAN)]
    mixed = [spellings[truth][max(n - 1, 0) % 5] for n, truth in enumerate(truths)]
    found, expected = (
        run([{**r, "y": y} for r, y in zip(CLEAN, labels, strict=False)], task="classification", batch_size=100)
        for labels in (mixed, map(str, truths))
    )
    assert found.predictions == expected.predictions
    at_once = Learner(model="ttmp", task="classification").predict_learn([[r["a"], r["b"]] for r in CLEAN], mixed[:600])
    assert at_once.tolist() == [line["prediction"] for line in expected.predictions]


@pytest.mark.parametrize("options", [{"key": "c"}, {}, {"target": "c", "task": "classification"}], ids=str)
def test_accents_are_one_however_they_are_composed(options):
    def predictions(forms):
        towns = (
            unicodedata.normalize(forms[n // 7 % 2], ("Zürich", "Genève")[r["a"] > 0]) for n, r in enumerate(CLEAN)
        )
        result = run([{**r, "c": town} for r, town in zip(CLEAN, towns, strict=True)], batch_size=100, **options)
        return [line["prediction"] for line in result.predictions]

    assert predictions(["NFC", "NFD"]) == predictions(["NFC", "NFC"])


@pytest.mark.parametrize(("field", "sentinel"), [("a", -999), ("y", -9999), ("b", 999.9)])
def test_a_frequent_sentinel_gets_a_hint(caplog, field, sentinel):
    records = [{**r, field: sentinel} if n % 20 == 5 else r for n, r in enumerate(CLEAN)]
    run(records, missing=sentinel)
    assert "--missing" not in caplog.text
    run(records, batch_size=7)
    assert caplog.text.count(f"give --missing {sentinel}") == 1


def test_a_usual_number_among_its_like_gets_none(caplog):
    run([{**r, "a": 90 + n % 15} for n, r in enumerate(CLEAN)])
    assert "--missing" not in caplog.text


def test_very_wide_records_give_the_same_in_any_batches():
    records = [*CLEAN[:400], {"v": [1.0] * 5000, "y": 1}, {"a": "text"}, *CLEAN[400:]]
    whole, small = run(records), run(records, batch_size=50)
    assert (whole.predictions, whole.rejected) == (small.predictions, small.rejected)
    assert (len(whole.predictions), whole.summary["records"]) == (601, 602)


@pytest.mark.parametrize(
    ("text", "number"),
    [("12%", 0.12), ("$1,200", 1200), ("(35)", -35), ("35-", -35), ("1.2K", 1200), ("\uff0d\uff11\uff0e\uff15", -1.5)],
)
def test_a_number_as_reports_and_keyboards_write_it(text, number):
    written, plain = ([CLEAN[0] | {"a": cell}, *CLEAN[1:50]] for cell in (text, number))
    assert run(written).predictions == run(plain).predictions
