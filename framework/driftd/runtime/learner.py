"""The Python API: the same pipeline, fed by calls instead of a topic or a file."""

import math
import os
from collections.abc import Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, Self

import msgspec
from numpy.typing import ArrayLike, NDArray

from driftd.contracts.plugin import Array
from driftd.contracts.stages import LEARN, PEEK, PREDICT
from driftd.errors import BadRecordError, UsageError
from driftd.pipeline import output
from driftd.pipeline.config import Config
from driftd.pipeline.explanation import explanations
from driftd.pipeline.latest import latest_forecasts
from driftd.pipeline.partition import FILE, Partition
from driftd.pipeline.preview import Previewer
from driftd.records.calendars import own_offset, zone_offset
from driftd.records.joining import joined_key
from driftd.records.sparse import entries_of
from driftd.records.values import as_text, composed
from driftd.runtime import matrices
from driftd.runtime.loading import Frozen, Partitions
from driftd.settings import Settings
from driftd.state import snapshot
from driftd.state.saved import OWN_OPTIONS

_STREAM_OPTIONS = {
    *("id", "evaluator", "validation", "format", "migrate", "skip_labels"),
    *("every", "aggregate", "grace", "challenger", "promote"),
}


class Learner:
    """An online model, or one for each key. It takes the model options of the command line.

    >>> learner = Learner(model="ttmp")
    >>> for x in range(100):
    ...     learner.learn_one({"x": x % 7}, 2 * (x % 7))

    A record that cannot be read raises `BadRecordError` and changes nothing. Every key stays in
    memory, and a learner serves one thread at a time. For metrics, see `driftd.testing.replay`.
    It can be saved, pickled and copied.
    """

    def __init__(self, **options: Any) -> None:
        settings = Settings.of(options)
        if unused := _STREAM_OPTIONS.intersection(options):
            raise UsageError(f"a Learner has no use for {min(unused)}; see driftd.testing.replay")
        self._hold(Partitions({FILE: Partition(Config(settings, evaluate=False))}, {}))

    def _hold(self, partitions: Partitions) -> None:
        """Only a learner that was loaded from a group's snapshot has several."""
        self._partitions, self._config = partitions, partitions.first.config
        self._settings, self._zone = self._config.settings, self._config.settings.zone
        self._is_plain = self._config.is_plain and len(self._settings.target) == 1
        self._previewers = {number: Previewer(own, is_served=False) for number, own in partitions.by_number.items()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a snapshot, as ``driftd save`` does. The file appears whole or not at all."""
        self._partitions.save(Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Open a snapshot or a ``--state-dir``, with the settings that it holds.

        A file never causes code to run, so ``plugin``, ``allow_pickle`` and ``interpret`` are not read
        from it. They are the only options to be given here.
        """
        if unused := set(options).difference(OWN_OPTIONS):
            raise UsageError(f"load takes {min(unused)} from the file")
        learner = cls.__new__(cls)
        with snapshot.opened(Path(path)) as checkpoints:
            learner._hold(Partitions.load(checkpoints, Settings.of(options)))
        return learner

    def __getstate__(self) -> tuple[Frozen, Settings]:
        return self._partitions.freeze(), self._settings

    def __setstate__(self, state: tuple[Frozen, Settings]) -> None:
        self._hold(Partitions.thaw(*state))

    def predict_one(self, x: Mapping[str, Any]) -> Any:
        """A number, a list for several targets, or a class; None before the first label.

        ``x`` holds the features, and the key and time if the options name them. Nothing changes.
        """
        partition, fields = self._partitions.route(_fields(x))
        prediction = self._peek(partition, fields)["prediction"][0].tolist()
        if math.isnan(prediction[0]):
            return None
        if self._settings.classify:
            return partition.schema.classes[int(prediction[0])]
        return prediction if len(prediction) > 1 else prediction[0]

    def predict_proba_one(self, x: Mapping[str, Any]) -> dict[Any, float]:
        """The probability of each class that the key has seen."""
        partition, fields = self._partitions.route(_fields(x))
        chances = self._peek(partition, fields)["probabilities"][0].tolist()
        return {label: p for label, p in zip(partition.schema.classes, chances, strict=False) if not math.isnan(p)}

    def explain_one(self, x: Mapping[str, Any]) -> Any:
        """Named numbers that add up to the prediction or, for classes, to the predicted class's probability.

        It is a dict, a list of them for several targets, or None before the first label. The option ``explain``
        limits how many fields are named. Nothing changes.
        """
        partition, fields = self._partitions.route(_fields(x))
        partition.explain(True)
        try:
            return next(explanations(partition, self._peek(partition, fields), [partition.reader.flat(fields)]))
        finally:
            partition.explain(bool(self._settings.explain))

    def output_one(self, x: Mapping[str, Any], y: Any = None) -> dict[str, Any]:
        """All that the model says of a record, under the names that the commands write. Nothing changes.

        With the option ``anomalies`` and a label ``y``, that includes the label's score and flag.
        """
        partition, fields = self._partitions.route(_fields(x))
        previewer = self._previewers[partition.number]
        values = previewer.predict(
            previewer.read([fields if y is None else partition.reader.flat(fields) | self._labels(y)])
        ).values
        columns = output.answers(partition, values)
        return msgspec.json.decode(output.lines(columns), type=dict[str, Any])

    def learn_one(self, x: Mapping[str, Any], y: Any) -> None:
        """Learn a label: a number, a sequence for several targets, or a class."""
        partition, fields = self._partitions.route(_fields(x))
        if self._is_plain and self._run_plain(partition, fields, y):
            return
        reader = partition.reader
        row = reader.row(record := reader.flat(fields) | self._labels(y))
        if not self._config.is_plain or (partition.schema.has_entries and entries_of(record, partition.schema)):
            batch = reader.batch_of([row], [record])
            batch.ids = None  # those of a snapshot's stream mean nothing here: the label is at hand
            partition.process(batch)
            return
        kind = PREDICT if all(map(math.isnan, row.label)) else PREDICT | LEARN
        partition.main.engine.run_one(kind, row.key, row.values, self._local(record, row.time), row.label)

    def _labels(self, y: Any) -> dict[str, Any]:
        targets = self._settings.target
        if len(targets) > 1 and (size := len(y) if isinstance(y, Sized) else 1) != len(targets):
            raise BadRecordError(f"y needs a value for each of {len(targets)} targets, but has {size}")
        return dict(zip(targets, y, strict=True)) if len(targets) > 1 else {targets[0]: y}

    def forecast(self, key: Any = None) -> list[dict[str, Any]]:
        """The forecasts from a key's latest record, one for each of the option ``horizon``.

        Each has its "horizon", "time", "prediction" and "interval". A key that has had no record has none.
        """
        if not self._settings.horizon or (key is None) != (self._settings.key is None):
            raise UsageError("forecast() needs the option horizon, and a key just if there is the option key")
        name = "" if key is None else composed(joined_key(key) if isinstance(key, tuple) else as_text(key))
        return list(latest_forecasts(self._partitions.of(name, {}), [name]).get(name, {}).get("forecasts", ()))

    def predict_learn(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        times: ArrayLike | None = None,
        keys: Sequence[Any] | None = None,
        names: Sequence[str] | None = None,
    ) -> NDArray[Any]:
        """Predict each row of the numeric matrix ``x``, then learn its label. Returns the predictions.

        NaN is a missing value, as are infinity and what ``missing`` names. It is also the prediction before
        the first label (None for classes). ``times``, as dates or in seconds, and ``keys`` go with the options ``time``
        and ``key``. The columns are called ``names``, what a frame calls them, or x0, x1 and so on.
        """
        given = matrices.Matrices.checked(self._partitions.first, x, y, times, keys, names)
        return matrices.predict_learn(self._partitions, given)

    def as_river(self) -> Any:
        """This learner as a River regressor or classifier, for River's evaluation and pipelines."""
        from driftd.runtime.river import wrap

        options = {name: v for name, v in msgspec.structs.asdict(self._settings).items() if name not in _STREAM_OPTIONS}
        return wrap(self, options, self._settings.classify)

    def _peek(self, partition: Partition, fields: dict[str, Any]) -> Mapping[str, Array]:
        """The stages' values for a record, each in its first row."""
        if self._is_plain and (outputs := self._run_plain(partition, fields, None, PEEK)):
            return outputs
        if self._config.has_due_labels or self._config.expiry < math.inf or partition.schema.most_entries:
            previewer = self._previewers[partition.number]
            return previewer.predict(previewer.read([fields])).values
        reader, engine = partition.reader, partition.main.engine
        row = reader.row(record := reader.flat(fields), admit=False)
        time = self._local(record, row.time)
        return engine.run_one(PREDICT | PEEK, row.key, row.values, time, row.label)

    def _run_plain(
        self, partition: Partition, fields: dict[str, Any], y: Any, kind: int = 0
    ) -> Mapping[str, Array] | None:
        """Predict a record, and learn any label, if the reader finds nothing new or odd in them."""
        if not (row := partition.reader.plain_row(fields, y)):
            return None
        values, label, time, key = row
        kind |= PREDICT if math.isnan(label) else PREDICT | LEARN
        time = self._local(fields, time) if self._settings.time else time
        return partition.main.engine.run_one(kind, key, values, time, (label,))

    def _local(self, record: Mapping[str, Any], time: float) -> float:
        """A record's time on its local clock."""
        if not self._settings.time:
            return time
        return time + (zone_offset(time, self._zone) if self._zone else own_offset(record.get(self._settings.time)))


def _fields(x: Mapping[str, Any]) -> dict[str, Any]:
    if not hasattr(x, "keys"):  # as a pandas row has, which is no Mapping
        raise BadRecordError(f"x must map names to values, but its type is {type(x).__name__}; see predict_learn")
    return x if type(x) is dict else dict(x)
