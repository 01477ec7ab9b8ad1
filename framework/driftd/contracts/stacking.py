"""The plugins of the second stage: feature maps and predictors.

The mix of a key's tracks is the first guess. Feature maps turn a record, that guess and the past into
named inputs, and predictors learn from those what the guess still gets wrong. The outputs are the targets
or, for classes, the partition's classes in the order in which they came. Later releases may add fields to
the named tuples, so read them by name.
"""

import pickle
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from driftd.contracts.plugin import Array, Plugin


class Stream(NamedTuple):
    """What a partition has met so far. Fields and outputs are only ever added, at the end."""

    fields: tuple[str, ...]
    categorical: tuple[bool, ...]
    """For each field, whether it holds categories."""
    outputs: int
    classes: bool
    """Whether this is classification."""


class Context(NamedTuple):
    """A record, and what was known of its key when it was predicted."""

    values: Array
    """Each field as it came: NaN if it is missing, and a whole number that stands for a category."""
    x: Array
    """Each field in the key's standard units; 0 if it is missing or a category."""
    scale: Array
    """The size of those units; 0 for a field that has been constant."""
    categorical: Array
    """1 for a field that holds categories."""
    guess: Array
    """The first guess for each output: a number, or a probability. With ``--baseline``, it is that."""
    error: Array
    """The recent absolute error of the first guess, which is positive; 1 for classes."""
    center: Array
    """A typical label, or the rate of each class."""
    spread: Array
    """How far labels typically are from ``center``, which is positive; 1 for classes."""
    tracks: Array
    """What the tracks guessed, which differs from ``guess`` only with ``--baseline``."""
    time: float
    """Seconds since 1970 on the local clock with ``--time``, otherwise the key's records."""
    pace: float
    """The typical time between the key's labels; always positive."""
    labels: float
    """How many labels the key had learned."""
    weight: float
    """How much the label counts, over the mean ``--weight`` of its key's labels. It is 1 until the label comes."""
    classes: bool
    ready: bool
    """False if too little was known for ``guess``, ``error``, ``center`` and ``spread`` to mean anything."""


class FeatureMap(Plugin):
    """Makes inputs for the predictors. In its state, ``"features"`` is the number of fields."""

    methods = ("extract", "see", "learn")

    def names(self, stream: Stream) -> Sequence[str]:
        """The name of each input, in the order in which `extract` writes them. It is ordinary Python."""
        raise NotImplementedError

    def extract(self, inputs: Array, context: Context) -> None:
        """Fill ``inputs``, which start as zeros, with numbers of about size 1. Must not change the state."""

    def see(self, context: Context) -> None:
        """Take note of a record that has just been predicted, and whose label has come or is awaited."""

    def learn(self, context: Context, label: Array) -> None:
        """Take note of a label: the targets, or 1 for the record's class and 0 for the others."""

    def cycles(self) -> Sequence[float]:
        """The periods that it has found for a key, for ``driftd inspect``. It is ordinary Python."""
        return ()


class Query(NamedTuple):
    """A record as a predictor sees it. It is the same when the label comes; see `Context` for the fields."""

    inputs: Array
    guess: Array
    error: Array
    center: Array
    spread: Array
    labels: float
    weight: float
    classes: bool
    ready: bool
    guessed: bool
    """False if the model has no tracks. ``guess`` is then ``center``."""
    resting: bool
    """True while the predictor is not being asked, since it has had no weight. It may then learn less."""
    entries: Array
    """The record's words, tags and the like: a row for each, with its hash and its value."""
    shares: Array
    """With ``--explain``, a predictor may say here what each entry adds. Otherwise it is empty."""


class Queries(NamedTuple):
    """Records in a row. Each is first predicted, if it is ``asked``, and then learned so many times."""

    each: Sequence[Query]
    inputs: Array
    """Those of each, as a matrix."""
    asked: Sequence[bool]
    lessons: Sequence[int]
    labels: Array


class Predictor(Plugin):
    """Predicts from inputs. In its state, ``"features"`` is the number of inputs, which only grows.

    ``inputs`` chooses them with patterns such as ``lags/* -*/level-*``, where a minus leaves out. An
    input is called ``MAP/NAME``, or ``scaled/FIELD`` for a number in standard units. Only patterns that
    spell them out take ``record/FIELD``, a number as it came, and ``category/FIELD``; those are NaN when
    missing. Without patterns it takes what the feature maps make or, if there are none, the record's own
    fields. It takes the first ``width`` inputs that match.

    If it raises, or answers with NaN, that is logged and counted, and the mix goes on without it.
    """

    methods = ("predict", "learn")
    reads_entries: ClassVar[bool] = False
    """Only a model with such a predictor gets any. In other models, lists and objects are fields."""
    inputs: str = ""
    width: int = 1024

    def predict(self, prediction: Array, query: Query) -> None:
        """Fill in the targets, or a probability for each class. To abstain, leave ``prediction`` as it is.

        Must not change the state.
        """

    def learn(self, query: Query, label: Array) -> None:
        """Learn a label: the targets, or 1 for the record's class and 0 for the others."""

    def process(self, predictions: Array, queries: Queries) -> None:
        """Take a whole batch in place of `predict` and `learn`, for a predictor in plain Python with no state by key.

        The result must be that of going through the records in order, wherever the batches are cut.
        """
        raise NotImplementedError

    @property
    def input_names(self) -> Sequence[str]:
        """The name of each input, for methods that are not kernels."""
        return vars(self).get("_input_names", ())  # type: ignore[no-any-return]

    @input_names.setter
    def input_names(self, names: Sequence[str]) -> None:
        vars(self)["_input_names"] = names


class ObjectPredictor(Predictor):
    """A predictor in plain Python that keeps one object, `learner`, for all the keys of a partition.

    The object is saved as bytes, by pickle unless `dump` and `load` say otherwise. Unpickling can run
    any code, so state that outlives the process then needs ``--allow-pickle``.
    """

    pickles: ClassVar[bool] = True
    """Set it to False if `load` cannot be made to run code."""

    def create(self) -> Any:
        """A model that has learned nothing."""
        raise NotImplementedError

    def dump(self, model: Any) -> bytes:
        """Turn the model into bytes for a checkpoint."""
        return pickle.dumps(model)

    def load(self, saved: bytes) -> Any:
        """Make a model from what `dump` returned."""
        return pickle.loads(saved)

    @property
    def learner(self) -> Any:
        """The partition's model, as `create` or `load` made it."""
        return vars(self)["_holder"].opened()

    @learner.setter
    def learner(self, model: Any) -> None:
        vars(self)["_holder"].model = model
