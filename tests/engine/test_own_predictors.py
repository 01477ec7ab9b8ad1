"""Predictors that a user brings: those that fail, those in plain Python, and those that are saved as pickles."""

import logging

import pytest

from driftd import DriftdError
from driftd.pipeline.config import Config
from driftd.settings import Settings
from driftd.testing import replay
from support import driftd, linear_records, predicted, summary_of, write_lines

RECORDS = linear_records(200, keys=2)
SOURCE = """
import math
import pathlib
from driftd import ObjectPredictor, Predictor, Scalar, hookimpl, kernel

class Silent(Predictor):
    name = "silent"

class Raises(Predictor):
    name = "raises"

    def predict(self, prediction, query):
        prediction[0] = 1e6
        raise KeyError("no such column")

class CannotLearn(Predictor):
    name = "cannot-learn"

    def learn(self, query, label):
        raise KeyError("no such column")

class Nan(Predictor):
    name = "nan"

    def predict(self, prediction, query):
        prediction[0] = math.nan

class RaisesCompiled(Predictor):
    name = "raises-compiled"

    @kernel
    def predict(self, prediction, query):
        prediction[0] = 1e6
        if len(prediction):
            raise ValueError("no such column")

class Last(Predictor):
    name = "last"
    label = Scalar()

    def predict(self, prediction, query):
        prediction[0] = self.label

    def learn(self, query, label):
        self.label = label[0]

class Total(ObjectPredictor):
    name = "total"

    def create(self):
        return [0.0]

    def predict(self, prediction, query):
        prediction[0] = self.learner[0]

    def learn(self, query, label):
        self.learner[0] += label[0]

class Text(Total):
    name = "text"
    pickles = False

    def dump(self, model):
        return str(model[0]).encode()

    def load(self, saved):
        return [float(saved)]

class Tells(Total):
    name = "tells"

    def load(self, saved):
        pathlib.Path(__file__).with_name("unpickled").touch()
        return super().load(saved)

class Unsaveable(Total):
    name = "unsaveable"

    def create(self):
        return [0.0, lambda: 0]

@hookimpl
def register_predictors():
    return [Silent, Raises, CannotLearn, Nan, RaisesCompiled, Last, Total, Text, Tells, Unsaveable]
"""


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "mine.py"
    path.write_text(SOURCE)
    return str(path)


@pytest.mark.parametrize(
    ("name", "logged"),
    [
        ("raises", "raised KeyError: 'no such column'"),
        ("cannot-learn", "raised KeyError: 'no such column'"),
        ("nan", "raised an error or answered with NaN"),
        ("raises-compiled", "raised an error or answered with NaN"),
    ],
)
def test_a_predictor_that_fails_is_named_counted_and_left_out(plugin, caplog, name, logged):
    with caplog.at_level(logging.WARNING, "driftd"):
        silent, failing = (replay(RECORDS, model="ttmp", plugin=plugin, predictor=p) for p in ("silent", name))
    assert failing.predictions == silent.predictions
    assert predicted(failing)[1:] == pytest.approx(predicted(replay(RECORDS, model="ttmp"))[1:])
    assert failing.summary["predictor_faults"] == {name: len(RECORDS)}
    assert "predictor_faults" not in silent.summary
    assert caplog.text.count(f"predictor {name} {logged}") == 1


def test_the_other_parts_stay_compiled_beside_a_predictor_in_python(plugin):
    options = {"model": "ttmp", "plugin": plugin, "feature_map": "lags", "predictor": ["last", "naive"]}
    model = Config(Settings.of(options)).compiled
    compiled = {cls.name for addresses in model.addresses.values() for cls in addresses}
    assert {"tracks", "predictors", "lags", "naive"} <= compiled and "last" not in compiled


def test_declared_state_in_python_belongs_to_the_key_and_an_object_to_the_partition(plugin):
    records = [{"k": key, "y": y} for key, y in zip("ababa", [1, 10, 2, 20, 3], strict=True)]
    options = {"model": "empty", "key": "k", "plugin": plugin}
    assert predicted(replay(records, predictor="last", **options)).tolist() == [0, 0, 1, 10, 2]
    assert predicted(replay(records, predictor="total", **options)).tolist() == [0, 1, 11, 13, 33]


@pytest.mark.parametrize(("predictor", "trust"), [("total", {"allow_pickle": True}), ("text", {})])
def test_an_object_is_saved_and_loaded(plugin, tmp_path, predictor, trust):
    options = {"model": "empty", "plugin": plugin, "predictor": predictor, "state_dir": tmp_path, **trust}
    replay([{"y": 1}, {"y": 2}], **options)
    assert predicted(replay([{"y": 4}, {"y": 8}], **options)).tolist() == [3, 7]


def test_an_object_that_cannot_be_saved_is_named(plugin, tmp_path):
    with pytest.raises(DriftdError, match=r"unsaveable.* cannot save its model"):
        replay(RECORDS, model="empty", plugin=plugin, predictor="unsaveable", state_dir=tmp_path, allow_pickle=True)


def test_a_pickle_is_refused_before_any_state_is_made_or_any_broker_is_asked(plugin, tmp_path, driftd_broker):
    file, model = write_lines(tmp_path / "in.jsonl", RECORDS), ["--model", "empty", "--plugin", plugin]
    for command in (
        ["replay", file, "--state-dir", tmp_path / "state"],
        ["consume", "--topic", "absent", "--brokers", driftd_broker, "--metrics-port", 0, "--until-end"],
    ):
        refusal = driftd(*command, *model, "--predictor", "total", status=2).stderr
        assert "saves its state as a pickle" in refusal and "--allow-pickle" in refusal
    assert not (tmp_path / "state").exists()


def test_only_a_run_that_is_told_to_trust_the_store_unpickles(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    options = {"model": "empty", "plugin": str(tmp_path / "mine.py"), "state_dir": tmp_path / "state"}
    replay(RECORDS[:50], predictor="tells", allow_pickle=True, **options)
    with pytest.raises(DriftdError, match="--allow-pickle"):
        replay(RECORDS, predictor="tells", **options)
    assert summary_of("inspect", "--state-dir", tmp_path / "state", "--plugin", tmp_path / "mine.py")["partitions"]
    assert not (tmp_path / "unpickled").exists()
    replay(RECORDS, predictor="tells", allow_pickle=True, **options)
    assert (tmp_path / "unpickled").exists()
