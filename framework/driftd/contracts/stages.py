"""Stages. A model is a list of them, and each makes one pass over the operations of a batch.

A stage reads the values that the engine and earlier stages have written for an operation, and writes its own.
Nothing flows backwards.
"""

import enum
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from driftd.contracts.anomalies import Detector
from driftd.contracts.evaluation import Monitor
from driftd.contracts.frames import Frame, Given
from driftd.contracts.learning import DriftFamily, StepRule, Weighter
from driftd.contracts.plugin import Array, Plugin, Stored, kernel

# The flags of an operation, which `Operation` explains.
PREDICT, LEARN, PEEK, MUTE, AWAITED, PLAN = 1, 2, 4, 8, 16, 32


class Verdict(enum.IntEnum):
    """What a label turns out to be."""

    NEWS = 0
    OLD = 1
    """It is scored, but teaches nothing."""
    IN_HISTORY = 2
    """A warm start has learned it."""
    ECHO = 3
    """Its outcome has been learned already, for another lead."""


class Reads(Stored):
    """Declare a value that the engine or an earlier stage writes. Without dimensions it is one number."""

    def __init__(self, *dimensions: int | str) -> None:
        super().__init__(dimensions, math.nan, "operation", np.float64)

    def __get__(self, holder: Any, owner: type) -> Any:
        if holder is None:
            return self
        return holder._arrays[self.name] if self.dimensions else holder._arrays[self.name][()]


class Value(Reads):
    """Declare a value that the stage writes, or changes. It starts as ``fill`` in each operation.

    A dimension is a number, ``"targets"``, ``"classes"``, ``"columns"``, ``"horizons"``, ``"levels"``, or a name that
    `Layout.make_room` gives a size. Only the first has exactly that size; the others may have spare cells.

    A value that is ``kept`` is there again when the record's label comes. One with an ``output`` goes into each
    prediction under that name, unless it is NaN.
    """

    def __init__(self, *dimensions: int | str, fill: float = math.nan, kept: bool = False, output: str = "") -> None:
        super().__init__(*dimensions)
        self.fill, self.kept, self.output = fill, kept, output


class Operation:
    """What is to be done with one record. A stage subclasses it, to declare the values that it reads and writes."""

    flags = Value(fill=0.0)
    repeats = Value(fill=1.0)
    """How many times the label is learned."""
    verdict = Value(fill=0.0)
    weight = Value(fill=1.0)
    time = Value()
    """Seconds since 1970 on the local clock; NaN without ``--time``, and infinity for that of the key's last label."""
    label = Value("targets")
    """A class is a number that stands for it."""
    fields = Value("columns")
    """NaN where one is missing. A category is a code or, if the tracks leave it out, a negative hash."""
    entries = Value("entries", 2, fill=0.0)
    """The hash and the value of each of its words, tags and the like; then zeros."""
    categorical = Given.ints("columns")
    """1 for a column of categories."""

    @kernel
    def predicts(self) -> bool:
        """Whether the record is predicted now. Its `fields` and `time` are there only then."""
        return int(self.flags) & PREDICT > 0

    @kernel
    def has_label(self) -> bool:
        return int(self.flags) & LEARN > 0

    @kernel
    def peeks(self) -> bool:
        """Whether the operation must leave all state as it is."""
        return int(self.flags) & PEEK > 0

    @kernel
    def learns(self) -> bool:
        """Whether the label is to be learned now."""
        return int(self.flags) & (LEARN | PEEK) == LEARN and self.repeats > 0

    @kernel
    def is_muted(self) -> bool:
        """True for a label whose prediction nobody wanted. No weight, interval or predictor learns from that."""
        return int(self.flags) & MUTE > 0

    @kernel
    def is_plan(self) -> bool:
        """Whether it is a peek at a future record, whose known fields are to be kept."""
        return int(self.flags) & PLAN > 0

    @kernel
    def is_awaited(self) -> bool:
        """Whether the record has its label, or waits for it."""
        return int(self.flags) & AWAITED > 0


class WiredTrack(NamedTuple):
    """A track with its plugins made and its proxy found. Its number as a part is its position."""

    rule: StepRule
    families: tuple[DriftFamily, ...]
    proxy: int
    """The position of a track; the number of tracks stands for the mix."""

    @property
    def family_name(self) -> str:
        return "+".join(dict.fromkeys(family.name for family in self.families if family.drifts)) or "none"


class WiredPart(NamedTuple):
    """A plugin that is a part of the model on its own."""

    id: str
    number: int
    plugin: Any


class Setup(NamedTuple):
    """The model's plugins, and what the options say of the stream."""

    tracks: Sequence[WiredTrack]
    weighter: Weighter
    feature_maps: Sequence[WiredPart]
    predictors: Sequence[WiredPart]
    final_weighter: Weighter
    keeps_sign: bool
    means: bool
    forecaster: WiredPart | None
    """None too where there is no horizon."""
    monitors: Sequence[Monitor]
    detectors: Sequence[Detector]
    anomaly_rate: float | None
    levels: tuple[float, ...]
    """Those of ``--quantiles``."""
    horizons: tuple[float, ...]
    known: tuple[str, ...]
    """The fields whose future is known. The names of those that the calendar gives begin with "@"."""
    periods: tuple[float, ...]
    keyed: bool
    targets: int
    classify: bool
    raw: bool
    timed: bool
    weighted: bool
    mixed_leads: bool
    """Whether a key may be asked about several times ahead at once."""
    compares: bool
    """Whether anything reads what the no-drift tracks alone predict."""
    expiry: float
    may_unpickle: bool
    bounds: tuple[float, float]
    baseline: str | None
    """The field that holds it."""
    is_positive: Callable[[object], bool]
    """Whether a class is the one of interest."""
    blame: Callable[[type], str]
    """Names a plugin, for a message."""
    warn: Callable[[str, str], None]
    """Logs a message, unless one with the same identity, its second argument, has been."""


class Vocabulary(Protocol):
    """Translates between the names in records and the columns and codes of a partition's batches."""

    classes: list[Any]

    @property
    def width(self) -> int: ...
    @property
    def most_entries(self) -> int: ...
    def field(self, column: int) -> tuple[str, bool]: ...
    def feature(self, name: str, category: str | None) -> tuple[int, int]: ...
    def name(self, feature: tuple[int, int]) -> tuple[str, str | None]: ...
    def present(self, row: Array) -> list[tuple[int, int]]: ...
    def class_code(self, label: Any) -> int: ...


class Placed(Protocol):
    """A frame with its place in a row."""

    frame: Any
    start: int
    end: int

    def give(self, **values: Any) -> None:
        """Set its `Given` attributes."""


class Layout(Protocol):
    """Where a stage's state lies."""

    @property
    def size(self) -> int:
        """How many cells of a key's row are taken so far."""

    def set_sizes(self, outputs: int, features: int, tracks: Sequence[int]) -> None:
        """Say what those dimensions are. ``tracks`` are the numbers of parts, and negative for what is no part."""

    def place(
        self, name: str, frame: object, *, owners: Sequence[int] = (), shared: bool = False, **dimensions: Any
    ) -> Placed:
        """Give a frame or a plugin its state, which is saved under this name and the parts that own it.

        The state of a ``shared`` frame belongs to the partition. ``dimensions`` override `set_sizes`.
        """

    def make_room(self, **dimensions: int | Sequence[int]) -> None:
        """Give the sizes, or the members, of the dimensions of the stage's values."""

    def is_compiled(self, plugin: object) -> bool: ...


class Growth(Protocol):
    """What `Stage.grow` can do about an operation."""

    vocabulary: Vocabulary
    shape: Any

    def reshape(self, shape: Any) -> Any:
        """Lay the state out anew, with all that it holds. Returns the stage as the operation's key now has it."""

    def predict_first(self) -> None:
        """Have this and the later stages predict now, so that only the label is left of the operation."""

    def forget_key(self) -> None: ...


class Operations(Protocol):
    """Some operations in a row, as columns."""

    def __len__(self) -> int: ...

    def __getitem__(self, name: str) -> Array:
        """A value, with a row for each operation. It is no copy."""

    def stage(self, position: int) -> Any:
        """The stage with the state of one operation's key."""


class Stage(Plugin, Frame):
    """One pass over a batch. Most stages need only ``operation``, their state, and `run`.

    In its state, ``"outputs"`` is the number of targets or classes, and ``"features"`` that of the fields, plus 1.
    """

    methods = ("must_grow", "run", "finish")
    operation: ClassVar[type[Operation]] = Operation
    default: ClassVar[bool] = False
    """True if every model is offered it, ahead of those that ``--stage`` names."""
    shape_type: ClassVar[Any] = None
    """The msgspec struct that says what the state has grown to hold. With no arguments it is the first shape."""
    shape_per_key: ClassVar[bool] = False
    """True if each key has a shape of its own. The size of what the keys share cannot depend on it."""

    row = Reads("cells")
    fresh_row = Given.floats("cells")
    """The key's whole row, and that of a key which has learned nothing."""

    @property
    def setup(self) -> Setup:
        return vars(self)["_setup"]  # type: ignore[no-any-return]

    def is_needed(self) -> bool:
        return True

    def run(self, operation: Any) -> None:
        """Carry out one operation, with the state of its key."""

    def run_batch(self, operations: Operations) -> None:
        """Work on many operations at once, after `run` has seen them and before `finish` does. It is never compiled."""

    def finish(self, operation: Any) -> None:
        """As `run`. Only here has a label the kept values that `run_batch` or `finish` wrote for its record."""

    def must_grow(self, operation: Any) -> bool:
        """True has `grow` called, once every stage has finished the operations before this one. It then asks again."""
        return False

    def grow(self, operation: Any, growth: Growth) -> None:
        """It is ordinary Python, like all the methods below."""

    def hosted(self) -> Sequence[Plugin]:
        """The plugins that its kernels call."""
        return ()

    def lay_out(self, layout: Layout, shape: Any, vocabulary: Vocabulary) -> Placed:
        """Place the stage and its frames. It is called again whenever the shape or the vocabulary has grown."""
        return layout.place("", self)

    def sizes_of(self, shape: Any) -> Hashable:
        """For a shape per key: all of it that `lay_out` depends on, which is what that is given."""

    def given_for(self, shape: Any, vocabulary: Vocabulary) -> Mapping[str, Any]:
        """For a shape per key: the `Given` attributes that depend on the rest of it."""
        return {}

    def resumed(self, shape: Any, former_ids: Mapping[str, str]) -> Any:
        """The shape to go on with, from a first or a saved one. Each part that was kept has its former id."""
        return shape

    def follow_history(self, ids_since: float) -> None:
        """The key comes from a warm start. Its labels are known, but those after ``ids_since`` go by their ids."""

    def describe(self) -> Mapping[str, Any]:
        """What a key has learned, for people."""
        return {}

    def faults(self) -> Mapping[str, int]:
        """By id, how often each part that may fail without stopping the run has done so in the partition."""
        return {}
