"""The history of a card, and the words, tags and carts of a record."""

import json

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from driftd import Learner
from driftd.testing import replay
from support import predicted
from support.guides import follow

PAYMENTS = {"task": "classification", "time": "t", "label_delay": "1h"}


def payments(count, cards=100):
    """A fraud is four times the card's usual amount. The cards differ by far more than that."""
    rng = np.random.default_rng(0)
    usual, card, fraud = rng.lognormal(3, 1.5, cards), rng.integers(cards, size=count), rng.random(count) < 0.05
    amounts = usual[card] * rng.lognormal(0, 0.2, count) * np.where(fraud, 4, 1)
    return [
        {"t": 1767225600 + 60 * n, "card": f"c{card[n]}", "amount": amounts[n].item(), "y": int(fraud[n])}
        for n in range(count)
    ]


def chances(run):
    return np.array([(line.get("probabilities") or {}).get("1", 0) for line in run.predictions])


def test_an_amount_is_judged_by_what_is_usual_for_its_card():
    records = payments(6000)
    found = chances(replay(records, **PAYMENTS))
    assert average_precision_score([r["y"] for r in records[3000:]], found[3000:]) > 0.9


def test_no_label_reaches_an_input_before_it_has_come():
    records = payments(1500, cards=10)
    changed = records[:1000] + [r | {"y": 1 - r["y"]} for r in records[1000:]]
    before, after = (chances(replay(given, **PAYMENTS)) for given in (records, changed))
    assert np.flatnonzero(before != after)[0] == 1061


def test_batches_and_restarts_change_nothing(tmp_path):
    records = [r | {"note": f"paid at shop {n % 7}", "tags": ["a", "bc"[n % 2]]} for n, r in enumerate(payments(900))]
    runs = [replay(records[:end], state_dir=tmp_path, batch_size=37, **PAYMENTS) for end in (270, 600, None)]
    assert [line for run in runs for line in run.predictions] == replay(records, **PAYMENTS).predictions


@pytest.mark.parametrize(
    ("words", "space"), [("red green blue cheap free now", " "), ("東京 大阪 京都 安価 無料 今日", "")]
)
def test_text_is_learned_from_by_its_words(words, space):
    rng, words = np.random.default_rng(0), words.split()
    chosen = [rng.choice(words, 4).tolist() for _ in range(1500)]
    records = [{"text": space.join(own) + f" {n}", "y": int(words[4] in own)} for n, own in enumerate(chosen)]
    run = replay(records, task="classification", explain=1)
    assert (
        np.mean([line["prediction"] == r["y"] for line, r in zip(run.predictions, records, strict=True)][500:]) > 0.98
    )
    assert f"text: {words[4]}" in json.dumps(run.predictions[-30:], ensure_ascii=False)


def test_a_list_of_tags_is_a_set():
    rng, learner = np.random.default_rng(0), Learner()
    for _ in range(1500):
        tags = rng.choice(12, rng.integers(1, 5), replace=False)
        learner.learn_one({"tags": [f"tag {tag}" for tag in tags]}, float(tags.sum()))
    one, other = (learner.predict_one({"tags": [f"tag {tag}" for tag in tags]}) for tags in ([2, 9], [9, 2, 9]))
    assert one == other == pytest.approx(11, abs=1)


def test_a_cart_is_a_sparse_vector():
    rng = np.random.default_rng(0)
    prices, carts = rng.uniform(1, 9, 150), [rng.choice(150, 3, replace=False) for _ in range(4000)]
    records = [{"cart": {f"sku{n}": 1 for n in cart}, "y": prices[cart].sum().item()} for cart in carts]
    errors = predicted(replay(records)) - [r["y"] for r in records]
    assert np.abs(errors[3000:]).mean() < 0.25 * np.std([r["y"] for r in records])


@pytest.mark.slow
def test_the_guide_goes_from_payments_to_a_threshold(tmp_path):
    _, threshold, _, precision, _, recall = follow("score-payments.md", tmp_path)[-1].splitlines()[2].split()
    assert threshold == "0.5" and float(precision) > 0.85 and float(recall) > 0.85
