"""River's models inside driftd, beside the same models in a plain loop."""

from collections import deque

import numpy as np
import pytest
from river import ensemble, forest, linear_model, preprocessing, tree

from driftd import DriftdError, Learner
from driftd.testing import replay
from support import linear_records, predicted

RECORDS = linear_records(500)
FOREST = "river:model=forest.ARFRegressor,parameters=seed=1 n_models=3 grace_period=20"
SUBCLASSES = """
from river import ensemble, linear_model, preprocessing, tree
from driftd import hookimpl
from driftd_plugins.predictors.river import River

class Scaled(River):
    name = "scaled"

    def create(self):
        return preprocessing.StandardScaler() | linear_model.LinearRegression()

class Voting(River):
    name = "voting"

    def create(self):
        return ensemble.VotingClassifier([tree.HoeffdingTreeClassifier(), linear_model.LogisticRegression()])

@hookimpl
def register_predictors():
    return [Scaled, Voting]
"""


@pytest.fixture
def subclasses(tmp_path):
    (tmp_path / "mine.py").write_text(SUBCLASSES)
    return str(tmp_path / "mine.py")


def plain_loop(model, records, delay=0, method="predict_one"):
    waiting, predictions = deque(), []
    for record in records:
        x = {name: value for name, value in sorted(record.items()) if name != "y"}
        predictions.append(getattr(model, method)(x))
        waiting.append((x, record["y"]))
        if len(waiting) > delay:
            model.learn_one(*waiting.popleft())
    return predictions


def as_classes(records):
    """The first class to come is 0, as it is for a River model inside driftd."""
    return [{**record, "y": int((record["y"] > 10) != (records[0]["y"] > 10))} for record in records]


@pytest.mark.parametrize("delay", [0, 7])
def test_a_seeded_forest_gives_the_predictions_of_a_plain_loop(delay):
    expected = plain_loop(forest.ARFRegressor(seed=1, n_models=3, grace_period=20), RECORDS, delay)
    assert predicted(replay(RECORDS, model="empty", predictor=FOREST, label_delay=delay)).tolist() == expected


def test_a_pipeline_is_a_subclass_and_sees_fields_come_and_go(subclasses):
    records = [{**record, "c": record["y"] + 1} if n > 100 and n % 3 else record for n, record in enumerate(RECORDS)]
    expected = plain_loop(preprocessing.StandardScaler() | linear_model.LinearRegression(), records, delay=5)
    result = replay(records, model="empty", plugin=subclasses, predictor="scaled", label_delay=5)
    assert predicted(result) == pytest.approx(expected, rel=1e-12)


def test_a_classifier_gives_the_probabilities_of_a_plain_loop_with_categories():
    kinds = [{**record, "kind": "uvw"[n % 3], "y": record["y"] + 4 * (n % 3 - 1)} for n, record in enumerate(RECORDS)]
    predictor = "river:model=tree.HoeffdingTreeClassifier,parameters=grace_period=30 nominal_attributes=['kind']"
    records, model = as_classes(kinds), tree.HoeffdingTreeClassifier(grace_period=30, nominal_attributes=["kind"])
    expected = plain_loop(model, records, method="predict_proba_one")
    lines = replay(records, task="classification", model="empty", predictor=predictor).predictions
    assert [line["probabilities"]["1"] for line in lines[10:]] == pytest.approx([p[1] for p in expected[10:]])


def test_a_classifier_without_probabilities_names_its_class(subclasses):
    records = as_classes(RECORDS)
    model = ensemble.VotingClassifier([tree.HoeffdingTreeClassifier(), linear_model.LogisticRegression()])
    result = replay(records, task="classification", model="empty", plugin=subclasses, predictor="voting")
    assert predicted(result)[10:].tolist() == plain_loop(model, records)[10:]


def test_a_model_that_takes_weights_gets_them():
    """Half of the labels are 10 and count nine times as much as the others, which are 0."""
    records = [{"y": 10 * (n % 2), "w": 1 + 8 * (n % 2)} for n in range(2000)]
    result = replay(records, model="empty", predictor="river:model=linear_model.LinearRegression", weight="w")
    assert predicted(result)[-1] == pytest.approx(9, abs=0.2)


def test_on_top_of_tracks_a_tree_learns_what_they_get_wrong():
    records = [{**r, "y": r["y"] + 0.05 * n + 3 * (abs(r["a"]) > 0.7)} for n, r in enumerate(linear_records(2500))]
    alone, stacked = (
        replay(records, model="ttmp", predictor=predictor).metrics["window"]["mae"]
        for predictor in ([], "river:parameters=grace_period=50 delta=0.01")
    )
    assert stacked < 0.7 * alone


def test_a_learner_predicts_as_a_replay_does():
    learner, found = Learner(model="empty", predictor=FOREST), []
    for record in RECORDS[:100]:
        x = {"a": record["a"], "b": record["b"]}
        found.append(learner.predict_one(x))
        learner.learn_one(x, record["y"])
    assert np.array_equal(found[1:], predicted(replay(RECORDS[:100], model="empty", predictor=FOREST))[1:])


def test_a_seeded_forest_resumes_from_its_pickle(tmp_path):
    records, options = linear_records(300, keys=3), {"model": "ttmp", "key": "k", "label_delay": 2, "predictor": FOREST}
    runs = [replay(records[:stop], state_dir=tmp_path, allow_pickle=True, **options) for stop in (1, 50, 170, 300)]
    assert [line for run in runs for line in run.predictions] == replay(records, **options).predictions


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("model=tree.Oak", "cannot make River's tree.Oak"),
        ("model=HoeffdingTreeRegressor", "name the model with its module"),
        ("model=preprocessing.StandardScaler", "no regressor or classifier"),
        ("parameters=sed=1", "unexpected keyword argument 'sed'"),
        ("model=tree.HoeffdingTreeClassifier", "needs --task classification"),
    ],
)
def test_a_wrong_model_is_refused_at_the_start(options, message):
    with pytest.raises(DriftdError, match=message):
        replay([], model="empty", predictor=f"river:{options}")


@pytest.mark.parametrize("model", ["linear_model.BayesianLinearRegression", "linear_model.LinearRegression"])
def test_a_model_that_takes_only_numbers_learns_from_categories(model):
    records = [{"kind": "abc"[n % 3], "y": (1.0, 5.0, 2.0)[n % 3]} for n in range(1500)]
    result = replay(records, model="empty", predictor=f"river:model={model}")
    assert "predictor_faults" not in result.summary
    assert predicted(result)[-3:] == pytest.approx([1, 5, 2], abs=0.1)


def test_a_model_that_takes_no_weight_learns_a_record_as_often_as_it_weighs():
    records = [{"x": n // 2 % 7, "w": (9, 1)[n % 2], "y": n % 2} for n in range(3000)]
    options = {"task": "classification", "model": "empty", "predictor": "river:model=naive_bayes.GaussianNB"}
    assert replay(records, weight="w", **options).predictions[-1]["probabilities"]["1"] == pytest.approx(0.1, abs=0.02)


def test_a_classifier_for_two_classes_learns_three():
    records = [{"a": float(n % 3 == 0), "b": float(n % 3 == 1), "y": "abc"[n % 3]} for n in range(3000)]
    predictor = "river:model=linear_model.LogisticRegression"
    result = replay(records, task="classification", model="empty", predictor=predictor)
    assert result.metrics["window"]["accuracy"] == 1
