import ast
import importlib
import inspect
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from driftd import Array, ObjectPredictor, Query, State
from driftd_plugins._checks import require
from driftd_plugins.predictors._targets import target_of, to_prediction

Features = dict[str, Any]

_VALUES = 64
"""A model that takes only numbers gets so many for a category. Values share one by their hash."""


class River(ObjectPredictor):
    """A River regressor or classifier, as in ``river:model=tree.HoeffdingTreeClassifier``. All keys share it.

    ``parameters`` go to its constructor, as in ``parameters=seed=1 grace_period=50``. For a pipeline, write a
    subclass with a `create` of its own. Under a model that has tracks, a regressor learns the first guess's
    error; under ``empty``, the label itself. A classifier knows the classes as 0, 1 and so on.

    A model that takes only numbers gets a category as one feature for each value. One that takes no weight learns a
    record as often as its weight says, on average. One for two classes gets a copy for each, when a third comes.
    """

    name = "river"
    model: str = "tree.HoeffdingTreeRegressor"
    parameters: str = ""

    credit = State("outputs", scope="partition")
    """For a model that takes no weight: how much has yet to be learned of each class, or of the target."""

    def __post_init__(self) -> None:
        try:
            base = importlib.import_module("river.base")
        except ImportError:
            raise ValueError("it needs River: pip install 'driftd[river]'") from None
        model = _unwrapped(self.create())
        require(isinstance(model, base.Regressor | base.Classifier), "the model is no regressor or classifier")
        vars(self)["tasks"] = ("classification",) if isinstance(model, base.Classifier) else ("regression",)

    def create(self) -> Any:
        module, _, name = self.model.rpartition(".")
        require(bool(module), "name the model with its module, as in river:model=tree.HoeffdingTreeRegressor")
        parameters = {key: _value(text) for key, _, text in (pair.partition("=") for pair in self.parameters.split())}
        try:
            return getattr(importlib.import_module(f"river.{module}"), name)(**parameters)
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"cannot make River's {self.model}: {error}") from None

    def predict(self, prediction: Array, query: Query) -> None:
        if not query.labels and not len(query.inputs):
            return  # no field is known yet, and a forest would size itself by this first record
        if query.classes:
            chances = self._chances(self._reader.features(query))
            if any(said := [chances.get(output, 0.0) for output in range(len(prediction))]):
                prediction[:] = said
        elif len(prediction) > 1:
            raise ValueError("a River regressor has only one target")
        elif query.ready or not query.guessed:
            number = self.learner.predict_one(self._reader.features(query))
            if number is None:
                return
            prediction[0] = number
            if query.guessed:
                to_prediction(prediction, query, False)

    def _chances(self, features: Features) -> Any:
        try:
            return self.learner.predict_proba_one(features)
        except NotImplementedError:  # some classifiers only name a class
            return {self.learner.predict_one(features): 1.0}

    def learn(self, query: Query, label: Array) -> None:
        target: float
        if query.classes:
            target = int(label.argmax())
        elif not query.guessed:
            target = label.item(0)
        elif query.ready:
            target = float(target_of(label.item(0), query, 0, False))
        else:
            return
        if query.classes and len(label) > 2 and not _unwrapped(self.learner)._multiclass:
            self._take_more_classes()
        features = self._reader.features(query)
        if query.weight == 1:
            self.learner.learn_one(features, target)
        elif self._takes_weights:
            self.learner.learn_one(features, target, w=query.weight)
        else:
            output = int(target) if query.classes else 0
            repeats, self.credit[output] = divmod(self.credit[output] + query.weight, 1)
            for _ in range(int(repeats)):
                self.learner.learn_one(features, target)

    def _take_more_classes(self) -> None:
        """What has been learned so far is the second class against the rest."""
        model = importlib.import_module("river.multiclass").OneVsRestClassifier(self.create())
        model.classifiers[1] = self.learner
        self.learner = model

    @cached_property
    def _reader(self) -> "_Reader":
        as_text = _Reader(self.input_names, is_one_hot=False)
        return (
            _Reader(self.input_names, is_one_hot=True)
            if as_text.has_categories and not self._takes(as_text)
            else as_text
        )

    def _takes(self, reader: "_Reader") -> bool:
        """River's models do not say what they take, so a spare one is tried on a few records."""
        model = self.create()
        try:
            for number in range(8):
                features = reader.of_values([float(number % 2)] * len(self.input_names))
                model.learn_one(features, number % 2)
                model.predict_one(features)
        except (TypeError, ValueError):
            return False
        return True

    @cached_property
    def _takes_weights(self) -> bool:
        """A pipeline hands a weight to its last step. An ensemble that takes any keyword may still ignore it."""
        model = self.create()
        last = list(model.steps.values())[-1] if hasattr(model, "steps") else model
        return "w" in inspect.signature(last.learn_one).parameters


class _Reader:
    """Turns inputs into River's features. A record that is learned as soon as it is predicted is read only once."""

    def __init__(self, names: Sequence[str], is_one_hot: bool) -> None:
        self._names = [name.removeprefix("record/").removeprefix("category/") for name in names]
        self._categories = [name.removeprefix("category/") for name in names if name.startswith("category/")]
        self.has_categories, self._is_one_hot = bool(self._categories), is_one_hot
        self._query: Query | None = None
        self._features: Features = {}

    def features(self, query: Query) -> Features:
        if query is not self._query:
            self._query, self._features = query, self.of_values(query.inputs.tolist())
        return self._features

    def of_values(self, values: list[float]) -> Features:
        """By name, without those that are missing. A category is the text of its number, or a feature of its own."""
        features: Features = dict(zip(self._names, values, strict=True))
        if math.isnan(sum(values)):
            features = {name: value for name, value in features.items() if not math.isnan(value)}
        for name in self._categories:
            if name in features and self._is_one_hot:
                # A scaler would turn a feature that it only ever sees at 1 into 0, so the others are there too.
                place = int(features.pop(name)) % _VALUES
                features |= {f"{name}={value}": float(value == place) for value in range(_VALUES)}
            elif name in features:
                features[name] = str(features[name])
        return features


def _unwrapped(model: Any) -> Any:
    """What tells a model's task. Before River 0.25, a pipeline is no instance of its last step's class."""
    try:
        return importlib.import_module("river.utils.inspect").extract_relevant(model)
    except (ImportError, AttributeError):
        return model


def _value(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
